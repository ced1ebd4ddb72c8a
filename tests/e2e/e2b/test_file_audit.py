"""E2B's file calls under the switches, and the records of them, of stops and of administrators."""

import json

import pytest
from support import Conversation, wait_for
from support.clients.plain_http import Envd, call, mcp, send
from support.leaks import new_secret

BYTES = {"Content-Type": "application/octet-stream"}


def records(workspace, *fields, **query):
    found = workspace.items("audit", **(query or {"kind": "file"}))
    return [tuple(record[name] for name in fields) for record in reversed(found)]


@pytest.fixture
def ann(workspace):
    return workspace.as_role("member", "ann")


@pytest.mark.parametrize("switch", ["conversation", "features", "workspace", "channel"])
def test_e2b_changes_no_file_while_code_is_off_and_still_reads(daemon, workspace, ann, switch):
    envd = Envd(ann)
    place, on, off = {
        "conversation": (envd.conversation, {"run_code": True}, {"run_code": False}),
        "features": (workspace.at("features"), {"run_code": True}, {"run_code": False}),
        "workspace": (workspace, {"run_code": True}, {"run_code": False}),
        "channel": (workspace.at("features"), {"code_channels": None}, {"code_channels": ["api"]}),
    }[switch]

    def changes():
        return [
            envd.write("/etc/profile.d/a.sh", b"new", "root").status,
            send(daemon, "POST", envd.signed("kept", "write"), b"new", BYTES).status,
            envd.ask("MakeDir", path="folder").status,
            envd.ask("Move", source="kept", destination="moved").status,
            envd.ask("Remove", path="moved").status,
        ]

    assert envd.write("kept", b"old").status == 200
    place.patch("", off)
    assert changes() == [403] * 5
    assert envd.read("kept").body == send(daemon, "GET", envd.signed("kept")).body == b"old"
    assert envd.read("/etc/profile.d/a.sh").status == 404
    assert "kept" in [entry["name"] for entry in envd.ask("ListDir", path=".")["entries"]]
    refused = records(workspace, "action", kind="file", outcome="refused")
    assert set(refused) == {("file.write",), ("file.move",), ("file.delete",)}
    place.patch("", on)
    assert changes() == [200] * 5


def test_an_e2b_upload_is_dropped_if_code_goes_off_before_it_ends(workspace, ann):
    envd = Envd(ann)
    envd.write("a", b"old")
    headers = envd.headers | BYTES | {"Content-Length": "3"}
    with ann.using(None).begin("POST", "/files?path=a", headers, b"n") as upload:
        wait_for(lambda: len(records(workspace, "action")) == 2, "the upload to begin")
        envd.conversation.patch("", {"run_code": False})
        upload.send(b"ew")
        assert upload.getresponse().status == 403
    assert envd.read("a").body == b"old"
    assert records(workspace, "outcome", action="file.write") == [("succeeded",), ("failed",)]


def test_e2b_file_calls_are_audited_and_a_repeated_read_once(daemon, workspace, ann):
    envd = Envd(ann)
    envd.write("/opt/größe", b"1", "root")
    for _ in range(3):
        assert envd.read("/opt/größe").body == send(daemon, "GET", envd.signed("/opt/größe")).body
        envd.ask("ListDir", path="/opt")
        assert envd.ask("Stat", path="none").status == 404
    send(daemon, "POST", envd.signed("b", "write"), b"2", BYTES)
    envd.ask("Move", source="b", destination="c")
    envd.ask("Move", source="b", destination="c")
    envd.ask("Remove", path="c")
    plain, signed = {"as": "user"}, {"as": "user", "signed_url": True}
    assert records(workspace, "action", "target", "changes", "outcome") == [
        ("file.write", "/opt/größe", {"as": "root"}, "succeeded"),
        ("file.read", "/opt/größe", plain, "succeeded"),
        ("file.read", "/opt/größe", signed, "succeeded"),
        ("file.list", "/opt", plain, "succeeded"),
        ("file.write", "b", signed, "succeeded"),
        ("file.move", "b", plain | {"to": "c"}, "succeeded"),
        ("file.move", "b", plain | {"to": "c"}, "failed"),
        ("file.delete", "c", plain, "succeeded"),
    ]
    who = records(workspace, "user", "role", "conversation", "interface")
    assert set(who) == {("ann", "member", envd.id, "e2b")}


def test_a_secret_in_a_path_stays_out_of_the_audit(workspace, ann):
    secret = new_secret()
    ann.put("users/ann/configs/system-default/secrets/TOKEN", {"value": secret})
    envd = Envd(ann)
    envd.conversation.sh('touch "/tmp/$TOKEN"')
    envd.ask("Move", source=f"/tmp/{secret}", destination=f"/opt/{secret}")
    assert records(workspace, "target") == [("/tmp/[secret:TOKEN]",)]
    assert secret not in json.dumps(workspace.items("audit"))


def test_stopping_and_pausing_are_audited_by_every_interface(workspace, ann):
    chat, envd = Conversation(ann), Envd(ann)
    chat.sh("true")
    for verb in "pause", "pause", "stop", "stop":
        Conversation(workspace, chat.id).post(verb)
    for verb, memory in ("pause", True), ("connect", False), ("pause", False):
        assert call(ann, "POST", f"/sandboxes/{envd.id}/{verb}", {"memory": memory}).status < 300
    fields = "conversation", "interface", "role"
    by_admin, by_ann = (chat.id, "api", "system_admin"), (envd.id, "e2b", "member")
    assert records(workspace, *fields, action="conversation.pause") == [by_admin, by_ann]
    assert records(workspace, *fields, action="conversation.stop") == [by_admin, by_ann, by_ann]


def fill(chat):
    """Gives each call that reads or removes something of it, with its action and target."""
    chat.put("attachments/a.txt", data=b"private")
    run = chat.run("echo private | tee b.txt outputs/c.txt")
    artifact, snapshot = run["artifacts"][0]["id"], chat.post("snapshots")["id"]
    return [
        ("GET", "files/b.txt", "file.read", "b.txt"),
        ("GET", "files/", "file.read", None),
        ("GET", "attachments", "attachment.list", None),
        ("GET", "attachments/a.txt", "attachment.read", "a.txt"),
        ("GET", "artifacts", "artifact.list", None),
        ("GET", f"artifacts/{artifact}", "artifact.read", artifact),
        ("GET", "runs", "run.list", None),
        ("POST", f"runs/{run['id']}/cancel", "run.read", run["id"]),
        ("GET", "links", "link.list", None),
        ("GET", "ports", "port.list", None),
        ("GET", "connections", "connection.list", None),
        ("DELETE", "files/b.txt", "file.delete", "b.txt"),
        ("DELETE", "attachments/a.txt", "attachment.delete", "a.txt"),
        ("POST", f"snapshots/{snapshot}/restore", "snapshot.restore", snapshot),
        ("DELETE", f"snapshots/{snapshot}", "snapshot.delete", snapshot),
    ]


@pytest.mark.parametrize("owner, named", [("ann", None), ("ann", "ann"), (None, None)])
def test_an_administrators_calls_on_somebodys_files_are_audited(workspace, owner, named):
    workspace.patch("features", {"code_channels": ["account", "api"]})
    chat = Conversation(workspace.as_role("backend").acting(owner))
    admin, calls = Conversation(workspace.acting(named), chat.id), fill(chat)
    for method, path, _, _ in calls:
        for _ in range(2 if method == "GET" else 1):
            admin.request(method, path)
    assert records(workspace, "action", "target") == [each[2:] for each in calls]
    assert set(records(workspace, "role", "conversation")) == {("system_admin", chat.id)}
    admin.get("files/none", expect=404)
    admin.delete("attachments/none", expect=404)
    assert records(workspace, "outcome", "refusal")[len(calls) :] == [
        ("failed", "attachment_not_found")
    ]


def test_an_administrators_reading_by_other_ways_is_audited(workspace, ann):
    envd = Envd(ann)
    chat = envd.conversation
    run = chat.run("echo private | tee a.txt outputs/b.txt")
    admin, artifact = Conversation(workspace, chat.id), run["artifacts"][0]
    with admin.events("GET", f"runs/{run['id']}") as stream:
        list(stream)
    assert "private" in admin.post("tools/read_file", {"path": "a.txt"})["text"]
    mcp(workspace, "tools/call", chat.id, name="read_file", arguments={"path": "a.txt"})
    mcp(workspace, "resources/read", chat.id, uri=artifact["url"])
    call(workspace, "POST", f"/sandboxes/{envd.id}/connect", {})
    chat.patch("", {"shared": True})
    Conversation(workspace.as_role("workspace_admin", "eve"), chat.id).get("files/a.txt")
    assert records(workspace, "action", "target", "interface", "changes") == [
        ("run.read", run["id"], "api", None),
        ("tool.call", "read_file", "tool", {"path": "a.txt"}),
        ("tool.call", "read_file", "mcp", {"path": "a.txt"}),
        ("artifact.read", artifact["id"], "mcp", None),
        ("sandbox.connect", None, "e2b", None),
        ("file.read", "a.txt", "api", None),
    ]


def test_a_room_that_an_administrator_made_for_others_is_not_their_own(workspace, ann):
    admin = Conversation(workspace)
    admin.put("", {"shared": True})
    Conversation(ann, admin.id).put("attachments/a", data=b"private")
    admin.get("attachments/a")
    admin.patch("", {"shared": False})
    admin.get("attachments")
    assert records(workspace, "action") == [("attachment.read",), ("attachment.list",)]


@pytest.mark.parametrize(
    "role, user", [("member", "ann"), ("backend", "ann"), ("system_admin", "root"), (None, None)]
)
def test_calls_on_ones_own_files_leave_no_record(workspace, role, user):
    chat = Conversation(workspace.as_role(role, user) if role else workspace)
    for method, path, _, _ in fill(chat):
        chat.request(method, path)
    assert records(workspace, "action") == []
