"""What the hosts of internet.py serve: pages, packages, a repository, an echo and a proxy."""

import base64
import contextlib
import functools
import hashlib
import http.server
import io
import json
import os
import random
import socket
import subprocess
import tarfile
import threading
import typing
import urllib.parse
import zipfile

ECHO_PORT, PROXY_PORT = 2525, 3128
BANNER = b"220 ready\r\n"
PROXY_LOGIN = "alcove:pass%20word"
UNREACHABLE = "203.0.113.30"
WHEEL = "greeting-1.0-py3-none-any.whl"


class Arrival(typing.NamedTuple):
    kind: str  # dns, udp, tcp, tls, http or proxy
    address: str  # the one it was sent to
    what: str
    headers: typing.Any = None


def noise(size):
    return random.Random(size).randbytes(size)


def _wheel():
    files = {
        "greeting.py": "TEXT = 'hello from pip'\n",
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greeting-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def _tarball():
    files = {
        "package/package.json": b'{"name": "greeting", "version": "1.0.0"}',
        "package/index.js": b"module.exports = 'hello from npm'",
    }
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def _copy_stream(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class _Pages(http.server.BaseHTTPRequestHandler):
    """`server` is the Site, and `client_address` the address that was called."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, body, status=200, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def read_body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self):
        what = f"{self.command} {self.headers['Host']}{self.path}"
        self.server.log.append(Arrival("http", self.client_address, what, self.headers))
        self.url = urllib.parse.urlsplit(self.path)
        self.query = dict(urllib.parse.parse_qsl(self.url.query))
        self.body = self.read_body()
        if published := self.server.published.get(self.headers["Host"]):
            return published(self)
        getattr(self, f"page_{self.url.path.split('/')[1]}", self.page_)()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def page_(self):
        self.reply(f"hello from {self.headers['Host']}".encode())

    def page_digest(self):
        self.reply(hashlib.sha256(self.body).hexdigest().encode())

    def page_noise(self):
        data = noise(int(self.query["size"]))
        if "chunked" not in self.query:
            return self.reply(data)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for chunk in [data[at : at + 50000] for at in range(0, len(data), 50000)] + [b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def page_redirect(self):
        self.reply(b"moved", 302, {"Location": self.query.get("to", self.path)})

    def page_named(self):
        self.reply(b"a,b\n", headers={"Content-Disposition": self.query["as"]})

    def page_missing(self):
        self.reply(b"no such page", 404)

    def page_cut(self):
        self.reply(b"half", headers={"Content-Length": 8, "Connection": "close"})

    def page_stalled(self):
        self.reply(b"half", headers={"Content-Length": 8})

    def page_socket(self):
        self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        self.close_connection = True
        while data := self.rfile.read1(65536):
            self.wfile.write(data)

    def page_simple(self):
        if self.url.path.endswith(WHEEL):
            return self.reply(_wheel())
        self.reply(f'<a href="{WHEEL}">{WHEEL}</a>'.encode(), 200, {"Content-Type": "text/html"})

    def page_npm(self):
        if self.url.path.endswith(".tgz"):
            return self.reply(_tarball())
        tarball = f"https://{self.headers['Host']}/npm/greeting.tgz"
        version = {"name": "greeting", "version": "1.0.0", "dist": {"tarball": tarball}}
        listing = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        self.reply(json.dumps(listing | {"name": "greeting"}).encode())

    def page_echo(self):
        """Shows a request's login, as APIs do when they refuse one. Chunks are 7 bytes long."""
        login = self.headers["Authorization"]
        data = f"<{login}>".encode()
        if "chunked" not in self.query:
            return self.reply(data, headers={"X-Login": login})
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for chunk in [data[at : at + 7] for at in range(0, len(data), 7)] + [b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def page_private(self):
        """/private/git/..., for those who have the token."""
        login = base64.b64encode(f"x-access-token:{self.server.git_token}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {login}":
            return self.reply(b"", 401, {"WWW-Authenticate": 'Basic realm="git"'})
        self.url = self.url._replace(path=self.url.path.removeprefix("/private"))
        self.page_git()

    def page_git(self):
        variables = {
            "GIT_PROJECT_ROOT": self.server.repositories,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": self.url.path.removeprefix("/git"),
            "QUERY_STRING": self.url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = subprocess.check_output(
            ["git", "http-backend"], input=self.body, env=os.environ | variables
        )
        head, _, body = output.partition(b"\r\n\r\n")
        self.reply(body, 200, dict(line.split(": ", 1) for line in head.decode().splitlines()))


class _Proxy(_Pages):
    """Like most, it wants a login and refuses CONNECT to port 80 by name. It knows proxied.test."""

    def admitted(self):
        self.server.log.append(Arrival("proxy", self.client_address, f"{self.command} {self.path}"))
        login = base64.b64encode(urllib.parse.unquote(PROXY_LOGIN).encode()).decode()
        if self.headers["Proxy-Authorization"] != f"Basic {login}":
            return self.reply(b"", 407)
        if self.path.endswith((".test:80", ":9")):
            return self.reply(b"", 403)
        if self.path.endswith("/broken"):  # as Squid's error pages do
            return self.reply(urllib.parse.quote(str(self.headers)).encode(), 503)
        if self.path.startswith(f"{UNREACHABLE}:"):
            return self.reply(b"", 503)
        return True

    def do_GET(self):
        if self.admitted():
            self.page_()

    def do_CONNECT(self):
        if not self.admitted():
            return
        self.close_connection = True
        host, _, port = self.path.rpartition(":")
        address = "127.0.0.1" if host.endswith(".test") else host.strip("[]")
        with socket.create_connection((address, int(port))) as far:
            early = far.recv(len(BANNER)) if int(port) == ECHO_PORT else b""
            self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n" + early)
            upward = threading.Thread(target=_copy_stream, args=(self.connection, far), daemon=True)
            upward.start()
            _copy_stream(far, self.connection)
            upward.join()


class Site:
    def __init__(self, directory, log, tls):
        self.directory, self.log, self.tls = directory, log, tls
        self.published = {}  # by host, a function that answers a request in place of the pages
        self.git_token = f"token-{os.urandom(16).hex()}"
        self.handlers = {
            80: lambda connection, address: _Pages(connection, address, self),
            443: self._serve_tls,
            ECHO_PORT: self._echo,
            PROXY_PORT: lambda connection, address: _Proxy(connection, address, self),
        }

    def _serve_tls(self, connection, address):
        with self.tls.wrap_socket(connection, server_side=True) as secured:
            _Pages(secured, address, self)

    @staticmethod
    def _echo(connection, _):
        """Speaks first, and has the last word after the client has finished."""
        connection.sendall(BANNER)
        while data := connection.recv(65536):
            connection.sendall(data)
        connection.sendall(b"221 bye\r\n")

    @functools.cached_property
    def repositories(self):
        repository = self.directory / "repositories" / "greeting"
        repository.mkdir(parents=True)
        (repository / "README").write_text("hello from git\n")
        git = [
            "git",
            "-C",
            repository,
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@allowed.test",
        ]
        for command in (["init"], ["add", "README"], ["commit", "--no-gpg-sign", "-m", "Greet"]):
            subprocess.run(git + command, check=True, capture_output=True)
        return repository.parent
