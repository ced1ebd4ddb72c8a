"""What a system administrator does."""

import csv
import io
import json

from browser import HOSTILE
from support import Conversation, quote


def allowed(workspace):
    return workspace.get("dry-run")["allowed"]


def test_the_company_switch_and_a_workspaces_override(page, workspace):
    page.sign_in(workspace, "system_admin", None, "workspaces")
    page.click("Run code in the company")
    page.sees("Off", at=".badge")
    assert not allowed(workspace)
    page.fill({f"Code in {workspace.workspace}": "Always on"})
    page.sees("Allowed", at=".badge")
    assert allowed(workspace) and not allowed(workspace.within("default"))


def test_a_workspace_is_added_picked_and_deleted(page, workspace):
    page.sign_in(workspace, "system_admin", None, "workspaces")
    page.click("Add a workspace")
    page.fill({"Id": "default", "Name": "Research", "Sandboxes at one time": "5"})
    page.click("Save")
    assert "taken" in page.complaint_beside("Id")
    page.fill({"Id": HOSTILE})
    page.submit("Save")
    page.sees(HOSTILE, at="table")
    page.review("workspaces")
    added = workspace.within(HOSTILE)
    assert added.get("")["capacity"]["sandboxes"] == 5
    added.put("agents/only-here", {})
    page.fill({"Workspace": "Research"})
    page.until(lambda: "img" in page.control("Agents").get_attribute("href"), "the workspace")
    page.click("Agents")
    page.sees("only-here")
    page.click("Workspaces")
    page.click(f"Delete {HOSTILE}")
    page.submit("Delete")
    page.loses("Research")
    added.get("", expect=404)


def test_a_configuration_is_added_in_steps_and_verified(page, workspace):
    page.sign_in(workspace, "system_admin", None, "configs")
    page.click("Add a configuration")
    page.fill({"Id": HOSTILE, "Name": "Large", "Allowed hosts": "allowed.test\nno..host"})
    page.click("Next: Template")
    page.sees("standard", "pandas", at=".choice")
    page.click("Add variable")
    page.fill({"Variable": "TZ", "Value": "Asia/Tokyo"})
    page.review("config-template")
    page.click("Next: Runtime")
    page.sees("The most runs in one turn.")
    page.fill({"Memory": "2", "Ask before running": "Risky commands"})
    page.click("Save")
    assert "from 16 to" in page.complaint_beside("Memory")
    page.review("config-runtime")
    page.fill({"Memory": "2048"})
    page.click("Save")
    assert page.complaint_beside("Allowed hosts").startswith("Entry 2")
    page.fill({"Allowed hosts": "allowed.test"})
    page.review("config-connection")
    page.click("Save")
    page.click("Test")
    page.sees("It works", "Reach the driver")
    page.fill({"A link that it must reach": "http://allowed.test/"})
    page.click("Verify fully")
    page.sees("It works", "Delete the sandbox")
    page.review("config-check")
    stored = workspace.get(f"configs/{quote(HOSTILE)}")
    assert (stored["resources"]["memory_mb"], stored["approval"]) == (2048, "risky")
    assert (stored["env"], stored["network"]["allow"]) == ({"TZ": "Asia/Tokyo"}, ["allowed.test"])

    page.click("Template")
    page.fill({"Template name": "absent"})
    page.click("Save")
    page.click("Test")
    page.sees("A step failed", "alcove template build absent")


def test_cards_instances_and_an_edit_that_comes_too_late(page, workspace):
    workspace.put("configs/office", {"name": "Office"})
    conversation = Conversation(workspace.acting("ann"), HOSTILE)
    conversation.sh("true")
    page.sign_in(workspace, "system_admin", None, "configs")
    page.sees("On this server", "Read-only")
    page.review("configs")
    page.click("View", within="System default")
    assert not page.control("Name").is_enabled()
    page.go("configs")
    page.click("Edit", within="Office")
    page.fill({"Name": "Mine"})
    workspace.patch("configs/office", {"timeout_s": 5})
    page.click("Save")
    page.sees("Somebody else has changed it")

    page.go("configs")
    page.click("Delete Office")
    page.click("Delete")
    page.sees("stop", at="dialog [role=alert]")
    page.click("Cancel")
    page.click("Instances", within="Office")
    page.sees(HOSTILE, "Running", at="dialog")
    page.review("config-instances")
    page.click(f"Stop {HOSTILE}")
    page.submit("Stop")
    page.sees("Stopped", at="dialog")
    page.click("Close")
    page.click("Delete Office")
    page.submit("Delete")
    page.loses("Office")


def test_the_system_defaults_network_is_set_and_keeps_a_headers_value(page, workspace, internet):
    card = "The system default, in the company"
    page.sign_in(workspace, "system_admin", None, "network")
    page.click("Set a policy here", within=card)
    page.click("Add rule", within=card)
    page.click("Add header", within=card)
    rule = {"Host": "allowed.test", "Methods": "GET", "Header": "X-Team", "Value": "sesame"}
    page.fill({"Allowed hosts": "allowed.test"} | rule, within=card)
    page.click("Save", within=card)
    page.sees("saved")
    page.review("network")
    page.driver.refresh()
    page.fill({"Methods": "GET, PUT"}, within=card)
    assert page.control("Value", card).get_property("value") == ""
    page.click("Save", within=card)
    page.sees("saved")
    heard = []
    internet.site.published["allowed.test"] = lambda it: (
        heard.append(it.headers["X-Team"]),
        it.reply(b""),
    )
    Conversation(workspace).sh("curl -fsS -X PUT -d x https://allowed.test/")
    del internet.site.published["allowed.test"]
    assert heard == ["sesame"]


def test_a_key_is_made_shown_once_and_revoked(page, workspace):
    page.sign_in(workspace, "system_admin", None, "keys")
    page.click("Make a key")
    page.fill({"Name": HOSTILE})
    page.click("Make the key")
    assert "required" in page.complaint_beside("User")
    page.fill({"Role": "Back end", "Signs people in as, at most": "Workspace administrator"})
    page.review("key-new")
    page.submit("Make the key")
    backend = workspace.using(page.find(".reveal").text)
    backend.post("sign-in-links", {"user": "ann", "role": "workspace_admin"})
    page.submit("Done")
    page.sees(HOSTILE, at="table")
    assert backend.key not in page.driver.page_source
    page.review("keys")
    page.click(f"Revoke {HOSTILE}")
    page.submit("Revoke")
    backend.get("features", expect="invalid_key")


def test_the_inspector_charts_load_and_usage(page, workspace):
    for user, runs in (("ann", 3), (HOSTILE, 1)):
        conversation = Conversation(workspace.acting(user))
        for _ in range(runs):
            conversation.sh("true")
    page.sign_in(workspace, "system_admin", None, "inspector")
    page.sees(conversation.id, workspace.workspace, at="table")
    page.click("This workspace")
    page.sees("ann", "3 runs", HOSTILE, at=".ranking")
    page.find(".chart-columns li[title$='runs, 0 refused']:not([title*=' 0 runs'])")
    page.sees("2 of", at="[aria-label='Live sandboxes']")
    page.review("inspector")
    page.click(f"Stop {conversation.id}")
    page.submit("Stop")
    page.sees("1 of", at="[aria-label='Live sandboxes']")


def test_the_audit_is_filtered_and_exported(page, workspace):
    command = f"true # {HOSTILE}"
    Conversation(workspace.acting(HOSTILE)).sh(command)
    Conversation(workspace.acting("bob")).run("false")
    page.sign_in(workspace, "system_admin", None, "audit")
    page.click("This workspace")
    page.sees(command, "bob", "session.link", at="table")
    page.review("audit")
    page.fill({"User": HOSTILE, "Kind": "Commands"})
    page.click("Apply")
    page.loses("bob")
    (record,) = workspace.items("audit", user=HOSTILE, kind="command")
    page.click(f"Details of record {record['id']}")
    page.sees(record["run"], at="dialog")
    page.review("audit-record")
    page.click("Close")
    page.click("CSV")
    rows = csv.DictReader(io.StringIO(page.downloaded("audit.csv").decode("utf-8-sig")))
    assert [row["command"] for row in rows] == [command]
    page.click("JSON Lines")
    assert json.loads(page.downloaded("audit.jsonl"))["id"] == record["id"]
    page.fill({"Outcome": "Refused"})
    page.click("Apply")
    page.sees("No records match")


def test_a_configuration_on_a_node_lists_its_templates(page, daemon, workspace):
    """The daemon is its own node here, through another workspace."""
    team = daemon.new_workspace()
    team.patch("features", {"code_channels": ["api"]})
    team.put("configs/worker", {"name": HOSTILE})
    page.sign_in(workspace, "system_admin", None, "configs")
    page.click("Add a configuration")
    page.fill({"Id": "far", "Type": "E2B-compatible service"})
    page.fill({"Address": daemon.url, "API key": "alcove_0"})
    page.click("Next: Template")
    page.sees("does not accept")
    assert all("status of 502" in complaint for complaint in page.complaints())
    page.click("Connection")
    page.fill({"API key": team.as_role("backend").key})
    page.review("config-node")
    page.click("Next: Template")
    page.sees("base", "worker", HOSTILE, at="[role=radiogroup]")
    page.fill({"Template name": "worker"})
    page.review("config-node-template")
    page.click("Save")
    page.click("Verify fully")
    page.sees("It works", "Delete the sandbox")
    page.go("configs")
    page.sees("E2B-compatible service", daemon.url)
    page.click("Edit", within="far")
    page.click("Next: Template")
    page.sees("worker", at="[role=radiogroup]")
    team.delete("")
