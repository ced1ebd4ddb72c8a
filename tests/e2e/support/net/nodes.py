"""
A second Alcove as a node, on the "server" of internet.py. The daemon under test is on a machine of
its own, whose only way out is the link to the node:

    "daemon" 198.51.100.1 ── link ── 198.51.100.2 "server" ── "internet"
"""

import contextlib
import json
import os
import shutil

from ..client import quote
from ..daemon import Daemon
from ..waiting import PATIENCE_S
from .internet import PRIVATE, Internet, _inside, _ip

NODE = "198.51.100.2"
OPEN_NETWORK = {"default": "allow_public", "allow": [PRIVATE]}


class NodeNetwork(Internet):
    node_address = NODE

    def __init__(self, directory):
        super().__init__(directory)
        self._daemon = self._new_namespace()
        self._ports = iter(range(8640, 9640))
        peer = f"/proc/{os.getpid()}/fd/{self._server.fileno()}"
        _ip(self._daemon, f"link add link0 type veth peer name link0 netns {peer}")
        for namespace, number in ((self._daemon, 1), (self._server, 2)):
            address = f"address add 198.51.100.{number}/24 dev link0"
            _ip(namespace, "link set lo up", address, "link set link0 up")

    def at_daemon(self):
        return _inside(self._daemon)

    def free_port(self):
        return next(self._ports)

    @contextlib.contextmanager
    def link_cut(self):
        """Packets vanish, as when a cable is pulled far away: nothing is refused or reset."""
        ends = ((self._daemon, NODE), (self._server, "198.51.100.1"))
        for namespace, other in ends:
            _ip(namespace, f"neigh replace {other} lladdr 02:00:00:00:00:99 dev link0")
        try:
            yield
        finally:
            for namespace, other in ends:
                _ip(namespace, f"neigh del {other} dev link0")


class Node(Daemon):
    """It keeps its address over a restart. `team` is its administrator, in the key's workspace."""

    def __init__(self, node_network, directory, config=""):
        super().__init__(
            directory, f"{config}[gateway]\nca_file = {json.dumps(str(node_network.ca_file))}\n"
        )
        self.node_network = node_network
        listen = f"{node_network.node_address}:{node_network.free_port()}"
        self.wrapper = [*node_network.wrapper, "sh", "-c", f'exec "$@" --listen {listen}', "-"]
        self.team = self.key = None

    def http_connection(self, timeout_s):
        """From its own machine, so that it can be asked while the link is cut."""
        connection = super().http_connection(timeout_s)
        with self.node_network.at_server():
            connection.connect()
        return connection

    def start(self):
        with self.node_network.at_server():
            super().start()
        if self.team is None:
            self.team = self.admin.within("default")
            self.team.patch("features", {"code_channels": ["api"]})
            self.add_template("plain")
            self.key = self.team.as_role("backend").key
        return self

    def add_template(self, name, /, **settings):
        self.team.put(
            f"configs/{quote(name)}",
            {"network": OPEN_NETWORK, "delete_paused_after_h": 0} | settings,
        )
        return name

    def reinstall(self):
        """The machine is replaced by an empty one at the same address, which has another key."""
        self.kill()
        shutil.rmtree(self.state_dir)
        self.admin = self.team = None
        return self.start()

    def settings(self, **connection):
        """Those of a configuration that uses it."""
        return {"type": "e2b", "connection": {"url": self.url, "key": self.key} | connection}

    def sandboxes(self):
        return self.e2b("GET", "/v2/sandboxes?limit=1000")

    def snapshots(self):
        return self.e2b("GET", "/snapshots?limit=1000")

    def e2b(self, method, path, body=None):
        with contextlib.closing(self.http_connection(PATIENCE_S)) as connection:
            connection.request(method, path, body and json.dumps(body), {"X-API-Key": self.key})
            reply = connection.getresponse()
            text = reply.read()
        assert reply.status < 300, text
        return text and json.loads(text)


@contextlib.contextmanager
def running(daemon):
    try:
        yield daemon.start()
    finally:
        try:
            daemon.stop()
        finally:
            shutil.rmtree(daemon.state_dir, ignore_errors=True)
