"""
Each test runs on the daemon's machine of support/net/internet.py, which has no route out. The store
is on that network's other machine. A test that needs only a daemon with a bucket takes `daemon`.
"""

import contextlib
import shutil

import pytest

pytest.register_assert_rewrite("support", "objectstore")

from objectstore import QUICK, SECRET_KEY, Bucket, Relay, Seaweed  # noqa: E402
from support import Daemon  # noqa: E402
from support.net.internet import ALLOWED, Internet  # noqa: E402


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    directory = tmp_path_factory.mktemp("seaweed")
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, directory / "data")
        made = stack.enter_context(contextlib.closing(Internet(tmp_path_factory.mktemp("net"))))
        with made.at_hosts():
            stack.callback(Seaweed(directory).close)
        yield made


@pytest.fixture(autouse=True)
def internet(network):
    network.log.clear()
    with network.at_server():
        yield network


@pytest.fixture
def new_bucket(internet):
    made = []

    def make():
        made.append(Bucket(internet.at_hosts))
        return made[-1]

    yield make
    for bucket in made:
        bucket.drop()


@pytest.fixture
def new_relay(internet):
    """new_relay(host, tls=None) gives another way to the store."""
    with contextlib.ExitStack() as stack:

        def make(host=ALLOWED, tls=None):
            with internet.at_hosts():
                return stack.enter_context(contextlib.closing(Relay(host, tls)))

        yield make


@pytest.fixture
def new_daemon(internet, new_bucket, new_relay, tmp_path_factory):
    """
    new_daemon(config="", start=True) gives a daemon for this test alone, which ends before the
    relays and buckets do. Its log must not have the store's key.
    """

    def end(daemon):
        try:
            daemon.stop()
        finally:
            shutil.rmtree(daemon.state_dir, ignore_errors=True)
        assert not any(SECRET_KEY in log.read_text() for log in daemon.directory.glob("*.log"))

    def make(config="", start=True):
        daemon = Daemon(tmp_path_factory.mktemp("daemon"), config)
        daemon.wrapper = internet.wrapper
        stack.callback(end, daemon)
        return daemon.start() if start else daemon

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture
def bucket(new_bucket):
    return new_bucket()


@pytest.fixture
def relay(new_relay):
    return new_relay()


@pytest.fixture
def daemon(new_daemon, relay, bucket):
    """Its files are in `bucket`, by way of `relay`."""
    return new_daemon(QUICK + relay.config(bucket))


@pytest.fixture
def workspace(daemon):
    return daemon.new_workspace()
