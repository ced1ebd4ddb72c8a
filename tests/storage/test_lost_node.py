"""Files in a store, and sandboxes on nodes that share the store's machine."""

import itertools
import types

from objectstore import local_files
from support import notices
from support.net.internet import PRIVATE
from support.net.nodes import Node, running
from support.sandbox_state import await_state
from support.skills.installs import Config


def test_a_conversation_goes_on_with_its_files_after_its_node_is_lost(
    daemon, workspace, bucket, internet, tmp_path_factory
):
    node_network = types.SimpleNamespace(
        at_server=internet.at_hosts,
        wrapper=internet.wrapper,
        ca_file=internet.ca_file,
        node_address=PRIVATE,
        free_port=itertools.count(8640).__next__,
    )
    first, second = (
        Node(node_network, tmp_path_factory.mktemp("node"), "pool_size = 0\n") for _ in "12"
    )
    with running(first), running(second):
        keeping = {"enabled": True, "on_idle": "pause", "idle_s": 1}
        config = Config(workspace, **first.settings(timeout_s=4), persistent_workspace=keeping)
        chat = config.conversation()
        chat.put("attachments/in.csv", data=b"a,b\n")
        artifact = chat.run("echo notes >数据; echo chart >outputs/chart.txt")["artifacts"][0]
        await_state(chat, "paused")
        assert bucket.objects() and not local_files(daemon)

        first.kill()
        chat.run("true", expect="node_unavailable")
        chat.post("stop")
        config.api.patch("", second.settings())
        chat.run("true", expect="node_unavailable")
        config.api.post("abandon")
        run = chat.run("cat 数据 uploads/in.csv outputs/chart.txt")
        assert run["stdout"] == "notes\na,b\nchart\n" and "workspace_restored" in notices(run)
        assert chat.get(artifact["url"]).body == b"chart\n" and len(second.sandboxes()) == 1
        workspace.delete()
        first.start()  # to clear what its own death left
