"""WebSockets to a daemon, with the websocket-client library."""

import json
import re
import uuid

import websocket

from ..waiting import PATIENCE_S


def open_socket(daemon, path, host=None, **options):
    """`host` is the name that is asked for. Without an `origin` it sends none, as programs do."""
    host = host or "%s:%d" % daemon.address
    return websocket.create_connection(
        f"ws://{host}{path}",
        socket=daemon.connect(),
        timeout=PATIENCE_S,
        suppress_origin="origin" not in options,
        skip_utf8_validation=True,
        **options,
    )


def refusal(client, path, **headers):
    """The code with which a WebSocket's handshake is refused."""
    handshake = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    return client.using(None).get(path, headers=handshake | headers, expect=...)["code"]


def close_of(connection):
    """Reads to the end, and gives the closing frame's code and reason."""
    while (frame := connection.recv_data())[0] != websocket.ABNF.OPCODE_CLOSE:
        pass
    return int.from_bytes(frame[1][:2], "big"), frame[1][2:].decode()


class Terminal:
    """Terminal(conversation, **fields) gets a ticket, and connects with it."""

    def __init__(self, conversation, **fields):
        self.ticket = conversation.post("terminal", fields)
        self.id = self.ticket["id"]
        self.socket = open_socket(conversation.daemon, self.ticket["url"])
        self.unread = b""

    def type(self, text):
        self.socket.send_binary(text.encode() if isinstance(text, str) else text)

    def tell(self, **message):
        self.socket.send(json.dumps(message))

    def expect(self, pattern):
        """Reads until the output matches, and gives the match."""
        while not (found := re.search(pattern.encode(), self.unread, re.DOTALL)):
            message = self.socket.recv()
            assert isinstance(message, bytes), f"{message!r} after {self.unread[-500:]}"
            self.unread += message
        self.unread = self.unread[found.end() :]
        return found

    def through(self, ending):
        """Reads until these bytes have come, and gives all that was unread. For long output."""
        read = bytearray(self.unread)
        self.unread, searched = b"", 0
        while read.find(ending, max(searched - len(ending), 0)) < 0:
            searched = len(read)
            read += self.socket.recv()
        return bytes(read)

    def sh(self, line):
        """What a line prints, without its echo."""
        mark = uuid.uuid4().hex[:8]
        self.type(f"echo {mark}'<'; {line}; echo {mark}'>'\r")
        return self.expect(f"{mark}<\r\n(.*){mark}>\r\n")[1].decode().replace("\r\n", "\n")

    def end(self):
        """Reads to the last message, and gives it."""
        while isinstance(message := self.socket.recv(), bytes):
            self.unread += message
        close_of(self.socket)
        self.drop()
        return json.loads(message)

    def drop(self):
        """Loses the connection, with no goodbye."""
        self.socket.shutdown()
