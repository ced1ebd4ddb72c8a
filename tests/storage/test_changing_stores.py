"""Turning the store on and off, changing it, and sharing it."""

import os
import subprocess

import pytest
from objectstore import PIECE, QUICK, StoredFiles, attach, has, local_files, prepare_copy
from support import Conversation, wait_for
from support.damage import flip
from support.sandbox_state import MB
from support.volume import small_volume


def reconfigure(daemon, storage):
    daemon.config = QUICK + storage
    daemon.restart()


def await_log(daemon, text):
    wait_for(lambda: text in daemon.log, f"{text!r} in the log")


def refused(daemon, storage):
    daemon.stop()
    daemon.config = QUICK + storage
    daemon.spawn()
    daemon.await_failure()
    return daemon.log


def folders(bucket):
    return {key.split("/")[1] for key in bucket.objects()}


def test_files_follow_the_configuration_there_and_back(new_daemon, relay, new_bucket):
    first, second = new_bucket(), new_bucket()
    daemon = new_daemon(QUICK)
    stored_files = StoredFiles(daemon)
    wait_for(lambda: len(local_files(daemon)) == StoredFiles.COUNT, "earlier copies to go")

    relay.fail(503)
    reconfigure(daemon, relay.config(first))
    assert has(stored_files.chat, "attachments/file", stored_files.attachment)
    relay.mend()
    await_log(daemon, ", which is all")
    assert not local_files(daemon) and len(first.pieces()) == StoredFiles.COUNT
    stored_files.check(daemon)

    for storage in ("", relay.config(second)):
        log = refused(daemon, storage)
        assert f"{relay.url}/{first.name}/alcove/" in log and "[storage.previous]" in log

    reconfigure(daemon, relay.config(second) + relay.config(first, "storage.previous"))
    await_log(daemon, "has been left")
    assert not first.objects()
    reconfigure(daemon, relay.config(second, prefix="other"))
    await_log(daemon, "has been left")
    assert all(key.startswith("other/") for key in second.objects())
    stored_files.check(daemon)

    reconfigure(daemon, relay.config(second, "storage.previous"))
    await_log(daemon, "has been left")
    assert not second.objects() and len(local_files(daemon)) == StoredFiles.COUNT
    reconfigure(daemon, "")
    stored_files.check(daemon)


def test_a_store_under_a_new_name_is_recognised(daemon, workspace, new_relay, bucket):
    chat = Conversation(workspace)
    data = attach(chat)
    before = bucket.pieces()
    reconfigure(daemon, new_relay("allowed.test").config(bucket))
    assert has(chat, "attachments/file", data) and bucket.pieces() == before
    chat.delete()
    wait_for(lambda: not bucket.pieces(), "the removal")


@pytest.mark.parametrize("event", ["deletion", "crash"])
def test_a_move_survives(new_daemon, relay, bucket, event):
    daemon = new_daemon(QUICK)
    chat = Conversation(daemon.new_workspace())
    data = attach(chat, size=PIECE + 1)
    stall = relay.fail("stall", r"PUT .*\.1$")
    reconfigure(daemon, relay.config(bucket, timeout_s=2))
    wait_for(lambda: stall.hits, "the second piece")
    if event == "crash":
        daemon.kill()
        relay.mend()
        daemon.start()
    else:
        chat.delete()
        relay.mend()
    await_log(daemon, ", which is all")
    wait_for(lambda: len(bucket.pieces()) == (2 if event == "crash" else 0), "leftovers to go")
    assert not local_files(daemon)
    assert event != "crash" or has(chat, "attachments/file", data)


def test_what_is_damaged_or_finds_no_room_stays_in_the_bucket(new_daemon, relay, bucket):
    top = f"{QUICK}capacity.reserve_mb = 8\n"
    daemon = new_daemon(top + relay.config(bucket), start=False)
    with small_volume(daemon, 24):
        chat = Conversation(daemon.start().new_workspace())
        attach(chat, "damaged")
        bucket.write(bucket.pieces()[0], bytes(1000))
        files = {"large": attach(chat, "large", 20 * MB), "small": attach(chat, "small")}
        daemon.config = top + relay.config(bucket, "storage.previous")
        await_log(daemon.restart(), "1, with more to come")
        wait_for(lambda: len(bucket.pieces()) == 4, "the small one to leave")
        assert len(local_files(daemon)) == 1
        assert all(has(chat, f"attachments/{name}", data) for name, data in files.items())
        chat.get("attachments/damaged", expect="storage_damaged")


def test_a_damaged_file_is_never_uploaded(new_daemon, relay, bucket):
    daemon = new_daemon(QUICK)
    chat = Conversation(daemon.new_workspace())
    attach(chat, "damaged", PIECE + MB)
    (path,) = local_files(daemon)
    flip(path, -1)
    whole = attach(chat, "whole")
    reconfigure(daemon, relay.config(bucket))
    await_log(daemon, "1, with more to come")
    wait_for(lambda: len(bucket.pieces()) == 1, "the first piece of the damaged one to go")
    assert local_files(daemon) == [path] and has(chat, "attachments/whole", whole)


def test_a_file_keeps_its_checksums_on_its_way_through_a_bucket(daemon, workspace, relay, bucket):
    chat = Conversation(workspace)
    data = attach(chat)
    reconfigure(daemon, relay.config(bucket, "storage.previous"))
    await_log(daemon, "has been left")
    assert has(chat, "attachments/file", data)
    flip(*local_files(daemon), 0)
    chat.get("attachments/file", expect="storage_damaged")


def test_an_object_takes_the_place_of_its_damaged_file(daemon, workspace, relay, bucket):
    chat = Conversation(workspace)
    data = attach(chat, size=2 * MB)
    (key,) = bucket.pieces()
    daemon.stop()
    path = daemon.state_dir / "data/blobs" / key.split("/")[-1].split("-")[0]
    path.write_bytes(data)  # as a crash during a move leaves it
    os.chown(path, path.parent.stat().st_uid, -1)
    flip(path, -1)
    daemon.config = QUICK + relay.config(bucket, "storage.previous")
    await_log(daemon.start(), "has been left")
    assert has(chat, "attachments/file", data)


def test_two_daemons_share_a_bucket(daemon, new_daemon, relay, bucket):
    other = new_daemon(QUICK + relay.config(bucket))
    ours, theirs = Conversation(daemon.new_workspace()), Conversation(other.new_workspace())
    attach(ours)
    data = attach(theirs)
    daemon.kill()
    daemon.start()
    ours.delete()
    wait_for(lambda: len(bucket.pieces()) == 1, "our removal")
    assert has(theirs, "attachments/file", data) and len(folders(bucket)) == 2


def test_a_copied_state_directory_deletes_nothing_of_the_originals(
    daemon, new_daemon, relay, bucket
):
    stored_files = StoredFiles(daemon)
    wait_for(lambda: len(bucket.pieces()) == StoredFiles.COUNT, "earlier copies to go")
    daemon.stop()
    originals = bucket.objects()
    duplicate = prepare_copy(daemon, new_daemon(daemon.config, start=False))
    subprocess.run(["cp", "-a", daemon.state_dir, duplicate.state_dir], check=True)

    await_log(duplicate.start(), "has been left")
    assert "the database is a copy" in duplicate.log
    stored_files.check(duplicate)
    stored_files.delete(duplicate)
    wait_for(lambda: len(bucket.pieces()) == StoredFiles.COUNT, "the duplicate's removals")
    assert originals.items() <= bucket.objects().items()
    stored_files.check(daemon.start())


def test_a_clone_of_the_whole_disk_deletes_nothing_of_the_originals(daemon, relay, bucket):
    """The same file has the one database and then the other, as on a disk and its snapshot."""
    database = daemon.state_dir / "data" / "alcove.db"
    chat = Conversation(daemon.new_workspace())
    data = attach(chat)
    daemon.stop()
    clone = database.read_bytes()
    (mark,) = (key for key in bucket.objects() if key.endswith("/mark"))
    earlier = bucket.read(mark)
    wait_for(lambda: daemon.restart() and bucket.read(mark) != earlier, "the mark to be renewed")
    daemon.stop()
    original, objects = database.read_bytes(), bucket.objects()

    database.write_bytes(clone)
    relay.fail(503)
    daemon.start()
    chat.delete()
    relay.mend()
    await_log(daemon, "has been left")
    assert "another copy of the state" in daemon.log
    assert objects.items() <= bucket.objects().items()

    daemon.stop()
    database.write_bytes(original)
    assert daemon.start() and has(chat, "attachments/file", data)
    chat.delete()
    wait_for(lambda: not bucket.pieces(), "the original's removal")
