"""What runs as root, in the daemon and in the other commands. See also tests/storage/."""

import contextlib
import os
import re
import sqlite3
import subprocess

import pytest
from support import Conversation, host, run_alcove, wait_for
from support.confinement import check_confined, child_of, descriptors, running_command
from support.daemon import PROGRAMS
from support.net.https import Authority
from support.probe import await_warm


@pytest.fixture
def authority(tmp_path):
    made = Authority(tmp_path)
    made.install(*made.issue("first"))
    return made


@pytest.fixture
def callers(tmp_path):
    """callers(function, *arguments) runs a command, and gives the users who called the function."""
    library = tmp_path / "report_uid.so"
    source = PROGRAMS / "report_uid.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    preload = {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def run(function, *arguments):
        done = run_alcove(*arguments, env=os.environ | preload)
        return {int(user) for user in re.findall(rf"{function} called by (\d+)", done.stderr)}

    return run


@pytest.mark.vm
def test_no_root_process_of_a_daemon_maps_libcurl_or_sqlite(new_daemon, authority):
    daemon = new_daemon(authority.config, start=False)
    daemon.trust = authority.trust()
    Conversation(daemon.start().new_workspace()).sh("true")
    await_warm(daemon)

    def libraries(process):
        return set(re.findall("libcurl|libsqlite3", process.read("maps")))

    server = host.Process(daemon.process.pid)
    as_root = [
        x for x in (server, *host.processes(daemon)) if "0" in x.status.get("Uid", "").split()
    ]
    assert libraries(server) == {"libcurl", "libsqlite3"}
    assert [process for process in as_root if libraries(process)] == []
    assert {x.name for x in as_root} == {"alcove-launcher", "alcove-keeper", "alcove-warm"}


def test_the_doctors_gateway_is_not_roots(callers, tmp_path):
    config = tmp_path / "doctor.conf"
    config.write_text(f"template_dir = {tmp_path}/none")
    arguments = "doctor", "--config", config, "--state-dir", tmp_path

    assert callers("epoll_create1", *arguments) == {host.SERVER_ID}


def test_root_parses_no_key_and_prints_no_api_description(callers, authority, tmp_path):
    config = tmp_path / "tls.conf"
    config.write_text(authority.config)

    assert callers("privkey_init", "check-config", "--config", config) == {host.SERVER_ID}
    assert callers("json_dumpf", "openapi") == {host.SERVER_ID}


def test_a_backup_reads_the_database_under_a_filter_with_none_of_roots_files(new_daemon, tmp_path):
    daemon = new_daemon("pool_size = 0")
    daemon.stop()
    path = f"{daemon.state_dir}/data/alcove.db"

    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as locked:
        locked.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        with running_command(daemon, "backup", tmp_path / "backup") as backup:
            reader = wait_for(lambda: child_of(backup), "the reader to wait for the database")
            assert path in descriptors(reader.pid)
            check_confined(reader, path)
            locked.close()
