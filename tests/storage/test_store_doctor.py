"""`alcove doctor` with a store."""

from objectstore import QUICK, SECRET_KEY, alcove, succeeds


def test_the_doctor_tries_the_store(new_daemon, relay, bucket):
    daemon = new_daemon(QUICK + relay.config(bucket), start=False)
    assert "ok       The object store" in succeeds(alcove(daemon, "doctor"))
    assert relay.count("^PUT") == relay.count("^DELETE") == 1 and not bucket.objects()

    daemon.config = QUICK + relay.config(bucket, secret_key=SECRET_KEY + "x")
    done = alcove(daemon, "doctor")
    assert done.returncode == 1 and "SignatureDoesNotMatch" in done.stdout
    assert SECRET_KEY not in done.stdout + done.stderr
