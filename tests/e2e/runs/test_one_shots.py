"""Runs in a sandbox that is thrown away."""

import base64

import pytest
from support import host, output, wait_for
from support.leaks import files_holding, new_secret

pytestmark = pytest.mark.on_node


def test_a_one_shot_returns_its_files_with_the_reply(workspace):
    command = r"cat; printf '\0\377' >outputs/图.png; : >outputs/empty; echo >elsewhere"
    run = workspace.post("runs", {"command": command, "input": [1]})
    assert output(run) == "[1]\n"
    assert {
        file["name"]: (base64.b64decode(file["content_base64"]), file["media_type"], file["url"])
        for file in run["artifacts"]
    } == {
        "图.png": (b"\0\xff", "image/png", None),
        "empty": (b"", "application/octet-stream", None),
    }


def test_a_one_shot_has_no_attachments_and_keeps_nothing(workspace, conversation):
    conversation.put("attachments/a.txt", data=b"a")
    request = {"command": "find /workspace /tmp -type f; pgrep sleep; touch a /tmp/b; sleep 300 &"}
    for _ in range(2):
        assert output(workspace.post("runs", request)) == ""
    assert [item["id"] for item in workspace.items("conversations")] == [conversation.id]
    assert workspace.post("runs", request | {"background": True}, expect=400)["field"] == (
        "background"
    )


def test_a_one_shot_leaves_no_process_disk_or_file_on_the_host(new_daemon):
    daemon, mark = new_daemon("pool_size = 0"), new_secret()
    request = {"command": "setsid sleep 3000 & tee outputs/a /etc/a", "stdin": mark}
    assert output(daemon.new_workspace().post("runs", request)) == mark

    def leftovers():
        disks = list((daemon.state_dir / "disks").glob("?" * 32))
        return disks + host.processes(daemon, "sleep") + host.loop_devices(daemon)

    wait_for(lambda: not leftovers(), "the sandbox to go")
    assert files_holding(daemon.state_dir, [mark]) == []


def test_a_one_shot_runs_on_the_configuration_or_agent_that_it_names(workspace):
    for name in ("first", "second"):
        workspace.put(f"configs/{name}", {"env": {"ON": name}})
    workspace.put("agents/a", {"config": "second"})

    def ran_on(**named):
        return output(workspace.post("runs", {"command": "printf %s $ON", **named}))

    assert [ran_on(), ran_on(config="second"), ran_on(agent="a")] == ["first", "second", "second"]
    assert ran_on(config="system-default") == ""
    for named in ({"config": "missing"}, {"agent": "missing"}, {"agent": "a", "config": "first"}):
        workspace.post("runs", {"command": "true", **named}, expect="no_sandbox")


def test_a_one_shot_has_30_seconds_unless_it_asks(workspace):
    run = workspace.post("runs", {"command": "echo begun; sleep 100"})
    assert (run["status"], run["stdout"]) == ("timed_out", "begun\n")
    assert run["duration_ms"] >= 29900


def test_a_one_shot_may_ask_for_any_time_up_to_the_configurations(workspace):
    assert workspace.post("runs", {"command": "sleep 300", "timeout_s": 0.1})["status"] == (
        "timed_out"
    )
    output(workspace.post("runs", {"command": "true", "timeout_s": 120}))
    workspace.post("runs", {"command": "true", "timeout_s": 121}, expect="invalid_field")


def test_a_one_shot_can_be_followed_and_repeated_with_its_key(workspace):
    request = {"command": "cat /proc/sys/kernel/random/uuid | tee outputs/id"}
    key = {"Idempotency-Key": "k"}
    with workspace.events("POST", "runs", request, headers=key) as stream:
        _, printed, result = stream
    assert base64.b64decode(result.data["artifacts"][0]["content_base64"]).decode() == (
        printed.data["text"]
    )
    assert workspace.post("runs", request, headers=key).json == result.data
    assert workspace.acting("ann").post("runs", request, headers=key)["id"] != result.data["id"]
