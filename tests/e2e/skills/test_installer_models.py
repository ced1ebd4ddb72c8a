"""Keeping installer models. skills/test_installing_with_a_model.py puts them to work."""

import pytest
from support.leaks import files_holding, new_secret

MODEL = {"endpoint": "https://models.allowed.test/v1", "model": "fitter"}
AT = "installer-models/main"


def test_the_key_is_write_only_and_encrypted(new_daemon):
    daemon = new_daemon()
    workspace, key = daemon.new_workspace(), new_secret()
    made = workspace.put(AT, MODEL | {"key": key}, expect=201)
    assert (made["has_key"], made["max_steps"]) == (True, 40) and "key" not in made.json
    assert workspace.put(AT, made.json, expect=200).json == made.json
    daemon.admin.post("/v1/master-key/rotate")
    assert workspace.items("installer-models") == [made.json]
    assert key not in workspace.get("audit").body.decode()
    assert files_holding(daemon.state_dir, [key]) == []
    assert files_holding(daemon.state_dir, [MODEL["endpoint"]])
    workspace.delete(AT)
    workspace.get(AT, expect="installer_model_not_found")


def test_a_workspace_administrator_sees_only_the_ids_to_choose_from(workspace):
    workspace.put(AT, MODEL)
    assert workspace.as_role("workspace_admin").items("installer-models") == [{"id": "main"}]


def test_a_stored_key_does_not_follow_the_model_to_another_endpoint(workspace):
    workspace.put(AT, MODEL | {"key": new_secret()})
    elsewhere = {"endpoint": "https://neighbour.test/v1"}
    assert workspace.patch(AT, elsewhere, expect=400)["field"] == "key"
    assert workspace.put(AT, MODEL | elsewhere, expect=400)["field"] == "key"
    assert workspace.patch(AT, {"model": "larger"})["has_key"]
    assert not workspace.patch(AT, elsewhere | {"key": None})["has_key"]


@pytest.mark.parametrize(
    "field, value",
    [
        ("endpoint", "models.allowed.test"),
        ("endpoint", "https://ann:secret@models.allowed.test"),
        ("key", "a\r\nX-Other: b"),
        ("model", None),
        ("max_steps", 0),
    ],
)
def test_a_fault_names_its_field(workspace, field, value):
    assert workspace.put(AT, MODEL | {field: value}, expect=400)["field"] == field
