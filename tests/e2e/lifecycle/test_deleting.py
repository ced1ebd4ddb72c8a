"""A DELETE waits for its own things alone, and once it has succeeded it says so."""

import concurrent.futures
import contextlib
import fcntl

import pytest
from support import Conversation, sandbox_state, wait_for


@pytest.fixture
def daemon(new_daemon):
    return new_daemon("pool_size = 0")


def stopped(workspace, user=None):
    """A conversation, and its disk."""
    before = sandbox_state.disks(workspace.daemon)
    chat = Conversation(workspace.acting(user))
    chat.sh("true")
    chat.post("stop")
    (disk,) = sandbox_state.disks(workspace.daemon) - before
    return chat, disk


@contextlib.contextmanager
def locked(disk):
    """As a process does that still has it."""
    with open(disk, "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def test_no_delete_waits_for_the_disk_of_another(daemon, workspace):
    stuck, stuck_disk = stopped(workspace)
    elsewhere = daemon.new_workspace()
    chat, _ = stopped(workspace)
    snapshot = chat.post("snapshots")["id"]
    chat.put("attachments/a", data=b"a")
    stopped(workspace, "ann")
    stopped(elsewhere)
    with concurrent.futures.ThreadPoolExecutor(2) as pool, locked(stuck_disk):
        waking = pool.submit(stuck.run, "true", expect=...)
        wait_for(lambda: workspace.get("capacity")["sandboxes"]["used"], "it to wait for its disk")
        deleting = pool.submit(stuck.delete)
        wait_for(lambda: stuck.get(expect=...).status == 410, "its row to go")

        before = sandbox_state.stored(daemon)
        chat.delete(f"snapshots/{snapshot}")
        assert sandbox_state.stored(daemon) < before
        chat.delete()
        workspace.delete("users/ann", query={"conversations": "true"})
        elsewhere.delete()
        assert sandbox_state.stored(daemon) == {stuck_disk}
        assert not waking.done() and not deleting.done()
    assert deleting.result().status == 204
    wait_for(lambda: not sandbox_state.stored(daemon), "the last disk to go")


def test_a_file_that_cannot_be_removed_yet_fails_no_delete(daemon, workspace):
    chat, other = Conversation(workspace), Conversation(daemon.new_workspace())
    chat.put("attachments/a", data=b"a")
    other.put("", {})
    blobs = daemon.state_dir / "data/blobs"
    blobs.chmod(0o500)
    chat.delete()
    other.delete()
    chat.get(expect="conversation_deleted")
    assert sandbox_state.stored(daemon)
    blobs.chmod(0o700)
    wait_for(lambda: not sandbox_state.stored(daemon), "the file to go")
