"""Slow and idle clients can't use up the connections."""

import contextlib
import json
import select
import socket
import threading

import pytest
from support import Client, Conversation, output, wait_for
from support.clients.previews import serve_site
from support.clients.websockets import Terminal
from support.metrics import scrape
from support.net.https import Authority

MAX_CONNECTIONS = 12
CONFIG = f"pool_size = 0\nhttp.max_connections = {MAX_CONNECTIONS}\n"


class SlowConnections(contextlib.ExitStack):
    """Connections that send `trickle` ten times a second, and read nothing."""

    def __init__(self, daemon, trickle=b""):
        super().__init__()
        self.daemon, self.trickle, self.members = daemon, trickle, []
        self.over = threading.Event()
        thread = threading.Thread(target=self._keep_up)
        thread.start()
        self.callback(thread.join)
        self.callback(self.over.set)

    def _keep_up(self):
        while not self.over.wait(0.1):
            for member in list(self.members):
                with contextlib.suppress(OSError):
                    member.send(self.trickle)

    def add(self, first):
        member = self.enter_context(socket.socket())
        member.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        member.settimeout(30)
        member.connect(self.daemon.address)
        with contextlib.suppress(ConnectionError):
            member.sendall(first.encode("latin-1"))
        self.members.append(member)
        return member


def head(client, method, path, more=""):
    key = f"Authorization: Bearer {client.key}\r\n" if client.key else ""
    return f"{method} {client.resolve(path)} HTTP/1.1\r\nHost: x\r\n{key}{more}\r\n"


def hang_up(daemon):
    while daemon.idle_connections:
        daemon.idle_connections.pop().close()


def new_client_is_served(daemon):
    hang_up(daemon)
    with contextlib.suppress(ConnectionError):
        return daemon.admin.get("/v1/session")


def await_answer(member):
    assert select.select([member], [], [], 30)[0]


@pytest.mark.parametrize(
    "first, trickle",
    [
        ("", b""),
        ("GET /healthz HTTP/1.1\r\nX: ", b"x"),
        ("POST /v1/session HTTP/1.1\r\nHost: x\r\nContent-Length: 4000\r\n\r\n", b" "),
        ("PUT /v1/settings HTTP/1.1\r\nHost: x\r\nContent-Length: 900000\r\n\r\n", b" "),
        ("GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n", b""),
        ("GET /openapi.json HTTP/1.1\r\nHost: x\r\n\r\n" * 20, b""),
        ("", b"GET /v1/keys HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer no\r\n\r\n"),
    ],
    ids=["silent", "headers", "body", "refused body", "keep-alive", "reader", "guesser"],
)
def test_strangers_give_way_and_those_at_work_are_left_alone(new_daemon, first, trickle):
    daemon = new_daemon(CONFIG + "http.free_failures = 0")
    chat = Conversation(daemon.new_workspace())
    terminal = Terminal(chat)
    waiting = json.dumps({"command": "touch on; until [ -e go ]; do sleep 0.01; done; echo done"})
    with chat.begin("POST", "runs", {}, waiting) as run, SlowConnections(
        daemon, trickle
    ) as slow_connections:
        wait_for(lambda: chat.get("files/on", expect=...).status == 200)
        for _ in range(5 * MAX_CONNECTIONS):
            slow_connections.add(first)
        wait_for(lambda: new_client_is_served(daemon))
        seen = scrape(daemon)
        assert (
            seen["http_connections"] <= MAX_CONNECTIONS
            and seen["http_connections_displaced_total"] > 0
        )
        assert terminal.sh("touch go") == ""
        assert output(json.load(run.getresponse())) == "done\n"
    terminal.drop()


def test_handshakes_that_never_end_give_way(new_daemon, tmp_path):
    authority = Authority(tmp_path)
    authority.install(*authority.issue("alcove"))
    daemon = new_daemon(CONFIG + authority.config, start=False)
    daemon.trust = authority.trust()
    with SlowConnections(daemon.start(), b"\0") as slow_connections:
        for _ in range(5 * MAX_CONNECTIONS):
            slow_connections.add("\x16\x03\x01\x3f\xff")
        assert scrape(daemon)["http_connections_displaced_total"] == 4 * MAX_CONNECTIONS + 1


def test_idle_connections_with_a_key_give_way_beginning_with_the_oldest(new_daemon):
    daemon = new_daemon(CONFIG)
    with SlowConnections(daemon) as slow_connections:
        for _ in range(2 * MAX_CONNECTIONS):
            assert b" 200 " in slow_connections.add(head(daemon.admin, "HEAD", "/v1/session")).recv(
                4096
            )
        assert new_client_is_served(daemon)
        assert slow_connections.members[0].recv(1) == b""
        slow_connections.members[-1].sendall(head(daemon.admin, "HEAD", "/v1/session").encode())
        assert b" 200 " in slow_connections.members[-1].recv(4096)


@pytest.mark.parametrize("way", ["up", "down"])
def test_a_crawling_transfer_with_a_key_gives_way_and_a_brisk_one_does_not(new_daemon, way):
    daemon = new_daemon(CONFIG)
    chat = Conversation(daemon.new_workspace())
    chat.sh("truncate -s 64M large")
    hang_up(daemon)
    wait_for(lambda: scrape(daemon)["http_connections"] == 1)
    expecting = "Content-Length: 900000\r\nExpect: 100-continue\r\n"
    slow = head(chat, "PUT", "", expecting) if way == "up" else head(chat, "GET", "files/large")

    with SlowConnections(daemon, b" " * (way == "up")) as slow_connections:
        with SlowConnections(daemon, b"2000\r\n%s\r\n" % bytes(0x2000)) as brisk:
            chunked = "Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n"
            upload = brisk.add(head(chat, "PUT", "files/new", chunked))
            assert b" 100 " in upload.recv(4096)
            for _ in range(MAX_CONNECTIONS - 1):
                await_answer(slow_connections.add(slow))
            wait_for(lambda: new_client_is_served(daemon))
            brisk.members.clear()
            brisk.over.set()
            upload.sendall(b"0\r\n\r\n")
            assert b"HTTP/1.1 20" in upload.recv(4096)


def test_a_previews_visitors_give_way_once_they_have_half_of_the_places(new_daemon):
    daemon = new_daemon(CONFIG)
    preview = serve_site(Conversation(daemon.new_workspace()))
    sockets = [preview.socket() for _ in range(2 * MAX_CONNECTIONS)]
    assert new_client_is_served(daemon)
    sockets[-1].send("still")
    assert [sockets[-1].recv(), sockets[-1].recv()] == ["hi", "still"]
    for each in sockets:
        each.shutdown()


def test_a_links_readers_have_no_more_than_half_either(new_daemon):
    daemon = new_daemon(CONFIG)
    chat = Conversation(daemon.new_workspace())
    chat.sh("truncate -s 32M large")
    download = head(Client(daemon), "GET", chat.post("links", {"path": "large"})["url"])
    with SlowConnections(daemon) as slow_connections:
        for _ in range(2 * MAX_CONNECTIONS):
            assert b" 200 " in slow_connections.add(download).recv(100)
        assert new_client_is_served(daemon)


def test_when_all_are_being_served_a_newcomer_is_closed_at_once(new_daemon):
    daemon = new_daemon(CONFIG)
    chat = Conversation(daemon.new_workspace())
    run = chat.start("while sleep 0.2; do echo; done")
    follow = head(chat, "GET", run, "Accept: text/event-stream\r\n")
    with SlowConnections(daemon) as slow_connections:
        for _ in range(MAX_CONNECTIONS):
            assert b" 200 " in slow_connections.add(follow).recv(4096)
        with pytest.raises(ConnectionError):
            Client(daemon).get("/healthz")
    wait_for(lambda: new_client_is_served(daemon))
    assert scrape(daemon)["http_connections_refused_total"] >= 1
