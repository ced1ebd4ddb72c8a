"""The gateway's side of protection, against a program that was running before the mark."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import Conversation, wait_for
from support.conversation import notices
from support.net.egress import Sandbox
from support.net.internet import ALLOWED
from support.net.sites import ECHO_PORT

pytestmark = [pytest.mark.usefixtures("internet"), pytest.mark.threads]

# Holds a connection open. Each time the file `try` appears, it tries every way out.
BACKGROUND_PROBE = f"""
import os, socket, time

def works(action):
    try:
        return bool(action())
    except OSError:
        return False

def report(*results):
    with open("draft", "w") as draft:
        print(*results, end="", file=draft)
    os.rename("draft", "report")

place = socket.gethostbyname("allowed.test"), {ECHO_PORT}
held = socket.create_connection(place)
report(bool(held.recv(99)))
while True:
    while not os.path.exists("try"):
        time.sleep(0.01)
    os.remove("try")
    report(
        works(lambda: held.send(b"\\n") and held.recv(1)),
        works(lambda: socket.gethostbyname("allowed.test")),
        works(lambda: socket.create_connection(place).recv(1)),
    )
"""


class BackgroundProbe:
    def __init__(self, conversation):
        self.conversation = conversation
        run = conversation.post(
            "runs", {"language": "python", "code": BACKGROUND_PROBE, "background": True}
        )
        if run["status"] == "awaiting_approval":
            conversation.post(f"runs/{run['id']}/approval", {"decision": "approve"})
        assert self._take_report() == [True]

    def _take_report(self):
        wait_for(lambda: self.conversation.get("files/report", expect=...).status == 200)
        words = self.conversation.get("files/report").body.split()
        self.conversation.delete("files/report")
        return [word == b"True" for word in words]

    def ways_out(self):
        """Whether the old connection, a lookup and a new connection work."""
        self.conversation.put("files/try", data=b"")
        return self._take_report()


@pytest.fixture
def sandbox(workspace):
    return Sandbox(workspace, "allowed.test")


def test_a_protected_turn_closes_every_way_out_until_it_ends(internet, workspace, sandbox):
    background_probe = BackgroundProbe(sandbox)
    assert background_probe.ways_out() == [True, True, True]

    sandbox.put("turns/reading", {"protected": True})
    internet.log.clear()
    sandbox.acting(turn="other").sh("true")
    sandbox.post("turns/other/end")
    assert background_probe.ways_out() == [False, False, False]
    assert not internet.log
    assert all("protected" in item["detail"] for item in sandbox.items("connections")[:3])
    Sandbox(workspace, "allowed.test").fetches("allowed.test")

    sandbox.post("turns/reading/end")
    assert background_probe.ways_out() == [False, True, True]


def test_a_mark_reaches_a_paused_sandbox(sandbox):
    background_probe = BackgroundProbe(sandbox)
    sandbox.post("pause")
    sandbox.patch("", {"protected": True})
    assert background_probe.ways_out() == [False, False, False]


def test_a_protected_conversation_and_its_fork_start_closed(internet, workspace, sandbox):
    # A script of its own, since a command that names the network would be refused before it ran.
    sandbox.sh("echo 'curl -fsS allowed.test' >visit && chmod +x visit && ./visit")
    sandbox.patch("", {"protected": True})
    sandbox.post("stop")
    fork = Conversation(workspace)
    sandbox.post("fork", {"conversation": fork.id})
    internet.log.clear()
    for conversation in sandbox, fork:
        run = conversation.run("./visit")
        assert run["status"] == "failed" and "protected" in str(run["notices"]), run.json
    assert not internet.log


def test_a_protected_turn_outlasts_a_crash(internet, daemon_with):
    daemon = daemon_with()
    sandbox = Sandbox(daemon.new_workspace(), "allowed.test")
    sandbox.sh("echo curl allowed.test >visit && chmod +x visit")
    sandbox.put("turns/reading", {"protected": True})
    daemon.kill()
    daemon.start()
    assert "protected" in str(sandbox.run("./visit")["notices"])
    assert not internet.log
    sandbox.post("turns/reading/end")
    sandbox.fetches("allowed.test")


def test_a_waiting_run_that_opens_a_protected_turn_again_closes_the_network(sandbox):
    sandbox.config.patch("", {"approval": "risky"})
    sandbox.put("turns/reading", {"protected": True})
    sandbox.post("turns/reading/end")
    background_probe = BackgroundProbe(sandbox)
    assert background_probe.ways_out() == [True, True, True]
    sandbox.acting(turn="reading").run("rm notes.txt", expect=202)
    assert any("protected" in str(item["detail"]) for item in sandbox.items("connections"))
    assert background_probe.ways_out() == [False, False, False]


def test_a_run_of_a_protected_turn_is_not_approved_into_an_open_network(internet, sandbox):
    def approve(run):
        path = f"runs/{run['id']}/approval"
        return sandbox.post(path, {"decision": "approve"}, query={"wait_s": 60})

    sandbox.config.patch("", {"approval": "risky"})
    sandbox.sh("echo 'curl -fsS allowed.test/$1' >visit && chmod +x visit")
    held = {turn: sandbox.acting(turn=turn).run(f"./visit {turn}") for turn in ("plain", "reading")}
    sandbox.put("turns/reading", {"protected": True})
    for turn in held:
        sandbox.post(f"turns/{turn}/end")

    refused = approve(held["reading"])
    assert (refused["status"], notices(refused)) == ("denied", ["command_refused"])
    assert approve(held["plain"])["status"] == "succeeded"
    assert internet.arrivals("http") == ["GET allowed.test/plain"]


def test_a_turn_s_processes_end_before_any_call_reopens_the_network(internet, workspace):
    def keep_calling():
        while not done.is_set():
            sandbox.put("attachments/slow-to-deliver", data=bytes(4 << 20))
            sandbox.get("files/connect")

    sandbox, done = Sandbox(workspace, ALLOWED), threading.Event()
    sandbox.config.patch("", {"end_processes_with_turn": True})
    script = f"echo started; for _ in {{1..20000}}; do : 2>&- >/dev/tcp/{ALLOWED}/80; done"
    sandbox.put("files/connect", data=script.encode())
    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(keep_calling) for _ in range(4)]
        try:
            for turn in map(str, range(4)):
                sandbox.put(f"turns/{turn}", {"protected": True})
                run = sandbox.acting(turn=turn).start("bash connect")
                wait_for(lambda: sandbox.get(run)["stdout"], "the first attempt")
                sandbox.post(f"turns/{turn}/end")
        finally:
            done.set()
    assert not any(caller.exception() for caller in callers)
    sandbox.fetches(ALLOWED)
    assert internet.arrivals("tcp") == [f"{ALLOWED}:80"]


CONNECT_LOOP = f"""
import contextlib, socket, time

def run():
    for _ in range(3000):
        with contextlib.suppress(OSError):
            socket.create_connection(("{ALLOWED}", 80)).close()
        time.sleep(0.01)
"""


@pytest.fixture
def strict(workspace):
    sandbox = Sandbox(workspace, ALLOWED)
    sandbox.config.patch("", {"end_processes_with_turn": True})
    sandbox.put("files/connect_loop.py", data=CONNECT_LOOP.encode())
    return sandbox


def assert_only_a_later_run_gets_out(internet, sandbox):
    sandbox.fetches(ALLOWED)
    assert internet.arrivals("tcp") == [f"{ALLOWED}:80"]


def test_a_cell_that_waits_when_its_turn_ends_never_runs(internet, strict):
    def submit():
        code = "import connect_loop; print('started', flush=True); connect_loop.run()"
        body = {"language": "python", "code": code, "context": "main", "background": True}
        return f"runs/{strict.acting(turn='t').post('runs', body)['id']}"

    strict.put("turns/t", {"protected": True})
    first = submit()
    wait_for(lambda: strict.get(first)["stdout"], "the first cell to start")
    second = submit()
    strict.post("turns/t/end")
    assert strict.finish(second)["stdout"] == ""
    assert_only_a_later_run_gets_out(internet, strict)


def test_a_cell_s_thread_ends_with_its_turn_though_another_turn_began_the_context(internet, strict):
    strict.acting(turn="before").python("pass", context="main")
    strict.put("turns/t", {"protected": True})
    code = "import connect_loop, threading; threading.Thread(target=connect_loop.run).start()"
    run = strict.acting(turn="t").python(code, context="main")
    assert (run["status"], notices(run)[0]) == ("succeeded", "context_empty")
    strict.post("turns/t/end")
    assert_only_a_later_run_gets_out(internet, strict)


def test_a_run_that_is_starting_as_its_turn_ends_does_not_get_out(internet, strict):
    strict.put("files/connect", data=f"curl -s http://{ALLOWED}/".encode())
    with ThreadPoolExecutor(1) as pool:
        for turn in map(str, range(6)):
            strict.post("stop")
            strict.put("attachments/slow-to-deliver", data=bytes(16 << 20))
            strict.put(f"turns/{turn}", {"protected": True})
            run = pool.submit(strict.acting(turn=turn).run, "bash connect", expect=...)
            wait_for(lambda: strict.get(f"turns/{turn}")["runs"], "the run to be admitted")
            strict.post(f"turns/{turn}/end")
            reply = run.result()
            assert reply.status == 200 or reply["code"] == "command_refused", reply
    assert_only_a_later_run_gets_out(internet, strict)
