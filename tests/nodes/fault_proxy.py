"""An HTTP proxy before a node, which records what passes and can inject faults."""

import contextlib
import dataclasses
import http.client
import http.server
import json
import re
import socket
import threading


@dataclasses.dataclass
class ReceivedRequest:
    method: str
    target: str
    headers: dict
    body: bytes


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.current = ReceivedRequest(self.command, self.path, dict(self.headers), body)
        self.server.received.append(self.current)
        fault = self.server.take_fault(f"{self.command} {self.path}")
        with contextlib.suppress(OSError, http.client.HTTPException):
            return fault(self) if fault else self.relay()
        self.close_connection = True

    do_GET = do_POST = do_PUT = do_DELETE = forward

    @contextlib.contextmanager
    def asked(self):
        with contextlib.closing(http.client.HTTPConnection(*self.server.node)) as upstream:
            upstream.request(self.command, self.path, self.current.body, self.current.headers)
            self.server.upstreams.add(sock := upstream.sock)
            try:
                yield upstream.getresponse()
            finally:
                self.server.upstreams.discard(sock)

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def relay(self, change=lambda piece: piece):
        with self.asked() as reply:
            if not reply.chunked:
                token = reply.getheader("X-Next-Token")
                headers = {"X-Next-Token": token} if token else {}
                return self.answer(reply.status, change(reply.read()), **headers)
            self.send_response(reply.status)
            self.send_header("Connection", "close")
            self.end_headers()
            while piece := reply.read1():
                self.wfile.write(change(piece))


def lose_the_reply(handler):
    with handler.asked() as reply:
        reply.read()
    handler.answer(504, b"The upstream server took too long.")


def answer_with(status, body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return lambda handler: handler.answer(status, body)


def edit_reply(change):
    return lambda handler: handler.relay(lambda body: json.dumps(change(json.loads(body))).encode())


def stall(handler):
    handler.server.closing.wait()
    handler.close_connection = True


class FaultProxy(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, node):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.node = node
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received, self.faults, self.upstreams = [], [], set()
        self.closing = threading.Event()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that hangs up is no news."""

    def inject(self, pattern, fault, times=1_000_000):
        """Has `fault` handle the next requests whose "METHOD /target" matches."""
        self.faults.append([re.compile(pattern), fault, times])

    def take_fault(self, line):
        with self._lock:
            for entry in self.faults:
                if entry[2] and entry[0].search(line):
                    entry[2] -= 1
                    return entry[1]
        return None

    def break_connections(self):
        for upstream in list(self.upstreams):
            with contextlib.suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)

    def count(self, pattern):
        return sum(bool(re.search(pattern, f"{it.method} {it.target}")) for it in self.received)
