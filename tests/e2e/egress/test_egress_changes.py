"""A change of the policy reaches the sandboxes that are live, before its call returns."""

import concurrent.futures

import pytest
from support import Conversation, output, wait_for
from support.net.egress import EchoClient, Sandbox, reasons, rule
from support.net.internet import ALLOWED, PRIVATE
from support.sandbox_state import state

pytestmark = pytest.mark.usefixtures("internet")

REACHED = "for h in allowed neighbour; do curl -fso /dev/null http://$h.test && echo $h; done; true"


def change(sandbox, **network):
    sandbox.config.patch("", {"network": network})


@pytest.mark.parametrize("paused", [False, True], ids=["running", "paused"])
def test_closing_and_opening_apply_at_once(workspace, paused):
    sandbox, other = Sandbox(workspace, "allowed.test"), Sandbox(workspace, "allowed.test")
    assert sandbox.sh(REACHED) == other.sh(REACHED) == "allowed\n"
    sandbox.sh("setsid sleep 600 &")
    for network, reached in [
        ({"default": "none"}, []),
        ({"default": "deny", "allow": ["neighbour.test"]}, ["neighbour"]),
        ({"default": "allow_public"}, ["allowed", "neighbour"]),
        ({"deny": [ALLOWED]}, []),
    ]:
        if paused:
            sandbox.post("pause")
        change(sandbox, **network)
        assert state(sandbox) == ("paused" if paused else "running")
        assert sandbox.sh(REACHED).split() == reached
    assert sandbox.sh("pgrep -cx sleep") == "1\n" and other.sh(REACHED) == "allowed\n"


def test_the_system_default_follows_the_company_and_the_workspace(daemon_with):
    daemon = daemon_with()
    workspace = daemon.new_workspace()
    chat, elsewhere = Conversation(workspace), Conversation(daemon.new_workspace())
    assert chat.sh(REACHED) == elsewhere.sh(REACHED) == ""
    daemon.admin.patch("/v1/settings", {"system_default_network": {"allow": ["allowed.test"]}})
    assert chat.sh(REACHED) == elsewhere.sh(REACHED) == "allowed\n"
    workspace.patch("", {"system_default_network": {"allow": ["neighbour.test"]}})
    assert (chat.sh(REACHED), elsewhere.sh(REACHED)) == ("neighbour\n", "allowed\n")
    assert "system_default_network.allow" in reasons(chat.run("curl allowed.test"))
    workspace.patch("", {"system_default_network": None})
    assert chat.sh(REACHED) == "allowed\n"


def test_a_one_shot_that_is_running_follows(internet, workspace):
    workspace.put("configs/c", {"network": {"allow": ["allowed.test"]}, "timeout_s": 60})
    line = f"while curl -fso /dev/null http://allowed.test; do sleep 0.05; done; {REACHED}"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        run = pool.submit(workspace.post, "runs", {"config": "c", "command": line})
        wait_for(lambda: internet.arrivals("http"), "the first request")
        workspace.patch("configs/c", {"network": {"allow": ["neighbour.test"]}})
        assert output(run.result()) == "neighbour\n"


def test_only_the_connections_that_it_refuses_are_cut(workspace):
    hosts = ["*.allowed.test", "neighbour.test", "private.test"]
    sandbox = Sandbox(workspace, *hosts, http_rules=[rule("ruled.allowed.test", "allow")])
    kept = [
        EchoClient(sandbox, "a.allowed.test"),
        EchoClient(sandbox, "a.allowed.test", 443, "/socket", named="b.allowed.test"),
        EchoClient(sandbox, "ruled.allowed.test", 443, "/socket/kept"),
    ]
    cut = {
        "neighbour.test:2525 is not allowed": EchoClient(sandbox, "neighbour.test"),
        "network.deny": EchoClient(sandbox, "private.test"),
        "named another": EchoClient(sandbox, "a.allowed.test", 443, "/socket", "neighbour.test"),
        "latest request": EchoClient(sandbox, "ruled.allowed.test", 443, "/socket/cut"),
        "must be checked": EchoClient(sandbox, "new.allowed.test", 443, "/socket"),
    }
    rules = [rule("ruled.allowed.test", "deny", "/socket/cut"), rule("new.allowed.test", "allow")]
    change(sandbox, allow=["*.allowed.test", "private.test"], deny=[PRIVATE], http_rules=rules)

    assert all(client.is_open() for client in kept)
    for words, client in cut.items():
        assert not client.is_open() and words in reasons(client.ended), client.ended
    logged = sandbox.await_connections(len(kept) + len(cut))
    assert sum("policy has changed" in (item["detail"] or "") for item in logged) == len(cut)


def test_a_program_that_is_running_trusts_the_gateway_for_a_new_rule(internet, daemon_with):
    """Node reads its certificates as it starts."""
    sandbox = Sandbox(daemon_with(ca_file=str(internet.ca_file)).new_workspace(), "allowed.test")
    code = """
        const get = () => fetch("https://allowed.test/", {headers: {connection: "close"}});
        get().then(async () => {
            while (!require("fs").existsSync("go")) await new Promise(go => setTimeout(go, 10));
            console.log(await (await get()).text());
        });
    """
    run = sandbox.start(language="node", code=code)
    wait_for(lambda: sandbox.items("connections"), "the first request")
    change(sandbox, http_rules=[rule("allowed.test", Authorization="sesame")])
    sandbox.put("files/go", data=b"")
    assert output(sandbox.finish(run)) == "hello from allowed.test\n"
    sent = [item.headers["Authorization"] for item in internet.log if item.kind == "http"]
    assert sent == [None, "sesame"]


def test_opening_leaves_a_protected_turn_closed_until_it_ends(internet, workspace):
    sandbox = Sandbox(workspace, default="none")
    sandbox.put("files/probe.sh", data=REACHED.encode())
    sandbox.put("turns/t", {"protected": True})
    change(sandbox, default="deny", allow=["allowed.test"])
    assert sandbox.acting(turn="t").sh("bash probe.sh") == "" and not internet.log
    sandbox.post("turns/t/end")
    assert sandbox.sh("bash probe.sh") == "allowed\n"
