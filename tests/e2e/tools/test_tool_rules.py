"""Publishing needs approval as network use does, and a configuration can leave tools out."""

import concurrent.futures

import pytest
from support import Conversation, wait_for
from support.clients.interfaces import mcp_session, tool_call
from support.clients.tools import Held, call, names, refusal
from support.skills.installs import Config

pytestmark = pytest.mark.on_node


def with_file(conversation):
    ann = conversation.acting(user="ann")
    ann.put("files/a.txt", data=b"hello")
    return ann


def commands(workspace):
    return workspace.items("audit", kind="command")[::-1]


@pytest.mark.parametrize("approval", ["risky", "always"])
def test_publishing_waits_for_approval_and_happens_once(workspace, new_conversation, approval):
    ann = with_file(new_conversation(approval=approval))
    held = Held(ann, "publish_file", path="a.txt", expires_in_s=30 * 86400)
    card = held.run["approval"]
    assert card["tool"] == "publish_file" and '"path":"a.txt"' in card["command"]
    assert card["reasons"] == ["Makes a link by which anyone can download the file for 30 days."]
    assert held.again(expect=202)["run"]["id"] == held.run["id"]
    assert [run["approval"] for run in ann.items("runs", status="awaiting_approval")] == [card]
    ann.acting(user="bob").post(f"{held.url}/approval", {"decision": "approve"}, expect="not_owner")
    assert ann.items("links") == []

    result = held.decide("approve")
    [link] = ann.items("links")
    assert result["text"].startswith(ann.daemon.url + link["url"]) and not result["is_error"]
    assert held.outcome()["text"] == result["text"] and len(ann.items("links")) == 1
    other = {"body": {"path": "b.txt"}, "headers": {"Idempotency-Key": "once"}}
    ann.post("tools/publish_file", **other, expect="idempotency_key_reused")

    record = commands(workspace)[0]
    assert record["command"] == card["command"] and record["run"] == held.run["id"]
    assert [record[name] for name in ("outcome", "decision", "approver")] == [
        "succeeded",
        "approve",
        "ann",
    ]
    ann.post("links", {"path": "a.txt"}, expect=201)


def test_without_a_yes_nothing_is_published(workspace, new_conversation):
    ann = with_file(new_conversation(approval="risky"))
    denied = Held(ann, "publish_file", "denied", path="a.txt").decide("deny")
    assert denied["is_error"] and "not approved" in denied["text"]

    cancelled = Held(ann, "publish_file", "cancelled", path="a.txt")
    assert ann.post(f"{cancelled.url}/cancel")["status"] == "cancelled"

    overtaken = Held(ann, "publish_file", "overtaken", path="a.txt")
    ann.put("turns/reading", {"protected": True})
    assert "may not leave" in overtaken.outcome()["text"]
    assert refusal(ann, "publish_file", path="a.txt") == "protected"
    ann.post("turns/reading/end")
    ann.post(f"{overtaken.url}/approval", {"decision": "approve"}, expect="already_decided")
    assert refusal(ann.acting(turn="reading"), "publish_file", path="a.txt") == "protected"

    missing = Held(ann, "publish_file", "missing", path="b.txt").decide("approve")
    assert missing["is_error"] and missing["error"]["code"] == "not_found"

    assert ann.items("links") == []
    assert [(record["outcome"], record["refusal"]) for record in commands(workspace)] == [
        ("denied", None),
        ("cancelled", None),
        ("denied", "protected"),
        ("refused", "protected"),
        ("refused", "protected"),
        ("failed", "not_found"),
    ]


def test_an_unanswered_call_is_denied(new_conversation):
    ann = with_file(new_conversation(approval="risky", approval_timeout_s=0.2))
    result = ann.post("tools/publish_file", {"path": "a.txt"}, query={"wait_s": 120})
    assert result["run"]["status"] == "denied" and "in time" in result["text"]
    assert ann.items("links") == []


def test_an_mcp_client_waits_for_the_decision(workspace, new_conversation):
    ann = with_file(new_conversation(approval="risky"))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        calls = [tool_call("publish_file", path="a.txt")]
        session = pool.submit(mcp_session, ann, calls, "sdk", ann.id)
        waiting = wait_for(
            lambda: session.done() or ann.items("runs", status="awaiting_approval"),
            "a waiting run",
            90,
        )
        assert ann.items("links") == []
        ann.post(f"runs/{waiting[0]['id']}/approval", {"decision": "approve"})
        [result] = session.result()["outcomes"]
    assert ann.items("links")[0]["url"] in result["content"][0]["text"]
    assert [record["interface"] for record in commands(workspace)] == ["mcp"]


def test_publishing_is_audited_and_spends_no_budget(workspace, conversation):
    turn = with_file(conversation).acting(turn="t")
    turn.put("turns/t", {"max_runs": 0})
    call(turn, "publish_file", path="a.txt")
    [record] = commands(workspace)
    assert (record["outcome"], record["turn"], record["interface"]) == ("succeeded", "t", "tool")
    assert record["command"].startswith("publish_file") and turn.get("turns/t")["runs"] == 0


def test_a_left_out_tool_is_not_listed_or_callable(workspace, new_conversation):
    ann = with_file(new_conversation(timeout_s=60))
    everything, left_out = names(ann), ["run_shell", "publish_file", "read_file"]
    workspace.patch(f"configs/{ann.id}", {"disabled_tools": left_out})
    assert names(ann) == [name for name in everything if name not in left_out]
    assert refusal(ann, "run_shell", command="touch ran") == "tool_disabled"
    assert refusal(ann, "read_file", path="a.txt") == "tool_disabled"
    unknown = ann.post("tools/other", {}, expect="tool_not_found")["detail"]

    calls = [["listTools", {}], tool_call("publish_file", path="a.txt")]
    session = mcp_session(ann, calls, conversation=ann.id)
    listed, published = session["outcomes"]
    assert [tool["name"] for tool in listed["tools"]] == names(ann)
    assert published["isError"] and ann.items("links") == []
    for name in left_out:
        assert name not in unknown + session["instructions"] + str(listed)
    assert [(record["command"], record["refusal"]) for record in commands(workspace)] == [
        (name, "tool_disabled") for name in ("run_shell", "read_file", "publish_file")
    ]
    assert call(ann, "run_python", code="import os; print(os.path.exists('ran'))") == "False\n"
    assert ann.sh("cat a.txt") == "hello"


def test_every_tool_can_be_left_out_also_while_code_is_off(workspace):
    config = Config(workspace)
    config.install("greeter", {"scripts/greet.sh": "echo hi"})
    conversation = config.conversation()
    everything = names(conversation)
    config.api.patch("", {"disabled_tools": ["run_skill_script"]})
    assert "greet.sh" not in call(conversation, "load_skill", name="greeter")

    config.api.patch("", {"disabled_tools": everything})
    for run_code in True, False:
        workspace.patch("features", {"run_code": run_code})
        offer = conversation.get("tools")
        assert offer["items"] == [] and "skill" not in offer["prompt"]
        assert "can't run code" in offer["prompt"]
        assert refusal(conversation, "load_skill", name="greeter") == "tool_disabled"
    typo = config.api.patch("", {"disabled_tools": ["pull"]}, expect="invalid_field")
    assert "pull_link" in typo["detail"]


def test_the_system_default_can_leave_out_the_calculator(new_daemon):
    daemon = new_daemon('[system_default]\nenabled = false\ndisabled_tools = ["calculate"]')
    assert names(Conversation(daemon.new_workspace())) == []


def test_a_tool_that_is_left_out_while_its_call_waits_does_not_run(workspace, new_conversation):
    ann = with_file(new_conversation(approval="always"))
    calls = [
        Held(ann, "publish_file", "1", path="a.txt"),
        Held(ann, "run_shell", "2", command="true"),
    ]
    workspace.patch(f"configs/{ann.id}", {"disabled_tools": ["publish_file", "run_shell"]})
    for held in calls:
        run = ann.post(f"{held.url}/approval", {"decision": "approve"}, query={"wait_s": 120})
        assert (run["status"], run["notices"][0]["code"]) == ("denied", "tool_disabled")
    assert ann.items("links") == []


def test_a_turns_links_are_replaced_only_by_a_list(conversation):
    links = ["https://example.test/a?b=1", "HTTP://Bücher.test/ü", "http://localhost:PORT"]
    assert conversation.put("turns/t", {})["links"] == []
    assert (
        conversation.put("turns/t", {"links": [f" {links[0]}\r\n", *links[1:]]})["links"] == links
    )
    assert conversation.put("turns/t", {"max_runs": 3})["links"] == links
    for bad in ["example.test"], [links[0]] * 1001, [links[0] + "a" * 16384], [1], links[0]:
        assert "links" in conversation.put("turns/t", {"links": bad}, expect=400)["detail"]
    assert conversation.get("turns/t")["links"] == links
    assert conversation.put("turns/t", {"links": []})["links"] == []
