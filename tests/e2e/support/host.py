"""What a daemon has on the host, as root sees it from outside."""

import contextlib
import os
import pathlib
import select
import signal

SERVER_ID = 0x70000000
RANGE_SIZE = 65536
UNIFIED = os.path.exists("/sys/fs/cgroup/cgroup.controllers")
UNIFIED_UNDER_SYSTEMD = UNIFIED and os.path.exists("/run/systemd/system")


def read(path):
    """What vanishes meanwhile reads as empty."""
    try:
        return pathlib.Path(path).read_text(errors="replace")
    except OSError:
        return ""


def parse_status(text):
    return {key: value.strip() for key, _, value in (x.partition(":") for x in text.splitlines())}


class Process:
    """Held by a pidfd, so that a signal can never reach another process."""

    def __init__(self, pid):
        self.pid = pid
        self._handle = os.fdopen(os.pidfd_open(pid), "rb", buffering=0)
        self.status = parse_status(self.read("status"))
        self.name = self.status.get("Name")

    def __repr__(self):
        return f"<{self.name} {self.pid}>"

    def read(self, name):
        return read(f"/proc/{self.pid}/{name}")

    def namespace(self, kind):
        with contextlib.suppress(OSError):
            return os.readlink(f"/proc/{self.pid}/ns/{kind}")

    def cgroup(self, controller):
        rows = (line.split(":", 2) for line in self.read("cgroup").splitlines())
        wanted = "" if UNIFIED else controller
        return next(pathlib.Path(path) for _, names, path in rows if wanted in names.split(","))

    @property
    def ended(self):
        poll = select.poll()
        poll.register(self._handle, select.POLLIN)
        return bool(poll.poll(0))

    def send(self, number=signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._handle.fileno(), number)


def processes(daemon, name=None):
    """Every descendant of the serving process, or those with this name."""
    children = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if after_name := read(f"/proc/{pid}/stat").rpartition(")")[2].split():
            children.setdefault(int(after_name[1]), []).append(int(pid))
    found, pids = [], children.get(daemon.process.pid, [])
    for pid in pids:
        pids += children.get(pid, [])
        with contextlib.suppress(ProcessLookupError):
            found.append(Process(pid))
    return [process for process in found if name in (None, process.name)]


def inside(conversation):
    """The processes of a conversation's sandbox, init first."""
    namespace = conversation.sh(["readlink", "/proc/self/ns/pid"]).strip()
    return [x for x in processes(conversation.daemon) if x.namespace("pid") == namespace]


def keeper_of(conversation):
    return Process(int(inside(conversation)[0].status["PPid"]))


def interpreters(daemon):
    """The warm interpreters, without their forks."""
    workers = {str(worker.pid) for worker in processes(daemon, "alcove-warm")}
    return [process for process in processes(daemon) if process.status.get("PPid") in workers]


def loop_devices(daemon):
    backing = pathlib.Path("/sys/block").glob("loop*/loop/backing_file")
    with contextlib.suppress(FileNotFoundError):
        return [path.parts[3] for path in backing if f"{daemon.state_dir}/" in read(path)]
    return loop_devices(daemon)


def cgroups(daemon):
    """The daemon's tree is named after its state directory."""
    state = daemon.state_dir.stat()
    name = f"/alcove-{state.st_dev:x}-{state.st_ino:x}/"
    return [path for path, _, _ in os.walk("/sys/fs/cgroup") if name in f"{path}/"]


def mounts(daemon):
    lines = read("/proc/self/mountinfo").splitlines()
    return [line for line in lines if "/run/alcove" in line or str(daemon.state_dir) in line]
