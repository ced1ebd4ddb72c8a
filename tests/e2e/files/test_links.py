"""Files published for people who have no key."""

import pytest
from support import Conversation, wait_for

pytestmark = pytest.mark.on_node


def publish(conversation, path="report.txt", **fields):
    return conversation.post("links", {"path": path, **fields}, expect=201)


@pytest.fixture
def stranger(workspace, conversation):
    conversation.put("files/report.txt", data=b"first")
    return workspace.using(None)


def test_a_link_gives_the_file_as_it_was_to_anyone(workspace, conversation, stranger):
    link = publish(conversation, "/workspace/report.txt")
    conversation.sh("echo changed >report.txt")
    conversation.post("stop")
    assert stranger.get(link["url"]).body == b"first"
    assert conversation.get()["state"] == "stopped"
    assert conversation.items("links") == [link.json]
    [record] = workspace.items("audit", action="link.create")
    assert record["target"] == link["id"] and link["url"][-32:] not in str(record)


def test_a_link_can_not_be_made_from_its_id(conversation, stranger):
    link = publish(conversation)
    url = link["url"]
    for forged in url[:-1] + "01"[url[-1] == "0"], f"/v1/links/{link['id']}", url + "0":
        stranger.get(forged, expect="link_not_found")
    stranger.get(url)


def test_a_link_ends_by_time_by_revocation_and_with_its_conversation(conversation, stranger):
    brief = publish(conversation, expires_in_s=0.2)
    revoked, lasting = publish(conversation), publish(conversation)
    wait_for(lambda: stranger.get(brief["url"], expect=...).status == 404)
    conversation.delete(f"links/{revoked['id']}")
    stranger.get(revoked["url"], expect="link_not_found")
    assert [link["id"] for link in conversation.items("links")] == [lasting["id"]]
    stranger.get(lasting["url"])
    conversation.delete()
    stranger.get(lasting["url"], expect="link_not_found")


def test_a_published_page_does_not_run_as_the_apis_origin(conversation, stranger):
    conversation.put("files/b%C3%A1o%20c%C3%A1o.html", data=b"<script>alert(1)</script>")
    reply = stranger.get(publish(conversation, "báo cáo.html")["url"])
    assert "sandbox" in reply.headers["Content-Security-Policy"]
    assert reply.headers["Content-Disposition"].startswith("attachment")
    assert "b%C3%A1o%20c%C3%A1o.html" in reply.headers["Content-Disposition"]


def test_only_a_regular_file_of_the_workspace_is_published(conversation):
    conversation.sh("mkfifo pipe; ln -s /etc/passwd leak")
    for path, status in ("none", 404), ("outputs", 409), ("pipe", 409), ("leak", 409):
        conversation.post("links", {"path": path}, expect=status)
    for path in "../etc/passwd", "/etc/passwd":
        conversation.post("links", {"path": path}, expect=400)
    assert conversation.items("links") == []


def test_protection_stops_new_links_and_suspends_the_old(conversation, stranger):
    old = publish(conversation)
    conversation.put("turns/reading", {"protected": True})
    conversation.post("links", {"path": "report.txt"}, expect="protected")
    stranger.get(old["url"], expect="protected")
    conversation.post("turns/reading/end")
    stranger.get(old["url"])
    publish(conversation)
    conversation.patch("", {"protected": True})
    conversation.post("links", {"path": "report.txt"}, expect="protected")


def test_a_link_has_the_public_address_a_size_limit_and_outlasts_a_restart(new_daemon):
    base = "https://chat.example.test/alcove"
    daemon = new_daemon(f"public_url = {base}/\nlimits.link_mb = 0.01")
    conversation = Conversation(daemon.new_workspace())
    conversation.sh("echo small >report.txt; head -c 20000 /dev/zero >big")
    assert "link_mb" in conversation.post("links", {"path": "big"}, expect=413)["detail"]
    url = publish(conversation)["url"]
    assert url.startswith(f"{base}/v1/links/")
    daemon.kill()
    daemon.start()
    assert conversation.using(None).get(url.removeprefix(base)).body == b"small\n"
