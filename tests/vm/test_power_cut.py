"""Tests that run on the host and drive a machine from outside."""

import collections
import os

from machine import Machine

CUTS = int(os.environ.get("ALCOVE_TEST_CUTS", "1"))
# How many of each must be acknowledged before the power goes; see guest/power_cut.py.
KINDS = dict.fromkeys("Setting Attachment Artifact Paused Stopped Saved Snapshot".split(), 2)
KINDS |= {"Put": 2, "Fsynced": 2, "Database": 2, "Older": 1, "Unsynced": 1}


def test_a_power_cut_loses_only_what_was_not_synced():
    with Machine(os.environ["ALCOVE_BIN"]) as machine:
        machine.boot(
            "sysctl -q vm.dirty_writeback_centisecs=0; cd /var/tmp; echo kept >synced; sync;"
            "echo lost >unsynced; echo written; sleep infinity"
        )
        assert next(machine.output) == "written\n"
        machine.cut_power()

        machine.boot("cd /var/tmp; grep -hs . synced unsynced; exit 3")
        assert list(machine.output) == ["kept\n"]
        assert machine.wait() == 3


def boot_and_check(machine, mode, acknowledged):
    """The guest writes nothing back by itself, so whatever the daemon does not sync is lost."""
    machine.boot(
        "sysctl -q vm.dirty_writeback_centisecs=0\n"
        f"python3 -B tests/vm/guest/power_cut.py {mode} <<END\n{''.join(acknowledged)}END"
    )
    first = machine.output.readline()
    assert first == f"checked {len(acknowledged)}\n", (first, machine.wait())


def test_a_power_cut_loses_nothing_that_the_daemon_acknowledged():
    acknowledged = []
    with Machine(os.environ["ALCOVE_BIN"]) as machine:
        for _ in range(CUTS):
            boot_and_check(machine, "load", acknowledged)
            counts = collections.Counter()
            # The lines that were on their way when the power went count too.
            for line in filter(lambda line: line.endswith("\n"), machine.output):
                assert line.split()[0] in KINDS, line
                acknowledged.append(line)
                counts[line.split()[0]] += 1
                if all(counts[kind] >= least for kind, least in KINDS.items()):
                    machine.qemu.kill()
            machine.cut_power()
            assert {*counts} == {*KINDS}
        boot_and_check(machine, "check", acknowledged)
        assert machine.wait() == 0
        print(len(acknowledged), "were acknowledged")
