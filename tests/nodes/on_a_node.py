"""
A pytest plug-in that runs end-to-end tests unchanged with their sandboxes on a node. Each daemon's
system default, and each configuration that a test makes, becomes one of the type e2b. What such a
configuration leaves to its template becomes a configuration on the node.

It keeps the tests that are marked `on_node`, less those marked `local_only`.
"""

import contextlib
import functools
import json
import re
import uuid

import pytest


def pytest_collection_modifyitems(config, items):
    def applies(item):
        return item.get_closest_marker("on_node") and not item.get_closest_marker("local_only")

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)


def _moved(node, settings):
    settings = dict(settings)
    own = {name: settings.pop(name) for name in ("resources", "template") if name in settings}
    template = node.add_template(uuid.uuid4().hex, **own) if own else "plain"
    return settings | node.settings() | {"template": template}


@pytest.fixture(scope="session", autouse=True)
def node(tmp_path_factory):
    # A plug-in is loaded before these can be found.
    from support import Client, Daemon
    from support.net.nodes import Node, NodeNetwork, running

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
        node_network = stack.enter_context(
            contextlib.closing(NodeNetwork(tmp_path_factory.mktemp("network")))
        )
        made = stack.enter_context(running(Node(node_network, tmp_path_factory.mktemp("node"))))
        stack.enter_context(node_network.at_daemon())
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(Client, "request", request_there)
        for name in ("get", "head", "put", "patch", "post", "delete"):
            patch.setattr(Client, name, functools.partialmethod(request_there, name.upper()))
        patch.setattr(Daemon, "spawn", spawn_there)
        yield made
