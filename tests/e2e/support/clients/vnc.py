"""As much of a VNC client (RFC 6143) as it takes to see a desktop and type on it."""

import struct

from PIL import Image

from .websockets import open_socket

RETURN = 0xFF0D


class Screen:
    def __init__(self, conversation):
        self.socket = open_socket(conversation.daemon, conversation.post("desktop")["url"])
        self.unread = bytearray()
        assert self.read(12) == b"RFB 003.008\n"
        self.socket.send_binary(b"RFB 003.008\n")
        assert self.read(self.read(1)[0]) == b"\1", "it asks for no password"
        self.socket.send_binary(b"\1")
        assert self.read(4) == bytes(4)
        self.socket.send_binary(b"\1")
        *self.size, name_length = struct.unpack(">HH16xI", self.read(24))
        self.read(name_length)

    def read(self, count):
        while len(self.unread) < count:
            self.unread += self.socket.recv()
        taken = bytes(self.unread[:count])
        del self.unread[:count]
        return taken

    def look(self):
        self.socket.send_binary(struct.pack(">BBHHHH", 3, 0, 0, 0, *self.size))
        kind, count = struct.unpack(">BxH", self.read(4))
        assert kind == 0
        image = Image.new("RGB", self.size)
        for _ in range(count):
            x, y, width, height = struct.unpack(">HHHH4x", self.read(12))
            pixels = self.read(4 * width * height)
            image.paste(Image.frombytes("RGB", (width, height), pixels, "raw", "BGRX"), (x, y))
        return image

    def click(self, x, y):
        for buttons in 0, 1, 0:
            self.socket.send_binary(struct.pack(">BBHH", 5, buttons, x, y))

    def type_line(self, line):
        for key in [*map(ord, line), RETURN]:
            self.socket.send_binary(struct.pack(">BBxxIBBxxI", 4, 1, key, 4, 0, key))
