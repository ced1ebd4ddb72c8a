"""The company's settings, workspaces, configurations and agents."""

from replies import differences
from support import Conversation
from support.net.egress import reasons

from . import stored_since

EVERY_FIELD = {
    "name": "Größer 大",
    "template": "imported",
    "env": {"GREETING": "grüß dich"},
    "timeout_s": 77.5,
    "skill_timeout_s": 33,
    "skill_rollout": "new_conversations",
    "max_runs_per_turn": 5,
    "ttl_s": 1000,
    "idle_reclaim_s": 2000,
    "delete_paused_after_h": 0,
    "terminal_idle_s": 400,
    "end_processes_with_turn": True,
    "persistent_workspace": {
        "enabled": True,
        "on_idle": "pause",
        "idle_s": 700,
        "desktop_idle_s": 800,
    },
    "resources": {"cpu_cores": 0.5, "memory_mb": 300, "processes": 99, "disk_mb": 200},
    "network": {
        "default": "allow_public",
        "allow": ["*.allowed.test:443", "bücher.test", "10.9.0.0/16"],
        "deny": ["203.0.113.20"],
        "wildcards_reach_private": True,
    },
    "approval": "risky",
    "approval_timeout_s": 900,
}


@stored_since("91ab6e8")
def network_policies_still_refuse_and_add_their_headers(server, workspace):
    def policy(whose):
        rule = {"host": "allowed.test:80", "headers": [{"name": "X-Whose", "value": whose}]}
        return {"default": "deny", "allow": ["allowed.test"], "http_rules": [rule]}

    company = {"pull_network": policy("pulls"), "system_default_network": policy("company")}
    workspace.patch("/v1/settings", company)
    workspace.patch("", {"system_default_network": policy("workspace")})
    other = server.new_workspace()
    other.patch("", {"run_code": True})
    yield
    server.internet.log.clear()
    for chat in Conversation(workspace), Conversation(other):
        chat.sh("wget -O - http://allowed.test && ! wget -O - http://neighbour.test")
    chat.post("attachments", {"url": "http://allowed.test/page"}, expect=201)
    chat.post("attachments", {"url": "http://neighbour.test/page"}, expect="egress_denied")
    sent = [arrival.headers["X-Whose"] for arrival in server.internet.log if arrival.kind == "http"]
    assert sent == ["workspace", "company", "pulls"]


@stored_since("91ab6e8")
def the_stored_default_list_allows_only_downloads(server, workspace):
    workspace.put("configs/listed", {"network": {"allow": ["pypi.org", "files.pythonhosted.org"]}})
    chat = Conversation(workspace)
    chat.put("", {"config": "listed"})
    chat.sh("wget -O - http://pypi.org")
    yield
    assert "on port 443" in reasons(chat.run("wget -O - http://pypi.org"))
    assert "for downloads" in reasons(chat.run("wget -O - --post-data a http://pypi.org:443"))


@stored_since("91ab6e8")
def switches_still_refuse(server, workspace):
    workspace.patch("/v1/settings", {"run_code": False})
    capacity = {"sandboxes": 7, "memory_mb": 2000, "disk_mb": 3000}
    workspace.patch("", {"name": "Verkäufe", "capacity": capacity})
    workspace.patch("features", {"code_channels": ["account", "teams"]})
    Conversation(workspace, "off").put("", {"run_code": False})
    Conversation(workspace.acting(channel="widget")).run("true", expect="channel_not_allowed")
    by_company, by_features = server.new_workspace("auth0|ü/%"), server.new_workspace()
    by_features.patch("", {"run_code": True})
    by_features.patch("features", {"run_code": False})
    yield
    assert Conversation(workspace.acting(channel="teams")).sh("echo ran") == "ran\n"
    Conversation(workspace.acting(channel="widget")).run("true", expect="channel_not_allowed")
    for off in Conversation(workspace, "off"), Conversation(by_company), Conversation(by_features):
        off.run("true", expect="code_execution_off")


@stored_since("91ab6e8")
def configurations_and_agents_still_apply(server, workspace):
    workspace.put("configs/oldest", EVERY_FIELD)
    workspace.put("configs/another", {"env": {"GREETING": "another"}})
    workspace.put("agents/analyst", {"name": "Analystin", "config": "another", "skills": "none"})
    started = Conversation(workspace, "started")
    started.put("", {"agent": "analyst"})
    started.sh("true")
    workspace.put("configs/reused", {})
    workspace.put("agents/orphan", {"config": "reused"})
    workspace.delete("configs/reused")
    workspace.put("configs/reused", {})
    yield
    assert Conversation(workspace).sh("echo $GREETING") == "grüß dich\n"
    Conversation(workspace).run("rm -r out", expect=202)
    assert started.sh("echo $GREETING") == "another\n"
    started.patch("", {"config": "oldest"}, expect="config_fixed")
    workspace.post("runs", {"agent": "orphan", "command": "true"}, expect="no_sandbox")


@stored_since("91ab6e8")
def the_audit_and_usage_outlive_their_workspace(server, workspace):
    workspace.put("agents/clerk", {})
    chat = Conversation(workspace.acting("ann", turn="first"))
    chat.put("", {"agent": "clerk"})
    chat.run("echo =1+1 ü >outputs/a.txt; exit 3")
    chat.run("rm -rf /", expect="command_refused")
    workspace.delete()
    before = workspace.items("/v1/audit", workspace=workspace.workspace)
    assert {"failed", "refused"} < {record["outcome"] for record in before}
    usage = workspace.items("/v1/usage", workspace=workspace.workspace)
    assert [(total["runs"], total["refused"]) for total in usage] == [(1, 1)]
    yield
    workspace.put("", {}, expect=201)
    assert not differences(usage, workspace.items("usage"))
    newest, *older = workspace.items("/v1/audit", workspace=workspace.workspace)
    assert newest["action"] == "workspace.create"
    assert [record["id"] for record in older] == [record["id"] for record in before]
    (refused,) = workspace.items("audit", user="ann", outcome="refused")
    assert refused["command"] == "rm -rf /"
