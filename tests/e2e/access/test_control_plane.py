"""Rules that span the control plane, seen through real runs."""

import itertools

from support import Conversation, output, wait_for

WHERE = {"command": "printf %s ${ON:-system-default}"}


def test_the_dry_run_says_what_a_real_run_then_does(workspace):
    for name in ("first", "second", "doomed"):
        workspace.put(f"configs/{name}", {"env": {"ON": name}})
    for agent, config in (("chosen", "second"), ("unset", None), ("orphan", "doomed")):
        workspace.put(f"agents/{agent}", {"config": config})
    workspace.delete("configs/doomed")
    backend, seen = workspace.as_role("backend"), set()
    wishes = [
        {},
        {"config": "second"},
        {"config": "doomed"},
        {"agent": "chosen", "config": "first"},
    ]
    wishes += [{"agent": agent} for agent in ("chosen", "unset", "orphan", "missing")]

    for on, channel, wish in itertools.product((True, False), ("account", "widget"), wishes):
        workspace.patch("features", {"run_code": on})
        said = backend.get("dry-run", query={"user": "ann", "channel": channel, **wish})
        did = backend.acting("ann", channel).post("runs", WHERE | wish, expect=...)
        if said["allowed"]:
            assert output(did) == said["config"]
        else:
            assert (did.status, did["code"], did["detail"]) == (403, said["code"], said["reason"])
        seen.add(said["config"] or said["code"])
    refusals = {"no_sandbox", "channel_not_allowed", "code_execution_off"}
    assert seen == {"first", "second", "system-default"} | refusals


def test_the_dry_run_knows_that_a_conversation_was_deleted(workspace, conversation):
    question = {"conversation": conversation.id}
    assert workspace.get("dry-run", query=question)["allowed"]
    conversation.delete()
    workspace.get("dry-run", query=question, expect="conversation_deleted")


def test_the_dry_run_tells_a_member_what_their_run_would_meet(workspace):
    workspace.put("conversations/prepared", {})
    for name in ("anns", "deleted"):
        workspace.put(f"conversations/{name}", {"user": "ann"})
    workspace.delete("conversations/deleted")
    bob = workspace.as_role("member", "bob")
    for name in ("anns", "deleted"):
        bob.get("dry-run", query={"conversation": name}, expect="conversation_not_found")
        Conversation(bob, name).run("true", expect="conversation_not_found")
    assert bob.get("dry-run", query={"conversation": "prepared"})["allowed"]
    assert workspace.get("conversations/prepared")["user"] is None
    Conversation(bob, "prepared").sh("true")


def test_conversations_stop_when_the_deployment_withdraws_the_system_default(new_daemon):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    workspace.put("agents/unset", {})
    plain, with_agent = Conversation(workspace), Conversation(workspace)
    with_agent.put("", {"agent": "unset"})
    for conversation in (plain, with_agent):
        conversation.sh("true")
    workspace.put("configs/own", {})

    daemon.config = "pool_size = 0\nsystem_default.agents_fall_back = false"
    daemon.restart()
    with_agent.run("true", expect="no_sandbox")
    plain.sh("true")
    daemon.config = "pool_size = 0\nsystem_default.enabled = false"
    daemon.restart()
    plain.run("true", expect="no_sandbox")
    Conversation(workspace).sh("true")


def test_with_code_off_a_live_sandbox_ends_in_its_own_time(workspace, new_conversation):
    conversation = new_conversation(ttl_s=0.1, idle_reclaim_s=0.3)
    command = "echo begun; until [ -e go ]; do sleep 0.01; done"
    with conversation.events("POST", "runs", {"command": command}) as stream:
        assert [next(stream).name, next(stream).name] == ["run", "stdout"]
        workspace.patch("features", {"run_code": False})
        assert conversation.get()["state"] == "running"
        conversation.put("files/go", data=b"")
        assert list(stream)[-1].data["status"] == "succeeded"
    wait_for(lambda: conversation.get()["state"] == "stopped")


def test_a_back_end_that_spans_all_workspaces_needs_no_administrator(daemon):
    backend = daemon.admin.using(daemon.admin.post("/v1/keys", {"role": "backend"})["key"])
    customer = backend.within("a new customer")
    customer.put("", {"name": "Customer"}, expect=201)
    [config] = customer.items("configs")
    customer.put("agents/a", {"config": config["id"]})
    chat = Conversation(customer).acting("ann", turn="t")
    chat.put("", {"agent": "a"})
    chat.put("attachments/a", data=b"hers")
    [artifact] = chat.run("cp uploads/a outputs")["artifacts"]
    assert chat.get(artifact["url"]).body == b"hers"
    chat.post("turns/t/end")
    customer.delete("users/ann", query={"conversations": "true"})
    assert customer.items("conversations") == []
    daemon.admin.delete(customer.base)


def test_what_a_conversation_is_given_reaches_neither_the_audit_nor_the_log(
    daemon, workspace, new_conversation
):
    chat = new_conversation(env={"SHARED": "hush-config"}, approval="always")
    given = {"env": {"OWN": "hush-env"}, "stdin": "hush-input"}
    held = chat.run("echo $SHARED $OWN; tee outputs/a", **given, expect=202)
    run = chat.post(f"runs/{held['id']}/approval?wait_s=60", {"decision": "approve"})
    assert output(run) == "hush-config hush-env\nhush-input"
    link = chat.post("links", {"path": "outputs/a"})["url"]
    chat.using(None).get(link)
    chat.run("rm -rf /", **given, expect="command_refused")

    audit = workspace.get("audit/export").body.decode()
    assert "outputs/a" in audit
    for private in ("hush-", link[-32:], workspace.key[-32:]):
        assert private not in audit + daemon.log


def test_a_command_that_could_not_start_is_audited_as_refused_with_the_cause(
    workspace, new_conversation
):
    overloaded = new_conversation(template="absent").run("true", expect="template_missing")
    assert (overloaded.status, overloaded.headers["Retry-After"]) == (503, "1")
    new_conversation().run("true", cwd="missing", expect="invalid_field")
    assert [(r["outcome"], r["refusal"]) for r in workspace.items("audit", kind="command")] == [
        ("refused", "invalid_field"),
        ("refused", "template_missing"),
    ]
    assert [(total["runs"], total["refused"]) for total in workspace.items("usage")] == [(0, 2)]
