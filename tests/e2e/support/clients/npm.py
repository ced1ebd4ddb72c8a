"""
Runs the programs in tests/clients, which use other people's libraries from npm. Those need a newer
Node than Debian 12 has, so they get the template's, with the network of the calling thread.
"""

import json
import os
import pathlib
import subprocess

from ..daemon import ROOT
from ..waiting import PATIENCE_S

TEMPLATES = pathlib.Path(os.environ.get("ALCOVE_TEMPLATE_DIR", "/var/cache/alcove/templates"))


def node_command(*arguments, template="standard"):
    rootfs = (TEMPLATES / f"names/{template}/private/rootfs").resolve(strict=True)
    mounts = ["--ro-bind", rootfs, "/", "--ro-bind", ROOT / "tests/clients", "/mnt"]
    mounts += "--dev /dev --proc /proc --tmpfs /tmp --chdir /mnt".split()
    return ["bwrap", "--unshare-pid", "--die-with-parent", *mounts, "/usr/bin/node", *arguments]


def run_client(program, given, template="standard", **variables):
    """Gives it JSON on standard input, and returns the JSON that it prints."""
    done = subprocess.run(
        node_command(program, template=template),
        input=json.dumps(given),
        env={"PATH": "/usr/bin:/bin", "HOME": "/tmp"} | variables,
        capture_output=True,
        text=True,
        timeout=4 * PATIENCE_S,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)
