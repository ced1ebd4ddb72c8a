"""What one daemon and its descendants hold. Nothing of another daemon's is counted."""

import contextlib
import os
import re

from support import host, sandbox_state

MEMORY_OF_SERVER, MEMORY_OF_REST = "Memory of the server, KB", "Memory of the rest, KB"
DATABASE = "Descriptors of the database"
# Connections are opened on demand, and kept: 16 readers, a writer and a checkpointer, each with the
# database and its log. Beside them are the shared index, and the log once more for syncing.
MOST_FOR_DATABASE = 18 * 2 + 2
# Pages that the allocator has partly in use vary by some 4 MB from one look to the next.
MEMORY_SLACK_KB = 6144


def _descriptors(process):
    targets = []
    with contextlib.suppress(OSError):
        for name in os.listdir(f"/proc/{process.pid}/fd"):
            targets.append(os.readlink(f"/proc/{process.pid}/fd/{name}"))
    return targets


def _memory_kb(process):
    """Its share of the pages that no file backs, since the kernel can drop those that one does."""
    figures = re.findall(r"^(?:Pss_Anon|SwapPss): +(\d+)", process.read("smaps_rollup"), re.M)
    return sum(map(int, figures))


def _mounts(listing):
    return [tuple(line.split()[2:5]) for line in listing.splitlines()]


def _count_mounts(daemon, processes):
    """Those of each of its namespaces, less the host's own, which follow the host."""
    hosts = set(_mounts(host.read("/proc/self/mountinfo")))
    members = {process.namespace("mnt"): process for process in processes}
    listed = (mount for member in members.values() for mount in _mounts(member.read("mountinfo")))
    return sum(mount not in hosts for mount in listed) + len(host.mounts(daemon))


def measure(daemon):
    server, rest = host.Process(daemon.process.pid), host.processes(daemon)
    everyone = [server, *rest]
    descriptors = [target for process in everyone for target in _descriptors(process)]
    of_database = sum("/alcove.db" in target for target in descriptors)
    return {
        MEMORY_OF_SERVER: _memory_kb(server),
        MEMORY_OF_REST: sum(map(_memory_kb, rest)),
        "Descriptors": len(descriptors) - of_database,
        DATABASE: of_database,
        "Processes": len(everyone),
        "Threads": sum(int(process.status.get("Threads", 0)) for process in everyone),
        "Mounts": _count_mounts(daemon, everyone),
        "Loop devices": len(host.loop_devices(daemon)),
        "Cgroups": len(host.cgroups(daemon)),
        "Disks and stored files": len(sandbox_state.stored(daemon)),
    }


def counts(held):
    """All that should come back exactly."""
    return {k: v for k, v in held.items() if k not in (MEMORY_OF_SERVER, MEMORY_OF_REST, DATABASE)}


def excess(start, now, with_memory=True):
    """Says what is not back at its starting level."""
    most = start | {DATABASE: MOST_FOR_DATABASE}
    for name in MEMORY_OF_SERVER, MEMORY_OF_REST:
        most[name] = start[name] + MEMORY_SLACK_KB if with_memory else now[name]
    return [f"{name}: {now[name]}, from {start[name]}" for name in now if now[name] > most[name]]
