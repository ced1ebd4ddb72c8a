"""Pausing, stopping and copying a sandbox, which cgroup v1 and v2 each do with another freezer."""

import pytest
from support import Conversation, host, notices, output, wait_for
from support.waiting import PATIENCE_S

pytestmark = [pytest.mark.vm, pytest.mark.threads]

# Leaves a child that is never idle, and whose count only its memory holds.
COUNTER = """
    import ctypes, itertools, time
    if os.fork() == 0:
        os.setsid()
        ctypes.CDLL(None).prctl(15, b"counter")  # PR_SET_NAME
        for count in itertools.count(1):
            with open("next", "w") as file:
                file.write(str(count))
            os.rename("next", "count")
            time.sleep(0.002)
    while not os.path.exists("count"):
        time.sleep(0.002)
    report(None)
"""


def start_counter(probe, conversation):
    probe(conversation, COUNTER)
    (counter,) = [process for process in host.inside(conversation) if process.name == "counter"]
    return counter


def count_of(counter):
    """Read from the host, since a call would wake the sandbox."""
    return int(counter.read("cwd/count"))


def await_counting(counter, steps=1):
    until = count_of(counter) + steps
    wait_for(lambda: count_of(counter) >= until, "the count to rise", timeout_s=PATIENCE_S)


def test_a_pause_holds_one_sandbox_still_and_keeps_its_memory(probe, new_conversation):
    paused, neighbour = new_conversation(), new_conversation()
    counter, clock = start_counter(probe, paused), start_counter(probe, neighbour)

    assert paused.post("pause")["state"] == "paused"
    count = count_of(counter)
    await_counting(clock, steps=50)
    assert count_of(counter) == count

    assert paused.post("resume")["state"] == "running"
    await_counting(counter)
    paused.post("pause")
    assert probe(paused, "report(int(read('count')))") > count
    await_counting(counter)


def test_stopping_a_paused_sandbox_ends_its_processes_and_keeps_its_files(probe, conversation):
    conversation.sh("echo kept >/etc/file")
    counter = start_counter(probe, conversation)
    conversation.post("pause")
    count = count_of(counter)

    assert conversation.post("stop")["state"] == "stopped"
    assert counter.ended
    last, file = probe(conversation, "report([int(read('count')), read('/etc/file')])")
    assert last >= count and file == "kept\n"


def test_a_snapshot_of_a_busy_sandbox_can_be_restored_and_forked(probe, conversation, workspace):
    conversation.sh("echo before | tee file >/etc/file")
    counter = start_counter(probe, conversation)
    count = count_of(counter)
    snapshot = conversation.post("snapshots", {})["id"]
    await_counting(counter)
    conversation.sh("echo after | tee file >/etc/file")

    fork = Conversation(workspace)
    conversation.post("fork", {"conversation": fork.id, "snapshot": snapshot})
    assert fork.sh("cat file /etc/file") == "before\nbefore\n"
    assert int(fork.sh("cat count")) >= count
    fork.delete()

    conversation.post(f"snapshots/{snapshot}/restore")
    run = conversation.run("cat file /etc/file")
    assert output(run) == "before\nbefore\n" and "rolled_back" in notices(run)
    assert counter.ended
