"""The seccomp filter, src/root/isolation/sandbox_seccomp.c."""

import ctypes
import platform
import signal
import socket
import subprocess
import sys
import termios
import textwrap

import pytest
from support import output

pytestmark = pytest.mark.vm

REFUSED = """
    unshare setns mount umount2 pivot_root open_tree move_mount fsopen fsconfig fsmount fspick
    mount_setattr name_to_handle_at open_by_handle_at io_uring_setup io_uring_enter
    io_uring_register bpf perf_event_open userfaultfd modify_ldt fanotify_init fanotify_mark add_key
    keyctl request_key io_setup kcmp pidfd_getfd process_madvise migrate_pages move_pages reboot
    kexec_load kexec_file_load init_module finit_module delete_module swapon swapoff acct quotactl
    syslog settimeofday clock_settime adjtimex clock_adjtime sethostname setdomainname iopl ioperm
""".split()

NO_FD = -1
# The kernel rejects this flag by itself, so a clone() that passes the filter starts nothing.
SIGHAND = 0x800
NEW_NAMESPACE = [0x20000, *(1 << bit for bit in range(25, 31))]
TIOCLINUX = 0x541C

# The call, its arguments and the outcome. Arguments that are left out are -1, which is valid for
# none of these: what passes the filter fails with an errno of the kernel's own.
TABLE = [
    *((name, [], "EPERM") for name in REFUSED),
    *((name, [], "ENOSYS") for name in ("clone3", "memfd_secret", "io_submit", "mbind", "ustat")),
    *(("clone", [SIGHAND | flag], "EPERM") for flag in NEW_NAMESPACE),
    ("clone", [SIGHAND], "EINVAL"),
    ("personality", [0x400000], "ENOSYS"),
    ("personality", [0xFFFFFFFF], "ok"),
    ("ioctl", [NO_FD, termios.TIOCSTI], "EPERM"),
    ("ioctl", [NO_FD, termios.TIOCSTI | 1 << 32], "EPERM"),
    ("ioctl", [NO_FD, termios.TIOCSETD], "EPERM"),
    ("ioctl", [NO_FD, TIOCLINUX], "EPERM"),
    ("ioctl", [NO_FD, termios.TIOCGWINSZ], "EBADF"),
    ("splice", [NO_FD, 0, NO_FD, 0, 0, 0], "EINVAL"),
    ("sendfile", [NO_FD, NO_FD, 0], "EINVAL"),
    ("sendfile", [NO_FD, NO_FD, 1], "EFAULT"),
    ("fsync", [NO_FD], "EBADF"),
    ("socket", [socket.AF_UNIX, socket.SOCK_STREAM, 0], "ok"),
    ("socket", [socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_CLOEXEC, 0], "ok"),
    ("socket", [socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_UDP], "ok"),
    ("socket", [socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE], "ok"),
    ("socket", [socket.AF_NETLINK, socket.SOCK_RAW, 12], "EPROTONOSUPPORT"),  # netfilter
    ("socket", [socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP], "ENOSYS"),
    ("socket", [socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_SCTP], "ENOSYS"),
    ("socket", [socket.AF_INET6, socket.SOCK_STREAM, socket.IPPROTO_MPTCP], "ENOSYS"),
    ("socket", [socket.AF_VSOCK | 1 << 32, socket.SOCK_STREAM, 0], "ENOSYS"),
    *(
        (name, [family, socket.SOCK_DGRAM, 0], "ENOSYS")
        for family in range(46)
        if family not in (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
        for name in ("socket", "socketpair")
    ),
]


def test_each_refused_call_fails_with_its_errno_and_the_run_lives_on(probe, conversation):
    number_of = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
    rows = [row for row in TABLE if number_of(row[0].encode()) >= 0]
    code = """
        import ctypes
        libc = ctypes.CDLL(None, use_errno=True)
        def call(number, *arguments):
            if libc.syscall(*map(ctypes.c_long, [number, *arguments, *[-1] * 6][:7])) < 0:
                raise OSError(ctypes.get_errno(), "syscall")
        report([attempt(call, *row) for row in calls])
    """
    calls = [[number_of(name.encode()), *arguments] for name, arguments, _ in rows]
    outcomes = probe(conversation, code, calls=calls)

    assert len(rows) >= len(TABLE) - 4  # arm64 lacks a few
    assert [(name, arguments, got) for (name, arguments, _), got in zip(rows, outcomes)] == rows


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the 32-bit ABI is x86-64's")
def test_the_32_bit_abi_is_closed(probe, conversation):
    code = """
        import ctypes, mmap, os
        page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        page.write(bytes.fromhex("b814000000 cd80 c3"))  # getpid by int 0x80
        getpid = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        print("works" if getpid() == os.getpid() else os.strerror(-getpid()))
    """
    outside = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True)
    run = probe.run(conversation, code)

    if outside.returncode == -signal.SIGSEGV:  # this kernel has no such ABI
        assert run["signal"] == signal.SIGSEGV
    else:
        assert (outside.stdout, output(run)) == (b"works\n", "Function not implemented\n")


def test_a_run_cannot_hold_the_lock_of_a_pipe_that_the_daemon_reads(probe, conversation):
    # If these were allowed, the daemon could be made to wait as long as the socket does.
    code = """
        import socket, struct
        silent, peer = socket.socketpair()
        silent.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 5, 0))
        source = silent.fileno()
        report([attempt(os.splice, source, 1, 1), attempt(os.sendfile, 1, source, None, 1),
                attempt(os.sendfile, 1, source, 0, 1)])
    """
    assert probe(conversation, code) == ["EINVAL", "EINVAL", "ESPIPE"]


def test_programs_that_would_splice_still_copy(probe, conversation):
    code = """
        import shutil, socket
        with open("a", "w") as file:
            file.write("copied")
        shutil.copy("a", "b")
        near, far = socket.socketpair()
        near.sendfile(open("b", "rb"))
        report([far.recv(6).decode(), os.popen("cp b c && cat c | cat").read()])
    """
    assert probe(conversation, code) == ["copied", "copied"]
