"""A model reads a run's output as a terminal would show it in the end."""

import pytest
from support.clients.tools import call
from support.users import Person

pytestmark = pytest.mark.on_node

# What is printed, and what is left of it.
SHOWN = [
    ("\x1b[1;31mred\x1b[0m \x1b[38:5:9mtoo\x1b(B\x1b[m", "red too"),
    ("a\r\nb\r\r\nc", "a\nb\nc"),
    ("long text\rab", "abng text"),
    ("é€😀x\rüñ", "üñ😀x"),
    ("10%\r\x1b[K5\r   \rok", "ok"),
    ("-\b\\\b|\bdone N\bNAME", "done NAME"),
    ("\x1b[?25l⠋\x1b[1G\x1b[0K⠙\x1b[1G\x1b[0Kadded 1\x1b[?25h", "added 1"),
    ("one 1\ntwo 1\r\x1b[2K\x1b[1A\x1b[2Kone 2\ntwo 2", "one 2\ntwo 2"),
    ("\router 0\n\rinner 0\x1b[A\n\r       \x1b[A\router 9", "outer 9"),
    ("a\nb\nc\n\x1b[2F\x1b[Jd", "a\nd"),
    ("\x1b7wait\x1b8done", "done"),
    ("\x1b]0;title\a\x1b]8;;http://a.test\x1b\\link\x1b]8;;\x1b\\\a", "link"),
    ("\x1b]0;never ended\nnext\x1b[12\nlast", "\nnext\nlast"),
    ("a\x1b[3Cb\tc  \x1b[m", "a   b\tc  "),
    ("\x1b[m" + "x" * 5000, "x" * 5000),
]


def printing(text, pause_s=0):
    if not pause_s:
        return f"import sys; _ = sys.stdout.buffer.write({text.encode()!r})"
    return (
        f"import os, time\nfor byte in {text.encode()!r}:"
        f" os.write(1, bytes([byte])); time.sleep({pause_s})"
    )


def test_escapes_and_redrawn_lines_are_gone_however_they_arrive(conversation):
    for printed, shown in SHOWN + [("old\n\x1b[H\x1b[2J\x1b[3Jnew", "new")]:
        assert call(conversation, "run_python", code=printing(printed)) == shown + "\n", printed
    printed, shown = ("\n".join(texts) for texts in zip(*SHOWN[:8]))
    assert call(conversation, "run_python", code=printing(printed, 0.001)) == shown + "\n"


def test_the_trace_keeps_the_bytes_and_a_retry_gets_the_same_text(conversation):
    line = r"for i in $(seq 2000); do printf '\r\033[32mstep %d\033[0m' $i; done | tee /dev/stderr"
    request = {"body": {"command": line}, "headers": {"Idempotency-Key": "k"}}
    for _ in range(2):
        result = conversation.post("tools/run_shell", **request)
        assert result["text"] == "step 2000\n[stderr]\nstep 2000\n"
    raw = "".join(f"\r\x1b[32mstep {i}\x1b[0m" for i in range(1, 2001))
    assert conversation.get(f"runs/{result['run']['id']}")["stdout"] == raw
    assert conversation.run(line, max_stdout_chars=len(raw))["stdout"] == raw


def test_far_more_output_than_a_trace_holds_is_drawn_before_it_is_cut(conversation):
    bar = "print(''.join(f'\\r\\x1b[32mstep {i}\\x1b[0m' for i in range(200_000)))\n"
    text = call(conversation, "run_python", code=f"{bar}print('the middle')\n{bar}")
    assert text == "step 199999\nthe middle\nstep 199999\n"

    text = call(conversation, "run_shell", command=r"seq 400000; printf 'a\rend\n'")
    start, count, end = text.replace(" characters left out ...]\n", "\n[... ").split("\n[... ")
    whole = "".join(f"{i}\n" for i in range(1, 400_001)) + "end\n"
    assert whole.startswith(start) and whole.endswith(end) and 7900 < len(text) <= 8000
    assert len(start) + int(count) + len(end) == len(whole)


def test_a_secret_that_only_the_drawing_puts_together_is_masked(workspace):
    ann = Person(workspace, "ann")
    ann.set("KEY")
    chat = ann.chat()
    ways = r"""
        a=${KEY:0:3} b=${KEY:3}
        printf '%s\033[31m%s\033[0m\n' $a $b
        printf '%sx\b%s\n' $a $b
        printf '...%s\r%s\n' $b $a
    """
    request = {"body": {"command": f"{ways} seq 200; {ways}"}, "headers": {"Idempotency-Key": "k"}}
    for _ in range(2):
        words = chat.post("tools/run_shell", **request)["text"].split()
        assert words[:3] == words[-3:] == ["[secret:KEY]"] * 3
    wrapped = r"printf '%4090s%s\033[m%s' '' ${KEY:0:3} ${KEY:3}"
    assert call(chat, "run_shell", command=wrapped).split() == ["[secret:KEY]"]
    workspace.delete()


@pytest.mark.parametrize("noise", ["", "\\x1b[33m"])
def test_a_long_traceback_shows_the_error_and_the_line_that_caused_it(conversation, noise):
    start = f"import sys, pandas\nprint('{noise}a warning\\n' * 500, file=sys.stderr)\n"

    def failing(code):
        text = conversation.post("tools/run_python", {"code": start + code})["text"]
        assert len(text) < 6200 and "a warning" in text
        return text

    text = failing("def load():\n    return pandas.read_csv('none.csv')\nload()")
    assert "return pandas.read_csv('none.csv')" in text and "library frames left out" in text
    assert "FileNotFoundError" in text
    text = failing("pandas.DataFrame({'a': [1]}).groupby('a').apply(lambda g: g['b']).sum()")
    assert "g['b']" in text and "in <module>" in text and "KeyError: 'b'" in text
    text = failing("float('begins' + 'x' * 50_000 + 'ends')")
    assert "ValueError: could not convert string to float: 'begins" in text and "xends'" in text
