"""The daemon has its default settings, on a machine of support/net/internet.py with no way out."""

import contextlib
import pathlib
import shutil

import pytest
from support import Conversation, Daemon, output
from support.net.internet import Internet
from support.probe import await_warm


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    with contextlib.closing(Internet(tmp_path_factory.mktemp("internet"))) as internet:
        daemon = Daemon(tmp_path_factory.mktemp("daemon"))
        daemon.wrapper = internet.wrapper
        try:
            with internet.at_server():
                await_warm(daemon.start())
                yield daemon.new_workspace()
        finally:
            daemon.stop()
            shutil.rmtree(daemon.state_dir, ignore_errors=True)


@pytest.fixture(scope="session")
def checker(workspace):
    return Conversation(workspace)


@pytest.fixture(scope="session")
def uploads(checker):
    run = checker.python(pathlib.Path(__file__).with_name("make_uploads.py").read_text())
    output(run)
    return {item["name"]: checker.get(item["url"]).body for item in run["artifacts"]}


@pytest.fixture
def conversation(workspace):
    made = Conversation(workspace)
    yield made
    made.delete(expect=...)
