"""In a run with a skill, finds in SKILL_DIR the relative paths and modules that are not found here.

Nothing is changed for a call that succeeds by itself. preload.cjs and startup.sh do the same for
Node and bash. Any Python of the run starts with this, so it imports only what is loaded already.
"""

from __future__ import annotations

import builtins
import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any, Callable

SKILL = os.environ.get("SKILL_DIR", "")
WORKSPACE = "/workspace"

real_stat = os.stat
listed_folders: set[str] = set()


def exists(path: str) -> bool:
    return os.access(path, os.F_OK)


def in_skill(path: str) -> bool:
    return f"{path}/".startswith(f"{SKILL}/")


def elsewhere(path: Any, writes: bool = False) -> str | None:
    """Where a path that is missing from the working folder is meant to be."""
    if not isinstance(path, (str, os.PathLike)) or not exists("."):
        return None
    given, here = os.fsdecode(path), os.getcwd()
    relative = os.path.relpath(given or ".", here)
    folder = os.path.dirname(relative)
    # Tools look for their settings by absolute paths such as /workspace/setup.cfg.
    if relative.startswith("..") or exists(relative) or (os.path.isabs(given) and not folder):
        return None
    if writes and exists(folder or "."):
        return None
    for root in (SKILL, WORKSPACE) if in_skill(here) else (SKILL,):
        if exists(f"{root}/{folder if writes else relative}"):
            return f"{root}/{relative}"
    return None


def to_open(path: Any, mode: str = "r", *_: object, **__: object) -> str | None:
    return elsewhere(path, writes=not mode.startswith("r"))


def to_change(path: Any, *_: object, **__: object) -> str | None:
    return elsewhere(path, writes=True)


def to_list(path: Any = ".") -> str | None:
    if found := elsewhere(path):
        listed_folders.add(found)
    return found


def to_examine(path: Any, *_: object, **__: object) -> str | None:
    """Other code than the skill's asks for a folder to learn whether it must make its own."""
    found = elsewhere(path)
    if not found or found in listed_folders or not exists(f"{found}/"):
        return found
    main = getattr(sys.modules["__main__"], "__file__", "")
    is_the_skills = main and in_skill(os.path.realpath(main))
    return found if is_the_skills or in_skill(os.getcwd()) else None


class Retried:
    """A function that is called once more, with its paths elsewhere, if they are not found."""

    def __init__(self, function: Any, find: Callable[..., str | None], paths: int = 1) -> None:
        self.__wrapped__, self.find, self.paths = function, find, paths
        for name in "__name__", "__qualname__", "__module__", "__doc__":
            setattr(self, name, getattr(function, name))
        for supporting in os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks:
            if function in supporting:
                supporting.add(self)

    def __reduce__(self) -> Any:
        name = self.__wrapped__.__name__
        return getattr, (ImportedOnLoad("io" if name == "open" else "os"), name)

    def __call__(self, *args: Any, **options: Any) -> Any:
        try:
            try:
                return self.__wrapped__(*args, **options)
            except FileNotFoundError:
                paths, rest = args[: self.paths], args[self.paths :]
                if any(name.endswith("dir_fd") and options[name] is not None for name in options):
                    raise
                found = [self.find(path, *rest, **options) for path in paths]
                if not any(found):
                    raise
            moved = (new or old for new, old in zip(found, paths))
            return self.__wrapped__(*moved, *rest, **options)
        except OSError as error:
            error.__traceback__ = None  # this frame is no part of the code's story
            raise


class ImportedOnLoad:
    """A module, for pickle."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> Any:
        return __import__, (self.name,)


def samefile(one: Any, other: Any) -> bool:
    """So that a file of the skill can be copied to the same relative path."""
    return os.path.samestat(real_stat(one), real_stat(other))


class SkillFinder:
    """The last finder. The skill and the working folder may each have a package `scripts`."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        from importlib.machinery import PathFinder

        packages = name.split(".")[:-1]
        roots = [SKILL, f"{SKILL}/scripts"] + (["."] if packages and exists(".") else [])
        return PathFinder.find_spec(
            name, [os.path.abspath(os.path.join(r, *packages)) for r in roots]
        )


def find_paths() -> None:
    retried: list[tuple[object, str, Callable[..., str | None], int]] = [
        (io, "open", to_open, 1),
        *((os, name, to_examine, 1) for name in ("stat", "listxattr", "getxattr")),
        *((os, name, to_list, 1) for name in ("listdir", "scandir", "chdir")),
        *((os, name, to_change, 1) for name in ("mkdir", "remove", "unlink")),
        *((os, name, to_change, 2) for name in ("rename", "replace")),
    ]
    for module, name, find, paths in retried:
        setattr(module, name, Retried(getattr(module, name), find, paths))
    vars(builtins)["open"] = io.open
    vars(os.path)["samefile"] = samefile
    # In a warm interpreter, pathlib has taken its own reference.
    if globber := getattr(sys.modules.get("glob"), "_StringGlobber", None):
        if isinstance(vars(globber).get("scandir"), staticmethod) and sys.version_info < (3, 14):
            globber.scandir = os.scandir
    sys.meta_path.append(SkillFinder)


def find_argument(word: str) -> str:
    """A script may hand it to another program. Its first folder must be missing here."""
    option, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
    top = os.path.normpath(value).partition("/")[0]
    if not top or "/" not in value or exists(top):
        return word
    delivered = in_skill(os.getcwd()) and top in ("outputs", "uploads")
    return option + equals + (f"{WORKSPACE}/{value}" if delivered else elsewhere(value) or value)


def find_script() -> None:
    """Starts again if the script itself is the skill's, so that it knows where it is."""
    script, command = sys.argv[0], getattr(sys, "orig_argv", [sys.executable, *sys.argv])
    if script in ("", "-", "-c", "-m"):
        return
    if found := elsewhere(script):
        os.execv(sys.executable, [*command[: -len(sys.argv)], found, *sys.argv[1:]])
    if in_skill(os.path.realpath(script)):
        sys.argv[1:] = map(find_argument, sys.argv[1:])


def import_hidden_namesake() -> None:
    own = sys.modules.pop(__name__)
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    try:
        __import__(__name__)
    except ImportError:
        pass
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":  # and not in a warm interpreter
    if SKILL and exists(".") and hasattr(sys, "argv"):
        find_script()
    import_hidden_namesake()
if SKILL:
    find_paths()
