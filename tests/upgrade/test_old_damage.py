"""A file that a release stored with no checksum is held to the size that was recorded."""

import contextlib
import os

from server import Server
from support import BINARY, Conversation, run_alcove
from support.damage import file_with


def test_a_file_of_another_size_is_neither_served_nor_backed_up(release, internet, tmp_path):
    with contextlib.closing(Server(release, internet, tmp_path, {})) as server:
        chat, blobs = Conversation(server.start().new_workspace()), server.state_dir / "data/blobs"
        for name in "short", "long", "whole":
            chat.put(f"attachments/{name}", data=name.encode())
        server.stop()
        os.truncate(file_with(blobs, b"short"), 4)
        os.truncate(file_with(blobs, b"long"), 5)

        # Before its first start, today's binary still backs up what the release left.
        run_alcove("backup", tmp_path / "before", "--state-dir", server.state_dir)
        assert file_with(tmp_path / "before/blobs", b"whole")

        server.binary = BINARY
        server.start()
        for name in "short", "long":
            chat.get(f"attachments/{name}", expect="storage_damaged")
        assert chat.get("attachments/whole").body == b"whole"
        done = run_alcove("backup", tmp_path / "after", "--state-dir", server.state_dir)
        assert done.returncode == 3 and "lacks 2 of the files" in done.stderr
