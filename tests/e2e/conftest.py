"""
ALCOVE_BIN names the binary under test (build/alcove), and ALCOVE_TEMPLATE_DIR the template cache.
Under pytest-xdist each worker has a shared daemon of its own.
"""

import contextlib
import functools
import shutil

import pytest

pytest.register_assert_rewrite("support")

from support import Conversation, Daemon, wait_for  # noqa: E402
from support.probe import Probe  # noqa: E402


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
def daemon(shared_daemon):
    """The shared daemon. A test that changes anything company-wide uses `new_daemon`."""
    yield shared_daemon
    shared_daemon.check_alive()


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


@pytest.fixture(params=["warm", "cold"])
def python(request, conversation):
    """`conversation.python`, once forked from the warm interpreter and once started afresh."""
    warm = request.param == "warm"
    # Python reads this variable at start-up, so a run that sets it can't be forked.
    run = functools.partial(conversation.python, env={} if warm else {"PYTHONHASHSEED": "random"})
    probe = "import sys; print('pandas' in sys.modules)"
    wait_for(lambda: run(probe)["stdout"] == f"{warm}\n", f"a {request.param} run", timeout_s=120)
    return run


@pytest.fixture(params=["cold", "warm"])
def probe(request):
    """Each way in which a run is confined; see support/probe.py."""
    return Probe(warm=request.param == "warm")
