"""E2B's signed URLs name no sandbox. Each finds its own, however many others there are."""

import contextlib
import sqlite3
import uuid

from support.clients.plain_http import Envd, call, send

MANY = 10_000


def add_callers(daemon, envd, count):
    """As if it had that many, which its owner would spread over many sandboxes."""
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "data/alcove.db")) as db, db:
        db.executemany(
            "INSERT INTO passes SELECT ?, rental, key, user, ? FROM passes WHERE id = ?",
            ((uuid.uuid4().hex, f"channel-{n}", envd.token[:32]) for n in range(count)),
        )
    daemon.start()


def test_no_tenant_crowds_out_anothers_url(new_daemon):
    daemon = new_daemon("pool_size = 0")
    older, crowded = (Envd(daemon.new_workspace().as_role("member", "ann")) for _ in range(2))
    older.write("a", b"older")
    add_callers(daemon, crowded, MANY)
    assert send(daemon, "GET", older.signed("a").replace("path=a", "path=b")).status == 401
    newer = Envd(daemon.new_workspace())
    newer.write("a", b"newer")
    assert send(daemon, "GET", older.signed("a")).body == b"older"
    assert send(daemon, "GET", newer.signed("a")).body == b"newer"


def test_a_url_follows_its_sandbox_through_a_pause_and_ends_with_its_key(daemon, workspace):
    ann, again = (workspace.as_role("member", "ann") for _ in range(2))
    envd = Envd(ann)
    envd.write("a", b"a")
    url, control = envd.signed("a"), f"/sandboxes/{envd.id}"
    assert send(daemon, "GET", url).body == b"a"
    call(ann, "POST", f"{control}/pause", {})
    assert send(daemon, "GET", url).status == 401
    call(again, "POST", f"{control}/connect", {})
    assert send(daemon, "GET", url).body == b"a"
    workspace.delete("users/ann")
    assert send(daemon, "GET", url).status == 401
