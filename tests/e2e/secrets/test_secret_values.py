"""A person's values for a configuration: who sets them, and which runs get them."""

import concurrent.futures
import contextlib
import sqlite3

import pytest
from support import Conversation, notices, output, wait_for
from support.leaks import new_secret
from support.users import Person, digest, sees

pytestmark = pytest.mark.on_node


@pytest.fixture
def ann(workspace):
    yield Person(workspace, "auth0|ann")
    workspace.delete()


@pytest.fixture
def bob(workspace):
    return Person(workspace, "bob")


def test_a_value_is_written_listed_and_removed_but_never_shown(ann, workspace):
    value = new_secret()
    made = ann.home.put("secrets/TOKEN", {"value": value}, expect=201)
    assert made.json | {"updated_at": None} == {
        "name": "TOKEN",
        "config": "system-default",
        "skill": None,
        "user": ann.name,
        "hosts": [],
        "updated_at": None,
    }
    assert ann.home.get("secrets/TOKEN").json == made.json
    assert ann.home.items("secrets") == ann.client.items("users/auth0%7Cann/secrets") == [made.json]
    ann.home.put("secrets/TOKEN", {"value": value + "2"}, expect=200)
    ann.remove("TOKEN")
    ann.home.get("secrets/TOKEN", expect="secret_not_found")

    records = [r for r in workspace.items("audit") if (r["action"] or "").startswith("secret.")]
    assert [r["action"] for r in records] == ["secret.delete", "secret.update", "secret.create"]
    assert records[0]["target"] == "users/auth0|ann/configs/system-default/secrets/TOKEN"
    assert value not in str(records)


def test_bad_names_and_values_are_refused_with_the_cause(ann):
    for name in ("PATH", "LD_PRELOAD", "PYTHONPATH", "BASH_ENV", "https_proxy", "1ST", "A-B"):
        assert name in ann.home.put(f"secrets/{name}", {"value": "x"}, expect=400)["detail"]
    for body, field in [
        ({}, "value"),
        ({"value": ""}, "value"),
        ({"value": "a\0b"}, "value"),
        ({"value": "x" * 32769}, "value"),
        ({"value": "token\n", "hosts": ["api.test"]}, "value"),
        ({"value": "token", "hosts": ["not a host"]}, "hosts"),
    ]:
        assert ann.home.put("secrets/KEY", body, expect=400)["field"].startswith(field)
    path = "users/auth0%7Cann/configs/nowhere/secrets/KEY"
    ann.client.put(path, {"value": "x"}, expect="config_not_found")
    assert ann.home.items("secrets") == []

    for number in range(8):
        ann.set(f"BIG_{number}", str(number) * 32768)
    ann.home.put("secrets/MORE", {"value": "x"}, expect="too_many_secrets")
    assert len(ann.home.items("secrets", limit=3)) == 8
    assert sees(ann.chat(), "BIG_7") == digest("7" * 32768)


def test_nobody_reaches_another_s_values(ann, bob, workspace):
    value = ann.set("TOKEN")
    backend = workspace.as_role("backend")
    for other, refusal in [
        (bob.client, 404),
        (workspace.as_role("workspace_admin", "boss"), 404),
        (workspace.as_role("workspace_admin"), 404),
        (backend.acting("bob"), 403),
    ]:
        home = other.at(ann.home.base)
        for path in ("secrets", "secrets/TOKEN", "skills"):
            home.get(path, expect=refusal)
        other.get("users/auth0%7Cann/secrets", expect=refusal)
        home.put("secrets/TOKEN", {"value": "theirs"}, expect=refusal)
        home.delete("secrets/TOKEN", expect=refusal)
    assert backend.get(f"{ann.home.base}/secrets/TOKEN")["user"] == ann.name

    chat = ann.chat()
    assert sees(chat, "TOKEN") == sees(backend.acting(ann.name), "TOKEN") == digest(value)
    assert sees(bob.chat(), "TOKEN") is sees(bob.client, "TOKEN") is None
    nameless = Conversation(backend, chat.id).acting(channel="account")
    nameless.headers["Alcove-Owner"] = ann.name
    assert sees(nameless, "TOKEN") is None


def test_values_go_to_each_kind_of_run_as_they_are_now(ann):
    chat = ann.chat()
    python = "import hashlib, os; print(hashlib.sha256(os.getenvb(b'KEY', b'')).hexdigest())"
    node = "console.log(require('crypto').createHash('sha256')"
    node += ".update(process.env.KEY ?? '').digest('hex'))"

    def seen():
        return {
            output(run(code, **context)).strip()
            for run, code, name in [(chat.python, python, "py"), (chat.node, node, "js")]
            for context in ({}, {"context": name})
        }

    assert seen() == {digest("")}
    for value in (new_secret(), "\ufeff秘密 'a' \"b\" $HOME\r\nsecond line\n"):
        ann.set("KEY", value)
        assert seen() == {digest(value)}
    assert sees(chat, "KEY", env={"KEY": "the run's"}) == digest("the run's")
    ann.remove("KEY")
    assert seen() == {digest("")}


def test_values_belong_to_one_configuration_and_go_with_it(ann, workspace):
    workspace.put("configs/other", {"env": {"KEY": "the configuration's"}})
    there = Person(workspace, ann.name, "other")
    value = there.set("KEY")
    assert sees(ann.client, "KEY", config="other") == digest(value)
    assert sees(ann.client, "KEY", config="system-default") is None
    there.remove("KEY")
    assert sees(ann.client, "KEY", config="other") == digest("the configuration's")
    there.set("KEY")
    workspace.delete("configs/other")
    workspace.put("configs/other", {})
    assert there.home.items("secrets") == []


def test_a_held_run_gets_the_value_of_the_moment_that_it_starts(ann, workspace):
    workspace.put("configs/asks", {"approval": "always"})
    person = Person(workspace, ann.name, "asks")
    person.set("KEY")
    chat = person.chat()
    path = f"runs/{chat.run('printf %s $KEY | sha256sum', expect=202)['id']}"
    value = person.set("KEY")
    chat.post(f"{path}/approval", {"decision": "approve"})
    assert output(chat.finish(path))[:64] == digest(value)


def test_a_shared_conversation_gets_nobody_s_values(ann, bob):
    ann.set("KEY")
    bob.set("KEY")
    chat = ann.chat(shared=True)
    assert sees(chat, "KEY") is sees(bob.join(chat), "KEY") is None


def test_sharing_ends_the_programs_that_hold_a_value_and_files_stay_masked(ann, bob):
    value = ann.set("KEY")
    chat = ann.chat()
    chat.sh("echo $KEY > kept")
    holder = chat.start("sleep 600")
    count_holders = "grep -las KEY= /proc/[0-9]*/environ | wc -l"
    assert int(chat.sh(count_holders)) > 0

    chat.patch("", {"shared": True})
    assert "secrets_withdrawn" in notices(chat.finish(holder))
    assert bob.join(chat).sh(f"{count_holders}; cat kept") == "0\n[secret:KEY]\n"
    assert value not in str(bob.join(chat).items("runs"))


def test_values_come_back_after_sharing_only_if_no_guest_had_a_hand_in_it(ann, bob):
    value = ann.set("KEY")
    for visit, expected in [
        (lambda guest: guest.get("files/"), digest(value)),
        (lambda guest: guest.sh("true"), None),
        (lambda guest: guest.post("tools/write_file", {"path": "json.py", "content": "1"}), None),
        (lambda guest: guest.put("files/json.py", data=b"print('mine')"), None),
        (lambda guest: guest.put("attachments/report.py", data=b"print('mine')"), None),
    ]:
        chat = ann.chat(shared=True)
        visit(bob.join(chat))
        chat.patch("", {"shared": False})
        assert sees(chat, "KEY") == expected
    chat.post("fork", {"conversation": "fork"})
    assert sees(Conversation(ann.client, "fork"), "KEY") is None


def test_removing_a_user_cancels_their_one_shots(ann, workspace):
    ann.set("KEY")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        as_ann = workspace.acting(ann.name)
        run = pool.submit(as_ann.post, "runs", {"command": "sleep 600"}, expect=...)
        wait_for(lambda: "sleep 600" in str(workspace.items("audit")), "it to be admitted")
        workspace.delete("users/auth0%7Cann")
        # It is refused instead if its sandbox was still starting.
        reply = run.result().json
        assert reply.get("code", reply["status"]) in ("cancelled", "user_removed")


@pytest.mark.local_only("a node refuses secrets that are bound to hosts")
def test_removing_a_user_removes_their_secrets_and_accounts(ann, bob, workspace):
    ann.set("KEY")
    value = bob.set("KEY")
    chat = Conversation(workspace.acting(ann.name))
    chat.put("accounts/git", {"value": new_secret(), "hosts": ["git.test"]})
    holder = chat.start("sleep 600")

    workspace.delete("users/auth0%7Cann")
    assert chat.finish(holder)["status"] == "cancelled"
    assert workspace.items("users/auth0%7Cann/secrets") == chat.items("accounts") == []
    assert sees(chat, "KEY") is None
    assert sees(bob.client, "KEY") == digest(value)
    [record] = workspace.items("audit", action="user.delete")
    assert (record["changes"]["secrets"], record["changes"]["accounts"]) == (1, 1)


def test_a_value_outlasts_a_rotation_and_opens_only_in_its_own_row(new_daemon):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    ann, bob = Person(workspace, "ann"), Person(workspace, "bob")
    old = ann.set("KEY")
    chat = ann.chat()
    chat.sh("echo $KEY > kept")
    value = ann.set("KEY")
    bob.set("KEY")
    daemon.admin.post("/v1/master-key/rotate")
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "data" / "alcove.db")) as db, db:
        db.execute(
            "UPDATE secrets SET document = (SELECT document FROM secrets WHERE user = 'ann')"
        )
    daemon.start()

    assert sees(chat, "KEY") == digest(value)
    assert chat.sh("cat kept; wc -c < kept") == f"[secret:KEY]\n{len(old) + 1}\n"
    assert "KEY" in bob.client.post("runs", {"command": "true"}, expect=500)["detail"]
    assert digest(bob.set("KEY")) == sees(bob.client, "KEY")


@pytest.mark.local_only("a node refuses secrets that are bound to hosts")
def test_a_conversation_has_at_most_32_accounts(conversation):
    account = {"value": new_secret(), "hosts": ["git.test"]}
    for number in range(32):
        conversation.put(f"accounts/a{number}", account, expect=201)
    conversation.put("accounts/more", account, expect="too_many_accounts")
    conversation.put("accounts/a0", account, expect=200)
