"""Certificates, and the shipped nginx before a daemon."""

import contextlib
import copy
import os
import pathlib
import socket
import ssl
import subprocess

from ..client import Client
from ..daemon import ROOT
from ..waiting import PATIENCE_S, wait_for

# `make test-e2e` unpacks them there.
NGINX = ROOT / "build/unpacked/usr/sbin/nginx"
PROMTOOL = ROOT / "build/unpacked/usr/bin/promtool"
ELLIPTIC = "-newkey ec -pkeyopt ec_paramgen_curve:P-256"


class Authority:
    """Clients trust its root alone, so a server must send the certificate in between."""

    def __init__(self, directory):
        self.directory = pathlib.Path(directory)
        self.root = self.directory / "root.pem"
        self.certificate = self.directory / "fullchain.pem"
        self.key = self.directory / "privkey.pem"
        self.config = f"tls.certificate = {self.certificate}\ntls.key = {self.key}\n"
        usage = "-addext keyUsage=critical,keyCertSign"
        self.openssl(
            f"req -x509 {ELLIPTIC} -nodes -subj /CN=root {usage} -keyout root.key -out root.pem"
        )
        self._sign("middle", "root", f"basicConstraints=critical,CA:true {usage}")

    def openssl(self, line):
        command = ["openssl", *line.split()]
        return subprocess.run(command, cwd=self.directory, capture_output=True, check=True).stdout

    def _sign(self, name, by, extension, days=30, kind=ELLIPTIC):
        self.openssl(
            f"req {kind} -nodes -subj /CN={name} -addext {extension} -keyout {name}.key -out asked"
        )
        self.openssl(
            f"x509 -req -in asked -CA {by}.pem -CAkey {by}.key -copy_extensions copy "
            f"-days {days} -out {name}.pem"
        )

    def read(self, name):
        return (self.directory / name).read_bytes()

    def issue(self, name, **options):
        """Gives a chain and its key."""
        self._sign(name, "middle", "subjectAltName=IP:127.0.0.1", **options)
        return self.read(f"{name}.pem") + self.read("middle.pem"), self.read(f"{name}.key")

    def install(self, chain, key):
        """As certbot does: new files that only root can read, behind the same links."""
        for link, content in ((self.certificate, chain), (self.key, key)):
            target = self.directory / os.urandom(8).hex()
            target.touch(0o600)
            target.write_bytes(content)
            link.unlink(missing_ok=True)
            link.symlink_to(target)

    def trust(self):
        return ssl.create_default_context(cafile=self.root)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def _adapt(daemon, authority, port, directory):
    site = (ROOT / "etc/nginx.conf").read_text()
    for shipped, ours in {
        "127.0.0.1:8640": "%s:%d" % daemon.address,
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/alcove": str(authority.directory),
        "/var/log/nginx": str(directory),
    }.items():
        assert shipped in site
        site = site.replace(shipped, ours)
    # Its worker can't write there, so whatever nginx tried to spool would fail.
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    spools = "".join(f"{kind}_temp_path {directory}/{kind};\n" for kind in kinds)
    return f"daemon off;\npid {directory}/pid;\nevents {{}}\nhttp {{\n{spools}{site}}}\n"


@contextlib.contextmanager
def behind_nginx(daemon, authority, port, directory):
    """Gives the daemon as it is seen through etc/nginx.conf."""
    (directory / "nginx.conf").write_text(_adapt(daemon, authority, port, directory))
    log = directory / "error.log"
    seen = copy.copy(daemon)
    seen.address, seen.trust, seen.idle_connections = ("127.0.0.1", port), authority.trust(), []
    seen.admin = Client(seen, daemon.admin.key)
    nginx = subprocess.Popen([NGINX, "-e", log, "-c", directory / "nginx.conf"])

    def answers():
        assert nginx.poll() is None, log.read_text()
        with contextlib.suppress(ConnectionRefusedError):
            return seen.admin.get("/healthz")

    try:
        wait_for(answers, "nginx")
        yield seen
    finally:
        nginx.terminate()
        nginx.wait(PATIENCE_S)
        for connection in seen.idle_connections:
            connection.close()
