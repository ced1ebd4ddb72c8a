"""What a release stored opens whole with today's binary."""

import contextlib
import shutil
import sqlite3
import types

import pytest
from kinds import KINDS
from objectstore import ACCESS_KEY, SECRET_KEY, Bucket, Relay, Seaweed
from release import COMMITS
from replies import differences, read, read_everything
from server import Server
from support import BINARY
from support.net.internet import ALLOWED

# Tables, and columns, that the release leaves with no value here.
UNFILLED = {
    "garbage": "a queue, which the daemon empties at once",
    "remote_items.doomed_at": "likewise",
    "sandboxes.save_at": "it is set as the daemon stops, after the database is read here",
}


def in_the_state_directory(directory, internet, stack):
    return {}


def in_separate_folders(directory, internet, stack):
    return {"workspace_dir": directory / "workspaces", "master_key_dir": directory / "keys"}


def in_a_bucket(directory, internet, stack):
    (directory / "store").mkdir()
    with internet.at_hosts():
        stack.callback(Seaweed(directory / "store").close)
        relay = stack.enter_context(contextlib.closing(Relay(ALLOWED, None)))
    return {
        "storage.url": relay.url,
        "storage.bucket": Bucket(internet.at_hosts).name,
        "storage.access_key": ACCESS_KEY,
        "storage.secret_key": f'"{SECRET_KEY}"',
    }


# The tables and folders that each of those does without.
UNUSED = {
    in_the_state_directory: {"claims", "objects"},
    in_separate_folders: {"claims", "objects"},
    in_a_bucket: {"data/blobs", "data/workspaces"},
}


def stopped(server):
    server.stop()
    server.binary = BINARY


def killed(server):
    server.kill()
    server.binary = BINARY


def restored(server):
    """The release makes a backup while it serves. Templates and a master_key_dir are kept."""
    server.command("backup", server.directory / "backup")
    killed(server)
    shutil.rmtree(server.state_dir)
    shutil.rmtree(server.directory / "workspaces", ignore_errors=True)
    server.command("restore", server.directory / "backup")


def upgrade(ending, layout, *marks):
    name = f"{ending.__name__}_{layout.__name__}"
    return pytest.param((ending, layout), id=name, marks=[pytest.mark.xdist_group(name), *marks])


UPGRADES = [
    upgrade(stopped, in_the_state_directory),
    upgrade(killed, in_separate_folders),
    upgrade(restored, in_the_state_directory),
    upgrade(restored, in_separate_folders),
    upgrade(stopped, in_a_bucket, pytest.mark.bucket),
    upgrade(restored, in_a_bucket, pytest.mark.bucket),
]


def empty_in_database(server):
    """The tables that have no row, and the columns of the others that are null in every row."""
    found = set()
    path = server.state_dir / "data/alcove.db"
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        for (table,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'"):
            rows = db.execute(f"SELECT * FROM {table}")
            names = [f"{table}.{column[0]}" for column in rows.description]
            columns = list(zip(*rows))
            found |= {name for name, values in zip(names, columns) if set(values) == {None}}
            if not columns:
                found.add(table)
    return found


def empty_folders(server):
    folders = [*server.state_dir.glob("*/"), *server.state_dir.glob("data/*/")]
    empty = (path for path in folders if path.is_dir() and not any(path.iterdir()))
    return {str(path.relative_to(server.state_dir)) for path in empty}


@pytest.fixture(scope="module", params=UPGRADES)
def upgraded(request, release, internet, tmp_path_factory):
    """Each kind has been stored by the release, and today's binary serves what that left."""
    ending, layout = request.param
    directory = tmp_path_factory.mktemp("upgrade")
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, directory)
        server = Server(release, internet, directory, layout(directory, internet, stack))
        stack.callback(server.close)
        server.make_templates()
        server.start()

        checks = {}
        for name, (since, kind) in KINDS.items():
            if COMMITS.index(since) <= COMMITS.index(release.commit):
                workspace = server.admin.within(name)
                workspace.put("", {"run_code": True})  # one kind turns the company's switch off
                checks[name] = kind(server, workspace)
                next(checks[name])
        before = read_everything(server)
        empty = empty_in_database(server) | empty_folders(server)

        ending(server)
        server.start()
        after = {path: read(server, path) for replies in before.values() for path in replies}
        yield types.SimpleNamespace(
            checks=checks, empty=empty - UNUSED[layout], before=before, after=after
        )


def test_the_release_filled_every_table_column_and_folder(upgraded):
    assert upgraded.empty - UNFILLED.keys() == set()


def test_the_release_showed_something_on_every_route(upgraded):
    assert [route for route, replies in upgraded.before.items() if not any(replies.values())] == []


def test_every_reply_of_the_release_is_contained_in_todays(upgraded):
    found = []
    for replies in upgraded.before.values():
        for path, old in replies.items():
            new = upgraded.after[path]
            if path.endswith("/conversations/removed/links"):
                old = []  # see kinds/access.py
            if "/audit" in path and isinstance(old, list) and isinstance(new, list):
                new = new[len(new) - len(old) :]  # it may have newer records
            found += differences(old, new, path)
    assert not found, "\n".join(found)


@pytest.mark.parametrize("name", KINDS)
def test_after_the_upgrade(upgraded, name):
    if name not in upgraded.checks:
        pytest.skip("a later release brought this kind")
    assert list(upgraded.checks[name]) == []
