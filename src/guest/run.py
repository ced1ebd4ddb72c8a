"""Runs a Python run's code as `python3 main.py` would if the file were in the working folder.

A file that was there before, such as a skill's script, runs from its own folder as usual.
Cold runs start here, and warm ones call execute(), so the two behave alike.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # `typing` would slow a cold start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Runner = Callable[[bytes, str, dict[str, Any]], None]


def import_folder(path: str) -> str:
    """Where the script's own modules are sought."""
    is_a_runs_code = path.startswith(("/.alcove/", "/dev/shm/.alcove/"))
    return os.getcwd() if is_a_runs_code else os.path.dirname(os.path.realpath(path))


def run_script(source: bytes, path: str, variables: dict[str, Any]) -> None:
    exec(compile(source, path, "exec", dont_inherit=True), variables)


def execute(argv: list[str], runner: Runner = run_script) -> None:
    """Runs the script argv[0] as __main__. It reports an uncaught exception itself."""
    path = argv[0]
    main = type(sys)("__main__")
    main.__dict__.update(__file__=path, __cached__=None, __builtins__=sys.modules["builtins"])
    sys.modules["__main__"] = main
    sys.argv = argv
    sys.path[0] = import_folder(path)
    with open(path, "rb") as script:
        source = script.read()
    try:
        runner(source, path, main.__dict__)
    except SystemExit:
        raise
    except BaseException as error:
        # The frames before the code's own are no part of its story.
        while error.__traceback__ and error.__traceback__.tb_frame.f_code.co_filename != path:
            error.__traceback__ = error.__traceback__.tb_next
        vars(sys).update(last_exc=error, last_type=type(error), last_value=error)
        sys.last_traceback = error.__traceback__
        sys.excepthook(type(error), error, error.__traceback__)
        if isinstance(error, KeyboardInterrupt):
            sys.excepthook = lambda *_: None
            raise  # so that the interpreter ends by SIGINT
        raise SystemExit(1) from None


if __name__ == "__main__":
    execute(sys.argv[1:])
