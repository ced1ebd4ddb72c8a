"""What one person's key can't take from another's conversation, or from a back end's."""

import pytest
from support import Conversation
from support.clients.plain_http import Envd, call, mcp


def members(workspace, name="chat"):
    return [Conversation(workspace.as_role("member", user), name) for user in ("ann", "bob")]


def test_a_member_takes_what_a_back_end_only_prepared(workspace):
    ann, bob = members(workspace)
    workspace.put("conversations/chat", {"config": "system-default"})
    assert ann.get("tools")["prompt"]
    ann.put("attachments/a", data=b"a")
    assert ann.get()["user"] == "ann"
    bob.put("turns/t", {}, expect="conversation_not_found")


def test_a_member_does_not_come_to_own_a_shared_conversation_by_using_it(workspace):
    ann, bob = members(workspace)
    room = Conversation(workspace.as_role("backend"), "chat")
    room.put("", {"shared": True})
    bob.sh("true")
    assert room.get()["user"] is None
    bob.patch("", {"shared": False}, expect="not_owner")
    bob.delete(expect="not_owner")
    ann.sh("true")
    room.acting("cy").sh("true")
    assert room.get()["user"] == "cy"


@pytest.mark.parametrize(
    "path, restriction", [("", {"run_code": False}), ("turns/t", {"protected": True})]
)
def test_a_member_cannot_take_a_conversation_to_lift_its_restriction(workspace, path, restriction):
    _, bob = members(workspace)
    Conversation(workspace, "chat").put(path, restriction)
    bob.post("turns/t/end", expect="conversation_not_found")
    assert workspace.get("conversations/chat")["user"] is None


def test_a_member_cannot_take_a_conversation_while_its_first_upload_arrives(workspace):
    _, bob = members(workspace)
    chat = Conversation(workspace.as_role("backend"), "chat")
    headers = {"Content-Length": "7", "Expect": "100-continue"}
    with chat.begin("PUT", "attachments/a", headers, None) as upload:
        assert b" 100 " in upload.sock.recv(100)
        bob.put("turns/t", {}, expect="conversation_not_found")
        upload.send(b"private")
        assert upload.getresponse().status == 201
    bob.get("attachments/a", expect="conversation_not_found")


@pytest.mark.parametrize("with_her", [False, True])
def test_the_id_of_a_deleted_conversation_is_not_for_another_member(workspace, with_her):
    ann, bob = members(workspace)
    backend = Conversation(workspace.as_role("backend"), "chat").acting("ann")
    ann.put("", {})
    workspace.delete("users/ann?conversations=true" if with_her else ann.base)

    bob.get(expect="conversation_not_found")
    bob.put("", {"shared": True}, expect="conversation_not_found")
    own = Conversation(bob)
    own.put("", {"shared": True})
    own.post("fork", {"conversation": "chat"}, expect="conversation_not_found")
    backend.put("attachments/late", data=b"private", expect="conversation_deleted")

    again = backend if with_her else ann
    again.get(expect="conversation_deleted")
    assert again.put("", {}, expect=201)["user"] == "ann"
    again.delete()
    assert backend.acting("bob").put("", {}, expect=201)["user"] == "bob"


def test_a_member_forks_into_the_id_of_their_own_deleted_conversation(workspace):
    ann, _ = members(workspace)
    ann.put("", {})
    ann.delete()
    other = Conversation(ann)
    other.put("", {})
    assert other.post("fork", {"conversation": "chat"})["user"] == "ann"


def test_a_guest_ends_only_the_protected_turns_that_they_marked(workspace):
    ann, bob = members(workspace)
    ann.put("", {"shared": True})
    bob.put("turns/hers", {})
    ann.put("turns/hers", {"protected": True})
    bob.put("turns/hers", {"protected": True})
    for guest in (bob, Conversation(workspace, "chat").acting("bob")):
        guest.post("turns/hers/end", expect="not_owner")
    bob.post("links", {"path": "a"}, expect="protected")
    assert ann.post("turns/hers/end")["state"] == "ended"

    for turn, ender in (("a", bob), ("b", ann), ("c", Conversation(workspace, "chat"))):
        bob.put(f"turns/{turn}", {"protected": True})
        assert ender.post(f"turns/{turn}/end")["state"] == "ended"


def test_an_id_from_one_conversation_opens_nothing_in_another(daemon, workspace):
    ann, _ = members(workspace)
    key, request = {"Idempotency-Key": "k"}, {"command": "echo $RANDOM >outputs/a"}
    run = ann.post("runs", request, headers=key)
    snapshot, link = ann.post("snapshots")["id"], ann.post("links", {"path": "outputs/a"})["id"]
    once = ann.post(f"{workspace.base}/runs", request, headers=key)

    for place, name, user in ((workspace, "his", "bob"), (daemon.new_workspace(), "chat", "ann")):
        other = Conversation(place.as_role("member", user), name)
        assert other.post("runs", request, headers=key)["id"] != run["id"]
        assert other.post(f"{place.base}/runs", request, headers=key)["id"] != once["id"]
        for method, path, body in (
            ("GET", f"runs/{run['id']}", {}),
            ("GET", f"runs/{once['id']}", {}),
            ("POST", f"runs/{run['id']}/cancel", {}),
            ("POST", f"runs/{run['id']}/approval", {"decision": "approve"}),
            ("GET", f"artifacts/{run['artifacts'][0]['id']}", {}),
            ("GET", f"snapshots/{snapshot}", {}),
            ("DELETE", f"snapshots/{snapshot}", {}),
            ("POST", f"snapshots/{snapshot}/restore", {}),
            ("POST", "fork", {"conversation": "copy", "snapshot": snapshot}),
            ("DELETE", f"links/{link}", {}),
        ):
            other.request(method, path, body, expect=404)
        assert other.items("artifacts", run=run["id"]) == []
    ann.post(f"snapshots/{snapshot}/restore")
    ann.delete(f"links/{link}")


def test_a_guest_neither_forks_nor_rolls_back_and_a_fork_keeps_the_restrictions(workspace):
    ann, bob = members(workspace)
    workspace.put("agents/a", {})
    kept = {"user": "ann", "agent": "a", "run_code": False, "protected": True}
    ann.put("", {"shared": True})
    snapshot = bob.post("snapshots")["id"]
    ann.patch("", kept)
    bob.post("fork", {"conversation": "copy"}, expect="not_owner")
    bob.post(f"snapshots/{snapshot}/restore", expect="not_owner")
    bob.delete(f"snapshots/{snapshot}", expect="not_owner")

    fork = ann.post("fork", {"conversation": "copy", "snapshot": snapshot})
    for made in (fork, ann.post(f"snapshots/{snapshot}/restore")):
        assert kept.items() <= made.json.items()


def test_a_workspace_administrators_key_that_is_nobodys_only_administers(workspace):
    ann, _ = members(workspace)
    ann.put("", {"shared": True})
    nobody, eve = (workspace.as_role("workspace_admin", user) for user in (None, "eve"))
    for path, refusal in (("runs", "forbidden"), (f"{ann.base}/runs", "conversation_not_found")):
        nobody.post(path, {"command": "true"}, expect=refusal)
        assert workspace.items("audit", kind="command")[0]["refusal"] == refusal
        assert eve.post(path, {"command": "true"})["status"] == "succeeded"
    nobody.get(f"{ann.base}/runs", expect="conversation_not_found")
    nobody.put("conversations/new", {}, expect="forbidden")
    nobody.put("agents/a", {})


def make_by_put(workspace, mallory):
    mallory.put("", {})


def make_by_run(workspace, mallory):
    mallory.sh("true")


def make_by_upload(workspace, mallory):
    mallory.put("attachments/bait", data=b"bait")


def make_by_fork(workspace, mallory):
    parent = Conversation(mallory)
    Conversation(workspace.as_role("backend"), parent.id).acting("mallory").put("", {})
    parent.post("fork", {"conversation": mallory.id})


def make_by_claim(workspace, mallory):
    Conversation(workspace.as_role("backend"), mallory.id).put("", {})
    mallory.put("turns/t", {})


def make_after_deletion(workspace, mallory):
    Conversation(workspace.as_role("backend"), mallory.id).acting("mallory").put("", {})
    mallory.delete()
    mallory.put("", {})


def asking_for(owner, client):
    other = client.acting()
    other.headers["Alcove-Owner"] = owner
    return other


@pytest.mark.parametrize("role", ["member", "workspace_admin"])
@pytest.mark.parametrize(
    "make",
    [make_by_put, make_by_run, make_by_upload, make_by_fork, make_by_claim, make_after_deletion],
)
def test_no_call_of_a_back_end_lands_unasked_in_what_a_person_made(workspace, role, make):
    mallory = Conversation(workspace.as_role(role, "mallory"), "chat")
    nameless = Conversation(workspace.as_role("backend"), "chat")
    make(workspace, mallory)
    write = {"path": "private", "content": "private"}
    for shared in False, True:
        mallory.patch("", {"shared": shared})
        for backend in (
            nameless,
            nameless.acting("bob"),
            Conversation(workspace, "chat").acting("bob"),
        ):
            for method, path, body in (
                ("PUT", "", {"shared": True}),
                ("DELETE", "", {}),
                ("POST", "runs", {"command": "echo private"}),
                ("PUT", "attachments/private", "private"),
                ("PUT", "files/private", "private"),
                ("PUT", "turns/private", {}),
                ("PUT", "accounts/a", {"value": "private", "hosts": ["a.test"]}),
                ("POST", "tools/write_file", write),
                ("GET", "tools", {}),
                ("GET", "artifacts", {}),
            ):
                backend.request(method, path, body, expect="not_owner")
            answer = mcp(backend, "tools/call", "chat", name="write_file", arguments=write)
            assert answer["error"]["data"]["code"] == "not_owner"
    mallory.get("attachments/private", expect=404)
    assert "chat" in [item["id"] for item in nameless.items(f"{workspace.base}/conversations")]

    nameless.acting("mallory").put("attachments/hers", data=b"1")
    Conversation(workspace, "chat").get("attachments/hers")
    for backend in nameless, nameless.acting("bob"):
        asking_for("ann", backend).put("attachments/asked", data=b"2", expect="not_owner")
        asking_for("mallory", backend).put("attachments/asked", data=b"2")
    mallory.patch("", {"shared": False})
    asking_for("mallory", nameless.acting("bob")).get(expect="not_owner")


def test_a_back_end_that_shares_a_persons_conversation_brings_others_into_it(workspace):
    ann, bob = members(workspace)
    backend = Conversation(workspace.as_role("backend"), "chat")
    ann.put("", {"shared": True})
    bob.put("attachments/a", data=b"a")
    backend.acting("ann").patch("", {"run_code": True})
    backend.acting("cy").get("attachments/a", expect="not_owner")
    backend.acting("ann").patch("", {"shared": True})
    assert backend.acting("cy").get("attachments/a").body == b"a"


def test_an_embedded_panel_does_not_land_unasked_in_what_a_person_made(workspace):
    ann, _ = members(workspace)
    backend = workspace.as_role("backend")
    ann.put("", {"shared": True})

    def panel(backend, name):
        url = backend.post("sign-in-links", {"user": "bob", "conversation": name})["url"]
        link, page = {"link": url.rpartition("/")[2]}, {"Alcove-Page": "1"}
        token = backend.using(None).post("/v1/session", link, headers=page)["token"]
        return Conversation(workspace.using(token), name)

    panel(backend, "chat").put("attachments/a", data=b"private", expect="not_owner")
    panel(asking_for("ann", backend), "chat").put("attachments/a", data=b"meant")
    panel(backend, "new").put("attachments/a", data=b"his")
    assert Conversation(backend, "new").get("attachments/a").body == b"his"


def test_nobody_else_gets_what_mcp_sends_to_a_persons_default_conversation(workspace):
    ann, bob = members(workspace)
    write = {"name": "write_file", "arguments": {"path": "a", "content": "private"}}
    assert not mcp(ann, "tools/call", **write)["result"]["isError"]
    [made] = workspace.items("conversations")
    Conversation(ann, made["id"]).delete()
    mcp(ann, "tools/list")
    Conversation(bob, made["id"]).put("", {"shared": True})
    assert mcp(ann, "tools/call", **write)["error"]["data"]["code"] == "not_owner"


def test_a_back_end_does_not_take_a_persons_e2b_sandbox_for_its_own(workspace):
    workspace.patch("features", {"code_channels": ["account", "api"]})
    ann, backend = workspace.as_role("member", "ann"), workspace.as_role("backend")
    labels = {"metadata": {"chat": "7"}}
    hers, its = (call(client, "POST", "/sandboxes", labels).json for client in (ann, backend))

    def found(client):
        listed = call(client, "GET", "/v2/sandboxes?metadata=chat%3D7").json
        return {item["sandboxID"] for item in listed}

    connect = f"/sandboxes/{hers['sandboxID']}/connect"
    assert found(backend) == {its["sandboxID"]}
    assert call(backend, "POST", connect, {}).status == 404
    asking = asking_for("ann", backend)
    assert found(asking) == {its["sandboxID"], hers["sandboxID"]}
    assert Envd(workspace, call(asking, "POST", connect, {}).json).write("a", b"a").status == 200
