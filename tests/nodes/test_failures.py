"""A node that is cut off, slow, killed or replaced, and what is left on one."""

import base64
import concurrent.futures
import hashlib
import os
import re
import shutil
import zlib

import pytest
from fault_proxy import answer_with, lose_the_reply, stall
from support import Conversation, Daemon, notices, wait_for
from support.clients.previews import serve_site
from support.sandbox_state import await_state, count, start_counter
from support.skills.installs import Config, said, says

BRIEF = {"timeout_s": 4}
ONCE = "echo ran >>log; sync; echo started; "


def started_run(conversation, rest):
    path = conversation.start(ONCE + rest)
    wait_for(lambda: conversation.get(path)["stdout"], "the run to start")
    return path


def once_it_answers(conversation, command):
    def attempt():
        reply = conversation.run(command, expect=...)
        assert reply.status == 200 or reply["code"] == "node_unavailable", reply
        return reply.status == 200 and reply.json

    return wait_for(attempt, "the node to be tried again")


def await_empty(node):
    wait_for(lambda: not node.sandboxes() + node.snapshots(), "the node to be emptied")


def test_a_run_outlasts_a_short_cut_with_all_of_its_output(node_network, node, remote):
    conversation = remote().conversation()
    path = started_run(conversation, "until [ -e go ]; do sleep 0.05; done; seq 1000; touch done")
    (there,) = node.sandboxes()
    files = node.team.at(f"conversations/{there['sandboxID']}/files")
    with node_network.link_cut():
        files.put("go", data=b"")
        wait_for(lambda: files.get("done", expect=...).status == 200, "the run to end unheard")
    run = conversation.finish(path)
    assert run["status"] == "succeeded"
    assert run["stdout"].split() == ["started", *map(str, range(1, 1001))]


def test_a_long_cut_interrupts_the_run_and_holds_up_no_other_configuration(
    node_network, workspace, remote
):
    conversation, near = remote(BRIEF).conversation(), Config(workspace).conversation()
    path = started_run(conversation, "sleep 600")
    with node_network.link_cut():
        assert near.sh("echo near") == "near\n"
        run = conversation.finish(path)
        assert run["status"] == "interrupted" and notices(run) == ["run_interrupted"]
        refused = conversation.run("echo ran >>log", expect="node_unavailable")
        assert refused.status == 503 and refused.headers["Retry-After"]
        assert "198.51.100" not in refused["detail"] + str(run["notices"])
    run = once_it_answers(conversation, "cat log; pgrep -c sleep")
    assert run["stdout"] == "ran\n0\n" and notices(run) == ["sandbox_rebuilt"]


def test_a_node_killed_in_the_middle_of_a_run_is_rebuilt_on_its_files(node, remote):
    conversation = remote(BRIEF).conversation()
    path = started_run(conversation, "sleep 600")
    node.kill()
    run = conversation.finish(path)
    assert (run["status"], run["stdout"]) == ("interrupted", "started\n")
    conversation.run("echo ran >>log", expect="node_unavailable")
    node.start()
    assert once_it_answers(conversation, "cat log")["stdout"] == "ran\n"


def test_a_slow_node_fails_each_call_and_delays_nothing_else(fault_proxy, workspace, remote):
    slow = remote({"url": fault_proxy.url} | BRIEF)
    others = [remote().conversation(), Config(workspace).conversation()]
    doomed = slow.conversation()
    doomed.sh("true")
    fault_proxy.inject("", stall)
    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        calls = [pool.submit(slow.conversation().run, "true", expect=...) for _ in range(12)]
        for other in others:
            assert other.sh("echo fine") == "fine\n"
            other.delete()
        assert {call.result()["code"] for call in calls} == {"node_unavailable"}
    assert "Timeout" in slow.api.post("test")["steps"][0]["detail"]
    doomed.delete()


def test_lost_replies_and_broken_streams_neither_repeat_nor_lose_anything(fault_proxy, remote):
    conversation = remote({"url": fault_proxy.url}).conversation()
    data = os.urandom(3 << 20)
    conversation.sh("true")
    for fault in (lose_the_reply, answer_with(503, b"busy")):
        fault_proxy.inject("SendInput", fault, times=3)
        conversation.sh("echo ran >>log")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        upload = pool.submit(conversation.put, "files/big", data=data)
        for _ in range(3):
            joins = fault_proxy.count("Process/Connect")
            fault_proxy.break_connections()
            wait_for(lambda: fault_proxy.count("Process/Connect") > joins, "it to connect again")
        upload.result()
    assert conversation.sh("cat log; sha256sum <big").split()[:3] == [
        *("ran", "ran"),
        hashlib.sha256(data).hexdigest(),
    ]
    assert conversation.get("files/big").body == data and fault_proxy.count("Process/Start") == 1


def test_a_start_whose_fate_is_unknown_is_never_sent_again(fault_proxy, node, remote):
    padding = {"PADDING": "x" * 20_000}  # so that a start is the only request of that size
    conversation = remote({"url": fault_proxy.url} | BRIEF, env=padding).conversation()
    conversation.sh("true")
    arrived = []

    def deliver_and_fall_silent(handler):
        if arrived:
            return stall(handler)
        if len(handler.current.body) < 20_000:
            return handler.relay()
        arrived.append(fault_proxy.break_connections())
        return lose_the_reply(handler)

    fault_proxy.inject("SendInput", deliver_and_fall_silent)
    fault_proxy.inject("Process/Connect", stall)
    run = conversation.run("echo ran >>log")
    assert run["status"] == "interrupted"
    fault_proxy.faults.clear()
    assert once_it_answers(conversation, "cat log")["stdout"] == "ran\n"


@pytest.mark.parametrize("state", ["running", "pause", "stop"])
def test_a_sandbox_that_the_node_lost_is_rebuilt_with_its_attachments(node, remote, state):
    conversation = remote().conversation()
    conversation.put("attachments/in.csv", data=b"a,b\n")
    artifact = conversation.run("echo made >outputs/out.txt")["artifacts"][0]
    if state != "running":
        conversation.post(state)
    node.e2b("DELETE", f"/sandboxes/{node.sandboxes()[0]['sandboxID']}")
    run = conversation.run("cat uploads/in.csv; ls outputs")
    assert run["stdout"] == "a,b\n" and "fresh_sandbox" in notices(run)
    assert conversation.get(artifact["url"]).body == b"made\n"


def lose_the_sandbox(node):
    def fault(handler):
        node.e2b("DELETE", f"/sandboxes/{node.sandboxes()[0]['sandboxID']}")
        handler.relay()

    return fault


@pytest.mark.parametrize("call, problem", [("pause", ...), ("snapshots", "sandbox_gone")])
def test_a_sandbox_that_is_lost_during_a_call_is_rebuilt(fault_proxy, node, remote, call, problem):
    conversation = remote({"url": fault_proxy.url}).conversation()
    conversation.sh("true")
    fault_proxy.inject(f"^POST .*/{call}$", lose_the_sandbox(node), times=1)
    reply = conversation.post(call, expect=problem)
    assert call != "pause" or reply["state"] == "stopped"
    assert "fresh_sandbox" in notices(conversation.run("true"))


def test_a_hung_node_keeps_no_local_sandbox_from_its_place(node, fault_proxy, started):
    workspace = started(Daemon, config="capacity.sandboxes = 1").new_workspace()
    settings = node.settings(url=fault_proxy.url, timeout_s=60)
    far = Config(workspace, **settings, template="plain").conversation()
    far.sh("echo kept >file")
    fault_proxy.inject("", stall)
    assert Config(workspace).conversation().sh("echo here") == "here\n"
    assert far.get()["state"] == "running"
    fault_proxy.faults.clear()
    fault_proxy.closing.set()
    await_state(far, "stopped")
    assert once_it_answers(far, "cat file")["stdout"] == "kept\n"


def test_a_workspace_beyond_its_share_is_not_saved_and_stays_on_the_node(node, started):
    daemon = started(Daemon, config="capacity.workspace.disk_mb = 5")
    kept = {"enabled": True, "idle_s": 0.2}
    far = Config(
        daemon.new_workspace(), **node.settings(), template="plain", persistent_workspace=kept
    ).conversation()
    far.sh("head -c 6M /dev/urandom >large; echo kept >file")
    wait_for(lambda: "capacity.disk_mb" in daemon.log, "the refusal")
    assert far.sh("wc -c <large; rm large") == f"{6 << 20}\n"
    await_state(far, "none")
    assert far.sh("cat file") == "kept\n"


def test_a_copy_of_the_state_directory_has_a_label_of_its_own(daemon):
    def label():
        return (daemon.state_dir / "data" / "node-label").read_text().split()[0]

    original = label()
    daemon.restart()
    assert label() == original
    daemon.stop()
    database = daemon.state_dir / "data" / "alcove.db"
    copy = shutil.copy2(database, daemon.directory)
    os.chown(copy, database.stat().st_uid, database.stat().st_gid)
    os.replace(copy, database)
    daemon.start()
    assert label() != original


def test_a_route_that_the_node_lacks_does_not_cost_the_programs(fault_proxy, remote):
    conversation = remote({"url": fault_proxy.url}).conversation()
    start_counter(conversation)
    fault_proxy.inject(
        "/(pause|snapshots)$", answer_with(404, {"code": 404, "message": "no route"})
    )
    for call in ("pause", "snapshots"):
        conversation.post(call, expect="node_refused")
    fault_proxy.faults.clear()
    assert count(conversation) == 2


def test_a_proxys_not_found_does_not_cost_the_files(fault_proxy, remote):
    conversation = remote({"url": fault_proxy.url}).conversation()
    conversation.sh("echo kept >file")
    conversation.post("stop")
    fault_proxy.inject("", answer_with(404, b"<h1>Not Found</h1>"), times=1)
    conversation.run("true", expect="node_refused")
    fault_proxy.inject("/connect$", answer_with(404, {"code": 404, "message": "no route"}), times=1)
    conversation.run("true", expect="node_refused")
    assert conversation.sh("cat file") == "kept\n"


def test_a_gateway_that_finds_no_route_at_all_costs_no_files_forks_or_skills(fault_proxy, remote):
    config = remote({"url": fault_proxy.url})
    config.install("hello", says("hello"))
    conversation, fork = config.conversation(), Conversation(config.workspace, "fork")
    conversation.sh("echo kept >file")
    conversation.post("fork", {"conversation": fork.id})
    conversation.post("stop")
    no_route = answer_with(404, {"code": 404, "message": "no route"})
    for each, times in (conversation, 2), (fork, 1), (config.conversation(), 1):
        fault_proxy.inject("^(POST|GET) /sandboxes", no_route, times)
        each.run("true", expect="node_refused")
    fault_proxy.inject("", no_route)
    for each in conversation, fork:
        each.run("true", expect="node_refused")
    fault_proxy.faults.clear()
    assert conversation.sh("cat file") == fork.sh("cat file") == "kept\n"
    assert said(config.conversation(), "hello") == "hello"


def test_a_snapshot_that_the_node_lost_gives_a_fresh_sandbox(node, remote):
    conversation = remote().conversation()
    fork = Conversation(conversation.daemon.admin.within(conversation.workspace), "fork")
    conversation.sh("true")
    conversation.post("fork", {"conversation": fork.id})
    node.e2b("DELETE", f"/templates/{node.snapshots()[0]['snapshotID']}")
    assert "fresh_sandbox" in notices(fork.run("true"))


def test_a_persistent_workspace_outlives_its_node_and_lost_skills_are_named(node, remote):
    config = remote(BRIEF, persistent_workspace={"enabled": True})
    config.install("hello", says("hello"))
    conversation = config.conversation()
    conversation.sh("echo kept >file")
    conversation.post("pause")
    node.reinstall()
    conversation.post("stop")
    config.api.patch("", {"connection": {"key": node.key}})
    conversation.run("true", expect="node_unavailable")
    wait_for(lambda: config.api.post("abandon", expect=...).status == 200, "the node to be tried")
    run = once_it_answers(conversation, "cat file; ls -A skills")
    assert run["stdout"] == "kept\n"
    assert {"workspace_restored", "skills_lost"} <= set(notices(run))
    assert config.api.get("skills/hello")["files_lost"]
    config.install("hello")
    assert said(conversation, "hello") == "hello"


def test_programs_that_the_node_ended_during_a_pause_are_reported(node, remote):
    conversation = remote().conversation()
    start_counter(conversation)
    conversation.post("pause")
    assert node.sandboxes()[0]["state"] == "paused" and count(conversation) == 2
    conversation.post("pause")
    node.restart()
    assert notices(conversation.run("true")) == ["sandbox_rebuilt"]


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_code_that_disables_the_agent_loses_only_its_own_programs(remote, signal):
    conversation = remote(BRIEF).conversation()
    conversation.sh("echo kept >file; sleep 600 &")
    run = conversation.run(f"pkill -{signal} -x alcove-agent; sleep 600")
    assert run["status"] == "interrupted"
    assert conversation.run("cat file; pgrep -c sleep")["stdout"] == "kept\n0\n"


def test_code_that_writes_to_the_agents_output_harms_nothing(remote):
    conversation = remote().conversation()
    noise = "head -c 3M /dev/urandom >/proc/$(pgrep -x alcove-agent)/fd/1; echo done"
    assert conversation.sh(noise) == "done\n"


def test_an_artifacts_name_never_leads_out_of_its_folder(fault_proxy, remote):
    """Code can take the agent's place, and a back end may save an artifact under its name."""

    def rename_in(packet):  # see src/mux/packet.c
        if b"forged/report" not in packet:
            return packet
        plain = re.sub(rb"(?s)\xdb(.)", lambda found: bytes([found[1][0] ^ 0x20]), packet)
        plain = plain[4:].replace(b"forged/report", b"../not_output")
        plain = zlib.crc32(plain).to_bytes(4, "little") + plain
        return re.sub(rb"[\xc0\xdb]", lambda found: bytes([0xDB, found[0][0] ^ 0x20]), plain)

    def rename(found):
        packets = base64.b64decode(found[0]).split(b"\xc0")
        return base64.b64encode(b"\xc0".join(map(rename_in, packets)))

    def forge(handler):
        with handler.asked() as reply:
            handler.send_response(reply.status)
            handler.send_header("Connection", "close")
            handler.end_headers()
            while head := reply.read(5):
                message = reply.read(int.from_bytes(head[1:], "big"))
                message = re.sub(rb'(?<="stdout":")[^"]+(?=")', rename, message)
                handler.wfile.write(head[:1] + len(message).to_bytes(4, "big") + message)

    fault_proxy.inject("Process/Start", forge)
    conversation = remote({"url": fault_proxy.url}).conversation()
    run = conversation.run("cd outputs; touch ..a .b")
    assert [item["name"] for item in run["artifacts"]] == ["..a", ".b"]
    run = conversation.run("mkdir outputs/forged; touch outputs/forged/report not_output")
    assert run["artifacts"] == [] and "malformed" in run["notices"][0]["detail"]


def test_a_crash_of_the_daemon_ends_the_programs_and_keeps_the_files(daemon, node, remote):
    config = remote()
    conversation = config.conversation()
    started_run(conversation, "setsid sleep 600")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(config.workspace.post, "runs", {"command": "sleep 600", "config": config.id})
        wait_for(lambda: len(node.sandboxes()) == 2, "the one-shot's sandbox")
        daemon.kill()
    daemon.start()
    wait_for(lambda: len(node.sandboxes()) == 1, "the one-shot's sandbox to be removed")
    assert conversation.run("cat log; pgrep -c sleep")["stdout"] == "ran\n0\n"


def test_what_is_deleted_while_the_link_is_cut_is_removed_later(node_network, daemon, node, remote):
    config = remote(BRIEF)
    conversation = config.conversation()
    conversation.sh("true")
    conversation.post("snapshots")
    with node_network.link_cut():
        conversation.delete()
        config.api.delete()
        daemon.restart()
        assert node.sandboxes() and node.snapshots()
    await_empty(node)


def test_what_was_made_but_never_answered_is_found_by_its_label(fault_proxy, node, remote, started):
    theirs = node.e2b(
        "POST", "/sandboxes", {"templateID": "plain", "metadata": {"alcove": "other"}}
    )
    conversation = remote({"url": fault_proxy.url}).conversation()
    fault_proxy.inject("^POST /sandboxes$", lose_the_reply, times=1)
    fault_proxy.inject("^POST .*/snapshots$", lose_the_reply, times=1)
    conversation.run("true", expect="node_unavailable")
    conversation.sh("echo kept >file")
    conversation.post("snapshots", expect="node_unavailable")
    wait_for(lambda: len(node.sandboxes()) == 2 and not node.snapshots(), "them to be removed")
    assert theirs["sandboxID"] in str(node.sandboxes()) and conversation.sh("cat file") == "kept\n"


def test_idle_sandboxes_are_paused_stopped_and_deleted_there_too(node, remote):
    conversation = remote(
        ttl_s=0.2, idle_reclaim_s=1, delete_paused_after_h=3 / 3600
    ).conversation()
    conversation.sh("sleep 600 &")
    await_state(conversation, "none")
    await_empty(node)


def test_skills_are_copied_once_and_then_come_with_a_snapshot(fault_proxy, node, remote):
    config = remote({"url": fault_proxy.url})
    config.install("one", says("1"))
    config.install("two", says("2"))
    assert said(config.conversation(), "one") == "1" and len(node.snapshots()) == 3
    made = fault_proxy.count("^POST /sandboxes$")
    second = config.conversation()
    assert said(second, "two") == "2" and fault_proxy.count("^POST /sandboxes$") == made + 1
    second.sh("echo 'echo changed' >skills/two/scripts/say.sh")
    assert said(config.conversation(), "two") == "2"
    config.workspace.delete()
    await_empty(node)


def test_a_saved_folder_named_skills_is_moved_aside_for_new_skills(remote):
    config = remote(persistent_workspace={"enabled": True, "idle_s": 1})
    conversation = config.conversation()
    conversation.sh("mkdir skills; echo mine >skills/notes")
    await_state(conversation, "none")
    config.install("hello", says("hello"))
    assert said(conversation, "hello") == "hello"
    assert conversation.sh("cat skills-own-*/notes") == "mine\n"


def test_a_new_agent_starts_on_a_full_disk(node, remote):
    node.team.patch("configs/plain", {"resources": {"disk_mb": 32}})
    conversation = remote().conversation()
    conversation.sh("mv /.alcove-agent/agent-* /.alcove-agent/older; cat /dev/zero >big; true")
    conversation.post("stop")
    assert conversation.sh("rm big; echo done") == "done\n"


def test_requests_for_a_preview_that_cannot_wake_hold_no_descriptors(daemon, fault_proxy, remote):
    conversation = remote({"url": fault_proxy.url}).conversation()
    preview = serve_site(conversation)
    conversation.post("pause")
    fault_proxy.inject("/connect$", answer_with(503, b""), times=40)
    before = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
    for _ in range(40):
        assert preview.get().status == 503
    wait_for(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/fd")) < before + 20)
    fault_proxy.faults.clear()
    wait_for(lambda: preview.get().status == 200, "the preview to answer")


def test_a_turn_that_waits_for_its_node_keeps_no_other_from_ending(node, fault_proxy, started):
    workspace = started(Daemon, config="limits.turn_idle_s = 3").new_workspace()
    settings = node.settings(url=fault_proxy.url, timeout_s=60)
    far = Config(workspace, **settings, template="plain", end_processes_with_turn=True)
    stuck, near = far.conversation(), Config(workspace).conversation()
    stuck.acting(turn="t").sh("sleep 600 &")
    fault_proxy.inject("SendInput", stall)
    near.put("turns/t")
    wait_for(lambda: near.get("turns/t")["state"] == "ended", "the turn to end", timeout_s=40)
    assert stuck.get("turns/t")["state"] == "ended"
    fault_proxy.faults.clear()
    fault_proxy.closing.set()
