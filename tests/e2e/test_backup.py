"""`alcove backup` beside a daemon that serves, and `alcove restore` into an empty folder."""

import concurrent.futures
import contextlib
import itertools
import json
import shutil
import sqlite3
import threading

import pytest
from support import Conversation, notices, output, run_alcove
from support.installs import Config, said, says
from support.states import await_state

NEEDS = "metadata:\n  anything:\n    envVars:\n      - {name: KEY, required: true}\n"


def alcove(command, folder, daemon, status=0):
    config = daemon.directory / "command.conf"
    config.write_text(daemon.config)
    done = run_alcove(command, folder, "--config", config, "--state-dir", daemon.state_dir)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def move(daemon, backup):
    """Leaves nothing of the state, and serves from the backup."""
    daemon.stop()
    shutil.rmtree(daemon.state_dir)
    alcove("restore", backup, daemon)
    daemon.start()


def test_a_restored_daemon_has_secrets_skills_files_workspaces_and_snapshots(new_daemon, tmp_path):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    config = Config(workspace)
    config.install("weather", says("${#KEY}"), NEEDS)
    config.api.put("skills/weather/secrets/KEY", {"value": "twelve chars"})
    stopped, live = config.conversation(), Conversation(workspace)
    stopped.sh("echo first >file")
    snapshot = stopped.post("snapshots")["id"]
    stopped.sh("echo second >file")
    stopped.post("stop")
    live.put("attachments/report.txt", data=b"attached\n")
    artifact = live.run("echo made >outputs/a.txt")["artifacts"][0]["url"]
    saved = Config(workspace, persistent_workspace={"enabled": True, "idle_s": 0.05}).conversation()
    saved.sh("echo saved >file")
    await_state(saved, "none")

    backup = tmp_path / "копия 1"
    assert "in use, and left out: 1." in alcove("backup", f"{backup}/", daemon)
    assert backup.stat().st_mode & 0o777 == 0o700
    assert live.sh("cat outputs/a.txt") == "made\n"
    move(daemon, backup)

    assert said(stopped, "weather") == "12"
    assert stopped.sh("cat file") == "second\n"
    stopped.post(f"snapshots/{snapshot}/restore")
    assert stopped.sh("cat file") == "first\n"
    assert saved.sh("cat file") == "saved\n"
    assert live.get(artifact).body == b"made\n"
    run = live.run("cat uploads/report.txt")
    assert output(run) == "attached\n" and "fresh_sandbox" in notices(run)


def test_a_backup_has_every_file_that_its_database_names_while_files_come_and_go(
    new_daemon, tmp_path
):
    daemon = new_daemon("pool_size = 0")
    chat, done = Conversation(daemon.new_workspace()), threading.Event()
    chat.put("attachments/stays", data=b"stays")

    def churn():
        for number in itertools.takewhile(lambda _: not done.is_set(), range(100_000)):
            chat.put(f"attachments/{number}", data=b"x" * 1000)
            if number >= 10:
                chat.delete(f"attachments/{number - 10}")

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        try:
            printed = [alcove("backup", tmp_path / name, daemon) for name in "ab"]
        finally:
            done.set()
        churning.result()
    assert "missing" not in "".join(printed)
    for backup in tmp_path / "a", tmp_path / "b":
        uri = f"file:{backup}/data/alcove.db?immutable=1"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
            assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
            named = {blob for (blob,) in db.execute("SELECT blob FROM attachments") if blob}
        listed = json.loads((backup / "manifest.json").read_text())["shelves"]["blobs"]
        assert named and named == set(listed) <= {path.name for path in backup.glob("blobs/*")}


def test_a_master_key_that_is_kept_apart_stays_apart(new_daemon, tmp_path):
    daemon = new_daemon(f"pool_size = 0\nmaster_key_dir = {tmp_path}/keys")
    before = daemon.admin.get("/v1/master-key").json
    daemon.stop()
    assert "master key is left out" in alcove("backup", tmp_path / "backup", daemon)
    assert not list((tmp_path / "backup").rglob("master.key"))
    move(daemon, tmp_path / "backup")
    assert daemon.admin.get("/v1/master-key").json == before


def test_nothing_is_overwritten_and_a_damaged_backup_is_refused(new_daemon, tmp_path):
    daemon, backup = new_daemon("pool_size = 0"), tmp_path / "backup"
    chat = Conversation(daemon.new_workspace())
    chat.put("attachments/a", data=b"whole")
    alcove("backup", backup, daemon)
    assert "File exists" in alcove("backup", backup, daemon, status=1)
    assert "stop the daemon first" in alcove("restore", backup, daemon, status=1)
    daemon.stop()
    assert "has a database already" in alcove("restore", backup, daemon, status=1)

    shutil.rmtree(daemon.state_dir)
    assert "no database" in alcove("backup", tmp_path / "other", daemon, status=1)
    assert "not a finished backup" in alcove("restore", tmp_path, daemon, status=1)
    (blob,) = backup.glob("blobs/*")
    blob.write_bytes(b"who")
    assert f"blobs/{blob.name} has changed" in alcove("restore", backup, daemon, status=1)
    assert not (daemon.state_dir / "data" / "alcove.db").exists()

    blob.write_bytes(b"whole")
    alcove("restore", backup, daemon)
    daemon.start()
    assert chat.get("attachments/a").body == b"whole"


@pytest.mark.parametrize("arguments", [["backup"], ["restore", "one", "two"]])
def test_exactly_one_folder_is_named(arguments):
    refused = run_alcove(*arguments)
    assert refused.returncode == 2 and "see --help" in refused.stderr
