"""A conversation under a network policy of its own."""

import textwrap

from .conversation import Conversation
from .waiting import RUN_TIMEOUT_S, wait_for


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
