"""An upload opens by the name that a person or a model would type for it."""

import concurrent.futures
import json

import pytest
from support import notices, quote, wait_for
from support.clients.tools import call

pytestmark = pytest.mark.on_node

DECOMPOSED, COMPOSED = "Ma\u0308rz.csv", "M\u00e4rz.csv"
TYPED = {
    DECOMPOSED: COMPOSED,
    "\u1112\u1161\u11ab.txt": "\ud55c.txt",
    "Screenshot at 9.41.00\u202fAM.png": "Screenshot at 9.41.00 AM.png",
    "Q3\u00a0plan.txt": "Q3 plan.txt",
    "\u200e\u2068chat\u2069\u200f.txt": "chat.txt",
    "\ufeffsoft\u00adhyphen\u200b.txt ": "softhyphen.txt",
    "Ann\u2019s \u2013 plan.txt": "Ann's - plan.txt",
    "Rene\u0301\u2019s.txt": "Ren\u00e9\u2019s.txt",
}


def upload(conversation, name, data):
    return conversation.put(f"attachments/{quote(name)}", data=data)


def shell(conversation, command):
    return call(conversation, "run_shell", command=command)


def top(conversation):
    return [item["name"] for item in conversation.items("files/")]


def test_both_names_open_by_code_and_by_the_routes(conversation):
    for stored in TYPED:
        assert upload(conversation, stored, stored.encode())["name"] == stored
    wanted = {name: stored for stored, typed in TYPED.items() for name in (stored, typed)}
    code = f"""
import json
for name, text in json.loads({json.dumps(wanted)!r}).items():
    for folder in "uploads", "/mnt/data", "/mnt/user-data/uploads":
        assert open(f"{{folder}}/{{name}}").read() == text, (folder, name)
"""
    conversation.py(code)
    for name, stored in wanted.items():
        for route in "attachments", "files/uploads":
            assert conversation.get(f"{route}/{quote(name)}").body == stored.encode()
    assert sorted(item["name"] for item in conversation.items("attachments")) == sorted(TYPED)
    assert conversation.items("artifacts") == []


def test_code_that_lists_the_uploads_finds_each_once(conversation):
    upload(conversation, DECOMPOSED, b"1")
    for _ in "first", "after a stop":
        assert conversation.sh("cat uploads/* /mnt/data/*") == "11"
        assert conversation.get(f"files/uploads/{quote(COMPOSED)}").body == b"1"
        assert conversation.sh(f"ls uploads >&2; cat uploads/{COMPOSED}") == "1"
        conversation.post("stop")


def test_an_edit_by_the_typed_name_is_delivered_once(conversation):
    upload(conversation, DECOMPOSED, b"1")
    run = conversation.run(f"echo 2 >>/mnt/data/{COMPOSED}")
    assert [item["name"] for item in run["artifacts"]] == [DECOMPOSED]


def test_uploads_whose_names_look_alike_are_both_kept(conversation):
    both = f"cat uploads/{COMPOSED} uploads/{DECOMPOSED} /mnt/data/{COMPOSED}"
    upload(conversation, DECOMPOSED, b"d")
    assert conversation.sh(both) == "ddd"
    upload(conversation, COMPOSED, b"c")
    assert conversation.sh(both) == "cdc"
    for status in 204, 404:
        conversation.delete(f"attachments/{quote(COMPOSED)}", expect=status)
    assert conversation.sh(both) == "ddd"
    conversation.delete(f"attachments/{quote(DECOMPOSED)}")
    assert conversation.items("files/uploads") == []
    assert conversation.sh("ls -A /mnt/data/") == ""


def test_an_attachment_is_deleted_by_its_typed_name(conversation):
    upload(conversation, DECOMPOSED, b"d")
    conversation.delete(f"attachments/{quote(COMPOSED)}")
    assert conversation.items("attachments") == []


def test_a_name_that_is_all_invisible_keeps_to_itself(conversation):
    for name in "\u200b", ".\u200b.":
        upload(conversation, name, b"1")
    assert len(conversation.items("files/uploads")) == 2


def test_a_tools_run_opens_an_upload_with_no_folder_and_leaves_nothing(conversation, python):
    code = 'import pandas as pd; print(pd.read_csv("sales.csv").n.sum())'
    for number in 3, 4:
        upload(conversation, "sales.csv", b"n\n%d\n" % number)
        assert call(conversation, "run_python", code=code) == f"{number}\n"
        assert top(conversation) == ["outputs", "uploads"]
    assert python(code)["status"] == "failed"

    call(conversation, "write_file", path="/workspace/job.py", content=code)
    assert shell(conversation, "python3 job.py") == "4\n"
    upload(conversation, DECOMPOSED, b"m")
    upload(conversation, "a (1).txt", b"a")
    assert shell(conversation, rf"cat ./{COMPOSED} a\ \(1\).txt") == "ma\n"
    assert top(conversation) == ["job.py", "outputs", "uploads"]


@pytest.mark.parametrize("source", ["uploads/a.csv", "/mnt/data/a.csv", 'uploads/"a.csv"'])
def test_nothing_is_lent_to_code_that_knows_where_the_upload_is(conversation, source):
    upload(conversation, "a.csv", b"1\n")
    assert shell(conversation, "cat a.csv | tee outputs/a.csv").startswith("1\n")
    shell(conversation, f"[ -f a.csv ] || cp {source} .")
    assert "a.csv" in top(conversation)


def test_a_loan_does_not_replace_a_file_that_is_made_meanwhile(conversation):
    upload(conversation, "big", bytes(20 << 20))
    write_once_opened = """import ctypes, os
libc, IN_OPEN = ctypes.CDLL(None), 0x20
events = libc.inotify_init()
assert libc.inotify_add_watch(events, b"uploads/big", IN_OPEN) > 0
open("/tmp/watching", "w")
os.read(events, 4096)
with open("big", "w") as file:
    file.write("mine")
open("/tmp/written", "w")
"""
    conversation.python(write_once_opened, background=True)
    conversation.sh("until [ -e /tmp/watching ]; do sleep 0.01; done")
    command = "until [ -e /tmp/written ]; do sleep 0.01; done; wc -c <big"
    assert shell(conversation, command) == "4\n"


@pytest.mark.parametrize("making", ["cp", "cp -p", "ln -s", "mv"])
def test_code_can_still_put_an_upload_there_itself(conversation, making):
    upload(conversation, "a.csv", b"1\n")
    assert shell(conversation, f"{making} uploads/a.csv . && cat a.csv") == "1\n"
    assert "a.csv" in top(conversation)


def test_a_copy_that_is_changed_stays_and_the_upload_is_not_written_to(conversation):
    upload(conversation, "a.csv", b"1\n")
    assert 'not got "/workspace/a.csv"' in shell(conversation, "echo 2 >>a.csv")
    assert shell(conversation, "cat a.csv uploads/a.csv") == "1\n2\n1\n"


def test_a_copy_stays_current_for_a_program_that_goes_on(conversation):
    upload(conversation, "a.csv", b"1")
    shell(
        conversation, "(until [ -e go ]; do sleep 0.01; done; cp a.csv b; mv b seen; sleep 300) &"
    )
    upload(conversation, "a.csv", b"2")
    conversation.put("files/go", data=b"")
    wait_for(lambda: "seen" in top(conversation), "the program to read it")
    assert conversation.get("files/seen").body == b"2"
    conversation.post("stop")
    assert "a.csv" not in top(conversation)


def test_a_run_that_ends_takes_no_copy_from_another(conversation):
    upload(conversation, "a.csv", b"1\n")
    waiting = "touch on; until [ -e go ]; do sleep 0.01; done; cat a.csv"
    with concurrent.futures.ThreadPoolExecutor() as threads:
        first = threads.submit(shell, conversation, waiting)
        wait_for(lambda: "on" in top(conversation), "the first run")
        assert shell(conversation, "cat a.csv") == "1\n"
        assert notices(conversation.run("touch go")) == []
        assert first.result() == "1\n"
    assert "a.csv" not in top(conversation)
