"""Python code that looks around inside a sandbox, and reports what it finds."""

import json
import textwrap

from .conversation import output
from .waiting import PATIENCE_S, wait_for

_PRELUDE = '''
import errno, json, os, sys
assert ("pandas" in sys.modules) == {warm}, "the run was not started as the test meant"

def report(value):
    print(json.dumps(value))

def read(path):
    with open(path, errors="replace") as file:
        return file.read()

def attempt(function, *arguments):
    """Gives "ok", or the name of the errno."""
    try:
        function(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"

globals().update(json.loads({given!r}))
'''


def await_warm(daemon):
    def ready():
        return daemon.admin.get("/v1/status")["pool"]["ready"]

    wait_for(ready, "the warm interpreter", timeout_s=4 * PATIENCE_S)


class Probe:
    """
    probe(conversation, code, **given) gives what the code passed to report(). The code can use
    read() and attempt() too, and has `given` as variables. A cold run is init's own child, and a
    warm one is forked from the warm interpreter: each is confined by code of its own.
    """

    def __init__(self, warm):
        self.warm = warm

    def request(self, code, **given):
        code = _PRELUDE.format(warm=self.warm, given=json.dumps(given)) + textwrap.dedent(code)
        form = {"language": "python", "code": code} if self.warm else {}
        return (form or {"argv": ["python3", "-c", code]}) | {"max_stdout_chars": 100_000}

    def run(self, conversation, code, **given):
        if self.warm:
            await_warm(conversation.daemon)
        return conversation.run(**self.request(code, **given))

    def __call__(self, conversation, code, **given):
        return json.loads(output(self.run(conversation, code, **given)))


cold, warm = Probe(warm=False), Probe(warm=True)
