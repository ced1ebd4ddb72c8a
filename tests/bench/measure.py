"""Times one scenario. Alcove and the peers take turns, in shuffled order."""

import random
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from client import BenchError
from peers import spawn

ALCOVE = "Alcove"
WARM_UP_ROUNDS = 3
POOL_WAIT_S = 120
QUIET_WAIT_S = 0.25
QUIET_POLLS = 10
SLOW_PEERS, SLOW_ROUNDS = ["gVisor"], 10  # they take part in one round of so many


@dataclass
class Result:
    times_ms: dict = field(default_factory=dict)  # by contender
    disturbed: int = 0  # how many samples began while something else was running


def printed(run, program):
    """The output of a run that did as the program should."""
    output = run["stdout"] + run["stderr"]
    if (run["status"], output, len(run["artifacts"])) != (
        "succeeded",
        program.stdout,
        program.artifacts,
    ):
        raise BenchError(f"a run went wrong: {run}")
    return output


def run_program(client, path, program):
    run = client.call("POST", path, program.request)
    for artifact in run["artifacts"]:
        if len(client.download(artifact["url"])) != artifact["size"]:
            raise BenchError(f"an artifact did not come whole: {artifact}")
    return printed(run, program)


def measure(scenario, rounds, client, peers):
    def timed(action):
        wait_for_full_pool(client)
        result.disturbed += not wait_for_quiet()
        started = time.perf_counter_ns()
        outcome = action()
        return (time.perf_counter_ns() - started) / 1e6, outcome

    def sample_alcove():
        with scenario.state(client) as path:
            return timed(partial(run_program, client, path, scenario.program))

    samplers = {ALCOVE: sample_alcove}
    for name, command in peers.commands(scenario.program.argv).items():
        samplers[name] = partial(timed, partial(spawn, command))

    order = random.Random(0)
    for count in WARM_UP_ROUNDS, rounds:
        result = Result({name: [] for name in samplers})
        for number in range(count):
            names = [x for x in samplers if x not in SLOW_PEERS or number % SLOW_ROUNDS == 0]
            for name in order.sample(names, len(names)):
                time_ms, output = samplers[name]()
                if output != scenario.program.stdout:
                    raise BenchError(f"{scenario.name}: under {name} it printed {output!r}")
                result.times_ms[name].append(time_ms)
    return result


def wait_for_full_pool(client):
    deadline = time.monotonic() + POOL_WAIT_S
    while (pool := client.call("GET", "/v1/status")["pool"])["ready"] < pool["size"]:
        if time.monotonic() > deadline:
            raise BenchError(f"the pool does not fill: {pool}")
        time.sleep(0.005)


def wait_for_quiet():
    """Waits until nothing else is runnable, so that no sample pays for another's teardown."""
    deadline = time.monotonic() + QUIET_WAIT_S
    quiet_polls = 0
    while quiet_polls < QUIET_POLLS and time.monotonic() < deadline:
        time.sleep(0.001)
        runnable = Path("/proc/loadavg").read_text().split()[3].split("/")[0]
        quiet_polls = quiet_polls + 1 if runnable == "1" else 0
    return quiet_polls == QUIET_POLLS
