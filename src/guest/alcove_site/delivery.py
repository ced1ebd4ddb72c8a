"""Puts what code shows in /workspace/outputs, where the daemon makes an artifact of it."""

import itertools
import os
import re
import sys

OUTPUTS, UPLOADS, DATA = "/workspace/outputs", "/workspace/uploads", "/mnt/data"
MOST_SHOWN = 100
OWN_NAME = r"(figure|image|chart|animation|audio)-\d+\.\w+"

count = itertools.count()


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def has_content(path: str, data: bytes) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) == len(data) and read(path) == data


def is_delivered(path: str) -> bool:
    """An upload in /mnt/data is not, while it is unchanged."""
    real = os.path.realpath(path)
    if real.startswith(os.path.realpath(DATA) + "/") and os.path.isfile(real):
        return not has_content(f"{UPLOADS}/{os.path.basename(real)}", read(real))
    return real.startswith(OUTPUTS + "/") and os.path.isfile(real)


def is_saved(data: bytes) -> bool:
    """Whether code has saved the same for the user, under a name of its own."""
    paths = [
        f"{folder}/{name}"
        for folder in filter(os.path.isdir, (OUTPUTS, DATA))
        for name in os.listdir(folder)
        if not re.fullmatch(OWN_NAME, name)
    ]
    return any(has_content(path, data) and is_delivered(path) for path in paths)


def has_room() -> bool:
    shown = next(count)
    if shown == MOST_SHOWN:
        print(
            f"alcove: the user gets only the first {MOST_SHOWN} things that a program shows",
            file=sys.stderr,
        )
    return shown < MOST_SHOWN


def give(data: bytes, stem: str, suffix: str, first: str | None = None) -> str | None:
    """Gives the path, if it wrote a file. It replaces none."""
    if is_saved(data) or not has_room():
        return None
    numbered = (f"{stem}-{number}{suffix}" for number in itertools.count(1))
    for name in itertools.chain([first] if first else [], numbered):
        try:
            os.makedirs(OUTPUTS, exist_ok=True)
            with open(f"{OUTPUTS}/{name}", "xb") as file:
                file.write(data)
            return file.name
        except OSError as error:
            if not os.path.lexists(f"{OUTPUTS}/{name}") or not isinstance(error, FileExistsError):
                print(f"alcove: the user can't be shown this: {error}", file=sys.stderr)
                break
    return None


def give_file(path: str) -> None:
    if not is_delivered(path):
        name = os.path.basename(path)
        give(read(path), *os.path.splitext(name), first=name)


def path_in(target: object) -> str | None:
    """Of the first argument of a function that saves, unless that is an open file."""
    return os.path.abspath(os.fsdecode(target)) if isinstance(target, (str, os.PathLike)) else None
