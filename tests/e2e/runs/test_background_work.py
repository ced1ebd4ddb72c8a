"""Work that computes or is watched goes on; what is frozen or has ended says so."""

import pytest
from support import Conversation, notices, output, sandbox_state, wait_for
from support.sandbox_state import await_state, state

pytestmark = pytest.mark.on_node

BRIEF = {"ttl_s": 0.2, "idle_reclaim_s": 0.4}
PERSISTENT = {"persistent_workspace": {"enabled": True, "idle_s": 0.2}}
# For longer than it takes to find that a sandbox is idle.
COMPUTES = "while ((SECONDS < 4)); do :; done; echo done >result"
SLEEPS = "sleep 3; echo done"
CELL = "import time\nend = time.time() + 4\nwhile time.time() < end: pass\n"
CELL += "print('done', file=open('result', 'w'), flush=True)"


@pytest.mark.parametrize(
    "settings, request_",
    [
        (BRIEF, {"command": COMPUTES, "background": True}),
        (BRIEF, {"command": f"({COMPUTES}) >/dev/null 2>&1 &"}),
        (BRIEF, {"language": "python", "context": "c", "code": CELL, "background": True}),
        (PERSISTENT, {"command": COMPUTES, "background": True}),
    ],
    ids=["background", "detached", "cell", "persistent"],
)
def test_a_program_that_computes_keeps_its_sandbox_awake_until_it_is_done(
    new_conversation, settings, request_
):
    chat = new_conversation(**settings)
    chat.run(**request_)
    await_state(chat, "none" if settings is PERSISTENT else "stopped")
    assert chat.sh("cat result") == "done\n"


def test_computing_counts_for_busy_ttl_s_after_the_last_call(new_conversation):
    chat = new_conversation(ttl_s=0.2, busy_ttl_s=3)
    chat.start("while :; do :; done")
    called_at = sandbox_state.used_at(chat)

    await_state(chat, "paused")
    assert sandbox_state.used_at(chat) > called_at
    (run,) = chat.items("runs")
    assert (run["status"], run["paused"]) == ("running", True)


def test_a_server_that_only_sleeps_is_paused(new_conversation):
    chat = new_conversation(ttl_s=0.2)
    chat.start("python3 -m http.server 8000")
    await_state(chat, "paused")


def poll(chat, path):
    return wait_for(lambda: (run := chat.get(path))["status"] != "running" and run)


def poll_the_list(chat, path):
    wait_for(lambda: not chat.items("runs", status="running"))
    return chat.get(path)


def follow(chat, path):
    with chat.events("GET", path) as events:
        return list(events)[-1].data


def ask_again(chat, path):
    def ask():
        return chat.run(SLEEPS, background=True, headers={"Idempotency-Key": "k"})

    return wait_for(lambda: (run := ask())["status"] != "running" and run)


@pytest.mark.parametrize("watch", [poll, poll_the_list, Conversation.finish, follow, ask_again])
def test_a_run_that_is_watched_goes_on(new_conversation, watch):
    chat = new_conversation(ttl_s=1, idle_reclaim_s=1.5)
    run = watch(chat, chat.start(SLEEPS, headers={"Idempotency-Key": "k"}))
    assert (output(run), notices(run)) == ("done\n", [])


def test_a_run_that_was_frozen_for_being_idle_says_so_and_wakes_when_it_is_read(new_conversation):
    chat = new_conversation(ttl_s=0.2)
    path = chat.start("until [ -e go ]; do sleep 1; done")
    await_state(chat, "paused")
    assert [run["paused"] for run in chat.items("runs", status="running")] == [True]
    assert state(chat) == "paused"

    run = chat.get(path)
    assert (run["status"], notices(run), "paused" in run.json) == ("running", ["run_paused"], False)


def test_a_run_that_was_paused_on_request_says_so_and_stays_frozen_when_it_is_read(conversation):
    path = conversation.start("until [ -e go ]; do sleep 0.01; done")
    assert "paused" not in conversation.get(path).json
    conversation.post("pause")

    run = wait_for(lambda: notices(run := conversation.get(path)) and run)
    assert (run["status"], run["paused"], notices(run)) == ("running", True, ["run_paused"])
    with conversation.events("GET", path) as events:
        assert next(events).data["paused"] and state(conversation) == "paused"
        conversation.put("files/go", data=b"")
        run = list(events)[-1].data
    assert (run["status"], "paused" in run) == ("succeeded", False)


PROGRAMS = {
    "background": {"command": "sleep 300", "background": True},
    "detached": {"command": "setsid sleep 300 >/dev/null 2>&1 &"},
    "context": {"language": "python", "context": "c", "code": "x = 1"},
}


@pytest.mark.parametrize("paused", [False, True], ids=["running", "paused"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_after_a_stop_the_next_run_is_told_of_programs_if_there_were_any(
    conversation, program, paused
):
    def after_a_stop():
        if paused:
            conversation.post("pause")
        conversation.post("stop")
        return notices(conversation.run("true"))

    conversation.py("print('leaves nothing')")
    conversation.sh("sleep 0.01 & wait")
    assert after_a_stop() == []
    conversation.run(**PROGRAMS[program])
    assert after_a_stop() == ["programs_ended"]
    assert notices(conversation.run("true")) == []


def test_a_sandbox_that_made_room_for_another_tells_of_its_programs(new_daemon):
    workspace = new_daemon("pool_size = 0").new_workspace()
    workspace.patch("", {"capacity": {"sandboxes": 1}})
    first, second = Conversation(workspace), Conversation(workspace)
    first.run(**PROGRAMS["detached"])
    second.sh("true")
    await_state(first, "stopped")
    assert notices(first.run("true")) == ["programs_ended"]
    assert notices(second.run("true")) == []


def test_after_a_clean_restart_the_next_run_is_told_of_programs_if_there_were_any(new_daemon):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    chats = {name: Conversation(workspace) for name in [*PROGRAMS, "paused", "none"]}
    for name, request in PROGRAMS.items():
        chats[name].run(**request)
    chats["paused"].run(**PROGRAMS["background"])
    chats["paused"].post("pause")
    chats["none"].sh("true")

    daemon.restart()
    told = {name: notices(chat.run("true")) for name, chat in chats.items()}
    assert told == dict.fromkeys(chats, ["programs_ended"]) | {"none": []}
