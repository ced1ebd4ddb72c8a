"""Servers in a sandbox, reached by host names of their own."""

import contextlib
import http.client
import json
import random
import re

import pytest
import websocket
from support import Conversation, Daemon, wait_for
from support.clients.npm import run_client
from support.clients.previews import Preview, await_preview, serve_site, serve_vite

pytestmark = [pytest.mark.smoke, pytest.mark.threads, pytest.mark.on_node]

DOMAIN = "previews.example"


@pytest.fixture(scope="module")
def site(shared_daemon):
    """For the tests that change nothing in the sandbox."""
    conversation = Conversation(shared_daemon.new_workspace())
    yield serve_site(conversation)
    conversation.delete()


@pytest.fixture(scope="module")
def public_daemon(tmp_path_factory):
    config = "public_url = https://alcove.example\npreviews.domain = Previews.Example.\n"
    daemon = Daemon(tmp_path_factory.mktemp("public"), config + "pool_size = 0")
    try:
        yield daemon.start()
    finally:
        daemon.stop()


def seen(preview, **headers):
    return dict(preview.get(**headers)["headers"])


def assert_closed(connection):
    with pytest.raises((websocket.WebSocketConnectionClosedException, ConnectionError)):
        connection.recv()


@pytest.mark.vm
def test_a_run_lists_what_listens_and_each_port_has_an_origin_of_its_own(new_conversation):
    conversation, other = new_conversation(), new_conversation()
    assert conversation.items("ports") == conversation.run("true")["ports"] == []
    conversation.sh("echo '<h1>grüß</h1>' > index.html")
    server = conversation.start("python3 -m http.server 3000")
    [listed] = wait_for(lambda: conversation.get(server)["ports"])
    port = conversation.daemon.address[1]
    assert re.fullmatch(rf"http://3000-[0-9a-f]{{32}}\.localhost:{port}/", listed["url"])
    assert conversation.run("true")["ports"] == [listed]
    assert listed["url"] in conversation.post("tools/run_shell", {"command": "true"})["text"]

    page = Preview(conversation.daemon, listed["url"]).get()
    assert (page.body.decode(), page.media_type) == ("<h1>grüß</h1>\n", "text/html")
    assert "allow-scripts" in page.headers["Content-Security-Policy"]
    assert page.headers["Referrer-Policy"] == "same-origin"
    urls = [listed["url"], serve_site(conversation).url, serve_site(other, 3000).url]
    assert len({url.split("-")[1] for url in urls}) == 3


@pytest.mark.vm
def test_any_loopback_address_is_reached(conversation):
    for port, address in enumerate(["127.0.0.1", "127.8.9.10", "0.0.0.0", "::1", "::"], 8000):
        assert serve_site(conversation, port, address).get()["address"] == address


def test_an_address_opens_only_its_own_port_and_never_the_api(conversation):
    preview = serve_site(conversation)
    serve_site(conversation, 8001)
    label = preview.host[5:37]
    changed = label[:-1] + ("1" if label[-1] == "0" else "0")
    key = {"Authorization": f"Bearer {conversation.key}"}
    for host in f"8001-{label}.localhost", f"8000-{changed}.localhost":
        assert preview.get("/v1/keys", Host=host, **key)["code"] == "preview_not_found"
    assert preview.get("/v1/keys", **key)["target"] == "/v1/keys"
    assert preview.get(Host=preview.host.upper())["target"] == "/"
    assert preview.get("/index.html", Host=f"8000-{label}.other.example").status == 404


def test_methods_targets_and_bodies_pass_unchanged(site):
    target = "/a%2Fb/../%00;c//?x=1+2&x&&y=%zz=?"
    assert site.get(target)["target"] == target
    assert site.get(method="PROPFIND")["method"] == "PROPFIND"
    head = site.get(method="HEAD")
    assert head.body == b"" and int(head.headers["Content-Length"]) > 0

    data = random.Random(1).randbytes(8 << 20)
    assert site.get("/echo", "POST", data, Expect="100-continue").body == data
    assert site.get("/echo", "POST", iter([data[:70_000], data[70_000:]])).body == data
    assert site.get("/echo", "POST", b"").body == b""
    assert site.get("/refuse", "POST", data).status == 413

    with contextlib.closing(site.connect()) as connection:
        for path in "/one", "/two":
            connection.request("GET", path, headers={"Host": site.host})
            assert json.load(connection.getresponse())["target"] == path
            assert connection.sock


def test_the_daemons_credentials_stay_out_and_the_applications_pass(site):
    key = site.daemon.admin.key
    ours = {
        "Authorization": f"Bearer {key}",
        "X-API-Key": key.replace("alcove_", "e2b_"),
        "X-Signed-In": key.replace("alcove_", "session_"),
        "X-Access-Token": "0f" * 48,
        "Alcove-User": "ann",
        "E2B-Traffic-Access-Token": "token",
        "Proxy-Authorization": "Basic eDp5",
        "Cookie": f"__Host-alcove_session=token; theme=dark; k={key}; cart=1",
    }
    arrived = seen(site, **ours)
    assert arrived.pop("Cookie") == "theme=dark; cart=1"
    assert not set(ours) & set(arrived)
    theirs = {"Authorization": "Bearer of-the-app", "X-Access-Token": "k", "Origin": site.origin}
    assert (theirs | {"Host": site.host}).items() <= seen(site, **theirs).items()


def test_an_answer_passes_but_for_what_reaches_beyond_its_origin(site):
    reply = site.answering(
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
        b"HTTP/1.0 302 Found\r\nLocation: http://127.0.0.1:8000/next?a\r\nX-Empty:\r\n"
        b"Set-Cookie: a=1; Domain=localhost; HttpOnly\r\nSet-Cookie: domain=2;dOMAIN = x\r\n"
        b'Clear-Site-Data: "*"\r\nX-Accel-Redirect: /private\r\nX-Name: caf\xe9\r\n\r\nto the end'
    )
    assert (reply.status, reply.body) == (302, b"to the end")
    assert reply.headers["Location"] == f"{site.origin}/next?a"
    assert reply.headers.get_all("Set-Cookie") == ["a=1; HttpOnly", "domain=2"]
    assert (reply.headers["X-Name"], reply.headers["X-Empty"]) == ("café", "")
    assert not {"Clear-Site-Data", "X-Accel-Redirect", "Link"} & set(reply.headers)
    for status in 204, 304:
        assert site.answering(b"HTTP/1.1 %d X\r\nETag: 1\r\n\r\n" % status).status == status


def test_a_broken_answer_is_never_taken_for_a_whole_one(site):
    for answer in [
        b"",
        b"RFB 003.008\n",
        b"HTTP/1.1 200 OK\r\nContent-Le",
        b"HTTP/1.1 042 Low\r\n\r\n",
        b"HTTP/1.1 101 Unasked\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"HTTP/1.1 200 OK\r\nX-Long: " + b"x" * 40_000 + b"\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\n" * 100 + b"HTTP/1.1 200 OK\r\n\r\n",
    ]:
        assert site.answering(answer)["code"] == "preview_failed", answer[:60]
    for framing in (
        b"Content-Length: 9\r\n\r\nshort",
        b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n",
    ):
        with pytest.raises(http.client.IncompleteRead):
            site.answering(b"HTTP/1.1 200 OK\r\n" + framing)


def test_streams_and_websockets_pass_as_they_come(conversation):
    preview = serve_site(conversation)
    with preview.open("/stream") as stream:
        assert stream.readline() == b"first\n"
        conversation.sh("touch go")
        assert stream.read() == b"second\n"

    socket = preview.socket()
    assert (socket.subprotocol, socket.recv()) == ("echo", "hi")
    data = random.Random(2).randbytes(300_000)
    socket.send_binary(data)
    assert socket.recv() == data
    socket.shutdown()
    wait_for(lambda: conversation.get("files/socket-closed", expect=...).status == 200)


def test_a_request_or_a_message_wakes_a_paused_sandbox_but_starts_no_stopped_one(new_conversation):
    conversation = new_conversation(ttl_s=0.5)
    preview = serve_site(conversation)
    socket = preview.socket()
    assert socket.recv() == "hi"
    wait_for(lambda: conversation.get()["state"] == "paused", "a pause, with the socket open")
    assert conversation.items("ports") == [{"port": 8000, "url": preview.url}]
    assert conversation.get()["state"] == "paused"
    assert preview.get().status == 200
    assert conversation.post("pause")["state"] == "paused"
    socket.send("awake")
    assert socket.recv() == "awake"

    conversation.post("stop")
    assert_closed(socket)
    assert preview.get()["code"] == "port_closed"
    assert conversation.get()["state"] == "stopped"
    conversation.sh("true")
    conversation.post("pause")
    assert preview.get()["code"] == "port_closed"
    assert conversation.get()["state"] == "paused"
    assert serve_site(conversation).url == preview.url


def test_previews_are_closed_while_a_turn_or_the_conversation_is_protected(conversation):
    preview = serve_site(conversation)
    socket = preview.socket()
    assert socket.recv() == "hi"
    with preview.open("/stream") as stream:
        assert stream.readline() == b"first\n"
        conversation.put("turns/t", {"protected": True})
        socket.send("anything")
        assert conversation.acting(turn="t").run("touch go")["ports"] == []
        assert_closed(socket)
        with pytest.raises(http.client.IncompleteRead) as cut:
            stream.read()
        assert cut.value.partial == b""
    assert preview.get()["code"] == "protected"
    assert conversation.items("ports") == []

    conversation.post("turns/t/end")
    assert preview.get().status == 200
    conversation.patch("", {"protected": True})
    assert preview.get()["code"] == "protected"


def test_an_address_ends_with_sharing_with_the_switch_and_with_its_conversation(workspace):
    conversation = Conversation(workspace.acting("ann"))
    conversation.put("", {"shared": True})
    while_shared = serve_site(conversation)
    socket = while_shared.socket()
    assert socket.recv() == "hi"
    conversation.patch("", {"shared": False})
    assert while_shared.get()["code"] == "preview_not_found"
    assert_closed(socket)

    preview = await_preview(conversation, 8000)
    assert preview.get().status == 200
    workspace.patch("features", {"run_code": False})
    assert preview.get()["code"] == "code_execution_off"
    assert conversation.items("ports") == []
    workspace.patch("features", {"run_code": True})
    conversation.delete()
    conversation.put("", {})
    assert serve_site(conversation).get().status == 200
    assert preview.get()["code"] == "preview_not_found"


def test_connections_to_one_sandbox_are_limited(new_conversation):
    preview = serve_site(new_conversation(resources={"processes": 512}))
    sockets = [preview.socket() for _ in range(256)]
    assert preview.get()["code"] == "too_many_connections"
    sockets.pop().shutdown()
    wait_for(lambda: preview.get().status == 200)


def test_under_another_domain_a_server_is_asked_for_as_localhost(public_daemon):
    conversation = Conversation(public_daemon.new_workspace())
    preview = serve_site(conversation)
    assert re.fullmatch(rf"https://8000-[0-9a-f]{{32}}\.{DOMAIN}/", preview.url)
    arrived = seen(preview, Origin=preview.origin, Referer=preview.url + "page")
    assert [arrived[name] for name in ("Host", "Origin", "Referer")] == [
        "localhost:8000",
        "http://localhost:8000",
        "http://localhost:8000/page",
    ]
    assert seen(preview, Origin=preview.origin + ".other")["Origin"] == preview.origin + ".other"
    moved = preview.answering(b"HTTP/1.1 301 X\r\nLocation: http://localhost:8000/b/\r\n\r\n")
    assert moved.headers["Location"] == preview.url + "b/"

    socket = preview.socket()
    assert socket.recv() == "hi"
    public_daemon.restart()
    assert_closed(socket)
    assert serve_site(conversation).url == preview.url
    conversation.delete()


@pytest.mark.parametrize(
    "domain", ["https://a.example", "*.a.example", "a.example:80", "192.0.2.1"]
)
def test_a_domain_that_cannot_work_is_refused_at_the_start(new_daemon, domain):
    daemon = new_daemon(f"previews.domain = {domain}", start=False)
    daemon.spawn()
    daemon.await_failure()
    assert "previews.domain must be a domain name" in daemon.log


def test_vite_sends_hot_updates_under_a_domain_that_it_does_not_know(public_daemon):
    conversation = Conversation(public_daemon.new_workspace())
    preview = serve_vite(conversation)
    assert b"/@vite/client" in preview.get().body
    assert b"before" in preview.get("/word.js").body
    token = re.search(r'wsToken = "(.+?)"', preview.get("/@vite/client").body.decode())[1]
    socket = preview.socket(f"/?token={token}", "vite-hmr")
    assert json.loads(socket.recv())["type"] == "connected"

    conversation.sh("sed -i s/before/after/ word.js")
    while (message := json.loads(socket.recv()))["type"] != "update":
        pass
    [update] = message["updates"]
    assert b"after" in preview.get(f"{update['path']}?t={update['timestamp']}").body
    conversation.delete()


@pytest.mark.desktop
def test_vite_reloads_a_page_in_a_browser_with_no_set_up(conversation):
    runs = conversation.daemon.url + conversation.resolve("runs")
    given = {"url": serve_vite(conversation).url, "runs": runs, "key": conversation.key}
    seen_there = run_client("hot-reload.mjs", given, template="documents")
    assert seen_there == {"shown": ["before", "after"], "kept": True}
