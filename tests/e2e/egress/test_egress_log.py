"""The connection log."""

import pytest
from support import wait_for
from support.net.egress import Sandbox, reasons
from support.net.internet import ALLOWED
from support.net.sites import BANNER, ECHO_PORT

pytestmark = pytest.mark.usefixtures("internet")


def test_connections_are_logged_with_their_bytes_and_survive_a_restart(daemon_with):
    daemon = daemon_with()
    workspace = daemon.new_workspace()
    sandbox = Sandbox(workspace, "allowed.test")
    sandbox.script(
        f"""
        import socket
        client = socket.create_connection(("allowed.test", {ECHO_PORT}))
        client.sendall(bytes(1000))
        client.shutdown(socket.SHUT_WR)
        client.makefile("rb").read()
        """
    )
    sandbox.curl("allowed.test:9 denied.test")
    sandbox.post("attachments", {"url": "http://neighbour.test/"})
    daemon.restart()

    logged = sandbox.await_connections(4)
    assert [(item["host"], item["port"], item["address"], item["outcome"]) for item in logged] == [
        ("allowed.test", ECHO_PORT, ALLOWED, "allowed"),
        ("allowed.test", 9, ALLOWED, "failed"),
        ("denied.test", None, None, "denied"),
        ("neighbour.test", 80, ALLOWED, "allowed"),
    ]
    assert (logged[0]["bytes_sent"], logged[0]["bytes_received"]) == (1000, 1009 + len(BANNER))
    assert "network.allow" in logged[2]["detail"]
    assert not Sandbox(workspace).items("connections")


def test_a_one_shot_s_connections_go_to_the_daemon_s_log(daemon, workspace):
    config = Sandbox(workspace, "once.allowed.test").id
    workspace.post("runs", {"config": config, "command": "curl once.allowed.test"})
    wait_for(lambda: "once.allowed.test port 80 was allowed" in daemon.log, "the log line")


def test_floods_are_capped_and_so_are_their_records(workspace):
    sandbox = Sandbox(workspace, ALLOWED)
    run = sandbox.script(
        """
        import contextlib, socket
        for i in range(2000):
            with contextlib.suppress(OSError):
                socket.gethostbyname(f"n{i}.denied.test")
        """
    )
    assert len(run["notices"]) <= 17
    assert 0 < len(sandbox.items("connections")) < 2000

    run = sandbox.script(
        f"""
        import contextlib, socket
        for _ in range(8000):
            with contextlib.suppress(ConnectionError), socket.socket() as client:
                client.connect(("{ALLOWED}", 9))
                client.recv(1)
        """
    )
    assert "may open 200 a second" in reasons(run)
