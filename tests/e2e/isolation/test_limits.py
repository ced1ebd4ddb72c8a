"""Each limit holds, is named in the result, and leaves a neighbour alone."""

import pytest
from support import host, notices, output
from support.waiting import SLOWNESS

pytestmark = [pytest.mark.vm, pytest.mark.smoke]

FILL = {
    "bytes": "cat /dev/zero >{0}/fill; while echo x >{0}/fill$((++n)); do :; done",
    "inodes": "while : >{0}/fill$((++n)); do :; done",
}


@pytest.fixture
def limited(new_conversation):
    """limited(**resources) gives a conversation, and checks on a neighbour afterwards."""
    neighbour = new_conversation()
    sleeper = neighbour.start(["sleep", "3000"])
    made = []  # they are still at their limits then

    def make(**resources):
        made.append(new_conversation(resources=resources))
        return made[-1]

    yield make
    run = neighbour.run("fallocate -l 20M room && head -c 1M /dev/zero | tee file | wc -c")
    assert (output(run), notices(run)) == (f"{1 << 20}\n", [])
    assert neighbour.get(sleeper)["status"] == "running"


def test_a_run_is_in_its_sandboxs_cgroup_beneath_the_daemons_and_init_is_not(probe, conversation):
    probe(conversation, "report(os.posix_spawn('/bin/sleep', ['sleep', '3000'], {}))")
    init, *others = host.inside(conversation)
    (child,) = [process for process in others if process.name == "sleep"]
    server = host.Process(conversation.daemon.process.pid)
    keeper = host.keeper_of(conversation).status["NSpid"].split()[-1]

    for controller in "cpu", "memory", "pids", "freezer":
        own = server.cgroup(controller)
        if host.UNIFIED and own.name == "daemon":  # it has moved into a leaf
            own = own.parent
        tree, sandbox, *_ = child.cgroup(controller).relative_to(own).parts
        assert tree.startswith("alcove-") and sandbox == keeper
        assert not init.cgroup(controller).is_relative_to(own / tree / sandbox)


def test_processor_time_is_limited_over_all_processes(probe, limited):
    cores = 0.1 if SLOWNESS == 1 else 0.2
    code = """
        import time
        began = time.monotonic()
        child = os.fork()
        until = time.process_time() + each_s
        while time.process_time() < until:
            pass
        if child == 0:
            os._exit(0)
        os.wait()
        report(time.monotonic() - began)
    """
    run = probe.run(limited(cpu_cores=cores), code, each_s=cores)

    assert float(output(run)) > 1.5  # of 2 s, less the periods at either end
    assert [notice["code"] for notice in run["notices"]] == ["cpu_limit"]


def test_memory_is_limited_and_the_sandbox_survives(probe, limited):
    conversation = limited(memory_mb=64)
    code = "report(len(b'x' * (mb << 20)) >> 20)"
    run = probe.run(conversation, code, mb=96)

    assert (run["status"], notices(run)) == ("out_of_memory", ["memory_limit"])
    run = probe.run(conversation, code, mb=16)
    assert (output(run), notices(run)) == ("16\n", [])


def test_files_in_memory_count_as_memory(probe, limited):
    code = """
        import ctypes
        file = ctypes.CDLL(None).memfd_create(b"hoard", 0)
        for _ in range(96):
            os.write(file, bytes(1 << 20))
    """
    run = probe.run(limited(memory_mb=64), code)

    assert (run["status"], notices(run)) == ("out_of_memory", ["memory_limit"])


def test_a_file_may_be_larger_than_the_memory(limited):
    run = limited(memory_mb=32).run("dd if=/dev/zero of=file bs=1M count=64 && cksum <file")

    assert output(run).endswith(f" {64 << 20}\n") and "memory_limit" not in notices(run)


def test_processes_are_limited_and_a_run_can_still_end_them(probe, limited):
    conversation = limited(processes=12)
    code = """
        def start():
            os.posix_spawn("/bin/sleep", ["sleep", "3000"], {})
        report([attempt(start) for _ in range(20)])
        os.execv("/bin/sh", ["sh", "-c", ""])
    """
    run = probe.run(conversation, code)

    # Of the twelve, the run is one, and a spare for the next run may be another.
    assert (output(run).count("ok"), output(run).count("EAGAIN")) in [(11, 9), (10, 10)]
    assert notices(run) == ["process_limit"]
    conversation.start(["sleep", "3000"])  # takes the place that the run has left
    assert conversation.py("print('started')") == "started\n"
    conversation.sh("kill -9 -1")
    assert conversation.sh("echo forked | cat") == "forked\n"


def test_a_fork_bomb_ends_with_its_timeout(limited):
    conversation = limited(processes=24)
    bomb = "bomb() { (($1)) && { bomb $(($1 - 1)) & bomb $(($1 - 1)) & }; exec sleep 3000; }"
    run = conversation.run(f"{bomb}; bomb 8 2>/dev/null", timeout_s=1 + SLOWNESS / 4)

    assert run["status"] == "timed_out" and "process_limit" in notices(run)
    assert len(conversation.sh("echo /proc/[0-9]*").split()) == 2


def test_the_disk_is_limited_as_a_whole(probe, limited):
    code = """
        def write(path):
            with open(path, "wb") as file:
                file.write(bytes(5 << 20))
        report([attempt(write, f"{at}/file") for at in ("/workspace", "/tmp", "/etc", "/usr")])
    """
    conversation = limited(disk_mb=16)
    run = probe.run(conversation, code)

    assert output(run).startswith('["ok", "ok", ') and output(run).endswith('"ENOSPC"]\n')
    assert notices(run) == ["disk_full"]


@pytest.mark.parametrize("folder", ["/workspace", "/opt"])
@pytest.mark.parametrize("what", FILL)
@pytest.mark.parametrize("stop", [False, True], ids=["running", "stopped"])
def test_a_run_can_clean_up_a_full_disk(limited, folder, what, stop):
    conversation = limited(disk_mb=16)
    assert "disk_full" in notices(conversation.run(FILL[what].format(folder)))
    if stop:
        conversation.post("stop")

    assert "disk_full" in notices(conversation.run("true"))
    conversation.sh(f"rm {folder}/fill*")
    run = conversation.run("echo room | tee /etc/file >file && rm /etc/issue && cat /etc/file")
    assert (output(run), notices(run)) == ("room\n", [])


def test_a_sandbox_gets_only_a_share_of_the_hosts_quotas(probe, conversation):
    code = """
        import ctypes
        libc = ctypes.CDLL(None)
        report([sum(attempt(os.openpty) == "ok" for _ in range(100)),
                sum(libc.inotify_init() >= 0 for _ in range(100))])
    """
    assert probe(conversation, code) == [64, 16]
