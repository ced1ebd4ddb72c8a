"""Waiting on a condition."""

import os
import time

# In the emulated machine everything takes this many times as long.
SLOWNESS = float(os.environ.get("ALCOVE_TEST_SLOWNESS", "1"))
PATIENCE_S = 30 * SLOWNESS
RUN_TIMEOUT_S = min(120 * SLOWNESS, 600)  # from a configuration's default to its most


def wait_for(condition, what="the condition", timeout_s=PATIENCE_S):
    """Calls `condition` until it gives something true, and returns that."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.002
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.1)
    return result
