"""A warm run's start and end, made to look like those of a new interpreter."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import ctypes
import gc
import io
import itertools
import os
import signal
import sys
import time
from typing import TYPE_CHECKING, Any, NoReturn

from run import execute

if TYPE_CHECKING:
    from run import Runner

BUFFERED = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}

CLONE_VM, PR_SET_NAME = 0x100, 15
HEIR_LIFE_US = 3000
SYS_CLOSE_RANGE = 436  # on x86-64 and arm64 alike
# In place of os.closerange(), which in some builds makes a call for every possible descriptor.
CLOSE_ALL = [ctypes.c_long(word) for word in (SYS_CLOSE_RANGE, 0, 0x7FFFFFFF, 0)]

libc = ctypes.CDLL(None)
flush_c_streams, clone, usleep, syscall = libc.fflush, libc.clone, libc.usleep, libc.syscall
prctl = libc.prctl
heir_stack = ctypes.create_string_buffer(1 << 14)
HEIR_STACK_TOP = ctypes.byref(heir_stack, len(heir_stack))


def require_means_to_finish() -> None:
    """finish() calls these, which CPython does not document. Without one, every run starts cold."""
    needed = {"_thread": "_count", "atexit": "_run_exitfuncs", "threading": "_shutdown"}
    for module, name in needed.items():
        if module in sys.modules:
            getattr(sys.modules[module], name)


def forget_the_past() -> None:
    """Renews what modules noted about the time and the place of their import."""
    if "platform" in sys.modules:
        vars(sys.modules["platform"])["_uname_cache"] = None
    if "logging" in sys.modules:
        logging = vars(sys.modules["logging"])
        logging["_startTime"] = time.time_ns() if sys.version_info >= (3, 13) else time.time()


def open_streams() -> None:
    """The old objects remember /dev/null. They stay usable for a module that kept one."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        raw: Any = io.FileIO(number, "w" if number else "r", closefd=False)
        raw.name = f"<{name}>"
        binary = raw if number else io.BufferedReader(raw)
        stream: Any = io.TextIOWrapper(binary, old.encoding, old.errors, "\n", write_through=True)
        stream.mode = "w" if number else "r"
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def exit_status(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) & 0xFF
    print(code, file=sys.stderr)
    return 1


def drop_own_modules(last_preloaded: str) -> None:
    """They come last. Merely reading the others' names would copy hundreds of pages."""
    own = list(itertools.takewhile(last_preloaded.__ne__, reversed(sys.modules)))
    for name in "__main__", *reversed(own):
        sys.modules.pop(name, None)


def bequeath_memory() -> None:
    """Leaves the address space to a process that sleeps a moment longer, with no file open.

    The kernel reports an exit only after it has freed the memory, which takes milliseconds with
    this much loaded. Where the clone fails, that is the only loss.
    """
    if _thread._count() == 0 and syscall(*CLOSE_ALL) == 0:
        prctl(PR_SET_NAME, b"alcove-exit")  # by which observe.c knows it
        clone(usleep, HEIR_STACK_TOP, CLONE_VM, HEIR_LIFE_US)


def finish(status: int, last_preloaded: str) -> NoReturn:
    """Does what the interpreter does at exit, but not taking the preloaded modules apart."""
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    for stream in [item for item in gc.get_objects() if type(item) in BUFFERED]:
        with contextlib.suppress(Exception):
            stream.flush()
    for name in "last_exc", "last_value", "last_traceback":
        setattr(sys, name, None)
    drop_own_modules(last_preloaded)
    gc.collect()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    flush_c_streams(None)
    if status < 0:
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    bequeath_memory()
    os._exit(status)


def live(argv: list[str], runner: Runner, last_preloaded: str) -> NoReturn:
    open_streams()
    forget_the_past()
    status = 0
    try:
        execute(argv, runner)
    except SystemExit as exit:
        status = exit_status(exit.code)
    except KeyboardInterrupt:
        status = -signal.SIGINT
    finish(status, last_preloaded)
