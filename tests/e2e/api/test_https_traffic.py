"""What must work however the daemon is reached: by its own TLS, and through the shipped nginx."""

import contextlib
import hashlib
import json
import os
import shutil
import socket
import subprocess

import pytest
from support import Conversation, Daemon, wait_for
from support.clients.previews import serve_site
from support.clients.websockets import Terminal
from support.net.https import Authority, behind_nginx, free_port

MEGABYTE = 1 << 20
PAGE = {"Alcove-Page": "1"}


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    made = Authority(tmp_path_factory.mktemp("authority"))
    made.install(*made.issue("alcove"))
    return made


@pytest.fixture(scope="module", params=["tls", "nginx"])
def daemon(request, authority, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    made = Daemon(directory, "pool_size = 0\nlog.requests = true\n")
    made.config += "previews.domain = previews.example.net\n"
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, made.state_dir, ignore_errors=True)
        stack.callback(made.stop)
        if request.param == "tls":
            made.config += authority.config
            made.trust = authority.trust()
            yield made.start()
        else:
            port = free_port()
            made.config += f"public_url = https://127.0.0.1:{port}\n"
            made.config += "http.trusted_proxies = 127.0.0.1\n"
            yield stack.enter_context(behind_nginx(made.start(), authority, port, directory))


def test_an_id_arrives_as_it_was_sent(workspace):
    chat = Conversation(workspace, "a/b//%2F ?会")
    assert chat.put("", {})["id"] == chat.id


def test_events_come_while_the_run_goes_on(conversation):
    code = {"command": "echo first; until [ -e go ]; do sleep 0.01; done; echo second"}
    with conversation.events("POST", "runs", code) as events:
        assert "first" in str(next(event for event in events if event.name == "stdout").data)
        conversation.put("files/go", data=b"")
        assert list(events)[-1].data["stdout"] == "first\nsecond\n"


def test_a_client_that_leaves_is_waited_for_no_longer(daemon, conversation):
    path = conversation.start("sleep 300") + "?wait_s=300"
    with conversation.begin("GET", path, {"X-Request-Id": "leaver"}, None):
        assert conversation.sh("echo meanwhile") == "meanwhile\n"
        assert "leaver" not in daemon.log
    wait_for(lambda: "request_id=leaver" in daemon.log, "the request to end")


def test_a_terminal_carries_much_in_both_directions_and_ends_in_order(conversation):
    terminal = Terminal(conversation)
    sent = os.urandom(200_000).hex().encode()
    terminal.type(f"stty raw -echo; echo go''on; head -c {len(sent)} | sha256sum; stty sane\r")
    terminal.expect("goon")
    terminal.type(sent)
    terminal.expect(hashlib.sha256(sent).hexdigest())
    assert terminal.sh("seq 50000").split() == [str(number + 1) for number in range(50000)]
    terminal.type("exit 3\r")
    assert terminal.end()["exit_code"] == 3


def test_a_preview_has_an_https_address_and_passes_bodies_streams_and_websockets(conversation):
    preview = serve_site(conversation)
    assert preview.url.startswith("https://8000-")
    assert preview.host.endswith(f".previews.example.net:{conversation.daemon.address[1]}")
    body = os.urandom(3 * MEGABYTE)
    assert preview.get("/echo", "POST", body).body == body
    long = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nX: %s\r\n\r\nok" % (b"x" * 20_000)
    assert preview.answering(long).body == b"ok"
    with preview.open("/stream") as response:
        assert response.readline() == b"first\n"
        conversation.put("files/go", data=b"")
        assert response.read() == b"second\n"

    connection = preview.socket()
    assert connection.recv() == "hi"
    # More than the sockets hold, so that the daemon has to wait in the middle of it.
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    connection.send_binary(body * 2)
    assert connection.recv() == body * 2
    connection.shutdown()
    wait_for(lambda: conversation.get("files/socket-closed", expect=...).status == 200)


def test_a_large_file_goes_up_and_comes_down(conversation):
    piece = os.urandom(MEGABYTE)
    conversation.put("files/sized", data=piece * 32)
    conversation.put("files/chunked", data=iter([piece] * 32))
    conversation.sh("cmp sized chunked")
    assert conversation.get("files/chunked").body == piece * 32
    conversation.put("attachments/a", data=piece * 21, expect="too_large")


def test_a_sign_in_has_an_https_link_and_a_secure_cookie(daemon, workspace):
    url = workspace.post("sign-in-links", {"user": "ann"})["url"]
    assert url.startswith(f"https://127.0.0.1:{daemon.address[1]}/ui/")
    browser, headers = workspace.using(None), PAGE | {"Origin": daemon.url}
    reply = browser.post("/v1/session", {"link": url.split("/")[-1]}, headers=headers)
    cookie, *attributes = reply.headers["Set-Cookie"].split("; ")
    assert cookie.startswith("__Host-") and "Secure" in attributes
    assert browser.get("/v1/session", headers={"Cookie": cookie})["user"] == "ann"


def test_curl_is_served_and_known_by_its_own_address_whatever_it_claims(daemon, authority):
    command = ["curl", "-sS", "--noproxy", "*", "--cacert", authority.root, "-d", '{"key": "no"}']
    command += ["--interface", "127.0.0.9", "-HX-Forwarded-For: 192.0.2.1", "-HAlcove-Page: 1"]
    printed = subprocess.check_output([*command, f"{daemon.url}/v1/session"])
    assert json.loads(printed)["code"] == "invalid_key"
    (record,) = daemon.admin.items("/v1/audit", action="session.sign_in", outcome="refused")
    assert record["changes"]["address"] == "127.0.0.9"
