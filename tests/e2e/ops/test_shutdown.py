"""SIGTERM's grace period, and what a service manager is told."""

import concurrent.futures
import contextlib
import signal
import socket

import pytest
from support import Conversation, output, wait_for
from support.waiting import PATIENCE_S

pytestmark = pytest.mark.threads

UNTIL_GO = "echo kept >file; echo begun; until test -e go; do sleep 0.02; done; echo ended"


@contextlib.contextmanager
def stopping(daemon):
    """Gives a conversation, and the reply to come of the run that it had going at the signal."""
    chat = Conversation(daemon.new_workspace())
    chat.start("sleep 3000")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        reply = pool.submit(chat.run, UNTIL_GO, timeout_s=60)
        wait_for(lambda: chat.get("files/file", expect=...).body == b"kept\n")
        daemon.process.send_signal(signal.SIGTERM)
        wait_for(lambda: "stopping, with 1 runs" in daemon.log)
        yield chat, reply
    assert daemon.process.wait(2 * PATIENCE_S) == 0
    daemon.stop()


def test_a_run_may_finish_but_none_starts_and_none_in_the_background_is_awaited(new_daemon):
    daemon = new_daemon("pool_size = 0\nstop_grace_s = 3000")
    with stopping(daemon) as (chat, reply):
        assert chat.run("true", expect="stopping").headers["Retry-After"]
        chat.get("/readyz", expect="stopping")
        chat.get("/healthz")
        chat.put("files/go", data=b"")
        assert output(reply.result()) == "begun\nended\n"
    daemon.start()
    assert chat.sh("cat file") == "kept\n"


@pytest.mark.parametrize("grace_s", [0.2, 3000], ids=["its end", "a second signal"])
def test_a_run_that_outlasts_the_grace_period_is_interrupted_and_answered(new_daemon, grace_s):
    daemon = new_daemon(f"pool_size = 0\nstop_grace_s = {grace_s}")
    with stopping(daemon) as (chat, reply):
        if grace_s > 1:
            daemon.process.send_signal(signal.SIGINT)
        assert reply.result()["status"] == "interrupted"
    daemon.start()
    assert chat.sh("cat file") == "kept\n"


def test_the_service_manager_hears_of_readiness_life_and_the_stop(new_daemon):
    daemon = new_daemon("pool_size = 0", start=False)
    path = daemon.directory / "notify"
    daemon.wrapper = ["env", f"NOTIFY_SOCKET={path}", "WATCHDOG_USEC=200000"]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(path))
        manager.settimeout(PATIENCE_S)
        daemon.start()
        assert [manager.recv(64) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        daemon.process.send_signal(signal.SIGTERM)
        wait_for(lambda: manager.recv(64) == b"STOPPING=1")
        daemon.stop()
