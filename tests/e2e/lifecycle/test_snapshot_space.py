"""Snapshots store what changed, hold up no call, and are the first to go when space is short."""

import concurrent.futures
import contextlib
import fcntl
import os
import random
import shutil

import pytest
from support import Conversation, host, run_alcove, sandbox_state, wait_for
from support.leaks import files_holding, new_secret
from support.sandbox_state import MB, SECOND_H, await_state, state

# Gives `file` some new pages, at one place or all over it, and prints its checksum.
CHANGE = """
import os, random, sys, zlib
pages, scattered = int(sys.argv[1]), sys.argv[2] == "scattered"
with open("file", "r+b") as file:
    last = os.path.getsize("file") // 4096 - pages
    start = random.randrange(last)
    for page in random.sample(range(last), pages) if scattered else range(start, start + pages):
        os.pwrite(file.fileno(), os.urandom(4096), page * 4096)
    print(zlib.crc32(file.read()))
"""
CHECKSUM = "import zlib; print(zlib.crc32(open('file', 'rb').read()))"


def fill(megabytes, name="file"):
    return f"head -c {megabytes}M /dev/urandom >{name}"


def turn(chat, name):
    return chat.put(f"turns/{name}", {"snapshot": True})["snapshot_id"]


def series_of(daemon):
    (folder,) = (path for path in sandbox_state.disks(daemon) if path.is_dir())
    return folder


def counted(chat):
    return sum(snapshot["size"] for snapshot in chat.items("snapshots"))


def taken_beside(daemon, disk):
    return sum(sandbox_state.taken(path) for path in sandbox_state.disks(daemon) - {disk})


@pytest.fixture
def chat(new_daemon):
    """The only conversation of its daemon."""
    return Conversation(new_daemon("pool_size = 0").new_workspace())


@pytest.mark.parametrize("where", ["together", "scattered"])
def test_twenty_turns_take_little_more_than_one_copy_and_their_changes(chat, where):
    chat.sh(fill(200))
    (disk,) = sandbox_state.disks(chat.daemon)
    taken = [(chat.py(CHANGE, args=["256", where]), turn(chat, f"t{n}")) for n in range(20)]

    assert 200 * MB < taken_beside(chat.daemon, disk) < 1.3 * 220 * MB
    assert 200 * MB < counted(chat) < 1.3 * 220 * MB
    for checksum, snapshot in taken[0], taken[11], taken[-1]:
        chat.post(f"snapshots/{snapshot}/restore")
        assert chat.py(CHECKSUM) == checksum


@pytest.mark.parametrize("action", ["resume", "pause", "stop"])
def test_an_unchanged_disk_is_not_copied(chat, action):
    chat.sh(fill(8))
    (disk,) = sandbox_state.disks(chat.daemon)
    turn(chat, "first")
    before = taken_beside(chat.daemon, disk)
    checksum = chat.py(CHECKSUM)
    chat.post(action)

    second = turn(chat, "second")
    assert taken_beside(chat.daemon, disk) - before <= 4096
    chat.post(f"snapshots/{second}/restore")
    assert chat.py(CHECKSUM) == checksum


def test_any_snapshot_can_be_deleted_and_takes_only_its_own_blocks_along(chat):
    chat.sh(fill(8))
    kept = {}
    for step in range(24):
        secret = new_secret()
        checksum = chat.py(CHANGE, args=["64", "scattered"])
        chat.sh(f"echo {secret} >note")
        kept[chat.post("snapshots", {})["id"]] = checksum, secret
        if step % 3 == 2:
            deleted = random.choice(list(kept))
            chat.delete(f"snapshots/{deleted}")
            gone = [kept.pop(deleted)[1]]
            wait_for(lambda gone=gone: not files_holding(series_of(chat.daemon), gone))
    wait_for(lambda: counted(chat) == sandbox_state.taken(series_of(chat.daemon)))

    chat.daemon.restart()
    for snapshot, (checksum, secret) in kept.items():
        chat.post(f"snapshots/{snapshot}/restore")
        assert (chat.py(CHECKSUM), chat.sh("cat note")) == (checksum, f"{secret}\n")
        chat.delete(f"snapshots/{snapshot}")
    wait_for(lambda: len(sandbox_state.disks(chat.daemon)) == 1)
    assert chat.daemon.admin.get("/v1/status")["capacity"]["disk_bytes"]["used"] < 10 * MB


@contextlib.contextmanager
def stalled(folder):
    """Keeps the snapshots in this folder waiting. Gives a function that says if one is."""
    held = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(held, fcntl.LOCK_EX)
        wanted = f":{folder.stat().st_ino} "
        lines = lambda: host.read("/proc/locks").splitlines()  # noqa: E731
        yield lambda: any("->" in line and wanted in line for line in lines())
    finally:
        os.close(held)


def test_calls_go_on_while_a_snapshot_is_taken(chat):
    sandbox_state.start_counter(chat)
    chat.post("snapshots", {})
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with stalled(series_of(chat.daemon)) as is_waiting:
            taking = pool.submit(chat.post, "snapshots", {})
            wait_for(is_waiting)
            assert sandbox_state.count(chat) == 2
            chat.put("files/meanwhile", data=b"written")
        snapshot = taking.result()

    assert sandbox_state.count(chat) == 3
    chat.post(f"snapshots/{snapshot['id']}/restore")
    assert chat.sh("cat meanwhile") == "written"


# At any one moment, the number at the end of the file is that at its start, or one less.
COUNT = """
import itertools, os
file = os.open("file", os.O_WRONLY)
for number in itertools.count():
    for place in 0, 30 << 20:
        os.pwrite(file, b"%12d" % number, place)
        os.fsync(file)
    if number == 0:
        open("begun", "w")
"""


@pytest.mark.parametrize("copy", ["snapshot", "fork"])
def test_a_copy_of_a_disk_that_never_rests_is_of_one_moment(conversation, copy):
    conversation.sh(fill(32))
    conversation.start(language="python", code=COUNT)
    conversation.sh("until test -e begun; do sleep 0.01; done")
    for _ in range(3):
        child = Conversation(conversation)
        source = (
            {"snapshot": conversation.post("snapshots", {})["id"]} if copy == "snapshot" else {}
        )
        conversation.post("fork", {"conversation": child.id, **source})
        first, last = child.sh("head -c12 file; tail -c2M file | head -c12").split()
        assert int(first) - int(last) in (0, 1)
        child.delete()
    assert conversation.items("runs", status="running")


def test_a_large_disk_is_copied_ahead_of_the_next_turn_for_as_long_as_it_exists(chat, tmp_path):
    admin = chat.daemon.admin.within(chat.workspace)
    admin.put("configs/own", {"delete_paused_after_h": SECOND_H})
    chat.put("", {"config": "own"})
    chat.sh("true")
    first = turn(chat, "first")
    series = series_of(chat.daemon)

    chat.sh(fill(130))
    wait_for(lambda: len(list(series.iterdir())) == 3 and sandbox_state.taken(series) > 130 * MB)
    assert [snapshot["id"] for snapshot in chat.items("snapshots")] == [first]
    second = turn(chat, "second")
    assert 130 * MB < chat.get(f"snapshots/{second}")["size"] < 132 * MB

    checksum = chat.py(CHECKSUM)
    chat.sh(fill(16, "later"))
    wait_for(lambda: sandbox_state.taken(series) > 146 * MB)
    run_alcove("backup", tmp_path / "backup", "--state-dir", chat.daemon.state_dir, check=True)
    assert sandbox_state.taken(tmp_path / "backup" / "disks" / series.name) < 132 * MB
    chat.post("stop")
    await_state(chat, "none")
    wait_for(lambda: sandbox_state.taken(series) == counted(chat) < 132 * MB)
    chat.post(f"snapshots/{second}/restore")
    assert chat.py(CHECKSUM) == checksum


def test_a_backup_keeps_what_snapshots_share_once(chat, tmp_path):
    daemon, backup = chat.daemon, tmp_path / "backup"
    chat.sh(fill(16))
    taken = [(chat.py(CHANGE, args=["16", "together"]), turn(chat, f"t{n}")) for n in range(8)]
    run_alcove("backup", backup, "--state-dir", daemon.state_dir, check=True)
    assert sum(map(sandbox_state.taken, (backup / "disks").iterdir())) < 36 * MB

    daemon.stop()
    shutil.rmtree(daemon.state_dir)
    run_alcove("restore", backup, "--state-dir", daemon.state_dir, check=True, umask=0o077)
    daemon.start()
    for checksum, snapshot in taken[::3]:
        chat.post(f"snapshots/{snapshot}/restore")
        assert chat.py(CHECKSUM) == checksum
    turn(chat, "after")
    assert 16 * MB < counted(chat) == sandbox_state.taken(series_of(daemon)) < 18 * MB


def test_a_damaged_snapshot_is_refused_and_costs_nothing_else(chat):
    chat.sh("echo first >file")
    damaged = chat.post("snapshots", {})["id"]
    (its_map,) = (path for path in series_of(chat.daemon).iterdir() if path.name != "blocks")
    os.truncate(its_map, its_map.stat().st_size - 24)

    chat.sh("echo second >file")
    chat.post(f"snapshots/{damaged}/restore", expect="storage_damaged")
    sound = chat.post("snapshots", {})["id"]
    chat.delete(f"snapshots/{damaged}")
    chat.post(f"snapshots/{sound}/restore")
    assert chat.sh("cat file") == "second\n"


def test_short_of_space_turns_snapshots_go_first_and_the_largest_users_before_others(daemon):
    workspace = daemon.new_workspace()
    small, large, idle, writer = (Conversation(workspace.acting(user=name)) for name in "abcd")
    for chat, megabytes, turns in (idle, 8, 0), (small, 4, 1), (large, 8, 2):
        for number in range(turns or 1):
            chat.sh(fill(megabytes))
            if turns:
                turn(chat, f"t{number}")
        chat.post("stop")
    named = idle.post("snapshots", {})
    used = workspace.get("capacity")["disk_bytes"]["used"]
    workspace.patch("", {"capacity": {"disk_mb": used // MB + 2}})

    def left():
        return [[each["turn"] for each in chat.items("snapshots")] for chat in (small, large)]

    writer.put("attachments/a", data=bytes(6 * MB))
    assert left() == [["t0"], ["t1"]]
    writer.put("attachments/b", data=bytes(8 * MB))
    assert left() == [["t0"], []]
    assert [state(chat) for chat in (idle, small, large)] == ["stopped"] * 3

    writer.put("attachments/c", data=bytes(10 * MB))
    assert left() == [[], []] and idle.items("snapshots") == [named.json]
    assert [state(chat) for chat in (idle, small, large)] == ["none", "stopped", "stopped"]
    records = [each for each in workspace.items("audit") if ".evict" in (each["action"] or "")]
    assert [(each["action"], each["user"], each["target"]) for each in records[::-1]] == [
        *[("snapshot.evict", "b", large.id)] * 2,
        ("snapshot.evict", "a", small.id),
        ("sandbox.evict", "c", idle.id),
    ]
    workspace.delete()


def test_a_turns_snapshot_is_not_deleted_for_blocks_that_a_named_one_keeps(daemon):
    workspace = daemon.new_workspace()
    workspace.patch("", {"capacity": {"disk_mb": 20}})
    chat = Conversation(workspace)
    chat.sh(fill(8))
    taken = [turn(chat, "t"), chat.post("snapshots", {})["id"]]

    chat.put("attachments/a", data=bytes(6 * MB), expect="no_capacity")
    assert [snapshot["id"] for snapshot in chat.items("snapshots")] == taken
    workspace.delete()


def test_a_snapshot_needs_room_only_for_its_changes_and_costs_nobody_a_disk(daemon):
    workspace = daemon.new_workspace()
    workspace.patch("", {"capacity": {"disk_mb": 44}})
    other, chat = Conversation(workspace), Conversation(workspace)
    other.sh(fill(8))
    other.post("stop")
    chat.sh(fill(16))
    for _ in range(3):
        chat.py(CHANGE, args=["16", "together"])
        chat.post("snapshots", {})

    chat.py(CHANGE, args=["1500", "together"])
    chat.post("snapshots", {}, expect="no_capacity")
    chat.post("fork", {"conversation": "new"}, expect="no_capacity")
    assert state(other) == "stopped" and len(chat.items("snapshots")) == 3
    workspace.delete()
