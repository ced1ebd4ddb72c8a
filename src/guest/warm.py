"""The warm interpreter of one image: python3 warm.py CAPABILITIES

It loads the modules once, then forks a spare into a sandbox for each request of the server:

    warm interpreter   id 0 of the family namespace; never sees a conversation's data
      └─ visitor       born in the sandbox's pid namespace; enters the rest, confines itself, exits
           └─ spare    adopted by the sandbox's init; waits for code, then runs it or starts cold

The steps of confine() are those of confine() in program.c. Any failure ends the process before it
has read code, and init then starts the run cold.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import signal
import socket
import struct
import sys
from typing import NamedTuple, NoReturn

from cell import run_cell
from run import run_script
from warm_fit import Preloaded, Skill, loaded_libraries
from warm_life import live, require_means_to_finish

SERVER_FD, FILTER_FD = 3, 4
MAX_FDS = 12

CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWUTS = 0x00020000, 0x02000000, 0x04000000
CLONE_NEWIPC, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 1 << 27, 1 << 28, 1 << 29, 1 << 30
PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_CAPBSET_READ, PR_CAPBSET_DROP = 4, 22, 23, 24
SECCOMP_MODE_FILTER = 2
CAPABILITY_VERSION_3 = 0x20080522
MS_RDONLY, MS_NODEV, MS_REMOUNT, MS_BIND = 1, 4, 32, 4096

libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> None:
    words = [ctypes.c_ulong(a) if isinstance(a, int) else a for a in arguments]
    if getattr(libc, name)(*words) < 0:
        raise OSError(ctypes.get_errno(), name)


class Program(NamedTuple):
    """A wire_program, less the script."""

    cwd: str
    argv: list[str]
    environment: dict[str, str]

    @staticmethod
    def read(fd: int) -> Program:
        data = os.pread(fd, os.fstat(fd).st_size, 0)
        arguments, variables, script_length = struct.unpack_from("III", data)
        cwd, _, *strings = map(os.fsdecode, data[12 : len(data) - script_length].split(b"\0"))
        pairs = (text.partition("=") for text in strings[arguments : arguments + variables])
        return Program(cwd, strings[:arguments], {name: value for name, _, value in pairs})


def name_libraries() -> None:
    """Tells the loader each library's real path, by which threadpoolctl asks for it.

    In a sandbox the files have other inodes, so the loader can match a library only by name.
    """
    for path in loaded_libraries():
        with contextlib.suppress(OSError):
            ctypes.CDLL(path, os.RTLD_NOLOAD)


def seal() -> None:
    """Leaves nothing that one fork could change for another."""
    call("mount", None, b"/", None, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NODEV, None)
    with open("/proc/self/smaps") as mappings:
        for line in mappings:
            if line.startswith("VmFlags:") and {"sh", "mw"} <= set(line.split()):
                raise RuntimeError("a preloaded module made a shared writable mapping")
    if sorted(map(int, os.listdir("/proc/self/fd"))) != list(range(FILTER_FD + 2)):
        raise RuntimeError("a preloaded module left a descriptor open")
    gc.collect()
    gc.freeze()


def receive(channel: socket.socket) -> list[int]:
    """All or nothing: a program in the sandbox can lower this process's limit on descriptors."""
    _, fds, flags, _ = socket.recv_fds(channel, 1, MAX_FDS)
    if not fds or flags & socket.MSG_CTRUNC:
        raise OSError("descriptors are missing")
    return fds


def confine(init: int, spare: socket.socket, rules: bytes, capabilities: int) -> None:
    call("setns", init, CLONE_NEWUSER)
    call("setns", init, CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)
    os.close(init)
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    call("prctl", PR_SET_DUMPABLE, 0, 0, 0, 0)
    for join in receive(spare):
        os.write(join, b"0")
        os.close(join)
    call("unshare", CLONE_NEWCGROUP)
    code = ctypes.create_string_buffer(rules, len(rules))
    program = struct.pack("HP", len(rules) // 8, ctypes.addressof(code))
    call("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program, 0, 0)
    for capability in range(64):
        if not capabilities >> capability & 1 and libc.prctl(PR_CAPBSET_READ, capability) > 0:
            call("prctl", PR_CAPBSET_DROP, capability, 0, 0, 0)
    low, high = capabilities & 0xFFFFFFFF, capabilities >> 32
    header = ctypes.create_string_buffer(struct.pack("Ii", CAPABILITY_VERSION_3, 0))
    call("capset", header, struct.pack("6I", low, low, 0, high, high, 0))


def reseed() -> None:
    """The random module sees to this itself. OpenSSL goes by the pid, which may not differ here."""
    if "_ssl" in sys.modules:
        sys.modules["_ssl"].RAND_add(os.urandom(32), 32)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "multiprocessing.process" in sys.modules:
        sys.modules["multiprocessing.process"].current_process().authkey = os.urandom(32)


def await_program(spare: socket.socket) -> Program:
    os.setsid()
    reseed()
    spare.send(struct.pack("i", os.getpid()))
    program, *streams = receive(spare)
    spare.close()
    call("prctl", PR_SET_DUMPABLE, 1, 0, 0, 0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    try:
        return Program.read(program)
    finally:
        os.close(program)


def fork_spares(capabilities: int) -> Program:
    """Returns only in a spare, once that has been given a program."""
    rules = os.pread(FILTER_FD, os.fstat(FILTER_FD).st_size, 0)
    os.close(FILTER_FD)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    server = socket.socket(fileno=SERVER_FD)
    server.send(b"\0")
    while True:
        message, fds, _, _ = socket.recv_fds(server, 1, 2)
        if not message:
            os._exit(0)
        with contextlib.suppress(OSError):  # the sandbox has ended, or the host is short
            call("setns", fds[0], CLONE_NEWPID)
            if os.fork() == 0:
                break
        for fd in fds:
            os.close(fd)
    try:
        server.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # so that init learns of the spare's end
        spare = socket.socket(fileno=fds[1])
        # Until it is confined, an import would run the sandbox's files with every capability.
        finders, sys.meta_path = sys.meta_path, []
        confine(fds[0], spare, rules, capabilities)
        sys.meta_path = finders
        if os.fork() != 0:
            os._exit(0)
        return await_program(spare)
    except BaseException:
        os._exit(125)


def start_cold(program: Program) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(program.argv[0], program.argv, program.environment)
    except OSError as error:
        os.write(2, f"alcove: {program.argv[0]}: {error.strerror}\n".encode())
        os._exit(127)


def main() -> None:
    for own in "cell", "run", "warm_fit", "warm_life":
        del sys.modules[own]
    try:
        with open("/.alcove/warm") as listed:
            modules = listed.read().split()[1:]
        preloaded = Preloaded(modules)
        last_preloaded = next(reversed(sys.modules))
        require_means_to_finish()
        name_libraries()
        seal()
    except Exception as error:
        os.write(SERVER_FD, f"{type(error).__name__}: {error}".encode()[:500])
        raise
    program = fork_spares(int(sys.argv[1]))
    os.chdir(program.cwd)
    skill, argv = Skill(program.environment), program.argv[2:]  # after "python3" and its starter
    if not preloaded.fits(argv[0], skill):
        start_cold(program)
    preloaded.adopt(program.environment)
    skill.activate()
    live(argv, run_cell if program.argv[1].endswith("/cell.py") else run_script, last_preloaded)


if __name__ == "__main__":
    main()
