"""Snapshots and saves of a disk with 2 GB, beside a durable copy of as much on the host."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from measure import run_program
from peers import installed, spawn
from scenarios import CONVERSATIONS, TRUE, command
from testbed import Testbed

ROUNDS = 3
FILL = "head -c 200M /dev/urandom >0; for n in 1 2 3 4 5 6 7 8 9; do cp --reflink=never 0 $n; done"
FILL += "; sync -f ."
CHANGE = "head -c 1M /dev/urandom | dd of=5 conv=notrunc status=none"
REWRITE = "for n in 1 2 3 4 5; do head -c 200M /dev/urandom >$n; done"
THINKING_S = 10


def milliseconds(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def slowest_run_until(is_over, client, path):
    times = []
    while not times or not is_over():
        times.append(milliseconds(partial(run_program, client, f"{path}/runs", TRUE)))
        time.sleep(0.05)
    return max(times)


def one_round(testbed, path):
    def shell(line):
        run_program(testbed.client, f"{path}/runs", command("sh", "-c", line))

    def turn(name, client=testbed.client):
        return milliseconds(partial(client.call, "PUT", f"{path}/turns/{name}", {"snapshot": True}))

    testbed.client.call("PUT", path, {"config": "large"})
    shell(FILL)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(turn, "first", testbed.connect())
        yield "The slowest run meanwhile", slowest_run_until(first.done, testbed.client, path)
    yield "The first snapshot", first.result()
    yield "With nothing changed", turn("same")
    shell(CHANGE)
    yield "Right after a change of 1 MB", turn("small")
    shell(REWRITE)
    time.sleep(THINKING_S)
    yield f"{THINKING_S} s after a change of 1 GB", turn("large")

    testbed.client.call("PATCH", "/v1/workspaces/default/configs/large", saved_after(0.05))
    time.sleep(1)
    yield "A run during a save", slowest_run_until(lambda: True, testbed.client, path)
    testbed.client.call("DELETE", path)


def saved_after(idle_s):
    return {"max_runs_per_turn": 10000, "persistent_workspace": {"enabled": True, "idle_s": idle_s}}


def measure():
    """Gives the median of each step, and of the host's copy."""
    times, copies = {}, []
    with Testbed() as testbed:

        def on_host(line):
            spawn([installed("env"), "-C", str(testbed.scratch), "sh", "-c", line])

        on_host(FILL)
        for number in range(ROUNDS):
            copy = "mkdir copy; cp --reflink=never [0-9] copy; sync copy/*"
            copies.append(milliseconds(partial(on_host, copy)))
            on_host("rm -r copy; sync -f .")
            testbed.client.call("PUT", "/v1/workspaces/default/configs/large", saved_after(3600))
            for name, taken in one_round(testbed, f"{CONVERSATIONS}/large-{number}"):
                times.setdefault(name, []).append(taken)
    return {name: median(taken) for name, taken in times.items()}, median(copies)
