"""run_python takes code as a notebook's cell does. A native run stays a script."""

import pytest
from support.clients.tools import Held, call

pytestmark = pytest.mark.on_node

NOTHING = "[It succeeded, and printed nothing.]\n"
CELLS = {
    "the last expression": ("a = 6\nprint('first')\na * 7", "first\n42\n"),
    "only the last": ("1\n'two'", "'two'\n"),
    "a semicolon": ("6 * 7;", NOTHING),
    "None": ("None", NOTHING),
    "display": ("display(1, 'a')\ndisplay([2])", "1\n'a'\n[2]\n"),
    "await": ("import asyncio\nawait asyncio.sleep(0)\nawait asyncio.sleep(0, 5)", "5\n"),
    "asyncio.run": ("import asyncio\nasyncio.run(asyncio.sleep(0, 5))", "5\n"),
    "main": ("if __name__ == '__main__':\n    print('yes')", "yes\n"),
    "a command": ("print(1)\n!echo {2,3} $HOME\nprint(4)", "1\n2 3 /root\n4\n"),
    "a failing command": ("!false\n'on'", "'on'\n"),
    "variables in it": ("for n in 1, 2:\n    !echo {n} $n | awk '{print $2}'", "1\n2\n"),
    "its lines": ("lines = !printf 'a\\nb\\n'\nlines", "['a', 'b']\n"),
    "magic in a string": ("print('''\n!ls\n%pip''')", "\n!ls\n%pip\n"),
    "%pip": ("%pip install -q --no-index pandas pymupdf moviepy\n%matplotlib inline\n1", "1\n"),
    "%cd and %env": ("%cd /tmp\n%env A=b\n!echo $PWD $A\n%pwd", "/tmp b\n'/tmp'\n"),
    "%%bash": ("%%bash\nfor n in 1 2; do\n  echo $n\ndone", "1\n2\n"),
    "an indent": ("    def f():\n        return '''a\nb'''\n\n    f()", "'a\\nb'\n"),
    "a tab": ("# note\n\tprint(1)\n\tprint(2)", "1\n2\n"),
    "all but the first line indented": ("a = 1\n    if a:\n        print(a)", "1\n"),
    "a fence": ("\n```python\nprint(1)\n```\n", "1\n"),
    "an indented fence": ("  ```py\r\n  a = 1\r\n  a\r\n  ```", "1\n"),
    "a fence with no line of its own": ("```print(1)\nprint(2)```", "1\n2\n"),
    "a fence in a string": ("print('''\n```\n''')", "\n```\n\n"),
    "tags": ("<code>print(1)</code>", "1\n"),
    "prompts": (">>> for n in 1, 2:\n...     print(n)\n1\n2", "1\n2\n"),
    "line ends escaped twice": ('a = \\"x\\\\ny\\"\\nprint(a)', "x\ny\n"),
    "a module called cell": (
        "!echo 'a = 3' | tee cell.py >run.py\nimport cell, run\ncell.a + run.a",
        "6\n",
    ),
}


def test_each_form_of_a_cell_runs(conversation):
    got = {name: call(conversation, "run_python", code=code) for name, (code, _) in CELLS.items()}
    assert got == {name: text for name, (_, text) in CELLS.items()}


def test_a_cell_that_starts_cold_is_the_same(new_conversation):
    cold = new_conversation(env={"PYTHONHASHSEED": "random"})
    code = "import asyncio, sys\n!echo 1\nawait asyncio.sleep(0, 'pandas' in sys.modules)"
    assert call(cold, "run_python", code=code) == "1\nFalse\n"


def test_magics_write_run_and_time_code_and_no_variable_lasts(conversation):
    call(conversation, "run_python", code="%%writefile a.py\nimport sys\nword = sys.argv[1]")
    text = call(conversation, "run_python", code="%%time\n%run a.py hi\n%time n = 2\nword * n")
    assert text.count("Wall time: ") == 2 and text.endswith("'hihi'\n")
    assert "NameError" in conversation.post("tools/run_python", {"code": "word"})["text"]


@pytest.mark.parametrize(
    "code, parts",
    [
        ("import asyncio\nawait asyncio.sleep(0)\n1 / 0", ["line 3", "1 / 0", "ZeroDivisionError"]),
        ("    a = 1\n    b = (", ["line 2", "SyntaxError"]),
        ("%sql select 1", ["%sql is not supported"]),
        ("%%bash\nexit 3", ["exit code 3"]),
    ],
)
def test_an_error_tells_of_the_cells_own_lines(conversation, code, parts):
    result = conversation.post("tools/run_python", {"code": code})
    assert result["is_error"] and all(part in result["text"] for part in parts), result["text"]
    assert "cell.py" not in result["text"] and "asyncio/" not in result["text"]


def test_a_table_is_text_with_all_its_columns(conversation):
    make = "import pandas as pd\nt = pd.DataFrame({f'column_{n}': [n] for n in range(12)})\n"
    for ending in "t.head()", "print(t)", "display(t)":
        head, row = call(conversation, "run_python", code=make + ending).splitlines()
        assert head.split() == [f"column_{n}" for n in range(12)]
        assert row.split() == ["0", *map(str, range(12))]


def test_the_other_languages_lose_their_fences_too(conversation):
    assert call(conversation, "run_shell", command="```bash\necho `echo 1`\n```") == "1\n"
    assert call(conversation, "run_node", code="```js\nconsole.log(`${2}`)\n```") == "2\n"


def test_a_native_run_stays_a_script(conversation):
    assert conversation.py("6 * 7") == ""
    for code, error in ("!ls", "SyntaxError"), (" 1", "IndentationError"), ("display", "NameError"):
        assert error in conversation.python(code)["stderr"]


def test_approval_sees_the_code_inside_a_fence_and_its_commands(new_conversation):
    careful = new_conversation(approval="risky")
    assert call(careful, "run_python", code="```python\n!touch a\n!ls a\n```") == "a\n"
    held = Held(careful, "run_python", code="```python\nname = 'a'\n!rm {name}\n```")
    assert careful.get(held.url)["request"]["code"] == "name = 'a'\n!rm {name}\n"
    assert careful.sh("ls a") == "a\n"
    assert not held.decide("approve")["is_error"]
    assert careful.run("ls a")["exit_code"] == 2


@pytest.mark.parametrize(
    "code", [">>> !rm a", "import os\\nos.remove('a')", "%matplotlib inline\r!rm a", "%%bash\nrm a"]
)
def test_no_form_of_a_cell_hides_a_deletion(new_conversation, code):
    held = Held(new_conversation(approval="risky"), "run_python", code=code)
    assert "delet" in str(held.run["approval"])


@pytest.mark.local_only("a node does not tell what its template has")
def test_the_prompt_has_the_facts_that_change_what_a_model_writes(conversation):
    prompt = conversation.get("tools")["prompt"]
    for fact in "pandas 3", "16 runs", "--convert-to xlsx", "look at a document", "plt.show()":
        assert fact in prompt
    conversation.put("turns/short", {"max_runs": 3})
    for client in conversation, conversation.acting(turn="short"):
        assert "at most 3 runs" in client.get("tools")["prompt"]
