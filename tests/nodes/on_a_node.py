"""
A pytest plug-in that runs end-to-end tests unchanged with their sandboxes on a node. Each daemon's
system default, and each configuration that a test makes, becomes one of the type e2b. What such a
configuration leaves to its template becomes a configuration on the node.

shared_tests.txt says which tests apply.
"""

import contextlib
import fnmatch
import functools
import json
import pathlib
import re
import uuid

import pytest

_LINES = [
    line.split("#")[0].strip()
    for line in pathlib.Path(__file__).with_name("shared_tests.txt").read_text().splitlines()
]
FILES = [line for line in _LINES if line.endswith(".py")]
LEFT_OUT = [line[1:].strip() for line in _LINES if line.startswith("-")]


def pytest_ignore_collect(collection_path):
    if collection_path.name.startswith("test_") and collection_path.name not in FILES:
        return True
    return None


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        return any(fnmatch.fnmatchcase(item.name, pattern) for pattern in LEFT_OUT)

    config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
    items[:] = [item for item in items if not is_left_out(item)]


def _moved(node, settings):
    settings = dict(settings)
    own = {name: settings.pop(name) for name in ("resources", "template") if name in settings}
    template = node.add_template(uuid.uuid4().hex, **own) if own else "plain"
    return settings | node.settings() | {"template": template}


@pytest.fixture(scope="session", autouse=True)
def node(tmp_path_factory):
    # A plug-in is loaded before these can be found.
    from support import Client, Daemon
    from support.nodes import Farm, Node, running

    request, spawn = Client.request, Daemon.spawn

    def request_there(client, method, path="", *body, **options):
        makes = method == "PUT" and re.search("/configs/[^/]+$", client.resolve(path))
        if makes and client.daemon is not made:
            body = (_moved(made, body[0]),)
        return request(client, method, path, *body, **options)

    def spawn_there(daemon):
        if "connection.url" not in daemon.config:
            given = {"type": "e2b", "connection.url": made.url, "connection.key": made.key}
            given["template"] = "plain"
            lines = (f"system_default.{key} = {json.dumps(text)}\n" for key, text in given.items())
            daemon.config = "".join(lines) + daemon.config
        spawn(daemon)

    with contextlib.ExitStack() as stack:
        farm = stack.enter_context(contextlib.closing(Farm(tmp_path_factory.mktemp("farm"))))
        made = stack.enter_context(running(Node(farm, tmp_path_factory.mktemp("node"))))
        stack.enter_context(farm.at_front())
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(Client, "request", request_there)
        for name in ("get", "head", "put", "patch", "post", "delete"):
            patch.setattr(Client, name, functools.partialmethod(request_there, name.upper()))
        patch.setattr(Daemon, "spawn", spawn_there)
        yield made
