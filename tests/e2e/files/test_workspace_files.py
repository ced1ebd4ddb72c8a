"""Reading, writing, listing and deleting the files of a sandbox's /workspace."""

import random

import pytest
from support import quote, wait_for

pytestmark = pytest.mark.on_node


def listing(conversation, path, **query):
    return {item["name"]: item["type"] for item in conversation.items(f"files/{path}", **query)}


@pytest.mark.vm
def test_code_and_the_api_share_the_files(conversation):
    data = random.Random(1).randbytes(3_000_000)
    written = conversation.put(f"files/new/{quote('数据 1')}/a.bin", data=data)
    assert (written["path"], written["size"]) == ("new/数据 1/a.bin", len(data))
    conversation.sh("cp new/*/a.bin b.bin")
    assert conversation.get("files/b.bin").body == data
    assert conversation.head("files/b.bin").headers["Content-Length"] == str(len(data))
    assert listing(conversation, "new") == {"数据 1": "folder"}

    conversation.delete("files/b.bin")
    conversation.get("files/b.bin", expect="not_found")
    conversation.delete("files/b.bin", expect="not_found")
    assert conversation.sh("ls") == "new\noutputs\nuploads\n"


def test_a_folder_is_listed_in_pages_with_each_entrys_type(conversation):
    conversation.sh(r"touch {1..250} .hidden $'\xff'; ln -s 1 link; mkfifo pipe")
    assert listing(conversation, "", limit=100) == {
        **{str(n): "file" for n in range(1, 251)},
        **{".hidden": "file", "\ufffd": "file", "link": "link", "pipe": "other"},
        **{"outputs": "folder", "uploads": "folder"},
    }
    assert conversation.get("files").json == conversation.get("files/").json


def test_replacing_a_script_keeps_it_executable(conversation):
    conversation.sh("touch run.sh; chmod +x run.sh")
    conversation.put("files/run.sh", data=b"#!/bin/sh\necho new")
    assert conversation.sh(["./run.sh"]) == "new\n"


def test_what_another_user_of_the_sandbox_keeps_private_is_still_the_conversations(conversation):
    conversation.sh("mkdir d; echo a >d/a; chown -R user d; chmod 0 d/a d")
    assert conversation.get("files/d/a").body == b"a\n"


def test_a_folder_is_deleted_with_its_files_only_on_request(conversation):
    conversation.put("files/a/b/c", data=b"")
    conversation.put("files/a", data=b"", expect="is_a_folder")
    conversation.put("files/a/b/c/d", data=b"", expect="not_a_folder")
    conversation.delete("files/a", expect="folder_not_empty")
    conversation.delete("files/a", query={"recursive": "true"})
    conversation.delete("files/", query={"recursive": "true"}, expect="invalid_field")
    assert "a" not in listing(conversation, "")


def test_a_path_cannot_climb(conversation):
    conversation.put("files/a/b..c", data=b"ok")
    assert conversation.get("files/a%2Fb..c").body == b"ok"
    for path in ("..", "../etc/passwd", "a/../../x", "%2E%2E/x", "..%2Fx", "a%00", "x" * 256):
        conversation.get(f"files/{path}", expect=400)
        conversation.put(f"files/{path}", data=b"", expect=400)
        conversation.delete(f"files/{path}", expect=400)


def test_links_are_followed_inside_the_workspace_and_never_to_the_host(conversation, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("the host's")
    conversation.sh(
        'echo mine >a; ln -s /workspace/a inside; ln -s "$1" folder; ln -s "$1/secret" file;'
        'ln -s "../../../../../../../..$1" climbing; ln -s /proc/1/root"$1" magic;'
        "ln -s /etc etc; ln -s /dev/zero zero; ln -s loop loop",
        args=[str(tmp_path)],
    )
    assert conversation.get("files/inside").body == b"mine\n"
    for path in ("etc/passwd", "zero", "loop"):
        conversation.get(f"files/{path}", expect="link_not_followed")
    for folder in ("folder", "climbing", "magic"):
        for method in ("GET", "PUT", "DELETE"):
            reply = conversation.request(method, f"files/{folder}/secret", expect=...)
            assert reply["code"] in ("not_found", "link_not_followed")
    conversation.get("files/file", expect="not_found")
    conversation.put("files/file", data=b"replaces the link")
    for link in ("folder", "etc"):
        conversation.delete(f"files/{link}", query={"recursive": "true"})
    assert conversation.sh("test -e /etc/passwd && cat file") == "replaces the link"
    assert list(tmp_path.iterdir()) == [secret] and secret.read_text() == "the host's"


def test_a_pipe_or_a_socket_hangs_nothing(conversation):
    conversation.py("import os, socket; os.mkfifo('a'); socket.socket(socket.AF_UNIX).bind('b')")
    for name in "ab":
        conversation.get(f"files/{name}", expect="not_a_file")
        conversation.put(f"files/{name}", data=b"now a file")
        assert conversation.get(f"files/{name}").body == b"now a file"


def test_a_file_too_large_for_the_disk_is_refused_and_the_old_one_stays(new_conversation):
    conversation = new_conversation(resources={"disk_mb": 64})
    conversation.put("files/a", data=b"old")
    conversation.put("files/a", data=bytes(70 * 2**20), expect="too_large")
    conversation.put("files/a", data=(bytes(2**20) for _ in range(70)), expect="disk_full")
    conversation.put("files/b", data=bytes(30 * 2**20))
    conversation.put("files/a", data=bytes(40 * 2**20), expect="disk_full")
    assert conversation.get("files/a").body == b"old"


def test_a_file_that_a_program_has_leased_hangs_nothing(conversation):
    conversation.put("files/a", data=b"a")
    lease = """import fcntl, signal
signal.signal(signal.SIGIO, signal.SIG_IGN)
fcntl.fcntl(held := open("a", "a"), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("held", flush=True)
signal.pause()"""
    holder = conversation.start(["python3", "-Sc", lease])
    wait_for(lambda: conversation.get(holder)["stdout"], "the lease")
    conversation.get("files/a", expect="file_locked")
    conversation.post(f"{holder}/cancel")
    conversation.finish(holder)
    assert conversation.get("files/a").body == b"a"
