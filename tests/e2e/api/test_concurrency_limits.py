"""How many pulls, additions and installs may go on at once. A slow server keeps them going."""

import concurrent.futures
import threading

import pytest
from support import Conversation, wait_for
from support.skills.bundles import skill_md
from support.skills.installs import Config

pytestmark = pytest.mark.usefixtures("internet")

HOST = "slow.allowed.test"
URL = f"http://{HOST}/slow/SKILL.md"


class SlowServer:
    def __init__(self):
        self.waiting, self.released = [], threading.Event()

    def __call__(self, request):
        self.waiting.append(request)
        self.released.wait(170)
        request.reply(skill_md("slow").encode())


@pytest.fixture
def server(internet):
    made = internet.site.published[HOST] = SlowServer()
    yield made
    made.released.set()
    del internet.site.published[HOST]


def check_at_once(server, call, most, code):
    with concurrent.futures.ThreadPoolExecutor(most) as threads:
        try:
            going = [threads.submit(call) for _ in range(most)]
            wait_for(lambda: len(server.waiting) == most, f"{most} downloads")
            refusal = call(expect=code)
            assert refusal.status == 429 and refusal.headers["Retry-After"]
            assert len(server.waiting) == most
        finally:
            server.released.set()
        assert all(each.result().status < 300 for each in going)
    call()


def test_32_links_are_pulled_at_once(workspace, server):
    def pull(**options):
        return Conversation(workspace).post("attachments", {"url": URL}, **options)

    check_at_once(server, pull, 32, "too_many_pulls")


def test_one_conversation_has_8_of_them(workspace, server):
    greedy = Conversation(workspace)

    def pull(**options):
        return greedy.post("attachments", {"url": URL}, **options)

    check_at_once(server, pull, 8, "too_many_pulls")


def test_16_skills_are_added_at_once(workspace, server):
    def add(**options):
        return workspace.post("skills", {"url": URL}, **options)

    check_at_once(server, add, 16, "too_many_additions")


def test_a_configuration_takes_1000_skills_and_the_daemon_2000_installs(server, daemon_with):
    workspace = daemon_with().new_workspace()
    workspace.put("installer-models/slow", {"endpoint": f"http://{HOST}/v1", "model": "any"})
    first, second, third = (Config(workspace, network={"default": "none"}) for _ in range(3))
    wishes = {"installer_model": "slow"}
    for number in range(1000):
        first.add(f"skill-{number}")
        both = {"configs": [first.id, second.id]}
        workspace.post(f"skills/skill-{number}/installations", wishes | both)

    first.add("more")
    assert "1000" in first.api.put("skills/more", expect="too_many_skills")["detail"]
    assert "2000" in third.api.put("skills/more", expect="too_many_installs")["detail"]
    assert third.api.items("skills") == []

    first.api.delete("skills/skill-999")
    wait_for(lambda: first.api.put("skills/more", wishes, expect=...).status == 201, "room")
