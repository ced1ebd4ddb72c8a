"""A sandbox that has died is rebuilt on its files, and no run is lost or run twice."""

import concurrent.futures
import signal

import pytest
from support import Conversation, host, notices, output, sandbox_state, wait_for

pytestmark = pytest.mark.threads


@pytest.mark.parametrize("paused", [False, True], ids=["running", "paused"])
def test_the_next_call_rebuilds_it_on_its_files_and_says_so_once(conversation, paused):
    conversation.sh("echo kept | tee file >/etc/file")
    init, *_ = host.inside(conversation)
    if paused:
        conversation.post("pause")
    init.send(signal.SIGKILL)

    assert conversation.get("files/file").body == b"kept\n"
    run = conversation.run("cat file /etc/file")
    assert (output(run), notices(run)) == ("kept\nkept\n", ["sandbox_rebuilt"])
    assert notices(conversation.run("true")) == []


CALLS = {
    "run": lambda chat: chat.sh("echo once >>new; cat new") == "once\n",
    "download": lambda chat: chat.get("files/old").body == b"kept\n",
    "upload": lambda chat: chat.put("files/new", data=b"a") and chat.sh("cat new") == "a",
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_that_had_not_started_is_retried_unseen(conversation, call):
    conversation.sh("echo kept >old")
    init, *_ = host.inside(conversation)
    last = sandbox_state.used_at(conversation)
    init.send(signal.SIGSTOP)  # it looks alive, and takes no request

    with concurrent.futures.ThreadPoolExecutor() as pool:
        served = pool.submit(CALLS[call], conversation)
        wait_for(lambda: sandbox_state.used_at(conversation) > last, "the call to take the sandbox")
        assert not served.done()
        init.send(signal.SIGKILL)
    assert served.result()
    assert {run["status"] for run in conversation.items("runs")} == {"succeeded"}


@pytest.mark.parametrize(
    "body",
    [
        {"command": "echo once >>file; echo on; sleep 300"},
        {
            "language": "python",
            "code": "print('once', file=open('file', 'a'), flush=True); print(end='on\\n')\n"
            "import time; time.sleep(300)",
        },
    ],
    ids=["shell", "python"],
)
def test_a_run_that_had_started_is_interrupted_and_never_run_again(conversation, body):
    init, *_ = host.inside(conversation)
    key = {"Idempotency-Key": "k"}
    with conversation.events("POST", "runs", body, headers=key) as events:
        next(event for event in events if event.name == "stdout")
        init.send(signal.SIGKILL)
        run = list(events)[-1].data

    assert (run["status"], run["stdout"], notices(run)) == (
        "interrupted",
        "on\n",
        ["run_interrupted"],
    )
    assert conversation.post("runs", body, headers=key)["id"] == run["id"]
    assert conversation.sh("cat file") == "once\n"


@pytest.mark.parametrize(
    "line", ["tail /dev/zero", "cat /dev/zero >/dev/shm/a; tail /dev/zero"], ids=["own", "shared"]
)
def test_it_goes_on_with_its_files_after_running_out_of_memory(new_conversation, line):
    chat = new_conversation(resources={"memory_mb": 64})
    assert chat.run(f"echo kept >file; {line}")["status"] == "out_of_memory"
    assert chat.sh("cat file") == "kept\n"


def test_a_missing_disk_gives_a_fresh_sandbox_and_says_so(new_daemon):
    daemon = new_daemon("pool_size = 0")
    chat = Conversation(daemon.new_workspace())
    chat.put("attachments/a", data=b"a")
    chat.sh("true")
    chat.post("stop")
    sandbox_state.disks(daemon).pop().unlink()

    run = chat.run("cat uploads/a")
    assert (output(run), notices(run)) == ("a", ["fresh_sandbox"])
