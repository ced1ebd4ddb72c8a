"""
The daemon is killed at random moments under load: nothing that it acknowledged is lost, and nothing
is left on the host. ALCOVE_TEST_KILLS says how often.
"""

import os
import time

from support import host, sandbox_state, wait_for
from support.load import random_calls
from support.volume import small_volume
from support.waiting import PATIENCE_S

KILLS = int(os.environ.get("ALCOVE_TEST_KILLS", "3"))
OUT_OF_SPACE = {"no_space", "no_capacity", "workspace_unavailable"}


def pass_a_random_time(calls, most_s):
    time.sleep(calls.random.random() * most_s)


def kill(calls):
    daemon = calls.workspace.daemon
    # Among them is the launcher, which as pid 1 outlasts any that starts later.
    processes = host.processes(daemon)
    calls.dying = True
    daemon.kill()

    def leftovers():
        alive = [process for process in processes if not process.ended]
        return alive + host.loop_devices(daemon) + host.cgroups(daemon) + host.mounts(daemon)

    return leftovers


def start_again(calls, leftovers):
    """Half the time at once, while the sandboxes of the last daemon are still ending."""
    if calls.random.random() < 0.5:
        wait_for(lambda: not leftovers(), "nothing to be left", PATIENCE_S)
    calls.workspace.daemon.start()
    calls.dying = False


def check_that_all_can_be_deleted(calls):
    daemon = calls.workspace.daemon
    calls.delete_all()
    wait_for(lambda: len(sandbox_state.stored(daemon)) <= 2, "only the pool's disks to be left")
    assert daemon.admin.get("/v1/status")["capacity"]["disk_bytes"]["used"] == 0
    leftovers = kill(calls)
    wait_for(lambda: not leftovers(), "nothing to be left", PATIENCE_S)


def test_a_kill_at_any_moment_loses_nothing_and_leaves_nothing(new_daemon):
    daemon = new_daemon(random_calls.DAEMON)
    calls = random_calls.Model(daemon.new_workspace())

    for _ in range(KILLS):
        with calls.load():
            pass_a_random_time(calls, 0.8)
            leftovers = kill(calls)
        if calls.random.random() < 0.2:
            daemon.spawn()
            pass_a_random_time(calls, 0.05)
            daemon.kill()
        start_again(calls, leftovers)
        calls.check()
    check_that_all_can_be_deleted(calls)


def test_nor_does_one_while_another_program_has_filled_the_state_volume(new_daemon):
    daemon = new_daemon(random_calls.DAEMON + "capacity.reserve_mb = 16", start=False)
    with small_volume(daemon, 512) as volume:
        calls = random_calls.Model(daemon.start().new_workspace())

        for _ in range(KILLS):
            with calls.load():
                pass_a_random_time(calls, 0.6)
                calls.excused = OUT_OF_SPACE
                volume.fill()
                pass_a_random_time(calls, 0.4)
                leftovers = kill(calls)
            wait_for(lambda: not leftovers(), "nothing to be left", PATIENCE_S)
            volume.clear()
            start_again(calls, leftovers)
            calls.excused = set()
            calls.check()
        check_that_all_can_be_deleted(calls)
