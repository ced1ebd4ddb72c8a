"""The desktop routes. Those tests that need the real template are run by `make test-desktop`."""

import io
import time

import pytest
from PIL import Image
from support import Conversation, sandbox_state, wait_for
from support.clients.vnc import Screen
from support.clients.websockets import close_of, open_socket, refusal
from support.users import Person

BACKGROUND = (0x3B, 0x46, 0x57)
# What any template can offer: a program of this name, which leaves a server on the port.
ECHO_DESKTOP = """
setsid --fork node -e 'require("net").createServer(c => c.pipe(c)).listen(5900)' >/dev/null 2>&1
until (</dev/tcp/127.0.0.1/5900) 2>/dev/null; do sleep .02; done
"""


def give_program(conversation, script):
    conversation.put("files/program", data=f"#!/bin/bash\n{script}".encode())
    conversation.sh("install program /usr/local/bin/alcove-desktop")


def screenshot(conversation):
    reply = conversation.get("desktop/screenshot")
    assert reply.media_type == "image/png"
    return Image.open(io.BytesIO(reply.body)).convert("RGB")


def test_on_another_template_the_routes_name_the_one_that_they_need(conversation):
    for method, path in ("POST", "desktop"), ("GET", "desktop/screenshot"):
        problem = conversation.request(method, path, expect=409)
        assert problem["code"] == "desktop_unavailable"
        assert 'template "desktop"' in problem["detail"]


def test_a_desktop_that_fails_says_why(conversation):
    for script, detail in [
        ("echo no screen >&2; exit 1", "failed: no screen"),
        ("echo '<script>'", "wrote no PNG"),
        ("yes", "wrote more than"),
    ]:
        give_program(conversation, script)
        problem = conversation.get("desktop/screenshot", expect="desktop_failed")
        assert detail in problem["detail"]


def test_a_desktop_is_guarded_like_a_terminal(workspace):
    workspace.put("configs/asks", {"approval": "always", "end_processes_with_turn": True})
    own = Person(workspace, "ann", "asks").chat(shared=True)
    own.put("files/program", data=f"#!/bin/bash\n{ECHO_DESKTOP}".encode())
    held = own.run("install program /usr/local/bin/alcove-desktop")
    own.post(f"runs/{held['id']}/approval", {"decision": "approve"})
    own.finish(f"runs/{held['id']}")
    guest = Person(workspace, "bob").join(own)
    guest.post("desktop", expect="not_owner")
    guest.get("desktop/screenshot", expect="not_owner")

    url = own.post("desktop")["url"]
    assert own.items("ports") == []
    assert refusal(own, url.replace("desktops", "terminals")) == "ticket_not_found"
    assert refusal(own, url, Origin="https://other.example") == "origin_not_allowed"
    socket = open_socket(own.daemon, url)
    assert refusal(own, url) == "ticket_not_found"
    assert own.post("pause")["state"] == "paused"
    socket.send_binary(b"\xffawake")
    assert socket.recv() == b"\xffawake"

    records = workspace.items("audit", user="ann")
    assert [x["outcome"] for x in records if x.get("interface") == "desktop"] == ["succeeded"]
    assert "desktop.connect" in [x.get("action") for x in records]
    own.patch("", {"run_code": False})
    assert close_of(socket) == (1008, "code_execution_off")
    own.delete()


def test_what_a_viewer_sends_is_use(conversation):
    give_program(conversation, ECHO_DESKTOP)
    socket = open_socket(conversation.daemon, conversation.post("desktop")["url"])

    def counts():
        socket.send_binary(b"click")
        return socket.recv() == b"click" and sandbox_state.used_at(conversation) > began

    began = time.time()
    wait_for(counts, "it to count as use")
    socket.shutdown()


def test_a_removed_users_desktop_closes_though_a_back_end_opened_it(workspace):
    ann = Conversation(workspace.as_role("backend").acting("ann"))
    give_program(ann, ECHO_DESKTOP)
    socket, unused = open_socket(ann.daemon, ann.post("desktop")["url"]), ann.post("desktop")["url"]
    socket.send_binary(b"click")
    assert socket.recv() == b"click"
    workspace.delete("users/ann")
    assert refusal(ann, unused) == "user_removed"
    close_of(socket)
    socket.shutdown()


def test_once_a_desktop_was_used_its_own_idle_time_counts(new_conversation):
    settings = {
        "persistent_workspace": {"enabled": True, "idle_s": 1, "desktop_idle_s": 600},
        "env": {"PATH": "/workspace:/usr/bin"},
    }
    used, without = new_conversation(**settings), new_conversation(**settings)
    used.sh("echo '#!/bin/sh' > alcove-desktop; chmod +x alcove-desktop")
    used.post("desktop")
    without.sh("true")
    wait_for(lambda: without.get()["state"] == "none", "the other sandbox to be freed")
    assert used.get()["state"] == "running"


@pytest.mark.desktop
def test_the_desktop_is_seen_and_driven_over_vnc(new_conversation):
    conversation = new_conversation(template="desktop")
    screen = Screen(conversation)
    assert screen.size == [1280, 800]
    wait_for(lambda: screen.look().getpixel((1200, 700)) == BACKGROUND, "the background")
    wait_for(lambda: screen.look().getpixel((300, 300)) != BACKGROUND, "a terminal's window")

    screen.click(300, 300)
    screen.type_line("xsetroot -solid red; echo typed >note")
    wait_for(lambda: conversation.get("files/note", expect=...).body == b"typed\n", "the file")
    wait_for(lambda: screen.look().getpixel((1200, 700)) == (255, 0, 0), "a red background")
    picture = screenshot(conversation)
    assert (picture.size, picture.getpixel((1200, 700))) == ((1280, 800), (255, 0, 0))
    assert Screen(conversation).look().getpixel((1200, 700)) == (255, 0, 0)
    assert conversation.items("ports") == []

    conversation.post("stop")
    assert close_of(screen.socket)[0] == 1000
    wait_for(lambda: screenshot(conversation).getpixel((1200, 700)) == BACKGROUND, "a new desktop")


@pytest.mark.desktop
def test_a_run_opens_a_browser_on_the_desktop(new_conversation):
    conversation = new_conversation(template="desktop")
    assert "alcove-desktop start" in conversation.get("tools").body.decode()
    conversation.sh("echo '<body bgcolor=#00ff00>' > page.html; alcove-desktop start")
    conversation.start("chromium --start-maximized page.html")
    wait_for(lambda: screenshot(conversation).getpixel((640, 600)) == (0, 255, 0), "the page")
