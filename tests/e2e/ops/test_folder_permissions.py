"""Root takes no folder that others can change, and gives none away that holds something else."""

import json
import os
import shutil

import pytest
from support import Conversation, Daemon, run_alcove, wait_for

SERVER, STRANGER = 0x70000000, 54321
SETTINGS = ["state_dir", "workspace_dir", "master_key_dir"]


@pytest.fixture(autouse=True)
def without_sudo(monkeypatch):
    for name in "SUDO_UID", "SUDO_GID":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("source"), "pool_size = 0").start()
    daemon.stop()
    path = daemon.directory / "backup"
    run_alcove("backup", path, "--state-dir", daemon.state_dir, check=True)
    return path


def folder(path, mode=0o755, owner=0):
    path.mkdir()
    path.chmod(mode)
    os.chown(path, owner, owner)
    return path


def anybodys(top):
    return folder(top / "a", 0o777), "writable by root alone"


def sticky(top):
    return folder(top / "a", 0o1777), "writable by root alone"


def a_groups(top):
    return folder(top / "a", 0o775), "writable by root alone"


def a_strangers(top):
    return folder(top / "a", 0o700, STRANGER), "must belong to root"


def in_anybodys(top):
    return folder(top / "a", 0o777) / "b/c", f"others can write to {top}/a"


def in_a_strangers(top):
    return folder(folder(top / "a", 0o755, STRANGER) / "b"), f"{top}/a belongs to the user id"


def by_a_strangers_link(top):
    link = folder(top / "a", 0o1777) / "link"
    link.symlink_to(folder(top / "b"))
    os.lchown(link, STRANGER, STRANGER)
    return link, "is a link that the user id"


def by_a_link_into_anybodys(top):
    path, reason = in_anybodys(top)
    path.mkdir(parents=True)
    (top / "link").symlink_to("a/b/c")
    return top / "link", reason


def holding(name):
    def make(top):
        path = folder(top / "a")
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text("somebody's")
        return path, f"holds {os.path.basename(name)}"

    make.__name__ = f"holding_{name}"
    return make


WAYS = [in_anybodys, in_a_strangers, by_a_strangers_link, by_a_link_into_anybodys]
UNSAFE = [
    *((name, make) for name in SETTINGS for make in (anybodys, sticky, a_groups, a_strangers)),
    *((name, make) for name in SETTINGS for make in WAYS),
    ("state_dir", holding("data/report.txt")),
    ("workspace_dir", holding("report.txt")),
    ("master_key_dir", holding("report.txt")),
]


def describe(top):
    return {path: (path.lstat().st_uid, path.lstat().st_mode) for path in top.rglob("*")}


def daemon_with(new_daemon, setting, path):
    daemon = new_daemon("pool_size = 0", start=False)
    if setting == "state_dir":
        daemon.state_dir = path
    else:
        daemon.config += f"\n{setting} = {json.dumps(str(path))}"
    return daemon


def command(daemon, *arguments):
    config = daemon.directory / "command.conf"
    config.write_text(daemon.config)
    done = run_alcove(*arguments, "--config", config, "--state-dir", daemon.state_dir)
    return done.returncode, done.stdout + done.stderr


def refusal_of_serve(daemon):
    daemon.spawn()
    wait_for(lambda: daemon.process.poll() is not None or "listening" in daemon.log, "its start")
    assert "listening" not in daemon.log
    daemon.await_failure()
    return daemon.log


@pytest.mark.parametrize("setting, make", UNSAFE)
def test_serve_doctor_and_restore_refuse_alike(new_daemon, backup, tmp_path, setting, make):
    path, reason = make(tmp_path)
    daemon, before = daemon_with(new_daemon, setting, path), describe(tmp_path)
    assert reason in refusal_of_serve(daemon) and setting in daemon.log
    for arguments in ["doctor"], ["restore", backup]:
        status, said = command(daemon, *arguments)
        assert status == 1 and reason in said
    after = describe(tmp_path)
    after.pop(path / "lock", None)
    assert after == before


def test_another_programs_files_are_not_taken_for_old_workspaces(new_daemon, backup, tmp_path):
    path, reason = holding("0" * 32)(tmp_path)
    daemon = daemon_with(new_daemon, "workspace_dir", path)
    assert reason in refusal_of_serve(daemon)
    assert "not in the backup" in command(daemon, "restore", backup)[1]
    assert (path / ("0" * 32)).exists() and path.stat().st_uid == 0


@pytest.mark.parametrize("make", WAYS)
def test_templates_and_backups_lie_where_nobody_else_decides(new_daemon, backup, tmp_path, make):
    path, reason = make(tmp_path)
    daemon = daemon_with(new_daemon, "template_dir", path)
    assert reason in refusal_of_serve(daemon)
    assert reason in command(daemon, "doctor")[1]
    assert (
        reason
        in run_alcove("template", "list", "--config", daemon.directory / "command.conf").stderr
    )
    source = ["--state-dir", backup.parent / "state"]
    assert reason in run_alcove("backup", path / "new", *source).stderr
    assert not (path / "new").exists()
    shutil.copytree(backup, path / "old")
    assert reason in command(new_daemon(start=False), "restore", path / "old")[1]


def test_a_strangers_template_dir_is_refused_before_anything_is_made(new_daemon, tmp_path):
    """In a sticky folder its owner could put a link in its place, once the way has been checked."""
    path = folder(folder(tmp_path / "sticky", 0o1777) / "a", 0o755, STRANGER)
    daemon = daemon_with(new_daemon, "template_dir", path)
    reason = f"template_dir: {path} must belong to root"
    assert reason in refusal_of_serve(daemon)
    assert not (daemon.state_dir / "lock").exists()
    assert reason in command(daemon, "doctor")[1]


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_new_volume_behind_roots_link_in_a_sticky_folder_is_taken(new_daemon, tmp_path, setting):
    volume = folder(tmp_path / "volume")
    folder(volume / "lost+found")
    link = folder(tmp_path / "sticky", 0o1777) / "link"
    link.symlink_to("../volume")
    daemon = daemon_with(new_daemon, setting, link).start()
    assert Conversation(daemon.new_workspace()).sh("echo ok") == "ok\n"
    facts = volume.stat()
    assert setting == "state_dir" or (facts.st_uid, facts.st_mode & 0o777) == (SERVER, 0o700)
    daemon.restart()


def test_workspaces_open_where_they_were_left_or_were_moved_to(new_daemon, tmp_path):
    daemon = daemon_with(new_daemon, "workspace_dir", tmp_path / "old").start()
    daemon.stop()
    (tmp_path / "old").chmod(0o777)
    (tmp_path / "old/notes.txt").touch()
    daemon.start().stop()
    assert (tmp_path / "old").stat().st_mode & 0o777 == 0o700
    (tmp_path / "old/owner").rename(folder(tmp_path / "new") / "owner")
    daemon.config = daemon.config.replace("/old", "/new")
    daemon.start()


def test_whoever_runs_sudo_may_keep_the_state_in_their_own_folder(
    new_daemon, tmp_path, monkeypatch
):
    daemon = daemon_with(new_daemon, "state_dir", folder(tmp_path / "home", 0o775, STRANGER) / "s")
    assert "belongs to the user id" in refusal_of_serve(daemon)
    for name in "SUDO_UID", "SUDO_GID":
        monkeypatch.setenv(name, str(STRANGER))
    daemon.start()
