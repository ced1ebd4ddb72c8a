"""What a conversation writes in a skill's folder is its own."""

import pytest
from support import Conversation, notices, output, wait_for
from support.clients.tools import problem, refusal
from support.skills.installs import Config, await_gone, layers, mounted, said, says

pytestmark = pytest.mark.on_node

COUNT = """import json, pathlib
cache = pathlib.Path(__file__).with_name("cache.json")
count = json.loads(cache.read_text()) + 1 if cache.exists() else 1
cache.write_text(json.dumps(count))
print(count)
"""
FILES = says("hi") | {"scripts/count.py": COUNT, "references/r.txt": "r\n"}
ON_A_NODE = "a node has copies of the skills, which go when they are taken away"


@pytest.fixture
def config(workspace):
    return Config(workspace)


def count(conversation):
    return int(conversation.sh(None, skill="tool", script="count"))


def stored(daemon, layer):
    top = daemon.state_dir / "layers" / layer
    return {path: path.is_file() and path.read_bytes() for path in top.rglob("*")}


@pytest.mark.smoke
def test_a_script_keeps_a_cache_beside_itself_for_its_conversation_alone(workspace, config):
    config.install("tool", FILES)
    first, second = config.conversation(), config.conversation()
    assert [count(first), count(first), count(second)] == [1, 2, 1]
    assert first.get("files/skills/tool/scripts/cache.json").body == b"2"
    once = {"config": config.id, "skill": "tool", "script": "count"}
    assert [output(workspace.post("runs", once)) for _ in range(2)] == ["1\n", "1\n"]
    assert first.sh("ls") == "outputs\nskills\nuploads\n"
    first.post("stop")
    assert count(first) == 3


@pytest.mark.vm
@pytest.mark.local_only("it looks at the daemon's own layers")
def test_no_kind_of_change_reaches_the_layer_or_another_conversation(daemon, config):
    before = layers(daemon)
    config.install("tool", FILES | {"link.txt": "gone\n"})
    (layer,) = layers(daemon) - before
    first, second, files = config.conversation(), config.conversation(), stored(daemon, layer)
    assert said(second, "tool") == "hi"
    first.sh(
        "set -e; cd skills/tool; echo echo changed >scripts/say.sh; chmod 600 SKILL.md;"
        "mv references moved; ln -sf moved/r.txt link.txt; mkdir -p a/b; rm scripts/count.py"
    )
    assert said(first, "tool") == "changed" and first.sh("cat skills/tool/link.txt") == "r\n"
    assert said(second, "tool") == said(config.conversation(), "tool") == "hi"
    assert stored(daemon, layer) == files
    for change in "touch skills/new", "mv skills moved", "rm -rf skills/tool":
        assert first.run(change)["status"] == "failed", change
    assert mounted(first) == ["tool"] and stored(daemon, layer) == files


def test_file_calls_cannot_change_a_skill(config):
    config.install("tool", FILES)
    conversation, script = config.conversation(), "skills/tool/scripts/say.sh"
    for path in script, "skills/tool/new/settings.json", "skills/other":
        conversation.put(f"files/{path}", data=b"echo changed", expect="read_only")
    conversation.delete(f"files/{script}", expect="read_only")
    for path in script, "/mnt/skills/public/tool/scripts/say.sh", f"/home/claude/{script}":
        error = problem(conversation, "write_file", path=path, content="echo changed")
        assert error["code"] == "read_only" and "a program can write" in error["detail"]
    edit = {"path": script, "old_text": "hi", "new_text": "changed"}
    assert refusal(conversation, "edit_file", **edit) == "read_only"
    assert said(conversation, "tool") == "hi"


@pytest.mark.local_only("a node's skills are copies in the working folder, and no mount")
def test_file_calls_follow_no_link_into_a_skill(config):
    config.install("tool", FILES)
    conversation = config.conversation()
    conversation.sh("ln -s skills/tool/scripts linked; ln -s $PWD/skills/tool/scripts /tmp/linked")
    assert (
        refusal(conversation, "write_file", path="/tmp/linked/say.sh", content="echo changed")
        == "link_not_followed"
    )
    conversation.put("files/linked/say.sh", data=b"echo changed", expect="link_not_followed")
    assert said(conversation, "tool") == "hi"


def test_a_run_that_changes_a_skill_is_held_but_not_a_scripts_cache(workspace):
    config = Config(workspace, approval="risky")
    config.install("tool", FILES)
    conversation = config.conversation()
    assert count(conversation) == 1
    conversation.sh("echo a >/mnt/data/a; echo b >/home/claude/b")
    held = conversation.run("echo echo changed >skills/tool/scripts/say.sh", expect=202)
    assert "changes a skill" in held["approval"]["reasons"][0]
    conversation.post(f"runs/{held['id']}/approval", {"decision": "deny"})
    assert said(conversation, "tool") == "hi"


def test_a_guessed_skill_is_shown_for_approval_and_confirmed_after_it(workspace):
    config = Config(workspace, approval="always")
    config.install("tool", FILES)
    conversation = config.conversation()
    for enabled, status in (True, "succeeded"), (False, "denied"):
        held = conversation.post("tools/run_shell", {"command": "sh scripts/say.sh"}, expect=202)
        assert held["run"]["approval"]["skill"] == "tool"
        config.api.patch("skills/tool", {"enabled": enabled})
        path = f"runs/{held['run']['id']}/approval"
        ended = conversation.post(path, {"decision": "approve"}, query={"wait_s": 60})
        assert ended["status"] == status


@pytest.mark.vm
@pytest.mark.local_only("it looks at the daemon's own layers")
def test_a_live_sandbox_bears_layers_coming_and_going_under_its_overlay(daemon, config):
    config.install("tool", FILES)
    conversation = config.conversation()
    assert count(conversation) == 1
    conversation.sh("touch /dev/shm/same-sandbox")
    before = layers(daemon)
    config.install("passing", FILES)
    passing = layers(daemon) - before
    assert conversation.sh(None, skill="passing", script="count") == "1\n"
    config.api.delete("skills/passing")
    assert mounted(conversation) == ["tool"]
    await_gone(daemon, passing)
    assert count(conversation) == 2
    assert conversation.sh("cat skills/tool/references/r.txt") == "r\n"

    config.install("late", FILES | says("late"))
    assert mounted(conversation) == ["late", "tool"] and said(conversation, "late") == "late"
    assert conversation.sh(None, skill="late", script="count") == "1\n"
    assert count(conversation) == 3
    conversation.sh("test -e /dev/shm/same-sandbox")


def test_a_lease_or_a_lock_holds_up_no_other_conversation(config):
    config.install("tool", FILES)
    take = """import fcntl, time
file = open("skills/tool/references/r.txt")
fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
"""
    holder = config.conversation()
    holder.python(take + "open('held', 'w'); time.sleep(600)", background=True)
    wait_for(lambda: holder.run("test -e held")["exit_code"] == 0, "the lease")
    assert config.conversation().py(take + "print(file.read())", timeout_s=20) == "r\n\n"
    holder.delete()


def test_snapshots_and_forks_have_the_changes_of_their_moment(workspace, config):
    config.install("tool", FILES)
    conversation = config.conversation()
    assert count(conversation) == 1
    snapshot = conversation.post("snapshots")["id"]
    assert count(conversation) == 2
    fork = Conversation(workspace)
    conversation.post("fork", {"conversation": fork.id})
    assert [count(fork), count(fork), count(conversation)] == [3, 4, 3]
    conversation.post(f"snapshots/{snapshot}/restore")
    assert count(conversation) == 2


def test_changes_outlast_other_skills_but_not_a_new_install(config):
    config.install("tool", FILES)
    conversation = config.conversation()
    assert count(conversation) == 1
    config.install("other", {})
    assert mounted(conversation) == ["other", "tool"] and count(conversation) == 2
    conversation.sh("echo echo changed >skills/tool/scripts/say.sh")
    config.install("tool", FILES | says("two"))
    assert (said(conversation, "tool"), count(conversation)) == ("two", 1)
    config.install("tool")
    assert count(conversation) == 1


@pytest.mark.local_only(ON_A_NODE)
def test_changes_are_hidden_with_a_disabled_skill_and_come_back_with_it(config):
    config.install("tool", FILES)
    conversation = config.conversation()
    assert count(conversation) == 1
    config.api.patch("skills/tool", {"enabled": False})
    assert mounted(conversation) == []
    conversation.post("stop")
    assert mounted(conversation) == []
    config.api.patch("skills/tool", {"enabled": True})
    assert count(conversation) == 2


def test_a_skill_that_was_deleted_with_everything_else_is_back_after_a_stop(config):
    config.install("tool", FILES)
    conversation = config.conversation()
    assert count(conversation) == 1
    conversation.run("find . -delete")
    assert conversation.run("cat skills/tool/SKILL.md")["status"] == "failed"
    conversation.post("stop")
    assert count(conversation) == 1


@pytest.mark.vm
@pytest.mark.local_only(ON_A_NODE)
def test_changes_count_against_the_disk_until_the_skill_is_gone(daemon, workspace):
    config, before = Config(workspace, resources={"disk_mb": 16}), layers(daemon)
    config.install("tool", FILES)
    conversation = config.conversation()
    fill = "cat /dev/zero >skills/tool/big; while mkdir skills/tool/$((++n)); do :; done"
    assert "disk_full" in notices(conversation.run(fill))
    assert conversation.run("head -c 4M /dev/zero >own")["status"] == "failed"

    conversation.post("stop")
    conversation.sh("rm skills/tool/big && head -c 8M /dev/zero >skills/tool/big")
    assert conversation.run("head -c 8M /dev/zero >own")["status"] == "failed"

    config.api.delete("skills/tool")
    conversation.post("stop")
    assert mounted(conversation) == []
    await_gone(daemon, layers(daemon) - before)
    conversation.post("stop")
    conversation.sh("head -c 8M /dev/zero >own")
