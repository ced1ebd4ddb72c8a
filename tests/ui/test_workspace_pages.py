"""What a workspace administrator does."""

import pytest
from browser import HOSTILE
from support import Conversation
from support.skills.bundles import skill_md, zip_of
from support.skills.installs import Config, said, says
from support.skills.scripted_model import DONE, Endpoint, runs
from support.users import digest, sees


@pytest.fixture
def config(workspace):
    return Config(workspace, name="Analysis")


@pytest.fixture
def publish(internet):
    yield internet.site.published.__setitem__
    internet.site.published.clear()


def test_features_are_switched_and_are_greyed_out_with_the_reason(page, workspace):
    page.sign_in(workspace, "workspace_admin", "ann", "features")
    page.fill({"Channels that may run code": "account\nno/such"})
    page.click("Save channels")
    assert page.complaint_beside("Channels that may run code").startswith("Entry 2 must")
    page.fill({"Channels that may run code": "account\nTeams\n"})
    page.click("Save channels")
    page.sees("saved")
    page.click("Run code")
    page.find("[role=switch][aria-checked=false]")
    features = workspace.get("features")
    assert (features["run_code"], features["code_channels"]) == (False, ["account", "teams"])
    workspace.patch("", {"run_code": False})
    page.driver.refresh()
    page.sees("The system administrators have turned code off", "Ask one of them")
    assert not page.control("Run code").is_enabled()
    page.review("features")


def test_an_agent_is_given_a_configuration_and_skills(page, workspace, config):
    for name in ("charts", "letters"):
        config.install(name, says(name))
    page.sign_in(workspace, "workspace_admin", "ann", "agents")
    page.click("Add an agent")
    page.fill(
        {"Id": HOSTILE, "Name": "Analyst", "Configuration": "Analysis", "Skills": "Only some"}
    )
    page.click("letters")
    page.review("agent-edit")
    page.submit("Save")
    page.sees(HOSTILE, "letters", at="table")
    page.review("agents")
    assert [(it["config"], it["skills"]) for it in workspace.items("agents")] == [
        (config.id, ["letters"])
    ]
    page.click(f"Edit {HOSTILE}")
    page.fill({"Skills": "None"})
    page.submit("Save")
    assert workspace.items("agents")[0]["skills"] == "none"
    page.click(f"Delete {HOSTILE}")
    page.submit("Delete")
    page.sees("No agents yet")


def test_a_skill_is_written_installed_given_a_value_and_taken_away(page, workspace, config):
    page.sign_in(workspace, "workspace_admin", "ann", "skills")
    page.click("Add a skill")
    page.click("Write one")
    page.fill({"Name": "Greeter", "Description": HOSTILE, "Instructions": "Run say."})
    page.click("Add script")
    page.click("Add key")
    page.fill({"Script name": "say", "Language": "Bash", "Variable": "GREETER_KEY"})
    page.click("Add")
    page.complaint_beside("Code")
    page.fill({"Code": "echo hello"})
    page.review("skill-form")
    page.submit("Add")
    page.click("Install")
    page.submit("Install")
    page.sees("Ready", HOSTILE)
    page.click("Set GREETER_KEY")
    page.fill({"Value": "for-everybody"})
    page.submit("Save")
    page.control("Replace GREETER_KEY")
    page.review("skill")
    conversation = config.conversation()
    assert said(conversation, "greeter") == "hello"
    assert sees(conversation, "GREETER_KEY", skill="greeter") == digest("for-everybody")

    page.click("Enabled")
    page.find("[role=switch][aria-checked=false]")
    assert conversation.items("skills") == []
    page.click("Files")
    page.click("scripts/say.sh")
    page.sees("echo hello", at="dialog")
    page.click("Close")
    page.click("Installations")
    page.click("Uninstall greeter")
    page.submit("Uninstall")
    page.sees("Not installed")
    page.click("Remove greeter")
    page.submit("Remove")
    page.sees("No skills yet")


def test_a_skill_comes_from_a_zip_and_is_upgraded_from_a_link(
    page, workspace, config, publish, tmp_path
):
    files = {f"{name}/SKILL.md": skill_md(name) for name in ("pdf", "xlsx")}
    (tmp_path / "kit.zip").write_bytes(zip_of(files))
    newer = zip_of({"SKILL.md": skill_md("xlsx"), **says("two")})
    publish("skills.allowed.test", lambda request: request.reply(newer))
    page.sign_in(workspace, "workspace_admin", "ann", "skills")
    page.click("Add a skill")
    page.click("From a zip")
    page.choose_files(tmp_path / "kit.zip")
    page.click("Add")
    assert "several skills" in page.complaint_beside("Skill")
    page.fill({"Skill": "xlsx (xlsx)"})
    page.submit("Add")
    page.click("Install")
    page.submit("Install")
    page.sees("Version 1 is in use")

    page.click("New version")
    page.fill({"Link": "https://skills.allowed.test/xlsx.zip"})
    page.submit("Add")
    config.install("pdf", says("hi"))
    config.add("slides")
    page.click("Skills")
    page.sees("Upgrade available")
    page.review("skills")
    page.click("xlsx")
    page.click("Upgrade")
    page.submit("Upgrade")
    page.sees("Version 2 is in use")
    assert said(Conversation(workspace), "xlsx") == "two"


def test_an_install_is_watched_stopped_and_done_again_with_guidance(
    page, workspace, config, publish
):
    endpoint = Endpoint()
    endpoint.script = [runs("echo '<img src=x>'$((6 * 7)); sleep 100"), DONE]
    publish("models.private.test", endpoint)
    config.add("tool", says("hi"))
    page.sign_in(workspace, "system_admin", None, "installers")
    page.click("Add a model")
    page.fill(
        {
            "Id": "main",
            "Endpoint": "https://models.private.test/v1",
            "Model": "fitter",
            "Key": "sesame",
        }
    )
    page.review("installer-edit")
    page.submit("Save")
    page.sees("fitter", at="table")
    page.review("installers")
    page.click("Sign out")
    page.sees("Sign in to Alcove")

    page.sign_in(workspace, "workspace_admin", "ann", "skills", "tool")
    page.click("Install")
    page.fill({"Installer model": "main"})
    page.submit("Install")
    page.sees("Installing", "<img src=x>42")
    page.review("skill-installing")
    page.click("Stop")
    page.sees("Failed")
    page.click("Reinstall")
    page.fill({"Guidance": "Nothing needs installing."})
    page.submit("Reinstall")
    page.sees("Ready")
    assert "Nothing needs installing." in endpoint.told("user")[0]
    assert endpoint.requests[-1].headers["Authorization"] == "Bearer sesame"


def test_a_failed_install_is_given_the_packages_that_it_lacks(page, workspace, config):
    config.add("tool", {"a.py": "import absent_lib"})
    page.sign_in(workspace, "workspace_admin", "ann", "skills", "tool")
    page.click("Install")
    page.submit("Install")
    page.sees("probably absent-lib, which you can add under “Python packages”")

    config.add("tool", {"a.py": "import pandas"})
    page.click("Skills")
    page.click("tool")
    page.click("Upgrade")
    page.fill({"Python packages": "pandas >=2, <99\n--pre"})
    page.click("Upgrade")
    assert "Entry 2 must name a package" in page.complaint_beside("Python packages")
    page.fill(
        {"Python packages": "pandas >=2, <99", "Node packages": "lodash@4", "Debian packages": "jq"}
    )
    page.review("skill-packages")
    page.submit("Upgrade")
    page.sees("Version 2 is in use")
    packages = {"pip": ["pandas >=2, <99"], "npm": ["lodash@4"], "apt": ["jq"]}
    assert config.api.get("skills/tool")["packages"] == packages

    page.click("Reinstall")
    page.fill({"Node packages": ""})
    page.submit("Reinstall")
    assert config.api.get("skills/tool")["packages"] == packages | {"npm": []}
