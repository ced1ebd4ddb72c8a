"""What the release delivered from /workspace/outputs, and what it missed."""

from support import Conversation

from . import stored_since


def names(run):
    return [item["name"] for item in run["artifacts"]]


@stored_since("91ab6e8")
def outputs_are_not_delivered_a_second_time(server, workspace):
    chat = Conversation(workspace)
    first = chat.run(r"echo 1 | tee outputs/{deleted,edited,newer,$'\xff'}")
    snapshot = chat.post("snapshots", {})["id"]
    chat.sh("echo 2 >outputs/newer")
    chat.put("files/outputs/edited", data=b"3\n")
    chat.put("files/outputs/missed", data=b"4\n")
    chat.post("stop")
    yield
    chat.delete(first["artifacts"][0]["url"])
    assert names(chat.run("touch outputs/*")) == ["edited", "missed"]
    chat.post(f"snapshots/{snapshot}/restore")
    assert names(chat.run("true")) == []
    assert [item["superseded"] for item in chat.items("artifacts")] == [True] * 2 + [False] * 4
