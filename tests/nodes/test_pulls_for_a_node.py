"""The daemon pulls for a model itself, under the policy of the configuration on the node."""

from support.clients.tools import call, refusal
from support.net.nodes import NODE


def test_a_pull_obeys_the_policy_and_the_file_reaches_the_node(node, remote):
    link = f"{node.url}/healthz"
    closed = remote(network={"default": "none"}).conversation()
    assert refusal(closed, "pull_link", url=link) == "egress_denied"
    closed.put("turns/t", {"links": [link]})
    for conversation in closed, remote(network={"allow": [NODE]}).conversation():
        call(conversation, "pull_link", url=link)
        conversation.sh("test -s uploads/healthz")
