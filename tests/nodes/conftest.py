"""A daemon and a node, on the machines of support/net/nodes.py."""

import contextlib

import pytest

pytest.register_assert_rewrite("support")

from fault_proxy import FaultProxy  # noqa: E402
from support import Daemon  # noqa: E402
from support.net.nodes import Node, NodeNetwork, running  # noqa: E402
from support.skills.installs import Config  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def node_network(tmp_path_factory):
    with contextlib.closing(
        NodeNetwork(tmp_path_factory.mktemp("network"))
    ) as made, made.at_daemon():
        yield made


@pytest.fixture
def stack():
    """What is entered here ends in reverse, so a daemon ends before what it uses."""
    with contextlib.ExitStack() as made:
        yield made


@pytest.fixture
def started(stack, tmp_path_factory):
    """started(Daemon, ...) gives one for this test alone."""

    def start(kind, *before, config=""):
        made = kind(*before, tmp_path_factory.mktemp("daemon"), f"pool_size = 0\n{config}")
        return stack.enter_context(running(made))

    return start


@pytest.fixture
def node(node_network, started):
    node_network.log.clear()
    yield started(Node, node_network)
    node_network.assert_nothing_denied_arrived()


@pytest.fixture
def fault_proxy(node, stack):
    return stack.enter_context(FaultProxy(node.address))


@pytest.fixture
def daemon(node, fault_proxy, started):
    return started(Daemon)


@pytest.fixture
def workspace(daemon):
    return daemon.new_workspace()


@pytest.fixture
def remote(workspace, node):
    """remote(connection={...}, **settings) gives a configuration on the node."""

    def make(connection=None, **settings):
        return Config(workspace, **node.settings(**connection or {}), template="plain", **settings)

    return make
