"""The file tools beyond /workspace."""

import pytest
from support.clients.tools import call, problem, refusal

pytestmark = pytest.mark.on_node


def test_the_file_tools_work_in_tmp(workspace, conversation):
    saved = conversation.post("tools/write_file", {"path": "//tmp/./a b/é.sh", "content": "echo 1"})
    assert (saved["text"], saved["artifacts"]) == ('Saved "/tmp/a b/é.sh".\n', [])
    conversation.sh("chmod +x /tmp/a*/*; echo made >/tmp/b")
    call(conversation, "edit_file", path="/tmp/a b/é.sh", old_text="1", new_text="2")
    assert conversation.sh("/tmp/a*/*; ls -A /tmp/a*") == "2\né.sh\n"
    assert call(conversation, "read_file", path="/tmp/b") == "made\n"
    listed = call(conversation, "list_files", path="/tmp/", recursive=True)
    assert '"a b" folder\n"a b/é.sh" 6 bytes\n"b" 5 bytes\n' in listed
    [_, record] = workspace.items("audit", action="file.write")
    assert record["target"] == "/tmp/a b/é.sh"

    conversation.py("import PIL.Image; PIL.Image.new('RGB', (7, 5)).save('/tmp/a.png')")
    assert conversation.post("tools/view_image", {"path": "/tmp/a.png"})["images"]
    call(conversation, "write_file", path="/tmp/large", content="x" * (8 << 20))
    call(conversation, "write_file", path="/tmp/empty", content="")
    conversation.post("stop")
    assert conversation.sh("stat -c %s /tmp/large /tmp/empty") == f"{8 << 20}\n0\n"

    assert problem(conversation, "read_file", path="/tmp/x")["detail"] == "/tmp/x does not exist"
    for folder in "/tmp", "/tmp/a b":
        assert refusal(conversation, "write_file", path=folder, content="") == "is_a_folder"
    for path in "/tmpfile", "/tmp/../etc/passwd", "/var/tmp/a", "/":
        assert refusal(conversation, "read_file", path=path) == "invalid_field"


def test_only_a_tool_publishes_from_tmp_and_the_routes_stay_in_the_workspace(conversation):
    conversation.sh("echo hello >/tmp/a; ln -s /tmp/a link")
    url = call(conversation, "publish_file", path="/tmp/a").splitlines()[0]
    assert conversation.get(url.removeprefix(conversation.daemon.url)).body == b"hello\n"
    conversation.post("links", {"path": "/tmp/a"}, expect="invalid_field")
    conversation.get("files/%2Ftmp%2Fa", expect="not_found")
    conversation.get("files/link", expect="link_not_followed")


def test_a_link_in_tmp_leads_only_to_tmp_and_the_workspace(conversation):
    conversation.sh(
        """echo w >w; cd /tmp; echo t >t; mkfifo pipe; mkdir /tmp2; echo no >/tmp2/a
        ln -s t near; ln -s /workspace work; ln -s /etc etc; ln -s /tmp2 like; ln -s /dev dev
        ln -s /proc/self proc; ln -s /proc/self/root/tmp magic; ln -s loop loop"""
    )
    assert call(conversation, "read_file", path="/tmp/near") == "t\n"
    call(conversation, "edit_file", path="/tmp/work/w", old_text="w", new_text="x")
    assert conversation.sh("cat w") == "x\n"
    for path in "etc/passwd", "like/a", "dev/zero", "proc/environ", "magic/t", "loop/a":
        path, folder = f"/tmp/{path}", f"/tmp/{path.split('/')[0]}"
        for tool, arguments in [
            ("read_file", dict(path=path)),
            ("view_image", dict(path=path)),
            ("publish_file", dict(path=path)),
            ("list_files", dict(path=folder)),
            ("write_file", dict(path=f"{folder}/new/a", content="")),
        ]:
            assert refusal(conversation, tool, **arguments) == "link_not_followed", (tool, path)
    assert refusal(conversation, "write_file", path="/tmp/near", content="") == "is_a_link"
    assert refusal(conversation, "read_file", path="/tmp/pipe") == "not_a_file"
    conversation.sh("test ! -e /etc/new; rm -r /tmp; ln -s /etc /tmp")
    assert refusal(conversation, "read_file", path="/tmp/passwd") == "link_not_followed"
    assert refusal(conversation, "write_file", path="/tmp/a", content="") == "link_not_followed"


def test_a_secret_in_tmp_stays_hidden(workspace, new_conversation):
    ann = new_conversation(timeout_s=60).acting(user="ann")
    workspace.put(f"users/ann/configs/{ann.id}/secrets/TOKEN", {"value": "very-secret"})
    ann.sh("cd /tmp; echo $TOKEN >a; touch $TOKEN")
    assert call(ann, "read_file", path="/tmp/a") == "[secret:TOKEN]\n"
    assert "very" not in call(ann, "list_files", path="/tmp")
    assert refusal(ann, "edit_file", path="/tmp/a", old_text="v", new_text="") == "holds_secret"
    assert refusal(ann, "publish_file", path="/tmp/a") == "holds_secret"


@pytest.mark.local_only("a node's disk has the size of its template")
def test_a_write_that_does_not_fit_leaves_the_old_file_in_tmp(new_conversation):
    conversation = new_conversation(resources={"disk_mb": 32})
    conversation.sh(
        "echo old >/tmp/a; fallocate -l $(($(df -k --output=avail . | tail -1) - 6000))K b"
    )
    assert (
        refusal(conversation, "write_file", path="/tmp/a", content="x" * (4 << 20)) == "disk_full"
    )
    assert conversation.sh("cat /tmp/*") == "old\n"


def test_other_sandboxes_folders_are_taken(conversation):
    conversation.put("attachments/in.csv", data=b"a,b\n")
    assert call(conversation, "read_file", path="/mnt/user-data/uploads/in.csv") == "a,b\n"
    assert '"in.csv"' in call(conversation, "list_files", path="/mnt/user-data/uploads/")
    for path in "/mnt/user-data/outputs/a.md", "/mnt/outputs/b.md":
        [artifact] = conversation.post("tools/write_file", {"path": path, "content": path})[
            "artifacts"
        ]
        assert conversation.get(artifact["url"]).body == path.encode()
    assert call(conversation, "write_file", path="/mnt/data/c.md", content="c").startswith(
        'Saved "/mnt/data/c.md"'
    )
    assert (
        problem(conversation, "read_file", path="/mnt/data/x")["detail"]
        == "/mnt/data/x does not exist"
    )
    assert "/mnt/data" in problem(conversation, "read_file", path="/mnt/database")["detail"]
