"""The headers that hold a preview's page to its network policy. tests/ui has them in a browser."""

import pytest
from support import Conversation
from support.clients.previews import serve_site
from support.net.egress import Sandbox, rule

LIBRARY = "https://cdn.jsdelivr.net"


@pytest.fixture(scope="module")
def chat(shared_daemon):
    made = Sandbox(shared_daemon.new_workspace(), "allowed.test", "*.wild.test:8443")
    made.site, made.api = serve_site(made), serve_site(made, 8001)
    yield made
    made.delete()


def directives(preview):
    policy = preview.get().headers["Content-Security-Policy"] or ""
    return {name: sources for name, *sources in map(str.split, filter(None, policy.split(";")))}


def hosts(preview):
    """Those that a page may send a form to."""
    sources = directives(preview)["form-action"]
    return [source.removeprefix("http://") for source in sources if source.startswith("http://")]


def with_headers(preview, *lines, status=200):
    head = "".join(f"{line}\r\n" for line in lines)
    return preview.answering(f"HTTP/1.1 {status} X\r\n{head}Content-Length: 0\r\n\r\n".encode())


def test_by_default_a_page_reaches_only_libraries_and_learns_no_other_port(conversation):
    site, other = serve_site(conversation), serve_site(conversation, 8001)
    policy = directives(site)
    assert {name for name in policy if LIBRARY in policy[name]} == {
        "script-src",
        "style-src",
        "font-src",
    }
    assert hosts(site) == [] and "allow-popups" not in policy["sandbox"]
    assert other.host.split(".")[0].split("-")[1] not in str(site.get().headers)


def test_the_hosts_are_those_that_take_any_request_and_follow_a_change(workspace):
    allow = ["a.test", "*.b.test:443", "203.0.113.9", "203.0.113.16/28", "2001:db8::1", "pypi.org"]
    allow += ["ruled.test", "*.c.test", "signed.test", "203.0.113.8", "*.pythonhosted.org"]
    rules = [rule("ruled.test:443", "allow", methods=["GET"]), rule("x.c.test", "deny")]
    rules += [rule("signed.test", Authorization="sesame")]
    chat = Conversation(workspace)
    network = {"allow": allow, "deny": ["203.0.113.8"]}
    workspace.put("configs/c", {"network": network | {"http_rules": rules}})
    chat.put("", {"config": "c"})
    site = serve_site(chat)
    assert hosts(site) == ["a.test:*", "*.b.test:443", "203.0.113.9:*", "signed.test:*"]

    workspace.patch("configs/c", {"network": {"default": "none"}})
    assert hosts(site) == []
    workspace.patch("configs/c", {"network": {"default": "allow_public"}})
    assert directives(site) == {}
    assert with_headers(site, "Location: https://any.test/", status=302).status == 302
    assert site.get(**{"Service-Worker": "script"}).status == 200
    assert site.get(Accept="text/html").headers["Cache-Control"] == "no-store"
    assert site.get().headers["Cache-Control"] == "no-cache"


@pytest.mark.parametrize("length, least", [(10, 100), (240, 5)])
def test_the_longest_policy_leaves_room_for_the_servers_own_headers(workspace, length, least):
    parent = ".".join(["a" * 9] * (length // 10))
    site = serve_site(Sandbox(workspace, *(f"h{number}.{parent}" for number in range(1000))))
    assert least <= len(hosts(site)) <= 100
    assert with_headers(site, f"X-Long: {'a' * 31000}").status == 200


def test_a_redirect_passes_only_to_where_the_page_may_go(chat, conversation):
    for url in [
        "/next?to=https://denied.test/",
        "next",
        "?a:b",
        "http://localhost:8000/next",
        "HTTPS://Allowed.test/a",
        "//allowed.test",
        "https://a.wild.test:8443/",
        chat.api.url,
    ]:
        assert with_headers(chat.site, f"Location: {url}", status=302).status == 302, url
        assert with_headers(chat.site, f"Refresh: 0; URL='{url}'").headers["Refresh"] or (
            "localhost:8000" in url
        )
    for url in [
        "https://denied.test/",
        "//denied.test",
        "/\\denied.test",
        "\\\\denied.test",
        "/\t/denied.test",
        "https:denied.test",
        "https:/denied.test",
        "https:///denied.test",
        "https://allowed.test@denied.test/",
        "https://denied.test\\@allowed.test/",
        "https://allowed.test.denied.test/",
        "https://a.wild.test/",
        f"{LIBRARY}/a",
        "mailto:a@denied.test",
        serve_site(conversation).url,
        f"http://{chat.api.host.partition(':')[0]}:9/",
    ]:
        refused = with_headers(chat.site, f"Location: {url}", status=307)
        assert (refused.status, refused["code"]) == (403, "egress_denied"), url
        for refresh in f"0;url={url}", f"1.5, {url}", f'0 URL = "{url}"':
            assert "Refresh" not in with_headers(chat.site, f"Refresh: {refresh}").headers, refresh
    made = with_headers(chat.site, "Location: https://denied.test/1", status=201)
    assert made.headers["Location"] == "https://denied.test/1"


def test_headers_that_send_a_browser_elsewhere_are_left_out(chat):
    for lines in [
        ["Refresh: 0;url='http://allowed.test'@denied.test/'"],
        ["Refresh: 0;url=http://allowed.test", "Refresh: @denied.test"],
        ["Link: </a>; rel=preload, <https://denied.test>; rel=preconnect"],
        ["Link: <https://allowed.test"],
        ["Content-Security-Policy-Report-Only: default-src 'none'; report-uri //denied.test"],
        ['Reporting-Endpoints: default="https://denied.test"'],
        ['Report-To: {"endpoints": [{"url": "https://denied.test"}]}', "NEL: {}"],
        ['Speculation-Rules: "/rules.json"'],
    ]:
        headers = with_headers(chat.site, *lines).headers
        assert not any(line.split(":")[0] in headers for line in lines), lines

    own = "Content-Security-Policy: img-src 'none'; Report-URI //denied.test, report-to a; b c"
    kept = ["Refresh: 5", "Link: </b>; rel=next", 'Connection-Allowlist: ("*://denied.test")']
    headers = with_headers(chat.site, own, *kept).headers
    assert (
        headers.get_all("Content-Security-Policy")[1].split() == "img-src 'none'; , ; b c".split()
    )
    assert (headers["Refresh"], headers["Link"]) == ("5", "</b>; rel=next")
    assert "denied.test" not in str(headers)


@pytest.mark.parametrize("kind", ["Application/Signed-Exchange;v=b3", "a/b, application/webbundle"])
def test_packed_answers_need_an_open_policy(chat, workspace, kind):
    refused = with_headers(chat.site, f"Content-Type: {kind}")
    assert (refused.status, refused["code"]) == (403, "egress_denied")
    public = serve_site(Sandbox(workspace, default="allow_public"))
    assert with_headers(public, f"Content-Type: {kind}").status == 200


def test_a_page_calls_only_its_own_conversations_ports(chat, workspace):
    closed = serve_site(Conversation(workspace))
    public = serve_site(Sandbox(workspace, default="allow_public"))
    call = {"Sec-Fetch-Dest": "empty", "Sec-Fetch-Site": "cross-site"}
    for told, status in [
        ({"Origin": chat.site.origin}, 200),
        ({"Origin": "https://chat.test"}, 200),
        ({"Referer": "https://chat.test/"}, 200),
        ({"Origin": public.origin}, 200),
        ({"Sec-Fetch-Dest": "iframe"}, 200),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": closed.origin}, 403),
        ({"Referer": closed.url}, 403),
        ({"Origin": "null"}, 403),
        ({}, 403),
    ]:
        assert chat.api.get(**call | told).status == status, told
    api = {"Host": "api.localhost"}
    assert chat.site.get("/v1/status", **api).status == 401
    assert chat.site.get("/v1/status", Origin=chat.site.origin, **api).status == 403


def test_the_operator_chooses_the_library_hosts(new_daemon):
    for listed, expected in ("CDN.Example.com.", ["https://cdn.example.com"]), ("[]", []):
        daemon = new_daemon(f"pool_size = 0\npreviews.library_hosts = {listed}\n")
        sources = directives(serve_site(Conversation(daemon.new_workspace())))["script-src"]
        assert [source for source in sources if "//" in source] == expected
    bad = new_daemon("previews.library_hosts = https://cdn.example.com/a\n", start=False)
    with pytest.raises(AssertionError, match="did not start"):
        bad.start()
    bad.process = None
    assert "previews.library_hosts" in bad.log and "no scheme" in bad.log
