"""
python3 under_filter.py PID: takes that process's seccomp filter on itself, makes the calls that
standard input lists as JSON, and prints their outcomes.
"""

import ctypes
import errno
import json
import os
import struct
import sys

SEIZE, INTERRUPT, DETACH, GET_FILTER = 0x4206, 0x4207, 17, 0x420C
SET_SECCOMP, MODE_FILTER = 22, 2
libc = ctypes.CDLL(None, use_errno=True)
number_of = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def copy_filter(pid):
    program = ctypes.create_string_buffer(8 * 4096)
    checked(libc.ptrace(SEIZE, pid, None, None))
    checked(libc.ptrace(INTERRUPT, pid, None, None))
    os.waitpid(pid, 0)
    length = checked(libc.ptrace(GET_FILTER, pid, None, program))
    checked(libc.ptrace(DETACH, pid, None, None))
    described = struct.pack("HP", length, ctypes.addressof(program))
    checked(libc.prctl(SET_SECCOMP, ctypes.c_long(MODE_FILTER), described))


def outcome(name, arguments):
    """Arguments that are left out are -1."""
    number = number_of(name.encode())
    assert number != -1, name
    words = map(ctypes.c_long, [number, *arguments, *[-1] * (6 - len(arguments))])
    return "ok" if libc.syscall(*words) >= 0 else errno.errorcode[ctypes.get_errno()]


calls = json.load(sys.stdin)
copy_filter(int(sys.argv[1]))
print(json.dumps([outcome(*call) for call in calls]))
