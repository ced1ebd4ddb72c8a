"""Every file in /workspace/outputs reaches the user, once and whole."""

import concurrent.futures
import contextlib

import pytest
from support import Conversation, notices, output, wait_for
from support.clients.e2b import NEWEST, E2bSandbox, Sdk
from support.clients.websockets import Terminal
from support.sandbox_state import MB, SECOND_H, await_state, state, write

pytestmark = pytest.mark.on_node

EXPIRING = {"ttl_s": 0.05, "idle_reclaim_s": 0.1, "delete_paused_after_h": 0.1 * SECOND_H}
HALVES = b"first half\nsecond half\n"


def names(reply):
    return [item["name"] for item in reply["artifacts"]]


def contents(conversation, items):
    return [(item["name"], conversation.get(item["url"]).body) for item in items]


def kept(conversation, **query):
    return contents(conversation, conversation.items("artifacts", **query))


def until(name):
    return f"until [ -e /workspace/{name} ]; do sleep 0.01; done"


def await_file(conversation, name):
    wait_for(lambda: conversation.get(f"files/{name}", expect=...).status == 200, name)


def leave_writer(conversation):
    """A child that has half written outputs/a, and writes the rest at finish_writer()."""
    halves = f"echo first half; touch half; {until('go')}; echo second half"
    return conversation.run(f"({{ {halves}; }} >outputs/a; touch whole) & {until('half')}")


def finish_writer(conversation):
    conversation.put("files/go", data=b"")
    await_file(conversation, "whole")


@pytest.mark.vm
def test_a_file_that_a_child_still_writes_waits_and_comes_whole_with_the_next_run(conversation):
    first = leave_writer(conversation)
    assert (names(first), notices(first)) == ([], ["artifact_waiting"])
    second = conversation.run("true")
    assert (names(second), notices(second), kept(conversation)) == ([], [], [])

    finish_writer(conversation)
    third = conversation.run("rm outputs/a")
    assert contents(conversation, third["artifacts"]) == kept(conversation) == [("a", HALVES)]
    assert names(conversation.run("true")) == []


@pytest.mark.vm
@pytest.mark.parametrize(
    "hold",
    [
        "pass",
        "os.setgid(9); os.setuid(9); os.dup2(fd, 0); os.execlp('sleep', 'sleep', '300')",
        "libc.mmap(None, 5, 3, 1, fd, 0); os.close(fd)",
    ],
    ids=["descriptor", "other-user", "mapping"],
)
def test_a_file_waits_however_it_is_held_for_writing(python, conversation, hold):
    run = python(
        f"""
import ctypes, os, time
libc = ctypes.CDLL(None)
fd = os.open("outputs/held", os.O_RDWR | os.O_CREAT)
os.write(fd, b"12345")
open("outputs/read", "w").close()
reader = open("outputs/read")
ready, started = os.pipe()
if not (child := os.fork()):
    {hold}
    os.close(started)
    time.sleep(300)
os.close(started)
os.read(ready, 1)
print(child)
"""
    )
    assert names(run) == ["read"]
    child = output(run).strip()
    last = conversation.run(f"kill {child}; while [ -e /proc/{child} ]; do sleep 0.01; done")
    assert contents(conversation, last["artifacts"]) == [("held", b"12345")]


def test_a_turns_end_gives_what_no_reply_has_had(conversation):
    turn = conversation.acting(turn="t")
    assert names(turn.run("echo >outputs/early")) == ["early"]
    leave_writer(turn)
    server = turn.start("echo served >outputs/b; touch served; sleep 300")
    await_file(conversation, "served")
    finish_writer(conversation)

    late = conversation.post("turns/t/end")["artifacts"]
    assert sorted(contents(conversation, late)) == [("a", HALVES), ("b", b"served\n")]
    assert {f"runs/{item['run']}" for item in late if item["name"] == "b"} == {server}
    assert len(conversation.items("artifacts", turn="t")) == 3
    assert names(conversation.post("turns/t/end")) == names(conversation.run("true")) == []
    assert names(conversation.post(f"{server}/cancel")) == []


def test_a_writer_that_ends_with_its_turn_keeps_no_file_waiting(new_conversation):
    conversation = new_conversation(end_processes_with_turn=True)
    assert contents(conversation, leave_writer(conversation)["artifacts"]) == [
        ("a", b"first half\n")
    ]


def test_polling_the_list_makes_no_version_of_each_line_that_is_appended(conversation):
    append = "for n in $(seq 20); do echo $n >>outputs/log; sleep 0.02; done"
    conversation.sh(f"echo 0 >outputs/log; ({until('go')}; {append}) &")
    conversation.put("files/go", data=b"")
    wait_for(lambda: kept(conversation)[-1][1].endswith(b"20\n"), "the last line")
    assert len(kept(conversation)) <= 3


def test_what_is_put_or_typed_or_written_by_a_tool_is_delivered_once(conversation):
    conversation.put("files/outputs/put", data=b"put")
    (first,) = conversation.run("true")["artifacts"]
    assert (first["name"], first["run"]) == ("put", None)

    Terminal(conversation).sh("printf typed >outputs/typed")
    assert kept(conversation) == [("put", b"put"), ("typed", b"typed")]

    written = {"path": "outputs/tool", "content": "tool"}
    assert names(conversation.post("tools/write_file", written)) == ["tool"]
    assert names(conversation.post("tools/write_file", written)) == []
    assert names(conversation.run("true")) == [] and len(kept(conversation)) == 3


def test_what_e2bs_sdk_writes_is_delivered(daemon, workspace):
    with contextlib.closing(Sdk(daemon, NEWEST)) as sdk:
        sandbox = E2bSandbox(sdk, workspace.as_role("member", "ann"))
        sandbox.call("files.write", "/workspace/outputs/a.txt", "written")
        assert kept(sandbox) == [("a.txt", b"written")]
    workspace.delete()


def test_a_run_that_is_stopped_gives_what_it_wrote(conversation):
    path = conversation.start("echo done >outputs/a; (echo cut; touch on; sleep 300) >outputs/b")
    await_file(conversation, "on")
    conversation.post("stop")
    run = conversation.finish(path)
    expected = [("a", b"done\n"), ("b", b"cut\n")]
    assert run["status"] == "interrupted" and contents(conversation, run["artifacts"]) == expected
    assert names(conversation.run("true")) == [] and kept(conversation) == expected


def test_what_a_pause_delivers_comes_with_the_next_reply(conversation):
    conversation.put("files/outputs/a", data=b"a")
    conversation.post("pause")
    assert names(conversation.run("true")) == ["a"]
    assert names(conversation.run("true")) == []


@pytest.mark.parametrize("then", ["run", "turn", "expiry"])
def test_what_a_killed_daemon_left_is_delivered(new_daemon, then):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    hours = {"delete_paused_after_h": 0.1 * SECOND_H} if then == "expiry" else {}
    workspace.put("configs/own", hours)
    chat = Conversation(workspace)
    chat.put("", {"config": "own"})
    chat.sh("echo old >outputs/old")
    chat.start("echo new >outputs/new; touch on; sleep 300")
    await_file(chat, "on")
    daemon.kill()
    daemon.start()

    if then == "expiry":
        await_state(chat, "none")
    else:
        assert names(chat.run("true") if then == "run" else chat.post("turns/t/end")) == ["new"]
    assert kept(chat) == [("old", b"old\n"), ("new", b"new\n")]


@pytest.mark.parametrize(
    "config",
    [EXPIRING, {"persistent_workspace": {"enabled": True, "idle_s": 0.05}}],
    ids=["expiring", "persistent"],
)
def test_nothing_goes_with_the_disk_undelivered(new_conversation, config):
    conversation = new_conversation(**config, busy_ttl_s=0)
    assert names(leave_writer(conversation)) == []
    await_state(conversation, "none")
    assert kept(conversation) == [("a", b"first half\n")]
    assert names(conversation.run("true")) == [] and len(kept(conversation)) == 1


@pytest.mark.local_only("it looks at the daemon's own disks, layers or processes")
def test_a_disk_that_goes_for_room_is_delivered_first(daemon):
    workspace = daemon.new_workspace()
    workspace.patch("", {"capacity": {"disk_mb": 16}})
    idle, writer = Conversation(workspace), Conversation(workspace)
    idle.sh(write(8))
    idle.put("files/outputs/a", data=b"mine")
    idle.post("stop")
    writer.put("attachments/a", data=bytes(10 * MB))
    assert state(idle) == "none" and kept(idle) == [("a", b"mine")]
    workspace.delete()


def test_a_rollback_delivers_what_it_replaces_and_nothing_that_it_brings_back(conversation):
    conversation.sh("echo 1 >outputs/a")
    snapshot = conversation.post("snapshots", {})["id"]
    again = "echo 2 >outputs/a; echo b >outputs/b"
    conversation.sh(again)
    conversation.put("files/outputs/c", data=b"c")
    conversation.post(f"snapshots/{snapshot}/restore")
    before = [("a", b"1\n"), ("a", b"2\n"), ("b", b"b\n"), ("c", b"c")]
    assert kept(conversation) == before
    assert names(conversation.run("chmod +x outputs/a")) == [] and kept(conversation) == before
    # An answer that is made again has its files.
    assert names(conversation.run(again)) == ["a", "b"]


def test_a_fork_delivers_nothing_that_its_parent_did(conversation, workspace):
    conversation.sh("echo 1 >outputs/a")
    snapshot = conversation.post("snapshots", {})["id"]
    conversation.sh("echo 2 >outputs/a")
    for source in {}, {"snapshot": snapshot}:
        fork = Conversation(workspace)
        conversation.post("fork", {"conversation": fork.id, **source})
        assert names(fork.run("touch outputs/a")) == [] and len(kept(fork)) == 2
        assert names(fork.run("echo 3 >outputs/a")) == ["a"]
        fork.delete()


@pytest.mark.vm
def test_only_a_change_of_content_makes_another_artifact(conversation):
    conversation.sh("echo 1 >outputs/a")
    for same in "chmod 600 outputs/a", "touch outputs/a", "echo 1 >b; mv b outputs/a":
        assert names(conversation.run(same)) == []
    conversation.post("stop")
    assert names(conversation.run("echo 1 >outputs/a")) == []
    for text in "2121":
        disguised = f"touch -r outputs/a t; echo {text} >outputs/a; touch -r t outputs/a"
        assert names(conversation.run(disguised)) == ["a"]
    conversation.sh("rm outputs/a")
    assert names(conversation.run("echo 1 >outputs/a")) == ["a"]


@pytest.mark.parametrize("named", [True, False], ids=["named", "computed"])
def test_parallel_runs_give_each_file_once_and_whole(conversation, named):
    """Each has closed its half-written file when the one before it ends."""

    def work(number):
        path = f"outputs/part{number}" if named else f"outputs/part$((0+{number}))"
        return conversation.run(
            f"echo first half >{path}; touch on{number}; {until(f'go{number}')};"
            f"echo second half >>{path}"
        )

    conversation.sh("true")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        pending = [pool.submit(work, number) for number in range(4)]
        for number in range(4):
            await_file(conversation, f"on{number}")
        runs = []
        for number, run in enumerate(pending):
            conversation.put(f"files/go{number}", data=b"")
            runs.append(run.result())

    files = [f"part{number}" for number in range(4)]
    assert sorted(kept(conversation)) == [(name, HALVES) for name in files]
    assert sorted(name for run in runs for name in names(run)) == files
    for item in conversation.items("artifacts"):
        writer = runs[files.index(item["name"])]["id"]
        assert item["run"] == writer or (item["run"] is None and not named)
    assert not named or [names(run) for run in runs] == [[name] for name in files]


def test_runs_that_race_each_other_give_their_own_files(conversation):
    def work(worker):
        for name in (f"f{worker}-{number}" for number in range(10)):
            run = conversation.run(
                f"(echo first half; sleep 0.003; echo second half) >outputs/{name}"
            )
            assert contents(conversation, run["artifacts"]) == [(name, HALVES)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(conversation.items("artifacts")) == 40


def test_a_server_in_the_background_keeps_no_runs_files_waiting(conversation):
    conversation.put("files/make.sh", data=b"echo >outputs/report")
    conversation.start("cd outputs; sleep 300")
    run = conversation.run("sh make.sh")
    assert [(item["name"], item["run"]) for item in run["artifacts"]] == [("report", run["id"])]


def test_tools_folders_are_passed_over(conversation):
    folders = "node_modules site/node_modules .git site/.cache __pycache__"
    run = conversation.run(
        f"cd outputs; for d in {folders}; do mkdir -p $d; echo >$d/x; done;"
        "(cd node_modules; seq 21000 | xargs touch); echo | tee report.pdf site/a .env"
    )
    assert (names(run), notices(run)) == ([".env", "report.pdf", "site/a"], [])


def test_past_500_files_the_shallow_come_first_and_the_rest_follow(conversation):
    run = conversation.run("mkdir -p outputs/a/b; touch outputs/a/b/{1..500} outputs/{a/,}z")
    assert (names(run)[:2], len(names(run))) == (["z", "a/z"], 500)
    assert notices(run) == ["artifact_skipped"]
    assert len(names(conversation.run("true"))) == 2
    assert len({item["name"] for item in conversation.items("artifacts")}) == 502


def test_past_20000_entries_the_shallow_are_found(conversation):
    run = conversation.run("cd outputs; mkdir -p a/{1..20000}; touch a/1/deep {b..y}")
    assert (len(names(run)), notices(run)) == (24, ["artifact_skipped"])


def test_links_that_are_made_to_be_slow_do_not_hold_up_the_listing(conversation):
    run = conversation.python(
        """
import os
os.makedirs("outputs/slow")
os.mkdir("d")
for n in range(39):
    os.symlink("/workspace/" + "d/../" * 800 + f"link{n + 1}", f"link{n}")
for n in range(10_000):
    os.symlink("/workspace/link0", f"outputs/slow/.{n}")
os.makedirs("outputs/slow/deeper")
open("outputs/slow/deeper/file", "w").close()
open("d/file", "w").close()
os.symlink("../d/file", "outputs/link")
"""
    )
    assert names(run) == ["link", "slow/deeper/file"]
    assert "links that are slow to follow" in run["notices"][0]["detail"]


def test_what_is_passed_over_counts_towards_the_entries(conversation):
    run = conversation.run("cd outputs; touch a; mkdir b; cd b; seq -f .%g 20000 | xargs mkdir")
    assert (names(run), notices(run)) == (["a"], ["artifact_skipped"])


def test_a_file_that_can_be_no_artifact_is_told_of_once(conversation):
    conversation.put("files/outputs/big", data=bytes(21 * MB))
    conversation.post("stop")
    assert notices(conversation.run("true")).count("artifact_skipped") == 1
    conversation.post("stop")
    assert "artifact_skipped" not in notices(conversation.run("true"))
    assert names(conversation.run("truncate -s 1 outputs/big")) == ["big"]


def test_a_file_that_can_be_no_artifact_is_told_of_after_its_disk_has_gone(new_conversation):
    conversation = new_conversation(**EXPIRING)
    conversation.put("files/outputs/big", data=bytes(21 * MB))
    await_state(conversation, "none")
    assert sorted(notices(conversation.run("true"))) == ["artifact_skipped", "fresh_sandbox"]


def test_a_file_that_a_program_has_leased_is_delivered_before_a_rollback(conversation):
    snapshot = conversation.post("snapshots", {})["id"]
    lease = """import fcntl, signal
signal.signal(signal.SIGIO, signal.SIG_IGN)
print("mine", file=(held := open("outputs/a", "w")), flush=True)
fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
open("held", "w").close()
signal.pause()"""
    conversation.put("files/lease.py", data=lease.encode())
    conversation.run(f"python3 -S lease.py & {until('held')}")
    conversation.post(f"snapshots/{snapshot}/restore")
    assert kept(conversation) == [("a", b"mine\n")]


def test_an_artifact_says_whether_a_newer_one_supersedes_it(conversation):
    conversation.sh(r"echo 1 | tee outputs/{a,b,$'\xfe',$'\xff'}")
    (newest,) = conversation.run("echo 2 >outputs/a")["artifacts"]
    assert [item["superseded"] for item in conversation.items("artifacts")] == [True] + [False] * 4
    others = [("b", b"1\n"), ("\ufffd", b"1\n"), ("\ufffd", b"1\n")]
    assert kept(conversation, latest="true", limit=1) == [*others, ("a", b"2\n")]
    conversation.delete(newest["url"])
    assert kept(conversation, latest="true") == [("a", b"1\n"), *others]


def test_a_deleted_artifact_is_gone_and_audited_and_does_not_come_again(conversation, workspace):
    def used():
        return workspace.get("capacity")["disk_bytes"]["used"]

    (artifact,) = conversation.run(write(4, "outputs/a"))["artifacts"]
    conversation.post("stop")
    before = used()
    conversation.delete(artifact["url"], expect=204)
    assert before - used() == 4 * MB
    for call in conversation.get, conversation.delete:
        call(artifact["url"], expect="artifact_not_found")
    (record,) = [it for it in workspace.items("audit") if it.get("action") == "artifact.delete"]
    assert (record["target"], record["changes"]["name"]) == (artifact["id"], "a")

    assert names(conversation.run("touch outputs/a")) == [] == kept(conversation)
    assert names(conversation.run("echo >>outputs/a")) == ["a"]
