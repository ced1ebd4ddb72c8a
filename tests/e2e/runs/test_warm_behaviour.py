"""A Python run does what `python3 main.py` does, whether it is forked or starts cold."""

import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest
from support.probe import await_warm

_, *PARTS = re.split(r"(?m)^### (.*)\n", Path(__file__).with_name("warm_programs.txt").read_text())
PROGRAMS = dict(zip(PARTS[::2], PARTS[1::2]))
NOTE_IF_FORKED = (
    "if __name__ == '__main__' and 'pandas' in __import__('sys').modules: "
    "__import__('os').mkdir('/tmp/was-forked')\n"
)
LIST_FILES = (
    "find . -name __pycache__ -prune -o -type f ! -name main.py -print0"
    " | sort -z | xargs -0r sha256sum; ls -A"
    " | grep -vx -e main.py -e __pycache__"
)


def observe(conversation, source, as_file):
    fields = json.loads("".join(re.findall(r"(?m)^#= (.*)", source)) or "{}")
    fields |= {"max_stdout_chars": 100_000, "max_stderr_chars": 100_000}
    script = Path(fields.get("cwd", ""), "main.py")
    for line in re.findall(r"(?m)^#\$ (.*)", source):
        conversation.sh(line)
    if as_file:
        conversation.put(f"files/{quote(str(script))}", data=(NOTE_IF_FORKED + source).encode())
        run = conversation.run(["python3", f"/workspace/{script}"], **fields)
    else:
        run = conversation.python(NOTE_IF_FORKED + source, **fields)
    seen = {name: run[name] for name in ("status", "exit_code", "signal")}
    for stream in "stdout", "stderr":
        seen[stream] = re.sub(r"/[\w./]+/run-\w+\.py", f"/workspace/{script}", run[stream])
    seen["files"] = conversation.sh(LIST_FILES)
    return seen, conversation.run("test -e /tmp/was-forked")["exit_code"] == 0


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_cannot_tell_how_it_was_started(daemon, new_conversation, name):
    await_warm(daemon)
    expected, _ = observe(new_conversation(), PROGRAMS[name], as_file=True)
    seen, forked = observe(new_conversation(), PROGRAMS[name], as_file=False)

    assert seen == expected
    assert forked != name.endswith(" (cold)") or "SyntaxError" in seen["stderr"]
    assert seen["stdout"] or seen["exit_code"] != 0 or "  ./" in seen["files"]
