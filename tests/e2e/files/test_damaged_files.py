"""A stored file that is damaged is never passed on as good."""

import contextlib
import http.client
import os
import shutil
import sqlite3

import pytest
from support import Conversation, notices, output, run_alcove, sandbox_state, wait_for
from support.damage import file_with, flip
from support.sandbox_state import MB, await_state
from support.skills.bundles import add_skill, skill_md
from support.skills.installs import Config

DAMAGES = {
    "flipped": lambda path: flip(path, -1),
    "cut short": lambda path: os.truncate(path, path.stat().st_size - 1),
    "emptied": lambda path: os.truncate(path, 0),
    "lengthened": lambda path: os.truncate(path, path.stat().st_size + 1),
    "missing": lambda path: path.rename(path.with_suffix(".gone")),
}
PERSISTENT = {"enabled": True, "idle_s": 0.05}


@pytest.fixture
def daemon(new_daemon):
    return new_daemon("pool_size = 0")


@pytest.fixture
def blobs(daemon):
    return daemon.state_dir / "data/blobs"


@pytest.fixture
def archives(daemon):
    return daemon.state_dir / "data/workspaces"


@contextlib.contextmanager
def damaged(path, damage):
    whole = path.read_bytes()
    damage(path)
    yield
    with contextlib.suppress(FileNotFoundError):
        path.with_suffix(".gone").rename(path)
    path.write_bytes(whole)


def test_a_small_download_that_is_damaged_gets_an_error(daemon, workspace, blobs):
    chat = Conversation(workspace)
    attached = os.urandom(MB)
    chat.put("attachments/a", data=attached)
    (artifact,) = chat.run("echo an artifact >outputs/a; echo published >b")["artifacts"]
    link = chat.post("links", {"path": "b"})["url"]
    add_skill(workspace, {"SKILL.md": skill_md("notes"), "z.txt": "of the skill"})
    for client, url, data in [
        (chat, "attachments/a", attached),
        (chat, artifact["url"], b"an artifact\n"),
        (chat.using(None), link, b"published\n"),
        (workspace, "skills/notes/files/z.txt", b"of the skill"),
    ]:
        path = file_with(blobs, data)
        for damage in DAMAGES.values():
            with damaged(path, damage):
                assert client.get(url, expect="storage_damaged").status == 502
            assert client.get(url).body == data
        assert f"{path.name} is damaged" in daemon.log


def test_a_large_download_breaks_off_before_its_first_damaged_byte(workspace, blobs):
    chat, data = Conversation(workspace), os.urandom(5 * MB + 1)
    chat.put("attachments/a", data=data)
    (path,) = blobs.iterdir()
    for at in MB, 3 * MB + 12345, 5 * MB:
        with damaged(path, lambda path: flip(path, at)):
            with pytest.raises(http.client.IncompleteRead) as broken:
                chat.get("attachments/a")
        assert len(broken.value.partial) <= at and data.startswith(broken.value.partial)
    with damaged(path, DAMAGES["cut short"]):
        chat.get("attachments/a", expect="storage_damaged")
    assert chat.get("attachments/a").body == data


@pytest.mark.parametrize("size", [0, 1, MB // 4 - 1, MB // 4, MB // 4 + 1, MB, MB + 1])
def test_a_whole_file_comes_back_whatever_its_size(shared_daemon, size):
    chat, data = Conversation(shared_daemon.new_workspace()), os.urandom(size)
    chat.put("attachments/a", data=(data[at : at + 9973] for at in range(0, size, 9973)))
    assert chat.get("attachments/a").body == data


def test_a_damaged_attachment_stays_out_of_the_sandbox(workspace, blobs):
    chat = Conversation(workspace)
    chat.put("attachments/a", data=bytes(2 * MB))
    with damaged(*blobs.iterdir(), DAMAGES["flipped"]):
        run = chat.run("test ! -e uploads/a")
    assert (output(run), notices(run)) == ("", ["attachment_missing"])
    assert "damaged" in run["notices"][0]["detail"]
    assert chat.sh("wc -c <uploads/a") == f"{2 * MB}\n"


def test_a_damaged_skill_is_not_installed(workspace, blobs):
    config = Config(workspace)
    config.add("notes", {"z.txt": "1000.00"})
    path = file_with(blobs, b"1000.00")
    with damaged(path, lambda path: flip(path, path.read_bytes().index(b"1000.00"))):
        assert config.attempt("notes")["status"] == "failed"
    config.install("notes")
    assert config.conversation().sh("cat skills/notes/z.txt") == "1000.00"


def test_a_saved_workspace_with_a_flipped_bit_is_not_restored(workspace, archives):
    chat = Config(workspace, persistent_workspace=PERSISTENT).conversation()
    chat.sh(f"{sandbox_state.write(2, 'a')}; echo 1000.00 >m; {sandbox_state.write(2, 'z')}")
    await_state(chat, "none")
    path = file_with(archives, b"1000.00")
    with damaged(path, lambda path: flip(path, path.read_bytes().index(b"1000.00"))):
        assert "damaged" in chat.run("cat m", expect="workspace_unavailable")["detail"]
    assert chat.sh("cat m") == "1000.00\n"


def test_a_damaged_copy_is_made_again_before_the_disk_is_deleted(workspace, archives):
    config = Config(workspace, persistent_workspace={"enabled": True, "on_idle": "pause"})
    chat = config.conversation()
    chat.sh("head -c 4M /dev/zero | tr '\\0' 1 >file")
    chat.post("pause")
    flip(*wait_for(lambda: list(archives.iterdir()), "the copy"), 3 * MB)
    chat.post("stop")
    config.api.patch("", {"persistent_workspace": PERSISTENT | {"on_idle": "destroy"}})
    chat.sh("true")
    await_state(chat, "none")
    assert chat.sh("tr -d 1 <file") == ""


@pytest.mark.parametrize("damage", ["flipped", "cut short", "lengthened"])
def test_a_backup_names_a_damaged_file_and_leaves_it_out(
    daemon, workspace, blobs, tmp_path, damage
):
    def alcove(command):
        return run_alcove(command, tmp_path / "backup", "--state-dir", daemon.state_dir)

    chat = Conversation(workspace)
    chat.put("attachments/bad", data=bytes(2 * MB))
    (bad,) = blobs.iterdir()
    chat.put("attachments/good", data=b"good")
    DAMAGES[damage](bad)
    done = alcove("backup")
    assert done.returncode == 3 and f"{bad.name} is damaged" in done.stderr
    assert [path.read_bytes() for path in tmp_path.glob("backup/blobs/*")] == [b"good"]

    daemon.stop()
    shutil.rmtree(daemon.state_dir)
    assert alcove("restore").returncode == 0
    daemon.start()
    chat.get("attachments/bad", expect="storage_damaged")
    assert chat.get("attachments/good").body == b"good"
    flip(*blobs.iterdir(), 0)
    chat.get("attachments/good", expect="storage_damaged")


def test_checksums_go_with_their_files(daemon, workspace):
    def count():
        with contextlib.closing(sqlite3.connect(daemon.state_dir / "data/alcove.db")) as db:
            return db.execute("SELECT count(*) FROM checksums").fetchone()[0]

    chat = Conversation(workspace)
    for _ in range(2):  # the second of each replaces the first, or is the same and is dropped
        chat.put("attachments/a", data=b"a")
        add_skill(workspace, {"SKILL.md": skill_md("notes")})
    wait_for(lambda: count() == 2, "the replaced file's checksums to go")
    workspace.delete()
    wait_for(lambda: count() == 0, "all checksums to go")
