"""Random concurrent calls agree with the model. ALCOVE_TEST_SEED and _STEPS vary them."""

import os

import pytest
from support import host, sandbox_state, wait_for
from support.load import random_calls

pytestmark = [pytest.mark.threads, pytest.mark.on_node]

STEPS = int(os.environ.get("ALCOVE_TEST_STEPS", "100"))


def test_random_concurrent_calls_agree_with_the_model(new_daemon):
    daemon = new_daemon(random_calls.DAEMON)
    calls = random_calls.Model(daemon.new_workspace())

    with calls.load(STEPS):
        pass
    calls.check()
    assert {"run", "upload", "pause", "stop", "fork", "delete", "look"} <= calls.done
    assert all(chat.told_of_loss for chat in calls.chats if chat.lost_files)

    calls.delete_all()
    wait_for(lambda: len(sandbox_state.stored(daemon)) <= 2, "only the pool's disks to be left")
    used = {name: x["used"] for name, x in daemon.admin.get("/v1/status")["capacity"].items()}
    assert used == {"sandboxes": 0, "memory_bytes": 0, "disk_bytes": 0}
    daemon.stop()
    assert not sandbox_state.stored(daemon) and not host.loop_devices(daemon) + host.cgroups(daemon)
