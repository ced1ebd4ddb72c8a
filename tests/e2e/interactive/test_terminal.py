"""A person's own shell, over a WebSocket."""

import hashlib
import threading

import pytest
from support import Conversation, notices, wait_for
from support.clients.websockets import Terminal, close_of, open_socket, refusal
from support.users import Person

pytestmark = [pytest.mark.smoke, pytest.mark.threads, pytest.mark.on_node]


def connections(conversation):
    return {item["id"]: item["connections"] for item in conversation.items("terminal")}


def await_process(conversation, name, state):
    line = f"ps -o stat= -C {name} || true"
    wait_for(lambda: conversation.sh(line).strip().replace("N", "") == state, f"{name} {state}")


@pytest.mark.vm
def test_a_terminal_is_a_real_one_in_the_conversations_sandbox(conversation):
    conversation.sh("echo 'héllo 世界' > note")
    terminal = Terminal(conversation, columns=100, rows=30)
    assert terminal.ticket.status == 201
    assert terminal.sh("cat note; tty | cut -c-9; echo $TERM; stty size") == (
        "héllo 世界\n/dev/pts/\nxterm-256color\n30 100\n"
    )
    terminal.sh("echo größe > typed")
    assert conversation.sh("cat typed") == "größe\n"

    terminal.type(
        "bash -c 'trap \"stty size; exit\" WINCH; echo re$0; while :; do sleep .05; done' ady\r"
    )
    terminal.expect("ready")
    terminal.tell(type="resize", columns=132, rows=43)
    terminal.expect("43 132")

    terminal.type("printf 'raw\\377\\0'; exit 7\r")
    assert terminal.end() == {"type": "exit", "reason": "exited", "exit_code": 7}
    assert b"raw\xff\0" in terminal.unread
    assert connections(conversation) == {}
    conversation.post("terminal", {"id": terminal.id}, expect="terminal_not_found")


def test_jobs_can_be_suspended_resumed_and_interrupted(conversation):
    terminal = Terminal(conversation)
    terminal.type("sleep 600\r")
    await_process(conversation, "sleep", "S+")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("bg\r")
    await_process(conversation, "sleep", "S")
    terminal.type("fg\r")
    await_process(conversation, "sleep", "S+")
    terminal.type("\x03")
    await_process(conversation, "sleep", "")
    terminal.type("echo status $?\r")
    terminal.expect("status 130")


def test_reconnecting_gives_the_same_shell_with_its_recent_output(conversation):
    first = Terminal(conversation)
    first.sh("kept=41; echo before$kept")
    first.type("echo at$kept; until [ -e go ]; do sleep .02; done; echo while$kept; >printed\r")
    first.expect("at41")
    first.drop()
    wait_for(lambda: connections(conversation) == {first.id: 0})
    conversation.sh("touch go; until [ -e printed ]; do sleep .02; done")

    second = Terminal(conversation, id=first.id, columns=90)
    assert (second.ticket.status, second.id) == (200, first.id)
    second.expect("before41.*while41")
    third = Terminal(conversation, id=first.id)
    assert second.sh("echo $((kept + 1)); stty size") == "42\n24 90\n"
    third.expect("42\r\n")
    other = Terminal(conversation)
    assert other.sh("echo [$kept]") == "[]\n"
    assert connections(conversation) == {first.id: 2, other.id: 1}


def test_a_shell_waits_for_its_first_connection_and_tells_others_of_a_gap(conversation):
    first = Terminal(conversation)
    first.sh("true")
    second = Terminal(conversation, id=first.id)
    first.type("echo be''gin; seq 2000000; touch printed; echo e''nd\r")
    first.expect("begin\r\n")
    # Longer than the shell waits for any other connection.
    conversation.sh("sleep 12; test ! -e printed")

    lines = first.through(b"end\r\n").split()
    assert lines[: lines.index(b"end")] == [b"%d" % n for n in range(1, 2_000_001)]
    for late in second, Terminal(conversation, id=first.id):
        assert b"\r\n[... output left out ...]\r\n" in late.through(b"\n2000000\r\nend")


def test_a_shell_that_waits_for_its_connection_still_takes_input(conversation):
    terminal = Terminal(conversation)
    terminal.type("seq inf\r")
    await_process(conversation, "seq", "S+")
    terminal.type("\x03")
    await_process(conversation, "seq", "")


def test_long_input_and_output_arrive_whole(conversation):
    terminal = Terminal(conversation)
    data = b"".join(b"%07d\n" % n for n in range(750_000))  # more than can wait for the shell
    terminal.type(f"stty raw -echo; echo re''ady; head -c {len(data)} | tee copy; exit\r")
    terminal.expect("ready\n")

    def paste():
        for at in range(0, len(data), 500_000):
            terminal.type(data[at : at + 500_000])

    sender = threading.Thread(target=paste)
    sender.start()
    assert terminal.end()["exit_code"] == 0
    sender.join()
    assert terminal.unread.startswith(data)
    assert conversation.sh("sha256sum < copy")[:64] == hashlib.sha256(data).hexdigest()


def test_an_idle_terminal_closes_and_then_the_sandbox_pauses(new_conversation):
    conversation = new_conversation(terminal_idle_s=2, ttl_s=0.2)
    terminal = Terminal(conversation)
    terminal.type("nohup sleep 600 >/dev/null 2>&1 & tail -f /dev/null &\r")
    # Use keeps it open, and the sandbox awake, for longer than either time.
    terminal.type("for n in {1..25}; do sleep .1; echo -n .; done; echo fini''shed\r")
    terminal.expect("finished")
    assert conversation.get()["state"] == "running"

    assert terminal.end() == {"type": "exit", "reason": "idle", "exit_code": None}
    wait_for(lambda: conversation.get()["state"] == "paused")
    await_process(conversation, "tail", "")
    await_process(conversation, "sleep", "S")


def test_a_job_that_computes_keeps_its_terminal_open_for_busy_ttl_s(new_conversation):
    conversation = new_conversation(terminal_idle_s=1)
    terminal = Terminal(conversation)
    terminal.type("SECONDS=0; while ((SECONDS < 5)); do :; done; echo fini''shed; yes >/dev/null\r")
    terminal.expect("finished")

    path = f"/v1/workspaces/{conversation.workspace}/configs/{conversation.id}"
    conversation.daemon.admin.patch(path, {"busy_ttl_s": 1})
    assert terminal.end()["reason"] == "idle"


def test_output_that_nobody_sees_keeps_no_terminal_open(new_conversation):
    conversation = new_conversation(terminal_idle_s=2, busy_ttl_s=0)
    terminal = Terminal(conversation)
    terminal.type("trap '' HUP; while sleep .05; do echo ti''ck; done\r")
    terminal.expect("tick")
    terminal.drop()
    wait_for(lambda: connections(conversation) == {}, "the terminal to close")
    await_process(conversation, "sleep", "")


def test_a_terminal_follows_its_sandbox(conversation):
    terminal, other = Terminal(conversation), Terminal(conversation)
    assert conversation.post("pause")["state"] == "paused"
    assert terminal.sh("echo awake") == "awake\n"
    assert conversation.get()["state"] == "running"

    other.sh("true")
    conversation.delete(f"terminal/{other.id}", expect=204)
    assert other.end()["reason"] == "closed"
    conversation.post("stop")
    assert terminal.end()["reason"] == "stopped"
    assert Terminal(conversation).sh("echo again") == "again\n"


def test_removing_a_user_closes_the_terminals_that_a_back_end_opened_for_them(workspace):
    backend = workspace.as_role("backend")
    chat = Conversation(backend.acting("ann"))
    chat.put("", {"shared": True})
    anns, bobs = Terminal(chat), Terminal(chat.acting("bob"))
    bobs.sh("true")
    backend.delete("users/bob")
    assert connections(chat.acting("bob")) == {}
    assert bobs.end()["reason"] == "closed"
    assert anns.end()["reason"] == "stopped"
    assert Terminal(chat).sh("echo on") == "on\n"


def test_a_ticket_works_once_and_only_for_a_websocket_from_a_known_page(conversation):
    url = conversation.post("terminal")["url"]
    conversation.get(url, expect="websocket_required")
    assert refusal(conversation, url, Origin="https://other.example") == "origin_not_allowed"
    assert refusal(conversation, url[:-32] + "0" * 32) == "ticket_not_found"
    assert refusal(conversation, url[:-1]) == "ticket_not_found"
    open_socket(conversation.daemon, url, origin=conversation.daemon.url).close()
    assert refusal(conversation, url) == "ticket_not_found"


def test_a_ticket_expires_and_a_terminal_does_not_hold_up_the_daemons_end(new_daemon):
    daemon = new_daemon("pool_size = 0\nlimits.ticket_s = 2")
    conversation = Conversation(daemon.new_workspace())
    unused = conversation.post("terminal")
    terminal = Terminal(conversation, id=unused["id"])
    terminal.sh("sleep 2")
    assert refusal(conversation, unused["url"]) == "ticket_not_found"
    daemon.stop()


def test_opening_and_connecting_are_audited_but_no_run_of_the_conversation(workspace):
    conversation = Person(workspace, "ann").chat()
    terminal = Terminal(conversation)
    terminal.sh("echo private-words > outputs/file")
    conversation.delete(f"terminal/{terminal.id}")

    records = workspace.items("audit")
    [shell] = [record for record in records if record.get("interface") == "terminal"]
    assert (shell["user"], shell["conversation"]) == ("ann", conversation.id)
    assert (shell["run"], shell["outcome"]) == (terminal.id, "cancelled")
    [connection] = [record for record in records if record.get("action") == "terminal.connect"]
    assert (connection["user"], connection["target"]) == ("ann", terminal.id)
    assert "private-words" not in str(records)
    assert conversation.items("runs") == []
    assert [item["run"] for item in conversation.items("artifacts")] == [None]


def test_a_terminal_leaves_the_notices_for_the_models_next_run(new_daemon):
    daemon = new_daemon("pool_size = 0")
    conversation = Conversation(daemon.new_workspace())
    conversation.sh("true")
    daemon.kill()
    daemon.start()
    Terminal(conversation).sh("true")
    assert notices(conversation.run("true")) == ["sandbox_rebuilt"]


@pytest.mark.parametrize("approval", ["risky", "always"])
def test_where_commands_need_approval_only_the_owner_gets_a_terminal(workspace, approval):
    workspace.put("configs/asks", {"approval": approval})
    own = Person(workspace, "ann", "asks").chat(shared=True)
    backend = Conversation(workspace.as_role("backend"), own.id)
    for other in (
        Person(workspace, "bob").join(own),
        backend.acting(channel="account"),
        backend.acting("bob"),
    ):
        other.post("terminal", expect="not_owner")
    for owner in own, backend.acting("ann"):
        assert Terminal(owner).sh("rm -rf scratch; echo unasked") == "unasked\n"


def test_a_terminal_is_its_openers_alone_and_masks_their_secrets(workspace):
    ann, bob = Person(workspace, "ann"), Person(workspace, "bob")
    ann.set("TOKEN")
    own = ann.chat()
    terminal = Terminal(own)
    assert terminal.sh("echo $TOKEN") == "[secret:TOKEN]\n"
    bob.join(own).post("terminal", expect="conversation_not_found")

    shared = ann.chat(shared=True)
    hers, his = Terminal(shared), Terminal(bob.join(shared))
    assert his.sh("echo [$TOKEN]") == "[]\n"
    assert list(connections(bob.join(shared))) == [his.id]
    for other in bob.join(shared), Conversation(workspace, shared.id), own:
        other.post("terminal", {"id": hers.id}, expect="terminal_not_found")
        other.delete(f"terminal/{hers.id}", expect="terminal_not_found")


def test_a_connection_ends_with_the_right_to_it(workspace):
    ann, bob = Person(workspace, "ann"), Person(workspace, "bob")
    shared, switched = ann.chat(shared=True), ann.chat()
    key = workspace.post("/v1/keys", {"role": "backend", "workspace": workspace.workspace})
    by_key = Conversation(workspace.using(key["key"]).acting("ann"), shared.id)
    ended = {
        "conversation_not_found": Terminal(bob.join(shared)),
        "invalid_key": Terminal(by_key),
        "code_execution_off": Terminal(switched),
    }
    staying, unused = Terminal(shared), by_key.post("terminal")

    shared.patch("", {"shared": False})
    workspace.delete(f"/v1/keys/{key['id']}")
    switched.patch("", {"run_code": False})
    assert refusal(workspace, unused["url"]) == "invalid_key"
    switched.post("terminal", expect="code_execution_off")
    switched.post("terminal", {"id": ended["code_execution_off"].id}, expect="code_execution_off")
    for code, terminal in ended.items():
        assert terminal.end()["code"] == code
    assert staying.sh("echo here") == "here\n"


def test_a_bad_message_ends_the_connection_and_not_the_shell(conversation):
    shell = conversation.post("terminal")["id"]
    for message, code in [
        ("ls\r", "invalid_json"),
        ("", "invalid_message"),
        ('{"type": "resize", "columns": 0, "rows": 5}', "invalid_field"),
        ('{"type": "resize"}', "invalid_field"),
    ]:
        terminal = Terminal(conversation, id=shell)
        terminal.socket.send(message)
        assert terminal.end()["code"] == code
    terminal = Terminal(conversation, id=shell)
    terminal.type(b"x" * ((1 << 20) + 1))
    assert close_of(terminal.socket)[0] == 1009
    assert Terminal(conversation, id=shell).sh("stty size") == "24 80\n"
    assert conversation.post("terminal", {"rows": 5000}, expect=400)["field"] == "rows"


def test_terminals_connections_and_tickets_are_limited(conversation):
    terminals = [Terminal(conversation) for _ in range(8)]
    conversation.post("terminal", expect="too_many_terminals")
    conversation.delete(f"terminal/{terminals.pop().id}")
    terminals.append(Terminal(conversation))
    again = {"id": terminals[-1].id}
    terminals += [Terminal(conversation, **again) for _ in range(7)]
    url = conversation.post("terminal", again)["url"]
    assert refusal(conversation, url) == "too_many_connections"
    for _ in range(64):
        conversation.post("terminal", again)
    conversation.post("terminal", again, expect="too_many_tickets")
