"""The Debian package on a stock system with systemd. guest/package has the steps."""

import os
from pathlib import Path

from machine import Machine

TIMEOUT_S = 1200


def test_the_package_serves_through_a_restart_a_dead_launcher_and_a_reboot():
    with Machine(os.environ["ALCOVE_BIN"], [Path(os.environ["ALCOVE_DEB"])]) as machine:
        machine.boot("tests/vm/guest/package first_boot", TIMEOUT_S)
        printed = "".join(machine.output)
        print(printed)
        assert printed.endswith("rebooting\n") and machine.qemu.wait() == 0
        machine.cut_power()

        assert machine.run("tests/vm/guest/package second_boot", TIMEOUT_S) == 0
