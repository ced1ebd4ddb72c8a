"""The API's conventions, and bad input at the level of HTTP."""

import contextlib
import socket

import pytest
from support import Client, Conversation, wait_for
from support.bad_input.raw_http import library_is_strict

pytestmark = pytest.mark.smoke

MEGABYTE = 1 << 20


def exchange(daemon, data):
    """Sends raw bytes, and reads until the daemon closes the connection."""
    with socket.create_connection(daemon.address, timeout=30) as connection:
        connection.sendall(data.encode())
        received = b""
        with contextlib.suppress(ConnectionResetError):
            while chunk := connection.recv(65536):
                received += chunk
        return received


def test_an_unknown_route_and_a_wrong_method_are_told_apart(workspace):
    workspace.get("nothing", expect="route_not_found")
    workspace.get("agents/a/b", expect="route_not_found")
    reply = workspace.post("agents/a", {}, expect="method_not_allowed")
    assert reply.headers["Allow"] == "GET, HEAD, PUT, PATCH, DELETE"


def test_head_gives_the_headers_of_get(workspace):
    got, head = workspace.get("features"), workspace.head("features")
    assert head.body == b""
    assert head.headers["ETag"] == got.headers["ETag"]
    assert int(head.headers["Content-Length"]) == len(got.body)


def test_no_reply_is_cached_or_sniffed(workspace):
    for reply in (workspace.get(), workspace.get("nothing", expect=404)):
        assert reply.headers["Cache-Control"] == "no-store"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"


def test_json_is_taken_however_it_is_labelled_or_saved(workspace):
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    body = '{"name":\r\n"a+b%20é"}\r\n'.encode()
    for data in (body, b"\xef\xbb\xbf" + body, iter([body[:-5], body[-5:]])):
        assert workspace.put("agents/a", data=data, headers=as_curl_sends_it)["name"] == "a+b%20é"
    assert workspace.put("agents/a")["name"] is None


@pytest.mark.parametrize(
    "data, cause",
    [
        (b'{"name": "hush', "premature end"),
        (b"name=hush", "not valid JSON"),
        (b'{"name": "a"} x', "end of file expected"),
        (b'{"name": "a", "name": "b"}', "duplicate"),
        (b'{"name": "\xff"}', "decode"),
        (b'{"name": "\\ud800"}', "invalid Unicode"),
        (b'{"na\\u0000me": 1}', "NUL"),
        (b'{"name": 1e999}', "overflow"),
        (b"[" * 100_000, "nested"),
        (b"null", "must be an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_is_refused_with_the_cause_and_not_quoted(workspace, data, cause):
    detail = workspace.put("agents/a", data=data, expect=400)["detail"]
    assert cause in detail
    assert "hush" not in detail


def test_a_body_may_have_a_megabyte_and_no_more(workspace):
    workspace.put("agents/a", data=b"{}".ljust(MEGABYTE))
    workspace.put("agents/a", data=b"{}".ljust(MEGABYTE + 1), expect="too_large")
    workspace.put("agents/a", data=iter([b" " * MEGABYTE] * 20), expect="too_large")


def test_a_route_that_needs_no_key_parses_no_large_body(daemon):
    stranger = daemon.admin.using(None)
    stranger.get("/healthz", {})
    stranger.get("/healthz", [{}] * 2000, expect="too_large")


def test_a_compressed_body_is_refused(workspace):
    problem = workspace.put("agents/a", {}, headers={"Content-Encoding": "gzip"}, expect=400)
    assert problem["field"] == "Content-Encoding"


@pytest.mark.parametrize(
    "query, field",
    [
        ("limt=1", "limt"),
        ("limit=1&limit=2", "limit"),
        ("limit", "limit"),
        ("user=%", "user"),
        ("user=%00", "user"),
        ("%FF=1", "query"),
        ("since=yesterday", "since"),
    ],
)
def test_a_bad_query_is_refused_by_name(workspace, query, field):
    assert workspace.get(f"audit?{query}", expect=400)["field"] == field


def test_a_query_is_decoded_once(workspace):
    assert workspace.get("dry-run?&user=a+b%2Bc%2520%26&")["user"] == "a b+c%20&"


@pytest.mark.parametrize(
    "headers",
    [
        "Content-Length: 5\r\nTransfer-Encoding: chunked",
        "Content-Length: 5\r\nContent-Length: 0",
        "Transfer-Encoding: gzip",
        "Content-Length: -5",
        "Content-Length: 5\r\nAlcove-User: ann\r\nalcove-user: bob",
    ],
)
def test_an_ambiguous_request_is_refused_and_ends_its_connection(daemon, headers):
    second = "GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
    first = "GET /healthz HTTP/1.1\r\nHost: x\r\n{}\r\n\r\n{}"
    assert exchange(daemon, first.format("Content-Length: 2", "{}") + second).count(b" 200 ") == 2
    received = exchange(daemon, first.format(headers, "0\r\n\r\n") + second)
    assert received.startswith(b"HTTP/1.1 400 ")
    assert b" 200 " not in received


def head_for(workspace, line, target="dry-run"):
    return (
        f"GET {workspace.base}/{target} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n"
        f"Authorization: Bearer {workspace.key}\r\n{line}\r\n\r\n"
    )


@pytest.mark.vm
@pytest.mark.parametrize(
    "line",
    [
        "Alcove-User: ann",
        "Alcove-User:ann",
        "alcove-user:\tann \t",
        "Empty:\r\nBlank: \r\nAlcove-User: ann",
        "Cookie: a=b;c; =d\r\nAlcove-User: ann",
        f"Long: {'a' * 30_000}\r\nAlcove-User: ann",
    ],
    ids=lambda line: line[:20],
)
def test_a_header_is_read_however_a_client_writes_it(workspace, line):
    assert b'"user":"ann"' in exchange(workspace.daemon, head_for(workspace, line))


@pytest.mark.vm
@pytest.mark.parametrize(
    "line, target",
    [
        ("Alcove-User: ann\r\n bob", "dry-run"),
        ("Alcove-User: ann\n\tbob", "dry-run"),
        ("Alcove-User: ann\n bob\nA:\nB:\nC:", "dry-run"),
        ("Alcove-User: ann\0bob", "dry-run"),
        ("Alcove-User: ann\0", "dry-run"),
        ("Alcove-User : ann", "dry-run"),
        ("X: a\rAlcove-User: ann", "dry-run"),
        ("\0\r\nAlcove-User: ann", "dry-run"),
        ("Alcove-User: ann", "dry-run\0/more"),
        ("X: a", "dry-run?channel=web\0&user=ann"),
    ],
)
def test_a_head_is_taken_whole_or_not_at_all(workspace, line, target):
    second = "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
    first = head_for(workspace, line, target).replace("Connection: close\r\n", "")
    received = exchange(workspace.daemon, first + second)
    if "\0" in target and library_is_strict():
        assert received == b""
    else:
        assert received.startswith(b"HTTP/1.1 400 ") and b" 200 " not in received


def test_more_blanks_before_a_value_are_refused_only_where_they_could_be_a_nul(workspace):
    received = exchange(workspace.daemon, head_for(workspace, "Alcove-User:  \tann"))
    assert (b'"user":"ann"' if library_is_strict() else b"more than one blank before") in received


def test_headers_have_a_limit(daemon):
    request = "GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\nX: {}\r\n\r\n"
    assert exchange(daemon, request.format("x" * 30_000)).startswith(b"HTTP/1.1 200 ")
    assert exchange(daemon, request.format("x" * 70_000)).startswith(b"HTTP/1.1 431 ")


def test_a_refusal_keeps_the_connection_alive(workspace):
    refused = "PUT /v1/settings HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}"
    last = "GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
    received = exchange(workspace.daemon, refused * 2 + last)
    assert (received.count(b"HTTP/1.1 401 "), received.count(b"HTTP/1.1 200 ")) == (2, 1)


def test_silent_clients_are_dropped_and_free_their_places(new_daemon):
    daemon = new_daemon("[http]\nmax_connections = 2\nidle_timeout_s = 1")
    for silent in [socket.create_connection(daemon.address, timeout=30) for _ in range(3)]:
        with silent:
            assert silent.recv(1) == b""

    def answers():
        with contextlib.suppress(ConnectionError):
            return Client(daemon).get("/healthz")

    wait_for(answers)


def test_a_run_may_take_longer_than_a_client_may_be_silent(new_daemon):
    daemon = new_daemon("pool_size = 0\nhttp.idle_timeout_s = 1")
    assert Conversation(daemon.new_workspace()).sh("sleep 2; echo late") == "late\n"
