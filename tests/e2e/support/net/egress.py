"""A conversation under a network policy of its own."""

import textwrap
import uuid

from ..conversation import Conversation
from ..waiting import RUN_TIMEOUT_S, wait_for
from .sites import ECHO_PORT


def rule(host, action=None, path=None, methods=None, **headers):
    fields = {"host": host, "action": action, "path": path, "methods": methods}
    if headers:
        fields["headers"] = [{"name": name, "value": value} for name, value in headers.items()]
    return {name: value for name, value in fields.items() if value is not None}


def reasons(run, code="egress_denied"):
    return " ".join(notice["detail"] for notice in run["notices"] if notice["code"] == code)


class Sandbox(Conversation):
    def __init__(self, workspace, *allow, **network):
        super().__init__(workspace)
        self.config = workspace.at(f"configs/{self.id}")
        self.config.put("", {"network": {"allow": allow} | network, "timeout_s": RUN_TIMEOUT_S})
        self.put("", {"config": self.id})

    def curl(self, arguments):
        return self.run(f"curl --silent --show-error --fail-with-body {arguments}").json

    def script(self, code):
        """Runs indented Python code, which must succeed."""
        run = self.python(textwrap.dedent(code)).json
        assert run["status"] == "succeeded", run
        return run

    def fetches(self, url):
        run = self.curl(url)
        assert run["exit_code"] == 0 and run["stdout"].startswith("hello from"), run
        assert not reasons(run) + reasons(run, "egress_failed"), run

    def is_refused(self, arguments, *words, code="egress_denied"):
        run = self.curl(arguments)
        assert run["status"] == "failed", run
        for word in words:
            assert word in reasons(run, code), run
        return run

    def await_connections(self, count):
        """The log, oldest first, once it has this many."""

        def read():
            items = self.items("connections")
            return len(items) >= count and items[::-1]

        return wait_for(read, f"{count} connections in the log")


class EchoClient:
    """
    A connection that a background run holds open. With a `path` it is a WebSocket's, which names
    the host `named`, by TLS if the port is 443.
    """

    _CODE = """if True:
        import os, socket, ssl, sys, time
        host, port, path, named, signal_file = sys.argv[1:]
        echo = socket.create_connection((host, int(port)))
        if port == "443":
            echo = ssl.create_default_context().wrap_socket(echo, server_hostname=named)
        if path:
            upgrade = "Connection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n"
            echo.sendall(f"GET {path} HTTP/1.1\\r\\nHost: {named}\\r\\n{upgrade}".encode())
        assert echo.recv(999).startswith((b"220", b"HTTP/1.1 101"))
        print("open", flush=True)
        while not os.path.exists(signal_file):
            time.sleep(0.01)
        echo.sendall(b"again")
        assert echo.recv(99) == b"again"
    """

    def __init__(self, conversation, host, port=ECHO_PORT, path="", named=None):
        self.conversation, self.signal_file, self.ended = conversation, uuid.uuid4().hex, None
        arguments = [host, str(port), path, named or host, self.signal_file]
        self.run = conversation.start(["python3", "-IS", "-c", self._CODE, *arguments])

        def opened():
            run = conversation.get(self.run).json
            assert run["status"] == "running", run
            return run["stdout"]

        wait_for(opened, f"a connection to {host}")

    def is_open(self):
        """Ends the run."""
        self.conversation.put(f"files/{self.signal_file}", data=b"")
        self.ended = self.conversation.finish(self.run).json
        return self.ended["status"] == "succeeded"
