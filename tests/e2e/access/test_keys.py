"""Keys, and whom a key may speak for."""

import datetime

import pytest
from support import run_alcove, wait_for


def from_now(**span):
    return (datetime.datetime.now(datetime.UTC) + datetime.timedelta(**span)).isoformat()


def test_a_key_is_shown_once_and_stored_only_as_a_hash(daemon, workspace):
    wanted = {"role": "backend", "workspace": workspace.workspace, "name": "chat"}
    made = workspace.post("/v1/keys", wanted, expect=201).json
    secret = made.pop("key")
    workspace.using(secret).get("agents")

    assert wanted.items() <= made.items()
    assert workspace.get(f"/v1/keys/{made['id']}").json == made
    assert workspace.items("/v1/keys", workspace=workspace.workspace) == [made]
    stored = b"".join(path.read_bytes() for path in daemon.state_dir.glob("data/alcove.db*"))
    assert made["id"].encode() in stored
    assert secret[-32:].encode() not in stored
    assert secret[-32:] not in daemon.log


def test_a_revoked_key_stops_working_at_once(workspace):
    made = workspace.post("/v1/keys", {"role": "backend"})
    workspace.using(made["key"]).get("agents")
    workspace.delete(f"/v1/keys/{made['id']}", expect=204)
    workspace.using(made["key"]).get("agents", expect="invalid_key")
    workspace.delete(f"/v1/keys/{made['id']}", expect="key_not_found")


def test_a_key_works_until_it_expires(workspace):
    def expiring(**span):
        wanted = {"role": "backend", "expires_at": from_now(**span)}
        return workspace.using(workspace.post("/v1/keys", wanted)["key"])

    lasting, brief = expiring(days=1), expiring(seconds=1)
    wait_for(lambda: brief.get("agents", expect=...).status != 200)
    brief.get("agents", expect="key_expired")
    lasting.get("agents")


@pytest.mark.parametrize(
    "wanted, field",
    [
        ({}, "role"),
        ({"role": "root"}, "role"),
        ({"role": "member", "user": "ann"}, "workspace"),
        ({"role": "member", "workspace": "default"}, "user"),
        ({"role": "workspace_admin"}, "workspace"),
        ({"role": "system_admin", "workspace": "default"}, "workspace"),
        ({"role": "backend", "workspace": "nowhere"}, "workspace"),
        ({"role": "backend", "expires_at": "2001-01-01T00:00:00Z"}, "expires_at"),
        ({"role": "backend", "expires_at": "1970-01-01T00:00:00Z"}, "expires_at"),
        ({"role": "backend", "expires_at": "tomorrow"}, "expires_at"),
    ],
)
def test_a_key_that_makes_no_sense_is_refused_with_the_field(daemon, wanted, field):
    assert daemon.admin.post("/v1/keys", wanted, expect=400)["field"] == field


def test_the_last_administrators_key_cannot_be_revoked(new_daemon):
    admin = new_daemon().admin
    [first] = admin.items("/v1/keys")
    brief = admin.post("/v1/keys", {"role": "system_admin", "expires_at": from_now(seconds=1)})
    admin.post("/v1/keys", {"role": "backend"})
    wait_for(lambda: admin.using(brief["key"]).get("/v1/keys", expect=...).status == 401)
    admin.delete(f"/v1/keys/{first['id']}", expect="last_admin_key")

    second = admin.using(admin.post("/v1/keys", {"role": "system_admin"})["key"])
    second.delete(f"/v1/keys/{first['id']}")
    # Though its file is still there, a restart doesn't bring it back.
    admin.daemon.restart()
    admin.get("/v1/keys", expect="invalid_key")
    second.get("/v1/keys")


def test_root_mints_a_key_whether_or_not_the_daemon_serves(new_daemon):
    daemon = new_daemon()

    def mint():
        return run_alcove("admin-key", "--state-dir", daemon.state_dir, check=True).stdout.strip()

    daemon.admin.using(mint()).get("/v1/settings")
    daemon.stop()
    while_stopped = daemon.admin.using(mint())
    daemon.start()
    records = while_stopped.items("/v1/audit", action="key.create")
    assert [record["key"] for record in records] == [None] * 3


def test_minting_makes_no_database_in_the_wrong_place(tmp_path):
    refused = run_alcove("admin-key", "--state-dir", tmp_path)
    assert refused.returncode == 1
    assert "there is no database" in refused.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "header, code",
    [
        ("", "key_required"),
        ("Basic YTpi", "key_required"),
        ("Bearer x", "invalid_key"),
        ("Bearer alcove_" + "0" * 64, "invalid_key"),
    ],
)
def test_a_call_without_a_good_key_is_challenged(daemon, header, code):
    reply = daemon.admin.get("/v1/workspaces", headers={"Authorization": header}, expect=code)
    assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    daemon.admin.get("/v1/workspaces", headers={"Authorization": f"bearer  {daemon.admin.key} "})


def identity(client, **options):
    answer = client.get("dry-run", **options)
    return answer["user"], answer["channel"]


def test_a_back_end_names_the_user_and_the_channel(workspace):
    backend = workspace.as_role("backend")
    assert identity(backend) == (None, "api")
    assert identity(backend.acting("auth0|123")) == ("auth0|123", "account")
    assert identity(backend.acting("ann", "Widget")) == ("ann", "widget")
    assert identity(workspace) == (None, "account")


def test_an_id_in_a_header_is_percent_encoded_or_plain_utf_8(workspace):
    assert identity(workspace.acting("Zoë 100%"))[0] == "Zoë 100%"
    assert identity(workspace, headers={"Alcove-User": "李雷|1".encode()})[0] == "李雷|1"
    for bad in ("100%", "%00", "%FF", "..", "", "x" * 257):
        for name in ("Alcove-User", "Alcove-Turn"):
            assert workspace.get("dry-run", headers={name: bad}, expect=400)["field"] == name


@pytest.mark.parametrize("role", ["member", "workspace_admin"])
def test_a_persons_key_acts_only_as_that_person(workspace, role):
    ann = workspace.as_role(role, "ann")
    assert identity(ann) == identity(ann.acting("ann", "account")) == ("ann", "account")
    ann.acting("bob").get("dry-run", expect="forbidden")
    ann.acting(channel="widget").get("dry-run", expect="forbidden")


def test_a_workspace_administrator_cannot_speak_for_a_user(workspace):
    admin = workspace.as_role("workspace_admin")
    assert identity(admin) == (None, "account")
    admin.acting("ann").get("dry-run", expect="forbidden")
