"""A run from request to trace: its forms, its input, its end, and what is kept of it."""

import concurrent.futures
import json
import signal

import pytest
from support import Conversation, notices, output, wait_for

pytestmark = [pytest.mark.smoke, pytest.mark.threads, pytest.mark.on_node]

# Goes on until the test makes the file `go`.
UNTIL_GO = "until [ -e go ]; do sleep 0.01; done"


def sleepers(conversation):
    """For how many seconds each `sleep` in the sandbox was asked to sleep."""
    lines = conversation.sh(["ps", "-eo", "args="]).splitlines()
    return sorted(line.split()[1] for line in lines if line.startswith("sleep "))


@pytest.mark.vm
@pytest.mark.parametrize(
    "form",
    [
        {"language": "python", "code": "import sys; print(*sys.argv[1:], sep='|')"},
        {"language": "node", "code": "console.log(process.argv.slice(2).join('|'))"},
        {"language": "bash", "code": 'all=("$@"); IFS="|"; echo "${all[*]}"'},
        {"command": 'echo "$1|$2|$3"'},
        {"argv": ["printf", r"%s|%s|%s\n"]},
    ],
    ids=["python", "node", "bash", "command", "argv"],
)
def test_each_form_runs_and_gets_its_arguments_as_they_are(conversation, form):
    run = conversation.run(**form, args=["--a b", "$(id) *", "数据"])
    assert (run["status"], run["exit_code"], run["signal"]) == ("succeeded", 0, None)
    assert (run["stdout"], run["stderr"]) == ("--a b|$(id) *|数据\n", "")
    assert run["artifacts"] == notices(run) == []


def test_code_that_ran_gives_200_whatever_its_end(conversation):
    def end(command):
        run = conversation.run(command, expect=200)
        return run["status"], run["exit_code"], run["signal"]

    assert end("exit 3") == ("failed", 3, None)
    assert end("kill -KILL $$") == ("failed", None, signal.SIGKILL)
    assert end(["/etc/passwd"]) == ("failed", 126, None)
    assert end(["no-such-program"]) == ("failed", 127, None)
    assert "no-such-program: No such file" in conversation.run(["no-such-program"])["stderr"]
    assert end("") == end("yes | head -1") == ("succeeded", 0, None)


def test_a_bad_request_names_its_field_and_runs_nothing(conversation):
    for field, request in [
        ("code", {}),
        ("code", {"command": "true", "language": "bash", "code": "true"}),
        ("code", {"language": "python", "code": "\0"}),
        ("code", {"language": "bash", "code": "#" * (2**20 + 1)}),
        ("language", {"code": "1"}),
        ("language", {"language": "cobol", "code": "1"}),
        ("argv", {"argv": []}),
        ("argv", {"argv": [""]}),
        ("args.0", {"command": "true", "args": [1]}),
        ("stdin", {"command": "true", "stdin": "", "input": 1}),
        ("env.A=B", {"command": "true", "env": {"A=B": "c"}}),
        ("cwd", {"command": "true", "cwd": "missing"}),
        ("timeout", {"command": "true", "timeout": 5}),
        ("timeout_s", {"command": "true", "timeout_s": 0}),
    ]:
        assert conversation.post("runs", request, expect="invalid_field")["field"] == field
    assert conversation.items("runs") == []


def test_the_largest_code_and_argument_run(conversation):
    assert conversation.sh("echo ok #".ljust(2**20, "x")) == "ok\n"
    assert conversation.sh("echo ${#1}", args=["x" * 131071]) == "131071\n"
    conversation.run("true", args=["x" * 131071] * 70, expect="too_large")


def test_standard_input_is_json_or_text_or_else_at_its_end(conversation):
    for value in ({"名": [1.5, None, "\0"], "id": 2**60 + 1}, "text", 0.1 + 0.2, False, None):
        assert json.loads(conversation.sh("cat", input=value)) == value
    assert conversation.sh("cat", input=0.1) == "0.1\n"
    assert conversation.sh("cat /dev/stdin", stdin="a\r\n\0é") == "a\r\n\0é"
    assert conversation.sh("cat") == ""
    assert "EOFError" in conversation.python("input()")["stderr"]
    assert conversation.py("import json; print(json.load(open(0))['a'])", input={"a": 1}) == "1\n"
    code = "console.log(JSON.parse(require('fs').readFileSync(0)).a)"
    assert output(conversation.node(code, input={"a": 1})) == "1\n"


def test_a_large_input_may_be_echoed_or_left_unread(conversation):
    text = "x" * 8_000_000
    assert conversation.sh("tee /dev/stderr | wc -c", stdin=text) == "8000000\n"
    assert conversation.sh("exec <&-; echo ok", stdin=text) == "ok\n"
    assert conversation.run("sleep 300", stdin=text, timeout_s=0.1)["status"] == "timed_out"


def test_a_run_has_its_own_folder_and_variables(conversation):
    assert conversation.sh("mkdir 'my 数据'; pwd") == "/workspace\n"
    assert conversation.sh("pwd", cwd="my 数据") == "/workspace/my 数据\n"
    assert conversation.py("import os; print(os.getcwd())", cwd="/tmp") == "/tmp\n"
    assert conversation.sh('echo "$A"', env={"A": "é\n=$HOME"}) == "é\n=$HOME\n"
    assert conversation.sh('echo "${A-unset}"') == "unset\n"


@pytest.mark.vm
def test_a_timeout_ends_all_that_the_run_started_and_nothing_else(conversation):
    assert conversation.sh("sleep 301 & echo ok") == "ok\n"
    other = conversation.start(["sleep", "302"])
    detach = "(setsid nohup sleep 303 >/dev/null 2>&1 &); trap '' TERM; sleep 304 & echo so far"
    runs = []

    def timed_out_after_its_output():
        runs.append(conversation.run(f"{detach}; wait", timeout_s=0.3 * 2 ** len(runs)))
        return runs[-1]["stdout"] == "so far\n"

    wait_for(timed_out_after_its_output)
    assert (runs[-1]["status"], runs[-1]["exit_code"]) == ("timed_out", None)
    assert "timeout" in notices(runs[-1])
    assert sleepers(conversation) == ["301", "302"]
    assert conversation.get(other)["status"] == "running"


def test_the_configurations_timeout_is_default_and_ceiling_except_in_the_background(
    workspace, new_conversation
):
    usual = new_conversation()
    usual.sh("true", timeout_s=120)
    assert "at most 120" in usual.run("true", timeout_s=121, expect="invalid_field")["detail"]
    new_conversation(timeout_s=600).sh("true", timeout_s=600)
    assert workspace.put("configs/c", {"timeout_s": 601}, expect=400)["field"] == "timeout_s"

    brief = new_conversation(timeout_s=0.2)
    unlimited = brief.start(["sleep", "300"])
    limited = brief.start(["sleep", "300"], timeout_s=0.3)
    assert brief.run("sleep 300")["status"] == brief.finish(limited)["status"] == "timed_out"
    assert brief.get(unlimited)["status"] == "running"


def test_a_child_lives_on_and_can_go_on_writing(conversation):
    child = f"{UNTIL_GO}; head -c 1000000 /dev/zero && echo >&2 && touch wrote"
    assert conversation.sh(f"({child}) & echo ok") == "ok\n"
    conversation.sh("touch go; until [ -e wrote ]; do sleep 0.01; done", timeout_s=30)


def test_a_background_runs_output_can_be_read_while_it_runs_and_later(conversation):
    started = conversation.run(f"echo one; {UNTIL_GO}; echo two; ls >outputs/a", background=True)
    assert (started["status"], started["duration_ms"]) == ("running", None)
    path = f"runs/{started['id']}"
    wait_for(lambda: conversation.get(path)["stdout"] == "one\n")
    assert conversation.get(path, query={"wait_s": 0.01})["status"] == "running"
    assert [run["id"] for run in conversation.items("runs", status="running")] == [started["id"]]

    conversation.put("files/go", data=b"")
    run = conversation.finish(path)
    assert output(run) == "one\ntwo\n"
    assert [artifact["name"] for artifact in run["artifacts"]] == ["a"]


def test_cancelling_ends_a_run_with_its_children_and_answers_its_caller(conversation):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(conversation.run, "setsid sleep 301 & echo begun; sleep 302")
        (run,) = wait_for(lambda: conversation.items("runs"))
        wait_for(lambda: sleepers(conversation) == ["301", "302"])
        cancelled = conversation.post(f"runs/{run['id']}/cancel")
        assert waiting.result().json == cancelled.json
    assert (cancelled["status"], cancelled["stdout"]) == ("cancelled", "begun\n")
    assert sleepers(conversation) == []


def test_cancelling_a_run_that_has_ended_changes_nothing(conversation):
    run = conversation.run("sleep 301 & echo ok")
    assert conversation.post(f"runs/{run['id']}/cancel").json == run.json
    wait_for(lambda: sleepers(conversation) == ["301"])
    conversation.post("runs/missing/cancel", expect="run_not_found")


def test_several_runs_go_on_at_once_each_with_its_own_output(conversation):
    code = """if True:
        import os, sys, time
        os.makedirs(f"here/{sys.argv[1]}")
        while len(os.listdir("here")) < 8:
            time.sleep(0.01)
        print(sys.argv[1])"""
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        printed = list(pool.map(lambda n: conversation.py(code, args=[str(n)]), range(8)))
    assert printed == [f"{n}\n" for n in range(8)]


def test_a_conversation_has_at_most_64_runs_going(conversation):
    paths = [conversation.start(["sleep", "300"]) for _ in range(64)]
    refusal = conversation.run("true", expect="too_many_runs")
    assert refusal.status == 429 and refusal.headers["Retry-After"]
    conversation.post(f"{paths[0]}/cancel")
    conversation.sh("true")


def test_a_trace_has_the_code_output_result_memory_and_files(conversation):
    code = "big = b'x' * 200_000_000\nprint('y' * 20000)\nopen('outputs/a', 'w')\nexit('no')"
    run = conversation.python(code, args=["1"], env={"TOKEN": "s3cret"}, stdin="private")
    trace = conversation.get(f"runs/{run['id']}")
    assert (trace["request"]["code"], trace["request"]["env_names"]) == (code, ["TOKEN"])
    assert b"s3cret" not in trace.body and b"private" not in trace.body
    assert run["stdout_truncated"] and not trace["stdout_truncated"]
    assert (trace["stdout"], trace["stderr"]) == ("y" * 20000 + "\n", "no\n")
    assert (trace["status"], trace["exit_code"]) == ("failed", 1)
    assert trace["duration_ms"] == run["duration_ms"] > 0
    assert 200e6 < trace["peak_memory_bytes"] < 500e6
    assert trace["artifacts"] == run["artifacts"] == conversation.items("artifacts") != []
    assert conversation.run("true")["peak_memory_bytes"] < 50e6


def test_runs_are_listed_newest_first_and_only_in_their_own_conversation(new_conversation):
    conversation, other = new_conversation(), new_conversation()
    ids = [conversation.run(["sh", "-c", f"exit {n}"])["id"] for n in range(5)]
    assert [run["id"] for run in conversation.items("runs", limit=2)] == ids[::-1]
    (good,) = conversation.items("runs", status="succeeded")
    assert good["summary"] == "sh -c 'exit 0'"

    going = conversation.start("sleep 300")
    assert other.items("runs") == []
    other.get(f"runs/{ids[0]}", expect="run_not_found")
    other.post(f"{going}/cancel", expect="run_not_found")


def test_traces_and_idempotency_keys_outlast_a_restart(new_daemon):
    daemon = new_daemon("pool_size = 0")
    conversation = Conversation(daemon.new_workspace())
    request = {"command": r"seq 400000; printf '\0\377é' >&2", "headers": {"Idempotency-Key": "k"}}
    run = conversation.run(**request)
    trace = conversation.get(f"runs/{run['id']}")
    going = conversation.start("echo begun; sleep 300")
    wait_for(lambda: conversation.get(going)["stdout"])
    daemon.restart()
    assert conversation.get(f"runs/{run['id']}").json == trace.json
    assert conversation.run(**request).json == run.json
    cut_short = conversation.get(going)
    assert (cut_short["status"], cut_short["stdout"]) == ("interrupted", "begun\n")


def test_a_repeated_idempotency_key_joins_the_same_run(new_conversation):
    conversation, key = new_conversation(), {"Idempotency-Key": "call-1"}
    command = f"echo ran >>count; {UNTIL_GO}; cat count"
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(conversation.run, command, headers=key) for _ in range(4)]
        wait_for(lambda: conversation.items("runs"))
        conversation.put("files/go", data=b"")
    late = conversation.run(command, headers=key)
    assert output(late) == "ran\n"
    assert [call.result().json for call in calls] == [late.json] * 4

    assert conversation.run("true", headers=key, expect="idempotency_key_reused").status == 422
    assert conversation.sh(command, headers={"Idempotency-Key": "call-2"}) == "ran\nran\n"
    assert new_conversation().sh("echo own", headers=key) == "own\n"


def test_a_request_that_did_not_start_can_be_sent_again_with_its_key(conversation):
    request = {"command": "pwd", "cwd": "later", "headers": {"Idempotency-Key": "k"}}
    conversation.run(**request, expect="invalid_field")
    conversation.sh("mkdir later")
    assert conversation.sh(**request) == "/workspace/later\n"


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
def test_a_clients_leaving_cancels_nothing(conversation, accept):
    request = {"command": f"{UNTIL_GO}; seq 300000"}
    headers = {"Idempotency-Key": "k"}
    with conversation.begin("POST", "runs", headers | {"Accept": accept}, json.dumps(request)):
        (run,) = wait_for(lambda: conversation.items("runs"))
    conversation.put("files/go", data=b"")
    again = conversation.post("runs", request, headers=headers)
    assert again["id"] == run["id"] and output(again).endswith("\n300000\n")
