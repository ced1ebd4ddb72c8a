"""`alcove backup` and `alcove restore` with a store."""

from objectstore import (
    PIECE,
    QUICK,
    StoredFiles,
    alcove,
    attach,
    has,
    local_files,
    prepare_copy,
    succeeds,
)
from support import Conversation, wait_for


def test_a_backup_is_whole_without_the_bucket(daemon, new_daemon, bucket, tmp_path):
    stored_files = StoredFiles(daemon)
    chat = Conversation(stored_files.workspace)
    files = {"large": attach(chat, "large", PIECE + 1), "empty": attach(chat, "empty", 0)}
    assert "missing" not in succeeds(alcove(daemon, "backup", tmp_path / "backup"))
    stored_files.delete(daemon)
    wait_for(lambda: not bucket.pieces(), "the removals")

    duplicate = prepare_copy(daemon, new_daemon(QUICK, start=False))
    succeeds(alcove(duplicate, "restore", tmp_path / "backup"))
    stored_files.check(duplicate.start())
    chat = Conversation(duplicate.admin.within(chat.workspace), chat.id)
    assert all(has(chat, f"attachments/{name}", data) for name, data in files.items())


def test_a_restored_daemon_and_its_original_share_no_object(daemon, new_daemon, bucket, tmp_path):
    stored_files = StoredFiles(daemon)
    wait_for(lambda: len(bucket.pieces()) == StoredFiles.COUNT, "earlier copies to go")
    originals = bucket.pieces()
    succeeds(alcove(daemon, "backup", tmp_path / "backup"))
    duplicate = prepare_copy(daemon, new_daemon(daemon.config, start=False))
    succeeds(alcove(duplicate, "restore", tmp_path / "backup"))
    duplicate.start()
    wait_for(lambda: "has been left" in duplicate.log and not local_files(duplicate), "the uploads")
    stored_files.check(duplicate)

    stored_files.delete(duplicate)
    wait_for(lambda: bucket.pieces() == originals, "the duplicate's removals")
    stored_files.check(daemon)


def test_a_backup_fails_without_the_store_and_names_what_is_damaged(
    daemon, workspace, relay, bucket, tmp_path
):
    attach(Conversation(workspace), size=PIECE + 1)
    relay.fail(503)
    failed = alcove(daemon, "backup", tmp_path / "backup")
    assert failed.returncode == 1 and "object store is unavailable" in failed.stderr
    assert not (tmp_path / "backup").exists()

    relay.mend()
    key = bucket.pieces()[1]
    bucket.write(key, bytes([bucket.read(key)[0] ^ 1]))
    done = alcove(daemon, "backup", tmp_path / "backup")
    assert done.returncode == 3 and "lacks 1 of the files" in done.stderr
    assert "Already missing" in done.stdout and f"{key} is damaged" in done.stderr
    assert not list((tmp_path / "backup" / "blobs").iterdir())
