"""Pulling a link into /workspace/uploads."""

import concurrent.futures
import hashlib
import shutil
import subprocess
import unittest.mock

import pytest
from support import Conversation, quote, wait_for
from support.net.egress import Sandbox, rule
from support.net.internet import ALLOWED_V6, DENIED, PRIVATE, SERVER
from support.net.sites import noise

pytestmark = [pytest.mark.usefixtures("internet"), pytest.mark.threads]


@pytest.fixture
def sandbox(workspace):
    return Sandbox(workspace, default="none")


def pull(sandbox, url, expect=201, **body):
    return sandbox.post("attachments", {"url": url} | body, expect=expect)


def test_a_link_becomes_an_attachment_whatever_the_sandbox_may_reach(sandbox):
    pulled = pull(sandbox, "https://allowed.test/redirect?to=/noise/data.bin%3Fsize=3000000")
    assert (pulled["name"], pulled["size"]) == ("data.bin", 3000000)
    run = sandbox.run(f"sha256sum <{pulled['path']}")
    assert run["stdout"].startswith(hashlib.sha256(noise(3000000)).hexdigest())


def test_a_pulled_file_opens_by_the_name_that_one_would_type(sandbox):
    pull(sandbox, "http://allowed.test/Ma%CC%88rz%C2%A01.csv")
    assert sandbox.run("test -f 'uploads/M\u00e4rz 1.csv'")["exit_code"] == 0


def test_a_fragment_does_not_spoil_a_relative_redirect(internet, sandbox):
    def redirect(request):
        request.reply(b"", 200 if "csv" in request.path else 302, {"Location": "f.csv"})

    with unittest.mock.patch.dict(internet.site.published, {"app.allowed.test": redirect}):
        assert pull(sandbox, "http://app.allowed.test/d/x#/view")["name"] == "f.csv"


def test_the_name_comes_from_the_request_the_server_or_the_link(sandbox):
    suggestion = quote("attachment; filename*=UTF-8''%E5%A0%B1%E5%91%8A.csv")
    assert pull(sandbox, f"http://allowed.test/named?as={suggestion}")["name"] == "報告.csv"
    assert pull(sandbox, " HTTPS://Bücher.test/Q3 übersicht.txt\n")["name"] == "Q3 übersicht.txt"
    assert pull(sandbox, f"http://[{ALLOWED_V6}]/a%20b.txt#top")["name"] == "a b.txt"
    assert pull(sandbox, "http://allowed.test/", name="mine.txt")["name"] == "mine.txt"
    pull(sandbox, "http://allowed.test/mine.txt", expect=200)
    clash = {"headers": {"If-None-Match": "*"}, "expect": "already_exists"}
    sandbox.post("attachments", {"url": "http://allowed.test/mine.txt"}, **clash)


def test_only_public_addresses_are_pulled_from_even_after_a_redirect(internet, daemon, sandbox):
    places = "private.test", PRIVATE, "0xa.9.0.10", "loopback.test", f"{SERVER}:{daemon.address[1]}"
    for place in places:
        for url in f"http://{place}/", f"http://allowed.test/redirect?to=http://{place}/":
            pull(sandbox, url, expect="egress_denied")
    assert f"{PRIVATE}:80" not in internet.arrivals("tcp")
    assert not sandbox.items("attachments")
    pull(sandbox, "http://allowed.test/redirect?to=http://neighbour.test/")


def test_the_company_sets_the_policy(internet, daemon_with):
    daemon = daemon_with()
    sandbox = Sandbox(daemon.new_workspace(), default="none")
    policy = {"default": "deny", "allow": ["private.test", "both.test"], "deny": [DENIED]}
    daemon.admin.patch("/v1/settings", {"pull_network": policy})
    pull(sandbox, "http://private.test/a")
    pull(sandbox, "http://both.test/b")
    refusal = pull(sandbox, "http://both.test/redirect?to=//denied.test/", "egress_denied")
    assert "pull_network.allow" in refusal["detail"]


def test_only_the_bundle_of_roots_is_trusted_and_not_the_folder_beside_it(internet, new_daemon):
    folder = internet.directory / "roots"
    folder.mkdir()
    shutil.copy(internet.ca_file, folder)
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", folder)
    subprocess.run(["openssl", "rehash", folder], check=True, capture_output=True)
    folder.chmod(0o755)
    mounted = ["sh", "-ec", 'mount --bind "$0" /etc/ssl/certs; exec "$@"', folder]
    for bundle, outcome in ("ca.pem", 201), ("ca-certificates.crt", "egress_failed"):
        daemon = new_daemon("pool_size = 0", start=False)
        chosen = f"SSL_CERT_FILE=/etc/ssl/certs/{bundle}"
        daemon.wrapper = [*internet.wrapper, *mounted, "env", chosen]
        pull(Conversation(daemon.start().new_workspace()), "https://allowed.test/a", outcome)


def test_http_rules_are_applied_anew_at_each_redirect(internet, daemon_with):
    daemon = daemon_with()
    sandbox = Sandbox(daemon.new_workspace(), default="none")
    rules = [rule("allowed.test", "deny", "/keys"), rule("allowed.test:80", Authorization="sesame")]
    daemon.admin.patch("/v1/settings", {"pull_network": {"http_rules": rules}})
    pull(sandbox, "http://allowed.test/redirect?to=http://neighbour.test/a")
    refusal = pull(sandbox, "http://allowed.test/redirect?to=/keys", "egress_denied")
    assert "pull_network.http_rules.0" in refusal["detail"]
    sent = [item.headers["Authorization"] for item in internet.log if item.kind == "http"]
    assert sent == ["sesame", None, "sesame"]


@pytest.mark.parametrize(
    "url, code, words",
    [
        ("file:///etc/hostname", "invalid_field", "http or https"),
        ("allowed.test", "invalid_field", "http or https"),
        ("http://allowed.test/redirect?to=file:///etc/hostname", "egress_failed", "http or https"),
        ("http://allowed.test/redirect", "egress_failed", "more than 10 times"),
        ("http://allowed.test/missing", "egress_failed", "404"),
        ("http://allowed.test/cut", "egress_failed", "partial"),
        ("https://misnamed.test/", "egress_failed", "certificate"),
        ("http://unknown.test/", "egress_failed", "unknown"),
        ("http://allowed.test/noise?size=21000000", "too_large", "limit"),
        ("http://allowed.test/noise?size=21000000&chunked=1", "too_large", "limit"),
    ],
)
def test_a_pull_that_fails_says_why_and_leaves_nothing(sandbox, url, code, words):
    assert words in pull(sandbox, url, expect=code)["detail"]
    assert not sandbox.items("attachments")


def test_a_protected_turn_stops_pulls_until_it_ends(internet, sandbox):
    with concurrent.futures.ThreadPoolExecutor() as threads:
        stalled = threads.submit(pull, sandbox, "http://allowed.test/stalled", "egress_denied")
        wait_for(lambda: internet.arrivals("http"), "the pull to begin")
        sandbox.put("turns/reading", {"protected": True})
        assert "protected" in stalled.result()["detail"]
    internet.log.clear()
    pull(sandbox, "http://allowed.test/a", expect="egress_denied")
    assert not internet.log
    sandbox.post("turns/reading/end")
    pull(sandbox, "http://allowed.test/a")
