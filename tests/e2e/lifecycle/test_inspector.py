"""What system administrators see of all sandboxes, and what a deletion leaves."""

import contextlib
import sqlite3

import pytest
from support import Conversation, host, leaks, sandbox_state, wait_for
from support.sandbox_state import MB, inspected
from support.skills.installs import Config, says


def test_it_lists_every_sandbox_with_its_state_and_what_it_uses(daemon, new_conversation):
    working, paused, stopped, unused = (new_conversation() for _ in range(4))
    working.patch("", {"user": "ann"})
    working.put("attachments/a", data=bytes(2 * MB))
    working.sh(sandbox_state.write(4))
    working.start(["python3", "-Sc", "held = b'x' * (30 << 20)\nwhile True: pass"])
    for chat, action in (paused, "pause"), (stopped, "stop"):
        chat.sh(sandbox_state.write(2))
        chat.post(action)

    wait_for(lambda: inspected(working)["memory_bytes"] > 30 * MB)
    spent = inspected(working)["cpu_ms"]
    wait_for(lambda: inspected(working)["cpu_ms"] > spent + 20)
    shown = inspected(working)
    assert (shown["state"], shown["user"], shown["config"]) == ("running", "ann", "system-default")
    assert 5 * MB < shown["disk_bytes"] < 8 * MB and shown["processes"] >= 1
    assert shown["stored_bytes"] == shown["disk_bytes"] + 2 * MB
    assert inspected(paused)["state"] == "paused" and inspected(unused) is None
    shown = inspected(stopped)
    assert (shown["cpu_ms"], shown["memory_bytes"]) == (None, None)
    assert 2 * MB < shown["disk_bytes"] < 4 * MB and shown["expires_at"]

    def listed(**query):
        return {item["conversation"] for item in daemon.admin.items("/v1/sandboxes", **query)}

    assert listed(workspace=working.workspace, state="stopped") == {stopped.id}
    assert listed(limit=2) >= {working.id, paused.id, stopped.id}
    working.as_role("workspace_admin").get("/v1/sandboxes", expect=403)


def test_files_are_browsed_and_cleaned_while_it_is_stopped_and_code_is_off(conversation):
    conversation.patch("", {"user": "ann"})
    conversation.sh(f"mkdir cache; {sandbox_state.write(12, 'cache/big')}; echo kept >file")
    conversation.patch("", {"run_code": False})
    conversation.post("stop")
    assert inspected(conversation)["disk_bytes"] > 12 * MB

    (big,) = conversation.items("files/cache")
    assert (big["path"], big["size"]) == ("cache/big", 12 * MB)
    conversation.post("stop")
    conversation.delete("files/cache", query={"recursive": "true"})
    assert inspected(conversation)["disk_bytes"] < 2 * MB
    assert conversation.get("files/file").body == b"kept\n"


def test_deleted_rows_leave_the_log_once_a_long_reader_has_finished(new_daemon):
    daemon = new_daemon("pool_size = 0")
    chat, secret = Conversation(daemon.new_workspace()), leaks.new_secret()
    data = daemon.state_dir / "data"
    chat.sh("cat", stdin=secret)
    with contextlib.closing(sqlite3.connect(data / "alcove.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM runs").fetchall()
        chat.delete()
        wait_for(lambda: "readers hold" in daemon.log)
    wait_for(lambda: not leaks.files_holding(data, [secret]), "the data to go")


@pytest.mark.parametrize("whole_workspace", [False, True], ids=["conversation", "workspace"])
def test_deleting_removes_all_data_but_the_audit(new_daemon, whole_workspace):
    daemon = new_daemon("pool_size = 0")
    workspace, neighbour = daemon.new_workspace(), Conversation(daemon.new_workspace())
    workspace.put("configs/kept", {"persistent_workspace": {"enabled": True, "on_idle": "pause"}})
    chat, secret = Conversation(workspace), leaks.new_secret()
    neighbour.put("attachments/a", data=b"stays")
    others = sandbox_state.stored(daemon)

    chat.put("attachments/a", data=secret.encode())
    chat.sh("tee file /etc/file outputs/a <uploads/a; cat >&2", stdin=secret)
    chat.post("snapshots", {"name": secret})
    chat.post("links", {"path": "file"})
    chat.start("sleep 300")
    chat.post("pause")
    assert len(leaks.files_holding(daemon.state_dir, [secret])) >= 7

    (workspace if whole_workspace else chat).delete()
    wait_for(lambda: sandbox_state.stored(daemon) == others and not host.loop_devices(daemon))
    wait_for(lambda: not leaks.files_holding(daemon.state_dir, [secret]), "the data to go")
    assert daemon.admin.get("/v1/status")["capacity"]["disk_bytes"]["used"] == len(b"stays")
    assert len(daemon.admin.items("/v1/audit", workspace=chat.workspace, kind="command")) == 2
    assert neighbour.get("attachments/a").body == b"stays"


def row_counts(daemon):
    """Of every table but the audit's."""
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "data" / "alcove.db")) as db:
        tables = {name for name, in db.execute("SELECT tbl_name FROM sqlite_schema")}
        tables -= {"audit", "usage", "sqlite_sequence", "sqlite_stat1"}
        return {name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables}


def test_no_table_keeps_a_row_of_a_deleted_conversation_or_workspace(new_daemon):
    daemon = new_daemon("pool_size = 0")

    def added_to(before):
        return {name for name, count in row_counts(daemon).items() if count > before[name]}

    empty, workspace = row_counts(daemon), daemon.new_workspace()
    config, value = Config(workspace), {"value": leaks.new_secret()}
    config.install("tool", says("hi"))
    config.api.put("skills/tool/secrets/KEY", value)
    workspace.put(f"users/ann/configs/{config.id}/secrets/KEY", value)
    workspace.put("installer-models/m", {"endpoint": "https://models.test/v1", "model": "m"})
    workspace.put("agents/a", {"config": config.id})
    workspace.as_role("member", "ann")
    workspace.post("runs", {"command": "echo >outputs/a"}, headers={"Idempotency-Key": "k"})
    unused = row_counts(daemon)

    chat = config.conversation(agent="a").acting("ann", turn="t")
    chat.put("attachments/a", data=b"a")
    chat.put("accounts/git", value | {"hosts": ["git.test"]})
    chat.sh("cp uploads/a outputs; getent hosts denied.test; true", skill="tool")
    chat.post("snapshots", {})
    chat.post("links", {"path": "outputs/a"})
    wait_for(lambda: added_to(unused) >= {"accounts", "connections", "given_secrets", "turns"})

    chat.delete()
    wait_for(lambda: added_to(unused) == {"deleted_conversations"}, "the conversation's rows to go")
    workspace.delete()
    wait_for(lambda: not added_to(empty), "the workspace's rows to go")
