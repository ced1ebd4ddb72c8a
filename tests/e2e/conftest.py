"""
ALCOVE_BIN names the binary under test (build/alcove), and ALCOVE_TEMPLATE_DIR the template cache.
Under pytest-xdist each worker has a shared daemon of its own.
"""

import contextlib
import functools
import json
import shutil

import pytest

pytest.register_assert_rewrite("support")

from support import Conversation, Daemon, wait_for  # noqa: E402
from support.net.internet import Internet  # noqa: E402
from support.probe import Probe  # noqa: E402
from support.skills.mirrors import Mirrors, make_template  # noqa: E402

WARM = pytest.param("warm", marks=pytest.mark.local_only("Python starts cold on a node"))


@contextlib.contextmanager
def _daemon_in(directory, config=""):
    made = Daemon(directory, config)
    try:
        yield made
    finally:
        try:
            made.stop()
        finally:
            shutil.rmtree(made.state_dir, ignore_errors=True)


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    with _daemon_in(tmp_path_factory.mktemp("shared")) as made:
        yield made.start()


@pytest.fixture
def daemon(request):
    """The shared daemon. A test that changes anything company-wide uses `new_daemon`."""
    name = "connected_daemon" if "internet" in request.fixturenames else "shared_daemon"
    shared = request.getfixturevalue(name)
    yield shared
    shared.check_alive()


@pytest.fixture
def new_daemon(tmp_path_factory):
    """new_daemon(config="", start=True) gives a daemon for this test alone."""
    with contextlib.ExitStack() as stack:

        def make(config="", start=True):
            made = stack.enter_context(_daemon_in(tmp_path_factory.mktemp("daemon"), config))
            return made.start() if start else made

        yield make


@pytest.fixture
def workspace(daemon):
    """The system administrator's client, within a fresh workspace of the shared daemon."""
    return daemon.new_workspace()


@pytest.fixture
def new_conversation(workspace):
    """new_conversation(**fields) gives one on a configuration with those fields, if any."""
    made = []

    def make(**fields):
        conversation = Conversation(workspace)
        made.append(conversation)
        if fields:
            workspace.put(f"configs/{conversation.id}", {"name": conversation.id, **fields})
        conversation.put("", {"config": conversation.id if fields else "system-default"})
        return conversation

    yield make
    for conversation in made:
        conversation.delete(expect=...)


@pytest.fixture
def conversation(new_conversation):
    """A conversation on the system default, with no sandbox yet. It is deleted afterwards."""
    return new_conversation()


@pytest.fixture(params=[WARM, "cold"])
def python(request, conversation):
    """`conversation.python`, once forked from the warm interpreter and once started afresh."""
    warm = request.param == "warm"
    # Python reads this variable at start-up, so a run that sets it can't be forked.
    run = functools.partial(conversation.python, env={} if warm else {"PYTHONHASHSEED": "random"})
    probe = "import sys; print('pandas' in sys.modules)"
    wait_for(lambda: run(probe)["stdout"] == f"{warm}\n", f"a {request.param} run", timeout_s=120)
    return run


@pytest.fixture(params=["cold", WARM])
def probe(request):
    """Each way in which a run is confined; see support/probe.py."""
    return Probe(warm=request.param == "warm")


@pytest.fixture(scope="session")
def shared_internet(tmp_path_factory):
    with contextlib.closing(Internet(tmp_path_factory.mktemp("internet"))) as made:
        yield made


@contextlib.contextmanager
def _daemon_on(internet, directory, config="", **gateway):
    settings = "".join(f"{name} = {json.dumps(value)}\n" for name, value in gateway.items())
    with _daemon_in(directory, f"{config}[gateway]\n{settings}") as made:
        made.wrapper = internet.wrapper
        with internet.at_server():
            made.start()
        yield made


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


@pytest.fixture
def internet(shared_internet):
    """
    Puts the test on the daemon's machine of support/net/internet.py, and makes `daemon` the one
    there. Whatever the test tries, nothing may reach denied.test, and nobody may look it up.
    """
    shared_internet.log.clear()
    with shared_internet.at_server():
        yield shared_internet
    shared_internet.assert_nothing_denied_arrived()


@pytest.fixture
def daemon_with(internet, tmp_path_factory):
    """daemon_with(proxy=...) gives a daemon for this test alone, with these [gateway] options."""
    with contextlib.ExitStack() as stack:
        yield lambda **gateway: stack.enter_context(
            _daemon_on(internet, tmp_path_factory.mktemp("daemon"), **gateway)
        )
