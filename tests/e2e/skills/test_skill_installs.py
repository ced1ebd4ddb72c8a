"""Installing skills with no package server; skills/test_skill_dependencies.py has the rest."""

import shutil

import pytest
from support import Conversation, notices, wait_for
from support.skills.installs import Config, await_gone, layers, mounted, said, says

pytestmark = [pytest.mark.threads, pytest.mark.on_node]


@pytest.fixture
def config(workspace):
    return Config(workspace)


def test_an_install_goes_from_installing_to_ready_with_a_log(config):
    config.add("plain", says("hi"))
    begun = config.api.put("skills/plain", expect=201)
    assert (begun["status"], begun["active_version"]) == ("installing", None)
    with config.api.events("GET", "skills/plain/log") as events:
        *log, result = events
    assert "".join(event.data["text"] for event in log) == config.log("plain")
    assert config.log("plain").endswith("==> Ready\n")
    assert (result.data["status"], result.data["active_version"]) == ("ready", 1)
    assert config.api.items("skills") == [result.data]
    assert said(config.conversation(), "plain") == "hi"

    audit = config.workspace.items("audit")
    assert {record["interface"] for record in audit if record.get("command")} == {"install", "api"}
    assert "installation.create" in [record.get("action") for record in audit]


def test_it_installs_on_several_at_once_but_never_on_the_system_default(workspace, config):
    other, path = Config(workspace), "skills/plain/installations"
    config.add("plain", says("hi"))
    workspace.put("configs/system-default/skills/plain", expect="config_read_only")
    workspace.post(path, {"configs": [config.id, "system-default"]}, expect="config_read_only")
    workspace.post(path, {"configs": [config.id, "absent"]}, expect="config_not_found")
    config.api.put("skills/absent", expect="skill_not_found")
    config.api.put("skills/plain", {"version": 2}, expect="skill_not_found")
    assert config.api.put("skills/plain", {"guidance": "x"}, expect=400)["field"] == "guidance"
    assert workspace.items(path) == workspace.items("configs/system-default/skills") == []

    assert len(workspace.post(path, {"configs": [config.id, other.id, other.id]})["items"]) == 2
    for each in config, other:
        assert each.api.get("skills/plain", query={"wait_s": 60})["status"] == "ready"
        assert said(each.conversation(), "plain") == "hi"
    assert [item["config"] for item in workspace.items(path, limit=1)] == sorted(
        [config.id, other.id]
    )


def test_a_build_obeys_the_switches(workspace, config):
    workspace.patch("features", {"run_code": False})
    assert "code is turned off" in config.attempt("plain", {})["reason"]
    workspace.patch("features", {"run_code": True})
    config.api.patch("", {"approval": "always"})
    config.install("plain")


def test_only_an_import_that_is_sure_to_run_fails_a_skill(config):
    optional = {
        "scripts/main.py": "import json, pandas, helper\nfrom lib import more\n"
        "try:\n import absent_a\nexcept ImportError:\n pass\ndef later():\n import absent_b\n",
        "scripts/helper.py": "",
        "lib/more.py": "",
        "scripts/main.js": "const fs = require('node:fs');\nconst _ = require('lodash');\n"
        "try {\n  require('absent-c');\n} catch {}\n",
        "tests/test_main.py": "import absent_d\n",
        "requirements.txt": "\ufeff# nothing yet\r\n",
    }
    config.install("lenient", optional)
    assert "Warning: tests/test_main.py imports absent_d" in config.log("lenient")

    files = {"scripts/a.py": "import absent_e.sub\n", "scripts/b.mjs": "import x from '@no/f/g';\n"}
    front_matter = (
        "metadata:\n  other:\n    requires: {bins: [git, absent-h], anyBins: [nope, curl]}\n"
    )
    failed = config.attempt("strict", files, front_matter)
    assert failed["status"] == "failed" and failed["active_version"] is None
    assert failed["reason"].split("; ") == [
        "the program absent-h is required, and not installed: "
        "you can add its Debian package to packages.apt",
        "scripts/a.py imports absent_e, which is not installed: "
        "its package is probably absent-e, which you can add to packages.pip",
        "scripts/b.mjs imports @no/f, which is not installed: you can add @no/f to packages.npm",
    ]
    assert (
        "package.json is not valid JSON" in config.attempt("bad", {"package.json": "{"})["reason"]
    )
    assert mounted(config.conversation()) == ["lenient"]


def test_a_missing_import_is_named_once_with_its_likely_package(config):
    source = "import serial, win32com.client\nfrom google.cloud import bigquery\nimport serial.main"
    files = {f"scripts/{name}.py": source for name in ("a", "b", "c", "test_d")}
    files |= {f"scripts/{name}.js": "const x = require('absent/sub');" for name in "ab"}
    assert config.attempt("needy", files)["reason"].split("; ") == [
        "scripts/a.py and 2 more import serial, which is not installed: "
        "its package is probably pyserial, which you can add to packages.pip",
        "scripts/a.py and 2 more import win32com, which is not installed: "
        "it does not exist for Linux",
        "scripts/a.py and 2 more import google.cloud.bigquery, which is not installed: "
        "its package is probably google-cloud-bigquery, which you can add to packages.pip",
        "scripts/a.js and 1 more import absent, which is not installed: "
        "you can add absent to packages.npm",
    ]
    many = {"a.py": "".join(f"import absent_{n}\n" for n in range(30))}
    *whole, last = config.attempt("needier", many)["reason"].split("; ")
    assert all(part.endswith("packages.pip") for part in whole)
    assert last == f"the log has {30 - len(whole)} more" and "absent-29" in config.log("needier")


@pytest.mark.parametrize(
    "packages, field",
    [
        ({"pip": ["ok", " --index-url=http://x.test"]}, "packages.pip.1"),
        ({"pip": ["a\nb"]}, "packages.pip.0"),
        ({"npm": [" "]}, "packages.npm.0"),
        ({"npm": ["a"] * 101}, "packages.npm"),
        ({"apt": ["jq; id"]}, "packages.apt.0"),
        ({"brew": []}, "packages.brew"),
    ],
)
def test_what_names_no_package_is_refused(config, packages, field):
    config.add("plain")
    assert config.api.put("skills/plain", {"packages": packages}, expect=400)["field"] == field


def test_an_approval_names_the_skill_whose_secrets_a_command_gets(config):
    config.install("plain", {})
    config.api.patch("", {"approval": "always"})
    assert config.conversation().run("env", skill="plain")["approval"]["skill"] == "plain"


def test_a_conversations_own_folder_of_that_name_is_moved_aside(config):
    conversation = config.conversation()
    conversation.sh("mkdir skills && echo mine >skills/notes")
    config.install("plain", {})
    assert conversation.sh("ls skills; cat skills-own-*/notes") == "plain\nmine\n"


def test_a_full_disk_keeps_the_skills_out_but_not_the_run_that_makes_room(workspace):
    config = Config(workspace, resources={"disk_mb": 16})
    conversation = config.conversation()
    conversation.run("cat /dev/zero >fill; for n in $(seq 500); do mkdir fill$n || break; done")
    config.install("plain", says("hi"))
    assert "skills_lost" in notices(conversation.run("rm -r fill*"))
    assert said(conversation, "plain") == "hi"


def test_skills_are_left_out_of_workspace_archives(new_daemon):
    daemon = new_daemon()
    config = Config(daemon.new_workspace(), persistent_workspace={"enabled": True, "idle_s": 0.05})
    config.install("plain", {"only-in-the-skill.txt": "x"})
    conversation = config.conversation()
    conversation.sh("ls skills/plain/only-* >/dev/null && touch own-file skills/plain/cache")
    wait_for(lambda: conversation.get("")["state"] == "none", "the sandbox to be freed")
    (archive,) = [p for p in (daemon.state_dir / "data/workspaces").rglob("*") if p.is_file()]
    assert b"own-file" in archive.read_bytes() and b"skills" not in archive.read_bytes()
    assert conversation.sh("ls -d own-file skills*/*") == "own-file\nskills/plain\n"
    conversation.sh("test ! -e skills/plain/cache")


def test_disabling_keeps_the_files_and_holds_at_once(config):
    config.install("plain", says("hi"))
    turn, before = config.conversation().acting(turn="t"), layers(config.workspace.daemon)
    assert said(turn, "plain") == "hi"
    assert config.api.patch("skills/plain", {"enabled": False})["status"] == "ready"
    turn.run(skill="plain", script="say", expect="skill_not_available")
    assert mounted(turn) == turn.items("skills") == []
    config.api.patch("skills/plain", {"enabled": True})
    assert said(turn, "plain") == "hi" and layers(config.workspace.daemon) <= before

    config.api.patch("skills/plain", {"enabled": False})
    assert config.install("plain")["enabled"] is False
    config.api.patch("skills/plain", {"version": 1}, expect=400)


def test_the_old_version_stays_if_an_upgrade_fails(config):
    config.install("tool", says("one"))
    failed = config.attempt("tool", says("two") | {"a.py": "import absent\n"})
    assert (failed["status"], failed["version"], failed["active_version"]) == ("failed", 2, 1)
    conversation = config.conversation()
    assert said(conversation, "tool") == "one"
    assert config.install("tool", says("three"))["active_version"] == 3
    assert said(conversation, "tool") == "three"
    back = config.install("tool", version=1)
    assert (back["active_version"], back["latest_version"]) == (1, 3)
    assert said(conversation, "tool") == "one"


@pytest.mark.local_only("it looks at the daemon's own disks, layers or processes")
def test_uninstalling_leaves_the_others_also_when_its_files_are_lost(daemon, workspace, config):
    before = layers(daemon)
    config.install("lost", says("a"))
    (layer,) = layers(daemon) - before
    config.install("kept", says("b"))
    shutil.rmtree(daemon.state_dir / "layers" / layer)

    conversation = config.conversation()
    assert config.api.get("skills/lost")["files_lost"]
    run = conversation.run("ls skills")
    assert (run["stdout"], notices(run)) == ("kept\n", ["skills_lost"])
    conversation.run(skill="lost", script="say", expect="skill_files_lost")
    assert workspace.delete("skills/lost", expect="skill_in_use")["configs"] == [config.id]
    config.api.delete("skills/lost")
    config.api.get("skills/lost", expect="installation_not_found")
    workspace.delete("skills/lost")
    assert said(conversation, "kept") == said(config.conversation(), "kept") == "b"

    config.api.delete("skills/kept")
    assert mounted(conversation) == []
    await_gone(daemon, layers(daemon) - before)


def test_a_conversation_moves_at_its_next_turn_and_keeps_its_workspace(config):
    conversation = config.conversation()
    first, second = conversation.acting(turn="1"), conversation.acting(turn="2")
    config.install("tool", says("one"))
    first.sh("echo kept >file")
    server = conversation.start("sleep 600")
    config.install("tool", says("two"))
    config.install("extra", {})

    for in_the_middle in first, conversation:
        assert (said(in_the_middle, "tool"), mounted(in_the_middle)) == ("one", ["tool"])
        assert [skill["version"] for skill in in_the_middle.items("skills")] == [1]
    assert [skill["name"] for skill in second.items("skills")] == ["extra", "tool"]
    assert (said(second, "tool"), second.sh("cat file")) == ("two", "kept\n")
    assert said(first, "tool") == "one", "it was never ended"
    first.post("turns/1/end")
    assert said(second, "tool") == said(first, "tool") == "two"
    assert conversation.get(server)["status"] == "running"


def test_nothing_moves_under_a_run_that_is_going_on(config):
    config.install("tool", says("one"))
    conversation = config.conversation()
    line = "echo up; until test -e go; do sleep 0.02; done; bash skills/tool/scripts/say.sh"
    with conversation.events("POST", "runs", {"command": line}) as events:
        next(event for event in events if event.name == "stdout")
        config.install("tool", says("two"))
        assert said(conversation, "tool") == "one"
        conversation.put("files/go", data=b"")
        assert list(events)[-1].data["stdout"] == "up\none\n"
    assert said(conversation, "tool") == "two"


def test_with_new_conversations_the_open_ones_keep_what_they_have(workspace):
    config = Config(workspace, skill_rollout="new_conversations")
    bare, old = config.conversation(), config.conversation()
    assert mounted(bare) == []
    config.install("tool", says("one"))
    assert said(old, "tool") == "one"
    old.post("stop")
    config.install("tool", says("two"))
    assert said(config.conversation(), "tool") == "two"
    old.post("fork", {"conversation": "fork"})
    assert said(old, "tool") == said(Conversation(workspace, "fork"), "tool") == "one"
    assert mounted(bare) == []
    config.api.patch("", {"skill_rollout": "next_turn"})
    assert said(old, "tool") == said(bare, "tool") == "two"


def test_images_are_collected_once_nothing_uses_them(new_daemon):
    daemon = new_daemon()
    config = Config(daemon.new_workspace())
    config.install("tool", says("one"))
    first, live, resting = layers(daemon), config.conversation(), config.conversation()
    assert said(resting, "tool") == said(live.acting(turn="t"), "tool") == "one"
    resting.post("stop")
    config.install("tool", says("two"))
    second = layers(daemon) - first
    config.install("tool", says("three"))
    await_gone(daemon, second)
    assert said(live, "tool") == "one"
    live.post("turns/t/end")
    assert said(live, "tool") == "three"
    await_gone(daemon, first)

    stray = daemon.state_dir / "layers" / ("0" * 32)
    daemon.kill()
    stray.mkdir()
    daemon.start()
    await_gone(daemon, {stray.name})
    assert said(resting, "tool") == "three"
    config.workspace.delete("")
    await_gone(daemon, layers(daemon))


def test_a_hundred_skills_work_on_one_configuration(config):
    names = [f"skill-{number:03}" for number in range(100)]
    for name in names:
        config.add(name, says(name))
        config.api.put(f"skills/{name}")
    for name in names:
        assert config.api.get(f"skills/{name}", query={"wait_s": 170})["status"] == "ready"
    conversation = config.conversation()
    assert [skill["name"] for skill in conversation.items("skills", limit=30)] == names
    assert conversation.sh("for s in skills/*; do . $s/scripts/say.sh; done").split() == names
    assert said(conversation, names[-1]) == names[-1]
