"""A file that holds a secret's value becomes no artifact and no link."""

import pytest
from support import Conversation, notices, wait_for
from support.leaks import files_holding
from support.people import Person
from support.states import SECOND_H, await_state

LEAK = "env >outputs/env.txt; echo harmless >outputs/ok.txt"


@pytest.fixture
def ann(workspace):
    yield Person(workspace, "ann")
    workspace.delete()


def names(items):
    return [item["name"] for item in items]


def assert_refused(run):
    assert (names(run["artifacts"]), notices(run)) == (["ok.txt"], ["artifact_skipped"])
    assert all(word in run["notices"][0]["detail"] for word in ("env.txt", "[secret:KEY]"))


def test_a_run_and_a_one_shot_keep_no_such_file_and_say_why(ann, daemon):
    value, chat = ann.set("KEY"), ann.chat()
    assert_refused(ann.client.post("runs", {"command": LEAK}))
    assert_refused(chat.run(LEAK))
    assert names(chat.items("artifacts")) == ["ok.txt"]
    assert not files_holding(daemon.state_dir / "data", [value])
    assert names(chat.run("sed -i /^KEY=/d outputs/env.txt")["artifacts"]) == ["env.txt"]


def test_a_value_is_found_across_pieces_encoded_and_after_it_was_replaced(ann):
    ann.set("KEY")
    chat = ann.chat()
    chat.sh('(head -c $((256 * 1024 - 5)) /dev/zero; echo "$KEY") >split')
    chat.sh('printf "$KEY" | base64 -w0 >coded')
    ann.set("KEY")
    run = chat.run("mv split coded outputs")
    assert (run["artifacts"], notices(run)) == ([], ["artifact_skipped"] * 2)


def test_such_a_file_is_not_published_or_given_by_a_tool(ann):
    value, chat = ann.set("KEY"), ann.chat()
    chat.sh(LEAK)
    refusal = chat.post("links", {"path": "outputs/env.txt"}, expect="holds_secret")
    assert "[secret:KEY]" in refusal["detail"]
    published = chat.post("tools/publish_file", {"path": "outputs/env.txt"})
    assert published["is_error"] and "[secret:KEY]" in published["text"]
    written = chat.post("tools/write_file", {"path": "outputs/copy", "content": value})
    assert written["artifacts"] == [] and "[secret:KEY]" in written["text"]
    assert chat.items("links") == []
    chat.post("links", {"path": "outputs/ok.txt"})


def test_a_disk_that_is_opened_only_to_be_deleted_gives_no_such_file(new_daemon):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    workspace.put("configs/brief", {"delete_paused_after_h": 0.1 * SECOND_H})
    ann = Person(workspace, "ann", "brief")
    ann.set("KEY")
    chat = ann.chat()
    path = chat.start(f"{LEAK}; echo written; sleep 300")
    wait_for(lambda: chat.get(path)["stdout"])
    daemon.kill()
    daemon.start()
    await_state(chat, "none")
    assert names(chat.items("artifacts")) == ["ok.txt"]


def test_a_value_stays_masked_after_its_user_was_removed(ann, workspace):
    ann.set("KEY")
    backend = workspace.as_role("backend")
    chat = Conversation(backend.acting("ann"))
    chat.sh(LEAK)
    chat.sh("setsid sleep 600 >/dev/null 2>&1 &")
    workspace.delete("users/ann")

    assert chat.sh("grep ^KEY= outputs/env.txt") == "KEY=[secret:KEY]\n"
    assert chat.sh("grep -las KEY= /proc/[0-9]*/environ | wc -l") == "0\n"
    assert "KEY=[secret:KEY]" in chat.post("tools/read_file", {"path": "outputs/env.txt"})["text"]
    chat.post("links", {"path": "outputs/env.txt"}, expect="holds_secret")
    Conversation(backend, chat.id).get("files/outputs/env.txt", expect="holds_secret")
    chat.post("links", {"path": "outputs/ok.txt"})
