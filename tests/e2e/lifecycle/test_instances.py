"""Administering what has sandboxes: verifying, instances, and removing users and workspaces."""

import pytest
from support import Conversation, wait_for

pytestmark = pytest.mark.on_node


def steps(report):
    return {step["name"]: step["status"] for step in report["steps"]}


def started(workspace, name, **fields):
    conversation = Conversation(workspace, name)
    conversation.put("", fields)
    conversation.sh("true")
    return conversation


def test_testing_a_configuration_asks_its_driver(workspace):
    workspace.put("configs/c", {})
    for config in ("c", "system-default"):
        tested = workspace.post(f"configs/{config}/test")
        assert tested["ok"] and steps(tested) == {"driver": "passed"}
    workspace.post("configs/missing/test", expect="config_not_found")


@pytest.mark.local_only("it looks at the daemon's own templates")
def test_verification_names_the_step_that_failed_and_still_cleans_up(workspace):
    workspace.put("configs/absent", {"template": "absent"})
    assert not workspace.post("configs/absent/test")["ok"]
    report = workspace.post("configs/absent/verify")
    assert list(steps(report).values()) == ["failed"] + ["skipped"] * 4
    assert not report["ok"] and "absent" in report["steps"][0]["detail"]

    workspace.put("configs/broken", {"env": {"PATH": "/nowhere"}})
    report = workspace.post("configs/broken/verify")
    assert list(steps(report)) == ["driver", "create", "run", "network", "delete"]
    assert list(steps(report).values()) == ["passed", "passed", "failed", "skipped", "passed"]
    assert workspace.items("configs/broken/instances") == []
    assert [record["interface"] for record in workspace.items("audit", kind="command")] == [
        "verify"
    ]


def test_a_configuration_cannot_be_deleted_while_a_sandbox_of_it_runs_or_is_paused(workspace):
    workspace.put("configs/c", {})
    workspace.put("agents/analyst", {"config": "c"})
    a, b = started(workspace, "a", user="ann"), started(workspace, "b", agent="analyst")
    b.post("pause")
    started(workspace, "elsewhere", config="system-default")
    workspace.put("conversations/unused", {"config": "c"})
    assert workspace.items("configs/c/instances", limit=1) == [
        {"conversation": "a", "user": "ann", "agent": None, "state": "running"},
        {"conversation": "b", "user": None, "agent": "analyst", "state": "paused"},
    ]
    assert workspace.get("configs/c/instances")["agents"] == ["analyst"]

    refusal = workspace.delete("configs/c", expect="config_in_use")
    assert (refusal.status, refusal["conversations"]) == (409, ["a", "b"])
    workspace.patch("configs/c", {"timeout_s": 60})
    a.delete()
    assert workspace.delete("configs/c", expect=409)["conversations"] == ["b"]
    b.post("stop")
    workspace.delete("configs/c")
    workspace.put("configs/c", {})
    again = workspace.get("configs/c/instances")
    assert again["items"] == again["agents"] == []


def test_a_workspace_sees_only_its_own_instances_of_the_system_default(daemon):
    for name in ("one", "other"):
        workspace = daemon.new_workspace()
        workspace.put(f"agents/{name}", {})
        conversation = started(workspace, name)
        instances = workspace.get("configs/system-default/instances")
        assert [item["conversation"] for item in instances["items"]] == [conversation.id]
        assert instances["agents"] == [name]


def test_the_dry_run_answers_for_a_conversation(workspace):
    def answer(conversation, **question):
        found = workspace.get("dry-run", query={"conversation": conversation, **question})
        return found["config"] or found["code"]

    early = started(workspace, "early", user="ann")
    workspace.put("configs/later", {})
    assert (answer("early", user="ann"), answer("unmade")) == ("system-default", "later")
    early.patch("", {"run_code": False})
    assert answer("early") == "code_execution_off"
    bob = workspace.as_role("member", "bob")
    bob.get("dry-run", query={"conversation": "early"}, expect="conversation_not_found")
    assert [item["id"] for item in workspace.items("conversations")] == ["early"]


def test_removing_a_user_takes_their_keys_and_on_request_their_conversations(workspace):
    backend = workspace.as_role("backend")
    ann, bob = (workspace.as_role("member", user) for user in ("ann", "bob"))
    started(ann, "anns").start("sleep 300")
    bobs = started(bob, "bobs")
    backend.acting("bob").delete("users/ann", expect="forbidden")

    backend.delete("users/ann")
    ann.get("conversations", expect="invalid_key")
    assert backend.acting("ann").get("conversations/anns")["state"] == "stopped"
    backend.delete("users/ann", query={"conversations": "true"})
    backend.get("conversations/anns", expect="conversation_deleted")
    wait_for(lambda: workspace.items("audit", user="ann", outcome="cancelled"))
    assert len(workspace.items("audit", action="user.delete")) == 2
    bobs.sh("true")


def test_deleting_a_workspace_ends_all_in_it_and_keeps_its_audit(daemon, conversation):
    doomed = daemon.new_workspace()
    backend = doomed.as_role("backend")
    doomed.put("configs/c", {})
    chat = started(doomed, "chat")
    chat.put("attachments/a", data=b"a")
    chat.start("sleep 300")
    with doomed.events("POST", "runs", {"command": "sleep 300"}) as one_shot:
        doomed.delete()
        assert list(one_shot)[-1].data["status"] == "cancelled"
    chat.get(expect="workspace_not_found")
    ended = {"workspace": doomed.workspace, "outcome": "cancelled"}
    wait_for(lambda: len(daemon.admin.items("/v1/audit", **ended)) == 2)

    doomed.put("", {}, expect=201)
    backend.get("conversations", expect="invalid_key")
    assert [config["id"] for config in doomed.items("configs")] == ["system-default"]
    assert chat.sh("ls uploads") == ""
    conversation.sh("true")


def test_verification_obeys_the_switches_but_needs_no_channel(workspace):
    workspace.patch("features", {"code_channels": []})
    assert workspace.post("configs/system-default/verify")["ok"]
    workspace.patch("features", {"run_code": False})
    report = workspace.post("configs/system-default/verify")
    assert list(steps(report).values()) == ["passed", "passed", "failed", "skipped", "passed"]
    assert "turned off" in report["steps"][2]["detail"]
    assert workspace.items("audit", kind="command")[0]["refusal"] == "code_execution_off"
