"""An idle sandbox is paused, stopped and deleted, and the next call wakes it."""

import time

import pytest
from support import Conversation, host, notices, output, quote, sandbox_state, wait_for
from support.clients.previews import serve_site
from support.sandbox_state import MB, SECOND_H, await_state, state
from support.waiting import SLOWNESS

pytestmark = [pytest.mark.threads, pytest.mark.on_node]

BRIEF_S = 0.05


def test_after_ttl_s_it_is_frozen_with_its_memory_and_programs(new_conversation):
    chat, clock = new_conversation(ttl_s=BRIEF_S, busy_ttl_s=0), new_conversation()
    sandbox_state.start_counter(chat)
    chat.start("while :; do :; done")
    assert sandbox_state.count(chat) == 2

    def stands_still():
        spent = sandbox_state.inspected(chat)["cpu_ms"]
        clock.sh("sleep 0.2")
        return sandbox_state.inspected(chat)["cpu_ms"] == spent

    await_state(chat, "paused")
    wait_for(stands_still, "it to use no processor time")
    assert (sandbox_state.count(chat), notices(chat.run("true"))) == (3, [])


@pytest.mark.local_only("it looks at the daemon's own disks, layers or processes")
def test_after_idle_reclaim_s_only_its_disk_is_left_without_its_free_space(new_daemon):
    daemon = new_daemon("pool_size = 0\n[system_default]\nttl_s = 0.05\nidle_reclaim_s = 0.5")
    chat = Conversation(daemon.new_workspace())
    chat.sh(
        f"echo kept | tee file >/etc/file; {sandbox_state.write(24)}; sync big; setsid sleep 3000 &"
    )
    (disk,) = sandbox_state.disks(daemon)
    wait_for(lambda: sandbox_state.taken(disk) > 24 * MB, "the file to reach the volume")
    chat.sh("rm big")
    processes = host.inside(chat)

    await_state(chat, "stopped")
    assert all(process.ended for process in processes) and sandbox_state.taken(disk) < 2 * MB
    wait_for(lambda: not host.processes(daemon, "alcove-keeper") + host.loop_devices(daemon))
    run = chat.run("cat file /etc/file")
    assert (output(run), notices(run)) == ("kept\nkept\n", ["programs_ended"])


def test_after_its_deletion_it_starts_afresh_with_the_attachments_and_says_so(new_conversation):
    chat = new_conversation(ttl_s=0.3, delete_paused_after_h=BRIEF_S * SECOND_H)
    chat.put(f"attachments/{quote('données.csv')}", data=b"1,2\n")
    (artifact,) = chat.run("echo made >outputs/a; touch file /etc/file; rm uploads/*")["artifacts"]

    await_state(chat, "none")
    assert sandbox_state.inspected(chat) is None
    assert chat.get(artifact["url"]).body == b"made\n" and state(chat) == "none"
    run = chat.run("cat uploads/données.csv; ls outputs; test ! -e file -a ! -e /etc/file")
    assert (output(run), notices(run)) == ("1,2\n", ["fresh_sandbox"])


def test_the_time_to_deletion_runs_from_the_pause_and_0_means_never(new_conversation):
    chat, kept = new_conversation(), new_conversation(delete_paused_after_h=0)
    for each in chat, kept:
        each.sh("true")
    before = time.time()
    expires_at = chat.post("pause")["expires_at"]

    assert before - 0.002 <= sandbox_state.seconds(expires_at) - 168 * 3600 <= time.time()
    assert chat.post("stop")["expires_at"] == expires_at
    assert chat.post("resume")["expires_at"] is None
    assert kept.post("stop")["expires_at"] is None


def test_raising_the_retention_saves_a_disk_that_is_waiting(workspace, new_conversation):
    chat = new_conversation(delete_paused_after_h=2 * SLOWNESS * SECOND_H)
    chat.sh("echo kept >file")
    assert chat.post("stop")["expires_at"]
    workspace.patch(f"configs/{chat.id}", {"delete_paused_after_h": 0})

    wait_for(lambda: chat.get()["expires_at"] is None)
    assert chat.sh("cat file") == "kept\n"


def test_a_foreground_run_or_a_transfer_is_never_idle(new_conversation):
    fields = {"ttl_s": 0.01, "idle_reclaim_s": 0.02, "delete_paused_after_h": 0.01 * SECOND_H}
    chat = new_conversation(**fields)
    assert chat.sh("echo kept >file; sleep 0.3; cat file") == "kept\n"

    def slowly():
        yield b"first "
        await_state(chat, "running")
        witness = new_conversation(**fields)
        witness.sh("true")
        await_state(witness, "none")
        assert state(chat) == "running"
        yield b"last"

    await_state(chat, "none")
    assert chat.put("files/slow", data=slowly())["size"] == 10


USES = {
    "run": lambda chat: chat.sh("true"),
    "turn": lambda chat: chat.put("turns/t", {}),
    "end of a turn": lambda chat: chat.post("turns/t/end"),
    "attachment": lambda chat: chat.put("attachments/a", data=b"a"),
    "upload": lambda chat: chat.put("files/a", data=b"a"),
    "download": lambda chat: chat.get("files/a"),
}


def test_idle_time_counts_from_the_last_use_and_looking_on_is_none(conversation):
    conversation.sh("true")
    for name, use in USES.items():
        last = sandbox_state.used_at(conversation)
        wait_for(lambda: time.time() > last + 0.002)
        for path in "", "runs", "artifacts", "attachments", "snapshots":
            conversation.get(path)
        assert sandbox_state.used_at(conversation) == last
        use(conversation)
        assert sandbox_state.used_at(conversation) > last, name


def test_a_previews_requests_and_messages_are_use(conversation):
    preview = serve_site(conversation)
    socket = preview.socket()
    assert socket.recv() == "hi"

    for use in lambda: socket.send("typed"), preview.get:
        began = time.time()
        wait_for(
            lambda: use() and sandbox_state.used_at(conversation) > began, "it to count as use"
        )
    socket.shutdown()


def test_use_puts_the_pause_off(new_conversation):
    chat = new_conversation(ttl_s=0.4)
    chat.sh("true")
    new_conversation().sh("sleep 0.2")
    last = time.time()
    chat.get("files/")

    await_state(chat, "paused")
    paused_at = sandbox_state.seconds(chat.get()["expires_at"]) - 168 * 3600
    assert paused_at >= last + 0.398


@pytest.mark.parametrize("action, resting", [("pause", "paused"), ("stop", "stopped")])
def test_any_call_that_needs_the_sandbox_wakes_it(conversation, action, resting):
    conversation.sh("echo kept >file")
    calls = [
        lambda: conversation.py("print(open('file').read(), end='')") == "kept\n",
        lambda: conversation.get("files/file").body == b"kept\n",
        lambda: conversation.put("files/other", data=b"x"),
        lambda: conversation.post("resume")["state"] == "running",
    ]
    for call in calls:
        assert [conversation.post(action)["state"] for _ in range(2)] == [resting] * 2
        assert call() and state(conversation) == "running"

    conversation.post(action)
    conversation.put("attachments/late", data=b"late")
    assert state(conversation) == resting and conversation.sh("cat uploads/late") == "late"


def test_a_run_can_be_stopped_but_not_paused(conversation):
    assert conversation.post("pause")["state"] == conversation.post("stop")["state"] == "none"
    with conversation.events("POST", "runs", {"command": "echo on >file; echo; sleep 300"}) as run:
        next(event for event in run if event.name == "stdout")
        conversation.post("pause", expect="conversation_busy")
        conversation.post("stop")
        assert list(run)[-1].data["status"] == "interrupted"
    assert conversation.sh("cat file") == "on\n"


def test_a_paused_background_run_can_be_cancelled(conversation):
    run = conversation.start("sleep 300")
    conversation.post("pause")
    conversation.post(f"{run}/cancel")
    assert conversation.finish(run)["status"] == "cancelled"


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.local_only("it looks at the daemon's own disks, layers or processes")
def test_deadlines_survive_a_restart(new_daemon, end):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    workspace.put("configs/brief", {"delete_paused_after_h": 0.7 * SECOND_H})
    paused, brief, running = (Conversation(workspace) for _ in range(3))
    paused.put("", {"config": "system-default"})
    for chat in paused, brief, running:
        chat.sh("echo kept >file")
    expires_at = paused.post("pause")["expires_at"]
    brief.post("pause")

    getattr(daemon, end)()
    daemon.start()
    assert (state(paused), paused.get()["expires_at"]) == ("stopped", expires_at)
    for chat in brief, running:
        await_state(chat, "none")
    wait_for(lambda: len(sandbox_state.disks(daemon)) == 1)
    assert paused.sh("cat file") == "kept\n"


def sleepers(chat):
    return set(chat.sh("pgrep -ax sleep | cut -d' ' -f3").split())


@pytest.mark.parametrize("paused", [False, True], ids=["running", "paused"])
def test_end_processes_with_turn_ends_that_turns_processes_and_keeps_its_files(
    new_conversation, paused
):
    chat = new_conversation(end_processes_with_turn=True, max_runs_per_turn=1000)
    background = chat.acting(turn="one").start("sleep 301")
    chat.acting(turn="one").sh("echo kept >file; setsid sleep 302 &")
    chat.acting(turn="two").sh("setsid sleep 303 &")
    wait_for(lambda: sleepers(chat) == {"301", "302", "303"})
    if paused:
        chat.post("pause")

    chat.post("turns/one/end")
    assert chat.finish(background)["status"] == "cancelled"
    wait_for(lambda: sleepers(chat) == {"303"})
    assert chat.sh("cat file") == "kept\n"
    chat.post("turns/two/end")
    chat.sh("setsid sleep 304 & until pgrep -x sleep; do :; done")
    wait_for(lambda: not sleepers(chat))


def test_by_default_processes_outlive_their_turn(conversation):
    conversation.acting(turn="one").sh("setsid sleep 301 & until pgrep -fx 'sleep 301'; do :; done")
    conversation.post("turns/one/end")
    assert sleepers(conversation) == {"301"}
