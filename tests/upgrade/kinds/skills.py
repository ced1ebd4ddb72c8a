"""The catalogue, installed skills, and installer models."""

from support import Conversation, notices, output
from support.skills.bundles import Link, add_skill, skill_md
from support.skills.scripted_model import DONE, Endpoint, runs

from . import stored_since

NEEDS_CONVERTER = "metadata: {any: {install: [{kind: apt, package: converter}]}}\n"


def add(workspace, name, says, files=None, front_matter=""):
    """Its script `say` runs the shell line `says`."""
    own = {"SKILL.md": skill_md(name, front_matter), "scripts/say.sh": f"{says}\n"}
    add_skill(workspace, own | (files or {}))


def install(workspace, config, name, **wishes):
    path = f"configs/{config}/skills/{name}"
    installed = workspace.put(path, wishes, query={"wait_s": 60})
    assert installed["status"] == "ready", workspace.get(f"{path}/log")["text"]


def said(chat, skill):
    return chat.sh(None, skill=skill, script="say").strip()


def chat_on(workspace, **fields):
    chat = Conversation(workspace)
    chat.put("", fields)
    return chat


@stored_since("91ab6e8")
def every_version_in_the_catalogue_installs(server, workspace):
    files = {"références/売上.txt": "first", "latest": Link("références/売上.txt")}
    add(workspace, "notes", "cat $SKILL_DIR/latest", files, "unknown: key\n")
    add(workspace, "notes", "echo second $REGION")
    keys = [{"name": "REGION", "required": False, "description": "Where."}]
    workspace.patch("skills/notes", {"keys": keys})
    script = {"name": "count", "code": "print(len(input()))", "arguments": [{"name": "text"}]}
    form = {"name": "Word counter", "description": "Counts.", "instructions": "Run it."}
    workspace.post("skills", form | {"scripts": [script]})
    yield
    add(workspace, "notes", "echo second $REGION")
    assert workspace.get("skills/notes")["version"] == 2, "the same files make no new version"
    assert workspace.get("skills/notes/files/latest", query={"version": 1}).body == b"first"
    workspace.put("configs/new", {})
    for version, text in (1, "first"), (2, "second"):
        install(workspace, "new", "notes", version=version)
        assert said(Conversation(workspace), "notes") == text
    install(workspace, "new", "word-counter")
    chat = Conversation(workspace)
    assert chat.sh(None, skill="word-counter", script="count", stdin="four") == "4\n"


@stored_since("91ab6e8")
def installed_skills_run_for_those_who_chose_them(server, workspace):
    workspace.put("configs/office", {})
    for name in "one", "two", "hidden":
        add(workspace, name, f"echo {name}")
        install(workspace, "office", name, enabled=name != "hidden")
    add(workspace, "one", "echo broken", {"scripts/bad.py": "import no_such_module\n"})
    assert workspace.put("configs/office/skills/one", query={"wait_s": 60})["status"] == "failed"
    workspace.put("agents/clerk", {"config": "office", "skills": ["two"]})
    old, clerk = chat_on(workspace), chat_on(workspace, agent="clerk")
    assert said(old, "one") == "one"
    yield
    for chat in old, Conversation(workspace):
        assert chat.sh("ls skills").split() == ["one", "two"]
        assert (said(chat, "one"), said(chat, "two")) == ("one", "two")
    assert clerk.sh("ls skills") == "two\n"
    workspace.patch("configs/office/skills/hidden", {"enabled": True})
    assert said(old, "hidden") == "hidden"


@stored_since("91ab6e8")
def conversations_and_turns_keep_their_older_image(server, workspace):
    workspace.put("configs/fixed", {"skill_rollout": "new_conversations"})
    workspace.put("configs/moving", {})
    fixed, moving = chat_on(workspace, config="fixed"), chat_on(workspace, config="moving")
    in_turn = moving.acting(turn="first")
    for version in "old", "new":
        add(workspace, "changing", f"echo {version}")
        install(workspace, "fixed", "changing")
        install(workspace, "moving", "changing")
        assert said(fixed, "changing") == said(in_turn, "changing") == "old"
    yield
    assert said(fixed, "changing") == said(in_turn, "changing") == "old"
    moving.post("turns/first/end")
    assert said(moving, "changing") == said(chat_on(workspace, config="fixed"), "changing") == "new"


@stored_since("91ab6e8")
def system_packages_stay_beneath_a_disks_own_changes(server, workspace):
    workspace.put("configs/office", {})
    add(workspace, "convert", "converter", front_matter=NEEDS_CONVERTER)
    install(workspace, "office", "convert")
    chat = Conversation(workspace)
    chat.sh("echo 'echo changed' >>/usr/bin/converter")
    chat.post("stop")
    yield
    run = chat.run(skill="convert", script="say")
    assert (output(run), notices(run)) == ("converter\nchanged\n", [])
    assert said(Conversation(workspace), "convert") == "converter"


@stored_since("91ab6e8")
def what_a_model_installed_runs_and_its_key_is_kept(server, workspace):
    endpoint = server.internet.site.published["models.private.test"] = Endpoint()
    model = {"endpoint": "https://models.private.test/v1", "model": "large", "key": "model-key"}
    limits = {"max_steps": 7, "answer_timeout_s": 70, "timeout_s": 700}
    workspace.put("installer-models/main", model | limits)
    workspace.put("configs/office", {})
    add(workspace, "prose", "python3 -c 'import library'")
    fit = "cd /workspace/skills/prose/.venv/lib/*/site-packages; echo 'print(3.0)' >library.py"
    endpoint.script = [runs(fit), DONE]
    install(workspace, "office", "prose", installer_model="main", guidance="Nimm Version 3.")
    yield
    assert said(Conversation(workspace), "prose") == "3.0"
    endpoint.script, endpoint.requests = [DONE], []
    add(workspace, "plain", "true")
    install(workspace, "office", "plain", installer_model="main")
    assert endpoint.requests[0].headers["Authorization"] == "Bearer model-key"
