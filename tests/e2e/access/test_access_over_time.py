"""A call that began with access does not keep it once the key is revoked or the sharing ends."""

import contextlib
import json

import pytest
from support import Conversation, wait_for
from support.conversation import notices


@contextlib.contextmanager
def admitted(client, method, path, body):
    """Sends the headers and waits until they pass. Gives a function that sends the body."""
    headers = {"Content-Length": str(len(body)), "Expect": "100-continue"}
    with client.begin(method, path, headers, None) as connection:
        assert connection.sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"

        def finish():
            connection.send(body)
            with connection.getresponse() as response:
                return json.load(response).get("code", response.status)

        yield finish


def shared_with_bob(workspace):
    ann, bob = (Conversation(workspace.as_role("member", u), "chat") for u in ("ann", "bob"))
    ann.put("", {"shared": True})
    return ann, bob


def take_access(workspace, ann, loss):
    if loss == "invalid_key":
        keys = workspace.items("/v1/keys", workspace=workspace.workspace)
        [bobs] = (key for key in keys if key["user"] == "bob")
        workspace.delete(f"/v1/keys/{bobs['id']}")
    else:
        ann.patch("", {"shared": False})


def test_a_key_that_is_revoked_before_its_body_arrives_does_nothing(workspace):
    key = workspace.post("/v1/keys", {"role": "system_admin"})
    body = json.dumps({"role": "backend", "workspace": workspace.workspace}).encode()
    with (
        admitted(workspace.using(key["key"]), "POST", "/v1/keys", body) as early,
        admitted(workspace.using(key["key"]), "POST", "/v1/keys", body) as late,
    ):
        assert early() == 201
        workspace.delete(f"/v1/keys/{key['id']}")
        assert late() == "invalid_key"
    assert len(workspace.items("/v1/keys", workspace=workspace.workspace)) == 1


def test_a_call_does_not_reach_a_later_workspace_of_the_same_id(workspace):
    with admitted(workspace.as_role("backend"), "PUT", "agents/a", b"{}") as finish:
        workspace.delete()
        workspace.put("", {})
        assert finish() == "invalid_key"
    assert workspace.items("agents") == []


@pytest.mark.parametrize("place", ["attachments", "files"])
def test_an_upload_is_dropped_if_the_sharing_ends_before_it_does(workspace, place):
    ann, bob = shared_with_bob(workspace)
    with (
        admitted(bob, "PUT", f"{place}/early", b"bob's") as early,
        admitted(bob, "PUT", f"{place}/late", b"bob's") as late,
    ):
        assert early() in (200, 201)
        ann.patch("", {"shared": False})
        assert late() == "conversation_not_found"
    assert ann.get(f"{place}/early").body == b"bob's"
    ann.get(f"{place}/late", expect=404)


@pytest.mark.parametrize("loss", ["conversation_not_found", "invalid_key"])
def test_whoever_loses_access_gets_no_more_of_a_run(workspace, loss):
    ann, bob = shared_with_bob(workspace)
    run = ann.start("echo open; until [ -e later ]; do sleep 0.01; done; cat later")
    with (
        bob.begin("GET", f"{run}?wait_s=120", {}, None) as waiting,
        bob.events("GET", run) as stream,
    ):
        assert [next(stream).name, next(stream).data] == ["run", {"text": "open\n"}]
        take_access(workspace, ann, loss)
        ann.put("files/later", data=b"private")
        assert [(event.name, event.data.get("code")) for event in stream] == [("error", loss)]
        assert json.load(waiting.getresponse()).get("code") == loss
    assert ann.finish(run)["stdout"] == "open\nprivate"


def held_for_bob(workspace, command):
    workspace.put("configs/careful", {"approval": "always"})
    ann, bob = shared_with_bob(workspace)
    return ann, bob, f"runs/{bob.run(command, expect=202)['id']}"


@pytest.mark.parametrize("loss", ["conversation_not_found", "invalid_key"])
def test_a_held_run_does_not_start_once_its_sender_has_lost_access(workspace, loss):
    ann, bob, early = held_for_bob(workspace, "true")
    late = f"runs/{bob.run('touch ran', expect=202)['id']}"
    approve = {"decision": "approve"}
    assert ann.post(f"{early}/approval?wait_s=60", approve)["status"] == "succeeded"
    take_access(workspace, ann, loss)
    run = ann.post(f"{late}/approval?wait_s=60", approve)
    assert (run["status"], notices(run)) == ("denied", [loss])
    ann.get("files/ran", expect="not_found")
    [record] = workspace.items("audit", run=run["id"])
    assert (record["outcome"], record["decision"], record["refusal"]) == ("denied", "approve", loss)


@pytest.mark.parametrize("loss", ["conversation_not_found", "invalid_key"])
def test_whoever_approves_and_then_loses_access_does_not_get_the_output(workspace, loss):
    ann, bob, run = held_for_bob(workspace, "until [ -e later ]; do sleep 0.01; done; cat later")
    with bob.begin("POST", f"{run}/approval?wait_s=120", {}, b'{"decision": "approve"}') as waiting:
        wait_for(lambda: ann.get(run)["status"] == "running")
        take_access(workspace, ann, loss)
        ann.put("files/later", data=b"private")
        assert json.load(waiting.getresponse()).get("code") == loss
    assert ann.finish(run)["stdout"] == "private"
