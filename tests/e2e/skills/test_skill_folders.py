"""What a conversation writes in a skill's folder is its own."""

import pytest
from support import Conversation, notices, output, wait_for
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


def test_file_calls_change_a_skill_but_not_the_list_of_skills(config):
    config.install("tool", FILES)
    conversation = config.conversation()
    conversation.put("files/skills/tool/new/settings.json", data=b"{}")
    conversation.put("files/skills/tool/scripts/say.sh", data=b"echo changed")
    conversation.delete("files/skills/tool/references/r.txt")
    assert said(conversation, "tool") == "changed" and said(config.conversation(), "tool") == "hi"
    assert conversation.sh("cd skills/tool; cat new/settings.json; ls references") == "{}"
    conversation.put("files/skills/other", data=b"x", expect="read_only")
    conversation.delete("files/skills/tool", query={"recursive": "true"}, expect="read_only")
    conversation.put("files/skills/other/a", data=b"x", expect=404)
    conversation.sh("ln -s /etc skills/tool/out")
    conversation.put("files/skills/tool/out/a", data=b"x", expect="link_not_followed")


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
