"""Debian's roots and the virtual machine's disks, built once for every checkout on the host."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
CACHE = Path(os.environ.get("ALCOVE_VM_DIR", "/var/cache/alcove/vm"))
TEMPLATES = Path(os.environ.get("ALCOVE_TEMPLATE_DIR", "/var/cache/alcove/templates"))
RELEASES = {"12": "bookworm", "13": "trixie"}
RELEASE = os.environ.get("ALCOVE_VM_DEBIAN", "12")  # the machine's
KEEP_UNUSED_S = 24 * 3600


class VmError(Exception):
    pass


def system():
    """A folder with Debian's `disk`, `vmlinuz` and `initrd.img`."""
    groups = ["build", "run", "test", "vm-guest"]
    packages = output_of(CHECKOUT / "etc/scripts/deps", "--list", *groups).split()
    script = HERE / "make-system-disk"
    key = digest(" ".join(packages), script.read_text(), (HERE / "guest/job.service").read_text())
    arguments = [RELEASES[RELEASE], ",".join(packages), *mirrors(RELEASE)]
    return cached(f"system{RELEASE}", key, lambda folder: [script, folder, *arguments])


def root(release):
    """A folder whose `root` is that release with make, and no more."""
    options = ["--quiet", "--mode=root", "--variant=minbase", "--include=make"]
    options += ["--dpkgopt=force-unsafe-io", RELEASES[release]]
    return cached(
        f"root{release}",
        digest(*options),
        lambda folder: ["mmdebstrap", *options, folder / "root", *mirrors(release)],
    )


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


def mirrors(release):
    """The host's own sources of Debian, for that release. With none, mmdebstrap has defaults."""
    line = "deb $(REPO_URI) $(CODENAME) main"
    sources = output_of("apt-get", "indextargets", "--format", line, "Origin: Debian")
    pattern = rf"(?m)^(deb \S+) (?:{'|'.join(RELEASES.values())})(-updates|-security)? main$"
    found = re.findall(pattern, sources)
    return sorted({f"{mirror} {RELEASES[release]}{part} main" for mirror, part in found})


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def digest(*texts):
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]
