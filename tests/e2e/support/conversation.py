"""A client within one conversation, with short ways to run code."""

import uuid

from .client import Client, quote


class Conversation(Client):
    """
    Conversation(client, name=None) names a conversation of the client's workspace; its first use
    makes it. Keywords of the methods below are fields of the run's request.
    """

    def __init__(self, client, name=None):
        vars(self).update(vars(client))
        self.id = name or f"c-{uuid.uuid4().hex[:12]}"
        self.base = f"/v1/workspaces/{quote(client.workspace)}/conversations/{quote(self.id)}"

    def run(self, command=None, *, expect=None, headers=None, **fields):
        """The reply to a shell line, an argv (a list) or `fields` alone, however the run ends."""
        if command is not None:
            fields["argv" if isinstance(command, list) else "command"] = command
        return self.post("runs", fields, expect=expect, headers=headers)

    def python(self, code, **fields):
        return self.run(language="python", code=code, **fields)

    def node(self, code, **fields):
        return self.run(language="node", code=code, **fields)

    def sh(self, command, **fields):
        """The standard output of a shell line or an argv that must succeed."""
        return output(self.run(command, **fields))

    def py(self, code, **fields):
        """The standard output of Python code that must succeed."""
        return output(self.python(code, **fields))

    def start(self, command=None, **fields):
        """Starts a background run, and gives its path."""
        return f"runs/{self.run(command, background=True, **fields)['id']}"

    def finish(self, path):
        """Waits for the end of the run at this path."""
        run = self.get(path, query={"wait_s": 120})
        assert run["status"] != "running", run
        return run


def output(run):
    ending = f"{run['status']} (code {run['exit_code']}, signal {run['signal']})"
    assert run["status"] == "succeeded", f"{ending}: {run['stderr']} {run['notices']}"
    return run["stdout"]


def notices(run):
    """The codes of a run's notices, less `cpu_limit`, which any run can get on a slow machine."""
    return [notice["code"] for notice in run["notices"] if notice["code"] != "cpu_limit"]
