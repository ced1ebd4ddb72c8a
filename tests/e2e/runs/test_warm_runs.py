"""Runs that are forked from one interpreter stay apart, and don't depend on it."""

import signal
import subprocess
import sys

import pytest
from support import Conversation, host, wait_for
from support.daemon import ROOT
from support.probe import await_warm, warm
from support.waiting import PATIENCE_S

pytestmark = pytest.mark.smoke

IS_WARM = "import sys; print('pandas' in sys.modules)"


def test_a_one_shot_and_a_new_conversations_first_run_are_warm(daemon, workspace, conversation):
    for place in workspace, conversation:
        await_warm(daemon)
        assert place.post("runs", {"language": "python", "code": IS_WARM})["stdout"] == "True\n"


@pytest.mark.vm
def test_every_warm_run_has_random_numbers_of_its_own(new_conversation):
    code = """
        import multiprocessing, random, ssl, tempfile, uuid, numpy, pandas
        report([
            random.random(),
            numpy.random.random(),
            numpy.random.default_rng().random(),
            str(pandas.Series(range(1000)).sample(8).tolist()),
            ssl.RAND_bytes(16).hex(),
            uuid.uuid4().hex,
            tempfile.mktemp(),
            multiprocessing.current_process().authkey.hex(),
        ])
    """
    one, other = new_conversation(), new_conversation()
    draws = [warm(conversation, code) for conversation in (one, one, other)]

    assert all(len(set(of_one_source)) == len(draws) for of_one_source in zip(*draws)), draws


@pytest.mark.vm
def test_a_warm_run_leaves_nothing_for_the_next(new_conversation):
    look = """
        import builtins, pandas
        report([hasattr(pandas, "left"), hasattr(builtins, "left"), "LEFT" in os.environ,
                pandas.options.display.max_rows == 7])
    """
    leave = """
        import builtins, pandas
        pandas.left = builtins.left = os.environ["LEFT"] = "secret"
        pandas.options.display.max_rows = 7
    """
    one, other = new_conversation(), new_conversation()

    assert warm(one, leave + look) == [True] * 4
    assert warm(one, look) == warm(other, look) == [False] * 4


@pytest.mark.vm
def test_a_warm_run_cannot_write_to_what_it_shares_with_the_interpreter(conversation):
    code = """
        flags = [x.split() for x in read("/proc/self/smaps").splitlines() if "VmFlags" in x]
        report({
            "shared and writable": sum("sh" in words and "mw" in words for words in flags),
            "program": attempt(os.utime, "/proc/self/exe"),
            "own copy": attempt(os.utime, sys.executable),
        })
    """
    found = warm(conversation, code)

    assert found == {"shared and writable": 0, "program": "EROFS", "own copy": "ok"}


@pytest.mark.vm
@pytest.mark.parametrize("signal", ["KILL", "TERM", "STOP"])
def test_a_spare_that_was_signalled_is_replaced(conversation, signal):
    def spares():
        return {x.name for x in host.inside(conversation) if x.status["NSsid"] == x.status["NSpid"]}

    code = f"import os, signal; print('ran'); os.kill(-1, signal.SIG{signal})"
    warm(conversation, "report(None)")
    wait_for(lambda: "python3" in spares(), "a warm spare", timeout_s=PATIENCE_S)

    conversation.sh(f"kill -{signal} -1")
    ran = conversation.run(language="python", code=code)["stdout"]

    assert (ran, conversation.sh("echo too")) == ("ran\n", "too\n")


def test_a_dead_interpreter_costs_only_speed_and_is_replaced(new_daemon):
    daemon = new_daemon("pool_size = 1")
    conversation = Conversation(daemon.new_workspace())
    warm(conversation, "report(None)")
    (interpreter,) = host.interpreters(daemon)
    interpreter.send(signal.SIGKILL)

    # Each of these runs must succeed: from a spare that is left, then cold, then warm again.
    for state in "False\n", "True\n":
        wait_for(lambda: conversation.py(IS_WARM) == state, state, timeout_s=4 * PATIENCE_S)


def test_a_stuck_interpreter_does_not_keep_the_daemon_from_stopping(new_daemon):
    daemon = new_daemon("pool_size = 1")
    await_warm(daemon)
    (interpreter,) = host.interpreters(daemon)
    interpreter.send(signal.SIGSTOP)
    try:
        daemon.stop()
        assert interpreter.ended
    finally:
        interpreter.send(signal.SIGKILL)


def test_a_fork_that_is_kept_from_receiving_all_its_cgroups_goes_no_further():
    """A program in the sandbox can do this to it, though only within microseconds."""
    code = """if True:
        import os, resource, socket, warm
        ours, theirs = socket.socketpair()
        for room in 4, 1:
            socket.send_fds(theirs, [b"0"], [0, 1, 2, 2])
            os.close(free := os.dup(0))
            resource.setrlimit(resource.RLIMIT_NOFILE, (free + room, 100))
            print(len([os.close(fd) for fd in warm.receive(ours)]), flush=True)
    """
    done = subprocess.run(
        [sys.executable, "-Bc", code], cwd=ROOT / "src/guest", capture_output=True, text=True
    )
    assert done.stdout == "4\n" and "descriptors are missing" in done.stderr, done.stderr
