"""A change of a configuration reaches the sandboxes that are running or paused."""

import concurrent.futures

import pytest
from support import Conversation, notices, output, wait_for
from support.clients.websockets import Terminal
from support.sandbox_state import await_state, state

pytestmark = pytest.mark.on_node


def change(chat, **fields):
    chat.daemon.admin.patch(f"/v1/workspaces/{chat.workspace}/configs/{chat.id}", fields)


def let_a_sandbox_idle(new_conversation, seconds):
    """Returns once one that was used after all the others has been paused for being idle."""
    witness = new_conversation(ttl_s=seconds)
    witness.sh("true")
    await_state(witness, "paused")


@pytest.mark.parametrize("paused", [False, True], ids=["running", "paused"])
def test_the_next_run_has_the_new_variables_and_limits(new_conversation, paused):
    chat = new_conversation(env={"ON": "old"}, timeout_s=50, max_runs_per_turn=1)
    other = new_conversation(env={"ON": "other"})
    turn = chat.acting(turn="t")
    assert (chat.sh("echo $ON; setsid sleep 300 &"), other.sh("echo $ON")) == ("old\n", "other\n")
    chat.run("true", timeout_s=100, expect="invalid_field")
    if paused:
        chat.post("pause")

    change(chat, env={"ON": "new"}, timeout_s=100, max_runs_per_turn=2)
    assert state(chat) == ("paused" if paused else "running")
    assert turn.sh("echo $ON", timeout_s=100) == "new\n"
    assert turn.sh("pgrep -cx sleep") == "1\n"
    assert other.sh("echo $ON") == "other\n"

    change(chat, timeout_s=50, max_runs_per_turn=10, approval="always")
    chat.run("true", timeout_s=100, expect="invalid_field")
    assert chat.run("true")["status"] == "awaiting_approval"


def test_raised_idle_times_keep_it_running_and_lowered_ones_put_it_to_rest(new_conversation):
    chat = new_conversation(ttl_s=0.2, idle_reclaim_s=0.3)
    with chat.events("POST", "runs", {"command": "until test -e go; do sleep 0.01; done"}) as run:
        next(iter(run))
        change(chat, ttl_s=3000, idle_reclaim_s=3000)
        chat.put("files/go", data=b"")
        list(run)
    let_a_sandbox_idle(new_conversation, 0.5)
    assert state(chat) == "running"

    change(chat, ttl_s=0.05)
    await_state(chat, "paused")
    change(chat, idle_reclaim_s=0.05)
    await_state(chat, "stopped")


def test_a_workspace_becomes_persistent_while_its_sandbox_runs(new_conversation):
    chat = new_conversation(ttl_s=3000)
    chat.sh("echo kept >file")

    change(chat, persistent_workspace={"enabled": True, "idle_s": 0.05})
    await_state(chat, "none")
    run = chat.run("cat file")
    assert output(run) == "kept\n" and "workspace_restored" in notices(run)


def test_an_open_terminal_follows_its_idle_time(new_conversation):
    chat = new_conversation(terminal_idle_s=3000)
    terminal = Terminal(chat)

    change(chat, terminal_idle_s=0.05)
    wait_for(lambda: not chat.items("terminal"), "the terminal to close")
    assert terminal.end()["reason"] == "idle"


def test_a_sandbox_that_starts_after_a_change_has_it_though_its_run_came_before(new_daemon):
    daemon = new_daemon("pool_size = 0\n[capacity]\nsandboxes = 1\nqueue_s = 60\n")
    workspace = daemon.new_workspace()
    workspace.patch("", {"capacity": {"sandboxes": 1}})
    workspace.put("configs/c", {"env": {"ON": "old"}})
    first, second = Conversation(workspace), Conversation(workspace)
    first.sh("true")
    second.put("", {})
    waiting = {"command": "until test -e go; do sleep 0.01; done"}

    with concurrent.futures.ThreadPoolExecutor() as pool:
        with first.events("POST", "runs", waiting) as run:
            next(iter(run))
            queued = pool.submit(second.sh, "echo $ON")
            wait_for(lambda: second.items("runs"), "the run to wait for a place")
            workspace.patch("configs/c", {"env": {"ON": "new"}})
            first.put("files/go", data=b"")
            list(run)
        assert queued.result() == "new\n"
