"""Runs code as a notebook's cell: for the tool run_python, and for a context's kernel.

What a line that begins with ! or % does must be known to risk/code/risk_token.c too.
"""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import re
import sys
import time

from run import execute

TYPE_CHECKING = False  # `typing` would slow a cold start.
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

MOST_MAGIC_LINES = 200
CO_COROUTINE = 0x80  # inspect's, which is slow to import

SHELL_MAGICS = "pip uv conda ls cat mkdir cp mv rm".split()
IDLE_MAGICS = "matplotlib config load_ext reload_ext autoreload precision xmode".split()

# These are compiled when a cell first needs them.
MAGIC_LINE = r"(\s*)([\w, ]+=\s*)?(!|%%?\w+) *(.*)"
VARIABLE = r"(?<!\$)\{([A-Za-z_]\w*(?:\.\w+)*)\}|\$([A-Za-z_]\w*)"


class Magics:
    """What a cell's code calls in place of such a line."""

    def expand(self, text: str) -> str:
        """Fills in {name} and $name, where the cell has that name."""
        frame = sys._getframe(2)
        variables = {**frame.f_globals, **frame.f_locals}

        def fill(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            return (
                f"{{{name}}}".format_map(variables) if name.split(".")[0] in variables else found[0]
            )

        return re.sub(VARIABLE, fill, text)

    def start(self, command: str, **options: Any) -> Any:
        import shutil
        import subprocess

        return subprocess.run([shutil.which("bash") or "sh", "-c", command], **options)

    def shell(self, command: str) -> None:
        self.start(self.expand(command))

    def lines_of(self, command: str) -> list[str]:
        printed: bytes = self.start(f"exec 2>&1; {self.expand(command)}", stdout=-1).stdout
        return printed.decode(errors="replace").splitlines()

    def script(self, text: str) -> None:
        if status := self.start(text).returncode:
            sys.exit(status if status > 0 else 128 - status)

    def writefile(self, words: str, text: str) -> None:
        path = words.removeprefix("-a ").strip("'\" ")
        with open(path, "a" if words.startswith("-a ") else "w", encoding="utf-8") as file:
            file.write(text.removesuffix("\n") + "\n")

    def cd(self, folder: str) -> None:
        os.chdir(os.path.expanduser(self.expand(folder).strip("'\" ") or "~"))

    def pwd(self, _: str) -> str:
        return os.getcwd()

    def env(self, setting: str) -> str | None:
        name, *value = re.split("[= ]", self.expand(setting), maxsplit=1)
        os.environ.update({name: text for text in value})
        return None if value else os.environ[name]

    def run(self, words: str) -> None:
        import runpy
        import shlex

        own, sys.argv = sys.argv, shlex.split(self.expand(words))
        try:
            made = runpy.run_path(sys.argv[0], run_name="__main__")
        finally:
            sys.argv = own
        sys._getframe(1).f_globals.update({k: v for k, v in made.items() if k[:2] != "__"})

    def timeit(self, statement: str) -> None:
        import timeit

        frame = sys._getframe(1)
        statement = re.sub(r"^(-[nr] ?\d+ +)+", "", statement)
        timer = timeit.Timer(statement, globals={**frame.f_globals, **frame.f_locals})
        loops, seconds = timer.autorange()
        print(f"{seconds / loops * 1000:.6g} ms per loop (mean of {loops} loops)")

    def start_clock(self) -> None:
        self.began = time.perf_counter()

    def tell_time(self) -> None:
        print(f"Wall time: {time.perf_counter() - self.began:.3f} s")


def plain_line(line: str) -> str | None:
    """The Python for a line of magic. It is a statement, so that it can't stand in brackets."""
    found = re.fullmatch(MAGIC_LINE, line)
    if not found:
        return None
    indent, target, magic, rest = found.groups("")
    name = magic.removeprefix("%")
    if magic == "!" or name in SHELL_MAGICS:
        command = rest if magic == "!" else f"{name} {rest}"
        call = f"__magics__.{'lines_of' if target else 'shell'}({command!r})"
    elif name in ("cd", "pwd", "env", "run", "timeit"):
        call = f"__magics__.{name}({rest!r})"
    elif magic == "%time":
        return f"{indent}__magics__.start_clock(); {target}{rest}; __magics__.tell_time()"
    elif name in IDLE_MAGICS or magic in ("%%time", "%%timeit", "%%capture"):
        call = "None"
    else:
        raise SyntaxError(f"{magic} is not supported here; write it as plain Python") from None
    return f"{indent}pass; {target}{call}"


def parse(lines: list[str], name: str) -> ast.Module:
    """Only a line that Python refuses can be magic, so one inside a string stays as it is."""
    for _ in range(MOST_MAGIC_LINES):
        try:
            return ast.parse("\n".join(lines), name)
        except SyntaxError as error:
            at = (error.lineno or 0) - 1
            plain = plain_line(lines[at]) if 0 <= at < len(lines) else None
            if plain is None:
                raise
            lines[at] = plain
    return ast.parse("\n".join(lines), name)


def indent_of(lines: list[str]) -> str:
    """That of the first line of code."""
    first = next((line for line in lines if line.strip()[:1] not in ("", "#")), "")
    return first[: len(first) - len(first.lstrip())]


def plain_lines(source: str) -> list[str]:
    """Without the indent that all lines share."""
    lines = source.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    indent = indent_of(lines)
    return [line.removeprefix(indent) for line in lines]


def mend(lines: list[str], error: IndentationError) -> list[str]:
    """For code that lost the indent of its first line alone."""
    at = (error.lineno or 0) - 1
    before, after = ([line for line in part if line.strip()] for part in (lines[:at], lines[at:]))
    indent = indent_of(after)
    if len(before) != 1 or not indent or not all(line.startswith(indent) for line in after):
        raise error
    return lines[:at] + [line.removeprefix(indent) for line in lines[at:]]


def read(source: str, name: str) -> tuple[ast.Module, list[str]]:
    lines = plain_lines(source)
    head, _, body = "\n".join(lines).lstrip().partition("\n")
    magic, _, words = head.partition(" ")
    if magic in ("%%bash", "%%sh"):
        lines = [f"__magics__.script({body!r})"]
    elif magic == "%%writefile":
        lines = [f"__magics__.writefile({words!r}, {body!r})"]
    try:
        return parse(lines, name), lines
    except IndentationError as error:
        refusal = error
    lines = mend(lines, refusal)
    return parse(lines, name), lines


class Cells:
    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables
        self.loop: Any = None
        self.magics = vars(builtins)["__magics__"] = Magics()

    def complete(self, code: CodeType) -> object:
        value = eval(code, self.variables)
        if not code.co_flags & CO_COROUTINE:
            return value
        self.loop = self.loop or __import__("asyncio").new_event_loop()
        task = self.loop.create_task(value)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()

    def evaluate(self, source: str, name: str) -> object:
        """Gives the value of the last expression, unless a semicolon follows that."""
        tree, lines = read(source, name)
        linecache.cache[name] = (len(source), None, [f"{line}\n" for line in lines], name)
        last, flags = tree.body[-1] if tree.body else None, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        ending: ast.expr = ast.Constant(None, lineno=1, col_offset=0)
        if isinstance(last, ast.Expr) and not source.rstrip().endswith(";"):
            ending = last.value
            tree.body.pop()
        body = compile(tree, name, "exec", flags, True)
        result = compile(ast.Expression(ending), name, "eval", flags, True)
        self.magics.start_clock()
        self.complete(body)
        value = self.complete(result)
        if source.lstrip().startswith("%%time"):
            self.magics.tell_time()
        return value


def display(*values: object, **_: object) -> None:
    """A template that Alcove built can show more than text."""
    if "alcove_site" in sys.modules:
        __import__("alcove_site.show").show.display(*values)
    else:
        print(*map(repr, values), sep="\n")


def run_cell(source: bytes, path: str, variables: dict[str, Any]) -> None:
    vars(builtins)["display"] = display
    try:
        value = Cells(variables).evaluate(source.decode(), path)
        if value is not None:
            display(value)
    finally:
        if "alcove_site.show_figures" in sys.modules:
            sys.modules["alcove_site.show_figures"].show_unsaved()


if __name__ == "__main__":
    del sys.modules["run"]
    execute(sys.argv[1:], run_cell)
