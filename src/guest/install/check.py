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
from collections.abc import Iterator

from needs import VENV, Failure, Json, Needs, files, is_sample, read_text

NODE_IMPORT = re.compile(
    r"""(?mx) ^(?: import\s+(?!type\s)(?:[\w\s{},*$]+?\s*from\s*)?
                 | (?:const|let|var)\s+[\w\s{},:$]+=\s*require\(\s* ) ["']([^"'\n]+)["']"""
)
NODE_COMMENTS = re.compile(r"(?ms)^/\*.*?\*/|`[^`]*`")
NODE_BUILT_IN = "require('module').builtinModules.join(' ')"
IMPORT_TIMEOUT_S = 120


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
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def import_trouble(name: str) -> str | None:
    """One that was installed for the skill is really imported, since it may lack a library."""
    found = importlib.util.find_spec(name)
    if not found:
        return "is not installed"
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
    return (
        f"fails with {last}" if tried.returncode and re.match(r"Import|Module|OS", last) else None
    )


def python_imports(paths: list[str]) -> Iterator[tuple[str, str]]:
    parts = (part for path in paths for part in path.removesuffix(".py").split("/"))
    own = {*parts, os.path.basename(os.getcwd()).replace("-", "_"), "__main__"}
    troubles: dict[str, str | None] = dict.fromkeys(own)
    for path in paths:
        for name in dict.fromkeys(imported_by(path)):
            if name not in troubles:
                troubles[name] = import_trouble(name)
            if troubles[name]:
                yield path, f"{path} imports {name}, which {troubles[name]}"


def has_node_package(folder: str, name: str) -> bool:
    places, here = os.environ.get("NODE_PATH", "").split(":"), os.path.abspath(folder)
    while here != "/":
        places.append(f"{here}/node_modules")
        here = os.path.dirname(here)
    return any(place and os.path.exists(f"{place}/{name}") for place in places)


def node_imports(paths: list[str]) -> Iterator[tuple[str, str]]:
    if not paths or not shutil.which("node"):
        return
    built_in = subprocess.check_output(["node", "-p", NODE_BUILT_IN], text=True).split()
    for path in paths:
        for wanted in NODE_IMPORT.findall(NODE_COMMENTS.sub("", read_text(path))):
            name = re.match(r"(@[\w.-]+/)?\w[\w.-]*(?=/|$)", wanted)
            if name and name[0] not in built_in and not has_node_package(f"./{path}/..", name[0]):
                yield path, f"{path} imports {name[0]}, which is not installed"


def unmet_declarations(needs: Needs) -> Iterator[str]:
    search = f"{VENV}/bin:node_modules/.bin:bin:scripts:{os.environ['PATH']}"
    yield from unmet_requirements(needs)
    for folder, names in needs.node_folders.items():
        for name in names:
            if not has_node_package(folder, name):
                yield f"{name} is required by package.json, and not installed"
    for choices in needs.programs:
        if not any(shutil.which(name, path=search) for name in choices):
            yield f"the program {' or '.join(choices)} is required, and not installed"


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
    troubles = list(unmet_declarations(Needs(given["metadata"])))
    for path, trouble in (
        *python_imports([path for path in paths if path.endswith(".py")]),
        *node_imports([path for path in paths if path.endswith((".js", ".mjs", ".cjs"))]),
    ):
        if is_sample(path):
            print(f"Warning: {trouble}")
        else:
            troubles.append(trouble)
    if troubles:
        print(*troubles, sep="\n")
        raise Failure("; ".join(troubles))
    return {}
