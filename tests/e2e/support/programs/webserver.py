"""A web server to run inside a sandbox: python3 webserver.py ADDRESS PORT"""

import base64
import hashlib
import http.server
import json
import os
import pathlib
import socket
import sys
import time


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def on_echo(self):
        self.answer(self.read_body())

    def on_raw(self):
        """The request's body is the whole answer."""
        self.wfile.write(self.read_body())

    def on_refuse(self):
        self.send_error(413)

    def on_stream(self):
        """A line at once, and another when the file `go` is there."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
        while not os.path.exists("go"):
            time.sleep(0.01)
        self.wfile.write(b"7\r\nsecond\n\r\n0\r\n\r\n")

    def on_socket(self):
        """Greets, and sends each frame's payload back."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        proof = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.wfile.write(
            b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Protocol: echo\r\nSec-WebSocket-Accept: %s\r\n\r\n\x81\x02hi" % proof
        )
        while head := self.rfile.read(2):
            length = head[1] & 127
            more = self.rfile.read({126: 2, 127: 8}.get(length, 0))
            mask = self.rfile.read(4)
            data = self.rfile.read(int.from_bytes(more) if more else length)
            plain = bytes(byte ^ mask[at % 4] for at, byte in enumerate(data))
            self.wfile.write(bytes([head[0], length]) + more + plain)
        pathlib.Path("socket-closed").touch()

    def describe(self):
        seen = {"method": self.command, "target": self.path, "headers": self.headers.items()}
        self.answer(json.dumps(seen | {"address": sys.argv[1]}).encode())

    def do_GET(self):
        self.close_connection = True
        getattr(self, "on_" + self.path[1:], self.describe)()

    do_HEAD = do_POST = do_PROPFIND = do_GET

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    request_queue_size = 512


Server((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
