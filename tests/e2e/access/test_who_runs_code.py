"""Switches, channels and the choice of configuration, as the dry run reports them."""


def outcome(client, **question):
    """The configuration, or the refusal and who can lift it."""
    answer = client.get("dry-run", query=question)
    assert answer["allowed"] == (answer["config"] is not None) == (answer["reason"] is None)
    return answer["config"] or (answer["code"], answer["changed_by"])


def test_the_companys_switch_can_be_overridden_for_one_workspace(new_daemon):
    daemon = new_daemon()
    one, other = daemon.new_workspace(), daemon.new_workspace()
    on, off = "system-default", ("code_execution_off", "system_admin")
    assert daemon.admin.get("/v1/settings")["run_code"] is True

    one.patch("", {"run_code": False})
    assert (outcome(one), outcome(other)) == (off, on)
    one.patch("", {"run_code": True})
    daemon.admin.put("/v1/settings", {"run_code": False})
    assert (outcome(one), outcome(other)) == (on, off)
    one.patch("", {"run_code": None})
    assert outcome(one) == off


def test_a_workspace_has_a_switch_of_its_own(workspace):
    admin = workspace.as_role("workspace_admin")
    workspace.patch("", {"run_code": True})
    features = admin.patch("features", {"run_code": False})
    assert (features["effective"], features["locked"]) == (False, False)
    assert outcome(workspace) == ("code_execution_off", "workspace_admin")
    assert admin.patch("features", {"run_code": True})["effective"] is True
    assert outcome(workspace) == "system-default"


def test_a_workspace_cannot_turn_on_what_the_system_administrators_turned_off(workspace):
    admin = workspace.as_role("workspace_admin")
    workspace.patch("", {"run_code": False})
    problem = admin.patch("features", {"run_code": True}, expect="code_execution_off")
    assert "system administrators" in problem["detail"]

    features = admin.patch("features", {"locked": False, "code_channels": ["api"]})
    assert (features["effective"], features["locked"]) == (False, True)
    assert features["code_channels"] == ["api"]
    admin.patch("features", {"run_code": False})
    admin.put("features", {}, expect="code_execution_off")


def test_only_signed_in_people_run_code_until_the_workspace_adds_a_channel(workspace):
    backend = workspace.as_role("backend")
    refused = ("channel_not_allowed", "workspace_admin")
    assert outcome(backend, user="ann") == outcome(backend.acting("ann")) == "system-default"
    assert outcome(backend) == outcome(backend, user="ann", channel="widget") == refused

    workspace.patch("features", {"code_channels": ["API", "widget"]})
    assert outcome(backend) == outcome(backend.acting("ann", "widget")) == "system-default"
    assert outcome(backend, user="ann") == refused
    workspace.patch("features", {"code_channels": []})
    assert outcome(backend) == refused
    assert workspace.patch("features", {"code_channels": ["a b"]}, expect=400)["field"] == (
        "code_channels.0"
    )


def test_without_an_agent_the_oldest_configuration_comes_before_the_system_default(workspace):
    assert outcome(workspace) == "system-default"
    workspace.put("configs/older", {})
    workspace.put("configs/newer", {})
    workspace.patch("configs/older", {"timeout_s": 5})
    assert outcome(workspace) == "older"
    assert outcome(workspace, config="newer") == "newer"
    assert outcome(workspace, config="system-default") == "system-default"
    assert outcome(workspace, config="missing") == ("no_sandbox", "system_admin")
    workspace.delete("configs/older")
    assert outcome(workspace) == "newer"


def test_an_agent_uses_the_configuration_chosen_for_it_or_else_the_system_default(workspace):
    admin = workspace.as_role("workspace_admin")
    workspace.put("configs/first", {})
    workspace.put("configs/second", {})
    for chosen in ("second", "system-default", None):
        admin.put("agents/a", {"config": chosen})
        assert outcome(workspace, agent="a") == (chosen or "system-default")
        assert outcome(workspace, agent="a", config="first") == ("no_sandbox", "workspace_admin")
    admin.delete("agents/a")
    assert outcome(workspace, agent="a") == ("no_sandbox", "workspace_admin")


def test_an_agent_whose_configuration_was_deleted_stops_until_one_is_chosen_again(workspace):
    stopped = ("no_sandbox", "workspace_admin")
    workspace.put("configs/c", {})
    assert workspace.put("agents/a", {"config": "c"})["config_deleted"] is False
    workspace.delete("configs/c")
    assert outcome(workspace, agent="a") == stopped

    workspace.put("configs/c", {})
    assert workspace.patch("agents/a", {"name": "Renamed"})["config_deleted"] is True
    assert outcome(workspace, agent="a") == stopped
    assert workspace.patch("agents/a", {"config": "c"})["config_deleted"] is False
    assert outcome(workspace, agent="a") == "c"


def test_a_deployment_can_stop_agents_from_falling_back(new_daemon):
    workspace = new_daemon("system_default.agents_fall_back = false").new_workspace()
    workspace.put("agents/unset", {})
    workspace.put("agents/set", {"config": "system-default"})
    assert outcome(workspace, agent="unset") == ("no_sandbox", "workspace_admin")
    assert outcome(workspace, agent="set") == outcome(workspace) == "system-default"


def test_a_deployment_can_turn_the_system_default_off(new_daemon):
    workspace = new_daemon("system_default.enabled = false").new_workspace()
    workspace.put("agents/a", {})
    assert workspace.items("configs") == []
    assert outcome(workspace) == outcome(workspace, agent="a") == ("no_sandbox", "system_admin")
    workspace.put("agents/a", {"config": "system-default"}, expect=400)
    workspace.put("configs/system-default", {}, expect="config_read_only")
    workspace.put("configs/c", {})
    assert outcome(workspace) == "c"


def test_a_member_asks_only_about_themselves(workspace):
    ann = workspace.as_role("member", "ann")
    assert outcome(ann, user="ann") == "system-default"
    ann.get("dry-run", query={"user": "bob"}, expect="forbidden")
    assert outcome(workspace.as_role("workspace_admin"), user="bob") == "system-default"


def test_an_agent_has_all_none_or_some_skills(workspace):
    assert workspace.put("agents/a", {})["skills"] == "all"
    for skills in ("none", ["pdf", "报告"], []):
        assert workspace.patch("agents/a", {"skills": skills})["skills"] == skills
    for skills in ("some", "all\0", 1, {}, [1], [""]):
        assert workspace.patch("agents/a", {"skills": skills}, expect=400)["field"] == "skills"
