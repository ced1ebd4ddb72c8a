"""A company's upstream proxy."""

import base64
import urllib.parse

import pytest
from support.net.egress import Sandbox, rule
from support.net.internet import ALLOWED, PRIVATE, PROXY
from support.net.sites import ECHO_PORT, PROXY_LOGIN, PROXY_PORT, UNREACHABLE

pytestmark = pytest.mark.usefixtures("internet")

URL = f"http://{PROXY_LOGIN}@{PROXY}:{PROXY_PORT}"


def test_the_proxy_is_given_the_address_that_was_checked(internet, daemon_with):
    daemon = daemon_with(proxy=URL, proxy_bypass=["*.private.test"], ca_file=str(internet.ca_file))
    sandbox = Sandbox(daemon.new_workspace(), "mirror.private.test", default="allow_public")
    sandbox.fetches("https://allowed.test/")
    sandbox.fetches("https://mirror.private.test/")
    sandbox.is_refused("https://private.test/", "private address")
    sandbox.is_refused("https://proxied.test/", "gateway.proxy_resolves", code="egress_failed")
    sandbox.is_refused("allowed.test:9", "403", code="egress_failed")
    assert sandbox.run(f"head -c3 </dev/tcp/allowed.test/{ECHO_PORT}")["stdout"] == "220"
    sandbox.post("attachments", {"url": "https://allowed.test/a.txt"})

    ports = 443, 9, ECHO_PORT, 443
    assert internet.arrivals("proxy") == [f"CONNECT {ALLOWED}:{port}" for port in ports]
    assert internet.arrivals("tcp").count(f"{PRIVATE}:443") == 1


def test_a_proxy_can_be_trusted_to_resolve_names(internet, daemon_with):
    daemon = daemon_with(proxy=URL, proxy_resolves=True, ca_file=str(internet.ca_file))
    rules = [rule("api.proxied.test", Authorization="Bearer sesame")]
    sandbox = Sandbox(daemon.new_workspace(), "proxied.test", "*.proxied.test", http_rules=rules)
    for url in "https://proxied.test/", "https://api.proxied.test/", "http://proxied.test/a":
        sandbox.fetches(url)
    sandbox.is_refused("https://denied.test/", "denied.test")
    for url in "https://proxied.test/b", "http://proxied.test/c":
        sandbox.post("attachments", {"url": url})

    assert internet.arrivals("proxy") == [
        "CONNECT proxied.test:443",
        "CONNECT api.proxied.test:443",
        "GET http://proxied.test/a",
        "CONNECT proxied.test:443",
        "GET http://proxied.test/c",
    ]
    assert not internet.arrivals("dns")
    sent = [item.headers for item in internet.log if item.kind == "http"]
    assert not any("Proxy-Authorization" in headers for headers in sent)


def test_the_proxy_is_asked_for_the_next_address_if_one_is_down(internet, daemon_with):
    sandbox = Sandbox(daemon_with(proxy=URL).new_workspace(), "half-down.test")
    sandbox.fetches("http://half-down.test/")
    assert internet.arrivals("proxy") == [f"CONNECT {UNREACHABLE}:80", f"CONNECT {ALLOWED}:80"]


def test_an_error_page_does_not_show_the_proxy_s_login(daemon_with):
    sandbox = Sandbox(daemon_with(proxy=URL, proxy_resolves=True).new_workspace(), "proxied.test")
    page = urllib.parse.unquote(sandbox.curl("http://proxied.test/broken")["stdout"])
    login = base64.b64encode(urllib.parse.unquote(PROXY_LOGIN).encode()).decode().rstrip("=")
    assert f"Proxy-Authorization: Basic {'*' * len(login)}" in page and login not in page
