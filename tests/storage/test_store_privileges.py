"""Root never speaks to the store."""

import os
import shutil

from objectstore import QUICK, alcove, attach, succeeds
from support import Conversation, wait_for
from support.confinement import check_confined, child_of, running_command

TEMPLATE_DIR = os.path.realpath(
    os.environ.get("ALCOVE_TEMPLATE_DIR", "/var/cache/alcove/templates")
)
PATIENT = {"timeout_s": 60}


def test_the_doctor_tries_the_store_without_root(new_daemon, relay, bucket):
    templates = f'template_dir = "{TEMPLATE_DIR}"\n'
    daemon = new_daemon(templates + QUICK + relay.config(bucket, **PATIENT), start=False)
    stalled = relay.fail("stall", "^PUT")

    with running_command(daemon, "doctor") as doctor:
        wait_for(lambda: stalled.hits, "the doctor to write", timeout_s=300)
        child = child_of(doctor)
        assert child, "the request is root's own"
        check_confined(child, "/run/alcove/doctor/", TEMPLATE_DIR)
        relay.mend()


def test_a_backup_fetches_under_a_filter_with_none_of_roots_files(
    new_daemon, relay, bucket, tmp_path
):
    daemon = new_daemon(QUICK + relay.config(bucket, **PATIENT))
    attach(Conversation(daemon.new_workspace()))
    daemon.stop()
    stalled = relay.fail("stall", "^GET")

    with running_command(daemon, "backup", tmp_path / "backup") as backup:
        wait_for(lambda: stalled.hits, "the backup to fetch")
        check_confined(child_of(backup), f"{daemon.state_dir}/data/alcove.db")
        relay.mend()


def test_a_backup_names_a_missing_ca_file_and_calls_no_stored_file_lost(
    new_daemon, relay, bucket, tmp_path
):
    ca_file = shutil.copy("/etc/ssl/certs/ca-certificates.crt", tmp_path)
    daemon = new_daemon(f"{QUICK}gateway.ca_file = {ca_file}\n{relay.config(bucket)}")
    attach(Conversation(daemon.new_workspace()))
    succeeds(alcove(daemon, "backup", tmp_path / "whole"))

    os.remove(ca_file)
    failed = alcove(daemon, "backup", tmp_path / "backup")
    assert failed.returncode == 1 and "ca-certificates.crt" in failed.stderr
    assert not (tmp_path / "backup").exists()
