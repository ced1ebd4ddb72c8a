"""The process behind a Python context. sandbox/kernel_protocol.h has its protocol."""

from __future__ import annotations

import base64
import builtins
import contextlib
import fcntl
import io
import json
import os
import resource
import select
import signal
import sys
import traceback
from collections.abc import Iterator
from typing import Any

FRAME_BYTES = 4000
MOST_RESULTS, MOST_RESULT_BYTES = 100, 12 << 20
FORMATS = {
    "html": "text/html",
    "markdown": "text/markdown",
    "latex": "text/latex",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "json": "application/json",
}


def system(command: str) -> int:
    """Stands in for os.system, in which a cell could not be interrupted."""
    arguments = ["sh", "-c", command]
    child = os.posix_spawn("/bin/sh", arguments, os.environ, setsigdef=[signal.SIGPIPE])
    return os.waitpid(child, 0)[1]


def is_figure(value: object) -> bool:
    figures = sys.modules.get("matplotlib.figure")
    return figures is not None and isinstance(value, figures.Figure)


def rich_forms(value: Any) -> Iterator[tuple[str, Any]]:
    if is_figure(value):
        picture = io.BytesIO()
        value.savefig(picture, format="png", bbox_inches="tight")
        yield "png", picture.getvalue()
        return
    bundle: Any = {}
    with contextlib.suppress(Exception):
        bundle = value._repr_mimebundle_(include=None, exclude=None)
        bundle = bundle[0] if isinstance(bundle, tuple) else bundle
    for name, media_type in FORMATS.items():
        data = bundle.get(media_type) if isinstance(bundle, dict) else None
        with contextlib.suppress(Exception):
            data = data or getattr(value, f"_repr_{name}_")()
        yield name, data[0] if isinstance(data, tuple) else data


def describe(value: object) -> dict[str, Any]:
    result: dict[str, Any] = {"text": repr(value)}
    for name, data in rich_forms(value):
        if name == "json" and isinstance(data, (dict, list)):
            with contextlib.suppress(TypeError, ValueError):
                result[name] = json.dumps(data, allow_nan=False)
        elif name in ("png", "jpeg") and isinstance(data, bytes):
            result[name] = base64.b64encode(data).decode()
        elif isinstance(data, str):
            result[name] = data
    return result


def plain_data(value: Any) -> dict[str, str]:
    pandas = sys.modules.get("pandas")
    with contextlib.suppress(Exception):
        if pandas and isinstance(value, pandas.DataFrame):
            table = json.loads(value.to_json(orient="split", date_format="iso"))
            columns = enumerate(map(str, table["columns"]))
            data = {name: [row[at] for row in table["data"]] for at, name in columns}
            return {"data": json.dumps(data)}
        if isinstance(value, (dict, list)):
            return {"json": json.dumps(value, allow_nan=False)}
    return {}


def processes() -> set[str]:
    return set(filter(str.isdigit, os.listdir("/proc")))


def group_of(pid: str) -> str:
    with open(f"/proc/{pid}/cgroup") as listed:
        return listed.read()


def kill_started_since(before: set[str]) -> None:
    """The context's cgroup holds its detached processes too, and no other run's."""
    for pid in processes() - before:
        with contextlib.suppress(OSError):
            if group_of(pid) == group_of("self"):
                os.kill(int(pid), signal.SIGKILL)


class Kernel:
    def __init__(self) -> None:
        self.channel = os.fdopen(os.dup(0), "rb")
        self.streams = os.dup(1), os.dup(2)
        self.pid = os.getpid()
        self.count = 0
        self.running = self.interrupted = self.notebook = False
        self.cwd = os.getcwd()
        self.replaced: dict[str, str | None] = {}
        self.results: list[dict[str, Any]] = []
        self.room = self.most_chars = 0
        # This module's own namespace lives on in its functions.
        main = sys.modules["__main__"] = type(sys)("__main__")
        self.variables = vars(main)
        sys.path[0] = os.path.dirname(__file__)
        self.cells = __import__("cell").Cells(self.variables)
        sys.path[0] = ""
        self.own_files = __file__, sys.modules.pop("cell").__file__, sys.modules.pop("run").__file__
        vars(builtins)["display"] = self.display
        vars(os)["system"] = system
        signal.signal(signal.SIGIO, self.notice_interruption)
        fcntl.fcntl(self.channel, fcntl.F_SETOWN, self.pid)
        fcntl.fcntl(self.channel, fcntl.F_SETFL, os.O_ASYNC)

    def notice_interruption(self, *_: object) -> None:
        if self.running and select.select([self.channel], [], [], 0)[0]:
            self.interrupted = True
            raise KeyboardInterrupt

    def shorten(self, text: str) -> str:
        half = self.most_chars // 2
        return text if len(text) <= self.most_chars else f"{text[:half]}…{text[len(text) - half:]}"

    def add(self, value: object, main: bool) -> None:
        result = describe(value)
        result["text"] = self.shorten(result["text"])
        data = plain_data(value) if self.notebook else {}
        if len(json.dumps(data)) < self.room // 2:
            result = data | result
        size = len(json.dumps(result))
        if size > self.room or (len(self.results) >= MOST_RESULTS - 1 and not main):
            print("alcove: a result was left out, as the cell has too many or too large ones",
                  file=sys.stderr)  # fmt: skip
            return
        self.room -= size
        self.results.append({**result, "main": main})
        if is_figure(value) and "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(value)

    def display(self, *values: object) -> None:
        for value in values:
            self.add(value, False)

    def show_figures(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        for number in pyplot.get_fignums() if pyplot else ():
            try:
                self.display(sys.modules["matplotlib.pyplot"].figure(number))
            finally:
                sys.modules["matplotlib.pyplot"].close(number)

    def set_environment(self, variables: dict[str, str]) -> None:
        for name, value in self.replaced.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        self.replaced = {name: os.environ.get(name) for name in variables}
        os.environ.update(variables)

    def prepare(self, request: dict[str, Any]) -> None:
        self.set_environment(request["env"])
        if request["cwd"] != self.cwd:
            os.chdir(request["cwd"])
            self.cwd = request["cwd"]
        with open(os.open("/dev/shm", os.O_TMPFILE | os.O_RDWR, 0o600), "w+b") as file:
            file.write(request["input"].encode())
            file.seek(0)
            os.dup2(file.fileno(), 0)
        sys.stdin = open(0, encoding="utf-8", closefd=False)
        sys.argv = ["", *request["args"]]
        if "matplotlib" in request["code"]:
            with contextlib.suppress(ImportError):
                __import__("matplotlib.pyplot")
                # Not the method itself, since pyplot sets attributes on it.
                vars(sys.modules["matplotlib.pyplot"])[
                    "show"
                ] = lambda *_, **__: self.show_figures()

    def execute(self, request: dict[str, Any]) -> None:
        self.count += 1
        self.running = True
        try:
            self.prepare(request)
            value = self.cells.evaluate(request["code"], f"<cell {self.count}>")
            if value is not None:
                self.variables["_"] = value
                self.add(value, True)
            self.show_figures()
        finally:
            self.running = False

    def explain(self, error: BaseException) -> dict[str, Any]:
        """The exit code and the error of a cell that raised."""
        if isinstance(error, SystemExit):
            if error.code is None or isinstance(error.code, int):
                return {"exit_code": (error.code or 0) & 0xFF}
            print(error.code, file=sys.stderr)
            return {"exit_code": 1}
        story = traceback.TracebackException.from_exception(error)
        story.stack[:] = [frame for frame in story.stack if frame.filename not in self.own_files]
        if isinstance(error, SyntaxError) and error.filename == f"<cell {self.count}>":
            story.stack.clear()
        text = "".join(story.format())
        if not self.notebook:
            print(text, end="", file=sys.stderr)
        facts = {"name": type(error).__name__, "value": str(story), "traceback": text}
        return {"exit_code": 1, "error": {k: self.shorten(v) for k, v in facts.items()}}

    def answer(self, marker: bytes, report: dict[str, Any]) -> None:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        data = json.dumps(report, ensure_ascii=False).encode(errors="replace")
        for at in range(0, len(data), FRAME_BYTES):
            piece = data[at : at + FRAME_BYTES]
            os.write(self.streams[0], b"%s%04x%s" % (marker, len(piece), piece))
        for fd in self.streams:
            os.write(fd, marker + b"0000")

    def serve(self, request: dict[str, Any]) -> None:
        before = processes()
        self.results, self.room, self.interrupted = [], MOST_RESULT_BYTES, False
        self.most_chars, self.notebook = request["most_chars"], request["notebook"]
        report: dict[str, Any] = {"exit_code": 0}
        try:
            self.execute(request)
        except BaseException as error:
            self.running = False
            report = self.explain(error)
        if os.getpid() != self.pid:
            os._exit(report["exit_code"])
        if self.interrupted:
            kill_started_since(before)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        report.update(results=self.results, peak_memory_bytes=peak)
        self.answer(request["marker"].encode(), report)


def main() -> None:
    kernel = Kernel()
    for line in kernel.channel:
        if line.strip():
            kernel.serve(json.loads(line))


main()
