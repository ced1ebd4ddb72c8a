"""Sandboxes' disks, snapshots, forks and saved workspaces."""

import pathlib
import re

from support import Conversation, notices, output
from support.sandbox_state import await_state

from . import stored_since

INSIDE, OUTSIDE = "/workspace/tree", "/opt/tree"

# Makes one of each kind of file in each folder that it is given.
FILL = r"""
import os, sys
for top in sys.argv[1:]:
    os.makedirs(f"{top}/empty folder")
    os.chdir(top)
    for name in "plain", "Übersicht 売上", "u\u0308", "line\nbreak", b"latin-\xe9", "n" * 255:
        with open(name, "wb") as file:
            file.write(os.urandom(5000))
    with open("sparse", "wb") as file:
        file.seek(1 << 24)
        file.write(b"end")
    os.link("plain", "hard link")
    os.symlink("Übersicht 売上", "link")
    os.symlink("/no/such/file", "dangling link")
    os.setxattr("plain", "user.note", b"\0\xff")
    os.chown("plain", 1000, 1001)
    os.chmod("plain", 0o4751)
    os.chmod("empty folder", 0o1730)
    for name in os.listdir():
        os.utime(name, ns=(0, 1234567890_123456789), follow_symlinks=False)
"""
DESCRIBE = r"""
import hashlib, os, stat, sys
for top in sys.argv[1:]:
    os.chdir(top)
    for name in sorted(os.listdir()):
        s = os.lstat(name)
        facts = [top, name, oct(s.st_mode), s.st_uid, s.st_gid, s.st_nlink, s.st_mtime_ns]
        if stat.S_ISLNK(s.st_mode):
            facts.append(os.readlink(name))
        elif stat.S_ISREG(s.st_mode):
            facts.append(hashlib.sha256(open(name, "rb").read()).hexdigest())
            facts += [(key, os.getxattr(name, key)) for key in os.listxattr(name)]
            facts.append("holes" if s.st_blocks * 512 < s.st_size else "dense")
        print(ascii(facts))
"""


def described(chat, *folders):
    return chat.py(DESCRIBE, args=folders, max_stdout_chars=100000).splitlines()


def fill(chat, *folders):
    """Gives the description of what it made."""
    chat.py(FILL, args=folders)
    made = described(chat, *folders)
    assert len(made) == 11 * len(folders)
    return made


def disk_that_was(action, workspace):
    chat = Conversation(workspace)
    made = fill(chat, INSIDE, OUTSIDE)
    chat.sh("rm /etc/built; rm -r /home/user; mkdir /home/user; echo more >>/etc/group")
    chat.post(action)
    yield
    assert chat.get()["state"] == "stopped"
    run = chat.run("test ! -e /etc/built && ls -A /home/user && tail -n 1 /etc/group")
    assert output(run) == "more\n" and set(notices(run)) <= {"sandbox_rebuilt"}
    assert described(chat, INSIDE, OUTSIDE) == made


@stored_since("91ab6e8")
def a_stopped_disk_is_whole(server, workspace):
    yield from disk_that_was("stop", workspace)


@stored_since("91ab6e8")
def a_paused_disk_is_whole(server, workspace):
    yield from disk_that_was("pause", workspace)


@stored_since("91ab6e8")
def a_running_disk_is_whole(server, workspace):
    yield from disk_that_was("resume", workspace)


@stored_since("91ab6e8")
def snapshots_restore_and_fork(server, workspace):
    chat, fork = Conversation(workspace), Conversation(workspace)
    of_nothing = chat.put("turns/first", {"snapshot": True})["snapshot_id"]
    made = fill(chat, INSIDE, OUTSIDE)
    named = chat.post("snapshots", {"name": "vorher ü"})["id"]
    chat.sh(f"rm -r {INSIDE} {OUTSIDE}; echo later >note")
    of_turn = chat.put("turns/second", {"snapshot": True})["snapshot_id"]
    chat.sh("echo last >note")
    chat.post(f"snapshots/{of_turn}/restore")
    yield
    run = chat.run("cat note")
    assert output(run) == "later\n" and "rolled_back" in notices(run)
    chat.post("fork", {"conversation": fork.id, "snapshot": named})
    chat.post(f"snapshots/{named}/restore")
    assert described(chat, INSIDE, OUTSIDE) == described(fork, INSIDE, OUTSIDE) == made
    chat.post(f"snapshots/{of_nothing}/restore")
    chat.sh(f"test ! -e note -a ! -e {INSIDE}")


@stored_since("91ab6e8")
def forks_are_independent_and_outlive_their_parent(server, workspace):
    parent, fork = Conversation(workspace), Conversation(workspace)
    parent.put("attachments/a", data=b"of both")
    made = fill(parent, INSIDE, OUTSIDE)
    (artifact,) = parent.run("echo made >outputs/b")["artifacts"]
    parent.post("fork", {"conversation": fork.id})
    yield
    assert described(parent, INSIDE, OUTSIDE) == made
    parent.sh(f"echo changed >{INSIDE}/plain; rm -r {OUTSIDE}")
    parent.delete()
    assert described(fork, INSIDE, OUTSIDE) == made
    assert fork.get("attachments/a").body == b"of both"
    assert fork.get(f"artifacts/{artifact['id']}").body == b"made\n"


def saved(workspace):
    """A conversation that has no disk but a saved workspace, and the description of that."""
    chat = Conversation(workspace)
    workspace.put("configs/kept", {"persistent_workspace": {"enabled": True, "idle_s": 0.05}})
    chat.put("attachments/a", data=b"attached")
    made = fill(chat, INSIDE)
    await_state(chat, "none")
    workspace.patch("configs/kept", {"persistent_workspace": {"idle_s": 3600}})
    return chat, made


@stored_since("91ab6e8")
def a_saved_workspace_and_its_snapshot_are_whole(server, workspace):
    chat, made = saved(workspace)
    snapshot = chat.post("snapshots", {})["id"]
    yield
    run = chat.run("cat uploads/a")
    assert (output(run), notices(run)) == ("attached", ["workspace_restored"])
    assert described(chat, INSIDE) == made
    chat.sh(f"rm -r {INSIDE}")
    chat.post(f"snapshots/{snapshot}/restore")
    assert described(chat, INSIDE) == made


@stored_since("91ab6e8")
def a_disk_wins_over_its_older_saved_workspace(server, workspace):
    chat, made = saved(workspace)
    chat.sh("echo newer >note")
    yield
    assert chat.sh("cat note") == "newer\n"
    assert described(chat, INSIDE) == made


@stored_since("91ab6e8")
def a_full_disk_gets_a_journal_and_can_grow(server, workspace):
    chat = Conversation(workspace)
    workspace.put("configs/small", {"resources": {"disk_mb": 24}})
    made = fill(chat, INSIDE)
    size = chat.run("cat /dev/zero >fill; wc -c <fill")["stdout"]
    yield
    assert chat.sh("wc -c <fill") == size and int(size) > 16 << 20
    assert described(chat, INSIDE) == made
    device = re.search(r"/dev/(\w+) /workspace ", chat.sh("cat /proc/mounts"))[1]
    assert pathlib.Path(f"/sys/fs/ext4/{device}/journal_task").read_text().strip() != "<none>"
    workspace.patch("configs/small", {"resources": {"disk_mb": 200}})
    chat.py("open('more', 'wb').write(bytes(150 << 20))")
    assert described(chat, INSIDE) == made


@stored_since("91ab6e8")
def whole_snapshots_stay_beside_those_that_share_blocks(server, workspace):
    chat = Conversation(workspace)
    chat.sh("echo 0 >note")
    snapshots = [chat.post("snapshots", {})["id"]]
    yield
    for number in 1, 2:
        chat.sh(f"echo {number} >note")
        snapshots.append(chat.post("snapshots", {})["id"])
    for number, snapshot in enumerate(snapshots):
        chat.post(f"snapshots/{snapshot}/restore")
        assert chat.sh("cat note") == f"{number}\n"
        chat.delete(f"snapshots/{snapshot}")
