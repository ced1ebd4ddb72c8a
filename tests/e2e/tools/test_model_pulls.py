"""A model's pull obeys the conversation's network policy and approval."""

import concurrent.futures
import threading

import pytest
from support import Conversation, wait_for
from support.clients.interfaces import conversation_for, mcp_session, tool_call
from support.clients.tools import Held, call, problem, refusal
from support.net.egress import Sandbox, rule
from support.net.internet import ALLOWED, PRIVATE
from support.waiting import RUN_TIMEOUT_S

pytestmark = pytest.mark.usefixtures("internet")

FILE = "https://allowed.test/a.txt"
ONWARD = "http://allowed.test/redirect?to=http://neighbour.test/b.txt"


def pull(conversation, url, **more):
    return call(conversation, "pull_link", url=url, **more)


def is_refused(conversation, url, *words):
    error = problem(conversation, "pull_link", url=url)
    assert error["code"] == "egress_denied" and all(word in error["detail"] for word in words)


def test_with_no_network_nothing_leaves_and_the_attempt_is_audited(internet, workspace):
    sandbox = Sandbox(workspace, "allowed.test", default="none")
    sandbox.config.patch("", {"approval": "always"})
    url = f"{FILE}?data={'x' * 14000}"
    is_refused(sandbox, url, "network.default")
    [result] = mcp_session(sandbox, [tool_call("pull_link", url=url)], "sdk", sandbox.id)[
        "outcomes"
    ]
    assert result["isError"] and not internet.log

    records = workspace.items("audit", kind="command")
    assert [record["interface"] for record in records] == ["mcp", "tool"]
    for record in records:
        assert (record["outcome"], record["refusal"]) == ("refused", "egress_denied")
        assert record["command"].startswith("pull_link") and FILE in record["command"]
    assert {entry["outcome"] for entry in sandbox.await_connections(2)} == {"denied"}
    sandbox.post("attachments", {"url": FILE}, expect=201)


def test_the_system_default_lets_a_model_pull_only_what_the_person_gave(workspace):
    conversation = Conversation(workspace)
    is_refused(conversation, FILE, "system_default_network.allow")
    conversation.put("turns/t", {"links": [FILE]})
    assert pull(conversation, FILE).startswith('Saved "/workspace/uploads/a.txt"')


def test_each_redirect_obeys_the_policy_that_let_the_pull_start(internet, workspace):
    sandbox = Sandbox(workspace, "allowed.test")
    pull(sandbox, "http://allowed.test/redirect?to=/a.txt")
    is_refused(sandbox, ONWARD, "After a redirect", "neighbour.test")
    assert "neighbour.test" not in internet.arrivals("dns")

    inward = "http://allowed.test/redirect?to=http://private.test/"
    sandbox.put("turns/t", {"links": [ONWARD, inward]})
    pull(sandbox, ONWARD)
    is_refused(sandbox, inward, "pull_network")
    records = workspace.items("audit", kind="command")[::-1]
    assert [record["outcome"] for record in records] == ["succeeded", "failed"] * 2
    assert sandbox.sh("cat uploads/b.txt") == "hello from neighbour.test"


def test_only_the_exact_links_of_the_calls_own_turn_count(internet, workspace):
    sandbox = Sandbox(workspace, default="none")
    link = f"{FILE}?id=Ab"
    sandbox.put("turns/one", {"links": [link]})
    for near in FILE, link + "c", link + "&x=1", link.lower(), link.replace("https", "http"):
        is_refused(sandbox, near, "exactly")
    for near in link.replace("//", "//data@"), link.replace("//", "//data."):
        is_refused(sandbox, near, "exactly")
    is_refused(sandbox.acting(turn="two"), link)
    is_refused(Sandbox(workspace, default="none").acting(turn="one"), link)
    assert not internet.log

    pull(sandbox.acting(turn="one"), link)
    sandbox.delete("attachments/a.txt")
    calls = [tool_call("pull_link", url=link)]
    assert not mcp_session(sandbox, calls, conversation=sandbox.id)["outcomes"][0]["isError"]
    sandbox.post("turns/one/end")
    is_refused(sandbox, link)


def test_the_rules_and_denied_addresses_of_the_configuration_hold(internet, workspace):
    rules = [rule("allowed.test", "deny", "/keys"), rule("allowed.test", Authorization="sesame")]
    sandbox = Sandbox(workspace, "allowed.test", "neighbour.test", http_rules=rules)
    is_refused(sandbox, "https://allowed.test/keys", "network.http_rules.0")
    is_refused(sandbox, "https://allowed.test/redirect?to=/keys", "network.http_rules.0")
    pull(sandbox, "https://allowed.test/redirect?to=https://neighbour.test/a")
    sent = [item.headers["Authorization"] for item in internet.log if item.kind == "http"]
    assert sent == ["sesame", "sesame", None]

    is_refused(Sandbox(workspace, "allowed.test", deny=[ALLOWED]), FILE, "network.deny")


def test_the_companys_policy_for_pulls_holds_too(internet, daemon_with):
    daemon = daemon_with()
    sandbox = Sandbox(daemon.new_workspace(), "allowed.test", "neighbour.test", "private.test")
    is_refused(sandbox, "http://private.test/a", "pull_network")
    assert f"{PRIVATE}:80" not in internet.arrivals("tcp")
    policy = {"default": "deny", "allow": ["allowed.test", "private.test"]}
    daemon.admin.patch("/v1/settings", {"pull_network": policy})
    pull(sandbox, "http://private.test/a")
    is_refused(sandbox, ONWARD, "pull_network.allow")
    assert "neighbour.test" not in internet.arrivals("dns")


def test_the_rules_that_e2b_gave_a_sandbox_hold(workspace):
    sandbox = Sandbox(workspace, "allowed.test", "neighbour.test")
    with conversation_for("e2b", sandbox) as e2b_sandbox:
        pull(e2b_sandbox, ONWARD)
        e2b_sandbox.call("updateNetwork", {"allowOut": ["allowed.test"], "denyOut": ["0.0.0.0/0"]})
        is_refused(e2b_sandbox, ONWARD, "rules that this sandbox was given")
        pull(e2b_sandbox, FILE)


@pytest.mark.parametrize("allowed, links", [(["allowed.test"], []), ([], [FILE])])
def test_a_pull_waits_for_approval(internet, workspace, allowed, links):
    sandbox = Sandbox(workspace, *allowed)
    sandbox.config.patch("", {"approval": "risky"})
    sandbox.put("turns/t", {"links": links})
    assert Held(sandbox, "pull_link", "no", url=FILE).decide("deny")["is_error"]
    held = Held(sandbox, "pull_link", url=FILE)
    card = held.run["approval"]
    assert FILE in card["command"] and "to allowed.test" in card["reasons"][0]
    assert not internet.log
    assert held.decide("approve")["text"].startswith('Saved "/workspace/uploads/a.txt"')
    assert not held.outcome()["is_error"] and len(internet.arrivals("http")) == 1


def test_a_policy_that_closes_during_the_wait_is_obeyed(internet, workspace):
    sandbox = Sandbox(workspace, "allowed.test")
    sandbox.config.patch("", {"approval": "always"})
    held = Held(sandbox, "pull_link", url=FILE)
    sandbox.config.patch("", {"network": {"default": "none"}})
    assert held.decide("approve")["run"]["status"] == "denied" and not internet.log


@pytest.mark.parametrize("onward", ["allowed.test", "neighbour.test"])
def test_a_redirect_obeys_the_policy_as_it_is_by_then(internet, workspace, monkeypatch, onward):
    changed = threading.Event()

    def redirect_late(page):
        changed.wait(RUN_TIMEOUT_S)
        page.reply(b"", 302, {"Location": f"http://{onward}/a.txt"})

    monkeypatch.setitem(internet.site.published, "a.allowed.test", redirect_late)
    sandbox = Sandbox(workspace, "a.allowed.test", "allowed.test", "neighbour.test")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        pulled = threads.submit(sandbox.post, "tools/pull_link", {"url": "http://a.allowed.test/"})
        wait_for(lambda: internet.arrivals("http"), "the pull to begin")
        sandbox.config.patch("", {"network": {"allow": ["a.allowed.test", "allowed.test"]}})
        changed.set()
        assert pulled.result()["is_error"] == (onward == "neighbour.test")
    assert "neighbour.test" not in internet.arrivals("dns")


@pytest.mark.parametrize(
    "network, words",
    [
        ({"default": "none"}, "network.default"),
        ({"deny": [ALLOWED]}, "network.deny"),
        ({"http_rules": [rule("allowed.test", "deny", "/stalled")]}, "network.http_rules"),
    ],
)
def test_a_change_ends_a_pull_that_it_refuses(internet, workspace, network, words):
    sandbox = Sandbox(workspace, "allowed.test")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        stalled = threads.submit(is_refused, sandbox, "http://allowed.test/stalled", words)
        wait_for(lambda: internet.arrivals("http"), "the pull to begin")
        sandbox.config.patch("", {"network": network})
        stalled.result()
    assert not sandbox.items("attachments")


@pytest.mark.parametrize("status", ["cancelled", "failed"])
def test_a_pull_under_way_is_cancelled_or_ended_by_protection(internet, workspace, status):
    sandbox = Sandbox(workspace, "allowed.test")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        url = "http://allowed.test/stalled"
        stalled = threads.submit(sandbox.post, "tools/pull_link", {"url": url})
        wait_for(lambda: internet.arrivals("http"), "the pull to begin")
        if status == "cancelled":
            sandbox.post(f"runs/{sandbox.items('runs')[0]['id']}/cancel")
        else:
            sandbox.put("turns/reading", {"protected": True})
        assert stalled.result()["run"]["status"] == status
    assert not sandbox.items("attachments")


def test_protection_wins_over_a_turns_links(internet, workspace):
    sandbox = Sandbox(workspace)
    sandbox.put("turns/t", {"links": [FILE], "protected": True})
    is_refused(sandbox, FILE, "protected")
    sandbox.post("turns/t/end")
    is_refused(sandbox.acting(turn="t"), FILE, "protected")
    assert refusal(sandbox, "pull_link", url="allowed.test") == "invalid_field"
    assert not internet.log
