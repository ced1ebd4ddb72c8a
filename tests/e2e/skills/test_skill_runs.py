"""Using installed skills."""

import pytest
from support import Conversation, output, wait_for
from support.client import quote
from support.skills.installs import Config, mounted, said, says

pytestmark = [pytest.mark.smoke, pytest.mark.on_node]

HASH = """import hashlib, json, sys
print(hashlib.sha256(json.load(sys.stdin)["text"].encode()).hexdigest())
"""
HELLO_WORLD = "b94d27b9934d3e08a52e52d7da7dabfac484efe37a5380ee9088f7ace2efcde9\n"


@pytest.fixture
def config(workspace):
    return Config(workspace)


@pytest.mark.vm
def test_a_form_made_skill_hashes_text_in_a_conversation_and_one_shot(workspace, config):
    scripts = [{"name": "Hash text", "code": HASH}]
    form = {"name": "Text Hasher", "description": "d", "instructions": "i", "scripts": scripts}
    config.install(workspace.post("skills", form)["name"])
    body = {"skill": "text-hasher", "script": "Hash text", "input": {"text": "hello world"}}
    conversation = config.conversation()
    run = conversation.run(**body)
    assert output(run) == HELLO_WORLD
    assert conversation.get(f"runs/{run['id']}")["request"]["script"] == "Hash text"
    assert output(workspace.post("runs", body | {"config": config.id})) == HELLO_WORLD
    workspace.post("runs", body | {"config": "system-default"}, expect="skill_not_available")


def test_scripts_of_each_language_get_their_arguments_and_their_neighbours(config):
    files = {
        "scripts/py.py": "import sys, near\nprint(near.WORD, *sys.argv[1:], sep='|')",
        "scripts/near.py": "WORD = 'near'",
        "scripts/js.js": "console.log([require('./by'), ...process.argv.slice(2)].join('|'))",
        "scripts/by.js": "module.exports = 'near'",
        "scripts/sh.sh": '\ufeffIFS="|"\r\necho "near|$*"\r\n',
        "scripts/报告.pl": "#!/usr/bin/perl\nprint join('|', 'near', @ARGV), qq(\\n);",
        "other/sh.sh": "pwd; echo $SKILL_DIR",
    }
    config.install("many", files)
    conversation = config.conversation()
    for script in "py", "js.js", "./scripts/sh.sh", "/workspace/skills/many/scripts/报告.pl":
        assert (
            conversation.sh(None, skill="many", script=script, args=["a b", "$c"])
            == "near|a b|$c\n"
        )
    where = conversation.sh(None, skill="many", script="other/sh.sh")
    assert where == "/workspace\n/workspace/skills/many\n"
    assert conversation.sh("echo $SKILL_DIR", skill="many") == "/workspace/skills/many\n"
    assert conversation.sh("echo $SKILL_DIR") == "\n"

    for script, words in ("sh", "more than one"), ("../../etc/passwd", "scripts/py.py"):
        refusal = conversation.run(skill="many", script=script, expect="script_not_found")
        assert words in refusal["detail"]
    assert conversation.run(script="py", expect=400)["field"] == "skill"
    conversation.run("true", skill="many", script="py", expect=400)
    assert conversation.python("1", skill="many", context="c", expect=400)["field"] == "context"


def test_a_script_has_a_time_limit_of_its_own_and_costs_one_run(workspace):
    config = Config(workspace, skill_timeout_s=0.3, max_runs_per_turn=2)
    config.install("slow", {"wait.sh": "sleep 60"})
    turn = config.conversation().acting(turn="t")
    assert turn.run(skill="slow", script="wait")["status"] == "timed_out"
    assert "0.3" in turn.run(skill="slow", script="wait", timeout_s=5, expect=400)["detail"]
    turn.sh("true", skill="slow", timeout_s=5)
    turn.run("true", expect="turn_budget_spent")


def test_an_agent_has_all_some_or_none_and_the_rest_are_absent(workspace, config):
    for name in "a", "b", "all":
        config.install(name, says(name))
    workspace.put("agents/helper", {"config": config.id})
    conversation = config.conversation(agent="helper")
    assert mounted(config.conversation()) == ["a", "all", "b"]
    for chosen, names in ("all", "a all b"), ("none", ""), (["all"], "all"), (["b", "gone"], "b"):
        workspace.patch("agents/helper", {"skills": chosen})
        once = workspace.post("runs", {"agent": "helper", "command": "ls skills"})
        assert mounted(conversation) == output(once).split() == names.split()
        for listed in conversation.items("skills"), workspace.items("agents/helper/skills"):
            assert [skill["name"] for skill in listed] == names.split()
    assert said(conversation, "b") == "b"
    conversation.run(skill="a", script="say", expect="skill_not_available")
    conversation.get("skills/a", expect="skill_not_available")
    conversation.get("files/skills/a/SKILL.md", expect=404)
    workspace.get("agents/nobody/skills", expect="agent_not_found")


def test_a_mention_finds_a_skill_and_its_instructions_while_code_is_off(workspace, config):
    for title in "PDF Forms", "Báo cáo":
        form = {"name": title, "description": "When.", "instructions": "Step one."}
        config.install(quote(workspace.post("skills", form)["name"]))
    member = workspace.as_role("member", "ann")
    conversation = Conversation(member)
    conversation.put("", {"config": config.id})
    assert mounted(conversation) == ["báo-cáo", "pdf-forms"]
    workspace.patch("features", {"run_code": False})

    conversation.run("true", expect="code_execution_off")
    assert [s["title"] for s in conversation.items("skills", search="@PDF f")] == ["PDF Forms"]
    for mention in "pdf-forms", "@PDF Forms":
        skill = conversation.get(f"skills/{quote(mention)}")
        assert (
            "Step one." in skill["instructions"] and skill["path"] == "/workspace/skills/pdf-forms"
        )
    assert conversation.get("skills/" + quote("BA\u0301O CA\u0301O"))["name"] == "báo-cáo"
    conversation.using(workspace.as_role("member", "bob").key).get("skills", expect=404)


def test_a_script_is_classified_for_approval_by_its_code(workspace):
    config = Config(workspace, approval="risky")
    files = {"clean.py": "import shutil\nshutil.rmtree('/workspace/out')", "wipe.sh": "rm -rf /"}
    config.install("tool", says("hi") | files)
    conversation = config.conversation()
    conversation.sh("mkdir out")
    assert said(conversation, "tool") == "hi"
    conversation.run(skill="tool", script="wipe", expect="command_refused")
    once = {"config": config.id, "skill": "tool", "script": "clean"}
    workspace.post("runs", once, expect="approval_required")

    def decide(held):
        path = f"runs/{held['id']}/approval"
        return conversation.post(path, {"decision": "approve"}, query={"wait_s": 60})

    held = conversation.run(skill="tool", script="clean", expect=202)
    assert held["approval"]["command"] == "tool:clean"
    assert "/workspace/out" in held["approval"]["reasons"][0]
    config.api.patch("skills/tool", {"enabled": False})
    assert decide(held)["status"] == "denied"
    config.api.patch("skills/tool", {"enabled": True})
    held = conversation.run(skill="tool", script="clean", expect=202)
    config.install("tool", {"clean.py": "print('not what was shown')"})
    conversation.sh("test -d out")
    assert output(decide(held)) == ""
    conversation.sh("test ! -e out")


@pytest.mark.local_only("Python starts cold on a node")
def test_python_still_forks_from_the_warm_interpreter(config):
    probe = "import sys; print('pandas' in sys.modules)"
    config.install("plain", {"probe.py": probe})
    config.install("own", {"probe.py": probe, "numpy.py": ""})
    conversation = config.conversation()
    wait_for(lambda: conversation.py(probe) == "True\n", "a warm run", timeout_s=120)
    assert conversation.py(probe, skill="plain") == "True\n"
    assert conversation.sh(None, skill="plain", script="probe") == "True\n"
    assert conversation.sh(None, skill="own", script="probe") == "False\n"
