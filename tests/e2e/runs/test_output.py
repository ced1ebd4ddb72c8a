"""A run's output: cut to size, always UTF-8, live, and cheap however much there is."""

import contextlib
import http.client
import pathlib
import re
import sqlite3

import pytest
from support import Conversation, notices, output, wait_for

pytestmark = pytest.mark.on_node

MARKER = re.compile(r"\n\[\.\.\. (\d+) characters left out \.\.\.\]\n")


def numbers(count):
    return "".join(f"{n}\n" for n in range(1, count + 1))


def check_cut(cut, whole):
    start, left_out, end = MARKER.split(cut)
    assert start and end and whole.startswith(start) and whole.endswith(end)
    assert len(start) + int(left_out) + len(end) == len(whole)


def text_of(events, stream):
    return "".join(event.data["text"] for event in events if event.name == stream)


@pytest.mark.parametrize("stream, most", [("stdout", 8000), ("stderr", 2000)])
def test_a_reply_has_the_start_and_the_end_of_long_output(conversation, stream, most):
    def echo(text, **fields):
        run = conversation.run(f"cat >/dev/{stream}", stdin=text, **fields)
        assert run[f"{stream}_truncated"] == (run[stream] != text)
        return run[stream]

    fits = ("a中😀é" * most)[:most]
    assert echo(fits) == fits
    for whole in (fits + "!", numbers(30_000), fits * 300):
        cut = echo(whole)
        assert most - 10 <= len(cut) <= most
        check_cut(cut, whole)
    assert echo(numbers(30_000), **{f"max_{stream}_chars": 200_000}) == numbers(30_000)
    assert echo("start end", **{f"max_{stream}_chars": 3}) == "end"
    assert echo("anything", **{f"max_{stream}_chars": 0}) == ""


def test_a_traceback_survives_a_noisy_program(conversation):
    run = conversation.python("import sys\nprint('noise\\n' * 10**6, file=sys.stderr)\n{}['key']")
    assert run["stderr_truncated"] and "{}['key']" in run["stderr"]
    assert run["stderr"].startswith("noise\n") and run["stderr"].endswith("KeyError: 'key'\n")


def test_a_trace_keeps_a_megabyte_whole_and_the_ends_of_more(conversation):
    def trace(text):
        return conversation.get(f"runs/{conversation.run('cat', stdin=text)['id']}")["stdout"]

    assert trace("x" * 2**20) == "x" * 2**20
    cut = trace(numbers(500_000))
    check_cut(cut, numbers(500_000))
    assert 768 * 1024 <= len(cut) <= 2**20


def test_output_is_valid_utf8_whatever_the_bytes_and_wherever_they_are_split(conversation):
    data = (
        "aé中😀\0\x1b\u2028\r\n".encode() + b"\xff\xc0\xaf\xed\xa0\x80\xe4\xb8z\xf4\x90\xf0\x9f\x98"
    )
    # Each byte is written once the daemon has taken the one before out of the pipe.
    code = f"""if True:
        import fcntl, os, termios, time
        for byte in {data!r}:
            os.write(1, bytes([byte]))
            while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))):
                time.sleep(0.001)"""
    with conversation.events("POST", "runs", {"language": "python", "code": code}) as stream:
        events = list(stream)
    expected = data.decode(errors="replace")
    assert text_of(events, "stdout") == output(events[-1].data) == expected
    assert conversation.get(f"runs/{events[0].data['id']}")["stdout"] == expected


def test_output_that_is_not_utf8_gets_a_notice(conversation):
    conversation.put("files/data.csv", data="café;5 €\n".encode("cp1252"))
    for run in (
        conversation.run("head data.csv"),
        conversation.run("head data.csv >&2"),
        conversation.python("!head data.csv", context="c"),
    ):
        assert (run["stdout"] + run["stderr"], notices(run)) == (
            "caf\ufffd;5 \ufffd\n",
            ["not_utf8"],
        )
    assert "iconv" in conversation.post("tools/run_shell", {"command": "head data.csv"})["text"]
    run = conversation.run("iconv -f windows-1252 -t utf-8 data.csv")
    assert (output(run), notices(run)) == ("café;5 €\n", [])


def test_a_cut_character_or_a_real_replacement_character_gets_no_notice(conversation):
    for command in "echo \ufffd", "printf 中文 | head -c 4", "yes 中文😀 | head -n 300000":
        run = conversation.run(command)
        assert output(run) and notices(run) == [], command


@pytest.mark.parametrize(
    "redirection, told", [("", ["output_dropped"]), (">&2", ["output_dropped"]), (">log", [])]
)
def test_a_later_run_is_told_once_of_a_childs_dropped_output(conversation, redirection, told):
    # More than the pipes and a node's link hold, so some of it has been read when `done` is there.
    late = f"until [ -e go ]; do sleep 0.01; done; head -c 2M /dev/zero {redirection}; touch done"
    run = conversation.run(f"({late}) & echo ok")
    assert (output(run), notices(run)) == ("ok\n", [])
    assert notices(conversation.run("touch go; until [ -e done ]; do sleep 0.01; done")) == told
    wait_for(lambda: not notices(conversation.run("true")))


def test_what_a_filter_prints_as_its_run_ends_is_kept(conversation):
    late = "exec > >(cat; sleep 0.002; echo last); echo first"
    wait_for(lambda: output(conversation.run(late)) == "first\nlast\n")


def test_a_cell_is_told_of_output_that_was_dropped_before_it(conversation):
    def cell(code):
        return conversation.python(code, context="c")

    # More than the pipes and a node's link hold, so some of it has been read when `done` is there.
    late = "until [ -e go ]; do sleep 0.01; done; head -c 2M /dev/zero; touch done"
    assert notices(cell(f"import subprocess; child = subprocess.Popen({late!r}, shell=True)")) == []
    assert notices(cell("print(1)")) == []
    conversation.sh("touch go; until [ -e done ]; do sleep 0.01; done")
    assert notices(cell("print(2)")) == ["output_dropped"]
    run = cell("print(3)")
    assert (output(run), notices(run)) == ("3\n", [])


def test_notices_past_the_limit_are_marked_and_push_out_no_other_kind(new_conversation):
    def run(count):
        return notices(new_conversation().run(f"cd outputs; mkfifo $(seq {count})"))

    assert run(32) == ["artifact_skipped"] * 32
    assert run(40) == ["artifact_skipped"] * 32 + ["more_notices"]
    mixed = new_conversation().run(
        "cd outputs; mkfifo $(seq 40); sleep 300 &>z &" " until [ -e z ]; do sleep 0.01; done"
    )
    assert {"more_notices", "artifact_waiting"} <= set(notices(mixed))


@pytest.mark.parametrize(
    "language, code",
    [
        ("bash", "echo one; until [ -e go ]; do sleep 0.01; done; echo two >&2"),
        (
            "python",
            "import os, sys, time\nprint('one')\n"
            "while not os.path.exists('go'): time.sleep(0.01)\nprint('two', file=sys.stderr)",
        ),
        (
            "node",
            "console.log('one');\nwhile (!require('fs').existsSync('go'))"
            " await new Promise((wake) => setTimeout(wake, 10));\nconsole.error('two')",
        ),
    ],
    ids=["bash", "python", "node"],
)
def test_events_carry_output_while_the_run_goes_on(conversation, language, code):
    with conversation.events("POST", "runs", {"language": language, "code": code}) as stream:
        events = [next(stream), next(stream)]
        assert [event.name for event in events] == ["run", "stdout"]
        conversation.put("files/go", data=b"")
        events += stream
    assert (text_of(events, "stdout"), text_of(events, "stderr")) == ("one\n", "two\n")
    name, result = events[-1]
    assert (name, result["id"], output(result)) == ("result", events[0].data["id"], "one\n")
    conversation.daemon.contract.validate(result, "Run")


def test_events_carry_all_of_several_megabytes(conversation):
    request = {"command": "seq 700000 >&2 & yes 中文😀 | head -n 400000; wait"}
    with conversation.events("POST", "runs", request) as stream:
        events = list(stream)
    assert text_of(events, "stdout") == "中文😀\n" * 400_000
    assert text_of(events, "stderr") == numbers(700_000)
    assert events[-1].data["stdout_truncated"]


def test_a_run_can_be_followed_from_its_start_by_those_who_come_later(conversation):
    path = conversation.start("echo one; until [ -e go ]; do sleep 0.01; done; echo two")
    with conversation.events("GET", path) as first, conversation.events("GET", path) as second:
        conversation.put("files/go", data=b"")
        followed = [list(first), list(second)]
    with conversation.events("GET", path) as afterwards:
        followed.append(list(afterwards))
    for events in followed:
        assert text_of(events, "stdout") == output(events[-1].data) == "one\ntwo\n"


GAP = "\n[... output left out ...]\n"
COUNT = 2_000_000  # lines, which are more than the sockets' buffers hold
FLOODS = {
    "command": {"command": f"seq {COUNT}"},
    "background": {"command": f"seq {COUNT}", "background": True},
    "cell": {
        "language": "python",
        "context": "c",
        "code": f"import os; _=os.system('seq {COUNT}')",
    },
}
ENDLESS = {
    "command": {"command": "seq inf"},
    "cell": {"language": "python", "context": "c", "code": "import os; os.system('seq inf')"},
}


def await_standstill(conversation, path):
    """Until the run has printed something, and then nothing more during a wait for its end."""
    seen = [None]

    def stands_still():
        seen.append(conversation.get(path, query={"wait_s": 0.3, "max_stdout_chars": 20})["stdout"])
        return seen[-1] and seen[-1] == seen[-2]

    wait_for(stands_still, "the run to wait for its reader")


@pytest.mark.parametrize("kind", FLOODS)
def test_a_run_waits_for_the_client_that_started_it(conversation, kind):
    with conversation.events("POST", "runs", FLOODS[kind]) as stream:
        path = f"runs/{next(stream).data['id']}"
        await_standstill(conversation, path)
        assert conversation.get(path, query={"wait_s": 2.5})["status"] == "running"
        events = list(stream)
    assert events[-1].data["status"] == "succeeded"
    assert text_of(events, "stdout").split("\n") == numbers(COUNT).split("\n")


@pytest.mark.parametrize("kind", ENDLESS)
@pytest.mark.parametrize("end", ["timed_out", "cancelled", "interrupted"])
def test_a_run_that_waits_for_its_client_still_ends_and_loses_nothing(conversation, kind, end):
    request = ENDLESS[kind] | ({"timeout_s": 4} if end == "timed_out" else {})
    with conversation.events("POST", "runs", request) as stream:
        path = f"runs/{next(stream).data['id']}"
        await_standstill(conversation, path)
        if end != "timed_out":
            conversation.post(f"{path}/cancel" if end == "cancelled" else "stop")
        trace = conversation.finish(path)
        text = text_of(stream, "stdout")
    assert trace["status"] == end and text.endswith(trace["stdout"][-1000:])
    assert numbers(text.count("\n") + 1).startswith(text)


def test_a_run_goes_on_when_its_client_leaves(conversation):
    with conversation.events("POST", "runs", FLOODS["command"]) as stream:
        path = f"runs/{next(stream).data['id']}"
        await_standstill(conversation, path)
    assert output(conversation.finish(path)).endswith(f"\n{COUNT}\n")


def test_a_client_that_stalls_for_good_is_cut_off_and_its_run_goes_on(new_daemon):
    conversation = Conversation(new_daemon("http.idle_timeout_s = 3").new_workspace())
    with conversation.events("POST", "runs", FLOODS["command"]) as stream:
        run = conversation.finish(f"runs/{next(stream).data['id']}")
        assert output(run).endswith(f"\n{COUNT}\n")
        with pytest.raises((ConnectionError, http.client.IncompleteRead)):
            list(stream)


def test_a_follower_who_stops_reading_holds_nothing_up_and_is_told_of_the_gap(conversation):
    path = conversation.start(f"until [ -e go ]; do sleep 0.01; done; seq {COUNT}")
    with conversation.events("GET", path) as stream:
        conversation.put("files/go", data=b"")
        output(conversation.finish(path))
        text = text_of(stream, "stdout")
    assert GAP in text and text.endswith(f"\n{COUNT}\n")


def test_a_killed_daemon_keeps_an_unfinished_runs_output_and_marks_its_end(new_daemon):
    daemon = new_daemon("pool_size = 0")
    conversation = Conversation(daemon.new_workspace())
    ended = conversation.run("echo whole")
    path = conversation.start("echo shown; echo too >&2; sleep 300")
    wait_for(lambda: conversation.get(path)["stderr"])
    database = f"file:{daemon.state_dir}/data/alcove.db?mode=ro"
    with contextlib.closing(sqlite3.connect(database, uri=True)) as db:
        stored = "SELECT 1 FROM traces WHERE stderr <> ''"
        wait_for(lambda: db.execute(stored).fetchall(), "the output to be stored")
    daemon.kill()
    daemon.start()

    run = conversation.get(path)
    assert (run["status"], run["stdout"], run["stderr"]) == ("interrupted", "shown\n", "too\n")
    assert notices(run) == ["output_lost"] and run["stdout_truncated"]
    run = conversation.get(f"runs/{ended['id']}")
    assert (output(run), notices(run), run["stdout_truncated"]) == ("whole\n", [], False)


def test_a_refusal_is_a_problem_also_for_a_client_that_wants_events(conversation):
    conversation.patch("", {"run_code": False})
    conversation.run("true", headers={"Accept": "text/event-stream"}, expect="code_execution_off")


def test_an_endless_flood_ends_on_time(conversation):
    run = conversation.run("cat /dev/urandom & yes >&2", timeout_s=0.3)
    assert run["status"] == "timed_out" and len(run["stdout"]) <= 8000
    assert conversation.sh("yes >&2 & echo ok") == "ok\n"


def peak_memory_mb(daemon):
    """Of the process that was started and its children, one of which serves."""
    pid = daemon.process.pid
    pids = [pid, *pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    statuses = (pathlib.Path(f"/proc/{each}/status").read_text() for each in pids)
    return sum(int(kb) for text in statuses for kb in re.findall(r"VmHWM:\s+(\d+)", text)) / 1024


def test_floods_and_large_files_cost_the_daemon_no_memory(new_daemon):
    daemon = new_daemon("pool_size = 0")
    conversation = Conversation(daemon.new_workspace())
    conversation.sh("true")
    before = peak_memory_mb(daemon)
    run = conversation.run("yes | head -c 150M; head -c 100M /dev/zero >&2; echo end")
    assert output(run).endswith("y\nend\n")
    conversation.put("files/big", data=(bytes(2**20) for _ in range(100)))
    assert len(conversation.get("files/big").body) == 100 * 2**20
    assert peak_memory_mb(daemon) - before < 50
