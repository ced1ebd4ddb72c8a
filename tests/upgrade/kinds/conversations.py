"""Conversations, with their runs, turns, attachments, artifacts and links."""

import hashlib
import json
import random
import urllib.parse

from support import Conversation, notices, output, quote, wait_for
from support.clients.previews import await_preview

from . import stored_since

NAME = "Übersicht 売上 100%.bin"
# More than one piece of an object store.
LARGE = random.Random(0).randbytes((8 << 20) + 5)


@stored_since("91ab6e8")
def owners_sharing_and_deletions_hold(server, workspace):
    ann, bob = workspace.acting("ann"), workspace.acting("bob")
    Conversation(ann, "hers|ü/1").put("", {})
    Conversation(ann, "shared").put("", {"shared": True})
    Conversation(ann, "protected").put("", {"protected": True})
    Conversation(ann, "deleted").put("", {})
    Conversation(ann, "deleted").delete()
    Conversation(workspace, "empty").put("", {})
    Conversation(workspace, "used").put("attachments/a", data=b"for nobody")
    member = workspace.as_role("member", "bob")
    yield
    assert Conversation(ann, "hers|ü/1").sh("echo hers") == "hers\n"
    Conversation(bob, "hers|ü/1").run("true", expect="not_owner")
    assert Conversation(bob, "shared").sh("echo guest") == "guest\n"
    Conversation(ann, "protected").patch("", {"protected": False}, expect="protected_for_good")
    Conversation(ann, "deleted").run("true", expect="conversation_deleted")
    assert Conversation(member, "empty").sh("echo his") == "his\n"
    Conversation(member, "used").run("true", expect="conversation_not_found")


@stored_since("91ab6e8")
def traces_are_whole_and_new_runs_follow_them(server, workspace):
    chat = Conversation(workspace.acting("ann"))
    chat.run(["sh", "-c", r"cat; printf 'ü\377\0' >&2"], stdin="in", env={"A": "b"}, cwd="/tmp")
    chat.run("kill -9 $$")
    chat.run("sleep 60", timeout_s=0.05)
    chat.post(f"{chat.start('sleep 60')}/cancel")
    long = chat.run("seq 300000; seq 300000 >&2")["id"]
    chat.python("print('cell'); {'n': 1}", context="main")
    chat.python("1 / 0", context="main")
    chat.post("tools/run_shell", {"command": "echo by a tool"})
    chat.delete(f"terminal/{chat.post('terminal', {})['id']}")
    before = [run["id"] for run in chat.items("runs")]
    yield
    lines = chat.get(f"runs/{long}")["stdout"].split()
    assert (lines[0], lines[-1]) == ("1", "300000") and len(lines) < 300000
    new = chat.python("6 * 7", context="main")
    assert new["value"] == "42"
    assert [run["id"] for run in chat.items("runs")] == [new["id"], *before]


@stored_since("91ab6e8")
def a_retry_joins_the_run_of_the_release(server, workspace):
    chat, once = Conversation(workspace.acting("ann")), {"Idempotency-Key": "call-7"}
    line, one_shot = "echo once >>log", {"command": "cat /proc/sys/kernel/random/uuid"}
    first = chat.run(line, headers=once)["id"]
    printed = output(workspace.post("runs", one_shot, headers=once))
    yield
    assert chat.run(line, headers=once)["id"] == first
    assert chat.sh("cat log") == "once\n"
    chat.run("true", headers=once, expect="idempotency_key_reused")
    assert output(workspace.post("runs", one_shot, headers=once)) == printed


@stored_since("91ab6e8")
def an_mcp_client_finds_its_own_conversation_again(server, workspace):
    headers = {"Authorization": f"Bearer {workspace.as_role('member', 'ann').key}"}

    def shell(command):
        call = {"name": "run_shell", "arguments": {"command": command}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        reply = server.call("POST", "/mcp", headers, json.dumps(message))
        return reply["result"]["content"][0]["text"]

    shell("echo kept >note")
    yield
    assert shell("cat note").startswith("kept\n")


@stored_since("91ab6e8")
def turns_keep_their_budget_and_protection(server, workspace):
    chat, marked = Conversation(workspace.acting("ann")), Conversation(workspace.acting("ann"))
    chat.put("turns/first", {"max_runs": 2})
    chat.acting(turn="first").sh("true")
    chat.post("turns/first/end")
    marked.put("", {"shared": True})
    marked.put("turns/second", {"protected": True})
    yield
    chat.acting(turn="first").sh("true")
    chat.acting(turn="first").run("true", expect="turn_budget_spent")
    marked.run("wget http://allowed.test", expect="command_refused")
    marked.acting("bob").post("turns/second/end", expect="not_owner")
    assert marked.post("turns/second/end")["state"] == "ended"


@stored_since("91ab6e8")
def decisions_stand_and_unfinished_runs_are_interrupted(server, workspace):
    workspace.put("configs/careful", {"approval": "always"})
    chat, busy = Conversation(workspace.acting("ann")), Conversation(workspace)
    approved, denied, waiting = (f"runs/{chat.run(f'echo {n} >>log')['id']}" for n in range(3))
    chat.post(f"{approved}/approval", {"decision": "approve"}, query={"wait_s": 60})
    chat.post(f"{denied}/approval", {"decision": "deny"}, query={"wait_s": 60})
    busy.put("", {"config": "system-default"})
    going_on = busy.start("sleep 3600")
    yield
    assert chat.get(waiting)["status"] == busy.get(going_on)["status"] == "interrupted"
    assert len(workspace.items("audit", outcome="interrupted")) == 2
    for run in approved, denied, waiting:
        chat.post(f"{run}/approval", {"decision": "approve"}, expect="already_decided")
    assert chat.get("files/log").body == b"0\n"


@stored_since("91ab6e8")
def attachments_and_artifacts_keep_their_bytes(server, workspace):
    chat = Conversation(workspace)
    for name in "replaced", "deleted", "edited":
        chat.put(f"attachments/{name}", data=b"first")
    line = "echo mine >uploads/edited; mkdir outputs/sub; seq 3 >'outputs/sub/é.csv'"
    (artifact,) = chat.acting(turn="first").run(line)["artifacts"]
    chat.post("stop")
    # The disk has yet to get these.
    chat.put("attachments/replaced", data=b"second")
    chat.delete("attachments/deleted")
    chat.put(f"attachments/{quote(NAME)}", data=LARGE)
    chat.put("attachments/empty", data=b"")
    chat.post("attachments", {"url": "https://allowed.test/pulled"})
    yield
    kept = {"replaced": b"second", "edited": b"mine\n", NAME: LARGE, "empty": b""}
    kept["pulled"] = b"hello from allowed.test"
    run = chat.run("cd uploads; sha256sum *")
    assert {line[66:]: line[:64] for line in output(run).splitlines()} == {
        name: hashlib.sha256(data).hexdigest() for name, data in kept.items()
    }
    assert (run["artifacts"], notices(run)) == ([], [])
    assert chat.get(artifact["url"]).body == b"1\n2\n3\n"


@stored_since("91ab6e8")
def links_work_and_revoked_ones_do_not(server, workspace):
    chat, anyone = Conversation(workspace), workspace.using(None)
    chat.put(f"files/{quote(NAME)}", data=b"as published")
    kept, revoked = (chat.post("links", {"path": NAME}) for _ in range(2))
    chat.delete(f"links/{revoked['id']}")
    chat.put(f"files/{quote(NAME)}", data=b"changed since")
    yield
    assert anyone.get(urllib.parse.urlsplit(kept["url"]).path).body == b"as published"
    anyone.get(urllib.parse.urlsplit(revoked["url"]).path, expect="link_not_found")
    chat.delete(f"links/{kept['id']}")
    anyone.get(urllib.parse.urlsplit(kept["url"]).path, expect="link_not_found")


@stored_since("91ab6e8")
def previews_keep_their_address_and_ended_ones_stay_ended(server, workspace):
    chat, serve = Conversation(workspace.acting("ann")), "python3 -m http.server"
    chat.put("", {"shared": True})
    chat.put("files/index.html", data=b"page")
    chat.start(serve)
    while_shared = await_preview(chat, 8000)
    chat.patch("", {"shared": False})
    preview = await_preview(chat, 8000)
    yield
    chat.start(serve)
    wait_for(lambda: chat.items("ports"), "the server to listen")
    assert preview.get().body == b"page"
    assert while_shared.get()["code"] == "preview_not_found"
