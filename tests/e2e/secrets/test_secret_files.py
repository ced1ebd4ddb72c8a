"""A file that holds a secret's value becomes no artifact or link, and opens only for its owner."""

import pytest
from support import Conversation, notices, wait_for
from support.clients.plain_http import Envd, call, send
from support.leaks import files_holding
from support.sandbox_state import SECOND_H, await_state
from support.users import Person

pytestmark = pytest.mark.on_node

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


def test_such_an_image_is_not_shown_to_the_model(ann):
    ann.set("KEY")
    chat = ann.chat()
    chat.py("from PIL import Image; Image.new('L', (1, 1)).save('a.png')")
    assert not chat.post("tools/view_image", {"path": "a.png"})["is_error"]
    chat.sh('echo "$KEY" >>a.png')
    assert chat.post("tools/view_image", {"path": "a.png"})["error"]["code"] == "holds_secret"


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


def test_only_the_owner_downloads_such_a_file(ann, workspace):
    backend = workspace.as_role("backend")
    value, chat = ann.set("KEY"), Conversation(backend.acting("ann"))
    chat.sh(f"{LEAK}; gzip -k outputs/env.txt; seq 200000 >long; : >empty")
    chat.patch("", {"shared": True})
    for owner in ann.client, backend.acting("ann"):
        assert value.encode() in Conversation(owner, chat.id).get("files/outputs/env.txt").body
    for client in Person(workspace, "bob").client, backend.acting("bob"), backend:
        other = Conversation(client, chat.id)
        for name in "env.txt", "env.txt.gz":
            refusal = other.get(f"files/outputs/{name}", expect="holds_secret")
            assert "[secret:KEY]" in refusal["detail"]
        for name in "long", "empty":
            assert other.get(f"files/{name}").body == chat.get(f"files/{name}").body


def test_e2b_gives_such_a_file_to_no_signed_url_and_only_to_its_owner(ann, workspace, daemon):
    backend = workspace.as_role("backend")
    value, envd = ann.set("KEY"), Envd(backend.acting("ann"))
    envd.conversation.sh("env >/tmp/env; echo harmless >/tmp/ok")
    assert send(daemon, "GET", envd.signed("/tmp/env"))["error_code"] == "holds_secret"
    assert send(daemon, "GET", envd.signed("/tmp/ok")).body == b"harmless\n"
    assert "holds_secret" in str(workspace.items("audit", action="file.read"))

    guest = Envd(backend, call(backend, "POST", f"/sandboxes/{envd.id}/connect", {}).json)
    assert guest.read("/tmp/env")["error_code"] == "holds_secret"
    assert guest.read("/tmp/ok").body == b"harmless\n"
    assert value.encode() in envd.read("/tmp/env").body


def test_others_download_a_file_too_large_to_search_only_where_no_value_was_given(new_daemon):
    workspace = new_daemon("pool_size = 0\nlimits.link_mb = 0.01").new_workspace()
    ann = Person(workspace, "ann")
    chat = ann.chat(shared=True)
    guest = Person(workspace, "bob").join(chat)
    chat.sh("truncate -s 11K large")
    guest.get("files/large")
    chat.patch("", {"shared": False})
    ann.set("KEY")
    chat.sh("true")
    chat.patch("", {"shared": True})
    assert "limits.link_mb" in guest.get("files/large", expect="too_large")["detail"]
    chat.get("files/large")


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


def test_a_stream_shows_a_new_user_of_that_id_nothing_of_a_removed_ones_value(ann, workspace):
    value = ann.set("KEY")
    chat = Conversation(workspace.as_role("backend").acting("ann"))
    chat.sh("true")
    workspace.delete("users/ann")
    run = chat.start(f"printf 'guess {value[:6]}'; sleep 300")
    assert wait_for(lambda: chat.get(run)["stdout"]) == f"guess {value[:6]}"


def test_the_copies_of_searched_downloads_count_as_the_workspaces_storage(ann, workspace):
    workspace.patch("", {"capacity": {"disk_mb": 100}})
    ann.set("KEY")
    chat = ann.chat()
    chat.sh("truncate -s 40M sparse")
    chat.patch("", {"shared": True})
    guest = Person(workspace, "bob").join(chat)
    with guest.begin("GET", "files/sparse", {}, b"") as slow:
        assert slow.getresponse().status == 200
        guest.get("files/sparse", expect="no_capacity")
    wait_for(lambda: guest.get("files/sparse", expect=...).status == 200)
