"""Configurations, and the system default."""

import pytest

DEFAULTS = {
    "type": "local",
    "template": "standard",
    "env": {},
    "timeout_s": 120,
    "skill_timeout_s": 60,
    "max_runs_per_turn": 16,
    "ttl_s": 300,
    "busy_ttl_s": 14400,
    "idle_reclaim_s": 1800,
    "delete_paused_after_h": 168,
    "terminal_idle_s": 900,
    "end_processes_with_turn": False,
    "persistent_workspace": {
        "enabled": False,
        "on_idle": "destroy",
        "idle_s": 180,
        "desktop_idle_s": 900,
    },
    "resources": {"cpu_cores": 1, "memory_mb": 1024, "processes": 256, "disk_mb": 4096},
    "network": {
        "default": "deny",
        "allow": ["pypi.org", "files.pythonhosted.org"],
        "deny": [],
        "wildcards_reach_private": False,
        "http_rules": [],
    },
    "approval": "never",
    "approval_timeout_s": 600,
    "skill_rollout": "next_turn",
}


def test_an_empty_configuration_has_the_documented_defaults(workspace):
    made = workspace.put("configs/plain", {}, expect=201).json
    assert {name: made[name] for name in DEFAULTS} == DEFAULTS
    assert (made["name"], made["read_only"], made["warnings"]) == ("plain", False, [])


def test_patch_merges_and_put_replaces(workspace):
    config = workspace.at("configs/c")
    config.put("", {"timeout_s": 0.1, "env": {"A": "1", "B": "2"}, "resources": {"disk_mb": 64}})
    merged = config.patch("", {"env": {"A": None, "C": "3"}, "resources": {"cpu_cores": 0.5}})
    assert merged["timeout_s"] == 0.1
    assert merged["env"] == {"B": "2", "C": "3"}
    assert merged["resources"] == DEFAULTS["resources"] | {"disk_mb": 64, "cpu_cores": 0.5}
    assert config.patch("", {"timeout_s": None})["timeout_s"] == 120
    assert config.put("", {"name": "C"}, expect=200)["resources"] == DEFAULTS["resources"]


def test_what_get_gave_can_be_put(workspace):
    workspace.put("configs/c", {"name": "Big", "resources": {"memory_mb": 8192}})
    shown = workspace.get("configs/c").json
    assert workspace.put("configs/c", shown).json == shown


@pytest.mark.parametrize(
    "body, field",
    [
        ({"timeout": 5}, "timeout"),
        ({"timeout": None}, "timeout"),
        ({"timeout_s": 601}, "timeout_s"),
        ({"timeout_s": 0}, "timeout_s"),
        ({"timeout_s": "5"}, "timeout_s"),
        ({"name": ""}, "name"),
        ({"name": "two\nlines"}, "name"),
        ({"type": "docker"}, "type"),
        ({"template": "../etc"}, "template"),
        ({"resources": 1}, "resources"),
        ({"resources": {"memory_mb": 100.5}}, "resources.memory_mb"),
        ({"resources": {"memory_mb": 1e300}}, "resources.memory_mb"),
        ({"resources": {"gpus": 1}}, "resources.gpus"),
        ({"network": {"allow": "example.test"}}, "network.allow"),
        ({"network": {"allow": ["example.test", None]}}, "network.allow.1"),
        ({"env": {"A=B": "x"}}, "env.A=B"),
        ({"env": {"A": 1}}, "env.A"),
        ({"env": {"A": "x\0y"}}, "env.A"),
        ({"env": {f"V{n}": "x" * 30000 for n in range(5)}}, "env"),
    ],
)
def test_a_bad_value_is_refused_with_its_field_and_changes_nothing(workspace, body, field):
    before = workspace.put("configs/c", {"timeout_s": 5}).json
    for method in ("PUT", "PATCH"):
        problem = workspace.request(method, "configs/c", body, expect="invalid_field")
        assert problem["field"] == field
        assert problem["detail"].startswith(field)
    assert workspace.get("configs/c").json == before


def test_a_setting_that_nothing_acts_on_gets_a_warning(workspace):
    made = workspace.put(
        "configs/c", {"timeout_s": 5, "persistent_workspace": {"desktop_idle_s": 5}}
    )
    assert [warning.split(":")[0] for warning in made["warnings"]] == [
        "persistent_workspace.desktop_idle_s"
    ]
    changed = workspace.patch("configs/c", {"persistent_workspace": {"enabled": True}})
    assert changed["warnings"] == []


@pytest.mark.parametrize("role", ["backend", "workspace_admin", "member"])
def test_other_roles_see_only_the_id_and_name(workspace, role):
    assert workspace.put("configs/c", {"name": "C", "env": {"TOKEN": "t"}})["env"] == {"TOKEN": "t"}
    other = workspace.as_role(role, "ann")
    assert other.get("configs/c").json == {"id": "c", "name": "C"}
    assert other.items("configs") == [
        {"id": "system-default", "name": "System default"},
        {"id": "c", "name": "C"},
    ]


def test_configurations_belong_to_their_workspace(daemon, workspace):
    other = daemon.new_workspace()
    workspace.put("configs/c", {})
    other.get("configs/c", expect="config_not_found")
    other.delete("configs/c", expect="config_not_found")
    assert other.put("agents/a", {"config": "c"}, expect=400)["field"] == "config"
    workspace.delete("configs/c")
    workspace.patch("configs/c", {}, expect="config_not_found")


def test_the_list_has_the_system_default_and_then_the_oldest_first(workspace):
    for name in "zam":
        workspace.put(f"configs/{name}", {})
    for limit in (1, 3, 100):
        listed = workspace.items("configs", limit=limit)
        assert [config["id"] for config in listed] == ["system-default", "z", "a", "m"]


def test_the_system_default_is_read_only(workspace):
    assert workspace.get("configs/system-default")["read_only"] is True
    for method in ("PUT", "PATCH", "DELETE"):
        workspace.request(method, "configs/system-default", {}, expect="config_read_only")


def test_the_system_default_comes_from_the_file_and_hides_its_environment(new_daemon):
    daemon = new_daemon("[system_default]\nname = House\nresources.memory_mb = 512\nenv.T = hush")
    workspace = daemon.new_workspace()
    shown = workspace.get("configs/system-default")
    assert (shown["name"], shown["resources"]["memory_mb"]) == ("House", 512)
    assert "env" not in shown.json
    assert b"hush" not in shown.body + workspace.get("configs").body


def test_the_system_defaults_network_is_the_workspaces_or_the_companys_or_the_files(new_daemon):
    daemon = new_daemon("system_default.network.allow = file.test, other.test")
    one, other = daemon.new_workspace(), daemon.new_workspace()

    def allowed():
        return [each.get("configs/system-default")["network"]["allow"] for each in (one, other)]

    assert allowed() == [["file.test", "other.test"]] * 2
    one.patch("/v1/settings", {"system_default_network": {"allow": ["company.test"]}})
    one.patch("", {"system_default_network": {"allow": []}})
    assert allowed() == [[], ["company.test"]]
    one.patch("", {"system_default_network": None})
    assert allowed() == [["company.test"]] * 2
