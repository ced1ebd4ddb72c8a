"""
Usage: power_cut.py check|load <ACKNOWLEDGED

The guest's side of test_power_cut.py. It checks that a daemon still has all that is listed, one
"kind name" a line. With `load` it then stores more, and lists each as soon as it is acknowledged.
"""

import concurrent.futures
import os
import pathlib
import sys
import uuid

sys.path.append(str(pathlib.Path(__file__).resolve().parents[2] / "e2e"))
from support import Conversation, Daemon, notices, output, states  # noqa: E402

FOLDER = pathlib.Path("/var/tmp/power-cut")
MOST_OF_A_KIND = 2000


def content(name):
    return name.encode() * 1000


def writing(name, path):
    return f"yes {name} | head -1000 | tr -d '\\n' >{path}"


class Kind:
    """store() may give more than the name for check() to go by."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.chat = Conversation(workspace, type(self).__name__)


class Setting(Kind):
    def store(self, name):
        self.workspace.put(f"agents/{name}", {"config": "system-default"})

    def check(self, name):
        assert self.workspace.get(f"agents/{name}")["config"] == "system-default"


class Attachment(Kind):
    """Its sandbox is running when the power goes."""

    def store(self, name):
        self.chat.put(f"attachments/{name}", data=content(name))

    def check(self, name):
        assert self.chat.get(f"attachments/{name}").body == content(name)
        assert self.chat.get(f"files/uploads/{name}").body == content(name)


class Artifact(Kind):
    def store(self, name):
        (made,) = self.chat.run(writing(name, f"outputs/{name}"))["artifacts"]
        return f"{name}:{made['id']}"

    def check(self, name):
        name, artifact = name.split(":")
        assert self.chat.get(f"artifacts/{artifact}").body == content(name)


class Paused(Kind):
    """It is woken again for the next file, so its disk may be in use when the power goes."""

    def store(self, name):
        self.chat.sh(writing(name, name))
        self.rest()

    def rest(self):
        self.chat.post("pause")

    def check(self, name):
        assert self.chat.get(f"files/{name}").body == content(name)


class Stopped(Paused):
    def rest(self):
        self.chat.post("stop")


class Saved(Paused):
    def rest(self):
        states.await_state(self.chat, "none")


class Snapshot(Kind):
    def store(self, name):
        self.chat.sh(writing(name, "file"))
        return f"{name}:{self.chat.put(f'turns/{name}', {'snapshot': True})['snapshot_id']}"

    def check(self, name):
        name, snapshot = name.split(":")
        self.chat.post(f"snapshots/{snapshot}/restore")
        assert self.chat.get("files/file").body == content(name)


KINDS = Setting, Attachment, Artifact, Paused, Stopped, Saved, Snapshot


def keep_storing(kind):
    for _ in range(40 if isinstance(kind, Snapshot) else MOST_OF_A_KIND):
        name = uuid.uuid4().hex
        os.write(1, f"{type(kind).__name__} {kind.store(name) or name}\n".encode())


def main():
    FOLDER.mkdir(exist_ok=True)
    daemon = Daemon(FOLDER, "pool_size = 0\nsystem_default.max_runs_per_turn = 10000").start()
    workspace = daemon.admin.within("default")
    kinds = {kind.__name__: kind(workspace) for kind in KINDS}
    acknowledged = [line.split() for line in sys.stdin]

    running = kinds["Attachment"].chat.run("true")
    assert output(running) == "" and bool(acknowledged) == bool(notices(running)), running
    for kind, name in acknowledged:
        kinds[kind].check(name)
    print("checked", len(acknowledged))
    if sys.argv[1] == "load":
        persistent = {"persistent_workspace": {"enabled": True, "idle_s": 0.05}}
        workspace.put("configs/persistent", persistent)
        kinds["Saved"].chat.put("", {"config": "persistent"})
        for name in "Artifact", "Paused", "Stopped", "Snapshot":
            kinds[name].chat.put("", {"config": "system-default"})
        with concurrent.futures.ThreadPoolExecutor(len(kinds)) as pool:
            threads = [pool.submit(keep_storing, kind) for kind in kinds.values()]
            for thread in concurrent.futures.as_completed(threads):
                if thread.exception():
                    print("failed", thread.exception())


if __name__ == "__main__":
    main()
