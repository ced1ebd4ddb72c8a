"""A quiet conversation beside sandboxes that take all they can get. `make bench` times it."""

import os
import signal
import time

import pytest
from support import Conversation, host, notices, output, wait_for
from support.load.noisy_neighbours import NoisyNeighbours


def test_a_quiet_conversation_is_served_beside_noisy_neighbours(new_daemon):
    daemon = new_daemon()
    workspace = daemon.new_workspace()
    quiet = Conversation(workspace)
    neighbours = NoisyNeighbours(workspace, memory_mb=128, disk_mb=64, processes=24)
    before = neighbours.processor_times()

    for number in range(10):
        run = quiet.run(f"echo {number} >>log; head -c 1M /dev/zero >outputs/{number}; wc -l <log")
        assert (output(run), notices(run)) == (f"{number + 1}\n", [])
        assert quiet.get(run["artifacts"][0]["url"]).body == bytes(1 << 20)
        assert quiet.py(f"print({number} ** 2)") == f"{number ** 2}\n"
        assert output(workspace.post("runs", {"argv": ["echo", str(number)]})) == f"{number}\n"
        daemon.admin.get("/readyz")

    wait_for(lambda: all(now > before[name] for name, now in neighbours.processor_times().items()))
    neighbours.end()


@pytest.mark.vm
def test_a_sandbox_gives_way_while_it_is_busy_and_has_its_weight_back_for_a_run(conversation):
    conversation.start(["bash", "-c", "while :; do :; done"])
    keeper = host.keeper_of(conversation).status["NSpid"].split()[-1]
    name, usual = ("cpu.weight", 100) if host.UNIFIED else ("cpu.shares", 1024)
    files = [f"{x}/{name}" for x in host.cgroups(conversation.daemon) if x.endswith(f"/{keeper}")]
    file = next(filter(os.path.exists, files))

    def in_it(process):
        return keeper in process.cgroup("cpu").parts

    def weight():
        return int(host.read(file))

    wait_for(lambda: weight() == usual // 8, "it to give way")
    wait_for(lambda: conversation.run("true") and weight() == usual, "a run to restore it")
    wait_for(lambda: weight() == usual // 8, "it to give way again")
    (spinner,) = [x for x in host.processes(conversation.daemon, "bash") if in_it(x)]
    spinner.send(signal.SIGSTOP)
    wait_for(lambda: weight() == usual, "it to count as idle")


def used_s(daemon):
    ticks = host.Process(daemon.process.pid).read("stat").rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def test_a_flood_from_an_idle_context_takes_little_of_the_daemons_time(new_daemon):
    daemon = new_daemon("pool_size = 0")
    chat = Conversation(daemon.new_workspace())
    code = "import subprocess; flood = subprocess.Popen('read _ <go; exec yes', shell=True)"
    chat.sh("mkfifo go")
    output(chat.post("runs", {"language": "python", "code": code, "context": "main"}))
    before, began = used_s(daemon), time.monotonic()
    chat.sh("echo >go; sleep 2; pgrep yes")
    assert used_s(daemon) - before < (time.monotonic() - began) / 8


def test_a_flood_takes_only_a_share_of_the_daemons_time_and_loses_nothing(new_daemon):
    daemon = new_daemon("pool_size = 0")
    chat = Conversation(daemon.new_workspace())
    chat.sh("true")
    before, began = used_s(daemon), time.monotonic()
    assert chat.run(["cat", "/dev/urandom"], timeout_s=3)["status"] == "timed_out"
    assert used_s(daemon) - before < (time.monotonic() - began) / 3

    with chat.events("POST", "runs", {"command": "seq 1000000"}) as events:
        text = "".join(event.data["text"] for event in events if event.name == "stdout")
    assert text == "".join(f"{number + 1}\n" for number in range(1000000))
