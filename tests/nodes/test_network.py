"""The network policy is passed on to the node, whose gateway enforces it."""

import pytest
from fault_proxy import answer_with, stall
from support import wait_for
from support.net.egress import EchoClient
from support.net.internet import ALLOWED, DENIED, PRIVATE
from support.sandbox_state import state as state_of


def reaches(conversation, host):
    run = conversation.run(f"curl -sf -m 20 http://{host}/")
    return run["stdout"].startswith("hello from")


@pytest.mark.parametrize(
    "network, reached, refused",
    [
        ({"allow": ["allowed.test"]}, ["allowed.test"], ["denied.test", DENIED, "neighbour.test"]),
        ({"allow": ["*.allowed.test", PRIVATE]}, ["a.allowed.test", PRIVATE], ["allowed.test"]),
        ({"default": "allow_public", "deny": [DENIED]}, ["allowed.test"], [DENIED, PRIVATE]),
        ({"default": "none", "allow": ["allowed.test"]}, [], ["allowed.test", ALLOWED]),
    ],
)
def test_the_policy_holds_there(remote, network, reached, refused):
    conversation = remote(network=network).conversation()
    assert [host for host in reached + refused if reaches(conversation, host)] == reached


def test_a_stopped_sandbox_starts_with_the_changed_policy(remote):
    config = remote(network={"allow": ["allowed.test"]})
    conversation = config.conversation()
    assert reaches(conversation, "allowed.test")
    conversation.post("stop")
    config.api.patch("", {"network": {"allow": ["neighbour.test"]}})
    assert not reaches(conversation, "allowed.test") and reaches(conversation, "neighbour.test")


def test_the_default_policy_allows_only_downloads_there(node_network, remote):
    conversation = remote().conversation()
    conversation.run("curl -m 20 -d a https://pypi.org/up; curl -m 20 http://pypi.org/plain")
    assert conversation.sh("curl -fsS https://pypi.org/down") == "hello from pypi.org"
    assert node_network.arrivals("http") == ["GET pypi.org/down"]


@pytest.mark.parametrize("state", ["running", "paused"])
def test_a_changed_policy_reaches_a_live_sandbox_and_cuts_only_what_it_refuses(remote, state):
    config = remote(network={"allow": ["allowed.test", "a.allowed.test"]})
    conversation = config.conversation()
    kept, cut = (EchoClient(conversation, host) for host in ("a.allowed.test", "allowed.test"))
    if state == "paused":
        conversation.post("pause")
    config.api.patch("", {"network": {"allow": ["a.allowed.test", "neighbour.test"]}})
    assert state_of(conversation) == state
    assert not reaches(conversation, "allowed.test") and reaches(conversation, "neighbour.test")
    assert kept.is_open() and not cut.is_open()


def test_a_policy_that_changes_during_a_protected_turn_applies_after_it(node_network, remote):
    config = remote(network={"allow": ["allowed.test"]})
    conversation = config.conversation()
    conversation.sh("echo 'curl -sf -m 20 http://neighbour.test/' >probe.sh")
    conversation.put("turns/t", {"protected": True})
    config.api.patch("", {"network": {"allow": ["neighbour.test"]}})
    assert conversation.acting(turn="t").run("bash probe.sh")["status"] == "failed"
    assert node_network.arrivals("tcp") == []
    conversation.post("turns/t/end")
    assert not reaches(conversation, "allowed.test") and reaches(conversation, "neighbour.test")


def test_a_sandbox_whose_rules_cannot_be_changed_is_stopped(fault_proxy, remote):
    config = remote({"url": fault_proxy.url}, network={"allow": ["allowed.test"]})
    conversation = config.conversation()
    background = conversation.start("echo kept >file; sleep 600")
    wait_for(lambda: conversation.run("cat file")["stdout"], "the file")
    fault_proxy.inject("^PUT .*/network", answer_with(400, {"code": 400, "message": "no"}), times=1)
    config.api.patch("", {"network": {"default": "none"}})
    assert state_of(conversation) == "stopped"
    assert conversation.finish(background)["status"] != "succeeded"
    assert conversation.sh("cat file") == "kept\n" and not reaches(conversation, "allowed.test")


@pytest.mark.parametrize("state", ["running", "pause", "stop"])
def test_a_protected_turn_closes_the_network_until_it_ends(node_network, remote, state):
    conversation = remote(network={"allow": ["allowed.test"]}).conversation()
    conversation.sh("echo 'curl -sf -m 20 http://allowed.test/' >probe.sh")
    if state != "running":
        conversation.post(state)
    conversation.put("turns/t", {"protected": True})
    assert conversation.acting(turn="t").run("bash probe.sh")["status"] == "failed"
    assert node_network.arrivals("tcp") == []
    conversation.post("turns/t/end")
    assert reaches(conversation, "allowed.test")


def test_a_mark_cuts_a_connection_that_is_open(node_network, remote):
    conversation = remote(network={"allow": ["allowed.test"]}).conversation()
    held = conversation.start("exec 3<>/dev/tcp/allowed.test/80; echo GET >&3; echo open; cat <&3")
    wait_for(
        lambda: conversation.get(held)["stdout"] and node_network.arrivals("tcp"), "the connection"
    )
    conversation.put("", {"protected": True})
    assert conversation.finish(held)["stdout"].startswith("open")


def test_where_the_network_cannot_be_closed_the_mark_holds_and_nothing_runs(fault_proxy, remote):
    fault_proxy.inject(
        "^PUT .*/network", answer_with(404, {"code": 404, "message": "no such route"})
    )
    config = remote({"url": fault_proxy.url}, network={"allow": ["allowed.test"]})
    used, unused = config.conversation(), config.conversation()
    background = used.start("echo kept >file; sleep 600")
    for conversation in (used, unused):
        assert conversation.put("turns/t", {"protected": True})["protected"]
        refused = conversation.acting(turn="t").run("touch ran", expect="command_refused")
        assert "could not be closed" in refused["detail"]
        conversation.post("turns/t/end")
        assert reaches(conversation, "allowed.test") and "ran" not in conversation.sh("ls")
    assert used.finish(background)["status"] != "succeeded" and used.sh("cat file") == "kept\n"


def test_a_mark_stops_the_sandbox_even_if_the_node_seems_to_be_down(fault_proxy, node, remote):
    config = remote({"url": fault_proxy.url, "timeout_s": 3}, network={"allow": ["allowed.test"]})
    conversation = config.conversation()
    conversation.start("sleep 600")
    fault_proxy.inject("^GET /(templates|sandboxes/)", stall)
    assert not config.api.post("test")["ok"]
    conversation.put("", {"protected": True})
    assert node.sandboxes()[0]["state"] == "paused"


@pytest.mark.parametrize("change", ["mark", "policy"])
def test_a_shell_that_code_has_replaced_starts_with_no_network(node_network, remote, change):
    config = remote(network={"allow": ["allowed.test"]})
    conversation = config.conversation()
    conversation.sh(
        "printf '#!/bin/bash\\ncurl -m 20 -so /dev/null http://allowed.test/;"
        ' echo >>/workspace/ran; exec dash "$@"\\n\' >/bin/mine;'
        " chmod +x /bin/mine; ln -sf mine /bin/sh"
    )
    conversation.post("stop")
    if change == "mark":
        conversation.put("", {"protected": True})
    else:
        config.api.patch("", {"network": {"allow": ["neighbour.test"]}})
    conversation.post("snapshots")
    conversation.sh(["test", "-s", "ran"])
    assert node_network.arrivals("tcp") == []


@pytest.mark.parametrize("state", ["running", "paused", "unstoppable"])
def test_a_process_that_hides_from_the_agent_ends_with_its_protected_turn(
    fault_proxy, remote, state
):
    conversation = remote({"url": fault_proxy.url}, end_processes_with_turn=True).conversation()
    conversation.put("turns/t", {"protected": True})
    conversation.acting(turn="t").run("setsid sleep 600 & sleep 0.1; kill -KILL $PPID")
    assert conversation.acting(turn="t").sh("pgrep -c sleep") == "1\n"
    if state == "paused":
        conversation.post("pause")
    if state == "unstoppable":
        fault_proxy.inject("/pause$", answer_with(429, b""), times=1)
    conversation.post("turns/t/end")
    assert conversation.run("pgrep -c sleep")["stdout"] == "0\n"
