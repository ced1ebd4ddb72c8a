"""Snapshots, rollbacks and forks."""

import pytest
from support import Conversation, notices, output, sandbox_state, wait_for
from support.sandbox_state import MB, await_state

pytestmark = [pytest.mark.smoke, pytest.mark.threads, pytest.mark.on_node]

INSTALL = "echo {0} >file; echo 'echo {0}' >/usr/local/bin/tool; chmod +x /usr/local/bin/tool"
LOOK = "cat file; tool"


def fork(parent, **fields):
    child = Conversation(parent)
    parent.post("fork", {"conversation": child.id, **fields}, expect=201)
    return child


@pytest.mark.parametrize("action", ["resume", "pause", "stop"])
def test_a_rollback_brings_back_files_and_packages_as_often_as_wanted(conversation, action):
    conversation.sh(INSTALL.format("old"))
    was = conversation.post(action)["state"]
    snapshot = conversation.post("snapshots", {"name": "Avant l’été"}, expect=201)
    assert sandbox_state.state(conversation) == was
    assert conversation.items("snapshots") == [snapshot.json]

    for _ in range(2):
        conversation.sh(INSTALL.format("new") + "; touch later /etc/later")
        conversation.post(f"snapshots/{snapshot['id']}/restore")
        run = conversation.run(f"{LOOK}; test ! -e later -a ! -e /etc/later")
        assert (output(run), notices(run)) == ("old\nold\n", ["rolled_back"])


def test_programs_go_on_through_a_snapshot_and_end_with_a_rollback(conversation):
    background = sandbox_state.start_counter(conversation)
    restore = f"snapshots/{conversation.post('snapshots', {})['id']}/restore"
    assert sandbox_state.count(conversation) == 2

    with conversation.events("POST", "runs", {"command": "echo on; sleep 300"}) as events:
        started, _ = next(events), next(events)
        conversation.post(restore, expect="conversation_busy")
        conversation.post(f"runs/{started.data['id']}/cancel")
        list(events)
    conversation.post(restore)
    assert conversation.finish(background)["status"] == "interrupted"


def test_artifacts_and_attachments_survive_a_rollback(conversation):
    conversation.put("attachments/deleted", data=b"a")
    conversation.sh("true")
    snapshot = conversation.post("snapshots", {})["id"]
    conversation.delete("attachments/deleted")
    conversation.put("attachments/newer", data=b"b")
    (artifact,) = conversation.run("echo made >outputs/a")["artifacts"]

    conversation.post(f"snapshots/{snapshot}/restore")
    assert conversation.get(artifact["url"]).body == b"made\n"
    assert conversation.sh("find uploads outputs -type f") == "uploads/newer\n"


def test_a_turn_takes_one_snapshot_to_regenerate_from(conversation):
    first = conversation.put("turns/first", {"snapshot": True})["snapshot_id"]
    conversation.sh("echo first >file")
    second = conversation.put("turns/second", {"snapshot": True})["snapshot_id"]
    conversation.sh("echo second >file")
    assert conversation.put("turns/second", {"snapshot": True})["snapshot_id"] == second

    conversation.post(f"snapshots/{second}/restore")
    assert conversation.sh("cat file") == "first\n"
    conversation.post(f"snapshots/{first}/restore")
    conversation.sh("test ! -e file")


def test_past_100_snapshots_only_a_turns_makes_room(conversation):
    oldest = conversation.put("turns/old", {"snapshot": True})["snapshot_id"]
    named = [conversation.post("snapshots", {})["id"] for _ in range(99)]
    conversation.post("snapshots", {}, expect="too_many_snapshots")

    conversation.put("turns/new", {"snapshot": True})
    conversation.get(f"snapshots/{oldest}", expect="snapshot_not_found")
    conversation.delete(f"snapshots/{named[0]}")
    conversation.post("snapshots", {}, expect=201)


def test_a_fork_starts_from_the_present_or_a_snapshot_and_goes_its_own_way(conversation):
    conversation.sh(INSTALL.format("old"))
    snapshot = conversation.post("snapshots", {})["id"]
    conversation.sh(INSTALL.format("new"))
    present, past = fork(conversation), fork(conversation, snapshot=snapshot)
    assert (present.sh(LOOK), past.sh(LOOK)) == ("new\nnew\n", "old\nold\n")

    present.sh(INSTALL.format("own"))
    assert conversation.sh(LOOK) == "new\nnew\n" and present.items("snapshots") == []
    conversation.post("fork", {"conversation": past.id}, expect="already_exists")
    wanted = {"conversation": "other", "snapshot": snapshot}
    present.post("fork", wanted, expect="snapshot_not_found")
    present.post(f"snapshots/{snapshot}/restore", expect="snapshot_not_found")
    for child in present, past:
        child.delete()


def test_a_fork_keeps_owner_files_and_restrictions_once_its_parent_is_deleted(workspace):
    workspace.put("configs/own", {})
    parent = Conversation(workspace)
    parent.put("", {"user": "ann", "config": "own"})
    parent.put("attachments/a", data=b"given")
    (artifact,) = parent.run("echo made >outputs/b")["artifacts"]
    parent.patch("", {"protected": True, "run_code": False})
    backend = workspace.as_role("backend")
    as_bob = Conversation(backend.acting(user="bob"), parent.id)
    as_bob.post("fork", {"conversation": "stolen"}, expect="not_owner")

    child = fork(parent)
    parent.delete()
    kept = {"user": "ann", "config": "own", "protected": True, "run_code": False}
    assert {name: child.get()[name] for name in kept} == kept
    assert child.get("attachments/a").body == b"given"
    (inherited,) = child.items("artifacts")
    assert inherited["id"] == artifact["id"] and child.get(inherited["url"]).body == b"made\n"
    Conversation(backend.acting(user="bob"), child.id).get("files/", expect="not_owner")
    child.run("true", expect="code_execution_off")
    child.patch("", {"run_code": True})
    assert child.sh("cat uploads/a outputs/b") == "givenmade\n"
    child.delete()


def test_forking_does_not_escape_a_protected_turn(conversation):
    conversation.put("turns/t", {"protected": True})
    turn = fork(conversation).get("turns/t")
    assert (turn["state"], turn["protected"]) == ("open", True)


def test_a_saved_workspace_is_snapshotted_and_forked_without_a_sandbox(new_conversation):
    parent = new_conversation(persistent_workspace={"enabled": True, "idle_s": 0.05})
    parent.sh("echo old >file")
    await_state(parent, "none")
    snapshot, child = parent.post("snapshots", {})["id"], fork(parent)

    parent.sh("echo new >file")
    await_state(parent, "none")
    parent.post(f"snapshots/{snapshot}/restore")
    assert parent.sh("cat file") == "old\n"
    parent.delete()
    assert child.sh("cat file") == "old\n"
    child.delete()


@pytest.mark.local_only("it looks at the daemon's own disks, layers or processes")
def test_the_cost_follows_the_data_and_goes_with_the_snapshot(new_daemon):
    daemon = new_daemon("pool_size = 0\nsystem_default.resources.disk_mb = 65536")
    chat = Conversation(daemon.new_workspace())
    chat.sh(f"{sandbox_state.write(4)}; {sandbox_state.write(20, 'gone')}; sync; rm gone")
    (disk,) = sandbox_state.disks(daemon)

    snapshot = chat.post("snapshots", {})
    fork(chat)
    copies = sandbox_state.disks(daemon) - {disk}
    assert len(copies) == 2 and 4 * MB <= snapshot["size"] < 7 * MB
    assert all(4 * MB <= sandbox_state.taken(copy) < 7 * MB for copy in copies)
    chat.delete(f"snapshots/{snapshot['id']}")
    wait_for(lambda: len(sandbox_state.disks(daemon)) == 2)
