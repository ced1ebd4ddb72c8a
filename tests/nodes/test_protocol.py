"""The driver's requests, against the description of E2B's API that its own package publishes."""

import base64
import email
import json
import re
import urllib.parse

from support import wait_for
from support.clients.npm import run_client
from support.skills.installs import said, says


def described(sent):
    target = urllib.parse.urlsplit(sent.target)
    streamed = sent.headers.get("Content-Type") == "application/connect+json"
    body = sent.body[5:] if streamed else sent.body
    if streamed:
        assert sent.body[:5] == b"\0" + len(body).to_bytes(4, "big")
    if target.path == "/files":
        head = f"Content-Type: {sent.headers['Content-Type']}\n\n".encode()
        (part,) = email.message_from_bytes(head + body).get_payload()
        body = json.dumps({part.get_param("name", header="Content-Disposition"): ""})
    return {
        "method": sent.method.lower(),
        "path": target.path,
        "query": dict(urllib.parse.parse_qsl(target.query)),
        "body": json.loads(body) if body else None,
    }


def complaints(requests):
    return run_client("e2b-description.mjs", requests)


def test_every_request_fits_the_description(fault_proxy, node, remote):
    config = remote({"url": fault_proxy.url})
    config.api.post("templates")
    config.install("hello", says("hello"))
    conversation = config.conversation()
    assert said(conversation, "hello") == "hello"
    conversation.post("pause")
    conversation.post("snapshots")
    conversation.put("turns/t", {"protected": True})
    conversation.post("stop")
    conversation.post("resume")
    config.api.patch("", {"template": "code-interpreter-v1"})
    assert config.api.post("test")["ok"]
    config.workspace.delete()
    wait_for(lambda: not node.sandboxes() + node.snapshots(), "the node to be emptied")

    requests = [described(sent) for sent in fault_proxy.received]
    used = {re.sub("[0-9a-f]{32}", "ID", f"{it['method']} {it['path']}") for it in requests}
    assert len(used) == 16, used
    assert complaints(requests) == []
    for sent in fault_proxy.received:
        in_sandbox = sent.target.startswith(("/process.", "/files"))
        assert ("X-API-Key" in sent.headers) != in_sandbox
        if in_sandbox:
            assert sent.headers["Authorization"] == f"Basic {base64.b64encode(b'root:').decode()}"


def test_the_check_finds_what_does_not_fit():
    def post(path, body):
        return {"method": "post", "path": path, "query": {}, "body": body}

    wrong = [
        post("/sandboxes", {"templateID": "base", "timeoutMs": 5}),
        post("/sandboxes/x/connect", {}),
        post("/sandboxes/x/wake", {}),
        post("/process.Process/SendInput", {"process": {"id": 1}}),
        {"method": "get", "path": "/snapshots", "query": {"page": "2"}, "body": None},
    ]
    assert len(complaints([*wrong, post("/sandboxes/x/timeout", {"timeout": 5})])) == len(wrong)
