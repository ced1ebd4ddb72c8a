"""
A small internet in private network namespaces, with no route to the real one:

    "server" 192.0.2.1, where the daemon runs ── veth ── 192.0.2.2 "internet", with every host

The hosts' servers are threads of this process, and log all that reaches them.
"""

import contextlib
import ctypes
import os
import pathlib
import socket
import ssl
import struct
import subprocess
import threading

from .sites import UNREACHABLE, Arrival, Site

SERVER = "192.0.2.1"
ROUTER = "192.0.2.2"
ALLOWED, DENIED, PRIVATE = "203.0.113.10", "203.0.113.20", "10.9.0.10"
ALLOWED_V6, DENIED_V6 = "2001:db8:1::10", "2001:db8:1::20"
PROXY = "10.9.0.80"

# A name has the addresses of its last two labels. Those under slow.test get no answer.
ZONE = {
    "allowed.test": [ALLOWED],
    "neighbour.test": [ALLOWED],
    "misnamed.test": [ALLOWED],
    "xn--bcher-kva.test": [ALLOWED],
    "denied.test": [DENIED],
    "both.test": [DENIED, ALLOWED],
    "half-down.test": [UNREACHABLE, ALLOWED],
    "private.test": [PRIVATE],
    "v6.test": [ALLOWED_V6],
    "server.test": [SERVER],
    "loopback.test": ["127.0.0.1"],
    # Stand-ins for the package index, and for the sites that skills are published on.
    "pypi.org": [ALLOWED],
    "pythonhosted.org": [ALLOWED],
    "github.com": [ALLOWED],
    "gitlab.com": [ALLOWED],
    "clawhub.ai": [ALLOWED],
}
CERTIFIED = [name for name in ZONE if name != "misnamed.test"] + ["proxied.test"]

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _current_namespace():
    return open("/proc/thread-self/ns/net", "rb")


@contextlib.contextmanager
def _inside(namespace):
    """Moves this thread, and what it starts meanwhile. None makes a new namespace."""
    with _current_namespace() as home:
        if namespace:
            _checked(_libc.setns(namespace.fileno(), _CLONE_NEWNET))
        else:
            _checked(_libc.unshare(_CLONE_NEWNET))
        try:
            yield
        finally:
            _checked(_libc.setns(home.fileno(), _CLONE_NEWNET))


def _ip(namespace, *commands):
    with _inside(namespace):
        subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Internet:
    def __init__(self, directory):
        self.directory = pathlib.Path(directory)
        self.ca_file = self.directory / "ca.pem"
        self.log = []
        self._stack = contextlib.ExitStack()
        self._server, self._internet = self._new_namespace(), self._new_namespace()
        self._connect_namespaces()
        self._make_certificates()
        self.site = Site(self.directory, self.log, self.tls)
        with _inside(self._internet):
            self._serve_udp(ROUTER, 53, self._answer_dns)
            self._serve_udp(ALLOWED, 123, self._note_datagram)
            for port, handler in self.site.handlers.items():
                self.serve_tcp(port, handler)

    def close(self):
        self._stack.close()

    def at_server(self):
        """A context in which this thread is on the daemon's machine."""
        return _inside(self._server)

    def at_hosts(self):
        return _inside(self._internet)

    @property
    def wrapper(self):
        """What goes before a command so that it looks names up here, and nowhere else."""
        files = {
            "resolv.conf": f"nameserver {ROUTER}\noptions timeout:20 attempts:1\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: dns\n",
        }
        script = "[ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd; "
        for name, text in files.items():
            (self.directory / name).write_text(text)
            (self.directory / name).chmod(0o644)
            script += f'mount --bind "$0/{name}" /etc/{name}; '
        return ["unshare", "--mount", "sh", "-ec", script + 'exec "$@"', self.directory]

    def arrivals(self, kind):
        return [arrival.what for arrival in self.log if arrival.kind == kind]

    def assert_nothing_denied_arrived(self):
        for arrival in self.log:
            assert arrival.address not in (DENIED, DENIED_V6), arrival
            assert "denied.test" not in arrival.what.partition("?")[0], arrival

    def _new_namespace(self):
        with _inside(None):
            return self._stack.enter_context(_current_namespace())

    def _connect_namespaces(self):
        peer = f"/proc/{os.getpid()}/fd/{self._internet.fileno()}"
        _ip(self._server, f"link add wire type veth peer name wire netns {peer}")
        for namespace, number in ((self._internet, 2), (self._server, 1)):
            _ip(
                namespace,
                "link set lo up",
                f"address add 192.0.2.{number}/24 dev wire",
                f"address add 2001:db8::{number}/64 dev wire nodad",
                "link set wire up",
            )
        _ip(self._server, f"route add default via {ROUTER}", "route add ::/0 via 2001:db8::2")
        hosts = (ALLOWED, DENIED, PRIVATE, PROXY, ALLOWED_V6, DENIED_V6)
        _ip(self._internet, *(f"address add {address} dev lo" for address in hosts))

    def _make_certificates(self):
        def certify(name, *options):
            new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
            subprocess.run(
                ["openssl", "req", "-x509", *new_key, "-subj", f"/CN={name}"]
                + ["-keyout", f"{name}.key", "-out", f"{name}.pem", *options],
                cwd=self.directory,
                check=True,
                capture_output=True,
            )

        names = [f"DNS:{prefix}{name}" for name in CERTIFIED for prefix in ("", "*.")]
        certify("ca", "-addext", "keyUsage=critical,keyCertSign")
        certify(
            "site",
            *("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"),
            *("-addext", f"subjectAltName={','.join(names)},IP:{ALLOWED}"),
        )
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.directory / "site.pem", self.directory / "site.key")
        self.tls.sni_callback = lambda _, name, __: self.log.append(Arrival("tls", "", name or ""))

    def _keep_serving(self, listening, serve_one):
        def serve():
            with contextlib.suppress(OSError):
                while serve_one():
                    pass

        def stop():
            with contextlib.suppress(OSError):
                listening.shutdown(socket.SHUT_RDWR)
            thread.join()
            listening.close()

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        self._stack.callback(stop)

    def _serve_udp(self, address, port, answer):
        def serve_one():
            message, sender = udp.recvfrom(4096)
            if sender and (reply := answer(message)):
                udp.sendto(reply, sender)
            return sender

        udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        udp.bind((address, port))
        self._keep_serving(udp, serve_one)

    def serve_tcp(self, port, handler):
        """Listens on every address of this thread's namespace."""

        def handle(connection, address):
            with connection, contextlib.suppress(OSError):
                handler(connection, address)

        def serve_one():
            connection, _ = listener.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            address = connection.getsockname()[0].removeprefix("::ffff:")
            self.log.append(Arrival("tcp", address, f"{address}:{port}"))
            threading.Thread(target=handle, args=(connection, address), daemon=True).start()
            return True

        listener = socket.create_server(
            ("::", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024
        )
        self._keep_serving(listener, serve_one)

    def _note_datagram(self, message):
        self.log.append(Arrival("udp", ALLOWED, repr(message)))

    def _answer_dns(self, query):
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        (kind,) = struct.unpack_from("!H", query, at + 1)
        self.log.append(Arrival("dns", ROUTER, ".".join(labels)))
        if labels[-2:] == ["slow", "test"]:
            return None
        addresses = ZONE.get(".".join(labels[-2:]))
        family = socket.AF_INET6 if kind == 28 else socket.AF_INET
        packed = [
            socket.inet_pton(family, a) for a in addresses or [] if (":" in a) == (kind == 28)
        ]
        header = struct.pack("!5H", 0x8180 if addresses else 0x8183, 1, len(packed), 0, 0)
        records = (struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(data)) + data for data in packed)
        return query[:2] + header + query[12 : at + 5] + b"".join(records)
