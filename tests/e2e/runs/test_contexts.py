"""Runs that name a context keep their variables, like a notebook's cells."""

import base64
import functools
import io
import json

import PIL.Image
import pytest
from support import wait_for
from support.conversation import notices

pytestmark = [pytest.mark.threads, pytest.mark.on_node]


@pytest.fixture
def py(conversation):
    return functools.partial(conversation.python, context="py")


@pytest.fixture
def js(conversation):
    return functools.partial(conversation.node, context="js")


def value(run):
    assert run["status"] == "succeeded", (run["stderr"], run["notices"])
    return run.json.get("value")


def picture(result):
    return PIL.Image.open(io.BytesIO(base64.b64decode(result["png"])))


@pytest.mark.vm
def test_python_keeps_its_variables_and_gives_the_last_value(conversation, py):
    first = py("import math\nx = 6\nprint('set')")
    assert (value(first), first["stdout"], first["results"], notices(first)) == (
        None,
        "set\n",
        [],
        [],
    )
    assert value(py("def f(): return x * 7\nf()")) == "42"
    assert value(py("\ufeffy = 'Việt'\r\ny, _, __name__\r\n")) == "('Việt', 42, '__main__')"
    assert value(py("x;")) is None
    assert value(py("import asyncio\nawait asyncio.sleep(0, x)")) == "6"
    assert value(py("asyncio.run(asyncio.sleep(0, 1))")) == "1"
    pooled = "import multiprocessing as mp\ndef g(n): return n * x\nmp.Pool(2).map(g, [1, 2])"
    assert value(py(pooled)) == "[6, 12]"
    assert value(conversation.python("'x' in dir()", context="other")) == "False"
    assert conversation.py("print('x' in dir())") == "False\n"


def test_node_keeps_its_variables_and_gives_the_last_value(js):
    assert value(js("const x = 6; let y; function f() { return x * 7 }")) is None
    assert value(js("f()")) == "42"
    assert value(js("const x = await Promise.resolve(1); ({x, big: 2n})")) == "{ x: 1, big: 2n }"
    assert value(js("import _ from 'lodash'\n_.sum([1, 2])")) == "3"
    assert value(js("import {join as j} from 'node:path';\nj('a', 'import(b)')")) == "'a/import(b)'"
    assert value(js("(await import('dayjs')).default === require('dayjs')")) == "true"
    assert value(js("(async () => 'awaited')()")) == "'awaited'"


def test_figures_and_tables_come_back_rich(conversation, py):
    run = py(
        "import pandas as pd, matplotlib.pyplot as plt\n"
        "table = pd.DataFrame({'name': ['<b>', '東京'], 'n': [1, 2]})\n"
        "plt.plot([1, 2]); plt.show(); plt.clf(); plt.close()\n"
        "display('between')\n"
        "table.plot.bar(figsize=(9, 2))\n"
        "table"
    )
    shown, between, table, left_open = run["results"]
    assert picture(shown).format == "PNG" and between == {"main": False, "text": "'between'"}
    assert table["main"] and "<td>&lt;b&gt;</td>" in table["html"] and "東京" in run["value"]
    assert picture(left_open).width > 3 * picture(left_open).height
    assert conversation.get(f"runs/{run['id']}")["results"] == run["results"]
    assert "results" not in conversation.items("runs")[0]
    assert py("1")["results"] == [{"main": True, "text": "1"}]

    [formula] = py("import sympy; sympy.sqrt(2)")["results"]
    assert r"\sqrt{2}" in formula["latex"]
    [data] = py("class A:\n def _repr_json_(self): return {'a': [1]}\nA()")["results"]
    assert json.loads(data["json"]) == {"a": [1]}


def test_node_shows_an_image_buffer(py, js):
    py("import PIL.Image; PIL.Image.new('RGB', (7, 5)).save('a.png')")
    [shown] = js("display(require('fs').readFileSync('a.png'))")["results"]
    assert picture(shown).size == (7, 5)


def test_an_error_has_its_source_line_and_costs_no_variable(py, js):
    py("x = 1\ndef broken():\n    return x / 0")
    run = py("broken()")
    assert (run["status"], run["exit_code"]) == ("failed", 1)
    assert (run["error"]["name"], run["error"]["value"]) == (
        "ZeroDivisionError",
        "division by zero",
    )
    assert "return x / 0" in run["stderr"] and run["stderr"].count("File ") == 2
    assert py("def (")["error"]["name"] == "SyntaxError"
    assert py("import sys; sys.exit(3)")["exit_code"] == 3
    assert value(py("x")) == "1"

    js("const x = 1")
    run = js("\nnull.y")
    assert run["error"]["name"] == "TypeError" and "cell-2.js:2" in run["stderr"]
    assert js("await Promise.reject(new RangeError('no'))")["error"]["value"] == "no"
    assert js("let (")["error"]["name"] == "SyntaxError"
    assert js("process.exit(3)")["exit_code"] == 3
    assert value(js("x")) == "1"


@pytest.mark.parametrize(
    "language, code",
    [
        ("python", "while True: pass"),
        ("python", "import os; os.system('setsid sleep 600 & sleep 600')"),
        ("python", "import asyncio; await asyncio.sleep(600)"),
        ("node", "while (true);"),
        ("node", "await new Promise(() => setTimeout(() => { while (true); }))"),
        ("node", "require('child_process').execSync('setsid sleep 600 & sleep 600')"),
        ("node", "for (;;) await new Promise((go) => setTimeout(go, 1, kept++))"),
    ],
)
def test_a_timeout_interrupts_the_cell_and_keeps_the_variables(conversation, language, code):
    cell = functools.partial(conversation.run, language=language, context="main")
    cell(code="kept = 1")
    conversation.start("exec sleep 601")
    run = cell(code=code, timeout_s=0.5)
    assert (run["status"], notices(run)) == ("timed_out", ["timeout"])
    kept = value(cell(code="kept"))
    sleepers = "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -o 'sleep 60[01]'"
    wait_for(lambda: conversation.run(sleepers)["stdout"] == "sleep 601\n")
    assert value(cell(code="kept")) == kept


def test_a_cell_that_will_not_stop_costs_the_context(py):
    py("x = 1")
    run = py(
        "import signal\nsignal.signal(signal.SIGIO, signal.SIG_IGN)\nwhile 1: signal.pause()",
        timeout_s=0.5,
    )
    assert run["status"] == "timed_out" and "context_lost" in notices(run)
    run = py("'x' in dir()")
    assert (value(run), notices(run)) == ("False", ["context_empty"])


def test_cells_take_turns_and_can_be_cancelled_running_or_waiting(conversation, py):
    def start(code):
        return conversation.start(language="python", code=code, context="py")

    running = start("log = ['first']\nprint('begun')\nimport time; time.sleep(600)")
    skipped, last = start("log.append('skipped')"), start("log.append('last'); log")
    wait_for(lambda: conversation.get(running)["stdout"] == "begun\n")
    assert conversation.items("contexts")[0]["busy"]
    for path in skipped, running:
        assert conversation.post(f"{path}/cancel")["status"] == "cancelled"
    assert value(conversation.finish(last)) == "['first', 'last']"


def test_each_cell_has_its_own_input_arguments_and_variables(conversation, py, js):
    conversation.sh("mkdir sub")
    given = dict(env={"A": "1", "PATH": "/bin"}, args=["x"], input={"n": "é"}, cwd="sub")
    look = """import os, sys; print(os.getenv('A'), os.getenv('PATH') == '/bin', sys.argv[1:],
        os.getcwd(), sys.stdin.read().strip())"""
    assert py(look, **given)["stdout"] == """1 True ['x'] /workspace/sub {"n":"é"}\n"""
    assert py(look)["stdout"] == "None False [] /workspace \n"
    look = """console.log(process.env.A, process.argv.slice(2), process.cwd(),
        require('fs').readFileSync(0, 'utf8').trim())"""
    assert js(look, **given)["stdout"] == """1 [ 'x' ] /workspace/sub {"n":"é"}\n"""
    assert js(look)["stdout"] == "undefined [] /workspace \n"
    assert py("1", cwd="none")["error"]["name"] == "FileNotFoundError"


def test_output_is_live_whole_and_never_taken_for_the_protocol(conversation, py):
    noise = r"import os; os.write(1, b'\x1e0123' * 40000 + b'\x1e'); os.system('echo child >&2'); 7"
    run = py(noise, max_stdout_chars=1 << 20)
    assert (run["stdout"], run["stderr"], value(run)) == (
        "\x1e0123" * 40000 + "\x1e",
        "child\n",
        "7",
    )
    request = {
        "language": "python",
        "context": "py",
        "code": "print('a'); import time; time.sleep(600)",
    }
    with conversation.events("POST", "runs", request) as events:
        started = next(events).data
        assert next(events).data["text"].startswith("a")
        conversation.post(f"runs/{started['id']}/cancel")


def test_large_results_are_cut_or_left_out_with_a_word(py):
    assert len(value(py("'x' * 10**6"))) < 8100
    run = py("class A:\n def _repr_html_(self): return 'x' * 13_000_000\nA()")
    assert run["results"] == [] and "left out" in run["stderr"]
    run = py("for n in range(200): display(n)\n'last'")
    assert (len(run["results"]), value(run)) == (100, "'last'")


def test_a_cell_makes_artifacts_and_takes_a_notebooks_shell_lines(py):
    run = py("%matplotlib inline\nfor n in (1, 2):\n    !echo hi >>outputs/a.txt\n'''\n!kept'''")
    assert value(run) == r"'\n!kept'"
    assert [(item["name"], item["size"]) for item in run["artifacts"]] == [("a.txt", 6)]


def test_cells_need_approval_like_any_run(new_conversation):
    cell = functools.partial(new_conversation(approval="risky").python, context="py")
    assert value(cell("import os; 1")) == "1"
    for code in "os.remove('a')", "%pip install rich", "!rm a":
        cell(code, expect=202)


def test_a_context_that_dies_says_so_and_starts_again(new_conversation):
    cell = functools.partial(new_conversation(resources={"memory_mb": 200}).python, context="py")
    run = cell("x = bytearray(b'x') * 400_000_000")
    assert run["status"] == "out_of_memory" and "context_lost" in notices(run)
    run = cell("import os; os._exit(4)")
    assert (run["exit_code"], notices(run)) == (4, ["context_empty", "context_lost"])
    assert value(cell("1")) == "1"


def test_contexts_are_listed_restarted_and_deleted(conversation, py, js):
    assert conversation.items("contexts") == []
    py("x = 1"), py("x"), js("1")
    listed = [
        (c["name"], c["language"], c["cells"], c["busy"]) for c in conversation.items("contexts")
    ]
    assert listed == [("py", "python", 2, False), ("js", "node", 1, False)]

    busy = conversation.start(language="python", code="while True: pass", context="py")
    conversation.post("contexts/py/restart")
    assert conversation.finish(busy)["status"] == "cancelled"
    assert value(py("'x' in dir()")) == "False"
    conversation.delete("contexts/js")
    assert [c["name"] for c in conversation.items("contexts")] == ["py"]
    wait_for(lambda: conversation.run("grep -x node /proc/[0-9]*/comm")["exit_code"] == 1)
    conversation.delete("contexts/js", expect="context_not_found")


def test_a_context_outlasts_a_pause_but_not_a_stop(conversation, py):
    py("x = 1")
    conversation.post("pause")
    assert len(conversation.items("contexts")) == 1 and conversation.get()["state"] == "paused"
    assert value(py("x")) == "1"
    conversation.post("stop")
    assert conversation.items("contexts") == []
    assert notices(py("x")) == ["programs_ended", "context_empty"]


def test_a_context_has_one_language_and_there_are_at_most_16(workspace, conversation, py):
    py("1")
    assert conversation.node("1", context="py", expect=400)["field"] == "language"
    assert conversation.run("true", context="sh", expect=400)["field"] == "context"
    workspace.post("runs", {"language": "python", "code": "1", "context": "a"}, expect=400)
    for n in range(15):
        conversation.python("1", context=f"c{n}")
    conversation.python("1", context="more", expect="too_many_contexts")
    assert value(py("2")) == "2"
