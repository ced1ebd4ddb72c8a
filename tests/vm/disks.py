"""The virtual machine's two base disks, built once and shared by every checkout on the host."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
CACHE = Path(os.environ.get("ALCOVE_VM_DIR", "/var/cache/alcove/vm"))
TEMPLATES = Path(os.environ.get("ALCOVE_TEMPLATE_DIR", "/var/cache/alcove/templates"))
KEEP_UNUSED_S = 24 * 3600


class VmError(Exception):
    pass


def system():
    """A folder with Debian 12's `disk`, `vmlinuz` and `initrd.img`."""
    groups = ["build", "run", "test", "vm-guest"]
    packages = output_of(CHECKOUT / "etc/scripts/deps", "--list", *groups).split()
    script = HERE / "make-system-disk"
    key = digest(" ".join(packages), script.read_text(), (HERE / "guest/job.service").read_text())
    return cached("system", key, lambda folder: [script, folder, ",".join(packages), *mirrors()])


def templates():
    """A folder with a `disk` that holds a template cache with the host's `standard` in it."""
    image = (TEMPLATES / "names/standard").resolve()
    if not image.is_dir():
        raise VmError(f"{TEMPLATES} has no template `standard`: run `make template`")
    script = HERE / "make-template-disk"
    key = f"{image.name}-{digest(script.read_text())}"
    return cached("templates", key, lambda folder: [script, folder, TEMPLATES, image.name])


def cached(kind, key, command_for):
    """Gives the cache's entry. If it is missing, runs the command that fills a folder with it."""
    entry = CACHE / f"{kind}-{key}"
    # Templates hold set-uid programs.
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(CACHE / f"{kind}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            prune(kind)
            build(entry, CACHE / f"{kind}.partial", command_for)
        os.utime(entry)
    return entry


def build(entry, partial, command_for):
    print(f"Building {entry}", file=sys.stderr, flush=True)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        if subprocess.run(["unshare", "--mount", *command_for(partial)]).returncode != 0:
            raise VmError(f"could not build {entry}")
        partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def prune(kind):
    for entry in CACHE.glob(f"{kind}-*"):
        if entry.stat().st_mtime < time.time() - KEEP_UNUSED_S:
            shutil.rmtree(entry)


def mirrors():
    """The host's own sources for Debian 12. With none, mmdebstrap takes its defaults."""
    line = "deb $(REPO_URI) $(CODENAME) main"
    sources = output_of("apt-get", "indextargets", "--format", line, "Origin: Debian").splitlines()
    suites = ("bookworm", "bookworm-updates", "bookworm-security")
    return sorted({source for source in sources if source.split()[2] in suites})


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def digest(*texts):
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]
