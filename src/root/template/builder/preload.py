"""Prints the warm interpreter's list: the arguments, then what the code on stdin imports lazily.

Runs are forked from that interpreter. A thread would be lost in the fork and a shared writable
mapping would join all conversations, so a module that makes either fails the build.
"""

import contextlib
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# Loads the list as the warm interpreter does, where no sample has run.
CHECK = "--check"


def load(name: str) -> None:
    importlib.import_module(name)
    if len(os.listdir("/proc/self/task")) > 1:
        sys.exit(f"{name} can't be preloaded: it starts a thread.")
    for mapping in Path("/proc/self/maps").read_text().splitlines():
        permissions = mapping.split()[1]
        if "w" in permissions and "s" in permissions:
            sys.exit(f"{name} can't be preloaded: it makes a shared writable mapping.")


def imported_by(sample: str) -> list[str]:
    before = set(sys.modules)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with contextlib.redirect_stdout(sys.stderr):
            exec(sample, {"__name__": "sample"})
    # Some entries are aliases, which can't be imported by that name.
    return [
        name
        for name, module in list(sys.modules.items())
        if name not in before and getattr(getattr(module, "__spec__", None), "name", None) == name
    ]


def main(arguments: list[str]) -> None:
    names = [name for name in dict.fromkeys(arguments) if name != CHECK]
    for name in names:
        load(name)
    if CHECK not in arguments:
        names += imported_by(sys.stdin.read())
        subprocess.run([sys.executable, __file__, CHECK, *names], check=True)
        print(*names, sep="\n")


main(sys.argv[1:])
