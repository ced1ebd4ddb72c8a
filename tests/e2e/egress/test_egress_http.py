"""What a connection to an allowed host may say."""

import hashlib
import json

import pytest
from support.net.egress import Sandbox, reasons, rule
from support.net.internet import ALLOWED
from support.net.sites import noise

pytestmark = [pytest.mark.usefixtures("internet"), pytest.mark.threads]

EVERYTHING = [rule("allowed.test", "allow")]
WAYS = {"http": [], "https": [], "http with rules": EVERYTHING, "https with rules": EVERYTHING}


@pytest.fixture(params=WAYS)
def way(request, workspace):
    """A sandbox, and the scheme to reach allowed.test by."""
    sandbox = Sandbox(workspace, "allowed.test", http_rules=WAYS[request.param])
    return sandbox, request.param.split()[0]


def test_large_bodies_arrive_whole_in_both_directions(way):
    sandbox, scheme = way
    url, size = f"{scheme}://allowed.test", 20_000_000
    run = sandbox.run(
        f"set -e; curl -sS '{url}/noise?size={size}' -o a '{url}/noise?size={size}&chunked=1' -o b"
        f"; cmp a b; curl -sS --limit-rate 100M '{url}/noise?size={size}' | cmp a"
        f"; curl -sS -T a {url}/digest; echo; curl -sS -T - {url}/digest <a"
    )
    assert run["stdout"].split() == [hashlib.sha256(noise(size)).hexdigest()] * 2, run


def test_a_websocket_stays_open(way):
    sandbox, scheme = way
    sandbox.script(
        f"""
        import http.client
        client = http.client.{scheme.upper()}Connection("allowed.test")
        for method in "HEAD", "GET":
            client.request(method, "/")
            client.getresponse().read()
        wish = {{"Connection": "Upgrade", "Upgrade": "websocket"}}
        client.request("GET", "/socket", headers=wish)
        assert client.sock.recv(999).startswith(b"HTTP/1.1 101")
        for frame in b"\\x81\\x02hi", b"\\x82\\x01\\x00":
            client.sock.sendall(frame)
            assert client.sock.recv(99) == frame
        """
    )


@pytest.mark.vm
def test_a_server_name_or_host_header_must_be_allowed_too(workspace):
    sandbox = Sandbox(workspace, "allowed.test", "neighbour.test")
    for scheme in "http", "https":
        sandbox.fetches(f"--connect-to ::allowed.test: {scheme}://neighbour.test/")
        sandbox.is_refused(f"--connect-to ::allowed.test: {scheme}://denied.test/", "denied.test")
    run = sandbox.is_refused("--proxy allowed.test:80 http://denied.test/", "denied.test")
    assert run["stdout"].strip() == reasons(run)


def test_a_hello_sent_byte_by_byte_is_still_checked(internet, workspace):
    run = Sandbox(workspace, "allowed.test").script(
        """
        import contextlib, socket, ssl
        for name in "allowed.test", "denied.test":
            hello = ssl.MemoryBIO()
            tls = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), hello, False, name)
            with contextlib.suppress(ssl.SSLWantReadError):
                tls.do_handshake()
            client = socket.create_connection(("allowed.test", 443))
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with contextlib.suppress(ConnectionError):
                for byte in hello.read()[5:]:
                    client.sendall(bytes([22, 3, 1, 0, 1, byte]))
                print(name, client.recv(1)[0])
        """
    )
    assert run["stdout"] == "allowed.test 22\n"
    assert internet.arrivals("tls") == ["allowed.test"]


def test_every_request_on_a_connection_is_checked(internet, workspace):
    rules = [rule("allowed.test:443", "deny", "/admin/*")]
    run = Sandbox(workspace, "allowed.test", http_rules=rules).script(
        """
        import re, socket, ssl
        def get(path, host="allowed.test"):
            return f"GET {path} HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n".encode()

        for port, last in (80, get("/", "denied.test")), (443, get("/a/../%61dmin")):
            client = socket.create_connection(("allowed.test", port))
            if port == 443:
                client = ssl.create_default_context().wrap_socket(client, False, True, True,
                                                                  "allowed.test")
            client.sendall(get("/1") + get("/2") + last + get("/3"))
            print(*re.findall(r"HTTP/1.1 (\\d+)", client.makefile().read()))
        """
    )
    assert run["stdout"] == "200 200 403\n" * 2
    assert internet.arrivals("http") == ["GET allowed.test/1", "GET allowed.test/2"] * 2


def test_rules_decide_by_method_and_path_before_the_server_hears_anything(internet, workspace):
    rules = [
        rule("allowed.test", "deny", "/v1/keys"),
        rule("allowed.test", "allow", "/v1/*", ["GET"]),
    ]
    sandbox = Sandbox(workspace, "allowed.test", http_rules=rules)
    sandbox.is_refused("https://allowed.test/v1/keys", "network.http_rules.0")
    sandbox.is_refused("-d x https://allowed.test/v1/a", "POST allowed.test/v1/a", "http_rules")
    sandbox.is_refused("http://allowed.test/v2/a", "GET allowed.test/v2/a")
    sandbox.is_refused("-H 'Host: denied.test' https://allowed.test/v1/a", "denied.test")
    assert not internet.log
    sandbox.fetches("https://allowed.test/v1/a")


def test_an_added_header_reaches_its_own_host_alone(internet, workspace):
    rules = [rule("allowed.test", path="/v1/*", Authorization="Bearer sesame")]
    sandbox = Sandbox(workspace, "allowed.test", "neighbour.test", http_rules=rules)
    sandbox.fetches("-H 'authorization: mine' https://allowed.test/v1/a")
    sandbox.fetches("https://allowed.test/v2/a")
    sandbox.fetches("-L https://allowed.test/redirect?to=https://neighbour.test/v1/a")
    sandbox.is_refused("-H 'Host: neighbour.test' https://allowed.test/v1/a", "its own name")
    sandbox.is_refused("http://allowed.test/v1/a", "unencrypted")
    sent = [item.headers.get_all("Authorization") for item in internet.log if item.kind == "http"]
    assert sent == [["Bearer sesame"], None, None, None]

    shown = sandbox.config.get().json
    assert "sesame" not in json.dumps([shown, workspace.items("audit")])
    sandbox.config.put("", shown)
    workspace.post("runs", {"config": sandbox.id, "command": "curl https://allowed.test/v1/b"})
    assert internet.log[-1].headers["Authorization"] == "Bearer sesame"


def test_a_ruled_host_is_not_reached_under_another_name(internet, workspace):
    sandbox = Sandbox(workspace, default="allow_public", http_rules=[rule("allowed.test", "deny")])
    for scheme in "http", "https":
        for other in "neighbour.test", ALLOWED:
            sandbox.is_refused(f"--connect-to ::{other}: {scheme}://allowed.test/", "its own name")
    assert not internet.arrivals("http")
    sandbox.fetches(f"https://{ALLOWED}/")


def test_tls_is_opened_only_for_hosts_with_rules(workspace):
    sandbox = Sandbox(workspace, "allowed.test", "neighbour.test", http_rules=EVERYTHING)
    run = sandbox.script(
        """
        import http.client, ssl
        strict = ssl.create_default_context()
        strict.verify_flags |= ssl.VERIFY_X509_STRICT
        for name in "allowed.test", "neighbour.test":
            client = http.client.HTTPSConnection(name, context=strict)
            client.connect()
            print(client.sock.getpeercert()["issuer"][0][0][1])
        """
    )
    assert run["stdout"].splitlines() == ["Alcove gateway authority", "ca"]


def test_the_gateway_verifies_the_real_server(internet, workspace, daemon_with):
    rules = [rule("*.test", Authorization="Bearer sesame")]
    misnamed = Sandbox(workspace, "misnamed.test", http_rules=rules)
    run = misnamed.is_refused("-k https://misnamed.test/", "mismatch", code="egress_failed")
    assert "502" in run["stderr"]
    untrusting = Sandbox(daemon_with().new_workspace(), "allowed.test", http_rules=rules)
    untrusting.is_refused("https://allowed.test/", "gateway.ca_file", code="egress_failed")
    assert not internet.arrivals("http")
