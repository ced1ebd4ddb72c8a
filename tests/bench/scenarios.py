"""What is measured. A scenario is a program, the state in which it finds Alcove, and a target."""

import uuid
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

from client import BenchError

CONVERSATIONS = "/v1/workspaces/default/conversations"


@dataclass(frozen=True)
class Program:
    request: dict  # the body of Alcove's run
    argv: list  # the same for a peer
    stdout: str
    artifacts: int = 0  # which are downloaded within the time


def command(*argv, prints=""):
    return Program({"argv": list(argv)}, list(argv), prints)


def python(code, prints, artifacts=0):
    return Program({"language": "python", "code": code}, ["python3", "-c", code], prints, artifacts)


TRUE = command("/bin/true")
PANDAS = python("import pandas as pd; print(pd.DataFrame({'a': range(1000)}).a.sum())", "499500\n")
PRINT = python("print(1)", "1\n")
CHART = python(
    """
import os
import matplotlib.pyplot as plt
import pandas as pd

sales = pd.DataFrame({"region": [f"Region {n % 8}" for n in range(1000)], "amount": range(1000)})
totals = sales.groupby("region")["amount"].sum()
totals.plot.bar(title="Sales by region")
os.makedirs("outputs", exist_ok=True)
plt.savefig("outputs/chart.png")
print(totals.max())
""",
    "62875\n",
    artifacts=1,
)


# A state sets up one sample, gives the path to post the run to, and tidies up. Neither is timed.


@contextmanager
def new_conversation(client):
    conversation = f"{CONVERSATIONS}/{uuid.uuid4()}"
    yield f"{conversation}/runs"
    client.call("DELETE", conversation)


@contextmanager
def live_sandbox(client):
    conversation = f"{CONVERSATIONS}/live"
    client.call("PUT", conversation, {"shared": False})
    if client.call("GET", conversation)["state"] != "running":
        client.call("POST", f"{conversation}/runs", TRUE.request)
    yield f"{conversation}/runs"


def resting_sandbox(action, state):
    @contextmanager
    def enter(client):
        with live_sandbox(client) as path:
            if client.call("POST", f"{CONVERSATIONS}/live/{action}")["state"] != state:
                raise BenchError(f"the sandbox is not {state}")
            yield path

    return enter


@dataclass(frozen=True)
class Scenario:
    name: str
    program: Program
    state: Callable
    peer: str
    target: float  # the most that Alcove's median may be, as a share of that peer's
    samples: int = 300
    configuration: str = ""  # the daemon's configuration file


SCENARIOS = [
    Scenario("true, live sandbox", TRUE, live_sandbox, "bubblewrap", 1 / 3),
    Scenario("true, paused sandbox", TRUE, resting_sandbox("pause", "paused"), "bubblewrap", 1.0),
    Scenario("true, stopped sandbox", TRUE, resting_sandbox("stop", "stopped"), "runc", 1.0),
    Scenario("true, new conversation", TRUE, new_conversation, "bubblewrap", 1.0),
    Scenario(
        "true, pool empty", TRUE, new_conversation, "runc", 0.5, configuration="pool_size = 0"
    ),
    Scenario(
        "pandas, new conversation", PANDAS, new_conversation, "bubblewrap", 1 / 15, samples=100
    ),
    Scenario("chart, new conversation", CHART, new_conversation, "bubblewrap", 1 / 7, samples=100),
    Scenario("print(1), new conversation", PRINT, new_conversation, "bubblewrap", 1 / 1.5),
]
