"""The files on a node that a configuration has left stay, until they are moved or given up."""

import pytest
from fault_proxy import FaultProxy, answer_with
from support import Conversation, notices, output, wait_for
from support.net.nodes import Node

LOCAL = {"type": "local", "connection": None, "template": "standard"}


def hang_up(handler):
    handler.close_connection = True


def with_a_file(config):
    conversation = config.conversation()
    conversation.sh("echo kept >file")
    conversation.post("stop")
    return conversation


def assert_refused(conversation):
    refused = conversation.run("true", expect="node_unavailable")
    assert refused.status == 503 and "abandon" in refused["detail"]


def assert_kept(conversation):
    def attempt():
        reply = conversation.run("cat file", expect=...)
        return reply.status != 503 and reply.json

    assert output(wait_for(attempt, "the node to be tried again")) == "kept\n"


def abandon(config, **body):
    return config.api.post("abandon", body)["conversations"]


@pytest.mark.parametrize("to_a_node", [False, True], ids=["local", "node"])
def test_calls_get_503_until_the_old_node_is_back(
    node_network, started, node, fault_proxy, remote, to_a_node
):
    config = remote({"url": fault_proxy.url})
    conversation, fork = config.conversation(), Conversation(config.workspace, "fork")
    conversation.sh("echo kept >file")
    conversation.post("fork", {"conversation": fork.id})
    conversation.post("stop")
    config.api.patch("", started(Node, node_network).settings() if to_a_node else LOCAL)
    for fault in (
        answer_with(401, {"code": 401, "message": "wrong key"}),
        answer_with(404, {"code": 404, "message": "no route"}),
        answer_with(502, b"Bad Gateway"),
        hang_up,
    ):
        fault_proxy.inject("", fault)
        assert_refused(conversation)
        assert_refused(fork)
        fault_proxy.faults.clear()
    assert_kept(conversation)
    assert_kept(fork)
    wait_for(lambda: not node.sandboxes() + node.snapshots(), "the old node to be emptied")


def test_an_administrator_gives_up_a_node_that_does_not_answer(daemon, node, fault_proxy, remote):
    config, other = remote({"url": fault_proxy.url}), remote({"url": fault_proxy.url})
    plain, untouched = with_a_file(config), with_a_file(other)
    config.api.patch("", {"persistent_workspace": {"enabled": True, "on_idle": "pause"}})
    saved = config.conversation()
    saved.sh("echo saved >file")
    saved.post("pause")
    wait_for(lambda: any((daemon.state_dir / "data/workspaces").iterdir()), "the copy")
    snapshot = saved.post("snapshots")["id"]
    saved.post("stop")
    for each in config, other:
        each.api.patch("", LOCAL)
    assert abandon(config) == []

    fault_proxy.inject("", hang_up)
    assert_refused(plain)
    config.api.as_role("workspace_admin").post("abandon", expect=403)
    lost = sorted([plain.id, saved.id])
    assert abandon(config) == lost
    record = daemon.admin.items("/v1/audit", action="config.abandon")[0]
    assert (record["target"], record["changes"]) == (config.id, {"conversations": lost})

    assert "fresh_sandbox" in notices(plain.run("test ! -e file"))
    run = saved.run("cat file")
    told = {notice["code"]: notice["detail"] for notice in run["notices"]}
    assert output(run) == "saved\n" and "last saved" in told["workspace_restored"]
    saved.post(f"snapshots/{snapshot}/restore", expect="disk_lost")
    assert saved.sh("cat file") == "saved\n"
    assert_refused(untouched)
    fault_proxy.faults.clear()
    assert_kept(untouched)
    wait_for(lambda: not node.sandboxes() + node.snapshots(), "the old node to be emptied")


def test_one_conversation_is_given_up_on_a_node_that_answers(fault_proxy, remote):
    config = remote({"url": fault_proxy.url})
    broken, whole = with_a_file(config), with_a_file(config)
    assert abandon(config, conversation=broken.id) == []  # the node has not been left
    config.api.patch("", LOCAL)
    config.api.post("abandon", {"conversation": "unknown"}, expect="invalid_field")
    assert abandon(config, conversation=broken.id) == [broken.id]
    assert "fresh_sandbox" in notices(broken.run("true"))
    assert_kept(whole)


def test_a_node_with_a_new_address_keeps_its_files_when_the_old_one_is_given_up(
    node, fault_proxy, stack, remote
):
    config = remote({"url": fault_proxy.url})
    conversation = with_a_file(config)
    fault_proxy.inject("", hang_up)
    config.api.patch("", node.settings(url=stack.enter_context(FaultProxy(node.address)).url))
    assert_refused(conversation)
    assert abandon(config) == []
    assert_kept(conversation)


def test_an_old_key_that_is_refused_for_a_while_costs_no_fork(node, fault_proxy, remote):
    def refuse_the_old_key(handler):
        if handler.headers["X-API-Key"] == node.key:
            return handler.answer(401, b'{"code": 401, "message": "wrong key"}')
        return handler.relay()

    config = remote({"url": fault_proxy.url})
    fork = Conversation(config.workspace, "fork")
    with_a_file(config).post("fork", {"conversation": fork.id})
    team = node.new_workspace()
    team.patch("features", {"code_channels": ["api"]})
    team.put("configs/plain", {})
    fault_proxy.inject("", refuse_the_old_key)
    config.api.patch("", {"connection": {"key": team.as_role("backend").key}})
    assert_refused(fork)
    fault_proxy.faults.clear()
    assert_kept(fork)
