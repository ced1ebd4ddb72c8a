"""Secrets that are bound to hosts, and accounts: the sandbox uses what it never sees."""

import base64
import unittest.mock

import pytest
from support import Conversation, output, wait_for
from support.leaks import new_secret
from support.net.egress import reasons, rule
from support.users import Person

pytestmark = [pytest.mark.usefixtures("internet"), pytest.mark.smoke, pytest.mark.threads]

CURL = "curl --silent --show-error --fail-with-body"
CLONE = "cd $(mktemp -d) && git clone -q https://allowed.test/private/git/greeting && cat */README"


@pytest.fixture
def ann(workspace):
    workspace.put("configs/web", {"network": {"allow": ["allowed.test", "neighbour.test"]}})
    yield Person(workspace, "ann", "web")
    workspace.delete()


@pytest.fixture
def backend(workspace):
    client = workspace.as_role("backend")
    client.headers = {"Alcove-Owner": "ann"}
    return client


def last_request(internet):
    return [arrival for arrival in internet.log if arrival.kind == "http"][-1]


def login_at(internet, chat, arguments):
    chat.sh(f"{CURL} {arguments}")
    return last_request(internet).headers["Authorization"]


def test_the_value_goes_to_its_hosts_alone_and_the_sandbox_has_a_placeholder(ann, internet):
    chat = ann.chat()
    chat.sh("true")
    value = ann.set("KEY", hosts=["https://Allowed.test/"])
    placeholder = chat.sh("printf %s $KEY")
    assert placeholder.startswith("alcove_placeholder_")

    bearer = '-H "Authorization: Bearer $KEY"'
    assert login_at(internet, chat, f"{bearer} https://allowed.test") == f"Bearer {value}"
    assert login_at(internet, chat, f"{bearer} https://neighbour.test") == f"Bearer {placeholder}"
    basic = base64.b64encode(f"me:{value}".encode()).decode()
    assert login_at(internet, chat, "-u me:$KEY https://allowed.test") == f"Basic {basic}"
    away = f"--location-trusted {bearer} https://allowed.test/redirect?to=https://neighbour.test"
    assert login_at(internet, chat, away) == f"Bearer {placeholder}"

    chat.py(
        "import os, urllib.request as web; key = os.environ['KEY']\n"
        "web.urlopen(web.Request(f'https://allowed.test/?k={key}', headers={'X-Key': key}))"
    )
    arrived = last_request(internet)
    assert (arrived.what, arrived.headers["X-Key"]) == (f"GET allowed.test/?k={value}", value)
    line = f"{CURL} {bearer} https://allowed.test"
    output(ann.client.post("runs", {"command": line, "config": "web"}))
    assert last_request(internet).headers["Authorization"] == f"Bearer {value}"


def test_a_host_that_echoes_the_value_does_not_show_it_to_the_sandbox(ann):
    value = ann.set("KEY", hosts=["allowed.test"])
    chat = ann.chat()
    for page in ("echo", "echo?chunked=1"):
        chat.sh(f'{CURL} -i -H "Authorization: $KEY" https://allowed.test/{page} > reply')
        reply = chat.get("files/reply").body.decode()
        assert reply.endswith(f"<{'*' * len(value)}>") and value not in reply


def test_a_body_of_tiny_chunks_is_searched_and_sent_on_in_large_ones(ann, workspace, internet):
    def dribble(request):
        body = b"." * 20000 + request.headers["Authorization"].encode()
        chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
        request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks)

    value = ann.set("KEY", hosts=["*.allowed.test"])
    workspace.patch("configs/web", {"network": {"allow": ["tiny.allowed.test"]}})
    chat = ann.chat()
    with unittest.mock.patch.dict(internet.site.published, {"tiny.allowed.test": dribble}):
        chat.sh(f'{CURL} --raw -H "Authorization: $KEY" https://tiny.allowed.test >reply')
    chunks = chat.get("files/reply").body.decode().split("\r\n")[1::2]
    assert "".join(chunks) == "." * 20000 + "*" * len(value) and len(chunks) < 1000


def test_a_response_that_cannot_be_parsed_is_not_passed_on(ann, workspace, internet):
    def garble(request):
        value = request.headers["Authorization"].encode()
        chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in value) + b"0\r\n\r\n"
        head = b"HTTP/1.1 200 OK\r\nA b: c\r\nTransfer-Encoding: chunked\r\n\r\n"
        request.wfile.write(head + chunks)

    ann.set("KEY", hosts=["*.allowed.test"])
    workspace.patch("configs/web", {"network": {"allow": ["odd.allowed.test"]}})
    with unittest.mock.patch.dict(internet.site.published, {"odd.allowed.test": garble}):
        run = ann.chat().run(f'{CURL} -H "Authorization: $KEY" https://odd.allowed.test')
    assert (run["status"], run["stdout"]) == ("failed", "") and internet.arrivals("http")


def test_the_value_goes_unencrypted_only_to_a_port_that_was_named(ann, internet):
    ann.set("KEY", hosts=["allowed.test"])
    chat = ann.chat()
    plain = '-H "Authorization: $KEY" http://allowed.test'
    assert "unencrypted" in reasons(chat.run(f"{CURL} {plain}"))
    assert not [arrival for arrival in internet.log if arrival.kind == "http"]
    value = ann.set("KEY", hosts=["allowed.test:80"])
    assert login_at(internet, chat, plain) == value


def test_a_placeholder_stands_for_nothing_elsewhere_or_afterwards(ann, workspace, internet):
    ann.set("KEY", hosts=["allowed.test"])
    chat = ann.chat()
    placeholder = chat.sh("printf %s $KEY")
    request = f'-H "Authorization: {placeholder}" https://allowed.test'
    assert login_at(internet, Person(workspace, "bob", "web").chat(), request) == placeholder

    value = ann.set("KEY")
    assert login_at(internet, chat, request) == value
    chat.patch("", {"shared": True})
    assert login_at(internet, chat, request) == placeholder
    chat.patch("", {"shared": False})
    assert login_at(internet, chat, request) == value

    waiting = chat.start(f"until [ -e go ]; do sleep 0.01; done; {CURL} {request}")
    ann.remove("KEY")
    chat.put("files/go", data=b"")
    output(chat.finish(waiting))
    assert last_request(internet).headers["Authorization"] == placeholder


def test_http_rules_hold_for_the_request_with_the_value_in_it(ann, workspace, internet):
    rules = [rule("allowed.test", "deny", path="/private/*")]
    workspace.patch("configs/web", {"network": {"http_rules": rules}})
    chat = ann.chat()
    for value, arguments, cause in [
        ("private", "https://allowed.test/$KEY/a", "in place of the placeholder"),
        ("..", "https://allowed.test/a/$KEY/b", "in place of the placeholder"),
        ("host", '-H "Connection: $KEY" https://allowed.test', "Connection lists"),
    ]:
        ann.set("KEY", value, hosts=["allowed.test"])
        assert cause in reasons(chat.run(f"{CURL} {arguments}"))
    assert internet.arrivals("http") == []
    value = ann.set("KEY")
    chat.run(f"{CURL} https://allowed.test/$KEY/a")
    assert last_request(internet).what == f"GET allowed.test/{value}/a"


def test_a_binding_widens_only_with_the_value(ann):
    ann.set("KEY", hosts=["allowed.test", "neighbour.test"])
    assert ann.home.put("secrets/KEY", {"hosts": ["allowed.test"]})["hosts"] == ["allowed.test"]
    for hosts in ([], None, ["neighbour.test"], ["*.test"]):
        assert ann.home.put("secrets/KEY", {"hosts": hosts}, expect=400)["field"] == "value"
    assert ann.home.put("secrets/KEY", {"value": new_secret(), "hosts": []})["hosts"] == []


def test_a_value_in_a_host_s_name_stays_out_of_notices_and_the_connection_log(ann):
    value = ann.set("KEY")
    chat = ann.chat()
    assert "[secret:KEY].denied.test" in reasons(chat.run(f"{CURL} https://$KEY.denied.test"))
    chat.post("attachments", {"url": f"http://{value}.unknown.test/"}, expect="egress_failed")
    wait_for(lambda: "[secret:KEY].unknown.test" in str(chat.items("connections")))
    assert value not in str(chat.items("connections"))


def test_a_long_path_is_not_quoted_to_the_middle_of_a_value(ann, workspace):
    rules = [rule("allowed.test", "deny")]
    workspace.patch("configs/web", {"network": {"http_rules": rules}})
    value = ann.set("KEY")
    folder = "a" * 185
    said = reasons(ann.chat().run(f"{CURL} https://allowed.test/{folder}/$KEY"))
    assert f"/{folder}/ is denied" in said and value[:8] not in said


def test_git_clones_only_where_and_while_the_account_is_attached(ann, backend, internet):
    chat, other = ann.chat(), ann.chat()
    assert chat.run(CLONE)["status"] == "failed"
    account = {"value": internet.site.git_token, "hosts": ["allowed.test"], "description": "Code"}
    Conversation(backend, chat.id).put("accounts/git", account, expect=201)

    assert chat.sh(CLONE) == "hello from git\n"
    [listed] = chat.items("accounts")
    assert (listed["name"], listed["user"], listed["active"]) == ("git", "ann", True)
    assert (listed["hosts"], listed["description"]) == (["allowed.test"], "Code")
    assert other.run(CLONE)["status"] == "failed" and other.items("accounts") == []

    chat.post("fork", {"conversation": "fork"})
    fork = Conversation(ann.client, "fork")
    assert fork.run(CLONE)["status"] == "failed" and fork.items("accounts") == []
    chat.post("stop")
    assert chat.sh(CLONE) == "hello from git\n"
    chat.delete("accounts/git")
    assert chat.run(CLONE)["status"] == "failed"


def test_an_account_signs_other_clients_in_as_it_is_told(ann, backend, internet):
    chat = Conversation(backend.acting("ann"))
    value = new_secret()
    account = {"value": value, "hosts": ["allowed.test", "denied.test"], "variable": "API_TOKEN"}
    chat.put("accounts/api", account)
    chat.put("", {"config": "web"})

    assert login_at(internet, chat, "https://allowed.test") == f"Bearer {value}"
    assert login_at(internet, chat, "https://neighbour.test") is None
    assert login_at(internet, chat, "http://allowed.test") is None
    own = '-H "Authorization: token $API_TOKEN" https://allowed.test'
    assert login_at(internet, chat, own) == f"token {value}"
    assert login_at(internet, chat, '-H "Authorization: mine" https://allowed.test') == "mine"
    assert "network.allow" in reasons(chat.run(f"{CURL} https://denied.test"))

    chat.put("accounts/api", {"hosts": ["allowed.test"], "scheme": "basic", "username": "ann"})
    basic = base64.b64encode(f"ann:{value}".encode()).decode()
    assert login_at(internet, chat, "https://allowed.test") == f"Basic {basic}"
    chat.put("accounts/api", {"hosts": ["neighbour.test"]}, expect=400)
    chat.delete()


def test_detaching_closes_a_connection_that_was_signed_in(ann, backend):
    chat = ann.chat()
    account = {"value": new_secret(), "hosts": ["allowed.test"]}
    Conversation(backend, chat.id).put("accounts/api", account)
    code = """
import http.client
host = http.client.HTTPSConnection("allowed.test")
host.request("GET", "/stalled")
reply = host.getresponse()
print("open", flush=True)
reply.read()
"""
    body = {"language": "python", "code": code}
    with chat.events("POST", "runs", body) as events:
        assert [next(events).name, next(events).name] == ["run", "stdout"]
        chat.delete("accounts/api")
        *_, result = events
    assert "changed or removed" in reasons(result.data, "egress_failed")


def test_a_person_s_account_rests_while_the_conversation_is_shared(
    ann, backend, workspace, internet
):
    chat = ann.chat()
    managed, guest = Conversation(backend, chat.id), Person(workspace, "bob").join(chat)
    account = {"value": internet.site.git_token, "hosts": ["allowed.test"]}
    managed.put("accounts/git", account)
    guest.get("accounts", expect=404)
    assert chat.sh(CLONE) == "hello from git\n"

    chat.patch("", {"shared": True})
    assert guest.run(CLONE)["status"] == "failed"
    assert not managed.put("accounts/git", {"hosts": ["allowed.test"]})["active"]
    managed.acting("ann").put("accounts/git", account, expect="conversation_shared")
    assert managed.put("accounts/git", account)["user"] is None
    assert guest.sh(CLONE) == "hello from git\n"
    guest.delete("accounts/git", expect="not_owner")
