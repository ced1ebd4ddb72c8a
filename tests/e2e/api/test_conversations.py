"""Whose a conversation is, its turns, and its deletion."""

import concurrent.futures
import contextlib
import sqlite3

import pytest
from support import Conversation, output, wait_for

pytestmark = [pytest.mark.smoke, pytest.mark.threads]


def owned_by_ann(workspace):
    """Gives a conversation with one of everything, and the calls that reach each of those."""
    conversation = Conversation(workspace.as_role("backend")).acting("ann")
    conversation.put("attachments/a", data=b"a")
    run = conversation.acting(turn="t").run("echo >outputs/b")
    trace = f"runs/{run['id']}"
    reads = ["", "runs", trace, "turns/t", "attachments", "attachments/a", "files/outputs/b"]
    reads += ["artifacts", run["artifacts"][0]["url"]]
    return conversation, [
        *(("GET", path, None) for path in reads),
        ("POST", "runs", b'{"command": "true"}'),
        ("POST", f"{trace}/cancel", None),
        ("PUT", "turns/u", None),
        ("POST", "turns/u/end", None),
        *(
            (method, path, None)
            for path in ("attachments/c", "files/d")
            for method in ("PUT", "DELETE")
        ),
        *(("POST", action, None) for action in ("pause", "resume", "stop")),
    ]


def for_user(workspace, role, user):
    if role in ("member", "workspace_admin"):
        return workspace.as_role(role, user)
    return workspace.as_role(role).acting(user)


@pytest.mark.parametrize(
    "role, refusal",
    [
        ("member", "conversation_not_found"),
        ("workspace_admin", "conversation_not_found"),
        ("backend", "not_owner"),
        ("system_admin", "not_owner"),
    ],
)
def test_only_its_owner_uses_a_conversation_until_it_is_shared(workspace, role, refusal):
    conversation, calls = owned_by_ann(workspace)
    ann, bob = (Conversation(for_user(workspace, role, u), conversation.id) for u in ("ann", "bob"))
    managing = [("PUT", "", b"{}"), ("PATCH", "", b'{"shared": true}'), ("DELETE", "", None)]
    for method, path, data in calls + managing:
        bob.request(method, path, data=data, expect=refusal)
    for method, path, data in calls:
        ann.request(method, path, data=data)

    ann.patch("", {"shared": True})
    for method, path, data in calls:
        bob.request(method, path, data=data)
    for method, path, data in managing:
        bob.request(method, path, data=data, expect="not_owner")
    assert [run["user"] for run in ann.items("runs")] == ["bob", "ann", "ann"]
    assert ann.patch("", {"shared": False})["user"] == "ann"
    bob.run("true", expect=refusal)


def test_a_conversation_belongs_to_the_first_user_named(workspace):
    conversation = Conversation(workspace.as_role("backend"))
    assert conversation.put("", {}, expect=201)["user"] is None
    conversation.acting("auth0|ann").sh("true")
    assert conversation.get()["user"] == "auth0|ann"
    conversation.acting("bob").run("true", expect="not_owner")
    conversation.put("", {"user": "bob"}, expect="owner_fixed")
    assert conversation.put("", {})["user"] == "auth0|ann"


@pytest.mark.parametrize("use", ["attachments/a", "files/a"])
def test_a_member_cannot_take_over_what_was_made_for_nobody(workspace, use):
    conversation, ann = Conversation(workspace), workspace.as_role("member", "ann")
    conversation.put(use, data=b"private")
    Conversation(ann, conversation.id).run("true", expect="conversation_not_found")
    Conversation(ann).sh("true")


def test_people_list_their_own_conversations_and_a_back_end_all(workspace):
    backend = workspace.as_role("backend")
    for name, user in (("a", "ann"), ("b", "bob"), ("c", "ann")):
        backend.put(f"conversations/{name}", {"user": user})
    Conversation(backend, "c").acting("ann").sh("true")

    def listed(client, **query):
        return "".join(item["id"] for item in client.items("conversations", limit=1, **query))

    ann = workspace.as_role("member", "ann")
    assert (listed(backend), listed(backend, state="running")) == ("abc", "c")
    assert listed(backend, user="ann") == listed(backend.acting("ann")) == listed(ann) == "ac"
    assert listed(ann, user="bob") == listed(workspace.as_role("workspace_admin", "eve")) == ""


def test_the_same_id_in_another_workspace_is_another_conversation(daemon):
    one, other = (Conversation(daemon.new_workspace(), "chat") for _ in range(2))
    one.sh("touch mine")
    other.sh("! test -e mine")


def test_put_keeps_the_restrictions_that_it_leaves_out(conversation):
    conversation.put("", {"run_code": False, "protected": True, "shared": True})
    again = conversation.put("", {})
    assert (again["run_code"], again["protected"], again["shared"]) == (False, True, False)
    conversation.patch("", {"protected": False}, expect="protected_for_good")


def test_reading_does_not_make_a_conversation(workspace):
    for path in ("", "runs", "files/", "attachments", "artifacts"):
        Conversation(workspace).get(path, expect="conversation_not_found")
    assert workspace.items("conversations") == []


def test_deleting_cancels_its_runs_and_gives_410_until_it_is_put_again(workspace):
    conversation, calls = owned_by_ann(workspace)
    conversation.start("sleep 300")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(conversation.run, "touch begun; sleep 300")
        wait_for(lambda: conversation.get("files/begun", expect=...).status == 200)
        conversation.delete()
        assert waiting.result()["status"] == "cancelled"
    wait_for(lambda: len(workspace.items("audit", outcome="cancelled")) == 2)
    for method, path, data in [*calls, ("PATCH", "", b"{}"), ("DELETE", "", None)]:
        assert conversation.request(method, path, data=data, expect=410)["code"] == (
            "conversation_deleted"
        )
    assert workspace.items("conversations") == []

    conversation.put("", {}, expect=201)
    for kept in ("runs", "attachments", "artifacts"):
        assert conversation.items(kept) == []
    assert conversation.sh("find . -type f") == ""


def test_deleting_removes_its_files_from_the_host(new_daemon):
    daemon = new_daemon("pool_size = 0")
    conversation = Conversation(daemon.new_workspace())
    mark = b"a line that only this conversation has"
    conversation.put("attachments/a", data=mark)
    conversation.sh("cp uploads/a outputs; sync")

    def files_with_the_mark():
        found = []
        for path in daemon.state_dir.rglob("*"):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                # A sandbox's disk is the only file that is large, if sparse.
                if path.stat().st_size > 2**30 or mark in file.read():
                    found.append(path)
        return set(found)

    before = files_with_the_mark()
    conversation.delete()
    wait_for(lambda: len(before - files_with_the_mark()) >= 3, "two blobs and a disk to go")


def test_a_turn_has_16_runs(conversation):
    turn = conversation.acting(turn="answer 1")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: turn.run("exit 1", expect=...), range(20)))
    refused = [reply["code"] for reply in replies if reply.status != 200]
    assert refused == ["turn_budget_spent"] * 4
    assert conversation.get("turns/answer%201")["runs"] == 16
    assert conversation.acting(turn="answer 2").run("true")["turn"] == "answer 2"


def test_a_turn_can_lower_its_budget_and_never_raise_it(new_conversation):
    conversation = new_conversation(max_runs_per_turn=2)
    for name, asked, allowed in (("none", 0, 0), ("low", 1, 1), ("high", 9, 2)):
        turn = conversation.acting(turn=name)
        conversation.put(f"turns/{name}", {"max_runs": asked}, expect=201)
        for _ in range(allowed):
            turn.sh("true")
        conversation.put(f"turns/{name}", {"max_runs": 100}, expect=200)
        conversation.post(f"turns/{name}/end")
        turn.run("true", expect="turn_budget_spent")


def test_only_a_run_that_starts_costs_the_turn(new_conversation):
    turn = new_conversation(max_runs_per_turn=1).acting(turn="t")
    turn.run("true", cwd="missing", expect=400)
    turn.run("true", timeout_s=500, expect=400)
    for _ in range(2):
        turn.sh("true", headers={"Idempotency-Key": "k"})
    turn.run("true", expect="turn_budget_spent")


def test_a_run_with_no_turn_is_its_own_but_does_not_escape_an_open_one(new_conversation):
    conversation = new_conversation(max_runs_per_turn=2)
    for _ in range(3):
        conversation.sh("true")
    conversation.acting(turn="t").sh("true")
    conversation.sh("true")
    conversation.run("true", expect="turn_budget_spent")
    assert conversation.get("turns/t")["state"] == "open"
    assert conversation.post("turns/t/end")["state"] == "ended"
    conversation.sh("true")


def test_a_run_that_names_no_turn_keeps_only_a_protected_one_open(new_daemon):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    for protected in (False, True):
        conversation = Conversation(workspace)
        conversation.put("turns/t", {"protected": protected})
        conversation.sh("sleep 0.01")
        conversation.sh("true")
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "data" / "alcove.db")) as db:
        assert db.execute("SELECT used_at > created_at FROM turns").fetchall() == [(0,), (1,)]


def test_a_turn_ends_by_itself_once_it_is_idle(new_daemon):
    conversation = Conversation(
        new_daemon("pool_size = 0\nlimits.turn_idle_s = 0.2").new_workspace()
    )
    conversation.put("turns/t", {"max_runs": 1})
    output(conversation.acting(turn="t").run("true"))
    wait_for(lambda: conversation.get("turns/t")["state"] == "ended")
    conversation.sh("true")
