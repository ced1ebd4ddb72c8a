"""With a store that is down, slow, or wrong."""

import concurrent.futures
import contextlib
import http.client
import time

import pytest
from objectstore import PIECE, QUICK, SECRET_KEY, attach, has, local_files, persistent
from support import Conversation, notices, output, sandbox_state, wait_for
from support.sandbox_state import await_state, state


def when_back(call):
    """Repeats a call until the daemon has noticed that the store is back."""
    return wait_for(lambda: (reply := call(expect=...)).status < 300 and reply, "the store")


def damage(bucket, key, how):
    data = bucket.read(key)
    if how == "missing":
        return bucket.delete(key)
    changed = {"flipped": data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "short": data[:-1]}
    bucket.write(key, changed.get(how, data + b"\0"))


@pytest.fixture
def impatient(new_daemon, relay, bucket):
    """A daemon whose store may be silent for a second."""
    return new_daemon(QUICK + relay.config(bucket, timeout_s=1))


def test_a_passing_fault_is_not_noticed(workspace, relay, bucket):
    chat = Conversation(workspace)
    for kind in (500, 503, 429, "drop", "cut", "flip", "short", "pretend"):
        faults = [relay.fail(kind, "GET .*/blobs/", times=2)]
        if kind != "short":
            faults.append(relay.fail(kind, "PUT .*/blobs/", times=1))
        assert has(chat, f"attachments/{kind}", attach(chat, kind, 1_500_000)), kind
        assert [fault.hits for fault in faults] == [fault.times for fault in faults], kind
    assert len(bucket.pieces()) == 8


def test_a_stall_is_tried_again_and_repeats_only_its_piece(new_daemon, relay, bucket):
    chat = Conversation(new_daemon(QUICK + relay.config(bucket, timeout_s=2)).new_workspace())
    faults = relay.fail("stall", r"PUT .*\.1$", times=1), relay.fail("hang", r"GET .*\.1$", times=1)
    assert has(chat, "attachments/file", attach(chat, size=PIECE + 1000))
    assert [fault.hits for fault in faults] == [1, 1]
    assert (relay.count(r"\.0$"), relay.count(r"\.1$")) == (2, 4)


def test_an_etag_that_proves_nothing_has_the_piece_read_back(workspace, relay):
    chat = Conversation(workspace)
    attach(chat)
    assert relay.count("GET .*/blobs/") == 0
    relay.fail("opaque")
    data = attach(chat)
    assert relay.count("GET .*/blobs/") == 1
    assert has(chat, "attachments/file", data)


@pytest.mark.parametrize("kind, pieces", [(503, 3), ("flip", 1), ("pretend", 1)])
def test_an_upload_that_is_not_stored_is_refused_and_leaves_nothing(
    impatient, relay, bucket, kind, pieces
):
    chat = Conversation(impatient.new_workspace())
    data = attach(chat)
    before = bucket.pieces()
    fault = relay.fail(kind, r"PUT .*\.1$")
    refused = chat.put(
        "attachments/file", data=bytes(pieces * PIECE + 9), expect="storage_unavailable"
    )
    assert (refused.status, fault.hits) == (503, 4)
    assert has(chat, "attachments/file", data)
    wait_for(lambda: bucket.pieces() == before, "the first piece to go")


def test_an_upload_that_its_caller_or_a_crash_cut_off_leaves_nothing(impatient, bucket):
    chat = Conversation(impatient.new_workspace())
    for crash in (False, True):
        headers = {"Content-Length": 3 * PIECE}
        with chat.begin("PUT", "attachments/big", headers, bytes(PIECE + 100_000)):
            wait_for(bucket.pieces, "the first piece")
            if crash:
                impatient.kill()
                impatient.start()
        wait_for(lambda: not bucket.pieces(), "it to go")


def test_a_damaged_file_is_never_delivered(daemon, workspace, bucket):
    chat = Conversation(workspace)
    data = attach(chat)
    (key,) = bucket.pieces()
    for how in ("flipped", "short", "long", "missing"):
        damage(bucket, key, how)
        assert chat.get("attachments/file", expect="storage_damaged").status == 502, how
        assert notices(chat.run("test ! -e uploads/file && echo absent")) == ["attachment_missing"]
        bucket.write(key, data)
    assert f"{key} is damaged" in daemon.log and f"{key} is missing" in daemon.log
    assert has(chat, "attachments/file", data)
    assert chat.sh("wc -c <uploads/file") == "1000\n"


def test_a_download_breaks_off_before_a_damaged_piece(workspace, bucket):
    chat = Conversation(workspace)
    data = attach(chat, size=PIECE + 1000)
    damage(bucket, bucket.pieces()[1], "flipped")
    with pytest.raises(http.client.IncompleteRead) as broken:
        chat.get("attachments/file")
    assert data[:PIECE].startswith(broken.value.partial)
    assert chat.sh("find /workspace -type f") == ""


def test_a_damaged_workspace_is_never_restored(workspace, bucket):
    chat = persistent(workspace)
    digest = chat.sh("head -c 9M /dev/urandom | tee big | md5sum")
    await_state(chat, "none")
    key = bucket.pieces("workspaces")[-1]
    whole = bucket.read(key)
    for damaged in (bytes([whole[0] ^ 1]) + whole[1:], whole[:-512]):
        bucket.write(key, damaged)
        assert "damaged" in chat.run("true", expect="workspace_unavailable")["detail"]
        assert state(chat) == "none"
    bucket.write(key, whole)
    assert chat.sh("md5sum <big") == digest


@pytest.mark.parametrize("kind", [503, "stall"])
def test_an_outage_loses_nothing_and_is_made_up_for(impatient, relay, bucket, kind):
    workspace = impatient.new_workspace()
    saved, unsaved, doomed = persistent(workspace), persistent(workspace), Conversation(workspace)
    saved.sh("echo saved >file")
    await_state(saved, "none")
    attach(doomed)
    (doomed_key,) = bucket.pieces("blobs")

    relay.fail(kind)
    plain = Conversation(workspace)
    refused = plain.put("attachments/new", data=b"x", expect="storage_unavailable")
    assert refused.status == 503 and relay.url.partition("//")[2] not in refused["detail"]
    doomed.get("attachments/file", expect="storage_unavailable")
    saved.run("true", expect="workspace_unavailable")
    doomed.delete()
    unsaved.sh("echo unsaved >file")
    wait_for(lambda: "save the persistent workspace" in impatient.log, "a save to fail")
    assert state(unsaved) != "none"
    run = plain.run("echo made >outputs/made")
    assert not notices(run) and plain.get(run["artifacts"][0]["url"]).body == b"made\n"

    impatient.restart()
    impatient.admin.get("/readyz")
    assert unsaved.sh("cat file") == "unsaved\n"
    assert doomed_key in bucket.pieces() and len(local_files(impatient)) == 1

    relay.mend()
    await_state(unsaved, "none")
    assert (saved.sh("cat file"), unsaved.sh("cat file")) == ("saved\n", "unsaved\n")
    wait_for(lambda: doomed_key not in bucket.pieces(), "the removal")
    wait_for(lambda: not local_files(impatient), "the artifact to be moved")
    assert plain.get(run["artifacts"][0]["url"]).body == b"made\n"


def test_an_artifact_that_waited_follows_without_a_restart(daemon, workspace, relay, bucket):
    relay.fail(500, "PUT")
    chat = Conversation(workspace)
    run = chat.run("for n in 1 2 3; do echo $n >outputs/$n; done")
    assert len(run["artifacts"]) == len(local_files(daemon)) == 3
    relay.mend()
    wait_for(lambda: not local_files(daemon), "them to be moved")
    assert [chat.get(item["url"]).body for item in run["artifacts"]] == [b"1\n", b"2\n", b"3\n"]


def test_once_it_is_known_to_be_down_nobody_waits_for_it(impatient, relay):
    chat = Conversation(impatient.new_workspace())
    data = attach(chat)
    relay.fail("stall")
    chat.get("attachments/file", expect="storage_unavailable")
    assert relay.count("GET .*/blobs/") == 2
    for _ in range(20):
        chat.get("attachments/file", expect="storage_unavailable")
        chat.put("attachments/other", data=b"x", expect="storage_unavailable")
    assert relay.count("/blobs/") == 3

    relay.mend()
    assert when_back(lambda **options: chat.get("attachments/file", **options)).body == data
    assert impatient.log.count("is down") == impatient.log.count("is back") == 1


def test_requests_that_hang_hold_up_nothing_else(new_daemon, relay, bucket):
    daemon = new_daemon(QUICK + relay.config(bucket, timeout_s=600))
    workspace = daemon.new_workspace()
    reader, doomed, other = (Conversation(workspace) for _ in range(3))
    attach(reader), attach(doomed)
    workspace.put("configs/brief", {"name": "brief", "ttl_s": 0.05, "idle_reclaim_s": 0.1})
    other.put("", {"config": "brief"})
    relay.fail("stall", "/blobs/|/workspaces/")

    with concurrent.futures.ThreadPoolExecutor() as pool, contextlib.ExitStack() as last:
        last.callback(relay.mend)
        waiting = [
            pool.submit(reader.get, "attachments/file", expect=...),
            pool.submit(reader.put, "attachments/new", data=b"x", expect=...),
        ]
        # More than the scheduler has tasks.
        for _ in range(9):
            persistent(workspace).sh("echo kept >file")
        doomed.delete()
        for request, count in {"GET .*/blobs/": 1, "DELETE ": 1, "/workspaces/": 9}.items():
            wait_for(lambda: relay.count(request) == count, request)

        assert output(other.run("echo served")) == "served\n"
        await_state(other, "stopped")
        disks = sandbox_state.disks(daemon)
        other.delete()
        wait_for(lambda: sandbox_state.disks(daemon) < disks, "its disk to go")
        assert not any(call.done() for call in waiting)
        daemon.stop()


def test_a_name_that_is_never_resolved_is_a_time_out(new_daemon, relay, bucket):
    daemon = new_daemon(QUICK + relay.config(bucket, url="http://store.slow.test", timeout_s=1))
    began = time.monotonic()
    chat = Conversation(daemon.new_workspace())
    assert "in time" in chat.put("attachments/a", data=b"x", expect="storage_unavailable")["detail"]
    assert time.monotonic() - began < 20, "it waited for the resolver's own time-out"


def test_one_object_that_cannot_be_removed_holds_up_no_other(workspace, relay, bucket):
    first, second = Conversation(workspace), Conversation(workspace)
    attach(first)
    (stuck,) = bucket.pieces()
    attach(second)
    relay.fail(403, f"DELETE .*{stuck}")
    first.delete(), second.delete()
    wait_for(lambda: bucket.pieces() == [stuck], "the other's removal")
    relay.mend()
    wait_for(lambda: not bucket.pieces(), "its removal")


@pytest.mark.parametrize(
    "wrong, cause",
    [
        ({"secret_key": SECRET_KEY + "x"}, "403 SignatureDoesNotMatch"),
        ({"access_key": "NOBODY"}, "403 InvalidAccessKeyId"),
        ({"bucket": "no-such-bucket"}, "it answered 40"),
    ],
    ids=["secret_key", "access_key", "bucket"],
)
def test_a_wrong_setting_is_named_and_not_tried_again(new_daemon, relay, bucket, wrong, cause):
    chat = Conversation(new_daemon(QUICK + relay.config(bucket, **wrong)).new_workspace())
    detail = chat.put("attachments/file", data=b"x", expect="storage_unavailable")["detail"]
    assert cause in detail and "[storage]" in detail and SECRET_KEY not in detail
    assert relay.count("PUT .*/blobs/") == 1


def test_a_redirect_is_not_followed_and_the_stores_words_are_not_repeated(daemon, workspace, relay):
    relay.fail(307)
    refused = Conversation(workspace).put("attachments/a", data=b"x", expect="storage_unavailable")
    assert "307 Staged" in refused["detail"]
    assert "Credential" not in refused["detail"] + daemon.log
