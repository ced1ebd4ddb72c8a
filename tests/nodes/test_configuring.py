"""Saving, checking and changing a configuration of the type e2b."""

import json

import pytest
from fault_proxy import answer_with, edit_reply
from support import Conversation, Daemon, notices, run_alcove, wait_for
from support.net.egress import rule
from support.net.nodes import Node
from support.skills.installs import Config, said, says


def steps(report):
    return {step["name"]: step["status"] for step in report["steps"]}


def as_default(node):
    return (
        f"[system_default]\ntype = e2b\ntemplate = plain\n"
        f"connection.url = {node.url}\nconnection.key = {node.key}\n"
    )


def test_the_key_is_write_only_encrypted_and_never_follows_a_new_address(daemon, node, workspace):
    pasted = {"url": f" {node.url}/\n", "key": f"{node.key}\r\n"}
    saved = workspace.put("configs/far", {"type": "e2b", "connection": pasted}).json
    assert saved["template"] == "base"
    assert saved["connection"] == {"url": node.url, "timeout_s": 30, "confirm_network": True}
    workspace.put("configs/far", saved)
    conversation = Conversation(workspace)
    assert conversation.sh("echo here") == "here\n" and len(node.sandboxes()) == 1
    conversation.post("stop")
    for field in ("url", "sandbox_url"):
        elsewhere = {"connection": {"url": node.url, field: "http://198.51.100.1:9"}}
        for refused in (
            workspace.patch("configs/far", elsewhere, expect=400),
            workspace.post("configs/far/templates", elsewhere, expect=400),
        ):
            assert refused["field"] == "connection.key"
    assert workspace.as_role("member", "ann").get("configs/far").json.keys() == {"id", "name"}
    daemon.admin.post("/v1/master-key/rotate")
    daemon.restart()
    assert conversation.sh("echo again") == "again\n"
    kept = [path.read_bytes() for path in (daemon.state_dir / "data").glob("alcove.db*")]
    shown = json.dumps(workspace.items("audit")) + daemon.log
    assert node.key not in shown and not any(node.key.encode() in data for data in kept)


@pytest.mark.parametrize(
    "change, field",
    [
        ({"connection": None}, "connection"),
        ({"type": "local"}, "connection"),
        ({"connection": {"url": "ftp://node.test"}}, "connection.url"),
        ({"connection": {"url": "http://me:secret@node.test"}}, "connection.url"),
        ({"connection": {"url": "http://node.test", "key": "a\nb: c"}}, "connection.key"),
        ({"network": {"http_rules": [rule("allowed.test", "allow")]}}, "network.http_rules"),
        ({"network": {"allow": ["a.test", "allowed.test:443"]}}, "network.allow.1"),
        ({"network": {"deny": ["203.0.113.0/24"]}}, "network.deny"),
        ({"resources": {"memory_mb": 2048}}, "resources.memory_mb"),
    ],
)
def test_what_a_service_cannot_enforce_is_refused_when_it_is_saved(started, change, field):
    workspace = started(Daemon).new_workspace()
    fine = {"type": "e2b", "connection": {"url": "http://node.test", "key": "k"}}
    workspace.put("configs/far", fine, expect=201)
    refused = workspace.put("configs/far", fine | change, expect="invalid_field")
    assert refused["field"] == field and refused["detail"].startswith(f"{field} ")


def test_secrets_and_accounts_that_are_bound_to_hosts_are_refused(workspace, node, remote):
    bound = {"value": "a-value-of-some-length", "hosts": ["allowed.test"]}
    config, near = remote(), Config(workspace)
    secret = f"users/ann/configs/{config.id}/secrets/TOKEN"
    workspace.put(secret, bound, expect="secrets_not_bindable")
    workspace.put(secret, {"value": bound["value"]})
    config.conversation().put("accounts/git", bound, expect="secrets_not_bindable")

    workspace.put(f"users/ann/configs/{near.id}/secrets/TOKEN", bound)
    near.api.patch("", node.settings(), expect="secrets_not_bindable")

    # Which configuration this one gets is known only at its first run.
    undecided = Conversation(workspace)
    undecided.put("accounts/git", bound)
    undecided.run("true", expect="secrets_not_bindable")
    undecided.delete("accounts/git")
    assert undecided.sh("echo fine") == "fine\n"


def test_the_deployment_chooses_the_types(daemon, node, workspace, remote):
    conversation = remote().conversation()
    conversation.sh("echo kept >file")
    daemon.config += "config_types = local\n"
    daemon.restart()
    assert daemon.admin.get("/v1/status")["config_types"] == ["local"]
    assert workspace.put("configs/far", node.settings(), expect=400)["field"] == "type"
    assert "config_types" in conversation.run("true", expect="no_sandbox")["detail"]
    workspace.put("configs/near", {})


def test_the_system_default_can_be_on_a_node(node, started, node_network):
    daemon = started(Daemon, config=f"config_types = e2b\n{as_default(node)}")
    workspace = daemon.new_workspace()
    assert Conversation(workspace).sh("echo far") == "far\n" and len(node.sandboxes()) == 1
    shown = workspace.get("configs/system-default").json
    assert shown["type"] == "e2b" and "connection" not in shown
    assert "plain" in str(workspace.post("configs/system-default/templates")["items"])
    assert workspace.put("configs/near", {}, expect=400)["field"] == "type"
    ruled = {"system_default_network": {"http_rules": [rule("allowed.test", "allow")]}}
    for place in ("/v1/settings", ""):
        refused = workspace.patch(place, ruled, expect=400)
        assert refused["field"] == "system_default_network.http_rules"
    daemon.admin.get("/readyz")
    workspace.delete()
    node.stop()
    wait_for(lambda: daemon.admin.get("/readyz", expect=...).status == 503, "it not to be ready")


@pytest.mark.parametrize(
    "text, cause",
    [
        ("system_default.type = e2b", "system_default.connection is required"),
        ("config_types = e2b", "the system default's type, local"),
    ],
)
def test_a_system_default_that_cannot_work_is_refused_at_the_start(tmp_path, text, cause):
    (tmp_path / "conf").write_text(text)
    checked = run_alcove("check-config", "--config", tmp_path / "conf")
    assert checked.returncode == 1 and cause in checked.stderr


def test_the_services_templates_are_listed_before_and_after_saving(workspace, node, remote):
    node.add_template("büro", name="Für Dokumente")
    listed = workspace.post("configs/unsaved/templates", node.settings())["items"]
    assert {"name": "büro", "about": "Für Dokumente"} in listed and listed[0]["name"] == "base"
    assert remote().api.post("templates")["items"] == listed
    new_key = {"connection": {"key": node.key}}
    assert remote({"key": "alcove_00"}).api.post("templates", new_key)["items"] == listed
    assert workspace.post("configs/x/templates", new_key, expect=400)["field"] == "connection.url"
    assert (
        Config(workspace).api.post("templates")["items"] == workspace.get("/v1/templates")["items"]
    )
    refused = workspace.post("configs/x/templates", node.settings(key="alcove_00"), expect=502)
    assert "does not accept" in refused["detail"]


def test_test_and_verification(node, remote):
    config = remote(network={"allow": ["allowed.test"]})
    assert steps(config.api.post("test").json) == {"driver": "passed"}
    report = config.api.post("verify", {"url": "https://allowed.test/"}).json
    assert report["ok"] and len(report["steps"]) == 5 and node.sandboxes() == []
    report = config.api.post("verify", {"url": "http://neighbour.test/"}).json
    assert (steps(report)["network"], steps(report)["delete"]) == ("failed", "passed")
    config.api.patch("", {"template": "absent"})
    assert 'no template "absent"' in config.api.post("test")["steps"][0]["detail"]
    config.conversation().run("true", expect="template_missing")


def test_the_prompt_names_no_limit_that_only_the_node_knows(remote):
    prompt = remote(timeout_s=45).conversation().get("tools")["prompt"]
    assert "Limits: 45 s a call, and at most" in prompt and "memory" not in prompt


def test_a_service_that_ignores_the_network_rules_is_not_used(node, fault_proxy, remote):
    fault_proxy.inject("^GET /sandboxes/", edit_reply(lambda facts: facts | {"network": {}}))
    refused = remote({"url": fault_proxy.url}).conversation().run("true", expect="node_refused")
    assert "confirm_network" in refused["detail"] and node.sandboxes() == []
    trusting = remote({"url": fault_proxy.url, "confirm_network": False})
    assert trusting.conversation().sh("echo ran") == "ran\n"


@pytest.mark.parametrize("reply", [b"<html>", {"sandboxID": "../x"}, {"sandboxID": 7}, []])
def test_a_server_that_is_no_such_service_is_named_as_that(fault_proxy, remote, reply):
    fault_proxy.inject("^POST /sandboxes$", answer_with(201, reply))
    refused = remote({"url": fault_proxy.url}).conversation().run("true", expect="node_refused")
    assert "E2B's API" in refused["detail"] and "127.0.0.1" not in refused["detail"]


def test_a_conversation_moves_with_its_configuration_once_it_is_stopped(
    node_network, started, daemon, workspace, node
):
    other = started(Node, node_network)
    config = Config(workspace)
    config.install("hello", says("hello"))
    conversation = config.conversation()
    conversation.sh("mkdir -p deep/empty; ln -s deep link; echo 0 >数据; chmod 640 数据; touch /opt/x")
    for number, place in enumerate((node, other, None), 1):
        wanted = place.settings() if place else {"type": "local", "connection": None}
        wanted["template"] = "plain" if place else "standard"
        refused = config.api.patch("", wanted, expect="config_in_use")
        assert refused["conversations"] == [conversation.id]
        conversation.post("stop")
        config.api.patch("", wanted)
        assert config.api.get("skills/hello", query={"wait_s": 120})["status"] == "ready"
        run = conversation.run(f"echo {number} >>数据; stat -c %a 数据; ls link/; test ! -e /opt/x")
        assert (run["stdout"], run["exit_code"]) == ("640\nempty\n", 0)
        assert notices(run) == ["packages_lost"] and said(conversation, "hello") == "hello"
    assert conversation.sh("cat 数据") == "0\n1\n2\n3\n"
    for left in (node, other):
        wait_for(lambda: not left.sandboxes() + left.snapshots(), "the node to be emptied")


def test_a_new_key_takes_over_what_the_old_one_made(node, remote):
    old = node.team.daemon.admin.post("/v1/keys", {"role": "backend", "workspace": "default"})
    config = remote({"key": old["key"]})
    conversation, untouched = config.conversation(), config.conversation()
    for each in (conversation, untouched):
        each.sh("echo kept >file; touch /opt/x")
        each.post("snapshots")
        each.post("stop")
    node.admin.delete(f"/v1/keys/{old['id']}")
    assert "does not accept" in conversation.run("true", expect="node_refused")["detail"]
    config.api.patch("", {"connection": {"key": node.key}})
    assert conversation.sh("cat file; ls /opt/x") == "kept\n/opt/x\n"
    for each in (conversation, untouched):
        each.delete()
    wait_for(lambda: not node.sandboxes() + node.snapshots(), "the node to be emptied")


def test_another_accounts_key_gets_copies_of_disks_and_forks(node, remote):
    config = remote()
    conversation = config.conversation()
    conversation.sh("echo kept >file")
    fork = Conversation(config.workspace, "fork")
    conversation.post("fork", {"conversation": fork.id})
    conversation.post("stop")
    team = node.new_workspace()
    team.patch("features", {"code_channels": ["api"]})
    team.put("configs/plain", {})
    config.api.patch("", {"connection": {"key": team.as_role("backend").key}})
    for each in (conversation, fork):
        assert each.sh("cat file") == "kept\n"
    wait_for(lambda: not node.sandboxes() + node.snapshots(), "the old account to be emptied")
