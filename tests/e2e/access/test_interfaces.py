"""Switches, approval, egress, secrets and the audit hold by whichever interface code is run."""

import concurrent.futures

import pytest
from support import wait_for
from support.clients.interfaces import INTERFACES, conversation_for
from support.leaks import new_secret
from support.net.egress import Sandbox

pytestmark = [pytest.mark.usefixtures("internet"), pytest.mark.threads]


@pytest.fixture(params=INTERFACES)
def interface(request):
    return request.param


@pytest.fixture
def ann(workspace, interface):
    sandbox = Sandbox(workspace.acting(user="ann"), "allowed.test")
    sandbox.config.patch("", {"approval": "risky"})
    with conversation_for(interface, sandbox) as conversation:
        yield conversation


def test_every_interface_admits_a_run_by_the_same_rules(workspace, interface, ann):
    run = INTERFACES[interface]
    secret = new_secret()
    workspace.put(f"users/ann/configs/{ann.get()['config']}/secrets/TOKEN", {"value": secret})

    def decided(command, decision):
        def decide():
            [waiting] = wait_for(
                lambda: ann.items("runs", status="awaiting_approval"), "a waiting run", 90
            )
            assert command in waiting["approval"]["command"]
            ann.post(f"runs/{waiting['id']}/approval", {"decision": decision})

        with concurrent.futures.ThreadPoolExecutor() as pool:
            deciding = pool.submit(decide)
            outcome = run(ann, command)
            deciding.result()
        return outcome

    assert run(ann, "echo ${#TOKEN} $TOKEN") == (True, f"{len(secret)} [secret:TOKEN]\n")

    succeeded, text = decided(
        "curl -sS http://allowed.test/; curl -sS http://denied.test/", "approve"
    )
    assert not succeeded and text.startswith("hello from") and "denied.test" in text
    assert not decided("touch /denied", "deny")[0]
    assert run(ann, "test ! -e /denied")[0]

    workspace.patch("features", {"run_code": False})
    succeeded, text = run(ann, "echo off")
    assert not succeeded and "off" in text

    records = workspace.items("audit", kind="command")[::-1]
    assert {(record["interface"], record["user"]) for record in records} == {(interface, "ann")}
    outcomes = [record["outcome"] for record in records]
    assert outcomes == ["succeeded", "failed", "denied", "succeeded", "refused"]


def test_a_link_is_pulled_by_a_tool_under_the_same_policy(workspace):
    sandbox = Sandbox(workspace, "allowed.test")
    result = sandbox.post("tools/pull_link", {"url": "https://allowed.test/a.txt"})
    assert result["text"].startswith('Saved "/workspace/uploads/a.txt"')
    assert sandbox.sh("cat uploads/a.txt").startswith("hello from")
    again = sandbox.post("tools/pull_link", {"url": "https://allowed.test/a.txt"})
    assert again["error"]["code"] == "already_exists"
    sandbox.patch("", {"protected": True})
    assert sandbox.post("tools/pull_link", {"url": "https://allowed.test/b.txt"})["is_error"]
