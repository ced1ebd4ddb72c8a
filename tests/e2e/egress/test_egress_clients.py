"""Real clients, with no proxy settings, passed through and with their TLS opened."""

import shlex

import pytest
from support.net.egress import Sandbox, reasons, rule
from support.net.sites import ECHO_PORT

pytestmark = pytest.mark.usefixtures("internet")


def _python(code):
    return {"language": "python", "code": code}


def _shell(line):
    return {"command": line}


CLIENTS = {
    "pip": _shell(
        "pip install -q --retries 0 --index-url https://HOST/simple greeting"
        " && python3 -c 'import greeting; print(greeting.TEXT)'"
    ),
    "npm": _shell(
        "npm install --silent --no-audit --fetch-retries 0 --registry https://HOST/npm/ greeting"
        f" && node -p {shlex.quote('require(`greeting`)')}"
    ),
    "git": _shell("git clone -q https://HOST/git/greeting && cat greeting/README"),
    "curl": _shell("curl -fsS https://HOST/"),
    "urllib": _python(
        "import urllib.request as r; print(r.urlopen('https://HOST/').read().decode())"
    ),
    "certifi": _python(
        "import ssl, urllib.request as r\n"
        "from pip._vendor import certifi\n"
        "trust = ssl.create_default_context(cafile=certifi.where())\n"
        "print(r.urlopen('https://HOST/', context=trust).read().decode())"
    ),
    "requests": _python(
        "from pip._vendor import requests; print(requests.get('https://HOST/').text)"
    ),
    "fetch": {
        "language": "node",
        "code": "fetch('https://HOST/').then(reply => reply.text()).then(console.log)",
    },
}


def _run(sandbox, client, host):
    body = {name: text.replace("HOST", host) for name, text in CLIENTS[client].items()}
    return sandbox.post("runs", body).json


def _clients(in_vm):
    return [pytest.param(x, marks=[pytest.mark.vm] if x in in_vm else []) for x in CLIENTS]


@pytest.mark.parametrize("client", _clients({"pip", "npm", "git", "curl", "urllib", "fetch"}))
def test_a_client_works_when_allowed_and_fails_when_not(workspace, client):
    sandbox = Sandbox(workspace, "allowed.test")
    refused = _run(sandbox, client, "denied.test")
    assert refused["status"] == "failed", refused
    assert 'add "denied.test" to network.allow' in reasons(refused)

    allowed = _run(sandbox, client, "allowed.test")
    assert allowed["stdout"].startswith("hello from"), allowed
    assert not reasons(allowed)


@pytest.mark.parametrize("client", _clients({"curl"}))
def test_a_client_trusts_the_gateway_for_a_host_with_rules(internet, workspace, client):
    rules = [rule("allowed.test", Authorization="Bearer sesame")]
    run = _run(Sandbox(workspace, "allowed.test", http_rules=rules), client, "allowed.test")
    assert run["stdout"].startswith("hello from"), run
    sent = {arrival.headers["Authorization"] for arrival in internet.log if arrival.kind == "http"}
    assert sent == {"Bearer sesame"}


@pytest.mark.vm
def test_raw_tcp_works_where_the_server_speaks_first_and_last(workspace):
    run = Sandbox(workspace, f"allowed.test:{ECHO_PORT}").script(
        f"""
        import socket
        with socket.create_connection(("allowed.test", {ECHO_PORT})) as mail:
            assert mail.recv(99) == b"220 ready\\r\\n"
            mail.sendall(b"HELO")
            assert mail.recv(99) == b"HELO"
            mail.shutdown(socket.SHUT_WR)
            assert mail.makefile("rb").read() == b"221 bye\\r\\n"
        for place in ("denied.test", {ECHO_PORT}), ("allowed.test", 80):
            try:
                socket.create_connection(place).recv(1)
            except OSError as error:
                print(type(error).__name__)
        """
    )
    assert run["stdout"].split() == ["gaierror", "ConnectionResetError"]
    assert "denied.test" in reasons(run) and '"allowed.test:80"' in reasons(run)


def test_trust_is_added_once_and_a_spoilt_bundle_locks_nobody_out(workspace):
    sandbox = Sandbox(workspace, "allowed.test", http_rules=[rule("allowed.test", "allow")])
    bundle = sandbox.sh("sha256sum $SSL_CERT_FILE")
    sandbox.post("stop")
    assert sandbox.sh("sha256sum $SSL_CERT_FILE") == bundle
    sandbox.sh("update-ca-certificates")
    sandbox.fetches("https://allowed.test/")

    sandbox.sh("rm $SSL_CERT_FILE && mkfifo $SSL_CERT_FILE")
    sandbox.post("stop")
    sandbox.fetches("http://allowed.test/")
