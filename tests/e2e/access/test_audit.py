"""The audit: administrative changes, and reading, exporting and expiring records."""

import contextlib
import csv
import datetime
import io
import json
import sqlite3

import pytest
from support import quote, wait_for
from support.skills.installs import Config

DAY_MS = 86_400_000
MIDNIGHT_MS = 1_700_006_400_000


def time_of(ms):
    return datetime.datetime.fromtimestamp(ms / 1000, datetime.UTC).isoformat()


def daemon_with_commands(new_daemon, commands, config="audit.retention_days = 0"):
    """Stands for a long history. Those left `running` are finished by the next start."""
    daemon = new_daemon(config)
    daemon.stop()
    usual = {"kind": "command", "outcome": "succeeded", "workspace": "default"}
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "data" / "alcove.db")) as db, db:
        for command in commands:
            row = usual | {"created_at": MIDNIGHT_MS} | command
            marks = ", ".join("?" * len(row))
            db.execute(f"INSERT INTO audit ({', '.join(row)}) VALUES ({marks})", [*row.values()])
    return daemon.start().admin.within("default")


def test_every_administrative_change_is_recorded_with_who_made_it(workspace):
    wanted = {"role": "workspace_admin", "workspace": workspace.workspace, "user": "ann"}
    key = workspace.post("/v1/keys", wanted)
    ann = workspace.using(key["key"])
    workspace.patch("", {"run_code": True})
    ann.patch("features", {"code_channels": ["api"]})
    for client, path in ((workspace, "configs/c"), (ann, "agents/a")):
        client.put(path, {})
        client.patch(path, {"name": "Renamed"})
        client.delete(path)
    workspace.delete(f"/v1/keys/{key['id']}")

    records = workspace.items("audit", kind="change")[::-1]
    assert [(record["action"], record["target"], record["user"]) for record in records] == [
        ("workspace.create", workspace.workspace, None),
        ("key.create", key["id"], None),
        ("workspace.update", workspace.workspace, None),
        ("features.update", None, "ann"),
        ("config.create", "c", None),
        ("config.update", "c", None),
        ("config.delete", "c", None),
        ("agent.create", "a", "ann"),
        ("agent.update", "a", "ann"),
        ("agent.delete", "a", "ann"),
        ("key.delete", key["id"], None),
    ]
    assert (records[3]["key"], records[3]["role"]) == (key["id"], "workspace_admin")
    assert records[3]["changes"] == {"code_channels": {"from": ["account"], "to": ["api"]}}
    assert key["key"] not in json.dumps(records)


def test_each_change_of_a_skill_a_secret_or_a_model_is_recorded(workspace):
    config, value = Config(workspace), {"value": "a-value"}
    config.add("tool")
    installed = f"configs/{config.id}/skills/tool"
    model = {"endpoint": "https://models.test/v1", "model": "m"}
    workspace.put("conversations/c", {})
    for action, method, path, *body in [
        ("skill.update", "PATCH", "skills/tool", {"keys": [{"name": "KEY"}]}),
        ("installation.create", "PUT", installed, {}),
        ("installation.update", "PATCH", installed, {"enabled": False}),
        ("secret.create", "PUT", f"{installed}/secrets/KEY", value),
        ("installation.delete", "DELETE", installed),
        ("skill.delete", "DELETE", "skills/tool"),
        ("installer_model.create", "PUT", "installer-models/m", model),
        ("installer_model.delete", "DELETE", "installer-models/m"),
        ("account.create", "PUT", "conversations/c/accounts/a", value | {"hosts": ["git.test"]}),
        ("account.delete", "DELETE", "conversations/c/accounts/a"),
    ]:
        workspace.request(method, path, *body)
        assert len(workspace.items("audit", action=action)) == 1, action


def test_a_change_to_the_company_belongs_to_no_workspace(new_daemon):
    admin = new_daemon().admin
    admin.patch("/v1/settings", {"run_code": False})
    [record] = admin.items("/v1/audit", action="settings.update")
    assert record["workspace"] is None
    assert record["changes"] == {"run_code": {"from": True, "to": False}}
    assert admin.items("/v1/audit", workspace="default") == []


def test_a_change_of_environment_is_recorded_without_its_values(workspace):
    workspace.put("configs/c", {"env": {"TOKEN": "hush"}, "resources": {"disk_mb": 64}})
    [record] = workspace.items("audit", action="config.create")
    assert record["changes"] == {"env": {}, "resources.disk_mb": {"from": 4096, "to": 64}}


def test_an_edit_that_is_refused_or_changes_nothing_leaves_no_record(workspace):
    workspace.put("agents/a", {"name": "A"})
    before = workspace.items("audit")
    workspace.put("agents/a", {"name": "A"})
    workspace.put("agents/a", {"config": "missing"}, expect=400)
    assert workspace.items("audit") == before


def test_filters_combine_and_page_through_records_of_one_instant(new_daemon):
    commands = [
        {
            "run": f"r{n}",
            "created_at": MIDNIGHT_MS + n // 10,
            "workspace": "gone" if n % 5 == 0 else "default",
            "user": f"u{n % 2}",
            "conversation": f"c{n % 3}",
            "agent": f"a{n % 4}",
            "config": f"k{n % 6}",
            "key": f"key{n % 7}",
            "channel": "api" if n % 8 else "widget",
            "outcome": "succeeded" if n % 9 else "refused",
        }
        for n in range(60)
    ]
    admin = daemon_with_commands(new_daemon, commands)

    def runs(path, **query):
        return [record["run"] for record in admin.items(path, limit=4, kind="command", **query)]

    def matching(wanted):
        return [each["run"] for each in reversed(commands) if wanted.items() <= each.items()]

    filters = [{name: value} for name, value in commands[18].items() if name != "created_at"]
    for wanted in [{}, *filters, {"user": "u1", "conversation": "c0", "outcome": "refused"}]:
        assert runs("/v1/audit", **wanted) == matching(wanted) != []
        wanted.pop("workspace", None)
        assert runs("audit", **wanted) == matching(wanted | {"workspace": "default"})
    period = {"since": time_of(MIDNIGHT_MS + 2), "until": time_of(MIDNIGHT_MS + 3)}
    assert runs("/v1/audit", **period) == matching({"created_at": MIDNIGHT_MS + 2})
    assert runs("audit", user="u0' OR 1=1 --") == []


def test_two_common_filters_find_the_few_records_that_match_both(new_daemon):
    apart = [{"agent": "a", "channel": "api"}, {"agent": "b", "channel": "widget"}] * 7000
    commands = []
    for n in range(3):
        commands += [{"agent": "a", "channel": "widget", "exit_code": n}, *apart]
    admin = daemon_with_commands(new_daemon, commands)
    found = admin.items("audit", agent="a", channel="widget", limit=2)
    assert [record["exit_code"] for record in found] == [2, 1, 0]


@pytest.mark.parametrize("count", [0, 1000, 1001])
def test_an_export_has_every_record_that_the_list_has(new_daemon, count):
    commands = [{"command": f"echo {n} 中文\nls", "exit_code": n} for n in range(count)]
    admin = daemon_with_commands(new_daemon, [*commands, {"workspace": "other"}])
    exported = admin.get("audit/export")
    records = [json.loads(line) for line in exported.body.splitlines()]
    assert [record["exit_code"] for record in records] == [*reversed(range(count))]
    assert records[:50] == admin.get("audit", query={"limit": 50})["items"]

    table = admin.get("audit/export", query={"format": "csv"})
    assert 'attachment; filename="audit.csv"' in table.headers["Content-Disposition"]
    rows = csv.DictReader(io.StringIO(table.body.decode("utf-8-sig"), newline=""))
    assert [row["command"] for row in rows] == [record["command"] for record in records]


def test_text_in_a_csv_export_is_never_a_formula(workspace):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "＝1", 'plain, "quoted"; =1']
    for name in names:
        workspace.acting(name).put(f"agents/{quote(name)}", {})
    table = workspace.get("audit/export", query={"format": "csv", "action": "agent.create"})
    rows = [*csv.DictReader(io.StringIO(table.body.decode("utf-8-sig"), newline=""))][::-1]
    expected = [f"'{name}" for name in names[:-1]] + names[-1:]
    assert [row["user"] for row in rows] == [row["target"] for row in rows] == expected


def test_commands_that_a_crash_left_running_are_interrupted_and_counted(new_daemon):
    places = [("default", "ann", 0), ("default", "ann", 1), ("default", None, 1), ("x", "ann", 2)]
    admin = daemon_with_commands(
        new_daemon,
        [
            {
                "outcome": "running",
                "workspace": workspace,
                "user": user,
                "created_at": MIDNIGHT_MS + day * DAY_MS + 5,
            }
            for workspace, user, day in places
        ],
    )
    assert len(admin.items("/v1/audit", outcome="interrupted")) == 4

    def totals(path, **query):
        return [(t["workspace"], t["user"], t["runs"]) for t in admin.items(path, limit=1, **query)]

    assert totals("usage") == [("default", None, 1), ("default", "ann", 2)]
    assert totals("/v1/usage") == totals("usage") + [("x", "ann", 1)]
    assert totals("/v1/usage", by="workspace") == [("default", None, 3), ("x", None, 1)]
    day = {"since": time_of(MIDNIGHT_MS + DAY_MS), "until": time_of(MIDNIGHT_MS + 2 * DAY_MS)}
    assert totals("/v1/usage", by="workspace", **day) == [("default", None, 2)]


def test_records_are_deleted_once_they_pass_the_retention(new_daemon):
    admin = daemon_with_commands(new_daemon, [{}] * 450)
    admin.put("agents/recent", {})
    assert admin.get("audit", query={"kind": "command", "limit": 1})["items"]

    admin.daemon.config = "audit.retention_days = 30"
    admin.daemon.restart()
    wait_for(lambda: len(admin.get("audit", query={"limit": 2})["items"]) == 1)
    assert admin.items("audit")[0]["target"] == "recent"


def test_records_expire_while_the_daemon_runs(new_daemon):
    workspace = new_daemon("audit.retention_days = 0.000003").new_workspace()
    wait_for(lambda: workspace.items("/v1/audit") == [])
