"""The tools at /mcp, through the official clients and on the wire."""

import base64
import contextlib
import http.client
import io
import json

import PIL.Image
import pytest
from support.clients.interfaces import mcp_session, tool_call

STATELESS = "2026-07-28"
META = "io.modelcontextprotocol/"
DRAW = """
import PIL.Image
PIL.Image.new("RGB", (7, 5)).save("outputs/a.png")
open("outputs/報告 1.csv", "w").write("a,b")
print("drawn")
"""


def send(client, message, method="POST", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    if client.key:
        headers["Authorization"] = f"Bearer {client.key}"
    body = message if isinstance(message, str) else json.dumps(message)
    with contextlib.closing(http.client.HTTPConnection(*client.daemon.address)) as connection:
        connection.request(method, "/mcp", body, client.headers | headers)
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read() or "null")


def request(method, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


def shell(client, command, **headers):
    message = request("tools/call", name="run_shell", arguments={"command": command})
    status, reply = send(client, message, **headers)
    assert status == 200, reply
    return reply["result"]["content"][0]["text"] if "result" in reply else reply["error"]["data"]


def size_of(image):
    assert (image["type"], image["mimeType"]) == ("image", "image/png")
    return PIL.Image.open(io.BytesIO(base64.b64decode(image["data"]))).size


@pytest.mark.parametrize(
    "library, revision", [("sdk", "2025-11-25"), ("handshake", "2025-11-25"), ("client", STATELESS)]
)
def test_an_official_client_uses_the_tools(conversation, library, revision):
    conversation.put("attachments/in.txt", data=b"uploaded")
    calls = [
        ["listTools", {}],
        tool_call("run_python", code=DRAW),
        tool_call("read_file", path="uploads/in.txt"),
        tool_call("view_image", path="outputs/a.png"),
        tool_call("run_shell", command="exit 3"),
        tool_call("run_shell", wrong=1),
        tool_call("none"),
        ["listResources", {}],
    ]
    session = mcp_session(conversation, calls, library, conversation.id)
    listed, drawn, read, viewed, failed, wrong, unknown, resources = session["outcomes"]

    assert session["revision"] == revision
    budget = ", and at most 16 runs of code in one answer"  # which calls with no turn don't have
    assert session["instructions"] == conversation.get("tools")["prompt"].replace(budget, "")
    assert [(tool["name"], tool["inputSchema"]) for tool in listed["tools"]] == [
        (tool["name"], tool["input_schema"])
        for tool in conversation.items("tools", format="anthropic")
    ]
    text, link, image = drawn["content"]
    assert text["text"].startswith("drawn\n") and not drawn["isError"]
    assert size_of(image) == size_of(viewed["content"][1]) == (7, 5)
    assert (link["type"], link["name"], link["size"]) == ("resource_link", "報告 1.csv", 3)
    assert conversation.get(link["uri"].removeprefix(conversation.daemon.url)).body == b"a,b"
    assert read["content"] == [{"type": "text", "text": "uploaded"}]
    assert failed["isError"] and wrong["isError"] and unknown["code"] == -32602
    assert link["uri"] in [resource["uri"] for resource in resources["resources"]]

    for named, outcome in (conversation.id, "YSxi"), ("another", None):
        calls = [["readResource", {"uri": link["uri"]}]]
        [got] = mcp_session(conversation, calls, library, named)["outcomes"]
        assert (got["contents"][0]["blob"] if "contents" in got else None) == outcome


def test_a_call_waits_for_approval_and_says_so(new_conversation):
    conversation = new_conversation(approval="always", approval_timeout_s=1)
    session = mcp_session(
        conversation, [tool_call("run_shell", command="true")], "sdk", conversation.id
    )
    assert session["progress"] == ["Waiting for approval"]
    assert "not approved" in session["outcomes"][0]["content"][0]["text"]


def test_without_a_header_each_key_and_user_has_a_conversation(workspace):
    backend, member = workspace.as_role("backend"), workspace.as_role("member", "ann")
    ann, bob = backend.acting(user="ann"), backend.acting(user="bob")
    count = "echo >>log; wc -l <log"
    assert [shell(client, count) for client in (ann, ann, bob, member, ann)] == [
        f"{n}\n" for n in (1, 2, 1, 1, 3)
    ]
    [bobs] = workspace.items("conversations", user="bob")
    assert shell(ann, count, Alcove_Conversation=bobs["id"]) == {"code": "not_owner"}
    workspace.delete(f"conversations/{bobs['id']}")
    assert shell(bob, count) == "1\n"


def test_a_back_end_that_names_nobody_gets_one_shots(workspace):
    backend = workspace.as_role("backend")
    assert send(backend, request("tools/list"))[1]["result"]["tools"] == []
    workspace.patch("features", {"code_channels": ["account", "api"]})
    calls = [
        ["listTools", {}],
        tool_call("run_python", code=DRAW),
        tool_call("run_shell", command="ls outputs | wc -l"),
        tool_call("list_files"),
    ]
    session = mcp_session(backend, calls)
    listed, drawn, counted, absent = session["outcomes"]
    assert [tool["name"] for tool in listed["tools"]] == ["run_python", "run_node", "run_shell"]
    _, embedded, image = drawn["content"]
    assert embedded["resource"]["blob"] == "YSxi" and size_of(image) == (7, 5)
    assert counted["content"][0]["text"] == "0\n" and absent["code"] == -32602
    assert "nothing stays" in session["instructions"] and workspace.items("conversations") == []


def test_a_key_is_needed_and_reaches_only_its_workspace(workspace):
    listing = request("tools/list")
    member = workspace.as_role("member", "ann")
    assert (
        send(member, listing)[0]
        == send(member, listing, Alcove_Workspace=member.workspace)[0]
        == 200
    )
    assert send(member, listing, Alcove_Workspace="default")[0] == 404
    assert send(workspace, listing, Alcove_Workspace="nowhere")[0] == 404
    assert send(member.using(None), listing)[0] == send(member.using("wrong"), listing)[0] == 401
    assert "no user" in shell(workspace.as_role("workspace_admin"), "true")


def test_only_known_origins_may_call(new_daemon):
    daemon = new_daemon(
        "public_url = https://alcove.example.test/api\nhttp.origins = https://chat.example.test"
    )

    def status(origin, **headers):
        return send(daemon.admin, request("ping"), Origin=origin, **headers)[0]

    for origin in daemon.url, "https://alcove.example.test", "https://CHAT.example.test":
        assert status(origin) == 200
    for origin in (
        "null",
        "",
        "https://chat.example",
        "http://chat.example.test",
        "http://127.0.0.1",
    ):
        assert status(origin) == 403
    assert status("http://rebound.example.test", Host="rebound.example.test") == 403


def test_what_breaks_the_protocol_is_refused_with_its_number(workspace):
    def outcome(message, **headers):
        status, reply = send(workspace, message, Alcove_Workspace=workspace.workspace, **headers)
        return status, reply and reply.get("error", {}).get("code")

    def stateless(method, revision=STATELESS, **params):
        meta = {f"{META}protocolVersion": revision, f"{META}clientCapabilities": {}}
        return request(method, _meta=meta, **params)

    new = {"MCP_Protocol_Version": STATELESS}
    assert outcome("{") == (400, -32700)
    assert outcome([request("ping")]) == outcome({"id": 1}) == (400, -32600)
    assert outcome(request("none")) == (200, -32601)
    assert outcome({"jsonrpc": "2.0", "method": "notifications/initialized"}) == (202, None)
    assert send(workspace, "", "GET")[0] == send(workspace, "", "DELETE")[0] == 405

    assert outcome(stateless("tools/list"), **new, Mcp_Method="tools/list") == (200, None)
    assert outcome(stateless("ping"), **new, Mcp_Method="ping") == (404, -32601)
    assert outcome(stateless("tools/list"), **new) == (400, -32020)
    assert outcome(stateless("tools/list"), Mcp_Method="tools/list") == (400, -32020)
    assert outcome(request("tools/list"), **new, Mcp_Method="tools/list") == (400, -32602)
    named = stateless("tools/call", name="run_shell")
    assert outcome(named, **new, Mcp_Method="tools/call", Mcp_Name="list_files") == (400, -32020)

    _, reply = send(workspace, stateless("tools/list", "2099"), MCP_Protocol_Version="2099")
    assert reply["error"]["code"] == -32022 and STATELESS in reply["error"]["data"]["supported"]
    for asked, agreed in ("2025-06-18", "2025-06-18"), ("1999", "2025-11-25"):
        _, reply = send(workspace, request("initialize", protocolVersion=asked))
        assert reply["result"]["protocolVersion"] == agreed
