"""Files that were stored with no checksum."""

import contextlib
import os
import sqlite3

from support import Conversation, wait_for
from support.damage import file_with, flip

from . import stored_since


def count_unchecked(server):
    path = server.state_dir / "data/alcove.db"
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return db.execute("SELECT count(*) FROM checksums WHERE sums IS NULL").fetchone()[0]


@stored_since("91ab6e8")
def files_in_folders_get_checksums(server, workspace):
    chat, blobs = Conversation(workspace), server.state_dir / "data/blobs"
    files = {"empty": b"", "small": os.urandom(100), "pieces": os.urandom(600_000)}
    for name, data in files.items():
        chat.put(f"attachments/{name}", data=data)
    in_a_folder = any(blobs.iterdir())
    yield
    if in_a_folder:  # objects have had theirs from the start
        wait_for(lambda: not count_unchecked(server), "every file to get its checksums")
        for name in "small", "pieces":
            path = file_with(blobs, files[name])
            flip(path, -1)
            chat.get(f"attachments/{name}", expect="storage_damaged")
            flip(path, -1)
    for name, data in files.items():
        assert chat.get(f"attachments/{name}").body == data
