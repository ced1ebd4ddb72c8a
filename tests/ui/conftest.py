"""
The pages in Debian's Chromium. The browser and the daemon are on the machine of
support/net/internet.py, which has no way to the real internet.
"""

import contextlib
import json
import shutil

import pytest
from browser import CHAT_PORT, Page, open_chromium
from support import Daemon
from support.net.internet import Internet


@pytest.fixture(scope="session", autouse=True)
def internet(tmp_path_factory):
    with contextlib.closing(Internet(tmp_path_factory.mktemp("internet"))) as made:
        with made.at_server():
            yield made


@pytest.fixture(scope="session")
def daemon(internet, tmp_path_factory):
    config = f'[http]\norigins = ["http://localhost:{CHAT_PORT}"]\n'
    config += f"[gateway]\nca_file = {json.dumps(str(internet.ca_file))}\n"
    made = Daemon(tmp_path_factory.mktemp("daemon"), config)
    made.wrapper = internet.wrapper
    try:
        yield made.start()
    finally:
        try:
            made.stop()
        finally:
            shutil.rmtree(made.state_dir, ignore_errors=True)


@pytest.fixture(scope="session")
def chromium(internet, tmp_path_factory):
    driver = open_chromium(tmp_path_factory.mktemp("profile"))
    yield driver
    driver.quit()


@pytest.fixture
def workspace(daemon):
    """The system administrator's client, within a fresh workspace."""
    made = daemon.new_workspace()
    yield made
    made.delete("")
    daemon.admin.put("/v1/settings", {})


@pytest.fixture
def page(chromium, daemon, workspace, tmp_path):
    """A fresh tab. No test may end with a script's error, or with a breach of the policy."""
    made = Page(chromium, daemon.url, tmp_path)
    try:
        yield made
        assert made.complaints() == []
    finally:
        made.close()
