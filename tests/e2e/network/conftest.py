"""Each test here runs on the daemon's machine of support/internet.py."""

import contextlib
import json
import shutil

import pytest
from support import Daemon
from support.internet import Internet
from support.mirrors import Mirrors, make_template


@pytest.fixture(scope="session")
def shared_internet(tmp_path_factory):
    with contextlib.closing(Internet(tmp_path_factory.mktemp("internet"))) as made:
        yield made


@contextlib.contextmanager
def _daemon_on(internet, directory, config="", **gateway):
    settings = "".join(f"{name} = {json.dumps(value)}\n" for name, value in gateway.items())
    made = Daemon(directory, f"{config}[gateway]\n{settings}")
    made.wrapper = internet.wrapper
    try:
        with internet.at_server():
            made.start()
        yield made
    finally:
        try:
            made.stop()
        finally:
            shutil.rmtree(made.state_dir, ignore_errors=True)


@pytest.fixture(scope="session")
def connected_daemon(shared_internet, tmp_path_factory):
    directory = tmp_path_factory.mktemp("connected")
    with _daemon_on(shared_internet, directory, ca_file=str(shared_internet.ca_file)) as made:
        yield made


@pytest.fixture(scope="session")
def mirrors(shared_internet):
    return Mirrors(shared_internet)


@pytest.fixture(scope="session")
def mirrored_daemon(shared_internet, mirrors, tmp_path_factory):
    """Its `standard` is a slim one that installs from `mirrors`."""
    directory = tmp_path_factory.mktemp("mirrored")
    config = f"template_dir = {json.dumps(str(directory / 'cache'))}\n"
    try:
        make_template(directory / "cache")
        ca_file = str(shared_internet.ca_file)
        with _daemon_on(shared_internet, directory, config, ca_file=ca_file) as made:
            yield made
    finally:
        shutil.rmtree(directory / "cache", ignore_errors=True)


@pytest.fixture(autouse=True)
def internet(shared_internet):
    """Whatever a test tries, nothing may reach denied.test, and nobody may look it up."""
    shared_internet.log.clear()
    with shared_internet.at_server():
        yield shared_internet
    shared_internet.assert_nothing_denied_arrived()


@pytest.fixture
def daemon(connected_daemon):
    yield connected_daemon
    connected_daemon.check_alive()


@pytest.fixture
def daemon_with(internet, tmp_path_factory):
    """daemon_with(proxy=...) gives a daemon for this test alone, with these [gateway] options."""
    with contextlib.ExitStack() as stack:
        yield lambda **gateway: stack.enter_context(
            _daemon_on(internet, tmp_path_factory.mktemp("daemon"), **gateway)
        )
