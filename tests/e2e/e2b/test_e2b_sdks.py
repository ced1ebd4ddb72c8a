"""E2B's own SDKs against the daemon, where no other host can be reached."""

import contextlib
import gzip
import http.client
import json
import struct

import pytest
import websocket
from support import wait_for
from support.clients.e2b import INTERPRETER, NEWEST, OLD, E2bSandbox, Sdk, scenarios
from support.clients.previews import serve_site
from support.clients.websockets import open_socket
from support.leaks import files_holding, new_secret
from support.net.egress import EchoClient
from support.net.internet import ALLOWED

pytestmark = pytest.mark.usefixtures("internet")


@pytest.fixture(scope="module")
def sdks(connected_daemon, shared_internet):
    with contextlib.ExitStack() as stack, shared_internet.at_server():
        made = {
            package: stack.enter_context(contextlib.closing(Sdk(connected_daemon, package)))
            for package in (NEWEST, OLD, INTERPRETER)
        }
        cleanup = stack.pop_all()
    with cleanup:
        yield made


@pytest.fixture
def workspace(workspace):
    yield workspace
    workspace.delete()


@pytest.fixture
def ann(workspace):
    return workspace.as_role("member", "ann")


@pytest.fixture
def new_sandbox(sdks, ann):
    return lambda *template, **options: E2bSandbox(sdks[INTERPRETER], ann, *template, **options)


def send(daemon, method, path, body=None, **headers):
    """A call as another SDK makes it. Gives the status and the JSON."""
    with contextlib.closing(http.client.HTTPConnection(*daemon.address)) as connection:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read() or "null")


@pytest.mark.parametrize("package", [NEWEST, OLD])
@pytest.mark.parametrize("scenario", scenarios("sandboxes", "commands", "files"))
def test_a_program_for_e2b_runs(sdks, ann, package, scenario):
    key = ann.key.replace("alcove_", "e2b_") if package == OLD else ann.key
    sdks[package].play(scenario, key)


@pytest.mark.parametrize("scenario", scenarios("code"))
def test_a_program_for_the_code_interpreter_runs(sdks, ann, scenario):
    sdks[INTERPRETER].play(scenario, ann.key)


def test_a_template_names_a_configuration_whose_limits_hold(workspace, new_sandbox):
    workspace.put("configs/usual", {})
    workspace.put("configs/small", {"resources": {"memory_mb": 256, "disk_mb": 64}})
    assert new_sandbox().get()["config"] == "usual"
    small = new_sandbox("small")
    assert small.get()["config"] == "small" and small.call("getInfo")["memoryMB"] == 256

    small.call("files.write", "kept", "as it was")
    small.attempt("commands.run", "head -c 100M /dev/zero > filler")
    for name in "kept", "new":
        assert small.attempt("files.write", name, "x" * (8 << 20))["error"] == "NotEnoughSpaceError"
    assert small.call("files.read", "kept") == "as it was"
    assert not small.call("files.exists", "new")


def test_a_sandbox_stays_awake_for_its_time_and_is_then_deleted(workspace, ann, new_sandbox):
    workspace.put("configs/brief", {"ttl_s": 0.05})
    sandbox = new_sandbox()
    idle = ann.at("conversations/idle")
    idle.post("runs", {"command": "true"})
    wait_for(lambda: idle.get()["state"] == "paused", "a later conversation to rest")
    assert sandbox.get()["state"] == "running"
    sandbox.call("setTimeout", 1000)
    wait_for(lambda: sandbox.get(expect=...).status == 410, "its deletion")


def test_a_paused_sandbox_whose_files_expired_is_gone_but_its_snapshot_stays(
    workspace, new_sandbox
):
    workspace.put("configs/brief", {"delete_paused_after_h": 0.0003})
    sandbox = new_sandbox()
    sandbox.call("files.write", "a", "kept")
    snapshot = sandbox.call("createSnapshot")["snapshotId"]
    sandbox.call("pause")
    wait_for(lambda: sandbox.attempt("getInfo").get("error") == "SandboxNotFoundError", "its end")
    workspace.patch("configs/brief", {"delete_paused_after_h": None})
    assert new_sandbox(snapshot).call("files.read", "a") == "kept"


def test_network_rules_only_narrow_the_configuration(workspace, new_sandbox):
    workspace.put("configs/net", {"network": {"allow": ["allowed.test", "neighbour.test"]}})

    def reached(sandbox):
        line = "for h in allowed neighbour denied; do curl -sfo /dev/null $h.test && echo $h; done"
        return sandbox.call("commands.run", f"{line}; true")["stdout"].split()

    only = {"allowOut": ["allowed.test", "denied.test"], "denyOut": ["0.0.0.0/0"]}
    sandbox = new_sandbox(network=only)
    assert reached(sandbox) == ["allowed"]
    assert "network rules" in sandbox.attempt("commands.run", "curl neighbour.test")["message"]
    assert sandbox.call("getInfo")["network"].items() >= only.items()
    sandbox.post("stop")
    assert reached(sandbox) == ["allowed"]
    for rules, expected in [
        ({}, ["allowed", "neighbour"]),
        ({"denyOut": [f"{ALLOWED}/32"], "allowOut": ["neighbour.test"]}, ["neighbour"]),
        ({"allowInternetAccess": False}, []),
    ]:
        sandbox.call("updateNetwork", rules)
        assert reached(sandbox) == expected
    assert reached(new_sandbox(allowInternetAccess=False)) == []


def test_a_sandboxs_own_rules_hold_for_its_open_connections_and_its_pages(workspace, new_sandbox):
    workspace.patch("", {"system_default_network": {"default": "allow_public"}})
    sandbox = new_sandbox()
    site = serve_site(sandbox)
    kept, cut = EchoClient(sandbox, "allowed.test"), EchoClient(sandbox, "neighbour.test")
    assert "Content-Security-Policy" not in site.get().headers
    sandbox.call("updateNetwork", {"allowOut": ["allowed.test"], "denyOut": ["0.0.0.0/0"]})
    assert kept.is_open() and not cut.is_open()
    assert (
        "form-action 'self' http://allowed.test:*;" in site.get().headers["Content-Security-Policy"]
    )


def test_a_sandbox_and_its_snapshots_are_their_owners_alone(
    daemon, workspace, sdks, ann, new_sandbox
):
    sandbox, sdk = new_sandbox(), sdks[NEWEST]
    snapshot = sandbox.call("createSnapshot", {"name": "mine"})["snapshotId"]
    for other in workspace.as_role("member", "bob"), daemon.new_workspace().as_role("backend"):
        for call in "connect", "getInfo", "pause", "fork", "createSnapshot":
            assert sdk.attempt(other, call, sandbox.id)["error"] == "SandboxNotFoundError"
        for template in snapshot, "mine":
            assert "not found" in sdk.attempt(other, "create", template)["message"]
        assert not sdk.call(other, "kill", sandbox.id)
        assert not sdk.call(other, "deleteSnapshot", snapshot)
        for path in "/v2/sandboxes", "/snapshots":
            assert send(daemon, "GET", path, X_API_Key=other.key) == (200, [])
    asking = {"headers": {"Alcove-Owner": "ann"}}
    assert sdk.call(workspace.as_role("backend"), "connect", sandbox.id, asking) == sandbox.id


def test_who_first_connects_to_a_sandbox_of_nobody_owns_it(daemon, workspace, sdks):
    workspace.patch("features", {"code_channels": ["account", "api"]})
    backend = workspace.as_role("backend")
    sandbox = E2bSandbox(sdks[NEWEST], backend)
    assert sandbox.get()["user"] is None
    path = f"/sandboxes/{sandbox.id}/connect"
    headers = {"X_API_Key": backend.key, "Alcove_User": "ann", "Content_Type": "application/json"}
    assert send(daemon, "POST", path, {"timeout": 60}, **headers)[0] == 200
    assert sandbox.get()["user"] == "ann"


def test_a_token_opens_one_sandbox_for_as_long_as_its_key_is_good(daemon, workspace, new_sandbox):
    sandbox, other = new_sandbox(), new_sandbox()
    tokens = sandbox.tokens()

    def status(path, target=sandbox, **headers):
        return send(daemon, "GET", path, E2b_Sandbox_Id=target.id, **headers)[0]

    assert status("/health", X_Access_Token=tokens["access"]) == 204
    assert status("/contexts", E2B_Traffic_Access_Token=tokens["traffic"]) == 200
    assert status("/health") == status("/contexts") == 401
    assert status("/health", X_Access_Token=tokens["traffic"]) == 401
    assert status("/health", other, X_Access_Token=tokens["access"]) == 401
    [key] = daemon.admin.items("/v1/keys", workspace=workspace.workspace)
    daemon.admin.delete(f"/v1/keys/{key['id']}")
    assert sandbox.attempt("commands.run", "true")["error"] == "AuthenticationError"


def test_a_connection_to_a_private_port_ends_with_its_tokens_key(daemon, workspace, new_sandbox):
    sandbox = new_sandbox(network={"allowPublicTraffic": False})
    serve_site(sandbox)
    token = {"E2B-Traffic-Access-Token": sandbox.tokens()["traffic"]}
    socket = open_socket(daemon, "/socket", sandbox.call("getHost", 8000), header=token)
    assert socket.recv() == "hi"

    def is_cut():
        try:
            socket.send_binary(b"echo")
            return socket.recv() != b"echo"
        except (websocket.WebSocketConnectionClosedException, ConnectionError):
            return True

    assert not is_cut()
    [key] = daemon.admin.items("/v1/keys", workspace=workspace.workspace)
    daemon.admin.delete(f"/v1/keys/{key['id']}")
    wait_for(is_cut)
    socket.shutdown()


def test_a_removed_users_token_ends_though_a_back_end_got_it(workspace, sdks):
    backend = workspace.as_role("backend")
    anns, bobs = (E2bSandbox(sdks[NEWEST], backend.acting(user)) for user in ("ann", "bob"))
    assert anns.call("files.exists", "/tmp")
    backend.delete("users/ann")
    assert anns.attempt("files.exists", "/tmp")["error"] == "AuthenticationError"
    assert bobs.call("files.exists", "/tmp")


def test_a_signed_url_gives_nothing_while_a_turn_is_protected(daemon, new_sandbox):
    sandbox = new_sandbox()
    sandbox.call("commands.run", "echo 42 > small; truncate -s 200M large")
    small, large = (
        sandbox.call("downloadUrl", name).removeprefix(daemon.url) for name in ("small", "large")
    )
    assert send(daemon, "GET", small) == (200, 42)
    with contextlib.closing(http.client.HTTPConnection(*daemon.address)) as connection:
        connection.request("GET", large)
        begun = connection.getresponse()
        sandbox.put("turns/t", {"protected": True})
        with pytest.raises(http.client.IncompleteRead):
            begun.read()
    assert send(daemon, "GET", small)[1]["error_code"] == "protected"
    upload = sandbox.call("uploadUrl", "small").removeprefix(daemon.url)
    assert (
        send(daemon, "POST", upload, 7, Content_Type="application/octet-stream")[1]["error_code"]
        == "protected"
    )
    assert sandbox.call("files.read", "small") == "42\n"
    sandbox.post("turns/t/end")
    assert send(daemon, "GET", small) == (200, 42)


def test_cells_and_input_obey_the_switch_approval_and_masking(workspace, sdks, ann, new_sandbox):
    workspace.put("configs/c", {"approval_timeout_s": 0.05})
    secret = new_secret()
    ann.put("users/ann/configs/c/secrets/TOKEN", {"value": secret})
    sandbox = new_sandbox()
    results = sandbox.call("runCode", "import os; [os.environ['TOKEN']]")["results"]
    assert results[0]["json"] == ["[secret:TOKEN]"] and secret not in json.dumps(results)
    pid = sandbox.call("commands.run", "cat", {"background": True, "stdin": True})["pid"]
    sandbox.call("commands.sendStdin", pid, "on")

    workspace.patch("configs/c", {"approval": "always"})
    assert "needs approval" in new_sandbox().attempt("runCode", "1")["message"]
    workspace.patch("features", {"run_code": False})
    assert "off" in sandbox.attempt("runCode", "1")["message"]
    assert "off" in sandbox.attempt("commands.sendStdin", pid, "more")["message"]
    assert "off" in sdks[NEWEST].attempt(ann, "create")["message"]
    assert sandbox.call("files.exists", "/home/user")
    records = workspace.items("audit", kind="command")[::-1]
    assert [(record["interface"], record["outcome"]) for record in records] == [
        ("e2b", outcome) for outcome in ("succeeded", "running", "denied", "refused")
    ]


def test_a_visitor_wakes_no_sandbox_whose_code_is_off(daemon, workspace, new_sandbox):
    sandbox = new_sandbox(lifecycle={"onTimeout": "pause", "autoResume": True})
    host = sandbox.call("getHost", 8000)
    sandbox.call("pause")
    for run_code, status, state in (False, 403, "paused"), (True, 502, "running"):
        workspace.patch("features", {"run_code": run_code})
        with contextlib.closing(http.client.HTTPConnection(*daemon.address)) as connection:
            connection.request("GET", "/", headers={"Host": host})
            assert connection.getresponse().status == status
        assert sandbox.get()["state"] == state


def frame(message, flags=0):
    text = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(text)) + text


def frames(reply):
    while head := reply.read(5):
        yield json.loads(reply.read(struct.unpack(">BI", head)[1]))


@contextlib.contextmanager
def starting(sandbox, body):
    """A connection on which process.Process/Start was sent these bytes."""
    headers = {"E2b-Sandbox-Id": sandbox.id, "X-Access-Token": sandbox.tokens()["access"]}
    headers["Content-Type"] = "application/connect+json"
    with contextlib.closing(http.client.HTTPConnection(*sandbox.daemon.address)) as connection:
        connection.request("POST", "/process.Process/Start", body, headers)
        yield connection


SLEEP = {"process": {"cmd": "sleep", "args": ["600"]}}


def test_a_stream_takes_one_whole_message_and_always_has_its_closing_frame(daemon, new_sandbox):
    sandbox = new_sandbox()
    for body, cause in [
        (b"", "whole message"),
        (frame(SLEEP)[:-1], "whole message"),
        (frame(SLEEP) * 2, "one message"),
        (frame(SLEEP, flags=1), "compression"),
        (b"\0\xff\xff\xff\xff", "at most"),
        (frame({}), "process"),
        (frame(SLEEP | {"tag": "mine"}), "not supported"),
    ]:
        with starting(sandbox, body) as connection:
            [last] = frames(connection.getresponse())
        assert last["error"]["code"] == "invalid_argument" and cause in last["error"]["message"]
    assert sandbox.items("runs") == []

    with starting(sandbox, frame(SLEEP)) as connection:
        events = frames(connection.getresponse())
        signal = {"process": next(events)["event"]["start"], "signal": "SIGNAL_SIGTERM"}
        headers = {"E2b_Sandbox_Id": sandbox.id, "X_Access_Token": sandbox.tokens()["access"]}
        assert send(daemon, "POST", "/process.Process/SendSignal", signal, **headers) == (200, {})
        *_, end, last = events
    assert end["event"]["end"]["status"] == "signal: terminated" and last == {}


def test_a_command_whose_client_left_can_no_longer_be_approved(workspace, new_sandbox):
    workspace.put("configs/c", {"approval": "always"})
    sandbox = new_sandbox()
    with starting(sandbox, frame(SLEEP)):
        wait_for(lambda: sandbox.items("runs", status="awaiting_approval"), "a waiting run")
    wait_for(lambda: sandbox.items("runs", status="cancelled"), "its end")


def test_a_malformed_upload_is_refused_and_changes_nothing(daemon, new_sandbox):
    sandbox = new_sandbox()
    tokens = {"E2b-Sandbox-Id": sandbox.id, "X-Access-Token": sandbox.tokens()["access"]}
    zipped, form = {"Content-Encoding": "gzip"}, {
        "Content-Type": "multipart/form-data; boundary=bb"
    }
    part = b'--bb\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nnew\r\n'
    aside = part.replace(b'"file"', b'"other"').replace(b"new", b"x" * (17 << 20))
    for body, headers, status in [
        (gzip.compress(b"ol") + gzip.compress(b"d"), zipped, 200),
        (gzip.compress(b"new")[:-4], zipped, 400),
        (b"new", zipped, 400),
        (b"new", {"Content-Encoding": "br"}, 400),
        (part, form, 400),
        (b"--bb--\r\n", form, 400),
        (gzip.compress(aside + part + b"--bb--\r\n"), form | zipped, 413),
        (b"new", {"X-Metadata-Long": "x" * 3000}, 400),
        (part.replace(b"new", b"old") + b"--bb--\r\n", form, 200),
    ]:
        with contextlib.closing(http.client.HTTPConnection(*daemon.address)) as connection:
            connection.request("POST", "/files?path=a", body, tokens | headers)
            assert connection.getresponse().status == status, body
        assert sandbox.call("files.read", "a") == "old"


def test_what_only_the_python_sdk_asks_for(daemon, ann):
    def control(method, path, body=None):
        return send(daemon, method, path, body, X_API_Key=ann.key)

    status, made = control(
        "POST", "/sandboxes", {"templateID": "base", "secure": True, "mcp": None}
    )
    path = f"/sandboxes/{made['sandboxID']}"
    assert status == 201 and made["clientID"] and made["envdVersion"] == "0.6.4"
    assert control("GET", path)[1]["diskSizeMB"] == 4096
    assert control("POST", f"{path}/timeout", {"timeout": 600})[0] == 204
    assert control("POST", f"{path}/pause")[0] == 204
    assert control("GET", "/sandboxes") == (200, [])
    assert [control("POST", f"{path}/connect", {"timeout": 600})[0] for _ in "12"] == [201, 200]

    def files(method, **body):
        headers = {"E2b_Sandbox_Id": made["sandboxID"], "X_Access_Token": made["envdAccessToken"]}
        return send(daemon, "POST", f"/filesystem.Filesystem/{method}", body, **headers)[1]

    watcher = files("CreateWatcher", path="/tmp")
    files("MakeDir", path="/tmp/new")
    events = wait_for(lambda: files("GetWatcherEvents", **watcher)["events"], "an event")
    assert events[0] == {"name": "new", "type": "EVENT_TYPE_CREATE"}
    assert files("RemoveWatcher", **watcher) == {}
    assert files("GetWatcherEvents", **watcher)["code"] == "not_found"
    outcomes = [files("CreateWatcher", path="/tmp").get("code") for _ in range(17)]
    assert outcomes == [None] * 16 + ["resource_exhausted"]
    assert control("DELETE", path)[0] == 204
    assert control("DELETE", path)[1]["code"] == 404


def test_a_sandbox_outlives_the_daemon_and_its_variables_are_sealed(daemon_with):
    daemon, secret = daemon_with(), new_secret()
    with contextlib.closing(Sdk(daemon, NEWEST)) as sdk:
        before = E2bSandbox(sdk, daemon.new_workspace(), envs={"KEY": secret})
        before.call("files.write", "a", "kept")
        before.call("commands.run", "sleep 600", {"background": True})
        tokens = before.tokens()
        daemon.restart()
    assert files_holding(daemon.state_dir / "data", [secret, *tokens.values()]) == []
    with contextlib.closing(Sdk(daemon, NEWEST)) as sdk:
        sdk.call(before, "connect", before.id, {"headers": {"Alcove-Workspace": before.workspace}})
        result = sdk.call(before, "commands.run", "cat a; echo $KEY", id=before.id)
        assert result["stdout"] == f"kept{secret}\n"
        assert sdk.play("support.tokens", before.key, id=before.id) == tokens
