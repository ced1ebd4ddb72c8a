"""`alcove backup` and `alcove restore` with a store."""

from objectstore import (
    PIECE,
    QUICK,
    Belongings,
    alcove,
    attach,
    has,
    local_files,
    succeeds,
    twin_of,
)
from support import Conversation, wait_for


def test_a_backup_is_whole_without_the_bucket(daemon, new_daemon, bucket, tmp_path):
    belongings = Belongings(daemon)
    chat = Conversation(belongings.workspace)
    files = {"large": attach(chat, "large", PIECE + 1), "empty": attach(chat, "empty", 0)}
    assert "missing" not in succeeds(alcove(daemon, "backup", tmp_path / "backup"))
    belongings.delete(daemon)
    wait_for(lambda: not bucket.pieces(), "the removals")

    twin = twin_of(daemon, new_daemon(QUICK, start=False))
    succeeds(alcove(twin, "restore", tmp_path / "backup"))
    belongings.check(twin.start())
    chat = Conversation(twin.admin.within(chat.workspace), chat.id)
    assert all(has(chat, f"attachments/{name}", data) for name, data in files.items())


def test_a_restored_daemon_and_its_original_share_no_object(daemon, new_daemon, bucket, tmp_path):
    belongings = Belongings(daemon)
    wait_for(lambda: len(bucket.pieces()) == Belongings.COUNT, "earlier copies to go")
    originals = bucket.pieces()
    succeeds(alcove(daemon, "backup", tmp_path / "backup"))
    twin = twin_of(daemon, new_daemon(daemon.config, start=False))
    succeeds(alcove(twin, "restore", tmp_path / "backup"))
    twin.start()
    wait_for(lambda: "has been left" in twin.log and not local_files(twin), "the uploads")
    belongings.check(twin)

    belongings.delete(twin)
    wait_for(lambda: bucket.pieces() == originals, "the twin's removals")
    belongings.check(daemon)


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
