"""With a store that works."""

import concurrent.futures
import contextlib
import hashlib
import os
import shutil
import socket
import sqlite3
import subprocess

import pytest
from objectstore import PIECE, QUICK, StoredFiles, attach, has, local_files, persistent
from support import Conversation, host, wait_for
from support.sandbox_state import MB, await_state, state
from support.skills.bundles import skill_md, zip_of
from support.skills.installs import Config, said, says
from support.volume import small_volume


def test_each_kind_of_file_is_in_the_bucket_and_leaves_it_when_deleted(daemon, bucket):
    bucket.write("alcove/somebody-elses", b"stays")
    stored_files = StoredFiles(daemon)
    wait_for(lambda: len(bucket.pieces()) == StoredFiles.COUNT + 1, "earlier copies to go")
    assert not local_files(daemon)

    daemon.kill()
    stored_files.check(daemon.start())
    stored_files.delete(daemon)
    wait_for(lambda: bucket.pieces() == ["alcove/somebody-elses"], "the removals")


def test_sizes_around_a_pieces_come_back_whole(workspace, bucket):
    chat = Conversation(workspace)
    sizes = (0, 1, PIECE - 1, PIECE, PIECE + 1, 2 * PIECE)
    files = {f"f{size}": attach(chat, f"f{size}", size) for size in sizes}
    assert len(bucket.pieces()) == 8
    for name, data in files.items():
        assert has(chat, f"attachments/{name}", data)
        assert chat.sh(f"sha256sum uploads/{name}").startswith(hashlib.sha256(data).hexdigest())


def test_a_skill_is_installed_from_the_store_and_its_files_are_read_in_place(workspace, relay):
    config = Config(workspace)
    config.install("weather", says("sunny"))
    assert said(config.conversation(), "weather") == "sunny"

    files = {"big/SKILL.md": skill_md("big"), "big/a": bytes(2 * PIECE), "big/z": "the last"}
    workspace.post("skills", data=zip_of(files, 0), headers={"Content-Type": "application/zip"})
    assert workspace.get("skills/big/files/z").body == b"the last"
    assert (relay.count(r"GET .*\.1$"), relay.count(r"GET .*\.2$")) == (0, 1)


def test_memory_does_not_grow_with_a_files_size(daemon, workspace):
    def peak():
        status = host.parse_status(host.read(f"/proc/{daemon.process.pid}/status"))
        return int(status["VmHWM"].split()[0]) << 10

    def carry(megabytes):
        chat = persistent(workspace)
        digest = chat.sh(f"head -c {megabytes}M /dev/urandom | tee big | md5sum")
        wait_for(lambda: state(chat) == "none", "the save", timeout_s=180)
        assert chat.sh("md5sum <big") == digest

    carry(10)
    before = peak()
    carry(128)
    assert peak() - before < 64 * MB


@contextlib.contextmanager
def slow_download(chat, path):
    """Gives the reply, of which little has been taken."""
    with chat.begin("GET", path, {}, None) as connection:
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        yield connection.getresponse()


def test_a_download_outlasts_its_files_deletion(workspace, bucket):
    chat = Conversation(workspace)
    data = attach(chat, "big", 3 * PIECE)
    attach(chat, "small")
    with slow_download(chat, "attachments/big") as download:
        chat.delete()
        wait_for(lambda: len(bucket.pieces()) == 3, "the other's removal")
        assert hashlib.md5(download.read()).digest() == hashlib.md5(data).digest()
    wait_for(lambda: not bucket.pieces(), "its removal")


def test_transfers_past_the_buffers_are_refused_but_workspaces_are_saved(new_daemon, relay, bucket):
    workspace = new_daemon(QUICK + relay.config(bucket, buffer_mb=16)).new_workspace()
    chat, saved = Conversation(workspace), persistent(workspace)
    data = attach(chat, "big", 3 * PIECE)
    with slow_download(chat, "attachments/big"), slow_download(chat, "attachments/big"):
        assert "buffer_mb" in chat.get("attachments/big", expect="storage_unavailable")["detail"]
        saved.sh("echo kept >file")
        await_state(saved, "none")
    wait_for(lambda: chat.get("attachments/big", expect=...).body == data, "the buffers")


def test_many_callers_replace_and_read_at_once(workspace, bucket):
    chat = Conversation(workspace)
    chat.put("", {})
    versions = [os.urandom(50_000) for _ in range(8)]

    def work(data):
        for _ in range(8):
            chat.put("attachments/shared", data=data)
            assert chat.get("attachments/shared").body in versions

    with concurrent.futures.ThreadPoolExecutor(len(versions)) as pool:
        list(pool.map(work, versions))
    wait_for(lambda: len(bucket.pieces()) == 1, "the replaced ones to go")


def test_stored_files_take_no_room_on_the_volume_but_count_towards_a_quota(
    new_daemon, relay, bucket
):
    daemon = new_daemon(f"{QUICK}capacity.reserve_mb = 8\n{relay.config(bucket)}", start=False)
    with small_volume(daemon, 40):
        workspace = daemon.start().new_workspace()
        chat, other = Conversation(workspace), Conversation(workspace)
        for name in "abc":
            chat.put(f"attachments/{name}", data=bytes(40 * MB))
        assert other.sh("echo room >file; cat file") == "room\n"
        assert workspace.get("capacity")["disk_bytes"]["used"] >= 120 * MB

        workspace.patch("", {"capacity": {"disk_mb": 140}})
        refused = chat.put("attachments/d", data=bytes(40 * MB), expect="no_capacity")
        assert "capacity.disk_mb" in refused["detail"]
        chat.put("attachments/d", data=bytes(MB))


def test_disks_snapshots_and_layers_are_counted_as_on_the_volume(daemon, workspace):
    config = Config(workspace)
    config.install("weather", says("sunny"))
    kept, doomed, saved = config.conversation(), Conversation(workspace), persistent(workspace)
    for chat in (kept, doomed, saved):
        attach(chat)
        chat.sh("echo a >outputs/a")
    await_state(saved, "none")
    for chat in (kept, doomed, saved):
        chat.post("snapshots")
        chat.delete(f"snapshots/{chat.post('snapshots')['id']}")
        chat.post("fork", {"conversation": f"{chat.id}-fork"})
    doomed.delete()
    daemon.stop()

    sums = """SELECT (SELECT sum(disk_bytes) FROM sandboxes), (SELECT sum(bytes) FROM layers),
        (SELECT sum(size) FROM snapshots WHERE disk IS NOT NULL)"""
    counts = "SELECT volume_bytes FROM stored UNION SELECT sum(volume_bytes) FROM workspaces"
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "data" / "alcove.db")) as db:
        parts = db.execute(sums).fetchone()
        assert all(parts) and db.execute(counts).fetchall() == [(sum(parts),)]


@pytest.mark.parametrize("addressing", ["path", "virtual_host"])
def test_https_is_trusted_by_the_companys_authority(
    new_daemon, new_relay, bucket, internet, addressing
):
    relay = new_relay("allowed.test", internet.tls)
    storage = relay.config(bucket, addressing=addressing, region="eu-test-1", prefix="a/b")
    daemon = new_daemon(QUICK + storage)
    chat = Conversation(daemon.new_workspace())
    refused = chat.put("attachments/file", data=b"x", expect="storage_unavailable")
    assert "certificate" in refused["detail"] and not relay.requests

    daemon.config = f"{QUICK}gateway.ca_file = {internet.ca_file}\n{storage}"
    daemon.restart()
    assert has(chat, "attachments/file", attach(chat, size=2 * MB))
    authority = f"allowed.test:{relay.port}"
    base = f"{authority}/{bucket.name}" if addressing == "path" else f"{bucket.name}.{authority}"
    assert relay.count(f"^PUT {base}/a/b/[0-9a-f]{{32}}/blobs/") == 1


def test_the_hosts_authorities_are_trusted_with_or_without_the_companys(
    new_daemon, new_relay, bucket, internet, tmp_path
):
    roots, unrelated = tmp_path / "roots", tmp_path / "unrelated.pem"
    roots.mkdir()
    for name in ("ca-certificates.crt", "ours.pem"):
        shutil.copy(internet.ca_file, roots / name)
    subprocess.run(["openssl", "rehash", roots], check=True, capture_output=True)
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", unrelated)
    storage = new_relay("allowed.test", internet.tls).config(bucket)
    for company in ("", f"gateway.ca_file = {unrelated}\n"):
        daemon = new_daemon(QUICK + company + storage, start=False)
        daemon.wrapper += ["sh", "-ec", 'mount --bind "$0" /etc/ssl/certs; exec "$@"', roots]
        attach(Conversation(daemon.start().new_workspace()))


def test_a_certificate_for_another_name_is_refused(new_daemon, new_relay, bucket, internet):
    relay = new_relay("misnamed.test", internet.tls)
    daemon = new_daemon(f"{QUICK}gateway.ca_file = {internet.ca_file}\n{relay.config(bucket)}")
    chat = Conversation(daemon.new_workspace())
    chat.put("attachments/file", data=b"x", expect="storage_unavailable")
    assert not relay.requests


def test_the_environment_has_no_say(new_daemon, new_relay, relay, bucket):
    proxy = new_relay()
    daemon = new_daemon(QUICK + relay.config(bucket), start=False)
    variables = [f"{name}={proxy.url}" for name in ("http_proxy", "ALL_PROXY", "AWS_ENDPOINT_URL")]
    daemon.wrapper += ["env", "no_proxy=", "NO_PROXY=", "AWS_SECRET_ACCESS_KEY=other", *variables]
    chat = Conversation(daemon.start().new_workspace())
    assert has(chat, "attachments/file", attach(chat))
    assert relay.requests and not proxy.requests
