"""`alcove backup` beside a daemon that serves, and `alcove restore` into an empty folder."""

import concurrent.futures
import contextlib
import itertools
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import threading

import pytest
from support import BINARY, Conversation, notices, output, run_alcove, sandbox_state, wait_for
from support.load import random_calls
from support.sandbox_state import await_state
from support.skills.installs import Config, said, says
from support.volume import small_volume

pytestmark = pytest.mark.threads

NEEDS = "metadata:\n  anything:\n    envVars:\n      - {name: KEY, required: true}\n"


def alcove(command, folder, daemon, status=0):
    config = daemon.directory / "command.conf"
    config.write_text(daemon.config)
    done = run_alcove(command, folder, "--config", config, "--state-dir", daemon.state_dir)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def database(folder):
    return contextlib.closing(sqlite3.connect(folder / "data" / "alcove.db"))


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
    link = live.post("links", {"path": "outputs/a.txt"})["url"]
    saved = Config(workspace, persistent_workspace={"enabled": True, "idle_s": 0.05}).conversation()
    saved.sh("echo saved >file")
    await_state(saved, "none")

    backup = tmp_path / "копия 1"
    assert alcove("backup", f"{backup}/", daemon) == f"The backup is in {backup}.\n"
    assert backup.stat().st_mode & 0o777 == 0o700
    pack = "tar --sparse --numeric-owner --xattrs --xattrs-include='*'"
    subprocess.run(
        f"mkdir there; {pack} -c к* | {pack} -xC there", shell=True, cwd=tmp_path, check=True
    )
    move(daemon, tmp_path / "there" / backup.name)

    assert said(stopped, "weather") == "12"
    assert stopped.sh("cat file") == "second\n"
    stopped.post(f"snapshots/{snapshot}/restore")
    assert stopped.sh("cat file") == "first\n"
    assert saved.sh("cat file") == "saved\n"
    assert live.get(artifact).body == b"made\n"
    assert live.using(None).get(link).body == b"made\n"
    assert live.sh("cat uploads/report.txt outputs/a.txt") == "attached\nmade\n"


@pytest.mark.vm
def test_running_and_paused_sandboxes_are_copied_at_one_moment_and_go_on(new_daemon, tmp_path):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    writing, paused = Conversation(workspace), Conversation(workspace)
    for chat in writing, paused:
        sandbox_state.start_counter(chat)
        chat.sh("seq 300000 >numbers; echo installed >/opt/tool")
    paused.post("pause")
    writing.start("while :; do for file in a b; do echo >>$file; done; sleep 0.01; done")
    wait_for(lambda: writing.sh("cat b 2>/dev/null || true"))
    disks = sandbox_state.disks(daemon)

    alcove("backup", tmp_path / "backup", daemon)
    assert (sandbox_state.state(writing), sandbox_state.state(paused)) == ("running", "paused")
    assert (sandbox_state.count(writing), sandbox_state.count(paused)) == (2, 2)
    wait_for(lambda: sandbox_state.disks(daemon) == disks, "the daemon's copies to be deleted")
    move(daemon, tmp_path / "backup")

    for chat in writing, paused:
        run = chat.run("seq 300000 | cmp - numbers && cat /opt/tool")
        assert (output(run), notices(run)) == ("installed\n", ["sandbox_rebuilt"])
    first, second = map(int, writing.sh("wc -l <a; wc -l <b").split())
    assert second > 0 and first - second in (0, 1)


def test_a_backup_among_random_calls_has_all_that_was_acknowledged_before_it(new_daemon, tmp_path):
    daemon = new_daemon(random_calls.DAEMON)
    calls = random_calls.Model(daemon.new_workspace())
    with calls.load(15):
        pass
    with calls.load():
        began, chats = calls.now(), calls.chats.copy()
        assert "missing" not in alcove("backup", tmp_path / "backup", daemon)
        ended = calls.now()
    calls.check()
    move(daemon, tmp_path / "backup")

    calls.chats = [chat for chat in chats if chat.deletion.began > ended]
    for chat in calls.chats:
        chat.deletion = random_calls.Span(random_calls.NEVER)
        for span in chat.files.values():
            span.ended = span.ended if span.ended < began else random_calls.NEVER
        calls.look(chat)
        attached = {f"uploads/{item['name']}" for item in chat.client.items("attachments")}
        assert attached <= set(chat.client.sh("find uploads -type f").split())


def test_a_disk_in_use_needs_room_on_the_state_volume(new_daemon, tmp_path):
    daemon = new_daemon("pool_size = 0\ncapacity.reserve_mb = 16", start=False)
    with small_volume(daemon, 256) as volume:
        chat = Conversation(daemon.start().new_workspace())
        chat.sh(sandbox_state.write(30))
        chat.post("pause")
        volume.fill(leave=24 * sandbox_state.MB)
        assert "no room for a copy" in alcove("backup", tmp_path / "backup", daemon, status=1)
        assert not (tmp_path / "backup").exists()
        chat.post("stop")
        alcove("backup", tmp_path / "backup", daemon)
        assert len(list(tmp_path.glob("backup/disks/*"))) == 1


def test_no_idle_disk_is_deleted_for_the_room_that_a_backup_has_borrowed(new_daemon):
    config = "pool_size = 0\ncapacity.reserve_mb = 32\ncapacity.workspace.disk_mb = 999"
    daemon = new_daemon(config, start=False)
    with small_volume(daemon, 256) as volume, socket.socket(
        type=socket.SOCK_SEQPACKET, family=socket.AF_UNIX
    ) as backup:
        workspace = daemon.start().new_workspace()
        live, idle = Conversation(workspace), Conversation(workspace)
        live.sh(sandbox_state.write(30))
        (disk,) = sandbox_state.disks(daemon)
        idle.sh(sandbox_state.write(20))
        idle.post("stop")
        live.post("pause")
        volume.fill(leave=70 * sandbox_state.MB)
        folder = os.open(daemon.state_dir, os.O_PATH)
        backup.connect(f"/proc/self/fd/{folder}/backup.sock")
        os.close(folder)
        backup.send(disk.name.encode() + b"\0")
        assert backup.recv(4096)[0] == 1

        upload = bytes(16 * sandbox_state.MB)
        live.put("attachments/a", data=upload, expect="no_capacity")
        backup.close()
        wait_for(lambda: live.put("attachments/a", data=upload, expect=...).status == 201)
        assert idle.sh("ls big") == "big\n"


def test_disks_on_other_hosts_are_passed_over(new_daemon, tmp_path):
    daemon = new_daemon("pool_size = 0")
    chat = Conversation(daemon.new_workspace())
    chat.sh("true")
    daemon.stop()
    with database(daemon.state_dir) as db, db:
        assert db.execute("UPDATE sandboxes SET disk = 'r' || substr(disk, 2)").rowcount == 1

    assert alcove("backup", tmp_path / "b", daemon) == f"The backup is in {tmp_path}/b.\n"
    assert not list(tmp_path.glob("b/disks/*"))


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
        listed = json.loads((backup / "manifest.json").read_text())["items"]["blobs"]
        assert named and named == set(listed) == {path.name for path in backup.glob("blobs/*")}


def test_a_master_key_that_is_kept_apart_stays_apart(new_daemon, tmp_path):
    daemon = new_daemon(f"pool_size = 0\nmaster_key_dir = {tmp_path}/keys")
    before = daemon.admin.get("/v1/master-key").json
    daemon.stop()
    assert "master key is left out" in alcove("backup", tmp_path / "backup", daemon)
    assert not list((tmp_path / "backup").rglob("master.key"))
    move(daemon, tmp_path / "backup")
    assert daemon.admin.get("/v1/master-key").json == before


def test_an_attachment_that_code_changed_stays_changed_on_another_host(new_daemon, tmp_path):
    daemon, backup = new_daemon("pool_size = 0"), tmp_path / "backup"
    chat = Conversation(daemon.new_workspace())
    chat.put("attachments/a", data=b"sent")
    chat.sh("printf edited >uploads/a")
    alcove("backup", backup, daemon)
    move(daemon, backup)
    daemon.stop()
    with database(daemon.state_dir) as db, db:
        db.execute("UPDATE sandboxes SET boot = 'another'")
    daemon.start()
    assert chat.sh("cat uploads/a") == "edited"


def test_a_workspace_that_is_kept_apart_is_restored_and_no_damaged_copy_spoils_it(
    new_daemon, tmp_path
):
    backup, store = tmp_path / "backup", tmp_path / "store"
    daemon = new_daemon(f"pool_size = 0\nworkspace_dir = {store}")
    workspace = daemon.new_workspace()
    workspace.put("configs/kept", {"persistent_workspace": {"enabled": True, "idle_s": 0.05}})
    chat = Conversation(workspace)
    chat.sh("echo kept >file")
    await_state(chat, "none")
    alcove("backup", backup, daemon)
    (saved,) = (backup / "workspaces").iterdir()
    whole = saved.read_bytes()
    saved.write_bytes(b"damaged")
    move(daemon, backup)
    assert chat.sh("cat file") == "kept\n"

    saved.write_bytes(whole)
    daemon.stop()
    for folder in daemon.state_dir, store:
        shutil.rmtree(folder)
    daemon.start()  # as the package does on a new host
    move(daemon, backup)
    assert chat.sh("cat file") == "kept\n"


def test_a_backup_that_fills_another_volume_leaves_nothing_on_it(new_daemon, tmp_path):
    daemon = new_daemon("pool_size = 0")
    Conversation(daemon.new_workspace()).put("attachments/big", data=os.urandom(2 << 20))
    script = 'mount -t tmpfs -o size=1m none "$0"; "$@" "$0/backup/" || ls -A "$0"'
    backup = [BINARY, "backup", "--state-dir", daemon.state_dir]
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-ec", script, tmp_path, *backup],
        capture_output=True,
        text=True,
    )
    assert done.stdout == "" and "space" in done.stderr


def test_nothing_is_overwritten(new_daemon, tmp_path):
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
    alcove("restore", backup, daemon)
    daemon.start()
    assert chat.get("attachments/a").body == b"whole"


def overwrite(path, at):
    """Changes one byte, and neither the size nor the time."""
    before = path.stat()
    with open(path, "r+b", buffering=0) as file:
        byte = os.pread(file.fileno(), 1, at)[0]
        os.pwrite(file.fileno(), b"1" if byte == ord("0") else b"0", at)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_backup_that_is_damaged_anywhere_is_refused(new_daemon, tmp_path):
    daemon, whole, backup = new_daemon("pool_size = 0"), tmp_path / "whole", tmp_path / "backup"
    config = Config(
        daemon.new_workspace(),
        persistent_workspace={"enabled": True, "on_idle": "pause"},
        resources={"disk_mb": 16},
    )
    config.install("weather", says("sunny"))
    chat = config.conversation()
    chat.sh("echo kept >file")
    chat.post("pause")
    alcove("backup", whole, daemon)
    daemon.stop()

    def halve(path):
        os.truncate(path, path.stat().st_size // 2)

    def rename_shelf(path):
        path.write_text(path.read_text().replace('"disks"', '"disk"'))

    for pattern, damage in [
        ("blobs/*", lambda path: overwrite(path, 3)),
        ("blobs/*", os.unlink),
        ("workspaces/*", lambda path: overwrite(path, 600)),
        ("disks/*", lambda path: overwrite(path, 1100)),
        ("disks/*", lambda path: overwrite(path, 15 * sandbox_state.MB)),  # in a hole
        ("disks/*", halve),
        ("layers/**/say.sh", lambda path: overwrite(path, 6)),
        ("layers/**/say.sh", lambda path: path.chmod(0o600)),
        ("layers/**/say.sh", lambda path: os.chown(path, 1, 1)),
        ("layers/**/say.sh", lambda path: path.rename(path.with_name("other.sh"))),
        ("data/alcove.db", lambda path: overwrite(path, 9000)),
        ("data/link.key", lambda path: overwrite(path, 0)),
        ("keys/master.key", lambda path: overwrite(path, 0)),
        ("keys/master.key", os.unlink),
        ("manifest.json", rename_shelf),
        ("manifest.json", halve),
    ]:
        shutil.rmtree(daemon.state_dir, ignore_errors=True)
        shutil.rmtree(backup, ignore_errors=True)
        subprocess.run(["cp", "-a", whole, backup], check=True)
        damage(next(backup.glob(pattern)))
        refusal = alcove("restore", backup, daemon, status=1)
        assert f"the backup's {pattern.split('/')[0]}" in refusal, pattern
        assert not (daemon.state_dir / "data" / "alcove.db").exists()

    # Holes that were filled on the way are no damage, and a refusal leaves nothing in the way.
    shutil.rmtree(backup)
    subprocess.run(["cp", "-a", "--sparse=never", whole, backup], check=True)
    alcove("restore", backup, daemon)
    daemon.start()
    assert (chat.sh("cat file"), said(chat, "weather")) == ("kept\n", "sunny")


@pytest.mark.parametrize("arguments", [["backup"], ["restore", "one", "two"]])
def test_exactly_one_folder_is_named(arguments):
    refused = run_alcove(*arguments)
    assert refused.returncode == 2 and "see --help" in refused.stderr
