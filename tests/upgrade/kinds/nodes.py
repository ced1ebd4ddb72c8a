"""What is kept on a node. The node is on loopback, and stays at the release."""

from server import Server
from support import Conversation

from . import stored_since
from .skills import NEEDS_CONVERTER, add, install, said


@stored_since("91ab6e8")
def disks_snapshots_and_skills_on_a_node_are_found_again(server, workspace):
    node = Server(server.release, server.internet, server.directory / "node", {})
    server.cleanup.callback(node.close)
    node.import_template("standard", "node", python=True)
    team = node.start().admin.within("default")
    team.patch("features", {"code_channels": ["api"]})
    team.put("configs/worker", {"network": {"default": "allow_public"}})
    connection = {"url": node.url, "key": team.as_role("backend").key, "timeout_s": 20}
    workspace.put("configs/far", {"type": "e2b", "template": "worker", "connection": connection})
    add(workspace, "remote", "converter; echo $ORIGIN", front_matter=NEEDS_CONVERTER)
    install(workspace, "far", "remote")
    stopped, running = Conversation(workspace), Conversation(workspace)
    stopped.sh("echo first >note")
    snapshot = stopped.post("snapshots", {})["id"]
    for chat in stopped, running:
        chat.sh("echo inside >note; echo outside >/etc/note")
    stopped.post("stop")
    yield
    for chat in stopped, running:
        assert chat.sh("cat note /etc/note") == "inside\noutside\n"
    stopped.post(f"snapshots/{snapshot}/restore")
    assert stopped.sh("cat note") == "first\n"
    assert said(Conversation(workspace), "remote") == "converter\nnode"
