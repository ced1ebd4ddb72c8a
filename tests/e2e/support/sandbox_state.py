"""Watching a sandbox's state and what is stored for it. None of this counts as use."""

import contextlib
import datetime

from .waiting import PATIENCE_S, wait_for

MB = 1 << 20
SECOND_H = 1 / 3600


def state(conversation):
    return conversation.get()["state"]


def await_state(conversation, wanted):
    wait_for(lambda: state(conversation) == wanted, f"the state {wanted}", PATIENCE_S)


def seconds(text):
    return datetime.datetime.fromisoformat(text).timestamp()


def inspected(conversation):
    """Its line in the inspector, or None."""
    found = conversation.daemon.admin.items("/v1/sandboxes", workspace=conversation.workspace)
    return next((item for item in found if item["conversation"] == conversation.id), None)


def disks(daemon):
    found = (daemon.state_dir / "disks").iterdir()
    return {path for path in found if not path.name.startswith("blank-")}


def stored(daemon):
    """Every disk, blob and archive in the state directory."""
    folders = (daemon.state_dir / "data" / "blobs", daemon.state_dir / "data" / "workspaces")
    return disks(daemon) | {path for folder in folders for path in folder.glob("*")}


def taken(path):
    """The bytes that a sparse file takes, or those of a folder that the daemon may be changing."""
    with contextlib.suppress(FileNotFoundError):
        return sum(map(taken, path.iterdir())) if path.is_dir() else path.stat().st_blocks * 512
    return 0


def write(megabytes, name="big"):
    """A shell line that writes a file."""
    return f"head -c {megabytes}M /dev/zero >{name}"


def start_counter(conversation, **fields):
    """Leaves a program that has counted to 1 in its memory; see count()."""
    conversation.sh("mkfifo /tmp/ask /tmp/answer")
    loop = "n=1; while read _ </tmp/ask; do n=$((n+1)); echo $n >/tmp/answer; done"
    return conversation.start(loop, **fields)


def count(conversation):
    """Has the program of start_counter() count on."""
    return int(conversation.sh("echo >/tmp/ask; cat /tmp/answer"))


def used_at(conversation):
    return seconds(inspected(conversation)["used_at"])
