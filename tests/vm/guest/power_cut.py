"""
Usage: power_cut.py check|load <ACKNOWLEDGED

The guest's side of test_power_cut.py. It checks that a daemon still has all that is listed, one
"kind name" a line. With `load` it then stores more, and lists each as soon as it is acknowledged.
"""

import concurrent.futures
import os
import pathlib
import sys
import time
import uuid

sys.path.append(str(pathlib.Path(__file__).resolve().parents[2] / "e2e"))
from support import Conversation, Daemon, notices, output, sandbox_state, wait_for  # noqa: E402

FOLDER = pathlib.Path("/var/tmp/power-cut")


def content(name):
    return name.encode() * 1000


def writing(name, path):
    return f"yes {name} | head -1000 | tr -d '\\n' >{path}"


class Kind:
    """store() may give more than the name for check() to go by."""

    most = 2000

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
        sandbox_state.await_state(self.chat, "none")


class Snapshot(Kind):
    most = 40

    def store(self, name):
        self.chat.sh(writing(name, "file"))
        return f"{name}:{self.chat.put(f'turns/{name}', {'snapshot': True})['snapshot_id']}"

    def check(self, name):
        name, snapshot = name.split(":")
        self.chat.post(f"snapshots/{snapshot}/restore")
        assert self.chat.get("files/file").body == content(name)


class Put(Kind):
    def store(self, name):
        self.chat.put(f"files/folder/{name}", data=content(name))

    def check(self, name):
        assert self.chat.get(f"files/folder/{name}").body == content(name)


class Fsynced(Kind):
    """Each is the first run of a new conversation."""

    most = 40

    def store(self, name):
        line = writing(name, "file") + "; sync file"
        Conversation(self.workspace, name).put("", {"config": "system-default"})
        Conversation(self.workspace, name).sh(line)

    def check(self, name):
        assert Conversation(self.workspace, name).get("files/file").body == content(name)


class Database(Kind):
    """The power may go in the middle of the next transaction."""

    OPEN = "import sqlite3, sys; db = sqlite3.connect('db')\n"
    ADD = "db.execute('CREATE TABLE IF NOT EXISTS t (name)')\n"
    ADD += "db.executemany('INSERT INTO t VALUES (?)', [sys.argv[1:]] * 500); db.commit()"
    COUNT = "for query in 'PRAGMA integrity_check', 'SELECT count(*) FROM t WHERE name = :n':\n"
    COUNT += "    print(*db.execute(query, {'n': sys.argv[1]}).fetchone())"

    def store(self, name):
        self.chat.sh(["python3", "-Sc", self.OPEN + self.ADD, name])

    def check(self, name):
        assert self.chat.sh(["python3", "-Sc", self.OPEN + self.COUNT, name]) == "ok\n500\n"


class Older(Kind):
    """Files at rest in a folder that a program is changing when the power goes."""

    CHURN = "cd {}; while :; do touch new{{1..200}}; sync new1; rm new*; sleep 1; done"
    most = 1

    def store(self, name):
        self.chat.sh(f"mkdir {name}; for n in {{1..300}}; do echo $n >{name}/old$n; done")
        self.chat.post("pause")
        self.chat.start(self.CHURN.format(name))

    def check(self, name):
        found = self.chat.sh(f"cat {name}/old{{1..300}}")
        assert found.split() == [str(number) for number in range(1, 301)]


class Unsynced(Put):
    """A new file, and an overwritten one, from a program that is still running 30 s later."""

    most = 1

    def store(self, name):
        self.chat.put("files/folder/over", data=bytes(len(content(name))))
        over = f"dd if=folder/{name} of=folder/over conv=notrunc"
        run = self.chat.start(f"{writing(name, f'folder/{name}')}; {over}; echo done; sleep 9999")
        wait_for(lambda: self.chat.get(run)["stdout"])
        time.sleep(30)

    def check(self, name):
        super().check(name)
        assert any(self.chat.get("files/folder/over").body)


KINDS = Setting, Attachment, Artifact, Paused, Stopped, Saved, Snapshot
KINDS += Put, Fsynced, Database, Older, Unsynced


def keep_storing(kind):
    for _ in range(kind.most):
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
        for name in {*kinds} - {"Setting", "Attachment", "Saved"}:
            kinds[name].chat.put("", {"config": "system-default"})
        with concurrent.futures.ThreadPoolExecutor(len(kinds)) as pool:
            threads = [pool.submit(keep_storing, kind) for kind in kinds.values()]
            for thread in concurrent.futures.as_completed(threads):
                if thread.exception():
                    print("failed", thread.exception())


if __name__ == "__main__":
    main()
