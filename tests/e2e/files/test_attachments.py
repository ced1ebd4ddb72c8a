"""Attachments and artifacts: the files that are kept outside the sandbox."""

import hashlib
import random
import re
import urllib.parse

import pytest
from support import Conversation, notices, output, quote, wait_for

pytestmark = [pytest.mark.smoke, pytest.mark.on_node]

MB = 2**20
NAMES = [
    "销售 报告.CSV",
    "تقرير.csv",
    "Báo cáo.csv",
    "Ba\u0301o ca\u0301o.csv",
    "📈 100% a+b #1?.csv",
    "-rf; \"$(x)\" 'y' \\ z.csv",
    ".hidden.csv",
    "名" * 83 + ".csv",
]


def saved_as(download):
    disposition = download.headers["Content-Disposition"]
    assert disposition.startswith("attachment;") and disposition.isascii()
    return urllib.parse.unquote(re.search(r"filename\*=UTF-8''([^;]+)$", disposition)[1])


def names(run):
    return sorted(artifact["name"] for artifact in run["artifacts"])


@pytest.mark.vm
def test_an_attachment_appears_in_uploads_and_follows_replacement_and_deletion(conversation):
    made = conversation.put("attachments/a.txt", data=b"first", expect=201)
    assert (made["path"], made["size"]) == ("/workspace/uploads/a.txt", 5)
    assert conversation.items("attachments") == [made.json]
    assert conversation.get()["state"] == "none"
    assert conversation.sh("cat uploads/a.txt") == "first"

    conversation.put("attachments/a.txt", data=b"x", headers={"If-None-Match": "*"}, expect=412)
    conversation.put("attachments/a.txt", data=b"second", expect=200)
    conversation.put("attachments/empty", data=b"", headers={"If-None-Match": "*"}, expect=201)
    assert conversation.sh("cat uploads/a.txt uploads/empty") == "second"

    conversation.delete("attachments/a.txt")
    assert conversation.sh("ls uploads") == "empty\n"
    conversation.get("attachments/a.txt", expect="attachment_not_found")
    conversation.delete("attachments/a.txt", expect="attachment_not_found")


def test_code_changes_only_its_copy_of_an_attachment(conversation):
    conversation.put("attachments/a.txt", data=b"original")
    conversation.sh("printf changed >uploads/a.txt")
    conversation.put("attachments/b.txt", data=b"")
    assert conversation.sh("cat uploads/a.txt; rm -r uploads") == "changed"
    assert conversation.get("attachments/a.txt").body == b"original"
    conversation.put("attachments/c.txt", data=b"c")
    assert conversation.sh("cat uploads/c.txt") == "c"


def test_an_attachment_that_code_is_in_the_way_of_gets_a_notice_and_holds_no_other_up(conversation):
    conversation.sh("mkdir uploads/a.txt")
    conversation.put("attachments/a.txt", data=b"a")
    conversation.put("attachments/b.txt", data=b"b")
    run = conversation.run(
        "cat uploads/b.txt && echo changed >uploads/b.txt && rmdir uploads/a.txt"
    )
    assert (output(run), notices(run)) == ("b", ["attachment_missing", "not_delivered"])
    run = conversation.run("cat uploads/*")
    assert (output(run), notices(run)) == ("achanged\n", [])


def test_attachments_and_artifacts_outlast_the_sandbox(new_conversation):
    conversation = new_conversation(ttl_s=0.05, idle_reclaim_s=0.1, delete_paused_after_h=0.00005)
    conversation.put("attachments/a.txt", data=b"uploaded")
    (artifact,) = conversation.run("mv uploads/a.txt outputs/b.txt")["artifacts"]
    wait_for(lambda: conversation.get()["state"] == "none", "the sandbox to be deleted")
    assert conversation.get(artifact["url"]).body == b"uploaded"
    assert conversation.get("attachments/a.txt").body == b"uploaded"
    assert conversation.get()["state"] == "none"

    run = conversation.run("cat uploads/a.txt; ls outputs")
    assert (output(run), notices(run)) == ("uploaded", ["fresh_sandbox"])


def test_names_in_any_script_survive_upload_and_download(workspace):
    conversation = Conversation(workspace, "chat/№ 1|%")
    for name in NAMES:
        conversation.put(f"attachments/{quote(name)}", data=name.encode())
        assert saved_as(conversation.get(f"attachments/{quote(name)}")) == name
        assert saved_as(conversation.get(f"files/uploads/{quote(name)}")) == name
    assert [item["name"] for item in conversation.items("attachments", limit=3)] == sorted(NAMES)

    run = conversation.run("cp -r uploads/. outputs")
    assert names(run) == sorted(NAMES)
    for artifact in run["artifacts"]:
        download = conversation.get(artifact["url"])
        assert saved_as(download) == download.body.decode() == artifact["name"]
        assert download.media_type == artifact["media_type"] == "text/csv"


def test_an_attachments_name_is_one_files_name(conversation):
    for name in ("..", ".", "..%2Fa", "a%2Fb", "a%00", "a%0Ab", "%FF", "x" * 256):
        conversation.put(f"attachments/{name}", data=b"", expect=400)
    conversation.put("attachments/" + "x" * 255, data=b"")
    assert conversation.sh("ls -A uploads") == "x" * 255 + "\n"


def test_a_name_that_code_chose_stays_text_in_a_header(conversation):
    run = conversation.run(r"echo a >outputs/$'a\r\nSet-Cookie: b'; echo a >outputs/$'\xff.txt'")
    assert names(run) == ["a\r\nSet-Cookie: b", "\ufffd.txt"]
    for artifact in run["artifacts"]:
        download = conversation.get(artifact["url"])
        assert download.body == b"a\n" and "Set-Cookie" not in download.headers


def test_attachments_and_artifacts_may_have_20_mb(conversation):
    data = random.Random(1).randbytes(20 * MB)
    conversation.put("attachments/a", data=data)
    for too_much in (data + b"!", iter([data, b"!"])):
        refusal = conversation.put("attachments/a", data=too_much, expect="too_large")
        assert "20 MB" in refusal["detail"]

    run = conversation.run("sha256sum uploads/a; cp uploads/a outputs; truncate -s 21M outputs/big")
    assert output(run).split()[0] == hashlib.sha256(data).hexdigest()
    assert (names(run), notices(run)) == (["a"], ["artifact_skipped"])
    assert re.search("outputs/big .* 20 MB", run["notices"][0]["detail"])
    assert conversation.get(run["artifacts"][0]["url"]).body == data
    assert len(conversation.get("files/outputs/big").body) == 21 * MB


def test_the_size_limits_can_be_set(new_daemon):
    daemon = new_daemon("pool_size = 0\n[limits]\nattachment_mb = 0.5\nartifact_mb = 0.25")
    conversation = Conversation(daemon.new_workspace())
    conversation.put("attachments/a", data=bytes(MB // 2))
    conversation.put("attachments/a", data=bytes(MB // 2 + 1), expect="too_large")
    run = conversation.run(f"truncate -s {MB // 4} outputs/a; truncate -s {MB // 4 + 1} outputs/b")
    assert (names(run), notices(run)) == (["a"], ["artifact_skipped"])


@pytest.mark.parametrize("path", ["attachments/a", "files/a"])
def test_an_upload_that_breaks_off_changes_nothing(conversation, path):
    conversation.put(path, data=b"whole")
    with conversation.begin("PUT", path, {"Content-Length": str(16 * MB)}, bytes(8 * MB)):
        assert conversation.get(path).body == b"whole"
    assert conversation.sh("find . -type f -exec cat {} +") == "whole"
    assert conversation.get(path).body == b"whole"


@pytest.mark.vm
def test_what_a_run_makes_or_changes_in_outputs_becomes_an_artifact_that_never_changes(
    conversation,
):
    first = conversation.acting(turn="t").run(
        "mkdir outputs/sub; echo 1 | tee elsewhere outputs/a.txt outputs/sub/b.json"
    )
    assert names(first) == ["a.txt", "sub/b.json"]
    assert names(conversation.run("cat outputs/a.txt")) == []
    second = conversation.run(
        "cp -p outputs/a.txt t; echo 2 >outputs/a.txt; touch -r t outputs/a.txt"
    )
    assert names(second) == ["a.txt"]
    assert names(conversation.run("rm -r outputs/*")) == []

    kept = conversation.items("artifacts", limit=1)
    first["artifacts"][0]["superseded"] = True
    assert kept == first["artifacts"] + second["artifacts"]
    assert [conversation.get(item["url"]).body for item in kept] == [b"1\n", b"1\n", b"2\n"]
    assert [item["media_type"] for item in kept] == ["text/plain", "application/json", "text/plain"]
    assert conversation.items("artifacts", turn="t") == first["artifacts"]
    assert conversation.items("artifacts", run=second["id"]) == second["artifacts"]
    conversation.put(kept[0]["url"], data=b"", expect="method_not_allowed")


def test_a_run_that_fails_or_is_cut_short_keeps_its_artifacts(conversation):
    assert names(conversation.run("echo >outputs/a; exit 1")) == ["a"]
    path = conversation.start("echo >outputs/b; echo made; sleep 300")
    wait_for(lambda: conversation.get(path)["stdout"])
    assert names(conversation.post(f"{path}/cancel")) == ["b"]


def test_runs_that_overlap_each_report_their_own_file(conversation):
    path = conversation.start("echo >outputs/a; echo made; until [ -e go ]; do sleep 0.01; done")
    wait_for(lambda: conversation.get(path)["stdout"])
    assert names(conversation.run("echo >outputs/b; touch go")) == ["b"]
    assert names(conversation.finish(path)) == ["a"]


def test_outputs_is_there_again_after_code_removed_it(conversation):
    conversation.sh("rm -r outputs")
    assert names(conversation.run("echo >outputs/a")) == ["a"]


def test_only_the_workspaces_regular_files_become_artifacts(conversation):
    run = conversation.run(
        "echo mine >kept; cd outputs; ln -s ../kept inside; ln -s /etc/passwd outside;"
        "ln -s loop loop; ln -s / root; mkfifo pipe"
    )
    assert (names(run), notices(run)) == (["inside"], ["artifact_skipped"] * 4)
    assert conversation.get(run["artifacts"][0]["url"]).body == b"mine\n"
    for replacement in ("ln -s /etc", "mkfifo"):
        run = conversation.run(f"rm -r outputs; {replacement} outputs")
        assert (run["status"], names(run)) == ("succeeded", [])


def test_a_run_gives_at_most_500_artifacts(conversation):
    run = conversation.run("touch outputs/{1..501}")
    assert (len(run["artifacts"]), notices(run)) == (500, ["artifact_skipped"])


def test_an_artifact_belongs_to_its_conversation(new_conversation):
    (artifact,) = new_conversation().run("echo >outputs/a")["artifacts"]
    new_conversation().get(f"artifacts/{artifact['id']}", expect="artifact_not_found")


@pytest.mark.parametrize("name, media_type", [("a.html", "text/html"), ("a.svg", "image/svg+xml")])
def test_html_and_svg_cannot_run_as_the_apis_origin(conversation, name, media_type):
    conversation.put(f"attachments/{name}", data=b"<script>alert(1)</script>")
    (artifact,) = conversation.run("cp uploads/* outputs")["artifacts"]
    for path in (f"attachments/{name}", f"files/outputs/{name}", artifact["url"]):
        download = conversation.get(path)
        assert (download.media_type, saved_as(download)) == (media_type, name)
        assert "sandbox" in download.headers["Content-Security-Policy"].split("; ")
        assert download.headers["X-Content-Type-Options"] == "nosniff"
