"""Where a sandbox can and cannot connect."""

import pytest
from support import wait_for
from support.net.egress import Sandbox, reasons
from support.net.internet import ALLOWED, ALLOWED_V6, DENIED, DENIED_V6, PRIVATE, ROUTER, SERVER
from support.net.sites import ECHO_PORT

pytestmark = [pytest.mark.usefixtures("internet"), pytest.mark.smoke, pytest.mark.threads]


def test_by_default_only_the_package_index_has_an_address(internet, workspace):
    names = "pypi.org files.pythonhosted.org allowed.test"
    line = f"for name in {names}; do getent ahostsv4 $name >/dev/null && echo $name; done"
    workspace.put("configs/plain", {})
    for config in "plain", "system-default":
        run = workspace.post("runs", {"config": config, "command": line})
        assert run["stdout"].split() == names.split()[:2]
        assert "allowed.test" in reasons(run)
    assert not internet.log


def test_none_closes_even_the_allow_list(internet, workspace):
    Sandbox(workspace, "allowed.test", default="none").is_refused("allowed.test", "network.default")
    assert not internet.log
    Sandbox(workspace, "allowed.test").fetches("allowed.test")


@pytest.mark.vm
def test_addresses_and_ranges_of_both_families(workspace):
    sandbox = Sandbox(workspace, "203.0.113.0/28:80", f"{ALLOWED_V6}/127", "v6.test")
    for host in ALLOWED, f"[{ALLOWED_V6}]", f"[::ffff:{ALLOWED}]", "v6.test":
        sandbox.fetches(f"http://{host}/")
    sandbox.is_refused(f"https://{ALLOWED}/", f'"{ALLOWED}:443"')
    sandbox.is_refused(DENIED, f'"{DENIED}:80"')
    sandbox.is_refused(f"http://[{DENIED_V6}]/", f'"[{DENIED_V6}]:80"')


def test_an_allowed_name_does_not_allow_its_address(workspace):
    sandbox = Sandbox(workspace, "https://Bücher.test./")
    sandbox.fetches("XN--BCHER-KVA.test.")
    sandbox.is_refused(f"-H 'Host: xn--bcher-kva.test' {ALLOWED}", ALLOWED)


def test_allow_public_reaches_no_private_address(internet, workspace):
    sandbox = Sandbox(workspace, default="allow_public")
    for host in "allowed.test", ALLOWED:
        sandbox.fetches(host)
    for host in "private.test", PRIVATE:
        sandbox.is_refused(host, host, "private address")
    assert f"{PRIVATE}:80" not in internet.arrivals("tcp")


def test_a_wildcard_reaches_private_addresses_only_when_told_to(workspace):
    sandbox = Sandbox(workspace, "*.allowed.test", "*.private.test", "mirror.private.test")
    sandbox.fetches("a.b.allowed.test")
    sandbox.fetches("mirror.private.test")
    sandbox.is_refused("allowed.test", '"allowed.test"')
    sandbox.is_refused("db.private.test", "network.wildcards_reach_private")
    Sandbox(workspace, "*.private.test", wildcards_reach_private=True).fetches("db.private.test")


def test_a_denied_range_wins_after_a_name_is_resolved(workspace):
    sandbox = Sandbox(workspace, "both.test", "private.test", DENIED, deny=[DENIED, "10.0.0.0/8"])
    sandbox.fetches("both.test")
    for host in "private.test", DENIED:
        sandbox.is_refused(host, host, "network.deny")


def test_a_denied_entry_may_have_a_port_and_holds_for_each_spelling(workspace):
    deny = [f"{ALLOWED}:443", "[2001:db8:1::/64]:443"]
    sandbox = Sandbox(workspace, default="allow_public", deny=deny)
    for host in "allowed.test", f"[::ffff:{ALLOWED}]", "v6.test", f"[{ALLOWED_V6}]":
        sandbox.fetches(f"http://{host}/")
        sandbox.is_refused(f"https://{host}/", "network.deny")


def test_the_server_needs_its_exact_address_and_the_daemon_is_never_reached(
    internet, daemon, workspace
):
    internet.serve_tcp(8080, internet.site.handlers[80])
    names = "server.test", "loopback.test"
    wide = Sandbox(workspace, *names, "192.0.2.0/24", default="allow_public")
    for host in *names, SERVER:
        wide.is_refused(f"{host}:8080", "server's own address")
    assert not internet.arrivals("tcp")

    exact = Sandbox(workspace, *names, SERVER, "127.0.0.1")
    for host in *names, SERVER:
        exact.fetches(f"{host}:8080")
        exact.is_refused(f"{host}:{daemon.address[1]}/healthz", "Alcove's own port")


@pytest.mark.vm
def test_no_datagram_leaves_and_the_sandbox_keeps_its_own_loopback(internet, workspace):
    Sandbox(workspace, ALLOWED, ALLOWED_V6, ROUTER).script(
        f"""
        import errno, socket
        from socket import AF_INET, AF_INET6, SOCK_DGRAM, SOCK_RAW, SOL_SOCKET

        def fails(action):
            try:
                action()
            except OSError as error:
                return errno.errorcode[error.errno]

        places = ("{ALLOWED}", 123), ("{ROUTER}", 53), ("{ALLOWED_V6}", 123)
        for place in places:
            udp = socket.socket(AF_INET6 if ":" in place[0] else AF_INET, SOCK_DGRAM)
            assert fails(lambda: udp.sendto(b"x", place)) == "EPERM"
        for kind in SOCK_DGRAM, SOCK_RAW:
            assert fails(lambda: socket.socket(AF_INET, kind, socket.IPPROTO_ICMP))

        for kind in socket.SOCK_STREAM, SOCK_DGRAM:
            rival = socket.socket(AF_INET, kind)
            rival.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, 1)
            rival.setsockopt(SOL_SOCKET, socket.SO_REUSEPORT, 1)
            assert fails(lambda: rival.bind(("127.0.0.53", 53))) == "EADDRINUSE"

        outer = socket.create_connection(("{ALLOWED}", {ECHO_PORT}))
        assert outer.recv(3) == b"220"
        own = socket.create_server(("::", {ECHO_PORT}), family=AF_INET6, dualstack_ipv6=True)
        assert socket.create_connection(("{ALLOWED}", {ECHO_PORT})).recv(3) == b"220"
        for name in "127.0.0.1", "127.8.8.8", "::1", "app.localhost", socket.gethostname():
            client = socket.create_connection((name, {ECHO_PORT}))
            own.accept()[0].sendall(b"own")
            assert client.recv(3) == b"own"
        """
    )
    assert {arrival.kind for arrival in internet.log} == {"tcp"}


def test_the_stub_answers_over_tcp_too_and_asks_nobody(internet, workspace):
    run = Sandbox(workspace, "allowed.test").run(
        "export RES_OPTIONS=use-vc; getent ahostsv4 allowed.test && ! getent hosts x.denied.test"
    )
    assert run["exit_code"] == 0 and run["stdout"].startswith("198.18.0.1 "), run
    assert "x.denied.test" in reasons(run)
    assert not internet.log


def test_only_a_listed_name_is_completed_by_the_server_s_search_list(internet, daemon_with):
    workspace = daemon_with().new_workspace()
    settings = internet.directory / "resolv.conf"
    usual = settings.read_text()
    settings.write_text(f"{usual}search allowed.test\n")
    try:
        wild = Sandbox(workspace, "*.unknown.test")
        wild.is_refused("chosen.unknown.test", "address is unknown", code="egress_failed")
        wild.post("attachments", {"url": "http://chosen.unknown.test/"}, expect="egress_failed")
        assert set(internet.arrivals("dns")) == {"chosen.unknown.test"}
        Sandbox(workspace, "mirror").fetches("mirror")
    finally:
        settings.write_text(usual)


def test_an_allowed_host_that_cannot_be_reached_is_told_apart(workspace):
    sandbox = Sandbox(workspace, "allowed.test", "unknown.test")
    sandbox.is_refused("allowed.test:9", "Connection refused", code="egress_failed")
    sandbox.is_refused("unknown.test", "address is unknown", code="egress_failed")


def test_a_run_gets_its_own_notices_once_each(workspace):
    sandbox = Sandbox(workspace, "allowed.test")
    run = sandbox.run(f"curl denied.test; curl denied.test; echo x >/dev/tcp/{DENIED}/80")
    assert [notice["code"] for notice in run["notices"]].count("egress_denied") == 2, run
    sandbox.fetches("allowed.test")


def test_a_run_is_told_when_it_had_more_refusals_than_are_kept(workspace):
    sandbox = Sandbox(workspace, "allowed.test")
    for count, more in (20, 1), (16, 0):
        run = sandbox.run(f"for n in $(seq {count}); do curl -s denied-$n.test; done")
        codes = [notice["code"] for notice in run["notices"]]
        assert (codes.count("egress_denied"), codes.count("more_notices")) == (16, more), run


def test_slow_lookups_hold_up_no_other_sandbox(internet, workspace):
    code = (
        "import socket, time\n"
        "held = [socket.create_connection((f'n{i}.slow.test', 80)) for i in range(100)]\n"
        "time.sleep(600)"
    )
    slow = Sandbox(workspace, "*.slow.test")
    slow.post("runs", {"language": "python", "code": code, "background": True})
    wait_for(lambda: len(set(internet.arrivals("dns"))) >= 4, "the slow lookups")
    Sandbox(workspace, "allowed.test").fetches("allowed.test")
    assert len({name for name in internet.arrivals("dns") if "slow" in name}) == 4
    slow.delete()


def test_a_sandbox_s_connections_are_capped(workspace):
    run = Sandbox(workspace, "allowed.test").script(
        f"""
        import socket

        def connect():
            try:
                client = socket.create_connection(("allowed.test", {ECHO_PORT}))
                return client.recv(99) and client
            except ConnectionError:
                return None

        held = [connect() for _ in range(260)]
        assert sum(map(bool, held)) == 256
        held[0].shutdown(socket.SHUT_WR)
        held[0].makefile().read()
        assert connect()
        """
    )
    assert "256 open at once" in reasons(run)


def test_the_system_default_s_refusals_name_its_own_setting(workspace):
    workspace.patch("", {"system_default_network": {"allow": ["allowed.test"]}})
    body = {"config": "system-default", "command": "curl -s allowed.test denied.test"}
    run = workspace.post("runs", body)
    assert run["stdout"] == "hello from allowed.test"
    assert "system_default_network.allow" in reasons(run)
