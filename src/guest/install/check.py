"""Whether the skill in the working folder has what it declares, and what its scripts import.

An import counts only if it is sure to run: at the top of a file, and under no `try` or `if`.
"""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator

import likely
from needs import VENV, Failure, Json, Needs, files, is_sample, read_text

NODE_IMPORT = re.compile(
    r"""(?mx) ^(?: import\s+(?!type\s)(?:[\w\s{},*$]+?\s*from\s*)?
                 | (?:const|let|var)\s+[\w\s{},:$]+=\s*require\(\s* ) ["']([^"'\n]+)["']"""
)
NODE_COMMENTS = re.compile(r"(?ms)^/\*.*?\*/|`[^`]*`")
NODE_BUILT_IN = "require('module').builtinModules.join(' ')"
IMPORT_TIMEOUT_S = 120
REASON_CHARS = 860
APT_ADVICE = "you can add its Debian package to packages.apt"


def unmet_requirements(needs: Needs) -> Iterator[str]:
    lines = needs.requirements + [x for lines in needs.requirement_files.values() for x in lines]
    if not lines:
        return
    metadata = importlib.import_module("importlib.metadata")
    packaging = importlib.import_module("pip._vendor.packaging.requirements")
    for line in dict.fromkeys(lines):
        try:
            wanted = packaging.Requirement(re.sub(r"\s+(--.*|\\)$", "", line))
        except ValueError:
            continue  # an option or a path, which only pip can judge
        if wanted.marker and not wanted.marker.evaluate():
            continue
        try:
            version = metadata.version(wanted.name)
        except ImportError:
            yield f"{wanted} is required, and not installed"
            continue
        if not wanted.specifier.contains(version, prereleases=True):
            yield f"{wanted} is required, and {version} is installed"


def imported_by(path: str) -> Iterator[str]:
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(file.read(), path)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        print(f"Warning: {path} is not valid Python: {error}")
        return
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (likely.python_module(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from (likely.python_module(f"{node.module}.{it.name}") for it in node.names)


def import_trouble(name: str) -> str | None:
    """One that was installed for the skill is really imported, since it may lack a library."""
    try:
        found = importlib.util.find_spec(name)
    except ImportError:  # of the namespace that it is in
        found = None
    if not found:
        return f"is not installed: {likely.python_advice(name)}"
    if f"/{VENV}/" not in (found.origin or ""):
        return None
    command = [sys.executable, "-c", f"import {name}"]
    try:
        tried = subprocess.run(
            command, capture_output=True, errors="replace", timeout=IMPORT_TIMEOUT_S, cwd="/tmp"
        )
    except subprocess.TimeoutExpired:
        return f"takes more than {IMPORT_TIMEOUT_S} s to import"
    last = tried.stderr.strip().rpartition("\n")[2]
    # Any other complaint may be of a key or a host that a build does not have.
    if not tried.returncode or not re.match(r"Import|Module|OS", last):
        return None
    if missing := re.search(r"No module named '([\w.]+)'", last):
        return f"fails with {last}: {likely.python_advice(likely.python_module(missing[1]))}"
    return f"fails with {last}" + (f": {APT_ADVICE}" if re.search(r"\.so\b", last) else "")


def python_imports(paths: list[str]) -> Iterator[tuple[str, str]]:
    """Each file with each module that it takes from outside the skill."""
    parts = (part for path in paths for part in path.removesuffix(".py").split("/"))
    own = {*parts, os.path.basename(os.getcwd()).replace("-", "_"), "__main__"}
    for path in paths:
        yield from ((path, name) for name in imported_by(path) if name.split(".")[0] not in own)


def has_node_package(folder: str, name: str) -> bool:
    places, here = os.environ.get("NODE_PATH", "").split(":"), os.path.abspath(folder)
    while here != "/":
        places.append(f"{here}/node_modules")
        here = os.path.dirname(here)
    return any(place and os.path.exists(f"{place}/{name}") for place in places)


def node_imports(paths: list[str]) -> Iterator[tuple[str, str]]:
    """Each file with each package that it can't find."""
    if not paths or not shutil.which("node"):
        return
    built_in = subprocess.check_output(["node", "-p", NODE_BUILT_IN], text=True).split()
    for path in paths:
        for wanted in NODE_IMPORT.findall(NODE_COMMENTS.sub("", read_text(path))):
            name = re.match(r"(@[\w.-]+/)?\w[\w.-]*(?=/|$)", wanted)
            if name and name[0] not in built_in and not has_node_package(f"./{path}/..", name[0]):
                yield path, name[0]


def node_trouble(name: str) -> str:
    return f"is not installed: {likely.node_advice(name)}"


def unmet_imports(
    imports: Iterator[tuple[str, str]], trouble_of: Callable[[str], str | None]
) -> Iterator[str]:
    """One line for each module. That of a module which only samples import is just a warning."""
    importers: dict[str, dict[str, None]] = {}
    for path, name in imports:
        importers.setdefault(name, {})[path] = None
    for name, paths in importers.items():
        if trouble := trouble_of(name):
            scripts = [path for path in paths if not is_sample(path)]
            first, *others = scripts or paths
            who = f"{first} and {len(others)} more import" if others else f"{first} imports"
            if scripts:
                yield f"{who} {name}, which {trouble}"
            else:
                print(f"Warning: {who} {name}, which {trouble}")


def unmet_declarations(needs: Needs) -> Iterator[str]:
    search = f"{VENV}/bin:node_modules/.bin:bin:scripts:{os.environ['PATH']}"
    yield from unmet_requirements(needs)
    for folder, manifest in needs.node_folders.items():
        for name in manifest["dependencies"]:
            if not has_node_package(folder, name):
                yield f"{name} is required by package.json, and not installed"
    for choices in needs.programs:
        if not any(shutil.which(name, path=search) for name in choices):
            yield f"the program {' or '.join(choices)} is required, and not installed: {APT_ADVICE}"


def summary(troubles: list[str]) -> str:
    """As many whole ones as a reason has room for."""
    shown = 1
    while shown < len(troubles) and len("; ".join(troubles[: shown + 1])) <= REASON_CHARS:
        shown += 1
    rest = [f"the log has {len(troubles) - shown} more"] if troubles[shown:] else []
    return "; ".join(troubles[:shown] + rest)


def check(given: Json) -> Json:
    python = os.path.abspath(f"{VENV}/bin/python3")
    if given.pop("in_environment", False):
        # The skill's packages are seen only by its own interpreter.
        with tempfile.TemporaryFile("w+") as again:
            json.dump(given, again)
            again.seek(0)
            os.dup2(again.fileno(), 0)
        os.execv(python, [python, *sys.argv])
    del sys.path[0]  # or these modules would pass for installed ones
    paths = list(files())
    of_python = python_imports([path for path in paths if path.endswith(".py")])
    of_node = node_imports([path for path in paths if path.endswith((".js", ".mjs", ".cjs"))])
    troubles = [
        *unmet_declarations(Needs(given)),
        *unmet_imports(of_python, import_trouble),
        *unmet_imports(of_node, node_trouble),
    ]
    if troubles:
        print(*troubles, sep="\n")
        raise Failure(summary(troubles))
    return {}
