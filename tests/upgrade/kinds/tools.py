"""What a model's tools depend on."""

from support import Conversation
from support.clients.tools import call, names, refusal

from . import stored_since


@stored_since("91ab6e8")
def an_open_turn_has_no_links_until_it_is_given_some(server, workspace):
    workspace.put("configs/closed", {"network": {"default": "none"}})
    chat, link = Conversation(workspace).acting(turn="first"), "https://allowed.test/given"
    chat.put("", {"config": "closed"})
    chat.put("turns/first", {"max_runs": 2})
    offered = [name for name in names(chat) if name != "run_node"]  # its template has no Node
    yield
    assert names(chat) == offered and chat.get("turns/first")["links"] == []
    assert refusal(chat, "pull_link", url=link) == "egress_denied"
    assert chat.put("turns/first", {"links": [link]})["max_runs"] == 2
    call(chat, "pull_link", url=link)
