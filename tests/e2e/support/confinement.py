"""The children to which `alcove backup` and `alcove doctor` leave what root should not do."""

import contextlib
import os
import subprocess
from collections.abc import Iterator

from . import host
from .daemon import BINARY, STOP_TIMEOUT_S, Daemon


@contextlib.contextmanager
def running_command(daemon: Daemon, *arguments: object) -> Iterator[subprocess.Popen]:
    """Runs a command on the daemon's configuration, with a file of root's on four descriptors."""
    config, log = daemon.directory / "command.conf", daemon.directory / "command.log"
    config.write_text(daemon.config)
    command = [BINARY, *arguments, "--config", config, "--state-dir", daemon.state_dir]
    with (
        open(log, "w+") as file,
        subprocess.Popen(
            command, stdin=file, stdout=file, stderr=file, pass_fds=[file.fileno()]
        ) as process,
    ):
        try:
            yield process
            assert process.wait(STOP_TIMEOUT_S) == 0, log.read_text()
        finally:
            process.kill()


def child_of(command: subprocess.Popen) -> host.Process | None:
    """The child that runs no program of its own, once it has the database or a socket open."""
    for pid in host.read(f"/proc/{command.pid}/task/{command.pid}/children").split():
        if host.read(f"/proc/{pid}/cmdline") == host.read(f"/proc/{command.pid}/cmdline"):
            if any("alcove.db" in name or "socket:" in name for name in descriptors(int(pid))):
                return host.Process(int(pid))
    return None


def descriptors(pid: int) -> list[str]:
    found = []
    with contextlib.suppress(FileNotFoundError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(FileNotFoundError):
                found.append(os.readlink(f"/proc/{pid}/fd/{number}"))
    return found


def check_confined(child: host.Process, *own_files: str) -> None:
    """Of the host's files it may have open only those whose paths begin with one of `own_files`."""
    status = host.parse_status(child.read("status"))
    inherited = host.parse_status(host.read("/proc/self/status"))["Seccomp_filters"]
    files = [name for name in descriptors(child.pid) if name.startswith("/")]

    assert {*status["Uid"].split(), *status["Gid"].split()} == {str(host.SERVER_ID)}
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
    assert int(status["Seccomp_filters"]) == int(inherited) + 1
    assert [
        name for name in files if not name.startswith(("/dev/null", "/memfd:", *own_files))
    ] == []
    assert not child.ended
