"""Stored files can be downloaded in parts."""

import pytest

DATA = b"0123456789"


@pytest.fixture(params=["artifact", "attachment", "link"])
def download(request, conversation):
    conversation.put("attachments/a", data=DATA)
    (artifact,) = conversation.run("cp uploads/a outputs")["artifacts"]
    link = conversation.post("links", {"path": "outputs/a"})
    url = {"artifact": artifact["url"], "attachment": "attachments/a", "link": link["url"]}
    return lambda **headers: conversation.get(url[request.param], headers=headers, expect=...)


def test_one_range_is_sent_and_anything_else_gets_the_whole(download):
    huge = "9" * 30
    parts = {"2-4": (2, 4), "7-": (7, 9), "-2": (8, 9), "-99": (0, 9), f"9-{huge}": (9, 9)}
    for asked, (first, last) in parts.items():
        part = download(Range=f"bytes={asked}")
        assert (part.status, part.body) == (206, DATA[first : last + 1])
        assert part.headers["Content-Range"] == f"bytes {first}-{last}/10"
    for asked in "bytes=0-1,4-5", "bytes=5-2", "bytes=-", "bytes=", "bytes=a-b", "lines=1-2":
        whole = download(Range=asked)
        assert (whole.status, whole.body, whole.headers["Accept-Ranges"]) == (200, DATA, "bytes")
    for asked in "10-", "-0", f"{huge}-":
        refusal = download(Range=f"bytes={asked}")
        assert (refusal.status, refusal["code"]) == (416, "range_not_satisfiable")
        assert refusal.headers["Content-Range"] == "bytes */10"


def test_a_download_is_resumed_only_while_the_file_is_the_same(conversation):
    def resume(tag):
        reply = conversation.get("attachments/a", headers={"Range": "bytes=8-", "If-Range": tag})
        return reply.status, reply.body

    conversation.put("attachments/a", data=DATA)
    tag = conversation.get("attachments/a").headers["ETag"]
    assert resume(tag) == (206, b"89")
    assert resume(f"W/{tag}") == resume("Sat, 01 Jan 2000 00:00:00 GMT") == (200, DATA)
    conversation.put("attachments/a", data=DATA[::-1])
    assert resume(tag) == (200, DATA[::-1])


def test_an_empty_file_has_no_range(conversation):
    conversation.put("attachments/a", data=b"")
    conversation.get("attachments/a", headers={"Range": "bytes=0-"}, expect=416)
    conversation.get("attachments/a", headers={"Range": "bytes=-1"}, expect=200)
