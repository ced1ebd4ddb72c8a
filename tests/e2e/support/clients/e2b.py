"""E2B's SDKs, pointed at a daemon. The scenarios are in tests/clients/e2b."""

import json
import os
import re
import select
import subprocess

from ..conversation import Conversation
from ..daemon import ROOT
from ..waiting import PATIENCE_S
from .npm import node_command

NEWEST, OLD, INTERPRETER = "e2b", "e2b-2.52", "@e2b/code-interpreter"


def scenarios(*files):
    return [
        f"{file}.{name}"
        for file in files
        for name in re.findall(
            r"^export async function (\w+)",
            (ROOT / f"tests/clients/e2b/{file}.mjs").read_text(),
            re.MULTILINE,
        )
    ]


class Sdk:
    """One process with a package loaded, on the network of the thread that makes it."""

    def __init__(self, daemon, package):
        self.process = subprocess.Popen(
            node_command("e2b/main.mjs", package),
            env={
                "PATH": "/usr/bin:/bin",
                "HOME": "/tmp",
                "PATIENCE_S": str(PATIENCE_S),
                "E2B_API_URL": daemon.url,
                "E2B_SANDBOX_URL": daemon.url,
                "E2B_DOMAIN": "localhost",
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self):
        with self.process:
            self.process.kill()

    def play(self, scenario, key, **given):
        request = {"scenario": scenario, "key": key, "given": given}
        os.write(self.process.stdin.fileno(), f"{json.dumps(request)}\n".encode())
        if not select.select([self.process.stdout], [], [], 4 * PATIENCE_S)[0]:
            self.process.kill()
        answer = json.loads(self.process.stdout.readline() or '{"failure": "no answer"}')
        if "failure" in answer:
            raise AssertionError(answer["failure"])
        return answer["value"]

    def attempt(self, client, path, *args, id=None):
        """Gives `value`, or `error` (the class's name) and `message`."""
        return self.play("support.call", client.key, id=id, path=path, args=args)

    def call(self, client, path, *args, id=None):
        outcome = self.attempt(client, path, *args, id=id)
        assert "error" not in outcome, outcome
        return outcome.get("value")


class E2bSandbox(Conversation):
    """A sandbox that an SDK has made, and the conversation that it is."""

    def __init__(self, sdk, client, template="base", **options):
        headers = client.headers | {"Alcove-Workspace": client.workspace}
        super().__init__(
            client, sdk.call(client, "create", template, options | {"headers": headers})
        )
        self.sdk = sdk

    def attempt(self, path, *args):
        return self.sdk.attempt(self, path, *args, id=self.id)

    def call(self, path, *args):
        return self.sdk.call(self, path, *args, id=self.id)

    def tokens(self):
        return self.sdk.play("support.tokens", self.key, id=self.id)
