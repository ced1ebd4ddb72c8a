"""A small `make soak`, with every kind of step in it."""

import re
import subprocess

import pytest
from support import ROOT

pytestmark = pytest.mark.threads


def test_mixed_runs_give_their_results_and_leave_nothing_behind():
    size = ["--runs", "200", "--clients", "8", "--rounds", "1", "--no-memory"]
    done = subprocess.run([ROOT / "tests/soak/run", *size], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) runs by 8 clients .* 0 errors", done.stdout)[1]) >= 200
