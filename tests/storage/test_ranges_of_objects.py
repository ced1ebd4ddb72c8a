"""Parts of files that are in the store."""

import random

from objectstore import PIECE, local_files
from support import Conversation


def test_a_range_is_read_across_pieces(daemon, workspace):
    chat, data = Conversation(workspace), random.Random(1).randbytes(PIECE + 100)
    chat.put("attachments/a", data=data)
    (artifact,) = chat.run("cp uploads/a outputs")["artifacts"]
    link = chat.post("links", {"path": "outputs/a"})
    assert not local_files(daemon)
    for url in "attachments/a", artifact["url"], link["url"]:
        for first, last in (PIECE - 3, PIECE + 3), (PIECE + 50, PIECE + 99):
            part = chat.get(url, headers={"Range": f"bytes={first}-{last}"}, expect=206)
            assert part.body == data[first : last + 1]
