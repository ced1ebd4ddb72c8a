"""Commands that wait for the user's decision, and those that no decision can allow."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support import Conversation, wait_for
from support.conversation import notices

pytestmark = [pytest.mark.threads, pytest.mark.on_node]


@pytest.fixture
def chat(workspace):
    """chat(**config) gives Ann's conversation, as her back end reaches it."""
    backend = workspace.as_role("backend").acting(user="ann")

    def make(approval="risky", **fields):
        workspace.put("configs/careful", {"approval": approval, **fields})
        return Conversation(backend)

    return make


def hold(conversation, command=None, **fields):
    run = conversation.run(command, expect=202, **fields)
    assert run["status"] == "awaiting_approval" and run["approval"]["decision"] is None
    return f"runs/{run['id']}"


def decide(conversation, path, decision, **options):
    return conversation.post(
        f"{path}/approval", {"decision": decision}, query={"wait_s": 60}, **options
    )


def audited(workspace, path):
    [record] = [r for r in workspace.items("audit", kind="command") if f"runs/{r['run']}" == path]
    return record


@pytest.mark.parametrize(
    "request_, reason",
    [
        ({"command": "cd /tmp && sudo pip install left-pad"}, "pip install"),
        ({"command": "echo $(curl example.test)"}, "curl"),
        ({"command": "ls | env A=1 xargs sh -c 'wget \"$0\"'"}, "wget"),
        ({"argv": ["rm", "-r", "outputs"]}, "deletes /workspace/outputs"),
        ({"language": "bash", "code": "echo x >>/etc/hosts"}, "/etc/hosts"),
        ({"language": "python", "code": "import shutil; shutil.rmtree('data')"}, "rmtree"),
        ({"language": "node", "code": "fetch('https://example.test')"}, "fetch"),
        ({"argv": ["sh"], "stdin": "rm notes.txt"}, "notes.txt"),
        ({"command": "./unknown.sh"}, "unknown.sh"),
    ],
)
def test_a_risky_command_waits_and_says_why(chat, request_, reason):
    conversation = chat()
    approval = conversation.get(hold(conversation, **request_))["approval"]
    assert any(reason in text for text in approval["reasons"]), approval
    assert conversation.get()["state"] == "none"


def test_a_harmless_command_waits_only_where_all_do(chat):
    harmless = 'echo "rm -rf /" >notes.txt; grep -c curl notes.txt || true'
    assert chat("risky").sh(harmless) == "0\n"
    assert chat("never").sh("touch a && rm a && echo gone") == "gone\n"
    strict = chat("always")
    assert decide(strict, hold(strict, harmless), "approve")["stdout"] == "0\n"


def test_an_approved_run_is_exactly_what_was_shown(workspace, chat):
    conversation = chat("always")
    code = "import os, sys\nprint(sys.argv[1:], os.getcwd(), os.environ['WHO'], input())"
    wanted = dict(language="python", code=code, args=["a b"], cwd="/tmp", env={"WHO": "Việt"})
    path = hold(conversation, stdin="typed-once", **wanted)

    [listed] = conversation.items("runs", status="awaiting_approval")
    shown = listed["approval"]
    assert shown == conversation.get(path)["approval"]
    assert (shown["command"], shown["args"], shown["cwd"]) == (code, ["a b"], "/tmp")
    assert (shown["env"], shown["stdin"]) == ({"WHO": "Việt"}, "typed-once")
    conversation.post(f"{path}/approval", {"decision": "approve", "code": "x"}, expect=400)

    run = decide(conversation, path, "approve")
    assert (run["status"], run["stdout"]) == ("succeeded", "['a b'] /tmp Việt typed-once\n")
    kept = conversation.get(path)["approval"]
    assert (kept["decision"], kept["decided_by"]) == ("approve", "ann")
    assert "env" not in kept and "stdin" not in kept
    assert not conversation.items("runs", status="awaiting_approval")
    record = audited(workspace, path)
    assert (record["decision"], record["approver"]) == ("approve", "ann")
    assert record["outcome"] == "succeeded"


def test_a_denied_run_does_nothing(workspace, chat):
    conversation = chat()
    conversation.put("files/keep.txt", data=b"kept")
    path = hold(conversation, "rm keep.txt")
    run = decide(conversation, path, "deny")
    assert (run["status"], notices(run)) == ("denied", ["approval_denied"])
    assert conversation.get("files/keep.txt").body == b"kept"
    record = audited(workspace, path)
    assert (record["outcome"], record["decision"], record["approver"]) == ("denied", "deny", "ann")


def test_a_run_is_decided_once(chat):
    conversation = chat("always")
    path = hold(conversation, "echo ran >>log; cat log")
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda _: decide(conversation, path, "approve", expect=...), "x" * 8)
        )
    assert sorted(reply.status for reply in replies) == [200] + [409] * 7
    decide(conversation, path, "deny", expect="already_decided")
    assert conversation.finish(path)["stdout"] == "ran\n"

    easy = chat("never")
    decide(easy, easy.start("sleep 60"), "approve", expect="no_approval_needed")


def test_only_the_conversations_user_decides(workspace, chat):
    conversation = chat("always")
    conversation.put("", {"shared": True})
    path = hold(conversation, "true")
    admin = Conversation(workspace, conversation.id)
    unnamed = Conversation(workspace.as_role("backend"), conversation.id)
    for stranger in admin, unnamed, conversation.acting(user="bob"):
        decide(stranger, path, "approve", expect="not_owner")
    elsewhere = chat("always")
    elsewhere.put("", {})
    decide(elsewhere, path, "approve", expect="run_not_found")
    assert decide(conversation, path, "approve")["status"] == "succeeded"


def test_an_unanswered_run_is_denied(workspace, chat):
    conversation = chat(approval_timeout_s=0.3)
    path = f"runs/{conversation.run('rm a')['id']}"  # it may be denied before the reply
    run = conversation.get(path, query={"wait_s": 60})
    assert (run["status"], run["approval"]["decided_by"]) == ("denied", None)
    assert "in time" in run["notices"][0]["detail"]
    decide(conversation, path, "approve", expect="already_decided")
    assert audited(workspace, path)["decision"] == "deny"


def test_a_stream_shows_the_card_and_goes_on_after_the_decision(chat):
    conversation = chat("always")
    with conversation.events("POST", "runs", {"command": "echo late"}) as events:
        first = next(events).data
        assert (first["status"], first["approval"]["command"]) == ("awaiting_approval", "echo late")
        conversation.post(f"runs/{first['id']}/approval", {"decision": "approve"})
        assert [event.name for event in events] == ["stdout", "result"]


def test_a_repeated_request_gives_the_same_waiting_run(chat):
    conversation = chat("always")
    key = {"Idempotency-Key": "once"}
    path = hold(conversation, "echo hi", headers=key)
    assert hold(conversation, "echo hi", headers=key) == path
    decide(conversation, path, "approve")
    assert conversation.run("echo hi", headers=key, expect=200)["stdout"] == "hi\n"


def test_a_waiting_run_ends_when_it_is_cancelled_or_its_conversation_is_deleted(workspace, chat):
    conversation = chat("always")
    cancelled, orphaned = hold(conversation, "true"), hold(conversation, "true")
    assert conversation.post(f"{cancelled}/cancel")["status"] == "cancelled"
    decide(conversation, cancelled, "approve", expect="already_decided")
    conversation.delete()
    wait_for(lambda: audited(workspace, orphaned)["outcome"] == "cancelled")


def test_approval_does_not_outrank_what_changed_meanwhile(workspace, chat):
    conversation = chat()
    network, deletion = hold(conversation, "curl example.test"), hold(conversation, "rm a")
    conversation.put("turns/reading", {"protected": True})
    run = decide(conversation, network, "approve")
    assert (run["status"], notices(run)) == ("denied", ["command_refused"])
    workspace.patch("features", {"run_code": False})
    run = decide(conversation, deletion, "approve")
    assert (run["status"], notices(run)) == ("denied", ["code_execution_off"])
    assert conversation.get()["state"] == "none"


def test_a_restart_interrupts_a_waiting_run_and_keeps_none_of_its_input(new_daemon):
    daemon = new_daemon()
    workspace = daemon.new_workspace()
    workspace.put("configs/careful", {"approval": "always"})
    conversation = Conversation(workspace)
    path = hold(conversation, "cat", stdin="unshared-input")
    daemon.kill()
    assert not any(b"unshared-input" in f.read_bytes() for f in daemon.state_dir.rglob("*.db*"))
    daemon.start()
    assert conversation.get(path)["status"] == "interrupted"
    decide(conversation, path, "approve", expect="already_decided")


def test_a_one_shot_has_nobody_to_ask(workspace):
    workspace.put("configs/careful", {"approval": "risky"})
    refusal = workspace.post("runs", {"command": "rm a"}, expect="approval_required")
    assert "rm a" in refusal["detail"]
    assert workspace.post("runs", {"command": "echo fine"})["stdout"] == "fine\n"
    assert workspace.post("configs/careful/verify")["ok"]


@pytest.mark.parametrize("config", [{}, {"approval": "never"}, {"approval": "always"}])
def test_no_setting_permits_erasing_the_sandbox(workspace, new_conversation, config):
    conversation = new_conversation(**config)
    conversation.run("cd / && sudo rm -rf *", expect="command_refused")
    conversation.python("import shutil; shutil.rmtree('/')", expect="command_refused")
    workspace.post("runs", {"argv": ["rm", "-rf", "/"]}, expect="command_refused")
    refusals = [record["refusal"] for record in workspace.items("audit", outcome="refused")]
    assert refusals == ["command_refused"] * 3
    conversation.run("rm -rf /workspace/old")


def test_a_protected_turn_refuses_network_commands_until_it_ends(conversation):
    lookup = "curl --version >/dev/null || curl example.test"
    reading = conversation.acting(turn="reading")
    conversation.put("turns/reading", {"protected": True})
    assert conversation.put("turns/reading", {"protected": False})["protected"]
    for caller in reading, conversation, conversation.acting(turn="other"):
        caller.run(lookup, expect="command_refused")
    assert reading.py("print(6 * 7)") == "42\n"

    conversation.post("turns/reading/end")
    conversation.sh(lookup)
    reading.run(lookup, expect="command_refused")
