"""The daemon's own TLS: its certificate, and reloading that. See also test_https_traffic.py."""

import contextlib
import ctypes
import os
import select
import signal
import socket
import ssl
import struct
from pathlib import Path

import pytest
from support import Conversation, host, run_alcove, wait_for
from support.clients.websockets import Terminal
from support.metrics import scrape
from support.net.https import Authority


@pytest.fixture
def authority(tmp_path):
    made = Authority(tmp_path)
    made.install(*made.issue("first"))
    return made


@pytest.fixture
def daemon(new_daemon, authority):
    made = new_daemon("pool_size = 0\n" + authority.config, start=False)
    made.trust = authority.trust()
    return made.start()


def presented(daemon):
    with daemon.connect() as connection:
        return connection.getpeercert()


def name_of(certificate):
    return certificate["subject"][0][0][1]


def reload(daemon):
    """Gives what it logs."""
    before = len(daemon.log)
    daemon.process.send_signal(signal.SIGHUP)
    return wait_for(lambda: "certificate" in (said := daemon.log[before:]) and said)


def check_config(daemon):
    return run_alcove("check-config", "--config", daemon.directory / "alcove.conf")


@pytest.mark.vm
def test_a_reload_gives_new_connections_the_new_certificate_and_leaves_the_old_open(
    daemon, authority
):
    terminal = Terminal(Conversation(daemon.new_workspace()))
    assert name_of(presented(daemon)) == "first"

    chain, key = authority.issue("second", days=90, kind="-newkey rsa:2048")
    as_windows_saves_it = b"\xef\xbb\xbf" + (key + chain).replace(b"\n", b"\r\n")
    authority.install(as_windows_saves_it, as_windows_saves_it)
    assert "reloaded the certificate" in reload(daemon)

    second = presented(daemon)
    assert name_of(second) == "second"
    expiry = scrape(daemon)["tls_expiry_timestamp_seconds"]
    assert expiry == ssl.cert_time_to_seconds(second["notAfter"])
    assert terminal.sh("echo still") == "still\n"
    terminal.drop()


def test_a_bad_certificate_keeps_the_old_one_and_says_why(daemon, authority):
    def refused(why):
        said = reload(daemon)
        assert "error the old certificate stays in use" in said and why in said
        assert name_of(presented(daemon)) == "first"
        checked = check_config(daemon)
        assert checked.returncode == 1 and why in checked.stderr

    chain, key = authority.issue("second")
    for why, pair in {
        "is not the key of": (chain, authority.read("first.key")),
        "expired at": authority.issue("old", days=0),
        "tls.certificate is not PEM": (authority.openssl("x509 -in second.pem -outform der"), key),
        "tls.key is not PEM": (chain, b""),
        "passphrase": (chain, authority.openssl("pkey -in second.key -aes128 -passout pass:word")),
        "damaged": (chain[:100] + chain[140:], key),
        "cut short": (chain[:-200], key),
        "1048576": (chain + b"\n" * (1 << 20), key),
    }.items():
        authority.install(*pair)
        refused(why)
    authority.key.unlink()
    refused("No such file")
    authority.key.symlink_to(authority.directory)
    refused("is not a plain file")

    authority.install(chain, key)
    assert check_config(daemon).returncode == 0
    assert "reloaded" in reload(daemon) and name_of(presented(daemon)) == "second"


def test_it_does_not_start_without_a_usable_pair_but_does_with_an_expired_one(
    new_daemon, authority
):
    def failure(config):
        daemon = new_daemon(config, start=False)
        daemon.spawn()
        daemon.await_failure()
        return daemon.log

    assert "give both" in failure(f"tls.key = {authority.key}")
    assert "absolute" in failure("tls.key = key.pem")
    chain, key = authority.issue("old", days=0)
    authority.install(chain, authority.read("first.key"))
    assert "is not the key of" in failure(authority.config)
    authority.install(chain, key)
    assert "warn tls.certificate expired at" in new_daemon("pool_size = 0\n" + authority.config).log


def test_its_files_may_not_be_where_the_server_can_write(daemon, authority):
    daemon.stop()
    exposed = daemon.state_dir / "data" / "key.pem"
    exposed.write_bytes(authority.key.read_bytes())
    authority.key.unlink()
    authority.key.symlink_to(exposed)
    daemon.spawn()
    daemon.await_failure()
    assert "keep it where only root can write" in daemon.log


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_only_sound_versions_and_ciphers_are_spoken(daemon, authority):
    def agreed(version, ciphers="ALL"):
        daemon.trust = authority.trust()
        daemon.trust.minimum_version = daemon.trust.maximum_version = version
        daemon.trust.set_ciphers(f"{ciphers}:@SECLEVEL=0")
        with contextlib.suppress(ssl.SSLError, ConnectionError), daemon.connect() as connection:
            return connection.version()

    authority.install(*authority.issue("rsa", kind="-newkey rsa:2048"))
    reload(daemon)
    assert agreed(ssl.TLSVersion.TLSv1_3) == "TLSv1.3"
    assert agreed(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
    assert not agreed(ssl.TLSVersion.TLSv1_1)
    assert not agreed(ssl.TLSVersion.TLSv1_2, "kRSA")
    assert not agreed(ssl.TLSVersion.TLSv1_2, "ALL:!AESGCM:!CHACHA20:!AESCCM")
    with socket.create_connection(daemon.address, 30) as plain:
        plain.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
        with contextlib.suppress(ConnectionResetError):
            assert not plain.recv(100).startswith(b"HTTP")


@contextlib.contextmanager
def stalled_opening(path, start):
    """Gives the folder in /proc of the process that opens it after `start`, which waits there."""
    class_content, mark_add, open_perm, at_fdcwd = 4, 1, ctypes.c_uint64(0x10000), -100
    libc = ctypes.CDLL(None)
    with open(libc.fanotify_init(class_content, os.O_RDONLY), "rb", buffering=0) as events:
        assert libc.fanotify_mark(events.fileno(), mark_add, open_perm, at_fdcwd, bytes(path)) == 0
        start()
        assert select.select([events], [], [], 60)[0]
        opened, pid = struct.unpack_from("=16xii", events.read(4096))
        os.close(opened)
        yield Path(f"/proc/{pid}")


def test_what_opens_the_key_can_only_read(daemon, authority):
    authority.install(*authority.issue("second"))
    with stalled_opening(
        authority.key, lambda: daemon.process.send_signal(signal.SIGHUP)
    ) as opener:
        status = host.parse_status(host.read(opener / "status"))
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (1 << 2, "1")
        others = [os.readlink(fd) for fd in (opener / "fd").iterdir() if int(fd.name) > 2]
        assert [name for name in others if "socket:" not in name] == [
            str(authority.certificate.resolve())
        ]
        assert len(others) == 2
    wait_for(lambda: name_of(presented(daemon)) == "second")


def test_the_launcher_opens_the_key_and_the_daemon_outlives_its_silence(daemon, authority):
    (launcher,) = (x for x in host.processes(daemon) if x.status["PPid"] == str(daemon.process.pid))
    assert launcher.name == "alcove-launcher"
    authority.install(*authority.issue("second"))
    authority.key.chmod(0)

    launcher.send(signal.SIGSTOP)
    try:
        assert "restart the daemon" in reload(daemon)
        assert name_of(presented(daemon)) == "first"
    finally:
        launcher.send(signal.SIGCONT)
    assert "reloaded" in reload(daemon) and name_of(presented(daemon)) == "second"

    daemon.kill()
    wait_for(lambda: launcher.ended, "it to end with the daemon")
    daemon.start()
