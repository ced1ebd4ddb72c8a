"""Every setting in the daemon's tables is on a page, under its label and in its group."""

from collections.abc import Iterator
from typing import Any

import pytest
from browser import Page
from support import Client

Schema = dict[str, Any]

RULED = {"http_rules": [{"host": "allowed.test", "headers": [{"name": "X-Team", "value": "a"}]}]}
LABELS = """
const root = arguments[0] ? seen("section").find(e => e.ariaLabel === arguments[0]) : top_;
return root ? seen("legend, th, " + CONTROLS, root).map(named) : [];
"""


@pytest.fixture
def schemas(workspace: Client) -> Schema:
    return workspace.get("/openapi.json")["components"]["schemas"]


def resolve(schemas: Schema, schema: Schema) -> Schema:
    if "$ref" in schema:
        return schemas[schema["$ref"].rpartition("/")[2]]
    return resolve(schemas, schema["anyOf"][0]) if "anyOf" in schema else schema


def labels_of(schemas: Schema, setting: Schema) -> Iterator[str]:
    """A form shows an object's members in its place, and a list's label above its items'."""
    own = resolve(schemas, setting)
    if "properties" not in own:
        yield setting["title"]
    for member in resolve(schemas, own.get("items", own)).get("properties", {}).values():
        yield from labels_of(schemas, member)


def expect_labels(page: Page, labels: Iterator[str], card: str | None = None) -> None:
    wanted = set(labels)
    page.until(lambda: wanted <= set(page.script(LABELS, card)), f"{wanted} in {card}")


def test_a_configurations_settings_are_in_their_groups_in_order(
    page: Page, workspace: Client, schemas: Schema
) -> None:
    workspace.put("configs/own", {"network": {"allow": ["allowed.test"], **RULED}})
    page.sign_in(workspace, "system_admin", None, "configs", "edit", "own")
    settings = schemas["ConfigInput"]["properties"]
    # Only a remote configuration has a connection, and only a local one has resources.
    for name in sorted(settings, key=lambda it: it == "connection"):
        group = settings[name]["x-group"]
        page.click(group["page"])
        if name == "connection":
            page.fill({"Type": "E2B-compatible service"})
        card = None if name == "env" else group["title"]
        expect_labels(page, labels_of(schemas, settings[name]), card)

    page.fill({"Type": "On this server"})
    page.click("Runtime")
    groups = sorted((it["x-group"] for it in settings.values()), key=lambda it: it["order"])
    titles = dict.fromkeys(it["title"] for it in groups if it["page"] == "Runtime")
    page.until(lambda: page.text(".card h2") == ",".join(titles), "the groups in order")
    runs = settings["max_runs_per_turn"]
    bounds = f"From {runs['minimum']} to {runs['maximum']}"
    assert page.control(runs["title"]).get_attribute("title") == bounds


@pytest.mark.parametrize(
    "document, place, opener",
    [
        ("Settings", "workspaces", None),
        ("Workspace", "workspaces", "Add a workspace"),
        ("Features", "features", None),
        ("Agent", "agents", "Add an agent"),
        ("InstallerModel", "installers", "Add a model"),
    ],
)
def test_the_other_settings_are_on_their_pages(
    page: Page, workspace: Client, schemas: Schema, document: str, place: str, opener: str | None
) -> None:
    policy = {"allow": ["allowed.test"], **RULED}
    workspace.patch("/v1/settings", {"system_default_network": policy, "pull_network": policy})
    workspace.patch("", {"system_default_network": policy})
    page.sign_in(workspace, "system_admin")
    for name, setting in schemas[f"{document}Input"]["properties"].items():
        group = setting["x-group"]
        on_own_page = "page" in group
        page.go(group["page"].lower() if on_own_page else place)
        # A workspace's switch is a column of the table.
        in_dialog = opener and not on_own_page and name != "run_code"
        if in_dialog:
            page.click(opener)
        expect_labels(page, labels_of(schemas, setting), group["title"] if on_own_page else None)
        if in_dialog:
            page.click("Cancel")
