"""The server's filter, src/root/privilege/server_seccomp.c. Every other test runs under it."""

import fcntl
import json
import os
import pathlib
import socket
import subprocess
import sys
import termios

import pytest
from support import BINARY, host
from support.daemon import PROGRAMS

pytestmark = pytest.mark.vm

NO_FD = -1
# The kernel rejects each of these two without CLONE_VM, so a clone() that passes starts nothing.
SIGHAND, THREAD = 0x800, 0x10000
NEW_USER = 0x10000000
REFUSED = """
    execve execveat clone3 unshare setns mount chroot chdir kill pidfd_send_signal pidfd_getfd
    process_vm_readv process_vm_writev bpf perf_event_open io_uring_setup userfaultfd keyctl listen
    setuid capset symlinkat mknodat fchownat shmget seccomp
""".split()

# The call, its arguments, and the outcome. What passes fails with an errno of the kernel's own.
TABLE = [
    *((name, [], "ENOSYS") for name in REFUSED),
    ("fsync", [NO_FD], "EBADF"),
    ("clone", [SIGHAND | THREAD], "EINVAL"),
    ("tgkill", [os.getpid(), os.getpid(), 0], "ENOSYS"),
    ("prlimit64", [0, 0, 0, 0], "ok"),
    ("prlimit64", [0, 0, 1, 0], "ENOSYS"),
    ("fcntl", [NO_FD, fcntl.F_GETFL], "EBADF"),
    ("fcntl", [NO_FD, fcntl.F_SETOWN], "ENOSYS"),
    ("fcntl", [NO_FD, fcntl.F_SETSIG], "ENOSYS"),
    ("ioctl", [NO_FD, termios.FIONREAD], "EBADF"),
    ("ioctl", [NO_FD, termios.TIOCSTI], "ENOSYS"),
    ("socket", [socket.AF_UNIX, socket.SOCK_STREAM, 0], "ok"),
    ("socket", [socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_CLOEXEC, 6], "ok"),
    ("socket", [socket.AF_INET, socket.SOCK_DGRAM, 0], "ok"),
    ("socket", [socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE], "ok"),
    ("socket", [socket.AF_NETLINK, socket.SOCK_RAW, 12], "ENOSYS"),  # netfilter
    ("socket", [socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_SCTP], "ENOSYS"),
    ("socket", [socket.AF_PACKET, socket.SOCK_DGRAM, 0], "ENOSYS"),
]
# LeakSanitizer needs these.
if b"__asan_init" not in BINARY.read_bytes():
    TABLE += [
        ("clone", [SIGHAND], "ENOSYS"),
        ("clone", [SIGHAND | THREAD | NEW_USER], "ENOSYS"),
        ("ptrace", [], "ENOSYS"),
        ("prctl", [], "ENOSYS"),
    ]


def test_every_thread_of_the_server_has_the_filter_and_the_launcher_does_not(conversation):
    conversation.sh("true")
    pid = conversation.daemon.process.pid
    tasks = pathlib.Path(f"/proc/{pid}/task")
    launcher = host.read(tasks / f"{pid}/children").split()[0]

    def filters(process):
        return host.parse_status(host.read(process / "status")).get("Seccomp_filters")

    inherited = int(filters(pathlib.Path("/proc/self")))
    found = [int(count) for count in map(filters, tasks.iterdir()) if count]
    assert len(found) > 4 and set(found) == {inherited + 1}
    assert int(filters(pathlib.Path(f"/proc/{launcher}"))) == inherited


def test_the_servers_filter_refuses_with_an_errno_and_lets_its_own_work_pass(daemon):
    script = PROGRAMS / "under_filter.py"
    printed = subprocess.check_output(
        [sys.executable, "-IS", script, str(daemon.process.pid)],
        input=json.dumps([row[:2] for row in TABLE]).encode(),
    )
    assert [(*row[:2], got) for row, got in zip(TABLE, json.loads(printed))] == TABLE
