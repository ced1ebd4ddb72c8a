"""The results as a Markdown table, under a description of the machine."""

import math
import os
import platform
import re
from pathlib import Path
from statistics import median

from measure import ALCOVE
from peers import installed, spawn


def describe_machine():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cgroups = 2 if Path("/sys/fs/cgroup/cgroup.controllers").exists() else 1
    peers = [
        spawn([installed(name), "--version"]).splitlines()[0] for name in ("bwrap", "runc", "runsc")
    ]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"Linux {platform.release()}, cgroup v{cgroups}, {', '.join(peers)}"
    )


def p99(times):
    return sorted(times)[math.ceil(0.99 * len(times)) - 1]


def verdict(target, met):
    return f"{target}, {'met' if met else 'MISSED'}"


def row(scenario, result):
    times = result.times_ms
    ratio = median(times[ALCOVE]) / median(times[scenario.peer])
    return {
        "Scenario": scenario.name,
        "Samples": str(len(times[ALCOVE])),
        **{name: f"{median(ms):.2f} / {p99(ms):.2f}" for name, ms in times.items()},
        "Ratio": f"{ratio:.3f} of {scenario.peer}",
        "Target": verdict(f"{scenario.target:.3g}", ratio <= scenario.target),
    }


def print_table(rows):
    widths = {name: max(len(name), *(len(cells[name]) for cells in rows)) for name in rows[0]}
    heading = {name: name for name in widths}
    rule = {name: "-" * width for name, width in widths.items()}
    print()
    for cells in heading, rule, *rows:
        print("|", " | ".join(cells[name].ljust(width) for name, width in widths.items()), "|")


def print_report(results):
    """Takes pairs of a scenario and its result."""
    print("\nMedian / p99 in ms. Ratios are of medians.")
    print_table([row(scenario, result) for scenario, result in results])
    total = sum(len(ms) for _, result in results for ms in result.times_ms.values())
    disturbed = sum(result.disturbed for _, result in results)
    print(f"\n{disturbed} of {total} samples began while something else was running.")
