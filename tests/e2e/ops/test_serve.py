"""Starting and stopping the daemon, and its state directory."""

import contextlib
import json
import pathlib
import re
import signal
import sqlite3
import stat

import pytest
from support import ROOT, run_alcove, wait_for

SERVING_ID = 0x70000000


def serve(daemon, *flags):
    return run_alcove("serve", "--state-dir", daemon.state_dir, "--listen", "127.0.0.1:0", *flags)


def test_health_needs_no_key(daemon):
    assert daemon.admin.using(None).get("/healthz").json == {"status": "ok"}


def test_the_committed_openapi_document_is_the_one_served(daemon):
    committed = json.loads((ROOT / "schema" / "openapi.json").read_text())
    served = daemon.admin.using(None).get("/openapi.json").json
    assert served == committed, "run: make reference"


def test_every_thread_of_the_serving_process_is_unprivileged(daemon):
    daemon.admin.get("/healthz")
    threads = list(pathlib.Path(f"/proc/{daemon.process.pid}/task").glob("*/status"))
    checked = 0
    for path in threads:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            lines = (line.split(":", 1) for line in path.read_text().splitlines())
            status = {name: value.split() for name, value in lines}
            assert status["Uid"] == status["Gid"] == [str(SERVING_ID)] * 4
            assert status["Groups"] == []
            assert status["NoNewPrivs"] == ["1"]
            for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
                assert int(status[name][0], 16) == 0
            checked += 1
    assert checked > 1
    # The kernel gives the files of a process that is not dumpable to root.
    assert pathlib.Path(f"/proc/{daemon.process.pid}/environ").stat().st_uid == 0


def test_the_state_directory_is_private(daemon):
    key, data = (daemon.state_dir / "admin.key").stat(), (daemon.state_dir / "data").stat()
    assert (key.st_uid, stat.S_IMODE(key.st_mode)) == (0, 0o600)
    assert (data.st_uid, stat.S_IMODE(data.st_mode)) == (SERVING_ID, 0o700)


def test_a_second_daemon_on_one_state_directory_is_refused(daemon):
    second = serve(daemon)
    assert second.returncode == 1
    assert "another daemon is using" in second.stderr
    daemon.admin.get("/healthz")


def test_the_database_has_a_write_ahead_log_and_every_migration(new_daemon):
    daemon = new_daemon("pool_size = 0")
    daemon.stop()
    numbers = sorted(int(path.name[:4]) for path in (ROOT / "schema").glob("*.sql"))
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "data" / "alcove.db")) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        assert numbers == list(range(1, db.execute("PRAGMA user_version").fetchone()[0] + 1))


def test_a_database_from_a_newer_version_is_refused(new_daemon):
    daemon = new_daemon()
    daemon.stop(signal.SIGINT)
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "data" / "alcove.db")) as db:
        db.execute("PRAGMA user_version = 9999")
    refused = serve(daemon)
    assert refused.returncode == 1
    assert "newer version" in refused.stderr


def test_the_key_file_may_be_deleted(new_daemon):
    daemon = new_daemon()
    (daemon.state_dir / "admin.key").unlink()
    daemon.restart()
    assert not (daemon.state_dir / "admin.key").exists()
    assert len(daemon.admin.items("/v1/keys")) == 1


@pytest.mark.parametrize("reached", ["lock", "admin.key", "data/alcove.db", "data/alcove.db-wal"])
def test_a_first_start_that_was_killed_is_finished_by_the_next(new_daemon, reached):
    daemon = new_daemon(start=False)
    daemon.spawn()
    wait_for((daemon.state_dir / reached).exists)
    daemon.kill()
    admin = daemon.start().admin
    assert len(admin.items("/v1/keys")) == len(admin.items("/v1/workspaces")) == 1


def test_the_sample_configuration_states_every_default(new_daemon):
    sample = (ROOT / "etc" / "alcove.conf").read_text()
    spelt_out = re.sub(r"(?m)^#(?=\w)", "", sample)
    assert spelt_out != sample
    plain, explicit = (new_daemon(text).admin.within("default") for text in (sample, spelt_out))
    assert plain.get("configs").json == explicit.get("configs").json


@pytest.mark.parametrize(
    "line, cause",
    [
        ("lisen = 1", "lisen is not a known field"),
        ("listen = 8640", "listen must be an address and a port"),
        ("gateway.proxy = proxy.test", "gateway.proxy must have the form"),
        ("system_default.timeout_s = 601", "system_default.timeout_s must be a number"),
        ("system_default.approval = always", "system_default.approval must be"),
    ],
)
def test_a_mistake_in_the_configuration_file_names_its_line(tmp_path, line, cause):
    path = tmp_path / "alcove.conf"
    path.write_text(f"# note\n{line}\n")
    refused = run_alcove("serve", "--config", path, "--state-dir", tmp_path / "state")
    assert refused.returncode == 1
    assert f"{path}: line 2: {cause}" in refused.stderr
    assert not (tmp_path / "state").exists()
    checked = run_alcove("check-config", "--config", path)
    assert checked.returncode == 1 and f"{path}: line 2: {cause}" in checked.stderr


def test_an_address_that_is_taken_or_malformed_is_refused(daemon, tmp_path):
    taken = "{}:{}".format(*daemon.address)
    for address in (taken, "8640", "127.0.0.1:", "127.0.0.1:70000"):
        refused = run_alcove("serve", "--state-dir", tmp_path, "--listen", address)
        assert refused.returncode == 1
        assert ("already in use" if address == taken else "such as") in refused.stderr


@pytest.mark.parametrize("arguments", [["--port=1"], ["--listen"], ["now"]])
def test_a_wrong_argument_is_named(arguments):
    refused = run_alcove("serve", *arguments)
    assert refused.returncode == 2
    assert arguments[0] in refused.stderr
