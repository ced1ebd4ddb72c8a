"""Skills that are built on a node, from the package servers of support/skills/mirrors.py."""

import json
import shutil

import pytest
from support import notices, output, wait_for
from support.net.nodes import Node
from support.skills.mirrors import PIP, Mirrors, make_template, needs_apt


@pytest.fixture
def node(node_network, started, stack, tmp_path):
    stack.callback(shutil.rmtree, tmp_path / "cache")
    make_template(tmp_path / "cache")
    return started(
        Node, node_network, config=f"template_dir = {json.dumps(str(tmp_path / 'cache'))}\n"
    )


def test_libraries_and_system_packages_reach_old_and_new_conversations(node_network, node, remote):
    mirrors = Mirrors(node_network)
    mirrors.add_wheel("lib", "1.0")
    mirrors.add_deb("tool")
    node.team.patch("configs/plain", {"network": {"allow": ["private.test", "*.allowed.test"]}})
    config = remote(network={"default": "none"})
    old = config.conversation()
    old.sh("echo kept >file")

    files = {"show.py": "import lib; print(lib.VERSION)", "requirements.txt": "lib"}
    assert config.install("both", files, needs_apt("tool"))["system_packages"] == ["tool"]
    run = old.run("tool; cat file")
    assert (output(run), notices(run)) == ("tool\nkept\n", ["new_image", "packages_lost"])
    for conversation in old, config.conversation():
        assert conversation.sh(None, skill="both", script="show") == "1.0\n"
        assert conversation.sh("tool") == "tool\n"
        assert conversation.run(f"curl -sS {PIP}/simple/lib/")["exit_code"], "only for builds"

    config.api.delete("skills/both")
    wait_for(lambda: old.run("cat file; tool")["exit_code"] == 127, "the package to go")
    assert old.sh("cat file") == "kept\n"
    config.workspace.delete()
    wait_for(lambda: not node.sandboxes() + node.snapshots(), "the node to be emptied")
