"""What a daemon takes for the store: it passes each request on, unless a fault says otherwise."""

import contextlib
import dataclasses
import http.client
import http.server
import json
import re
import socket
import threading

from .seaweed import ACCESS_KEY, S3_PORT, SECRET_KEY


@dataclasses.dataclass
class Fault:
    kind: str
    pattern: str
    times: float
    hits: int = 0


def _flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :] if data else data


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def _answer(self, status, headers, body, sent=None):
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:sent])

    def _ask_store(self, body):
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", S3_PORT)) as store:
            store.request(self.command, self.path, body or None, headers)
            response = store.getresponse()
            return response.status, dict(response.headers), response.read()

    def _pass_on(self):
        relay = self.server.relay
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        line = f"{self.command} {self.headers['Host']}{self.path}"
        kind = relay.note(line)
        self.close_connection = kind in ("stall", "hang", "drop", "cut") or len(body) < length
        if kind == "stall":
            relay.await_mending()
        if kind in ("stall", "drop") or len(body) < length:
            return
        if kind.isdigit():
            # As real stores do, it quotes the request.
            said = f"<Error><Code>Staged</Code><Message>{self.headers}</Message></Error>"
            return self._answer(int(kind), {}, said.encode())
        if kind == "pretend":
            return self._answer(200, {}, b"")
        status, headers, reply = self._ask_store(_flipped(body) if kind == "flip" else body)
        if kind == "opaque":
            headers = {k: '"sealed"' if k.lower() == "etag" else v for k, v in headers.items()}
        if kind == "flip" and not body:
            reply = _flipped(reply)
        half = len(reply) // 2
        if kind not in ("cut", "hang"):
            self._answer(status, headers, reply[:half] if kind == "short" else reply)
        elif reply:
            self._answer(status, headers, reply, sent=half)
        if kind == "hang":
            relay.await_mending()

    do_GET = do_PUT = do_DELETE = _pass_on


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self):
        """Without looking its own name up."""
        self.socket.bind(self.server_address)


class Relay:
    """
    Listens in this thread's network namespace, which must be the store's. `host` is the name or
    address by which a daemon reaches it, and `tls` a context to serve https with.
    """

    def __init__(self, host, tls=None):
        self.requests = []  # each as "PUT host:port/bucket/key"
        self._faults = []
        self._changed = threading.Condition()
        self._server = _Server(("0.0.0.0", 0), _Handler)
        self._server.relay = self
        self.port = self._server.socket.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        if tls:
            self._server.socket = tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        self._thread = threading.Thread(target=self._server.serve_forever, daemon=True)
        self._thread.start()

    def close(self):
        self.mend()
        self._server.socket.shutdown(socket.SHUT_RDWR)
        self._server.shutdown()
        self._server.server_close()

    def config(self, bucket, /, section="storage", **options):
        """A section of the configuration file that keeps files in this bucket."""
        keys = {"access_key": ACCESS_KEY, "secret_key": SECRET_KEY}
        options = {"url": self.url, "bucket": bucket.name} | keys | options
        return f"\n[{section}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in options.items())

    def fail(self, kind, pattern="", times=float("inf")):
        """
        Spoils the requests whose line the pattern is found in, and gives the fault.

        a status  is the answer                stall    no answer until mend()
        drop      hangs up at once             hang     half of the reply, then as `stall`
        cut       hangs up halfway through the reply, which the store has acted on
        flip      one bit of the body changes, either way
        short     half of the body, as if that were all
        pretend   says 200, and stores nothing
        opaque    the ETag is no digest, as with encryption
        """
        fault = Fault(str(kind), pattern, times)
        with self._changed:
            self._faults.append(fault)
        return fault

    def mend(self):
        with self._changed:
            self._faults.clear()
            self._changed.notify_all()

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line in list(self.requests))

    def note(self, line):
        with self._changed:
            self.requests.append(line)
            for fault in self._faults:
                if fault.hits < fault.times and re.search(fault.pattern, line):
                    fault.hits += 1
                    return fault.kind
        return ""

    def await_mending(self):
        with self._changed:
            self._changed.wait_for(lambda: not self._faults, timeout=300)
