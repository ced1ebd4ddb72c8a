"""Repeated wrong credentials are slowed, and refused sign-ins are audited."""

import concurrent.futures
import contextlib
import time

import pytest
from support import Client, Conversation, run_alcove, wait_for
from support.metrics import scrape

WRONG = "alcove_" + "0" * 64
PAGE = {"Alcove-Page": "1"}
LONGEST_S = 3


def coming_from(client, chain):
    other = client.using(client.key)
    other.headers = {"X-Forwarded-For": chain}
    return other


def seconds_of_refusal(client):
    began = time.monotonic()
    client.using(WRONG).get("/v1/session", expect="invalid_key")
    return time.monotonic() - began


def slowed(daemon):
    lines = [line for line in daemon.log.splitlines() if "are now slowed" in line]
    return [line.split(" warn ")[1].split()[0] for line in lines]


def test_a_guesser_is_slowed_and_a_good_key_from_its_address_is_not(new_daemon):
    daemon = new_daemon("pool_size = 0\nhttp.free_failures = 5")
    for _ in range(5):
        seconds_of_refusal(daemon.admin)
    assert slowed(daemon) == []

    with concurrent.futures.ThreadPoolExecutor(50) as pool:
        # No proxy is trusted, so the address that each claims is not believed.
        guessers = [coming_from(daemon.admin, f"192.0.2.{number}") for number in range(50)]
        guesses = [pool.submit(seconds_of_refusal, guesser) for guesser in guessers]
        wait_for(lambda: scrape(daemon)["http_wrong_credentials_total"] == 55)
        last = pool.submit(seconds_of_refusal, daemon.admin)
        daemon.admin.get("/v1/session")
        Client(daemon).post("/v1/session", {"key": daemon.admin.key}, headers=PAGE)
        assert not last.done()
    assert max(guess.result() for guess in guesses) >= LONGEST_S
    assert slowed(daemon) == ["127.0.0.1"]


def test_every_kind_of_credential_counts_and_other_mistakes_do_not(new_daemon):
    daemon = new_daemon("pool_size = 0")
    stranger, token = Client(daemon), "0" * 32
    chat = Conversation(daemon.new_workspace())
    chat.put("", {})
    stranger.get("/v1/session", expect="key_required")
    stranger.get("/nothing", expect=404)
    chat.delete(f"links/{token}", expect="link_not_found")
    assert scrape(daemon)["http_wrong_credentials_total"] == 0

    handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    handshake["Sec-WebSocket-Key"] = "A" * 22 + "=="
    guesses = [
        ("GET", "/v1/session", {"Authorization": f"Bearer {WRONG}"}, "invalid_key"),
        ("GET", "/v1/session", {"Authorization": "Bearer session_0"}, "session_ended"),
        ("GET", "/v1/session", {"Cookie": "alcove_session=session_0"}, "session_ended"),
        ("GET", f"/v1/links/{token}", {}, "link_not_found"),
        ("GET", f"/v1/terminals/{token}", handshake, "ticket_not_found"),
        ("GET", "/healthz", {"Host": f"80-{token}.localhost"}, "preview_not_found"),
        ("GET", "/v2/sandboxes", {"X-API-Key": WRONG}, 401),
        ("GET", "/files?path=a&signature=v1_0", {}, 401),
    ]
    for method, path, headers, code in guesses:
        with stranger.begin(method, path, headers, None) as connection:
            response = connection.getresponse()
            assert response.status == code or code in response.read().decode(), path
    stranger.post("/v1/session", {"key": WRONG}, headers=PAGE, expect="invalid_key")
    stranger.post("/v1/session", {"link": "session_0"}, headers=PAGE, expect="invalid_link")
    assert scrape(daemon)["http_wrong_credentials_total"] == len(guesses) + 2


def test_behind_proxies_each_client_has_its_own_count_and_cannot_choose_its_address(new_daemon):
    daemon = new_daemon(
        "pool_size = 0\n[http]\nfree_failures = 0\ntrusted_proxies = 127.0.0.1, 203.0.113.0/24"
    )
    for chain, address in {
        "192.0.2.1": "192.0.2.1",
        "192.0.2.99, 192.0.2.2,203.0.113.7": "192.0.2.2",
        "203.0.113.8, 192.0.2.3:4711": "192.0.2.3",
        "[2001:db8::1]:4711": "2001:db8::1",
        "2001:db8:0:1::1": "2001:db8:0:1::1",
        "192.0.2.99, unknown": "127.0.0.1",
    }.items():
        seconds_of_refusal(coming_from(daemon.admin, chain))
        assert slowed(daemon)[-1] == address

    for _ in range(3):
        seconds_of_refusal(coming_from(daemon.admin, "2001:db8:0:2::1"))
    assert seconds_of_refusal(coming_from(daemon.admin, "2001:db8:0:2::2")) >= 0.2
    assert "2001:db8:0:2::2" not in slowed(daemon)


def test_more_addresses_than_are_remembered_do_not_clear_a_guessers_name(new_daemon):
    daemon = new_daemon("pool_size = 0\n[http]\nfree_failures = 1\ntrusted_proxies = 127.0.0.1")
    guesser = coming_from(daemon.admin.using(WRONG), "192.0.2.1")
    with contextlib.ExitStack() as stack:
        for _ in range(31):
            stack.enter_context(guesser.begin("GET", "/v1/session", {}, None))
        wait_for(lambda: scrape(daemon)["http_wrong_credentials_total"] == 31)
    guess = b"HEAD /v1/session HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer no\r\n"
    guess += b"X-Forwarded-For: 2001:db8:%x:%x::1\r\n\r\n"
    with daemon.connect() as connection, connection.makefile("rb") as replies:
        for batch in range(42):
            connection.sendall(b"".join(guess % (batch, number) for number in range(100)))
            for _ in range(100):
                assert b" 401 " in next(line for line in replies if line.startswith(b"HTTP/"))
    assert seconds_of_refusal(guesser) >= 1


@pytest.mark.parametrize("proxy", ["nginx", "10.0.0.0/33", "::1/", "10.0.0.0/-8", "::/129"])
def test_a_proxy_must_be_an_address_or_a_range(tmp_path, proxy):
    (tmp_path / "conf").write_text(f"[http]\ntrusted_proxies = ::1, fd00::/8, {proxy}")
    checked = run_alcove("check-config", "--config", tmp_path / "conf")
    assert checked.returncode == 1 and "must be an address or a range" in checked.stderr


def test_refused_sign_ins_are_audited_without_the_guess_and_only_so_many(new_daemon):
    daemon = new_daemon("pool_size = 0")
    stranger = Client(daemon)
    backend = daemon.new_workspace().as_role("backend").key
    stranger.post("/v1/session", {"link": "session_0"}, headers=PAGE, expect="invalid_link")
    stranger.post("/v1/session", {"key": backend}, headers=PAGE, expect="forbidden")
    for _ in range(100):
        stranger.post("/v1/session", {"key": WRONG}, headers=PAGE, expect="invalid_key")
    stranger.post("/v1/session", {"key": daemon.admin.key}, headers=PAGE)

    records = daemon.admin.items("/v1/audit", action="session.sign_in")
    records.sort(key=lambda record: record["id"])
    assert [record["outcome"] for record in records] == ["refused"] * 30 + ["succeeded"]
    assert [r["refusal"] for r in records[:3]] == ["invalid_link", "forbidden", "invalid_key"]
    assert records[0]["changes"] == {"by": "link", "address": "127.0.0.1", "unrecorded_before": 0}
    assert WRONG not in str(records) and backend not in str(records)
