"""A small template, built as on a host without micromamba, from an index on loopback."""

import base64
import functools
import http.server
import os
import shutil
import subprocess
import threading
import uuid

import pytest
from support import BINARY, Conversation, Daemon, output
from support.probe import await_warm
from support.skills.mirrors import wheel_of

RECIPE = """
from_debian trixie
install_python 3.13 tables~=2.0 charts~=0.3.0
install_python_site
pip_install words
build_caches
preload tables <<<'import tables; tables.draw()'
"""
TABLES = "import cells\ndef draw():\n    import charts\n"
WHEELS = [
    *(("tables", version, TABLES, ["cells<2"]) for version in ("2.0", "2.7", "3.0")),
    *(("charts", version) for version in ("0.3.1", "0.4.0")),
    *(("cells", version) for version in ("1.5", "2.0")),
    ("words", "9.0"),
]
PASSWORD = uuid.uuid4().hex


class Index(http.server.SimpleHTTPRequestHandler):
    """A folder for each package, for those who have the password."""

    def do_GET(self):
        expected = base64.b64encode(f"builder:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] == f"Basic {expected}":
            super().do_GET()
        else:
            self.send_error(401)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    for name, version, *rest in WHEELS:
        wheel = folder / name / f"{name}-{version}-py3-none-any.whl"
        wheel.parent.mkdir(exist_ok=True)
        wheel.write_bytes(wheel_of(name, version, *rest))
    handler = functools.partial(Index, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def cache(index, tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    recipe, cache, programs = folder / "standard.recipe", folder / "cache", folder / "bin"
    recipe.write_text(RECIPE)
    programs.mkdir()
    for name in set(os.listdir("/usr/bin")) - {"micromamba"}:
        (programs / name).symlink_to(f"/usr/bin/{name}")
    settings = {
        "PATH": str(programs),
        "PIP_INDEX_URL": f"http://builder:{PASSWORD}@{index}/",
        # In place of whatever the host's own pip is set to.
        "PIP_EXTRA_INDEX_URL": f"http://builder:{PASSWORD}@{index}/extra/",
        "PIP_NO_INDEX": "0",
        "no_proxy": f"127.0.0.1,{os.environ.get('no_proxy', '')}",
    }
    build = [BINARY, "template", "build", recipe, "--template-dir", cache]
    subprocess.run(build, env=os.environ | settings, check=True, timeout=1200)
    yield cache
    shutil.rmtree(cache)


@pytest.fixture(scope="module")
def daemon(cache, tmp_path_factory):
    made = Daemon(tmp_path_factory.mktemp("daemon"), f"template_dir = {cache}\n")
    try:
        await_warm(made.start())
        yield made
    finally:
        made.stop()
        shutil.rmtree(made.state_dir)


@pytest.fixture
def conversation(daemon):
    return Conversation(daemon.new_workspace())


def test_python_is_debians_under_each_of_its_names(conversation):
    found = conversation.sh("realpath /usr/local/bin/python3 $(command -v python3 python)")
    assert found.split() == ["/usr/bin/python3.13"] * 3


def test_the_newest_versions_within_the_bounds_are_installed_with_their_dependencies(conversation):
    installed = conversation.sh("pip freeze").split()
    assert installed == ["cells==1.5", "charts==0.3.1", "tables==2.7", "words==9.0"]


@pytest.mark.parametrize(
    "variables, loaded",
    [({}, "alcove_site cells charts tables"), ({"PYTHONHASHSEED": "random"}, "alcove_site")],
    ids=["warm", "cold"],
)
def test_a_run_starts_with_the_right_modules_and_compiles_none(conversation, variables, loaded):
    code = """if True:
        import sys
        print(*sorted(sys.modules.keys() & {"alcove_site", "cells", "charts", "tables", "words"}))
        import ctypes, sqlite3, ssl, tables, words
        print(tables.VERSION, words.VERSION)"""
    conversation.sh("touch /tmp/before")
    run = conversation.python(code, env=variables)
    assert (output(run), run["stderr"]) == (f"{loaded}\n2.7 9.0\n", "")
    assert conversation.sh("find /usr/lib /usr/local -type f -cnewer /tmp/before") == ""


def test_the_template_keeps_the_index_without_its_password(conversation, cache, index):
    assert f"global.index-url='http://{index}/'" in conversation.sh("pip config list")
    assert subprocess.run(["grep", "-rlF", PASSWORD, cache]).returncode == 1


@pytest.mark.parametrize(
    "setup", ["true", "python3 -m venv own && . own/bin/activate"], ids=["system", "venv"]
)
def test_pip_in_a_sandbox_replaces_a_preloaded_package(conversation, setup):
    wheel, code = "charts-0.4.0-py3-none-any.whl", "import charts; print(charts.VERSION)"
    conversation.put(f"files/{wheel}", data=wheel_of("charts", "0.4.0"))
    assert conversation.py(code) == "0.3.1\n"
    run = conversation.run(f"{setup} && pip install -q --no-index {wheel} && python -c '{code}'")
    assert (output(run), run["stderr"]) == ("0.4.0\n", "")
    assert conversation.py(code) == ("0.4.0\n" if setup == "true" else "0.3.1\n")
