"""Installing what skills declare, from the package servers of support/skills/mirrors.py."""

import json
import shutil

import pytest
from support import notices, output, run_alcove, wait_for
from support.net.egress import reasons, rule
from support.net.internet import ALLOWED
from support.skills.installs import Config, await_gone, layers, mounted, said, says
from support.skills.mirrors import PIP, PORT, needs_apt, wheel_of

pytestmark = pytest.mark.usefixtures("internet")

WARM = "import sys; print('preloaded' in sys.modules)"


@pytest.fixture
def daemon(mirrored_daemon):
    yield mirrored_daemon
    mirrored_daemon.check_alive()


@pytest.fixture(scope="session", autouse=True)
def packages(mirrors):
    for name in "lib", "preloaded", "slow", "both":
        for version in "1.0", "2.0":
            mirrors.add_wheel(name, version)
    for name in "fromproject", "frominline", "frompoetry":
        mirrors.add_wheel(name, "1.2")
    mirrors.add_wheel("broken", "1.0", "import absent_library")
    for version in "1.0.0", "2.0.0":
        mirrors.add_npm("lib", version)
    for name in "tool-a", "tool-b":
        mirrors.add_deb(name)


@pytest.fixture
def config(workspace):
    return Config(workspace, network={"default": "none"})


def needs_npm(**versions):
    return json.dumps({"dependencies": versions})


def test_poetry_s_sources_and_conditions_are_followed(config):
    project = """
        [tool.poetry.dependencies]
        lib = {path = "vendor/lib-3.0-py3-none-any.whl"}
        absent-a = {version = "^306", markers = "sys_platform == 'win32'"}
        absent-b = {version = "*", platform = "darwin"}
        both = [{version = "1.0", python = "^3.9"}, {version = "2.0", python = "<3.9 || >=4"}]
    """
    files = {"pyproject.toml": project, "vendor/lib-3.0-py3-none-any.whl": wheel_of("lib", "3.0")}
    config.add("poet", files)
    config.api.put("skills/poet")
    ended = config.api.get("skills/poet", query={"wait_s": 170})
    assert ended["status"] == "ready", config.log("poet")
    code = "import lib, both; print(lib.VERSION, both.VERSION)"
    assert output(config.conversation().python(code, skill="poet")) == "3.0 1.0\n"


POETRY = "[tool.poetry.dependencies]\n"
PROJECT = '[project]\ndependencies = ["Lib>=1"]\n'
INDEX = 'name = "corp"\nurl = "https://corp.test/simple"\n'
PRIVATE = {
    "Poetry's source": POETRY + 'lib = {version = "*", source = "corp"}',
    "Poetry's primary index": POETRY + 'lib = "*"\n[[tool.poetry.source]]\n' + INDEX,
    "uv's source": PROJECT + '[tool.uv.sources]\nlib = {index = "corp"}',
    "uv's index": PROJECT + "[[tool.uv.index]]\n" + INDEX,
    "PDM's index": PROJECT + "[[tool.pdm.source]]\n" + INDEX,
}


@pytest.mark.parametrize("kind", [*PRIVATE, "a script's block"])
def test_a_package_of_another_index_is_not_taken_from_the_template_s(config, kind):
    block = '# /// script\n# dependencies = ["lib"]\n# tool.uv.sources.lib.index = "corp"\n# ///\n'
    files = {"pyproject.toml": PRIVATE[kind]} if kind in PRIVATE else {"run.py": block}
    ended = config.attempt("private", files)
    assert ended["status"] == "failed" and "PIP_INDEX_URL" in ended["reason"], ended
    assert "pip install" not in config.log("private")


def test_an_index_that_no_needed_package_comes_from_fails_nothing(config):
    project = f"""{POETRY}
        lib = {{version = "1.0", source = "PyPI"}}
        extra = {{version = "*", source = "corp", optional = true}}
        [[tool.poetry.source]]
        name = "PyPI"
        [[tool.poetry.source]]
        {INDEX}priority = "explicit"
        [[tool.uv.index]]
        {INDEX}explicit = true
        [tool.uv.sources]
        linter = {{index = "corp"}}
    """
    config.install("public", {"pyproject.toml": project})
    assert "lib-1.0" in config.log("public")


def test_two_skills_have_different_versions_of_one_library(config):
    scripts = {
        "py.py": "import lib; print(lib.VERSION)",
        "js.js": "console.log(require('lib').version)",
    }
    old = {"Requirements.txt": "lib==1.0\r\n".encode("utf-16"), "Package.JSON": needs_npm(lib="1")}
    new = {
        "pyproject.toml": '\ufeff[project]\r\ndependencies = ["lib>=2", "fromproject"]\r\n'
        '[tool.poetry.dependencies]\r\npython = "^3.9"\r\nfrompoetry = "^1.1"\r\n',
        "scripts/inline.py": '# /// script\n# dependencies = [\n#   "frominline",\n# ]\n# ///\n'
        "import frominline, fromproject, frompoetry\n",
        "package.json": needs_npm(lib="^2"),
    }
    for name, files in ("old", old), ("new", new):
        config.add(name, scripts | files)
        config.api.put(f"skills/{name}")
    conversation = config.conversation()
    for name, version in ("old", "1.0"), ("new", "2.0"):
        ended = config.api.get(f"skills/{name}", query={"wait_s": 170})
        assert ended["status"] == "ready", config.log(name)
        assert f"lib-{version}" in config.log(name)
        for run in (
            conversation.run(skill=name, script="py"),
            conversation.run(skill=name, script="js"),
            conversation.python(scripts["py.py"], skill=name),
            conversation.node(scripts["js.js"], skill=name),
            conversation.node("import lib from 'lib'; console.log(lib.version)", skill=name),
            conversation.run("python -c 'import lib; print(lib.VERSION)'", skill=name),
        ):
            assert output(run).startswith(version)
    output(conversation.run(skill="new", script="inline"))
    assert "ModuleNotFoundError" in conversation.python("import lib")["stderr"]
    assert reasons(conversation.run(f"curl -sS {PIP}/simple/lib/")), "only a build has the mirrors"


def test_an_install_takes_the_packages_that_a_skill_does_not_declare(workspace, config):
    files = {
        "py.py": "import lib, both\nprint(lib.VERSION, both.VERSION)",
        "js.js": "const lib = require('lib');\nconsole.log(lib.version)",
        "requirements.txt": "both==2.0",
    }
    reason = config.attempt("tool", files)["reason"]
    assert "probably lib, which you can add to packages.pip" in reason
    assert "add lib to packages.npm" in reason

    packages = {"pip": ["lib >=1, <2"], "npm": ["lib@1"], "apt": ["tool-a"]}
    installed = config.install("tool", packages=packages)
    assert (installed["packages"], installed["system_packages"]) == (packages, ["tool-a"])
    ran = config.conversation().sh(
        "python py.py; node js.js; tool-a", skill="tool", cwd="skills/tool"
    )
    assert ran == "1.0 2.0\n1.0.0\ntool-a\n"
    assert config.api.patch("skills/tool", {"packages": {}}, expect=400)["field"] == "packages"


def test_packages_are_kept_over_an_upgrade_until_they_are_replaced(workspace, config):
    config.add("tool", {"py.py": "import lib"})
    body = {"configs": [config.id], "packages": {"pip": ["lib"]}}
    workspace.post("skills/tool/installations", body)
    upgraded = config.install("tool", {"py.py": "import lib, sys"})
    assert upgraded["packages"] == {"pip": ["lib"], "npm": [], "apt": []}
    assert (upgraded["active_version"], config.attempt("tool", packages={})["status"]) == (
        2,
        "failed",
    )


def test_python_starts_cold_only_where_a_skill_shadows_what_is_preloaded(config):
    probe = f"""{WARM}
import lib, preloaded, subprocess
print(preloaded.VERSION, sys.prefix)
subprocess.run([sys.executable, "-c", "import lib"], check=True)"""
    config.install("beside", {"probe.py": probe, "requirements.txt": "lib\npreloaded"})
    config.install("over", {"probe.py": probe, "requirements.txt": "lib\npreloaded==2.0"})
    conversation = config.conversation()
    wait_for(lambda: conversation.py(WARM) == "True\n", "a warm run", timeout_s=120)
    for name, expected in ("beside", "True\n1.0"), ("over", "False\n2.0"):
        expected += f" /workspace/skills/{name}/.venv\n"
        assert conversation.sh(None, skill=name, script="probe") == expected
        assert conversation.py(probe, skill=name) == expected


def test_system_packages_are_one_layer_that_follows_the_skills(daemon, config):
    conversation, before = config.conversation(), layers(daemon)
    first, second = conversation.acting(turn="1"), conversation.acting(turn="2")
    first.sh("echo kept >file; touch /etc/outside")
    assert config.install("a", {}, needs_apt("tool-a"))["system_packages"] == ["tool-a"]
    for turn in first, second:
        assert turn.run("tool-a")["exit_code"] == 127, "a turn is still open"
    for turn in "12":
        conversation.post(f"turns/{turn}/end")
    run = conversation.run("tool-a; cat file; test ! -e /etc/outside")
    assert (output(run), notices(run)) == ("tool-a\nkept\n", ["new_image", "packages_lost"])
    wait_for(lambda: conversation.py(WARM) == "True\n", "a warm run", timeout_s=120)

    conversation.sh("touch /etc/outside")
    config.install("plain", {})
    conversation.post("stop")
    conversation.sh("test -e /etc/outside -a -d skills/plain")

    config.install("b", {}, needs_apt("tool-b"))
    once = {"config": config.id, "command": "tool-a; tool-b"}
    assert output(config.workspace.post("runs", once)) == "tool-a\ntool-b\n"
    config.api.delete("skills/a")
    wait_for(lambda: conversation.run("tool-a; tool-b")["stdout"] == "tool-b\n", timeout_s=120)

    def own_package_layers():
        found = (daemon.state_dir / "layers").glob("*/packages")
        return [path for path in found if path.parent.name not in before]

    wait_for(lambda: len(own_package_layers()) == 1, "the older layers to go")
    (layer,) = own_package_layers()
    shutil.rmtree(layer.parent)
    assert config.api.get("skills/b")["files_lost"]
    assert mounted(config.conversation()) == ["b", "plain"]
    for name in "b", "plain":
        config.api.delete(f"skills/{name}")
    await_gone(daemon, layers(daemon) - before)


@pytest.mark.parametrize(
    "files, front_matter, words",
    [
        ({"requirements.txt": "lib==9"}, "", "No matching distribution found for lib==9"),
        ({"requirements.txt": "broken", "a.py": "import broken"}, "", "probably absent-library"),
        ({"requirements.txt": "x @ http://denied.test/x.zip"}, "", 'add "denied.test" to'),
        ({}, needs_apt("absent-tool"), "Unable to locate package absent-tool"),
        ({}, needs_apt("-oAPT::x=y"), "is not the name of a Debian package"),
    ],
    ids=["version", "import", "host", "package", "option"],
)
def test_a_failure_has_its_reason(config, files, front_matter, words):
    failed = config.attempt("tool", files, front_matter)
    assert failed["status"] == "failed" and words in failed["reason"], config.log("tool")


def test_a_build_has_no_secrets_and_no_other_skills(workspace, mirrors):
    header = rule(f"pip.allowed.test:{PORT}", Authorization="Bearer header-secret")
    env = {"TOKEN": "variable-secret", "PIP_EXTRA_INDEX_URL": f"http://neighbour.test:{PORT}/extra"}
    env |= {"PIP_TRUSTED_HOST": "neighbour.test pip.allowed.test"}
    network = {"allow": ["pip.allowed.test"], "http_rules": [header]}
    config = Config(workspace, env=env, network=network)
    config.install("other", {})
    look = {"scripts": {"postinstall": "(env; ls /workspace/skills) >seen"}}
    package = json.dumps(look | {"dependencies": {"lib": "1"}})
    mirrors.requests.clear()
    config.install("nosy", {"requirements.txt": "lib", "package.json": package})

    assert "/extra/lib/" in [path for path, _ in mirrors.requests]
    assert not any(headers["Authorization"] for _, headers in mirrors.requests)
    conversation = config.conversation()
    seen = conversation.get("files/skills/nosy/seen").body.decode()
    assert "PATH=" in seen and "TOKEN" not in seen and "other" not in seen.split()
    conversation.sh(f'test -n "$TOKEN" && curl -fsS {PIP}/simple/lib/')
    assert mirrors.requests[-1][1]["Authorization"] == "Bearer header-secret"


@pytest.fixture
def stall(mirrors):
    """stall(config) begins an upgrade of `tool` that waits for its download."""

    def begin(config):
        mirrors.slow_asked.clear()
        mirrors.slow_released.clear()
        config.api.put("skills/tool")
        assert mirrors.slow_asked.wait(120)

    yield begin
    mirrors.slow_released.set()


def test_a_build_follows_a_changed_policy_and_keeps_its_mirrors(workspace, stall, mirrors):
    config = Config(workspace, network={"allow": ["allowed.test"]})
    config.add("tool", says("one") | {"requirements.txt": "slow"})
    stall(config)
    config.api.patch("", {"network": {"default": "none"}})
    mirrors.slow_released.set()
    assert config.api.get("skills/tool", query={"wait_s": 170})["status"] == "ready"

    stall(config)
    config.api.patch("", {"network": {"deny": [ALLOWED]}})
    assert config.api.get("skills/tool", query={"wait_s": 170})["status"] == "failed"
    assert "the network policy has changed" in config.log("tool")


def test_the_old_version_serves_while_the_log_is_live_and_an_install_can_stop(
    config, stall, mirrors
):
    config.install("tool", says("one"))
    config.add("tool", says("two") | {"requirements.txt": "slow"})
    stall(config)
    conversation = config.conversation()
    with config.api.events("GET", "skills/tool/log") as events:
        next(event for event in events if "pip install" in event.data["text"])
        assert config.api.get("skills/tool")["status"] == "installing"
        assert said(conversation, "tool") == "one"
        config.install("quick", {})
        stopped = config.api.post("skills/tool/stop")
        assert list(events)[-1].data == stopped.json
    assert (stopped["status"], stopped["reason"]) == ("failed", "it was stopped")
    assert said(conversation, "tool") == "one"

    stall(config)
    mirrors.slow_released.set()
    assert config.api.get("skills/tool", query={"wait_s": 170})["status"] == "ready"
    assert said(conversation, "tool") == "two"
    assert config.api.post("skills/tool/stop")["status"] == "ready"


def test_an_attempt_gives_way_to_a_later_one_and_to_a_crash(daemon, config, stall):
    config.add("tool", says("one") | {"requirements.txt": "slow"})
    stall(config)
    assert config.install("tool", says("two"))["active_version"] == 2
    config.add("tool", says("three") | {"requirements.txt": "slow"})
    stall(config)
    daemon.kill()
    daemon.start()
    assert "the daemon ended" in config.api.get("skills/tool")["reason"]
    assert said(config.conversation(), "tool") == "two"


def test_another_template_has_the_skills_built_again(config):
    before = config.install("tool", says("hi"))
    config.api.patch("", {"timeout_s": 5})
    assert config.api.get("skills/tool").json == before
    config.api.patch("", {"template": "other"})
    after = config.api.get("skills/tool", query={"wait_s": 170})
    assert after["status"] == "ready" and after["started_at"] > before["started_at"]
    assert said(config.conversation(), "tool") == "hi"


def test_dependencies_are_restored_from_a_backup(mirrored_daemon, daemon_with, internet, tmp_path):
    cache = json.dumps(str(mirrored_daemon.directory / "cache"))
    own = daemon_with(config=f"template_dir = {cache}\n", ca_file=str(internet.ca_file))
    config = Config(own.new_workspace(), network={"default": "none"})
    files = {"probe.py": "import lib; print(lib.VERSION)", "requirements.txt": "lib==1.0"}
    config.install("both", files, needs_apt("tool-a"))

    run_alcove("backup", tmp_path / "backup", "--state-dir", own.state_dir, check=True)
    own.stop()
    shutil.rmtree(own.state_dir)
    run_alcove("restore", tmp_path / "backup", "--state-dir", own.state_dir, check=True)
    own.start()
    conversation = config.conversation()
    assert conversation.sh(None, skill="both", script="probe") == "1.0\n"
    assert conversation.sh("tool-a") == "tool-a\n"
