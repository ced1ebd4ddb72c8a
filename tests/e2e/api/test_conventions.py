"""What holds for every route. Most tests walk the OpenAPI document, so they meet new routes too."""

import contextlib
import re
import sqlite3

import pytest
from support import Conversation, output, quote

HOUR_MS = 3_600_000


def nodes(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from nodes(item)


@pytest.fixture
def document(daemon):
    return daemon.contract.document


@pytest.fixture
def fields(document):
    """The name and schema of every field and query parameter."""
    found = [(n["name"], n["schema"]) for n in nodes(document) if n.get("in") == "query"]
    return found + [field for n in nodes(document) for field in n.get("properties", {}).items()]


def test_names_are_snake_case(fields):
    names = {name for name, _ in fields}
    assert {"timeout_s", "next_cursor", "wait_s"} <= names
    assert [name for name in names if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name)] == []


def test_a_duration_or_an_amount_of_memory_names_its_unit(fields):
    numbers = {name for name, s in fields if re.search("integer|number", str(s.get("type")))}
    measures = {name for name in numbers if re.search("time|ttl|idle|duration|memory|disk", name)}
    assert {"timeout_s", "memory_mb"} <= measures
    assert [name for name in measures if not re.search("_(ms|s|h|days|bytes|mb)$", name)] == []


def test_times_are_rfc_3339_and_come_back_in_utc(workspace, fields):
    assert {schema.get("format") for name, schema in fields if name.endswith("_at")} == {
        "date-time"
    }
    wanted = {"role": "backend", "workspace": workspace.workspace}
    key = workspace.post("/v1/keys", wanted | {"expires_at": "2099-01-01T05:30:00+05:30"})
    assert key["expires_at"] == "2099-01-01T00:00:00.000Z"
    problem = workspace.post("/v1/keys", wanted | {"expires_at": "2099-01-01"}, expect=400)
    assert problem["field"] == "expires_at"


def test_every_list_has_items_and_a_cursor(document):
    shapes = [set(n["properties"]) for n in nodes(document) if "properties" in n]
    lists = [shape for shape in shapes if shape & {"items", "next_cursor"}]
    assert len(lists) > 10 and all(shape >= {"items", "next_cursor"} for shape in lists)
    replies = nodes([n["responses"] for n in nodes(document["paths"]) if "responses" in n])
    assert not any(
        n["application/json"].get("schema", {}).get("type") == "array"
        for n in replies
        if "application/json" in n
    )


def test_every_json_body_refuses_an_unknown_field_by_name(workspace, document):
    for existing in ("agents/x", "configs/x", "conversations/x"):
        workspace.put(existing, {})
    routes = [
        (method.upper(), re.sub(r"\{\w+\}", "x", path.replace("{workspace}", workspace.workspace)))
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
        if "application/json" in operation.get("requestBody", {}).get("content", {})
        and "x-roles" in operation
    ]
    assert len(routes) > 20
    for method, path in routes:
        problem = workspace.request(method, path, {"no_such_field": 1}, expect=...)
        # A PATCH of what doesn't exist has nothing to check its body against.
        if problem.status != 404:
            assert (problem["code"], problem["field"]) == ("invalid_field", "no_such_field"), path


@pytest.mark.parametrize(
    "path, change",
    [
        ("", {"name": "New"}),
        ("features", {"run_code": False}),
        ("configs/c", {"name": "New"}),
        ("agents/a", {"name": "New"}),
        ("conversations/c", {"shared": True}),
    ],
)
def test_put_and_patch_give_the_resource_and_its_etag_guards_it(workspace, path, change):
    first = workspace.put(path, {})
    assert first.json == workspace.get(path).json
    guard = {"If-Match": first.headers["ETag"]}
    changed = workspace.patch(path, change, headers=guard)
    assert changed.json == workspace.get(path).json != first.json
    for method in ("PUT", "PATCH"):
        workspace.request(method, path, {}, headers=guard, expect="precondition_failed")
    assert workspace.put(path, {}, headers={"If-Match": changed.headers["ETag"]}).json == first.json


@pytest.mark.parametrize("name", ["../../odd id/auth0|123", "odd id 会" + "é" * 123])
def test_an_id_of_any_kind_is_only_a_name_and_never_a_host_path(daemon, name):
    workspace = daemon.new_workspace(name)
    workspace.put(f"configs/{quote(name)}", {})
    workspace.put(f"agents/{quote(name)}", {"config": name})
    chat = Conversation(workspace.as_role("member", name), name).acting(turn=name)
    chat.put("", {"agent": name})
    chat.put("attachments/a", data=b"a")
    run = chat.run("cp uploads/a outputs")
    assert chat.get(run["artifacts"][0]["url"]).body == b"a"
    chat.post("snapshots")

    [record] = workspace.items("audit", kind="command")
    kinds = ("workspace", "user", "agent", "config", "conversation", "turn")
    assert {record[kind] for kind in kinds} == {name}
    assert list(daemon.directory.rglob("*odd*id*")) == []
    workspace.delete()


def test_an_idempotency_key_joins_its_run_for_24_hours(new_daemon):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    places = (workspace, Conversation(workspace))

    def send(key):
        headers = {"Idempotency-Key": key}
        return [place.post("runs", {"command": "echo ran"}, headers=headers) for place in places]

    first = {hours: [run["id"] for run in send(str(hours))] for hours in (23.9, 24.1)}
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "data" / "alcove.db")) as db, db:
        for hours, ids in first.items():
            age = "UPDATE runs SET created_at = created_at - ? WHERE id IN (?, ?)"
            db.execute(age, [int(hours * HOUR_MS), *ids])
    daemon.start()
    assert [run["id"] for run in send("23.9")] == first[23.9]
    for run in send("24.1"):
        assert output(run) == "ran\n" and run["id"] not in first[24.1]
