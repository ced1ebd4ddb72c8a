"""Nothing that a user was given, or has going on, outlasts their removal."""

import contextlib
import http.client
import json

import pytest
from support import Conversation, notices
from support.clients.plain_http import Envd, call, send
from support.clients.previews import Preview, await_preview, serve_site

LARGE_MB = 64


@pytest.fixture
def backend(workspace):
    workspace.patch("features", {"code_channels": ["account", "api"]})
    return workspace.as_role("backend")


def chat_of(backend, owner, **fields):
    chat = Conversation(backend.acting(owner))
    chat.put("", fields)
    return chat


def publish(chat):
    chat.put("files/a", data=b"a")
    return chat.post("links", {"path": "a"})["url"]


@contextlib.contextmanager
def download(client, path, headers=None):
    """Gives a function that reads the rest, and says whether all of it came."""
    with client.begin("GET", path, headers or {}, None) as connection:
        response = connection.getresponse()
        assert response.status == 200

        def is_whole():
            try:
                return len(response.read()) == int(response.headers["Content-Length"])
            except (http.client.IncompleteRead, ConnectionResetError):
                return False

        yield is_whole


def test_their_links_end_in_every_conversation(daemon, backend):
    own, shared = chat_of(backend, "ann", shared=True), chat_of(backend, "bob", shared=True)
    elsewhere = chat_of(daemon.new_workspace(), "ann")
    hers = [own, Conversation(backend, own.id), shared.acting("ann")]
    others = [own.acting("bob"), shared, Conversation(backend, shared.id), elsewhere]
    ended, kept = ([publish(chat) for chat in chats] for chats in (hers, others))
    backend.delete("users/ann")
    assert [send(daemon, "GET", url).status for url in ended + kept] == [404] * 3 + [200] * 4
    assert send(daemon, "GET", publish(own)).body == b"a"


def test_the_previews_that_they_know_get_new_addresses(backend):
    own, visited, unseen = (
        chat_of(backend, owner, shared=owner == "bob") for owner in ("ann", "bob", "bob")
    )
    of_own, of_visited, of_unseen = (serve_site(chat) for chat in (own, visited, unseen))
    assert await_preview(visited.acting("ann"), 8000).url == of_visited.url
    backend.delete("users/ann")
    assert of_unseen.get().status == await_preview(visited, 8000).get().status == 200
    assert serve_site(own).get().status == 200
    assert [old.get().status for old in (of_own, of_visited)] == [404, 404]


def test_their_e2b_sandbox_closes_its_ports_and_signed_urls(daemon, backend):
    access = call(backend.acting("ann"), "POST", "/sandboxes", {}).json
    envd = Envd(
        backend, call(backend, "POST", f"/sandboxes/{access['sandboxID']}/connect", {}).json
    )
    port = Preview(daemon, f"http://8000-{envd.id}.{access['domain']}")
    serve_site(envd.conversation)
    envd.write("a", b"a")
    assert port.get().status == send(daemon, "GET", envd.signed("a")).status == 200
    backend.delete("users/ann")
    serve_site(envd.conversation)
    assert (port.get().status, send(daemon, "GET", envd.signed("a")).status) == (403, 401)


@pytest.mark.parametrize("owner", ["ann", "bob"])
def test_their_runs_processes_and_contexts_end_and_files_stay(workspace, backend, owner):
    chat, apart = chat_of(backend, owner, shared=True), chat_of(backend, "bob", shared=True)
    ann, bob = chat.acting("ann"), chat.acting("bob")
    others = apart.start("sleep 600")
    apart.acting("ann").get(others)
    ann.sh("echo kept >a; setsid sleep 601 &")
    ann.py("x = 1", context="main")
    background = ann.start("sleep 602")
    with ann.events("POST", "runs", {"command": "sleep 603"}) as stream:
        assert next(stream).name == "run"
        backend.delete("users/ann")
        assert bob.get()["state"] == "stopped"
        assert list(stream)[-1].data["status"] == "cancelled"
    assert bob.finish(background)["status"] == "cancelled"
    after = bob.run("cat a; pgrep -c sleep")
    assert after["stdout"] == "kept\n0\n" and "user_removed" in notices(after)
    assert bob.python("x", context="main")["error"]["name"] == "NameError"
    assert apart.get(others)["status"] == "running"
    [stop] = workspace.items("audit", action="conversation.stop")
    assert stop["conversation"] == chat.id


def test_the_processes_that_they_left_end_after_the_sharing_has(backend):
    chat = chat_of(backend, "bob", shared=True)
    chat.acting("ann").sh("setsid sleep 600 &")
    chat.patch("", {"shared": False})
    backend.delete("users/ann")
    assert chat.run("pgrep -c sleep")["stdout"] == "0\n"


def test_what_waits_for_approval_is_cancelled(workspace, backend):
    workspace.put("configs/careful", {"approval": "always"})
    own, shared = chat_of(backend, "ann"), chat_of(backend, "bob", shared=True)
    senders = own, Conversation(backend, own.id), shared.acting("ann"), shared
    *hers, his = (f"{c.base}/runs/{c.run('true', expect=202)['id']}" for c in senders)
    backend.delete("users/ann")
    assert [backend.get(f"{run}?wait_s=20")["status"] for run in hers] == ["cancelled"] * 3
    decision = {"decision": "approve"}
    assert shared.post(f"{his}/approval?wait_s=60", decision)["status"] == "succeeded"


def test_what_a_back_end_has_under_way_for_them_ends(backend):
    bob = chat_of(backend, "bob", shared=True)
    ann = bob.acting("ann")
    bob.sh(f"truncate -s {LARGE_MB}M large")
    run = bob.start("until [ -e later ]; do sleep 0.01; done; cat later")
    headers = {"Content-Length": "1", "Expect": "100-continue"}
    with (
        download(ann, "files/large") as hers,
        download(bob, "files/large") as his,
        ann.events("GET", run) as stream,
        ann.begin("PUT", "attachments/late", headers, None) as upload,
    ):
        assert b" 100 " in upload.sock.recv(100) and next(stream).name == "run"
        backend.delete("users/ann")
        bob.put("files/later", data=b"private")
        upload.send(b"a")
        assert json.load(upload.getresponse()).get("code") == "user_removed"
        assert [(event.name, event.data.get("code")) for event in stream] == [
            ("error", "user_removed")
        ]
        assert (hers(), his()) == (False, True)
    assert ann.finish(run)["stdout"] == "private"


@pytest.mark.parametrize("loss", ["key", "sharing", "conversation"])
def test_a_download_breaks_off_only_with_its_readers_access(workspace, backend, loss):
    ann = chat_of(backend, "ann", shared=True)
    key = workspace.post("/v1/keys", {"role": "backend", "workspace": workspace.workspace})
    bob = ann.acting("bob").using(key["key"])
    ann.put("attachments/large", data=bytes(20 << 20))
    with download(bob, "attachments/large") as early, download(bob, "attachments/large") as late:
        assert early()
        if loss == "key":
            workspace.delete(f"/v1/keys/{key['id']}")
        elif loss == "sharing":
            ann.patch("", {"shared": False})
        else:
            ann.delete()
        assert late() == (loss == "conversation")


@pytest.mark.parametrize("end", ["removal", "revocation", "turn", "conversation"])
def test_a_link_and_its_download_end_together(daemon, backend, end):
    ann = chat_of(backend, "ann")
    ann.sh(f"truncate -s {LARGE_MB}M large")
    link = ann.post("links", {"path": "large"})
    stranger = backend.using(None)
    with download(stranger, link["url"]) as early, download(stranger, link["url"]) as late:
        assert early()
        {
            "removal": lambda: backend.delete("users/ann"),
            "revocation": lambda: ann.delete(f"links/{link['id']}"),
            "turn": lambda: ann.put("turns/t", {"protected": True}),
            "conversation": lambda: ann.patch("", {"protected": True}),
        }[end]()
        assert not late()
    stranger.get(link["url"], expect="protected" if end in ("turn", "conversation") else 404)
    if end == "turn":
        ann.post("turns/t/end")
        assert len(stranger.get(link["url"]).body) == LARGE_MB << 20
