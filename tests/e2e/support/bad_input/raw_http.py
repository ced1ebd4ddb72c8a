"""Sends what no HTTP library would, and reads refusals in each of the daemon's dialects."""

import contextlib
import ctypes
import dataclasses
import http.client
import json
import socket
import struct
import typing

from ..client import TIMEOUT_S, Reply

CONNECT_STREAM = "application/connect+json"
CONNECT_END = 2


@dataclasses.dataclass(frozen=True)
class Call:
    """Values are text, or bytes that are sent as they are."""

    method: str
    template: str
    path: dict
    query: dict
    header: dict
    body: bytes = b""

    def having(self, place, name, value):
        """`place` is where the OpenAPI document has the parameter. None leaves it out."""
        values = {k: v for k, v in (getattr(self, place) | {name: value}).items() if v is not None}
        return dataclasses.replace(self, **{place: values})

    def carrying(self, body):
        if self.header.get("Content-Type") == CONNECT_STREAM:
            body = struct.pack(">BI", 0, len(body)) + body
        return dataclasses.replace(self, body=body)

    def __bytes__(self):
        def text(values):
            return {
                k: v.decode("latin-1") if isinstance(v, bytes) else v for k, v in values.items()
            }

        query = "&".join(f"{name}={value}" for name, value in text(self.query).items())
        target = self.template.format(**text(self.path)) + (query and f"?{query}")
        headers = {"Host": "localhost", "Content-Length": len(self.body)} | text(self.header)
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"{self.method} {target} HTTP/1.1\r\n{lines}\r\n".encode("latin-1") + self.body


class Refusal(typing.NamedTuple):
    detail: str
    code: str | None = None  # Alcove's own, where the dialect has it
    field: str | None = None  # likewise


def _frame(response):
    flags, length = struct.unpack(">BI", response.read(5))
    return flags, response.read(length)


class RawClient:
    def __init__(self, daemon):
        self.daemon = daemon
        self._socket = None

    def close(self):
        if self._socket:
            self._socket.close()
        self._socket = None

    def send(self, call):
        """Of a Connect stream, the body is the first message."""
        self._socket = self._socket or socket.create_connection(self.daemon.address, TIMEOUT_S)
        connection, self._socket = self._socket, None
        with contextlib.ExitStack() as stack:
            stack.enter_context(connection)
            connection.sendall(bytes(call))
            response = stack.enter_context(http.client.HTTPResponse(connection))
            response.begin()
            flags, body = CONNECT_END, b""
            if response.headers["Content-Type"] == CONNECT_STREAM:
                flags, body = _frame(response)
            if flags == CONNECT_END:
                body += response.read()
            if flags == CONNECT_END and response.status != 101 and not response.will_close:
                self._socket = connection
                stack.pop_all()
            return Reply(response.status, response.headers, body)


def library_is_strict():
    """From 1.0, libmicrohttpd itself refuses a malformed head, before the daemon sees it."""
    library = ctypes.CDLL("libmicrohttpd.so.12")
    library.MHD_get_version.restype = ctypes.c_char_p
    return not library.MHD_get_version().startswith(b"0.")


def native(reply):
    """Each of these gives None for a success, and insists on its dialect's form of a refusal."""
    if reply.status < 400:
        return None
    assert reply.media_type == "application/problem+json" and reply["status"] == reply.status
    return Refusal(reply["detail"], reply["code"], reply.json.get("field", ""))


def tool(reply):
    """What the model got wrong is told to the model."""
    if reply.status >= 400 or not reply["error"]:
        return native(reply)
    assert reply["is_error"] and reply["error"]["detail"] in reply["text"]
    return Refusal(reply["error"]["detail"], reply["error"]["code"])


def mcp(reply):
    if reply.status == 202:
        return None
    assert reply["jsonrpc"] == "2.0"
    if "error" in reply.json:
        assert -32768 <= reply["error"]["code"] <= -32000
        return Refusal(reply["error"]["message"], reply["error"]["data"]["code"])
    assert reply.status == 200
    text = reply["result"]["content"][0]["text"] if reply["result"].get("isError") else None
    return text and Refusal(text)


def e2b(reply):
    if reply.status < 400:
        return None
    assert reply["code"] == reply.status
    return Refusal(reply["message"], reply["error_code"])


def connect(reply):
    """A stream's error is in its last frame."""
    streamed = reply.media_type == CONNECT_STREAM
    error = json.loads(reply.body).get("error") if streamed else reply.status >= 400 and reply.json
    if not error:
        return None
    assert error["code"] == "invalid_argument"
    return Refusal(error["message"])
