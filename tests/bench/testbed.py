"""A daemon of its own for one measurement, with a client and the peers."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from client import Client
from peers import Peers
from scenarios import new_conversation
from support import Daemon

TEMPLATES = Path(os.environ.get("ALCOVE_TEMPLATE_DIR", "/var/cache/alcove/templates"))


class Testbed(ExitStack):
    def __init__(self, configuration=""):
        super().__init__()
        with ExitStack() as stack:
            # Not /tmp, which may be in memory and so spare Alcove its disk writes.
            folder = tempfile.TemporaryDirectory(prefix="alcove-bench-", dir="/var/tmp")
            self.scratch = Path(stack.enter_context(folder))
            self.daemon = Daemon(self.scratch, configuration)
            stack.callback(self.daemon.stop)
            self.daemon.start()
            self.client = self.connect()
            rootfs = (TEMPLATES / "names/standard/private/rootfs").resolve(strict=True)
            self.peers = Peers(rootfs, self.environment_of_a_run(), self.scratch)
            self.push(stack.pop_all())

    def connect(self):
        return self.enter_context(Client(*self.daemon.address, self.daemon.admin.key))

    def environment_of_a_run(self):
        """The template's variables, and those that size thread pools, for the peers to have too."""
        with new_conversation(self.client) as path:
            printed = self.client.call("POST", path, {"argv": ["env"]})["stdout"]
        return dict(line.split("=", 1) for line in printed.splitlines())
