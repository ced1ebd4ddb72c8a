"""Encryption at rest, and the master key."""

import concurrent.futures
import contextlib
import http.client
import json
import sqlite3
import stat

import pytest
from support import Conversation, run_alcove, wait_for
from support.leaks import files_holding, new_secret

pytestmark = pytest.mark.threads


def key_file(daemon):
    return daemon.state_dir / "keys" / "master.key"


@contextlib.contextmanager
def database(daemon):
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "data" / "alcove.db")) as db, db:
        yield db


def stored(daemon, config):
    with database(daemon) as db:
        (text,) = db.execute("SELECT document FROM configs WHERE id = ?", [config]).fetchone()
    return json.loads(text)


def refusal_to_serve(daemon):
    done = run_alcove("serve", "--state-dir", daemon.state_dir, "--listen", "127.0.0.1:0")
    assert done.returncode == 1
    return done.stderr


def network_with(value):
    headers = [{"name": "X-Key", "value": value}]
    rules = [{"host": "a.example", "headers": headers}, {"host": "b.example", "action": "deny"}]
    return {"http_rules": rules}


def test_environments_and_header_values_are_nowhere_in_clear(new_daemon):
    daemon = new_daemon()
    workspace = daemon.admin.within("default")
    secrets = [new_secret() for _ in range(5)]
    name = new_secret("name")
    config = {"name": name, "env": {"A": secrets[0]}, "network": network_with(secrets[1])}
    workspace.put("configs/c", config)
    workspace.patch("", {"system_default_network": network_with(secrets[2])})
    company = {"system_default_network": secrets[3], "pull_network": secrets[4]}
    daemon.admin.patch("/v1/settings", {k: network_with(v) for k, v in company.items()})
    conversation = Conversation(workspace)
    conversation.put("", {"config": "c"})
    assert conversation.sh("echo ${#A}") == f"{len(secrets[0])}\n"
    conversation.post("fork", {"conversation": "copy"})

    daemon.kill()
    assert files_holding(daemon.directory, [*secrets, "BEGIN PRIVATE KEY"]) == []
    assert files_holding(daemon.directory, [name]) != []
    daemon.start()
    assert workspace.get("configs/c")["env"] == {"A": secrets[0]}


def test_a_value_that_was_moved_or_changed_does_not_open(new_daemon):
    daemon = new_daemon()
    workspace = daemon.admin.within("default")
    for name in ("own", "moved", "changed", "clear"):
        workspace.put(f"configs/{name}", {"env": {"A": name}})
    daemon.stop()
    changed = stored(daemon, "changed")["env"]
    changed["data"] = changed["data"][:-1] + ("1" if changed["data"][-1] == "0" else "0")
    edits = {"moved": stored(daemon, "own")["env"], "changed": changed, "clear": {"A": "1"}}
    with database(daemon) as db:
        for name, env in edits.items():
            db.execute(
                "UPDATE configs SET document = ? WHERE id = ?", [json.dumps({"env": env}), name]
            )
    daemon.start()

    daemon.admin.post("/v1/master-key/rotate")
    assert workspace.get("configs/own")["env"] == {"A": "own"}
    for name in edits:
        workspace.get(f"configs/{name}", expect="secret_unreadable")


def test_a_rotation_encrypts_everything_anew_and_the_old_key_is_refused(new_daemon):
    daemon = new_daemon()
    workspace = daemon.admin.within("default")
    workspace.put("configs/c", {"env": {"A": "value"}, "network": network_with("header")})
    old_key, old = key_file(daemon).read_text(), daemon.admin.get("/v1/master-key")
    assert stat.S_IMODE(key_file(daemon).stat().st_mode) == 0o600
    daemon.stop()
    old_data = stored(daemon, "c")["env"]["data"]
    daemon.start()

    new = daemon.admin.post("/v1/master-key/rotate")
    assert new["id"] != old["id"]
    assert workspace.get("configs/c")["env"] == {"A": "value"}
    assert daemon.admin.items("/v1/audit")[0]["action"] == "master_key.rotate"
    daemon.kill()
    assert files_holding(daemon.state_dir, [old_key.strip(), old["id"], old_data]) == []

    new_key = key_file(daemon).read_text()
    key_file(daemon).write_text(old_key)
    assert f"is not the master key {new['id']}" in refusal_to_serve(daemon)
    key_file(daemon).write_text("12345\n")
    assert "is damaged" in refusal_to_serve(daemon)
    key_file(daemon).unlink()
    assert "master.key is missing" in refusal_to_serve(daemon)
    key_file(daemon).write_bytes(("\ufeff" + new_key.strip().upper() + "\r\n").encode())
    daemon.start()
    assert workspace.get("configs/c")["env"] == {"A": "value"}


@pytest.mark.parametrize("keys_in_file", [2, 1])
def test_a_crash_during_rotations_and_edits_loses_nothing(new_daemon, keys_in_file):
    daemon = new_daemon()
    workspace = daemon.admin.within("default")
    saved, rotations = [], []

    def save(number):
        workspace.put(f"configs/{number}", {"env": {"A": str(number)}})
        saved.append(number)

    def until_killed(step):
        with contextlib.suppress(OSError, http.client.HTTPException):
            for number in range(5000):
                step(number)

    def midway():
        keys = len(key_file(daemon).read_text().split())
        return len(rotations) > 2 and len(saved) > 2 and keys == keys_in_file

    with concurrent.futures.ThreadPoolExecutor() as pool:
        steps = (save, lambda _: rotations.append(daemon.admin.post("/v1/master-key/rotate")))
        workers = [pool.submit(until_killed, step) for step in steps]
        wait_for(midway, "a rotation to be under way")
        daemon.kill()
        for worker in workers:
            worker.result()
    daemon.start()
    for number in saved:
        assert workspace.get(f"configs/{number}")["env"] == {"A": str(number)}


def test_the_key_can_live_in_a_folder_of_its_own(new_daemon, tmp_path):
    daemon = new_daemon(f"master_key_dir = {tmp_path}/keys")
    daemon.admin.post("/v1/master-key/rotate")
    daemon.stop()
    assert files_holding(daemon.state_dir, [(tmp_path / "keys/master.key").read_text()[:64]]) == []

    daemon.config = f"master_key_dir = {tmp_path}"
    daemon.spawn()
    assert daemon.process.wait(60) == 1
    daemon.process = None
    assert "needs a folder of its own" in daemon.log
    assert tmp_path.stat().st_uid == 0


def test_with_the_key_lost_all_but_the_secrets_can_be_kept(new_daemon):
    daemon = new_daemon()
    workspace = daemon.admin.within("default")
    before = workspace.put("configs/c", {"env": {"A": "1"}, "network": network_with("header")})
    forget = ("forget-secrets", "--state-dir", daemon.state_dir)
    assert "stop the daemon first" in run_alcove(*forget, "--yes").stderr
    daemon.stop()
    key_file(daemon).unlink()
    assert "--yes" in run_alcove(*forget).stderr
    assert "forget-secrets" in refusal_to_serve(daemon)

    run_alcove(*forget, "--yes", check=True)
    daemon.start()
    assert workspace.get("configs/c").json == before.json | {"env": {}}
