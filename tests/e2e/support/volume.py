"""A small state volume, mounted in a mount namespace that only its daemon shares."""

import contextlib
import fcntl
import os
import pathlib
import struct
import subprocess

from .waiting import PATIENCE_S, wait_for

EXT4_IOC_SHUTDOWN = 0x8004587D
NO_LOG_FLUSH = 2


class Volume:
    def __init__(self, path, size, image):
        self.path = path
        self._image = image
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

    def cut(self, daemon, then):
        """Loses what was not synced, kills the daemon, mounts it again and runs a shell line."""
        top = os.open(self.path, os.O_RDONLY)
        assert os.fstatvfs(top).f_blocks * 4096 <= self.size, "this is not the small volume"
        assert os.fstat(top).st_dev != self._image.stat().st_dev, "this is the host's volume"
        fcntl.ioctl(top, EXT4_IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
        os.close(top)
        daemon.kill()
        place = self._image.with_suffix("")
        subprocess.run([*daemon.wrapper, "umount", "--lazy", place], check=True)
        _await_release(self._image)
        script = f"mount -o loop,noinit_itable {self._image} {place} && {then}"
        subprocess.run([*daemon.wrapper, "sh", "-c", script], check=True)


def _await_release(image):
    """A sandbox's loop device would keep the volume mounted, and so keep the volume's own."""
    command = ["/sbin/losetup", "--associated", image]
    wait_for(lambda: not subprocess.check_output(command), "the volume to be let go", PATIENCE_S)


@contextlib.contextmanager
def small_volume(daemon, megabytes):
    """For a daemon that has not started. At the end nothing may be using the volume."""
    image, mount_point = daemon.directory / "volume.img", daemon.directory / "volume"
    mount_point.mkdir()
    options = ["-qm0", "-b4096", "-Elazy_itable_init=1,lazy_journal_init=1"]
    subprocess.run(["/sbin/mkfs.ext4", *options, image, f"{megabytes}M"], check=True)
    script = 'mount -o loop,noinit_itable "$0" "$1" && echo mounted && read -r _'
    with subprocess.Popen(
        ["unshare", "--mount", "sh", "-c", script, image, mount_point],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        volume = Volume(
            pathlib.Path(f"/proc/{holder.pid}/root{mount_point}"), megabytes << 20, image
        )
        daemon.wrapper = ["nsenter", "--mount", f"--target={holder.pid}"]
        daemon.state_dir = volume.path / "state"
        try:
            yield volume
        finally:
            daemon.stop()

    _await_release(image)
    image.unlink()
