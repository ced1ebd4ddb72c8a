"""Sandboxes' disks: growing them, checking them, and what they keep when the volume is cut off."""

import os
import signal
import subprocess

import pytest
from support import BINARY, Conversation, host, notices, output, sandbox_state, wait_for
from support.sandbox_state import MB, write
from support.volume import small_volume
from support.waiting import PATIENCE_S

CAP_SYS_RESOURCE = 24


def raise_limits(chat, **resources):
    path = f"/v1/workspaces/{chat.workspace}/configs/{chat.id}"
    chat.daemon.admin.patch(path, {"resources": resources})


def stated_size(chat):
    """What the notice says of a disk that has been filled."""
    run = chat.run("cat /dev/zero >fill")
    chat.sh("rm fill")
    (detail,) = (each["detail"] for each in run["notices"] if each["code"] == "disk_full")
    return int(detail.split("Its disk has ")[1].split()[0])


@pytest.mark.vm
@pytest.mark.parametrize("action", ["resume", "pause", "stop"])
def test_a_raised_disk_mb_reaches_the_next_run(new_conversation, action):
    chat = new_conversation(resources={"disk_mb": 16})
    chat.sh("echo kept | tee file /etc/file")
    assert "disk_full" in notices(chat.run(write(30)))
    chat.post(action)

    raise_limits(chat, disk_mb=48)
    run = chat.run(f"{write(30)} && cat file /etc/file")
    assert (output(run), notices(run)) == ("kept\nkept\n", [])
    assert stated_size(chat) == 48


def test_a_snapshot_from_before_has_the_raised_size_and_a_lowered_one_takes_no_file(
    new_conversation,
):
    chat = new_conversation(resources={"disk_mb": 16})
    chat.sh("echo kept >file")
    snapshot = chat.post("snapshots", {})["id"]
    raise_limits(chat, disk_mb=65536)
    chat.post(f"snapshots/{snapshot}/restore")
    assert int(chat.sh("df -m --output=avail . | tail -1")) > 60000
    assert chat.post("snapshots", {})["size"] < 16 * MB

    raise_limits(chat, disk_mb=16)
    chat.post("stop")
    assert chat.sh(f"{write(30)}; cat file") == "kept\n"


@pytest.mark.vm
def test_growing_a_disk_ends_no_program(new_conversation):
    """The kernel grows a mounted disk only for a daemon that has CAP_SYS_RESOURCE."""
    chat = new_conversation(resources={"disk_mb": 16})
    counter = sandbox_state.start_counter(chat)
    at_once = int(host.keeper_of(chat).status["CapEff"], 16) >> CAP_SYS_RESOURCE & 1

    raise_limits(chat, disk_mb=48)
    assert stated_size(chat) == (48 if at_once else 16)
    assert sandbox_state.count(chat) == 2
    chat.post(f"{counter}/cancel")
    chat.finish(counter)
    assert stated_size(chat) == 48


@pytest.mark.vm
def test_raised_memory_processes_and_cores_reach_a_live_sandbox(new_conversation):
    chat = new_conversation(resources={"memory_mb": 64, "processes": 16, "cpu_cores": 0.5})
    sandbox_state.start_counter(chat)
    hold = ["python3", "-Sc", "held = b'x' * (100 << 20)"]
    spawn = "import threading, time\nfor _ in range(30):\n"
    spawn += "    threading.Thread(target=time.sleep, args=[60], daemon=True).start()"
    assert chat.run(hold)["status"] == "out_of_memory"
    assert "process_limit" in notices(chat.run(["python3", "-Sc", spawn]))

    raise_limits(chat, memory_mb=256, processes=64, cpu_cores=1)
    chat.sh(hold)
    chat.sh(["python3", "-Sc", spawn])
    group = host.inside(chat)[1].cgroup("cpu")
    quota = f"{group.parent}/cpu.max" if host.UNIFIED else f"/cpu{group}/cpu.cfs_quota_us"
    assert host.read(f"/sys/fs/cgroup{quota}").split()[0] == "100000"

    raise_limits(chat, memory_mb=64)
    chat.sh(hold)
    assert sandbox_state.count(chat) == 2


def in_another_boot(daemon):
    fake = daemon.directory / "boot_id"
    fake.write_text(host.read("/proc/sys/kernel/random/uuid"))
    return f"mount --bind {fake} /proc/sys/kernel/random/boot_id"


def crashed(new_daemon):
    """A conversation whose disk was never at rest and needs a check, and that disk."""
    daemon = new_daemon("pool_size = 0")
    chat = Conversation(daemon.new_workspace())
    chat.sh("echo kept >file")
    daemon.kill()
    wait_for(lambda: not host.loop_devices(daemon))
    (disk,) = sandbox_state.disks(daemon)
    disk.chmod(0o1600)
    return chat, disk


def start_after(daemon, *lines):
    daemon.stop()
    script = " && ".join([*lines, 'exec "$@"'])
    daemon.wrapper = ["unshare", "--mount", "sh", "-c", script, "-"]
    daemon.start()


@pytest.mark.parametrize("failure", ["killed", "exit 8", "exit 12", "exit 32"])
def test_a_check_that_does_not_finish_costs_no_disk(new_daemon, tmp_path, failure):
    chat, disk = crashed(new_daemon)
    daemon, checker = chat.daemon, tmp_path / "e2fsck"
    checker.write_text(f"#!/bin/sh\n{'sleep 300' if failure == 'killed' else failure}\n")
    checker.chmod(0o755)
    start_after(daemon, in_another_boot(daemon), f"mount --bind {checker} /sbin/e2fsck")

    with chat.begin("GET", "files/file", {}, b"") as waiting:
        if failure == "killed":
            wait_for(lambda: host.processes(daemon, "e2fsck"))[0].send(signal.SIGKILL)
        reply = waiting.getresponse()
    assert reply.status == 503 and sandbox_state.disks(daemon) == {disk}
    start_after(daemon, in_another_boot(daemon))
    assert chat.sh("cat file") == "kept\n"


def test_a_check_has_a_time_limit(tmp_path):
    def check(limit_ms, line):
        command = [BINARY.with_name("run-disk-tool"), limit_ms, "/bin/sh", "-c", line]
        with open(tmp_path / "disk", "w+") as disk:
            return subprocess.check_output(command, stdin=disk, text=True, timeout=PATIENCE_S)

    assert check("60000", "exit 4") == "status 4\n"
    assert check("50", "sleep 300").startswith("disk_unchecked: /bin/sh took too long")
    assert (tmp_path / "disk").stat().st_uid == 0


def test_a_damaged_disk_is_kept_though_it_was_never_at_rest(new_daemon):
    chat, disk = crashed(new_daemon)
    with open(disk, "r+b") as file:
        superblock = os.pread(file.fileno(), 4096, 0)
        os.pwrite(file.fileno(), bytes(4096), 0)
        start_after(chat.daemon, in_another_boot(chat.daemon))
        chat.get("files/file", expect="disk_damaged")
        os.pwrite(file.fileno(), superblock, 0)
    assert chat.sh("cat file") == "kept\n"


def test_a_damaged_disk_gives_way_to_its_saved_workspace_when_it_expires(new_daemon):
    workspace = new_daemon("pool_size = 0").new_workspace()
    workspace.put("configs/c", {"persistent_workspace": {"enabled": True, "idle_s": 0.05}})
    chat = Conversation(workspace)
    chat.put("", {"config": "c"})
    chat.sh("echo saved >file")
    sandbox_state.await_state(chat, "none")
    wait_for(lambda: not sandbox_state.disks(chat.daemon))
    with chat.begin("PUT", "files/unfinished", {"Content-Length": "2"}, b"a"):
        sandbox_state.await_state(chat, "running")
        chat.daemon.kill()
    wait_for(lambda: not host.loop_devices(chat.daemon))
    (disk,) = sandbox_state.disks(chat.daemon)
    with open(disk, "r+b") as file:
        file.write(bytes(4096))
    chat.daemon.start()
    sandbox_state.await_state(chat, "none")
    assert chat.sh("cat file") == "saved\n"


def test_a_disk_whose_name_never_reached_the_drive_gives_a_fresh_sandbox(new_daemon):
    chat, disk = crashed(new_daemon)
    disk.unlink()
    start_after(chat.daemon, in_another_boot(chat.daemon))
    assert "fresh_sandbox" in notices(chat.run("true"))


def test_a_run_is_told_of_a_write_that_was_found_lost_between_runs(new_daemon):
    chat = Conversation(new_daemon("pool_size = 0").new_workspace())
    assert notices(chat.run("touch a; sync a")) == []
    (disk,) = sandbox_state.disks(chat.daemon)
    disk.chmod(0o1600)
    assert notices(chat.run("touch b; sync b")) == ["files_not_saved"]


def test_blank_disks_are_few_and_go_at_the_next_start(new_daemon):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    for size in range(16, 36):
        workspace.put(f"configs/c{size}", {"resources": {"disk_mb": size}})
        assert output(workspace.post("runs", {"config": f"c{size}", "command": "echo"})) == "\n"

    assert 0 < len(list(daemon.state_dir.glob("disks/blank-*"))) <= 16
    daemon.restart()
    assert not list(daemon.state_dir.glob("disks/blank-*"))


def test_a_disk_that_has_no_room_to_grow_still_opens(new_daemon):
    daemon = new_daemon("pool_size = 0\ncapacity.reserve_mb = 8", start=False)
    with small_volume(daemon, 128) as volume:
        chat = Conversation(daemon.start().new_workspace())
        daemon.admin.within(chat.workspace).put(
            f"configs/{chat.id}", {"resources": {"disk_mb": 32}}
        )
        chat.sh(f"echo kept >file; {write(24)}")
        chat.post("stop")
        raise_limits(chat, disk_mb=64)
        volume.fill(leave=32 * MB)
        size = "df -m --output=size . | tail -1"

        assert chat.sh("cat file") == "kept\n" and int(chat.sh(size)) <= 32
        volume.clear()
        chat.post("stop")
        assert chat.sh("cat file") == "kept\n" and int(chat.sh(size)) > 56


FSYNC = "import os; f = open('{}', 'w'); f.write('kept'); f.flush(); os.fsync(f.fileno())"
COMMIT = """
import sqlite3
with sqlite3.connect("db") as db:
    db.execute("CREATE TABLE IF NOT EXISTS t AS SELECT 'kept'")
"""
SELECT = (
    "import sqlite3; print(*sqlite3.connect('db').execute('SELECT * FROM t').fetchone(), end='')"
)


def write_tool(chat):
    assert not chat.post("tools/write_file", {"path": "file", "content": "kept"})["is_error"]


def edit_attachment(chat):
    chat.put("attachments/file", data=b"attached")
    chat.py(FSYNC.format("uploads/file"))


def delete_file(chat):
    chat.put("files/file", data=b"kept")
    chat.put("files/gone", data=b"")
    chat.delete("files/gone")


@pytest.mark.parametrize(
    "store, check",
    [
        (lambda chat: chat.put("files/a/file", data=b"kept"), "cat a/file"),
        (write_tool, "cat file"),
        (delete_file, "test ! -e gone && cat file"),
        (lambda chat: chat.sh("printf kept | dd of=file conv=fsync"), "cat file"),
        (lambda chat: chat.sh("printf kept >file; sync"), "cat file"),
        (lambda chat: chat.py(FSYNC.format("/etc/file")), "cat /etc/file"),
        (lambda chat: chat.py(COMMIT), ["python3", "-c", SELECT]),
        (edit_attachment, "cat uploads/file"),
    ],
    ids=["PUT", "tool", "DELETE", "dd", "sync", "outside", "SQLite", "attachment"],
)
def test_what_a_new_conversation_synced_survives_the_volumes_cut(new_daemon, store, check):
    """tests/vm/test_power_cut.py cuts a whole machine's power."""
    daemon = new_daemon("pool_size = 0\ncapacity.reserve_mb = 8", start=False)
    with small_volume(daemon, 64 << 10) as volume:
        chat = Conversation(daemon.start().new_workspace())
        store(chat)
        volume.cut(daemon, then=in_another_boot(daemon))
        daemon.start()
        assert chat.sh(check) == "kept"


def test_a_journal_that_has_no_room_to_be_replayed_is_kept(new_daemon):
    daemon = new_daemon("pool_size = 0\ncapacity.reserve_mb = 1", start=False)
    with small_volume(daemon, 256) as volume:
        chat = Conversation(daemon.start().new_workspace())
        chat.put("files/older", data=b"")
        line = "mkdir $(seq 2000); for each in [0-9]*; do : >$each/file; done; sync ."
        run = chat.start(f"{line}; echo synced; sleep 300")
        wait_for(lambda: chat.get(run)["stdout"])
        volume.cut(daemon, then=in_another_boot(daemon))
        daemon.start()
        volume.fill(leave=2 * MB)
        chat.get("files/1/file", expect="no_space")
        volume.clear()
        assert chat.sh("ls */file | wc -l") == "2000\n"
