"""Switches, channels, configurations and the audit, as real runs meet them."""

import pytest
from support import Conversation, output

WHERE = "printf %s $ON"


def add_configs(workspace, *names):
    for name in names:
        workspace.put(f"configs/{name}", {"env": {"ON": name}})


def new(workspace, **fields):
    conversation = Conversation(workspace)
    conversation.put("", fields)
    return conversation


@pytest.mark.parametrize("level", ["company", "override", "workspace", "conversation"])
def test_each_switch_refuses_new_runs_at_once_and_leaves_the_rest(new_daemon, workspace, level):
    if level == "company":
        workspace = new_daemon("pool_size = 0").new_workspace()
    conversation = Conversation(workspace)
    switch = {
        "company": "/v1/settings",
        "override": "",
        "workspace": "features",
        "conversation": conversation.base,
    }[level]
    conversation.put("attachments/a", data=b"kept")
    run = conversation.run("cp uploads/a outputs")
    going = conversation.start("until [ -e go ]; do sleep 0.01; done; echo finished")

    workspace.patch(switch, {"run_code": False})
    for fields in ({}, {"background": True}):
        conversation.run("touch ran", **fields, expect="code_execution_off")
    conversation.python("open('ran', 'w')", context="main", expect="code_execution_off")
    if level != "conversation":
        Conversation(workspace).run("true", expect="code_execution_off")
        workspace.post("runs", {"command": "true"}, expect="code_execution_off")
    conversation.put("files/go", data=b"")
    assert output(conversation.finish(going)) == "finished\n"
    conversation.post("stop")
    for path in (run["artifacts"][0]["url"], "attachments/a", "files/outputs/a"):
        assert conversation.get(path).body == b"kept"

    workspace.patch(switch, {"run_code": True})
    conversation.sh("! test -e ran")


def test_only_signed_in_people_run_code_until_the_workspace_adds_a_channel(workspace):
    backend = workspace.as_role("backend")
    conversation = Conversation(backend)
    conversation.acting("ann").sh("true")
    others = [conversation, conversation.acting("ann", "widget")]
    for caller in [*others, backend]:
        caller.post("runs", {"command": "true"}, expect="channel_not_allowed")
    workspace.patch("features", {"code_channels": ["api", "widget"]})
    for caller in [*others, backend]:
        output(caller.post("runs", {"command": "true"}))
    conversation.acting("ann").run("true", expect="channel_not_allowed")


def test_a_conversation_gets_the_oldest_configuration_and_keeps_the_one_it_started_with(workspace):
    early = Conversation(workspace)
    assert early.sh(WHERE) == ""
    add_configs(workspace, "older", "newer")
    usual, asking = Conversation(workspace), new(workspace, config="older")
    asking.patch("", {"config": "newer"})
    for _ in range(2):
        assert [c.sh(WHERE) for c in (early, usual, asking)] == ["", "older", "newer"]
        early.post("stop")
    assert [c.get()["config"] for c in (early, usual)] == ["system-default", "older"]
    usual.patch("", {"config": "newer"}, expect="config_fixed")


def test_an_agent_runs_on_its_configuration_and_a_change_is_for_new_conversations(workspace):
    add_configs(workspace, "oldest", "first", "second")
    workspace.put("agents/unset", {})
    workspace.put("agents/a", {"config": "first"})
    assert new(workspace, agent="unset").sh(WHERE) == ""
    begun = new(workspace, agent="a")
    assert begun.sh(WHERE) == "first"
    workspace.patch("agents/a", {"config": "second"})
    assert (begun.sh(WHERE), new(workspace, agent="a").sh(WHERE)) == ("first", "second")
    workspace.delete("agents/a")
    begun.run("true", expect="no_sandbox")


def test_nothing_falls_back_when_a_configuration_is_deleted(workspace):
    add_configs(workspace, "other", "doomed")
    workspace.put("agents/a", {"config": "doomed"})
    begun, with_agent = new(workspace, config="doomed"), new(workspace, agent="a")
    begun.sh("true")
    begun.post("stop")
    workspace.delete("configs/doomed")
    add_configs(workspace, "doomed")
    for conversation in (begun, with_agent):
        conversation.run("true", expect="no_sandbox")
    workspace.patch("agents/a", {"config": "doomed"})
    assert with_agent.sh(WHERE) == "doomed"


def test_a_configurations_variables_reach_every_run(new_conversation):
    conversation = new_conversation(env={"WORD": "值 $x", "TZ": "Asia/Tokyo"})
    assert {
        conversation.sh('echo "$WORD" $(date +%Z)'),
        conversation.sh(["sh", "-c", 'echo "$WORD" JST']),
        conversation.py("import os, time; print(os.environ['WORD'], time.tzname[0])"),
        output(conversation.node("console.log(process.env.WORD, 'JST')")),
        output(conversation.finish(conversation.start('echo "$WORD" JST'))),
    } == {"值 $x JST\n"}
    assert conversation.sh("echo $WORD", env={"WORD": "own"}) == "own\n"


def test_the_system_defaults_variables_come_from_the_file(new_daemon):
    workspace = new_daemon("pool_size = 0\nsystem_default.env.ON = file").new_workspace()
    assert Conversation(workspace).sh(WHERE) == "file"


def test_the_audit_has_who_ran_what_and_outlives_the_conversation(workspace):
    workspace.put("configs/c", {"env": {"TOKEN": "private-variable"}})
    workspace.put("agents/a", {"config": "c"})
    conversation = new(workspace.as_role("backend"), agent="a").acting("ann", turn="t")
    command = "echo $TOKEN $OWN; tee outputs/a.txt >&2; exit 3 #" + "注" * 200
    run = conversation.run(command, stdin="private-input", env={"OWN": "private-too"})
    conversation.delete()

    (record,) = workspace.items("audit", kind="command")
    expected = {
        "user": "ann",
        "role": "backend",
        "channel": "account",
        "conversation": conversation.id,
        "turn": "t",
        "agent": "a",
        "config": "c",
        "run": run["id"],
        "command": command[:200],
        "outcome": "failed",
        "exit_code": 3,
        "duration_ms": run["duration_ms"],
        "artifacts": [{"id": run["artifacts"][0]["id"], "name": "a.txt", "size": 13}],
    }
    assert {name: record[name] for name in expected} == expected
    assert b"private-" not in workspace.get("audit/export", query={"format": "jsonl"}).body


def test_the_audit_has_refused_commands_and_one_shots_and_totals_them(workspace):
    backend = workspace.as_role("backend")
    ann = Conversation(backend).acting("ann")
    ann.put("turns/t", {"max_runs": 1})
    ran = [ann.run("sleep 0.01"), backend.acting("ann").post("runs", {"argv": ["echo", "a b"]})]
    ann.run("second", expect=403)
    ann.acting("bob").run("third", expect=403)
    ann.acting("ann", "widget").run("fourth", expect=403)

    records = workspace.items("audit", kind="command")[::-1]
    assert [(r["command"], r["user"], r["refusal"] or r["outcome"]) for r in records] == [
        ("sleep 0.01", "ann", "succeeded"),
        ("echo 'a b'", "ann", "succeeded"),
        ("second", "ann", "turn_budget_spent"),
        ("third", "bob", "not_owner"),
        ("fourth", "ann", "channel_not_allowed"),
    ]
    assert records[1]["conversation"] is None
    totals = {
        t["user"]: (t["runs"], t["refused"], t["duration_ms"]) for t in workspace.items("usage")
    }
    assert totals == {"ann": (2, 2, sum(run["duration_ms"] for run in ran)), "bob": (0, 1, 0)}


def test_the_audit_has_a_command_from_its_start_even_if_the_daemon_is_killed(new_daemon):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    conversation = Conversation(workspace)
    with conversation.events("POST", "runs", {"command": "echo begun; sleep 300"}) as stream:
        run = next(stream).data["id"]
        assert [record["outcome"] for record in workspace.items("audit", run=run)] == ["running"]
        daemon.kill()
    daemon.start()
    assert [record["outcome"] for record in workspace.items("audit", run=run)] == ["interrupted"]
    assert conversation.get(f"runs/{run}")["status"] == "interrupted"
