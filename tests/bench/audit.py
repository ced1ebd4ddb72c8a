#!/usr/bin/python3
"""Times pages of an audit of a million records, over HTTP. Run it as root, after `make`."""

import contextlib
import http.client
import pathlib
import sqlite3
import statistics
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))

from support import Daemon  # noqa: E402

# A record every 10 s, nine in ten of them in one workspace, from 2,000 users.
FILL = """
PRAGMA cache_size = -1000000;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
INSERT INTO audit (created_at, kind, outcome, workspace, user, channel, key, role, conversation,
                   run, agent, config, interface, exit_code, duration_ms, command, artifacts)
SELECT 1700000000000 + i * 10000, 'command',
       iif(i % 997 = 0, 'refused', iif(i % 11 = 0, 'failed', 'succeeded')),
       iif(i % 10 = 0, 'other', 'default'), 'u' || (i / 10 % 2000),
       iif(i % 2, 'account', 'api'), 'k' || (i % 3), 'backend', 'c' || (i / 10),
       lower(hex(randomblob(16))), 'a' || (i % 20), iif(i % 2, 'large', 'small'), 'api',
       0, 20, hex(randomblob(100)), '[]' FROM n;
INSERT INTO usage SELECT workspace, user, created_at / 86400000, count(*), 0, sum(duration_ms)
FROM audit WHERE kind = 'command' GROUP BY 1, 2, 3;
"""

QUERIES = [
    "audit",
    "audit?user=u7",
    "audit?user=u7&outcome=failed",
    "audit?conversation=c7",
    "audit?agent=a7",
    "audit?outcome=refused",
    "audit?kind=change",
    "audit?key=unused",
    "audit?channel=unused",
    "audit?until=2023-11-20T00:00:00Z",
    "audit?config=large&channel=unused",
    "audit?agent=a7&outcome=refused",
    "audit?agent=a0",  # common, but only in the other workspace
    "audit?agent=a7&user=u7&outcome=failed",
    "audit?config=large&channel=account",
    "audit?config=large&channel=api",  # each half of all records, and never together
    "audit?agent=a7&config=small",
    "usage",
    "usage?by=workspace",
]


def seconds(daemon, query):
    with contextlib.closing(http.client.HTTPConnection(*daemon.address)) as connection:
        started = time.perf_counter()
        headers = {"Authorization": f"Bearer {daemon.admin.key}"}
        connection.request("GET", f"/v1/workspaces/default/{query}", headers=headers)
        response = connection.getresponse()
        while response.read(1 << 20):
            pass
        assert response.status == 200
        return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as directory:
        daemon = Daemon(directory, "audit.retention_days = 0").start()
        daemon.stop()
        database = daemon.state_dir / "data" / "alcove.db"
        with contextlib.closing(sqlite3.connect(database)) as db:
            db.executescript(FILL)
        print(f"{database.stat().st_size / 1e6:8.0f} MB  the database")
        daemon.start()
        try:
            for query in QUERIES:
                median = statistics.median(seconds(daemon, query) for _ in range(9))
                print(f"{median * 1000:8.1f} ms  {query}")
            print(f"{seconds(daemon, 'audit/export?format=csv'):8.1f} s   audit/export?format=csv")
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
