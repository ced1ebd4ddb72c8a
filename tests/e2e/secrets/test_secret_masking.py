"""Wherever a run's text goes, a secret in it is covered."""

import base64
import concurrent.futures

import pytest
from support import Conversation, output
from support.leaks import new_secret
from support.users import Person

pytestmark = [pytest.mark.threads, pytest.mark.on_node]

MASKED = "[secret:KEY]"


@pytest.fixture
def ann(workspace):
    yield Person(workspace, "ann")
    workspace.delete()


def test_output_is_masked_in_the_reply_and_the_trace(ann):
    ann.set("KEY")
    chat = ann.chat()
    for place in (ann.client, chat):
        run = place.post("runs", {"command": 'echo "a $KEY$KEY b"; printf %s "$KEY" >&2'})
        assert (run["stdout"], run["stderr"]) == (f"a {MASKED}{MASKED} b\n", MASKED)
    trace = chat.get(f"runs/{run['id']}")
    assert (trace["stdout"], trace["stderr"]) == (run["stdout"], run["stderr"])


def test_the_common_encodings_are_masked_too(ann):
    ann.set("KEY", f'p@ss/wörd "{new_secret()}"\n')
    ann.set("PEM", f"-----BEGIN-----\n{new_secret()}\n{new_secret()}\n-----END-----\n")
    lines = ann.chat().py(
        """
import base64, json, os, urllib.parse
key = os.environ["KEY"].strip()
for text in key, json.dumps(key), urllib.parse.quote(key), key.encode().hex():
    print(text)
for user in "", "a:", "ab:", "abc:":
    print(base64.b64encode((user + key).encode()).decode())
print(os.environ["PEM"].replace("\\n", " "))
"""
    )
    *keys, pem = lines.splitlines()
    assert len(keys) == 8 and all(len(line.replace(MASKED, "")) < 10 for line in keys), keys
    assert pem == "-----BEGIN----- [secret:PEM] [secret:PEM] -----END----- "


def test_a_stream_masks_across_chunks_and_holds_back_only_what_it_must(ann):
    value = ann.set("KEY")
    chat = ann.chat()
    code = """
import fcntl, os, sys, termios
def write(text):
    os.write(1, text.encode())
    while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))):
        os.sched_yield()
write("prompt> ")
while not os.path.exists("go"):
    os.sched_yield()
for character in os.environ["KEY"] + " " + os.environ["KEY"][:3]:
    write(character)
"""
    with chat.events("POST", "runs", {"language": "python", "code": code}) as events:
        assert [next(events).name, next(events).data["text"]] == ["run", "prompt> "]
        chat.put("files/go", data=b"")
        *pieces, result = events
    assert "".join(piece.data["text"] for piece in pieces) == f"{MASKED} {value[:3]}"
    assert output(result.data) == f"prompt> {MASKED} {value[:3]}"


def test_no_cut_splits_a_value(ann):
    ann.set("KEY", "Z" + new_secret().upper())
    chat = ann.chat()
    text = "import os; text = (os.environ['KEY'] + ' ') * {}\n"
    runs = [
        chat.python(text.format(100000) + "print(text)", max_stdout_chars=1000),
        chat.python(text.format(100) + "text", max_stdout_chars=30, context="c"),
    ]
    assert runs[0]["stdout_truncated"] and len(runs[1]["value"]) == 31
    for shown in (runs[0]["stdout"], runs[1]["value"], chat.get(f"runs/{runs[0]['id']}")["stdout"]):
        assert MASKED in shown and not set(shown) & set("ZSCRT-")


@pytest.mark.parametrize(
    "language, value, error",
    [
        ("python", "import os; os.environ['KEY']", "raise KeyError(os.environ['KEY'])"),
        ("node", "process.env.KEY", "throw new Error(process.env.KEY)"),
    ],
)
def test_a_context_s_value_results_and_error_are_masked(ann, language, value, error):
    secret = ann.set("KEY")
    chat = ann.chat()
    shown, failed = (chat.run(language=language, code=code, context="c") for code in (value, error))
    assert shown["value"] == shown["results"][0]["text"] == f"'{MASKED}'"
    assert MASKED in failed["error"]["value"] and MASKED in failed["error"]["traceback"]
    for run in (shown, failed):
        assert secret not in str(run.json) + str(chat.get(f"runs/{run['id']}").json)


def test_a_value_that_was_given_stays_masked_after_it_is_gone(ann):
    chat = ann.chat()
    reader = chat.start("until [ -e kept ]; do sleep 0.01; done; cat kept")
    ann.set("KEY")
    chat.sh("echo $KEY > new; mv new kept")
    assert output(chat.finish(reader)) == f"{MASKED}\n"
    ann.remove("KEY")
    chat.post("stop")
    chat.post("fork", {"conversation": "fork"})
    assert chat.post("tools/read_file", {"path": "kept"})["text"] == f"{MASKED}\n"
    assert chat.sh("cat kept") == Conversation(ann.client, "fork").sh("cat kept") == f"{MASKED}\n"


def test_a_value_that_changes_while_runs_start_is_always_masked(ann):
    ann.set("KEY")
    chat = ann.chat()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        places = [chat, chat, ann.client] * 10
        runs = [pool.submit(place.post, "runs", {"command": "echo $KEY"}) for place in places]
        for _ in range(30):
            ann.set("KEY")
    assert {output(run.result()) for run in runs} == {f"{MASKED}\n"}


def test_a_value_in_a_command_or_a_file_s_name_is_recorded_nowhere(ann, workspace):
    workspace.put("configs/asks", {"approval": "risky"})
    person = Person(workspace, "ann", "asks")
    value = person.set("KEY")
    chat = person.chat()
    ran = chat.run(f"echo {value}; touch outputs/$KEY.txt; mkfifo outputs/$KEY", args=[value])
    held = chat.run(f"curl https://example.test/{value}", env={"A": value}, stdin=value, expect=202)
    refused = chat.run(f"rm -rf / {value}", expect="command_refused")
    chat.patch("", {"run_code": False})
    chat.run(f"echo {value}", expect="code_execution_off")

    assert ran["artifacts"][0]["name"] == f"{MASKED}.txt" and MASKED in ran["notices"][0]["detail"]
    assert held["approval"]["command"] == f"curl https://example.test/{MASKED}"
    trace = chat.get(f"runs/{ran['id']}")
    assert trace["request"]["args"] == [MASKED]
    records = workspace.items("audit", kind="command")
    assert len(records) == 4 and all(MASKED in record["command"] for record in records)
    seen = [ran.json, held.json, refused.json, trace.json, records, chat.items("artifacts")]
    assert value not in str(seen)


def test_an_approval_s_reason_does_not_cut_a_value_in_half(ann, workspace):
    workspace.put("configs/asks", {"approval": "risky"})
    person = Person(workspace, "ann", "asks")
    value = person.set("KEY")
    address = "https://example.test/".ljust(80 - len("curl ") - len(value) + 1, "a")
    held = person.chat().run(f"curl {address}{value}", expect=202)
    assert MASKED in str(held["approval"]["reasons"]) and value[:-4] not in str(held.json)


def test_another_s_value_is_ordinary_text(ann, workspace):
    """Or anybody could test guesses of it."""
    value = ann.set("KEY")
    bob = Person(workspace, "bob")
    encoded = base64.b64encode(value.encode()).decode()
    assert bob.chat().sh(f"echo {value} {encoded}") == f"{value} {encoded}\n"
