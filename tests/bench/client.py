"""An HTTP client that does as little as it can, on one kept-alive connection."""

import json
import re
import socket

CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class BenchError(Exception):
    pass


class Client:
    def __init__(self, host, port, key):
        self.headers = f"Host: {host}:{port}\r\nAuthorization: Bearer {key}\r\n"
        self.socket = socket.create_connection((host, port), timeout=120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def call(self, method, path, document=None):
        """Sends JSON and gives the JSON of the reply."""
        self.send(method, path, document)
        reply = self.reply()
        return json.loads(reply) if reply else None

    def download(self, path):
        self.send("GET", path)
        return self.reply()

    def upload(self, path, body):
        self.send("PUT", path, body=body)
        self.reply()

    def send(self, method, path, document=None, body=b""):
        body = json.dumps(document).encode() if document else body
        self.last = f"{method} {path}"
        start = f"{method} {path} HTTP/1.1\r\n{self.headers}Content-Length: {len(body)}\r\n\r\n"
        self.socket.sendall(start.encode() + body)

    def reply(self):
        """Gives the whole body of the reply, which must be a success."""
        received = b""
        while b"\r\n\r\n" not in received:
            received += self.receive()
        head, _, reply = received.partition(b"\r\n\r\n")
        status = int(head.split(maxsplit=2)[1])
        length = 0 if status == 204 else int(CONTENT_LENGTH.search(head)[1])
        while len(reply) < length:
            reply += self.receive()
        if status >= 300:
            raise BenchError(f"{self.last} gave {status}: {reply.decode(errors='replace')}")
        return reply

    def receive(self):
        data = self.socket.recv(65536)
        if not data:
            raise BenchError("the daemon closed the connection")
        return data
