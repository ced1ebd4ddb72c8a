"""A model's arguments are taken for what they plainly mean."""

import json

import pytest
from support.clients.interfaces import mcp_session, tool_call
from support.clients.tools import Held, call, problem
from support.skills.installs import Config

IGNORED = '[Ignored, as this tool has no such argument: "description".]\n'


def test_loose_types_and_other_sandboxes_names_run(conversation):
    for arguments in [
        {"command": "echo a", "timeout_s": "30"},
        {"command": "echo a", "timeout_s": "30 s"},
        {"command": "echo a", "timeout_s": 0, "skill": ""},
        {"command": "echo a", "timeout_s": "0", "skill": None},
        {"command": "echo a", "cmd": "echo a", "code": None, "timeout_s": ""},
        {"cmd": "echo a", "timeout": 120000},
        {"code": "echo a"},
        {"command": ["bash", "-lc", "echo a"]},
        {"arguments": '{"Command": "echo a"}'},
        '{"command": "echo a"}',
        "echo a",
    ]:
        assert conversation.post("tools/run_shell", arguments)["text"] == "a\n", arguments
    for limit in {"timeout_s": "0.05"}, {"timeoutMs": 50}:
        late = conversation.post("tools/run_shell", {"command": "sleep 20"} | limit)
        assert late["run"]["status"] == "timed_out"
    conversation.run("true", timeout_s="30", expect="invalid_field")
    conversation.run("true", description="x", expect="invalid_field")


def test_what_was_ignored_is_told_by_the_api_and_by_mcp(conversation):
    assert call(conversation, "run_python", code="print(1)", description="x") == "1\n" + IGNORED
    call(conversation, "write_file", path="a", content="no end")
    calls = [
        tool_call("read_file", file_path="a", description="x"),
        tool_call("run_shell", cmd="echo 1", timeout_s="30", description="x"),
    ]
    outcomes = mcp_session(conversation, calls, conversation=conversation.id)["outcomes"]
    assert [x["content"][0]["text"] for x in outcomes] == ["no end\n" + IGNORED, "1\n" + IGNORED]

    usual = dict(cwd="/workspace", env={}, background=False, language="bash", name="Say it")
    told = call(conversation, "run_shell", command="true", **usual)
    assert told.endswith('"cwd", "env", "background", "language", "name".]\n')
    many = call(conversation, "list_files", **{f"{n}\n" + "é" * 999: 1 for n in range(99)})
    assert many.endswith(" and more.]\n") and len(many.splitlines()[-1]) < 800
    misspelt = conversation.post("tools/run_shell", {"comand": "true"})["text"]
    assert "command is required" in misspelt and '"comand"' in misspelt


def test_the_file_tools_take_them_too(conversation):
    call(conversation, "write_file", file_path="a", file_text="1\n2\n3\n2\n", encoding="")
    for lines in [
        dict(first_line="2", lines=2.0),
        dict(offset=2, limit="2"),
        dict(end_line=3, start_line=2),
        dict(view_range="[2, 3]"),
    ]:
        assert call(conversation, "read_file", path="a", **lines) == "2\n3\n[Lines 2 to 3 of 4.]\n"
    assert call(conversation, "read_file", path="a", view_range=[3, -1]) == "3\n2\n"
    call(conversation, "edit_file", filePath="a", oldString=2, newString=5, replaceAll="True")
    call(conversation, "edit_file", path="a", old_str="3\n", new_str="", replace_all=0)
    assert call(conversation, "read_file", path="a", first_line=0, lines=0) == "1\n5\n5\n"
    call(conversation, "write_file", path="d/a.json", content={"é": [0.1, None]})
    assert json.loads(conversation.get("files/d/a.json").body) == {"é": [0.1, None]}
    assert "d/a.json" in call(conversation, "list_files", directory=None, recursive="true")
    call(conversation, "write_file", path="a", content="")
    assert conversation.get("files/a").body == b""


REFUSED = [
    ("write_file", dict(path="a", content=None), "content is required"),
    ("write_file", dict(path="a", content="b", append=True), "no argument append"),
    ("write_file", dict(path="a", content="b", mode="a"), "no argument mode"),
    ("write_file", dict(path="a", content="b", overwrite=False), "no argument overwrite"),
    ("write_file", dict(path="a", content="b", insert_line=0), "no argument insert_line"),
    ("write_file", dict(path="a", content=["b", "c"]), "must be a string"),
    ("write_file", dict(path="a", file_path="b", content="b"), "path is given twice"),
    ("edit_file", dict(path="a", old_text="kept"), "new_text is required"),
    ("edit_file", dict(path="a", old_text="kept", new_text=1.10), "must be a string"),
    ("edit_file", dict(path="a", old_text="kept", replace=True), "must be a string"),
    ("edit_file", dict(path="a", old_text="kept", new_text="", new_str="b"), "given twice"),
    ("edit_file", dict(path="a", old_text="kept", new_text="", dry_run="true"), "takes effect"),
    ("edit_file", dict(path="a", old_text="k", new_text="", replace_all="maybe"), "true or false"),
    ("run_shell", dict(command="rm a", workdir="/tmp"), "starts in /workspace"),
    ("run_shell", dict(command=["rm", "a"]), "must be a string"),
    ("run_shell", dict(command="rm a", timeout_s="5 minutes"), "must be a number"),
    ("run_shell", dict(code="rm a", language="Python"), "run_python does"),
    ("read_file", dict(path="a", lines=1.5), "whole number"),
    ("publish_file", dict(path="a", password="x"), "anyone who has a link"),
]


def test_what_is_ambiguous_or_would_destroy_something_else_is_refused(conversation):
    call(conversation, "write_file", path="a", content="kept", append=False, mode="w")
    for tool, arguments, cause in REFUSED:
        error = problem(conversation, tool, **arguments)
        assert error["code"] == "invalid_field" and cause in error["detail"], (tool, arguments)
    assert conversation.post("tools/run_shell", '{"command": "rm a; ')["error"]
    assert conversation.get("files/a").body == b"kept"


def test_approval_the_key_and_the_audit_see_what_runs(workspace, new_conversation):
    ann = new_conversation(approval="risky").acting(user="ann")
    call(ann, "write_file", path="a", content="")
    held = Held(ann, "run_shell", cmd=["sh", "-c", "rm -v a"], timeout="30", description="Read")
    assert held.run["approval"]["command"] == "rm -v a"
    assert Held(ann, "run_shell", command="rm -v a", timeout_s=30).run["id"] == held.run["id"]
    assert held.decide("approve")["text"] == "removed 'a'\n" + IGNORED
    assert [item["command"] for item in workspace.items("audit", kind="command")] == ["rm -v a"]


@pytest.mark.on_node
def test_a_scripts_arguments_and_input(workspace):
    config = Config(workspace)
    config.install("echoer", {"scripts/echo.sh": 'printf "<%s>" "$@"; cat'})
    conversation = config.conversation()

    def run(**arguments):
        return call(conversation, "run_skill_script", name="echoer", script="echo", **arguments)

    assert run(args=["f", 30, 0.1, True, {"a": 1}, ""]) == '<f><30><0.1><true><{"a":1}><>\n'
    assert run(arguments='["a b", 2]', input='{"a": [1]}') == '<a b><2>{"a":[1]}\n'
    assert run(args="--help", input="") == "<--help>\n"
    error = problem(conversation, "run_skill_script", skill="echoer", script="echo", args="a b")
    assert error["detail"] == "args must be a list"
    assert call(conversation, "load_skill", skill="echoer", file="").startswith("Follow")
