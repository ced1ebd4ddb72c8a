"""The other sandboxes, which start the same program on the same root file system.

Each gets Alcove's seven namespaces, /proc, /dev, /tmp and the environment of a real run. They
are spared what else Alcove does: no overlay, disk, limits, syscall filter or record of the run.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from client import BenchError

NAMESPACES = "user", "mount", "pid", "network", "ipc", "uts", "cgroup"


class Peers:
    def __init__(self, rootfs, environment, scratch):
        self.rootfs, self.environment, self.scratch = rootfs, environment, scratch
        # matplotlib builds its font cache anew at each start unless its home is writable.
        self.home = scratch / "home"
        subprocess.run(["cp", "-a", rootfs / "root", self.home], check=True)

    def commands(self, argv):
        """Each peer's command line for the program."""
        return {
            "bubblewrap": self.bubblewrap(argv),
            "runc": self.runc(argv),
            "gVisor": self.gvisor(argv),
        }

    def bubblewrap(self, argv):
        options = "--unshare-all --unshare-user --die-with-parent --new-session".split()
        options += ["--ro-bind", self.rootfs, "/", "--bind", self.home, "/root"]
        options += "--proc /proc --dev /dev --tmpfs /tmp --chdir /tmp".split()
        for name, value in self.environment.items():
            options += ["--setenv", name, value]
        return [installed("bwrap"), *map(str, options), *argv]

    def runc(self, argv):
        return self.oci_command(["runc"], self.oci_config(argv))

    def gvisor(self, argv):
        config = self.oci_config(argv)
        config["linux"] = {}  # it has a kernel of its own
        return self.oci_command(["runsc", "--network=none", "--ignore-cgroups"], config)

    def oci_command(self, runtime, config):
        bundle = Path(tempfile.mkdtemp(dir=self.scratch))
        (bundle / "config.json").write_text(json.dumps(config))
        run = ["run", f"--bundle={bundle}", f"alcove-bench-{bundle.name}"]
        return [installed(runtime[0]), *runtime[1:], f"--root={bundle}/state", *run]

    def unconfined(self, argv):
        """The template's program as an ordinary process of the host."""
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        return [installed("env"), *variables, installed("chroot"), str(self.rootfs), *argv]

    def oci_config(self, argv):
        ids = [{"containerID": 0, "hostID": 0, "size": 65536}]
        return {
            "ociVersion": "1.0.2",
            "root": {"path": str(self.rootfs), "readonly": True},
            "process": {
                "args": argv,
                "env": [f"{name}={value}" for name, value in self.environment.items()],
                "cwd": "/tmp",
                "user": {"uid": 0, "gid": 0},
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/root", "source": str(self.home), "options": ["bind"]},
            ],
            "linux": {
                "namespaces": [{"type": kind} for kind in NAMESPACES],
                "uidMappings": ids,
                "gidMappings": ids,
            },
        }


def installed(program):
    path = shutil.which(program, path="/usr/sbin:/usr/bin")
    if not path:
        raise BenchError(f"{program} is not installed: run `make deps`")
    return path


def spawn(command):
    """Runs a command to its end, more cheaply than subprocess does, and gives its output."""
    return finish(*start(command))


def start(command):
    reader, writer = os.pipe()
    actions = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, writer, 1),
        (os.POSIX_SPAWN_DUP2, writer, 2),
    ]
    pid = os.posix_spawn(command[0], command, {}, file_actions=actions)
    os.close(writer)
    return command, pid, reader


def finish(command, pid, reader):
    output = b""
    while data := os.read(reader, 65536):
        output += data
    os.close(reader)
    if os.waitpid(pid, 0)[1] != 0:
        raise BenchError(f"{command[0]} failed: {output.decode(errors='replace')}")
    return output.decode()
