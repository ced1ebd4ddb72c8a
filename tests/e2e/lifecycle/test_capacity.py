"""Limits on live sandboxes, memory and disk, for the host and for each workspace."""

import concurrent.futures
import contextlib

import pytest
from support import Conversation, notices, output, sandbox_state, wait_for
from support.sandbox_state import MB, await_state, state, write
from support.volume import small_volume

pytestmark = pytest.mark.threads

NO_QUEUE = "pool_size = 0\ncapacity.queue_s = 0.05\n"


def hold(megabytes):
    """A shell line that takes memory, says so, and stays."""
    code = f"held = b'x' * ({megabytes} << 20); print('on', flush=True); input()"
    return f'sleep 300 | python3 -Sc "{code}"'


@contextlib.contextmanager
def busy(chat, line="echo on; sleep 300"):
    with chat.events("POST", "runs", {"command": line}) as events:
        started = next(events)
        assert next(events).name == "stdout"
        yield events
        chat.post(f"runs/{started.data['id']}/cancel")
        list(events)


def limited(daemon, **capacity):
    workspace = daemon.new_workspace()
    workspace.patch("", {"capacity": capacity})
    return workspace


def chats(workspace, count):
    return [Conversation(workspace) for _ in range(count)]


def refused(reply, who, setting):
    assert (reply.status, reply["code"]) == (503, "no_capacity") and reply.headers["Retry-After"]
    assert who in reply["detail"] and f"capacity.{setting}" in reply["detail"]


def test_the_longest_idle_sandbox_is_stopped_first_and_keeps_its_files(daemon):
    workspace = limited(daemon, sandboxes=2)
    first, second, third = chats(workspace, 3)
    for chat in first, second, second, first, third:
        chat.sh("echo kept >file; sleep 0.002")

    assert [state(chat) for chat in (first, second, third)] == ["running", "stopped", "running"]
    assert workspace.get("capacity")["sandboxes"] == {"used": 2, "limit": 2}
    assert second.sh("cat file") == "kept\n" and state(first) == "stopped"
    workspace.delete()


def test_a_call_queues_until_a_busy_sandbox_is_idle(daemon):
    workspace = limited(daemon, sandboxes=1)
    first, second = chats(workspace, 2)
    with concurrent.futures.ThreadPoolExecutor() as pool, busy(first):
        waiting = pool.submit(second.sh, "echo served")
        wait_for(lambda: second.get(expect=...).status == 200 and second.items("runs"))
        assert (state(first), state(second), waiting.done()) == ("running", "none", False)
    assert waiting.result() == "served\n"
    workspace.delete()


def test_one_workspace_cannot_take_all_of_the_hosts_sandboxes(new_daemon):
    daemon = new_daemon(NO_QUEUE + "capacity.sandboxes = 4")
    greedy, modest = daemon.new_workspace(), daemon.new_workspace()
    with contextlib.ExitStack() as stack:
        for chat in chats(greedy, 3):
            stack.enter_context(busy(chat))
        refused(Conversation(greedy).run("true", expect=...), "this workspace", "sandboxes")
        refused(greedy.post("runs", {"command": "true"}, expect=...), "workspace", "sandboxes")

        stack.enter_context(busy(Conversation(modest)))
        late = Conversation(modest)
        refused(late.run("true", expect=...), "the host", "sandboxes")
    late.sh("true")
    assert daemon.admin.get("/v1/status")["capacity"]["sandboxes"] == {"used": 4, "limit": 4}


def test_only_a_system_administrator_sets_a_workspaces_capacity(daemon):
    workspace = limited(daemon, sandboxes=1)
    for role in "backend", "workspace_admin":
        client = workspace.as_role(role)
        assert client.patch("", {"capacity": {"sandboxes": 9}}, expect=...).status == 403
        client.put("", {}, expect=...)
    assert workspace.get("capacity")["sandboxes"]["limit"] == 1


def test_short_of_memory_an_idle_sandbox_is_stopped_and_then_the_largest(daemon, conversation):
    workspace = limited(daemon, memory_mb=100)
    idle, small, large = chats(workspace, 3)
    conversation.sh("true")
    run = idle.start(hold(70))
    wait_for(lambda: idle.get(run)["stdout"])

    with busy(small, hold(35)):
        await_state(idle, "stopped")
        ended = large.run(f"echo kept >file; {hold(90)}")
        assert ended["status"] == "interrupted" and "memory_full" in notices(ended)
        assert state(small) == state(conversation) == "running"
    assert large.sh("cat file") == "kept\n"
    workspace.delete()


def test_no_sandbox_starts_while_busy_ones_have_the_hosts_memory(new_daemon):
    daemon = new_daemon(NO_QUEUE + "capacity.memory_mb = 80\ncapacity.workspace.memory_mb = 999")
    first, second = chats(daemon.new_workspace(), 2)
    with busy(first, hold(65)):
        wait_for(lambda: sandbox_state.inspected(first)["memory_bytes"] > 65 * MB)
        refused(second.run("true", expect=...), "the host", "memory_mb")
    second.sh("true")


def test_short_of_disk_the_oldest_idle_disks_of_the_system_default_go(daemon, conversation):
    workspace = limited(daemon, disk_mb=40)
    workspace.put("configs/own", {})
    workspace.put("configs/kept", {"persistent_workspace": {"enabled": True}})
    own, kept, oldest, newer, writer = everyone = chats(workspace, 5)
    for chat, config in zip(everyone, ["own", "kept", *["system-default"] * 3]):
        chat.put("", {"config": config})
    for chat in conversation, own, kept, oldest, newer:
        chat.sh(write(8))
        chat.post("stop")

    writer.put("attachments/a", data=bytes(10 * MB))
    assert [state(chat) for chat in everyone[:4]] == ["stopped", "stopped", "none", "stopped"]
    # Deleting all that may be deleted would not be enough, so nothing is.
    refused(writer.put("attachments/b", data=bytes(16 * MB), expect=...), "workspace", "disk_mb")
    assert state(newer) == state(conversation) == "stopped"
    assert notices(oldest.run("true")) == ["fresh_sandbox"]
    workspace.delete()


def test_a_persistent_system_default_is_never_deleted_for_room(new_daemon):
    persistent = "system_default.persistent_workspace.enabled = true\n"
    daemon = new_daemon(NO_QUEUE + persistent + "capacity.disk_mb = 12")
    kept, writer = chats(limited(daemon, disk_mb=999), 2)
    kept.sh(write(8))
    kept.post("stop")

    refused(writer.put("attachments/a", data=bytes(6 * MB), expect=...), "the host", "disk_mb")
    refused(kept.post("snapshots", {}, expect=...), "the host", "disk_mb")
    refused(kept.post("fork", {"conversation": "new"}, expect=...), "the host", "disk_mb")
    kept.delete("files/big")
    writer.put("attachments/a", data=bytes(6 * MB))


def test_a_writer_is_stopped_past_its_workspaces_share_and_can_be_cleaned(daemon, conversation):
    workspace = limited(daemon, disk_mb=16)
    chat = Conversation(workspace)
    run = chat.run(f"echo kept >file; {write(32)}; sleep 300")
    assert run["status"] == "interrupted" and "storage_full" in notices(run)
    conversation.sh(write(1))

    chat.delete("files/big")
    assert chat.sh("cat file") == "kept\n"
    assert workspace.get("capacity")["disk_bytes"]["used"] < 2 * MB
    workspace.delete()


def test_sandboxes_cannot_fill_the_volume_that_the_database_needs(new_daemon):
    daemon = new_daemon(NO_QUEUE + "capacity.reserve_mb = 800", start=False)
    with small_volume(daemon, 1024) as volume:
        workspace = limited(daemon.start(), disk_mb=9999)
        workspace.put("configs/own", {})
        writers = chats(workspace, 2)
        for chat in writers:
            chat.sh("echo kept >file")
        with concurrent.futures.ThreadPoolExecutor() as pool:
            line = f"{write(2000)}; sleep 300"
            for run in pool.map(lambda chat: chat.run(line), writers):
                assert run["status"] == "interrupted" and "storage_full" in notices(run)

        assert volume.free > 400 * MB
        workspace.put("configs/still-works", {})
        reply = writers[0].put("attachments/a", data=bytes(16 * MB), expect=...)
        refused(reply, "the host", "reserve_mb")
        for chat in writers:
            chat.delete("files/big")
        assert [output(chat.run("cat file")) for chat in writers] == ["kept\n"] * 2
