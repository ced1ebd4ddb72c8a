"""E2B's sandboxes, tokens and snapshots, by the plain HTTP that its SDKs send."""

import base64
import hashlib
import json

from replies import differences
from support import Conversation, quote
from support.clients.previews import Preview, await_preview

from . import stored_since

FILE = "/files?path=/opt/note&username=root"


class E2b:
    """The control plane, with a new key of ann's."""

    def __init__(self, server, workspace):
        self.server = server
        owner = {"role": "member", "workspace": workspace.workspace, "user": "ann"}
        self.key = workspace.post("/v1/keys", owner)

    def __call__(self, method, path, body=None, **headers):
        headers["X-API-Key"] = self.key["key"]
        reply = self.server.call(method, path, headers, None if body is None else json.dumps(body))
        assert reply.status < 300, reply
        return reply.body and reply.json

    def create(self, **fields):
        return self("POST", "/sandboxes", {"timeout": 3600} | fields)

    def inside(self, sandbox, method, path, body=None):
        headers = {
            "E2b-Sandbox-Id": sandbox["sandboxID"],
            "X-Access-Token": sandbox["envdAccessToken"],
        }
        return self.server.call(method, path, headers, body and json.dumps(body))


@stored_since("91ab6e8")
def e2b_sandboxes_answer_their_old_tokens(server, workspace):
    e2b, revoked = E2b(server, workspace), E2b(server, workspace)
    network = {"allowOut": ["allowed.test"], "denyOut": ["0.0.0.0/0"], "allowPublicTraffic": False}
    wish = {"timeout": 3600, "metadata": {"für": "ü"}, "envVars": {"OWN": "e"}, "network": network}
    once = {"Idempotency-Key": "first"}
    sandbox = e2b("POST", "/sandboxes", wish, **once)
    id, chat = sandbox["sandboxID"], Conversation(workspace, sandbox["sandboxID"])
    chat.sh("mkdir -p /opt; echo kept >/opt/note")
    context = e2b.inside(sandbox, "POST", "/contexts", {"language": "python", "cwd": "/opt"}).json
    of_revoked = revoked("POST", f"/sandboxes/{id}/connect", {"timeout": 3600})
    workspace.delete(f"/v1/keys/{revoked.key['id']}")
    shown = e2b("GET", f"/sandboxes/{id}")
    yield
    assert not differences(shown, e2b("GET", f"/sandboxes/{id}"))
    assert e2b("POST", "/sandboxes", wish, **once)["sandboxID"] == id
    assert e2b.inside(sandbox, "GET", FILE).body == b"kept\n"
    assert e2b.inside(of_revoked, "GET", FILE).status == 401

    signed = hashlib.sha256(f"/opt/note:read:root:{sandbox['envdAccessToken']}".encode())
    signature = quote(base64.b64encode(signed.digest()).decode().rstrip("="))
    assert server.call("GET", f"{FILE}&signature=v1_{signature}", {}).body == b"kept\n"

    cell = {"code": "import os; os.getcwd() + os.environ['OWN']", "context_id": context["id"]}
    assert b"/opte" in e2b.inside(sandbox, "POST", "/execute", cell).body

    chat.start("python3 -m http.server --directory /opt")
    await_preview(chat, 8000)
    port = Preview(server, f"http://8000-{id}.{sandbox['domain']}")
    token = {"E2B-Traffic-Access-Token": sandbox["trafficAccessToken"]}
    assert (port.get("/note").status, port.get("/note", **token).body) == (403, b"kept\n")


@stored_since("91ab6e8")
def paused_e2b_sandboxes_resume_and_snapshots_start_new_ones(server, workspace):
    workspace.put("configs/worker", {})
    e2b = E2b(server, workspace)
    paused = e2b.create(templateID="worker", autoPause=True, autoResume={"enabled": True})
    source = e2b.create(allow_internet_access=False)
    for sandbox, text in (paused, "paused"), (source, "snapshot"):
        Conversation(workspace, sandbox["sandboxID"]).sh(f"mkdir /opt; printf {text} >/opt/note")
    e2b("POST", f"/sandboxes/{paused['sandboxID']}/pause")
    snapshot = e2b("POST", f"/sandboxes/{source['sandboxID']}/snapshots", {"name": "prepared"})
    (fork,) = e2b("POST", f"/sandboxes/{source['sandboxID']}/fork", {"timeout": 3600})
    e2b("DELETE", f"/sandboxes/{source['sandboxID']}")
    lists = ["/v2/sandboxes", "/v2/sandboxes?state=paused", "/snapshots", "/templates"]
    lists += [f"/snapshots?sandboxID={source['sandboxID']}", f"/sandboxes/{paused['sandboxID']}"]
    shown = [e2b("GET", path) for path in lists]
    assert all(shown)
    yield
    assert not differences(shown, [e2b("GET", path) for path in lists])
    assert e2b.inside(paused, "GET", FILE).body == b"paused"
    started = [e2b.create(templateID=name) for name in ("prepared", snapshot["snapshotID"])]
    for sandbox in fork["sandbox"], *started:
        assert e2b.inside(sandbox, "GET", FILE).body == b"snapshot"
