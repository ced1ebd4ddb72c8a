"""A small state volume, mounted in a mount namespace that only its daemon shares."""

import contextlib
import os
import pathlib
import subprocess

from .probe import PATIENCE_S
from .waiting import wait_for


class Volume:
    def __init__(self, path, size):
        self.path = path
        self.size = size
        self._filler = path / "filler"

    @property
    def free(self):
        found = os.statvfs(self.path)
        return found.f_bavail * found.f_frsize

    def fill(self, leave=0):
        """Takes the free space, as another program on the host might."""
        with open(self._filler, "ab") as filler:
            opened = os.fstatvfs(filler.fileno())
            assert opened.f_blocks * opened.f_frsize <= self.size, "this is not the small volume"
            step = 1 << 30
            while step >= 4096:
                try:
                    if leave and self.free - step < leave:
                        raise OSError
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, step)
                except OSError:
                    step //= 2

    def clear(self):
        self._filler.unlink(missing_ok=True)


@contextlib.contextmanager
def small_volume(daemon, megabytes):
    """For a daemon that has not started. At the end nothing may be using the volume."""
    image, mount_point = daemon.directory / "volume.img", daemon.directory / "volume"
    mount_point.mkdir()
    subprocess.run(["/sbin/mkfs.ext4", "-qm0", "-b4096", image, f"{megabytes}M"], check=True)
    script = 'mount -o loop "$0" "$1" && echo mounted && read -r _'
    with subprocess.Popen(
        ["unshare", "--mount", "sh", "-c", script, image, mount_point],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        volume = Volume(pathlib.Path(f"/proc/{holder.pid}/root{mount_point}"), megabytes << 20)
        daemon.wrapper = ["nsenter", "--mount", f"--target={holder.pid}"]
        daemon.state_dir = volume.path / "state"
        try:
            yield volume
        finally:
            daemon.stop()

    # A sandbox's loop device would keep the volume mounted, and so keep the volume's own.
    def attached():
        return subprocess.check_output(["/sbin/losetup", "--associated", image])

    wait_for(lambda: not attached(), "the volume to be let go", PATIENCE_S)
    image.unlink()
