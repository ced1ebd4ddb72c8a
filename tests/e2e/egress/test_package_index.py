"""The default policy: downloads from the package index, and nothing else."""

import contextlib
import shutil

import pytest
from support import Conversation, Daemon
from support.net.egress import Sandbox, reasons, rule
from support.net.nodes import running
from support.net.sites import ECHO_PORT
from support.skills.installs import Config
from support.skills.mirrors import wheel_of

pytestmark = pytest.mark.usefixtures("internet")

INDEX = ["pypi.org", "files.pythonhosted.org"]
# Like the real one, it knows only public authorities.
CERTIFI = "def where():\n    return '/dev/null'\n"
WHEELS = {"greeting": "TEXT = 'hello'", "certifi": CERTIFI}
GREET = "python3 -c 'import greeting; print(greeting.TEXT)'"
UPGRADE = "-H 'Connection: Upgrade' -H 'Upgrade: websocket' --max-time 20"


def _serve_index(page):
    name = page.url.path.split("/")[-2]
    wheel = f"{name}-9999-py3-none-any.whl"
    if page.url.path.startswith("/simple/"):
        link = f'<a href="https://files.pythonhosted.org/{name}/{wheel}">{wheel}</a>'
        return page.reply(link.encode(), 200, {"Content-Type": "text/html"})
    if page.url.path.endswith(".whl"):
        return page.reply(wheel_of(name, "9999", WHEELS[name]))
    page.page_()


@pytest.fixture(scope="module")
def plain_daemon(shared_internet, tmp_path_factory):
    """With no [gateway] option. Its machine trusts the tests' authority, and no sandbox does."""
    roots = tmp_path_factory.mktemp("roots")
    shutil.copy(shared_internet.ca_file, roots / "ca-certificates.crt")
    roots.chmod(0o755)
    made = Daemon(tmp_path_factory.mktemp("plain"), "pool_size = 1\n")
    mounted = ["sh", "-ec", 'mount --bind "$0" /etc/ssl/certs; exec "$@"', roots]
    made.wrapper = [*shared_internet.wrapper, *mounted, "env", "--unset=SSL_CERT_FILE"]
    shared_internet.site.published |= dict.fromkeys(INDEX, _serve_index)
    with contextlib.ExitStack() as stack:
        with shared_internet.at_server():
            stack.enter_context(running(made))
        yield made
    for host in INDEX:
        del shared_internet.site.published[host]


@pytest.fixture
def daemon(plain_daemon):
    yield plain_daemon
    plain_daemon.check_alive()


@pytest.fixture
def chat(workspace):
    """On the system default, and without any mirror that the template's host has."""
    made = Conversation(workspace)
    made.sh("sed -i /index-url/d /etc/pip.conf /etc/uv/uv.toml")
    return made


def _sent(internet):
    return [
        arrival.what for arrival in internet.log if arrival.kind == "http" and "/up" in arrival.what
    ]


@pytest.mark.parametrize(
    "before",
    [
        "true",
        "python3 -m venv v && . v/bin/activate",
        "python3 -m venv v && . v/bin/activate && pip install -q certifi",
        "update-ca-certificates >/dev/null",
    ],
)
def test_pip_installs_with_no_settings(chat, before):
    run = chat.run(f"{before} && pip install -q --retries 0 greeting && {GREET}").json
    assert run["stdout"] == "hello\n" and not reasons(run) + reasons(run, "egress_failed"), run


def test_uv_installs_with_no_settings(chat):
    for line in (
        "uv venv -q && . .venv/bin/activate && uv pip install -q certifi"
        f" && uv pip install -q greeting && {GREET}",
        f"uv run -q --no-cache --no-project --isolated --with greeting {GREET}",
        f"uv pip install -q --no-cache --system greeting && {GREET}",
    ):
        run = chat.run(line).json
        assert run["stdout"] == "hello\n" and not reasons(run), run


@pytest.mark.parametrize("host", INDEX)
def test_only_downloads_reach_the_index(internet, workspace, host):
    sandbox = Sandbox(workspace, *INDEX)
    sandbox.sh("head -c 1100000 /dev/urandom >big")
    for arguments, words in [
        ("--data-binary @big", "POST"),
        ("-T big", "PUT"),
        ("-X DELETE", "DELETE"),
        ("-X GET --data-binary @big", "with a body"),
        ("-X GET -d a -H 'Transfer-Encoding: chunked'", "with a body"),
        ("-X HEAD -d a --max-time 20", "with a body"),
        (UPGRADE, "with an upgrade"),
        ("-H 'Host: neighbour.test'", "named another host"),
        (f"-H 'Host: {({*INDEX} - {host}).pop()}'", "by its own name"),
    ]:
        sandbox.is_refused(f"{arguments} https://{host}/a/up", words)
    for port in 80, ECHO_PORT:
        sandbox.is_refused(f"http://{host}:{port}/a/up", "on port 443", f'"{host}:{port}"')
    assert not internet.log

    sandbox.fetches(f"-H 'Content-Length: 0' https://{host}/a/up")
    assert sandbox.curl(f"--head https://{host}/a/up")["exit_code"] == 0
    assert _sent(internet) == [f"GET {host}/a/up", f"HEAD {host}/a/up"]


def test_the_limit_holds_wherever_the_default_list_comes_from(internet, daemon, workspace):
    post = {"command": "curl -sS -d a https://pypi.org/a/up; curl -fsS https://pypi.org/a/up"}
    workspace.put("configs/plain", {})
    for config in "plain", "system-default":
        assert "for downloads" in reasons(workspace.post("runs", post | {"config": config}))
    workspace.patch("", {"system_default_network": {"deny": ["10.0.0.0/8"]}})
    assert "for downloads" in reasons(workspace.post("runs", post | {"config": "system-default"}))
    assert _sent(internet) == ["GET pypi.org/a/up"] * 3


@pytest.mark.parametrize(
    "rules",
    [
        [],
        [rule("allowed.test", "deny", "/private/*")],
        [rule("pypi.org", "deny", "/simple/evil/*")],
        [rule("pypi.org", "allow")],
        [rule("pypi.org", X_Team="sales")],
    ],
)
def test_another_host_or_a_rule_leaves_the_index_limited(internet, workspace, rules):
    sandbox = Sandbox(workspace, *INDEX, "allowed.test", http_rules=rules)
    sandbox.is_refused("-d a https://pypi.org/a/up", "for downloads")
    sandbox.is_refused("-d a -H 'Host: pypi.org' http://allowed.test:443/a/up", "pypi.org")
    sandbox.fetches("https://pypi.org/a/up")
    sandbox.fetches("-d a http://allowed.test/a/up")
    assert _sent(internet) == ["GET pypi.org/a/up", "POST allowed.test/a/up"]


def test_an_administrator_can_allow_more_in_so_many_words(internet, workspace):
    rules = [rule("pypi.org:443", "allow", "/a/*", ["POST"]), rule("pypi.org:443", "allow")]
    sandbox = Sandbox(workspace, *INDEX, "pypi.org:80", http_rules=rules)
    sandbox.fetches("-d a https://pypi.org/a/up")
    sandbox.is_refused("-d a https://pypi.org/b/up", "names the method")
    sandbox.fetches("http://pypi.org/c/up")
    Sandbox(workspace, *INDEX, default="allow_public").fetches("-d a http://pypi.org/d/up")
    assert _sent(internet) == ["POST pypi.org/a/up", "GET pypi.org/c/up", "POST pypi.org/d/up"]


@pytest.mark.parametrize("network", [{}, {"default": "none"}])
def test_a_skill_is_built_from_the_index(workspace, network):
    config = Config(workspace, network=network, env={"PIP_INDEX_URL": "https://pypi.org/simple"})
    config.install("greeter", {"requirements.txt": "greeting"})
    assert config.conversation().sh(GREET, skill="greeter") == "hello\n"


@pytest.mark.parametrize("damage", ["rm", "truncate -s 0"])
def test_a_lost_bundle_is_made_again_with_the_usual_roots(workspace, damage):
    sandbox = Sandbox(workspace, *INDEX, "allowed.test")
    sandbox.sh(f"{damage} $SSL_CERT_FILE")
    sandbox.post("stop")
    sandbox.fetches("https://pypi.org/a/")
    sandbox.fetches("https://allowed.test/")
