"""Whether a fork of the warm interpreter would run a program as a new interpreter does."""

from __future__ import annotations

import importlib
import os
import re
import site
import stat
import sys
from typing import Any

from run import import_folder

# Variables that C code reads at start-up. Those that Python code reads are noted as it reads them.
NATIVE_VARIABLES = (
    "PYTHON", "LD_", "LC_", "LANG", "TZ", "HOME", "PATH", "GLIBC_", "MALLOC_", "OPENSSL_",
    "OMP_", "GOMP_", "OPENBLAS_", "GOTO", "MKL_", "NPY_", "NUMPY_",
)  # fmt: skip

# Code that may change, before it imports them, which modules it gets or what they read.
MOVES_MODULES = re.compile(rb"sys\.path\b|addsitedir|\bpip3?\b|\b(?:uv|conda) ")
SETS_VARIABLES = re.compile(rb"environ(?:\[[^]\n]*\] *\+?=[^=]|\.(?:setd|update|pop)| *\|=)|putenv")
VARIABLE = re.compile(rb"\b[A-Z][A-Z0-9_]+\b")

# Settings that are read at start-up, beside the modules themselves.
SETTINGS = (
    "/etc/localtime",
    "/etc/ld.so.preload",
    "/root/.config/matplotlib/matplotlibrc",
    "/root/.config/matplotlib/stylelib",
    site.getusersitepackages(),
)
LOADER_CACHE = "/etc/ld.so.cache"
SKILL_PATHS = "/.alcove/skill-paths"


def changed_at(path: str) -> int:
    """Differs from the image's once the sandbox has changed the path or anything below it."""
    try:
        found = os.lstat(path)
    except OSError:
        return 0
    # A file's time of change also moves when a template that extends this one links to it.
    is_folder = stat.S_ISDIR(found.st_mode)
    return (
        found.st_ctime_ns if is_folder else hash((found.st_mtime_ns, found.st_size, found.st_mode))
    )


def names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def loaded_libraries() -> set[str]:
    with open("/proc/self/maps") as mappings:
        return {line.split(maxsplit=5)[-1].strip() for line in mappings if ".so" in line}


class Skill:
    """The skill that a run names, whose folders the server has put first on PATH."""

    def __init__(self, environment: dict[str, str]) -> None:
        folder, path = environment.get("SKILL_DIR"), environment.get("PATH", "")
        first = f"{folder}/.venv/bin:{folder}/node_modules/.bin:"
        self.venv = f"{folder}/.venv"
        self.site = (
            f"{self.venv}/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
        )
        self.has_venv = path.startswith(first) and os.path.exists(f"{self.venv}/bin/python3")
        self.modules = names_in(self.site) if self.has_venv else set()
        self.environment_without = environment | {"PATH": path.removeprefix(first)}
        self.finds_paths = environment.get("PYTHONPATH") == SKILL_PATHS
        if self.finds_paths:
            del self.environment_without["PYTHONPATH"]

    def activate(self) -> None:
        """Does what starting the environment's own interpreter would have."""
        finder = f"{SKILL_PATHS}/sitecustomize.py"
        if self.finds_paths and os.path.exists(finder):
            with open(finder, "rb") as source:
                exec(compile(source.read(), finder, "exec"), {"__name__": "skill_paths"})
        if not self.has_venv:
            return
        sys.path.insert(
            min(map(sys.path.index, {*site.getsitepackages()} & {*sys.path})), self.site
        )
        sys.prefix = sys.exec_prefix = self.venv
        sys.executable = f"{self.venv}/bin/python3"
        site.PREFIXES.insert(0, self.venv)
        if "multiprocessing.spawn" in sys.modules:
            sys.modules["multiprocessing.spawn"].set_executable(sys.executable)


class Preloaded:
    """What the loaded modules depend on, to tell when a cold start would come out differently."""

    def __init__(self, modules: list[str]) -> None:
        self.environment = dict(os.environ)
        self.variables_read: set[str] = set()
        # Top-level modules that were loaded, or sought in vain.
        self.names = {"sitecustomize", "usercustomize"}
        self.settings = {path: changed_at(path) for path in SETTINGS}
        self.folders = {path: changed_at(path) for path in sys.path[1:]}
        self.entries = {path: names_in(path) for path in self.folders}
        self.load(modules)
        self.names |= {name.partition(".")[0] for name in sys.modules}
        self.loader_cache = changed_at(LOADER_CACHE)
        self.libraries = {path: changed_at(path) for path in loaded_libraries()}
        self.packages = {
            f"{folder}/{entry}": changed_at(f"{folder}/{entry}")
            for folder, entries in self.entries.items()
            for entry in entries
            if entry.partition(".")[0] in self.names and f"{folder}/{entry}" not in self.folders
        }

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        """As the last finder, this is asked only for what is not installed."""
        self.names.add(name.partition(".")[0])

    def load(self, modules: list[str]) -> None:
        mapping: Any = type(os.environ)
        lookup = mapping.__getitem__

        def noting(environ: object, name: str | bytes) -> object:
            self.variables_read.add(os.fsdecode(name))
            return lookup(environ, name)

        wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        mapping.__getitem__ = noting
        sys.meta_path.append(self)
        for name in modules:
            importlib.import_module(name)
        sys.meta_path.remove(self)
        mapping.__getitem__ = lookup
        sys.dont_write_bytecode = wrote_bytecode
        self.exported = dict(os.environ.items() - self.environment.items())

    def may_be_changed_by(self, path: str) -> bool:
        """A guess from the script's text. If it is wrong, the run only starts later."""
        with open(path, "rb") as script:
            source = script.read()
        names = map(bytes.decode, VARIABLE.findall(source) if SETS_VARIABLES.search(source) else [])
        return bool(MOVES_MODULES.search(source)) or any(
            name in self.variables_read or name.startswith(NATIVE_VARIABLES) for name in names
        )

    def shadowed(self, folder: str, entries: set[str]) -> bool:
        for entry in entries:
            stem, dot, _ = entry.partition(".")
            if stem in self.names and (
                entry.endswith((".py", ".pyc", ".so"))
                or (not dot and os.path.exists(f"{folder}/{entry}/__init__.py"))
            ):
                return True
        return False

    def modules_changed(self) -> bool:
        touched = [path for path, then in self.folders.items() if changed_at(path) != then]
        for folder in touched:
            added = names_in(folder) ^ self.entries[folder]
            if self.shadowed(folder, added) or any(name.endswith(".pth") for name in added):
                return True
        return bool(touched) and any(changed_at(p) != then for p, then in self.packages.items())

    def libraries_changed(self) -> bool:
        """A package that brings or replaces a shared library has the loader's cache rewritten."""
        return changed_at(LOADER_CACHE) != self.loader_cache and any(
            changed_at(path) != then for path, then in self.libraries.items()
        )

    def fits(self, script: str, skill: Skill) -> bool:
        environment = skill.environment_without
        differing = {name for name, _ in self.environment.items() ^ environment.items()}
        beside = import_folder(script)
        return not (
            differing & self.variables_read
            or any(name.startswith(NATIVE_VARIABLES) for name in differing)
            or os.path.lexists("matplotlibrc")
            or self.shadowed(beside, names_in(beside))
            or any(changed_at(path) != then for path, then in self.settings.items())
            or self.shadowed(skill.site, skill.modules)
            or any(name.endswith(".pth") for name in skill.modules)
            or self.modules_changed()
            or self.libraries_changed()
            or self.may_be_changed_by(script)
        )

    def adopt(self, environment: dict[str, str]) -> None:
        """Takes on a run's variables, and keeps those that the modules set."""
        for name, value in environment.items() - os.environ.items():
            if name not in self.exported:
                os.environ[name] = value
        for name in self.environment.keys() - environment.keys():
            del os.environ[name]
