"""What is measured beyond a lone request: crowds, long work, and many idle conversations."""

import io
import json
import os
import random
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import snapshots
from client import BenchError
from measure import printed, run_program, wait_for_full_pool, wait_for_quiet
from peers import finish, installed, spawn, start
from report import verdict
from scenarios import CONVERSATIONS, PANDAS, PRINT, TRUE, command, new_conversation, python
from support import host
from support.load.noisy_neighbours import NoisyNeighbours
from testbed import Testbed

CLIENTS = 2 * len(os.sched_getaffinity(0))
SPARES_GONE_S = 65  # a sandbox drops its spares a minute after its last run
NOISE_ROUNDS = 8
NOISE_SETTLES_S = 3  # after a pause; what is measured is noise that goes on
SPIN = python("n = 0\nfor i in range(10_000_000): n = (n + i * i) % 1009\nprint(n > -1)", "True\n")


def row(name, ours, theirs, peer, unit, *, most=None, least=None):
    ratio = ours / theirs
    target = verdict(f"at most {most:.3g}", ratio <= most) if most else "none"
    return {
        "Load": name,
        "Alcove": f"{ours:.4g} {unit}",
        "Beside it": f"{theirs:.4g} {unit}, {peer}",
        "Ratio": f"{ratio:.3f}",
        "Target": verdict(f"at least {least:g}", ratio >= least) if least else target,
    }


def timed_ms(action):
    wait_for_quiet()
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def medians(rounds, *samplers):
    """The samplers take turns, in shuffled order, after a round that is not counted."""
    samples, order = {sampler: [] for sampler in samplers}, random.Random(0)
    for _ in range(rounds + 1):
        for sampler in order.sample(samplers, len(samplers)):
            samples[sampler].append(sampler())
    return [median(taken[1:]) for taken in samples.values()]


def share_out(action, workers, jobs):
    """Has each worker call action(worker, job) for its share of the jobs."""

    def work(number):
        for job in jobs[number :: len(workers)]:
            action(workers[number], job)

    with ThreadPoolExecutor(len(workers)) as pool:
        list(pool.map(work, range(len(workers))))


def burst(testbed, count):
    clients = [testbed.connect() for _ in range(count)]
    commands = [testbed.peers.runc(TRUE.argv) for _ in range(count)]

    def ask_all(paths):
        for client, path in zip(clients, paths):
            client.send("POST", path, TRUE.request)
        for client in clients:
            printed(json.loads(client.reply()), TRUE)

    def alcove():
        wait_for_full_pool(testbed.client)
        with ExitStack() as stack:
            paths = [stack.enter_context(new_conversation(testbed.client)) for _ in clients]
            return timed_ms(partial(ask_all, paths))

    def runc():
        wait_for_full_pool(testbed.client)
        return timed_ms(lambda: [finish(*started) for started in list(map(start, commands))])

    return medians(9, alcove, runc)


def fifty_at_once():
    for size, most in (50, 1 / 3), (4, None), (0, None):
        with Testbed(f"pool_size = {size}") as testbed:
            yield row(
                f"50 new at once, pool of {size}", *burst(testbed, 50), "runc", "ms", most=most
            )


def sustained_one_shots():
    def per_second(action, count):
        def work():
            share_out(action, clients, range(count))
            wait_for_full_pool(testbed.client)
            wait_for_quiet()

        wait_for_full_pool(testbed.client)
        return count / timed_ms(work) * 1000

    with Testbed() as testbed:
        clients = [testbed.connect() for _ in range(CLIENTS)]
        path, peer = "/v1/workspaces/default/runs", testbed.peers.bubblewrap(PANDAS.argv)
        rates = medians(
            3,
            partial(per_second, lambda client, _: run_program(client, path, PANDAS), 50 * CLIENTS),
            partial(per_second, lambda *_: spawn(peer), 5 * CLIENTS),
        )
    yield row(f"One-shot pandas runs, {CLIENTS} clients", *rates, "bubblewrap", "a second", least=8)


def cpu_bound():
    with Testbed() as testbed, new_conversation(testbed.client) as path:
        times = medians(
            15,
            partial(timed_ms, partial(run_program, testbed.client, path, SPIN)),
            partial(timed_ms, partial(spawn, testbed.peers.unconfined(SPIN.argv))),
        )
    yield row("A CPU-bound script", *times, "the host", "ms", most=1.03)


def small_files():
    packed, sizes = io.BytesIO(), random.Random(0)
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for number in range(5000):
            entry = tarfile.TarInfo(f"{number // 100}/{number}.txt")
            entry.size = sizes.randrange(100, 4000)
            archive.addfile(entry, io.BytesIO(sizes.randbytes(entry.size)))
    return packed.getvalue()


def disk_work():
    """Each sample has a new folder and, in Alcove, a new sandbox, on the same volume."""
    archive = small_files()

    def alcove(line):
        with new_conversation(testbed.client) as path:
            testbed.client.upload(path.removesuffix("runs") + "files/small.tar", archive)
            wait_for_full_pool(testbed.client)
            os.sync()
            return timed_ms(partial(run_program, testbed.client, path, command("sh", "-c", line)))

    def on_host(line):
        folder = testbed.scratch / f"work-{time.monotonic_ns()}"
        folder.mkdir()
        (folder / "small.tar").write_bytes(archive)
        os.sync()
        try:
            return timed_ms(partial(spawn, [installed("env"), "-C", str(folder), "sh", "-c", line]))
        finally:
            (folder / "big").unlink(missing_ok=True)

    write = "dd if=/dev/zero of=big bs=1M count=500 status=none"
    with Testbed() as testbed:
        for name, line in [
            ("Unpack 5,000 small files", "tar xf small.tar"),
            ("Write 500 MB", write),
            ("Write 500 MB and sync it", f"{write} conv=fsync"),
        ]:
            times = medians(7, partial(alcove, line), partial(on_host, line))
            yield row(name, *times, "the host", "ms", most=1.3)


def large_snapshots():
    times, copy_ms = snapshots.measure()
    for name, taken in times.items():
        yield row(f"2 GB: {name}", taken, copy_ms, "a copy on the host", "ms")


def used_memory_mb():
    """All that is not free, less the cache of files that other programs could have read too."""
    kb = {
        name: int(text.split()[0])
        for name, text in host.parse_status(Path("/proc/meminfo").read_text()).items()
    }
    return (kb["MemTotal"] - kb["MemFree"] - kb["Cached"] + kb["Shmem"] + kb["Dirty"]) / 1024


def cpu_ms(pids):
    tasks = [task for pid in pids for task in Path(f"/proc/{pid}/task").glob("*")]
    return sum(int(host.read(task / "schedstat").split()[0]) for task in tasks) / 1e6


def run_ms(testbed, conversation, program=TRUE):
    return timed_ms(
        partial(run_program, testbed.client, f"{CONVERSATIONS}/{conversation}/runs", program)
    )


def thousand_idle():
    def add(numbers):
        share_out(
            lambda client, n: run_program(client, f"{CONVERSATIONS}/{n}/runs", PRINT),
            [testbed.connect() for _ in range(CLIENTS)],
            numbers,
        )
        time.sleep(SPARES_GONE_S)
        testbed.client = testbed.connect()
        return used_memory_mb()

    def typical_run_ms(count):
        return median(run_ms(testbed, number % count) for number in range(0, 300 * 7, 7))

    with Testbed("[capacity]\nsandboxes = 2000\n[system_default]\nttl_s = 3600") as testbed:
        before, with_ten = add(range(10)), typical_run_ms(10)
        each = (add(range(10, 1000)) - before) / 990
        pids = [process.pid for process in host.processes(testbed.daemon)]
        started = cpu_ms(pids)
        time.sleep(20)
        idle = (cpu_ms(pids) - started) / 20
        yield row("1,000 idle: memory of each", each, 1.5, "the limit", "MB", most=1)
        yield row("1,000 idle: CPU of all", idle, 1000, "one core", "ms a second", most=0.001)
        yield row("1,000 idle: a run", typical_run_ms(1000), with_ten, "with 10", "ms", most=1.2)


def ten_thousand_stopped():
    def run_and_stop(client, number):
        run_program(client, f"{CONVERSATIONS}/{number}/runs", TRUE)
        client.call("POST", f"{CONVERSATIONS}/{number}/stop")

    def start_ms(testbed):
        def until_first_answer():
            testbed.daemon.start()
            testbed.client = testbed.connect()
            testbed.client.call("GET", f"{CONVERSATIONS}/0")

        testbed.daemon.stop()
        taken = timed_ms(until_first_answer)
        wait_for_full_pool(testbed.client)
        return taken

    def wake_ms(testbed, numbers):
        number = next(numbers)
        taken = run_ms(testbed, number)
        testbed.client.call("POST", f"{CONVERSATIONS}/{number}/stop")
        return taken

    with Testbed() as many, Testbed() as few:
        for testbed, count in (many, 10_000), (few, 1000):
            share_out(run_and_stop, [testbed.connect() for _ in range(CLIENTS)], range(count))
        times = medians(15, partial(start_ms, many), partial(start_ms, few))
        yield row("10,000 stopped: start-up", *times, "with 1,000", "ms", most=1.2)
        times = medians(
            200,
            partial(wake_ms, many, iter(range(0, 10_000, 40))),
            partial(wake_ms, few, iter(range(0, 1000, 4))),
        )
        yield row("10,000 stopped: a run", *times, "with 1,000", "ms", most=1.2)


def skills():
    """Each figure is a whole request. The skills have a script and no dependencies."""
    workspace, numbers = "/v1/workspaces/default", iter(range(1000))

    def install_ms():
        form = {"name": f"s{next(numbers)}", "description": "d", "instructions": "i"}
        script = {"name": "run", "code": "print(1)"}
        name = testbed.client.call("POST", f"{workspace}/skills", form | {"scripts": [script]})[
            "name"
        ]
        path = f"{workspace}/configs/skilled/skills/{name}"
        taken = timed_ms(partial(testbed.client.call, "PUT", f"{path}?wait_s=60", {}))
        if testbed.client.call("GET", path)["status"] != "ready":
            raise BenchError(f"the skill {name} is not ready")
        return taken

    def first_run_ms(config):
        wait_for_full_pool(testbed.client)
        with new_conversation(testbed.client) as path:
            testbed.client.call("PUT", path.removesuffix("/runs"), {"config": config})
            return timed_ms(partial(run_program, testbed.client, path, PANDAS))

    with Testbed() as testbed:
        for config in "skilled", "bare":
            testbed.client.call("PUT", f"{workspace}/configs/{config}", {})
        ready = median(install_ms() for _ in range(100))
        yield row("A skill with no dependencies", ready, 1000, "the limit", "ms", most=1)
        times = medians(20, partial(first_run_ms, "skilled"), partial(first_run_ms, "bare"))
        yield row("100 skills: pandas, new conversation", *times, "with none", "ms")


def noisy_neighbours():
    """Calm and noise take turns. In the calm, the neighbours are paused."""
    quiet, gaps = f"{CONVERSATIONS}/quiet", random.Random(0)

    def sample(noisy):
        neighbours.resume() if noisy else neighbours.pause()
        time.sleep(NOISE_SETTLES_S)
        for name, call in 15 * list(calls.items()):
            time.sleep(gaps.uniform(0.02, 0.1))
            started = time.perf_counter()
            call()
            times[name, noisy].append((time.perf_counter() - started) * 1000)

    with Testbed() as testbed:
        calls = {
            "/bin/true": partial(run_program, testbed.client, f"{quiet}/runs", TRUE),
            "pandas": partial(run_program, testbed.client, f"{quiet}/runs", PANDAS),
            "reading a conversation": partial(testbed.client.call, "GET", quiet),
        }
        times = {(name, noisy): [] for name in calls for noisy in (False, True)}
        wait_for_full_pool(testbed.client)
        for call in calls.values():
            call()
        neighbours = NoisyNeighbours(testbed.daemon.admin.within("default"))
        for noisy in NOISE_ROUNDS * [True, False]:
            sample(noisy)
        neighbours.end()
    for name in calls:
        both, most = (times[name, True], times[name, False]), None if "reading" in name else 3
        yield row(f"Noisy neighbours: {name}", *map(median, both), "calm", "ms", most=most)
        yield row(f"Noisy neighbours: {name}, slowest", *map(max, both), "calm", "ms")


LOADS = {
    "50 at once": fifty_at_once,
    "sustained one-shots": sustained_one_shots,
    "CPU-bound": cpu_bound,
    "disk work": disk_work,
    "snapshots": large_snapshots,
    "skills": skills,
    "noisy neighbours": noisy_neighbours,
    "1,000 idle": thousand_idle,
    "10,000 conversations": ten_thousand_stopped,
}
