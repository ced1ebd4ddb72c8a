"""/mnt/data, /mnt/user-data and the other folders that models know from elsewhere."""

import base64
import io

import openpyxl
import pytest
from support import Conversation, notices, output, wait_for
from support.clients.tools import call
from support.clients.websockets import Terminal
from support.sandbox_state import MB, await_state

pytestmark = pytest.mark.on_node


def paths(run):
    assert run["status"] == "succeeded", run["stderr"]
    return [item["path"] for item in run["artifacts"]]


def kept(conversation):
    items = conversation.items("artifacts")
    return [(item["path"], conversation.get(item["url"]).body) for item in items]


@pytest.mark.smoke
def test_uploads_are_in_mnt_data_and_what_is_saved_there_is_delivered_once(conversation):
    conversation.put("attachments/sales.csv", data=b"n\n3\n5\n")
    run = conversation.python(
        """
import os, pandas as pd
pd.read_csv("/mnt/data/sales.csv").sum().to_csv("/mnt/data/r.csv", header=False)
os.makedirs("/mnt/data/charts/.cache")
open("/mnt/data/charts/a.txt", "w").write("a")
open("/mnt/data/charts/.cache/b", "w").write("b")
"""
    )
    assert paths(run) == ["/mnt/data/r.csv", "/mnt/data/charts/a.txt"] and not notices(run)
    assert [item["name"] for item in run["artifacts"]] == ["r.csv", "charts/a.txt"]
    again = conversation.run("ls /mnt/data uploads outputs; zip -qr /tmp/a.zip outputs uploads")
    assert output(again).split() == [
        *("/mnt/data:", "charts", "r.csv", "sales.csv"),
        *("outputs:", "uploads:", "sales.csv"),
    ]
    assert paths(again) == []
    assert kept(conversation) == [("/mnt/data/r.csv", b"n,8\n"), ("/mnt/data/charts/a.txt", b"a")]


def test_a_sandbox_that_does_not_use_mnt_data_has_nothing_more_in_its_workspace(conversation):
    conversation.put("attachments/a.csv", data=b"a")
    found = conversation.sh("cat /mnt/user-data/uploads/a.csv >&2; find . | sort")
    assert found.split() == [".", "./outputs", "./uploads", "./uploads/a.csv"]


def test_mnt_data_follows_the_uploads(conversation):
    conversation.put("attachments/a", data=b"1")
    conversation.put("attachments/b", data=b"1")
    assert conversation.sh("cd /mnt/data; grep . *") == "a:1\nb:1\n"
    conversation.put("attachments/a", data=b"2")
    conversation.delete("attachments/b")
    conversation.post("stop")
    conversation.put("attachments/c", data=b"3")
    assert conversation.sh("cd /mnt/data; grep . *") == "a:2\nc:3\n"
    assert kept(conversation) == []


def test_an_upload_is_delivered_only_if_its_bytes_are_changed(conversation):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.save(saved)
    conversation.put("attachments/budget.xlsx", data=saved.getvalue())
    conversation.put("attachments/a", data=b"1")
    for same in "touch /mnt/data/a", "cp uploads/a /mnt/data/", "printf 1 >/mnt/data/a":
        assert paths(conversation.run(same)) == []
    assert paths(conversation.run("rm uploads/a; ls /mnt/data")) == []
    assert paths(conversation.run("printf 2 >/mnt/data/a")) == ["/mnt/data/a"]
    conversation.delete("attachments/a")
    assert conversation.sh("cat /mnt/data/a") == "2"

    run = conversation.python(
        """
import openpyxl
book = openpyxl.load_workbook("/mnt/data/budget.xlsx")
book.active["A1"] = 42
book.save("/mnt/data/budget.xlsx")
"""
    )
    assert paths(run) == ["/mnt/data/budget.xlsx"]
    edited = openpyxl.load_workbook(io.BytesIO(conversation.get(run["artifacts"][0]["url"]).body))
    assert edited.active["A1"].value == 42
    assert conversation.get("files/uploads/budget.xlsx").body == saved.getvalue()


def test_files_are_copied_and_renamed_among_the_folders(conversation):
    conversation.put("attachments/x", data=b"x")
    run = conversation.run(
        "cp /mnt/user-data/uploads/x /mnt/user-data/outputs/x && cp uploads/x outputs/ && "
        "cp /mnt/data/x /mnt/outputs/y && cd /home/claude && echo 1 >/home/sandbox/w && cat w"
    )
    assert paths(run) == ["/workspace/outputs/x", "/workspace/outputs/y"]
    run = conversation.python(
        """
import os
os.rename("w", "/mnt/user-data/outputs/w")
os.rename("/mnt/outputs/w", "/mnt/data/w")
os.rename("/mnt/data/x", "/workspace/x")
"""
    )
    assert paths(run) == ["/mnt/data/w"]


def test_one_name_in_both_folders_is_two_artifacts(conversation):
    conversation.sh("echo 1 >outputs/a; echo 2 >/mnt/data/a")
    conversation.sh("rm -r outputs; echo 3 >/mnt/data/a")
    latest = conversation.items("artifacts", latest="true")
    assert {item["path"]: conversation.get(item["url"]).body for item in latest} == {
        "/workspace/outputs/a": b"1\n",
        "/mnt/data/a": b"3\n",
    }


def test_commands_take_the_links_for_folders(conversation):
    conversation.put("attachments/a.csv", data=b"a")
    assert conversation.sh("find /mnt/data -type f") == "/mnt/data/a.csv\n"
    assert conversation.sh("ls -la /mnt/data | tail -1").endswith(" a.csv\n")
    assert conversation.sh("ls -l /home/claude | tail -1").endswith(" uploads\n")
    assert conversation.sh("find /mnt/user-data/uploads -type f").endswith("/a.csv\n")
    assert conversation.sh("ln -s uploads up; find up") == "up\n"


@pytest.mark.parametrize(
    "command",
    ["python3 job/main.py", "cd job && python3 main.py", "cd job; python3 -c 'import save'"],
)
def test_a_script_can_be_the_first_to_name_mnt_data(conversation, command):
    conversation.put("files/job/main.py", data=b"import save")
    save = b"import os; open(os.path.join('/mnt', 'data', 'r.txt'), 'w').write('r')"
    conversation.put("files/job/save.py", data=save)
    assert paths(conversation.run(command)) == ["/mnt/data/r.txt"]


UNNAMED = "d=$(echo /zag/qngn | tr a-z n-za-m); "


@pytest.mark.vm
def test_a_path_that_is_worked_out_can_be_the_first_use(conversation):
    conversation.put("attachments/a.csv", data=b"a")
    conversation.put("attachments/b.csv", data=b"b")
    conversation.sh("echo old >old.txt; touch -d 2001-01-01 old.txt")
    run = conversation.run(
        UNNAMED + "mv old.txt $d; cp $d/a.csv $d/r.csv; printf 2 >>$d/b.csv; "
        "mkdir $d/more; printf c >$d/more/c.txt"
    )
    assert (len(paths(run)), notices(run)) == (4, [])
    assert dict(kept(conversation)) == {
        "/mnt/data/old.txt": b"old\n",
        "/mnt/data/r.csv": b"a",
        "/mnt/data/b.csv": b"b2",
        "/mnt/data/more/c.txt": b"c",
    }
    again = conversation.run(UNNAMED + "cat $d/*.csv $d/more/*; echo own >uploads/own.txt")
    assert (output(again), paths(again), notices(again)) == ("ab2ac", [], ["not_delivered"])


def test_an_upload_stays_one_if_only_its_mode_is_changed(conversation):
    conversation.put("attachments/a.sh", data=b"echo a")
    conversation.sh("true")
    conversation.post("stop")
    conversation.sh("find /dev/shm -mindepth 1 -delete")
    run = conversation.run(UNNAMED + "chmod +x $d/a.sh; $d/a.sh >$d/r.txt")
    assert paths(run) == ["/mnt/data/r.txt"]


@pytest.mark.local_only("a node sets the size of its disks")
def test_a_first_use_that_fills_the_disk_is_delivered_once_there_is_room(new_conversation):
    chat = new_conversation(resources={"disk_mb": 64})
    chat.put("attachments/big", data=bytes(15 * MB))
    fill = "cat /dev/zero >filler; for i in {1..99}; do mkdir filler$i || break; done"
    chat.run(UNNAMED + "echo r >$d/r.txt; " + fill)
    chat.sh("rm -r filler?*; truncate -s -8M filler")
    assert kept(chat) == [("/mnt/data/r.txt", b"r\n")]
    assert chat.sh("rm /mnt/data/big; wc -c <uploads/big") == f"{15 * MB}\n"


def test_the_configuration_can_be_the_only_one_to_name_it(new_conversation):
    chat = new_conversation(env={"OUT": "/mnt/data"})
    run = chat.python("import os; open(os.environ['OUT'] + '/r.txt', 'w').write('r')")
    assert paths(run) == ["/mnt/data/r.txt"]


@pytest.mark.parametrize("also", ["", "; sh /mnt/data/a.sh"])
def test_what_is_saved_among_the_uploads_by_their_own_name_is_not_delivered(conversation, also):
    conversation.put("attachments/a.sh", data=b"true")
    run = conversation.run("echo r >uploads/r.csv" + also)
    assert (paths(run), notices(run)) == ([], ["not_delivered"])


def test_a_program_goes_on_writing_the_file_that_it_opened_at_the_first_use(conversation):
    conversation.sh("mkfifo go")
    writer = "(printf 1; read <go; printf 2) >$d/r.txt 2>&1 & "
    assert paths(conversation.run(UNNAMED + writer + "until [ -s $d/r.txt ]; do :; done")) == []
    assert conversation.sh("cat /mnt/data/r.txt; echo >go") == "1"
    wait_for(lambda: kept(conversation) == [("/mnt/data/r.txt", b"12")], "the whole file")


def test_a_terminal_can_be_the_first_to_use_it_and_stay_there(conversation):
    conversation.put("attachments/a", data=b"a")
    terminal = Terminal(conversation)
    terminal.sh("cd /mnt/data; cp a b")
    assert kept(conversation) == [("/mnt/data/b", b"a")]
    conversation.put("attachments/late", data=b"late")
    assert paths(conversation.run("true")) == []
    terminal.sh("cat b late >c; printf 2 >>b")
    assert paths(conversation.run("true")) == ["/mnt/data/b", "/mnt/data/c"]
    assert sorted(kept(conversation)) == [
        ("/mnt/data/b", b"a"),
        ("/mnt/data/b", b"a2"),
        ("/mnt/data/c", b"alate"),
    ]
    terminal.sh("sed -i s/2/3/ b")
    run = conversation.run("cat /mnt/data/b")
    assert (output(run), paths(run)) == ("a3", ["/mnt/data/b"])


def test_the_model_is_told_a_path_that_opens(conversation):
    text = call(conversation, "run_shell", command="echo 1 >/mnt/data/a.txt")
    assert '"/mnt/data/a.txt"' in text
    run = conversation.run("mkfifo /mnt/data/pipe")
    assert run["notices"][0]["detail"].startswith("/mnt/data/pipe was not kept")


def test_the_file_tools_can_be_the_first_to_use_it(conversation):
    conversation.put("attachments/a.txt", data=b"first\n")
    assert "first" in call(conversation, "read_file", path="/mnt/data/a.txt")
    text = call(conversation, "write_file", path="/mnt/data/b.txt", content="b")
    assert 'Given to the user: "/mnt/data/b.txt"' in text
    assert kept(conversation) == [("/mnt/data/b.txt", b"b")]


def test_it_is_made_again_after_code_removes_it(conversation):
    conversation.put("attachments/a", data=b"a")
    for removal in "rm -rf /mnt/data", "rm -rf /workspace/.mnt", "rm -rf /mnt":
        conversation.sh(f"ls /mnt/data; {removal}")
        assert conversation.sh("cat /mnt/data/a /mnt/user-data/uploads/a") == "aa"
    assert kept(conversation) == []


def test_no_folder_is_made_through_a_link_in_place_of_mnt(conversation):
    conversation.sh("mkdir elsewhere; rm -r /mnt; ln -s /workspace/elsewhere /mnt")
    assert conversation.sh(": /mnt/outputs; ls -A elsewhere") == ""


@pytest.mark.parametrize("make", ["touch", "ln -s nowhere"])
def test_nothing_is_copied_while_its_place_is_taken(conversation, make):
    conversation.put("attachments/a", data=b"a")
    conversation.sh(f"mkdir .mnt; {make} .mnt/data")
    assert conversation.sh("cat /mnt/data/a; ls -A .mnt") == "adata\n"


def test_it_lasts_over_a_stop_a_rollback_and_a_fork(conversation, workspace):
    conversation.put("attachments/a", data=b"a")
    conversation.put("attachments/b", data=b"b")
    conversation.sh("printf B >/mnt/data/b; printf c >/mnt/data/c")
    snapshot = conversation.post("snapshots", {})["id"]
    conversation.sh("rm /mnt/data/*")
    conversation.put("attachments/d", data=b"d")
    conversation.post(f"snapshots/{snapshot}/restore")
    fork = Conversation(workspace)
    conversation.post("fork", {"conversation": fork.id})
    conversation.post("stop")
    for each in conversation, fork:
        run = each.run("cat /mnt/data/*")
        assert (output(run), paths(run)) == ("aBcd", [])
    fork.delete()


def test_a_persistent_workspace_keeps_it(new_conversation):
    chat = new_conversation(persistent_workspace={"enabled": True, "idle_s": 0.05})
    chat.put("attachments/a", data=b"a")
    chat.sh("printf b >/mnt/data/b")
    await_state(chat, "none")
    run = chat.run("cat /m?t/data/*")
    assert (output(run), paths(run), notices(run)) == ("ab", [], ["workspace_restored"])


def test_a_one_shot_delivers_from_both(workspace):
    command = "echo 1 >/mnt/data/a; echo 2 >/mnt/user-data/outputs/b"
    items = workspace.post("runs", {"command": command})["artifacts"]
    assert [(item["path"], base64.b64decode(item["content_base64"])) for item in items] == [
        ("/mnt/data/a", b"1\n"),
        ("/workspace/outputs/b", b"2\n"),
    ]


def test_another_user_can_do_there_what_it_can_in_the_workspace(conversation):
    conversation.put("attachments/a", data=b"a")
    conversation.sh("chmod 777 /workspace")
    code = "import os; os.setuid(9); open('/mnt/data/b', 'w').write(open('/mnt/data/a').read())"
    conversation.py(code)
    assert kept(conversation) == [("/mnt/data/b", b"a")]


@pytest.mark.local_only("a node sets the size of its disks")
def test_an_upload_that_the_disk_has_no_room_to_copy_is_there_too(new_conversation):
    chat = new_conversation(resources={"disk_mb": 64})
    chat.put("attachments/big", data=bytes(15 * MB))
    chat.sh("fallocate -l $(($(df --output=avail -k . | tail -1) - 8000))K filler")
    run = chat.run("wc -c </mnt/data/big")
    assert (output(run), paths(run)) == (f"{15 * MB}\n", [])
    assert paths(chat.run("echo 1 >>/mnt/data/big")) == ["/mnt/data/big"]
