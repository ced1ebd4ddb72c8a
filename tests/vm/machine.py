"""Stock Debian in QEMU, emulated in software and with no network card.

A machine keeps its disks from one boot to the next, so a test can cut the power:

    with Machine(binary) as machine:
        machine.boot("write-something && echo written && sleep infinity")
        next(line for line in machine.output if line == "written\\n")
        machine.cut_power()
        assert machine.run("check-it") == 0
"""

import os
import platform
import signal
import subprocess
import tarfile
import tempfile
import threading
from pathlib import Path

import disks
from disks import CHECKOUT, VmError

# How many times longer than on the host the tests should be prepared to wait.
SLOWNESS = os.environ.get("ALCOVE_TEST_SLOWNESS", "20")
TIMEOUT_S = 3600
NOT_COPIED = {".git", "node_modules", "__pycache__"}
# The emulated processor does not speculate, and page table isolation is very slow on it.
KERNEL_OPTIONS = "root=LABEL=system rw console=ttyS0 panic=-1 mitigations=off no_timer_check"


class Machine:
    def __init__(self, binary, extras=()):
        """The job finds the binary and the files of `extras` in build/."""
        if platform.machine() != "x86_64":
            raise VmError("the virtual machine needs an x86-64 host")
        self.binary = Path(binary).resolve()
        self.extras = extras
        self.system = disks.system()
        templates = disks.templates()
        self.qemu = self.deadline = None
        self.scratch = tempfile.TemporaryDirectory(prefix="machine-", dir=disks.CACHE)
        self.folder = Path(self.scratch.name)
        for name, base in ("system", self.system), ("templates", templates):
            create = ["qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", base / "disk"]
            subprocess.run([*create, self.folder / name], check=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut_power()
        self.scratch.cleanup()

    def run(self, shell_line, timeout_s=TIMEOUT_S):
        """Boots, prints what the line prints, and gives its exit status."""
        self.boot(shell_line, timeout_s)
        return self.wait()

    def boot(self, shell_line, timeout_s=TIMEOUT_S):
        """Starts the machine, which runs the line as root in a copy of the checkout, then stops."""
        self.pack_job(shell_line)
        # QEMU does not outlive us, even if we are killed.
        self.qemu = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *self.qemu_command()],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        self.deadline = threading.Timer(timeout_s, self.qemu.kill)
        self.deadline.start()

    @property
    def output(self):
        """The lines that the job prints, as they come."""
        return self.qemu.stdout

    def wait(self):
        """Prints the rest of the output, and gives the job's exit status."""
        for line in self.output:
            print(line, end="", flush=True)
        timed_out = self.qemu.wait() == -signal.SIGKILL
        self.cut_power()
        status = self.read("status")
        if not status:
            console = "\n".join(self.read("console").splitlines()[-60:])
            what = "ran out of time" if timed_out else "stopped before its job had ended"
            raise VmError(f"the machine {what}. The end of its console:\n{console}")
        return int(status)

    def cut_power(self):
        """Loses whatever the guest has not yet written to its disks."""
        if self.qemu:
            self.deadline.cancel()
            self.qemu.kill()
            self.qemu.wait()
            self.qemu.stdout.close()
            self.qemu = None

    def read(self, name):
        path = self.folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def pack_job(self, shell_line):
        def as_roots(member):
            if Path(member.name).name in NOT_COPIED:
                return None
            member.uid = member.gid = 0
            member.uname = member.gname = "root"
            return member

        script = self.folder / "job.sh"
        script.write_text(f"export ALCOVE_TEST_SLOWNESS={SLOWNESS}\n{shell_line}\n")
        (self.folder / "status").unlink(missing_ok=True)
        with tarfile.open(self.folder / "job", "w") as job:
            for path in CHECKOUT.iterdir():
                if path.name != "build" and not path.name.startswith("."):
                    job.add(path, path.name, filter=as_roots)
            job.add(self.binary, "build/alcove", filter=as_roots)
            for path in self.extras:
                job.add(path, f"build/{path.name}", filter=as_roots)
            job.add(script, script.name, filter=as_roots)

    def qemu_command(self):
        options = """
            -nodefaults -no-user-config -no-reboot -display none -nic none
            -machine q35 -accel tcg,thread=multi -cpu Nehalem -smp 2 -m 4096
            -drive if=virtio,cache=unsafe,discard=unmap,format=qcow2,file=system
            -drive if=virtio,cache=unsafe,format=qcow2,file=templates
            -drive if=virtio,readonly=on,format=raw,file=job
            -device virtio-rng-pci -device virtio-serial-pci -serial file:console
            -chardev file,id=output,path=/dev/stdout
            -device virtserialport,chardev=output,name=output
            -chardev file,id=status,path=status
            -device virtserialport,chardev=status,name=status
        """.split()
        kernel = ["-kernel", self.system / "vmlinuz", "-initrd", self.system / "initrd.img"]
        return ["qemu-system-x86_64", *options, *kernel, "-append", KERNEL_OPTIONS]
