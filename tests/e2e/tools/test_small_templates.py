"""The tools on templates that lack what some of them need."""

import io
import tarfile

import PIL.Image
import pytest
from support import Conversation, run_alcove
from support.clients.interfaces import mcp_session
from support.clients.tools import call, names, problem


@pytest.fixture
def small(new_daemon, tmp_path):
    """small(name, links) imports busybox with more links, and gives a workspace that uses it."""
    cache = tmp_path / "cache"
    cache.mkdir(mode=0o755)
    daemon = new_daemon(f"template_dir = {cache}")

    def make(name, links, *flags):
        with tarfile.open(tmp_path / "root.tar", "w") as tar:
            tar.add("/bin/busybox", "bin/busybox")
            script = tarfile.TarInfo("opt/interpreter")
            script.mode, script.size = 0o755, 20
            tar.addfile(script, io.BytesIO(b"#!/bin/sh\necho here\n"))
            for path, target in (links | {"bin/sh": "busybox"}).items():
                link = tarfile.TarInfo(path)
                link.type, link.linkname = tarfile.SYMTYPE, target
                tar.addfile(link)
        flags = "--template-dir", cache, *flags
        run_alcove("template", "import", name, tmp_path / "root.tar", *flags, check=True)
        workspace = daemon.new_workspace()
        workspace.put("configs/small", {"template": name})
        return workspace

    return make


def code_tools(conversation):
    return [name for name in names(conversation) if name.startswith("run_")]


def test_only_the_languages_that_a_template_has_are_offered(small):
    # The host has this file, and the template does not.
    workspace = small(
        "bare", {"usr/local/bin/python3": "/usr/bin/python3", "opt/node": "interpreter"}
    )
    conversation = Conversation(workspace)
    assert code_tools(conversation) == ["run_shell"]
    [listed] = mcp_session(workspace, [["listTools", {}]], conversation="c")["outcomes"]
    assert [tool["name"] for tool in listed["tools"]] == names(conversation)
    for tool, program in ("run_python", "python3"), ("run_node", "node"):
        error = problem(conversation, tool, code="1")
        assert error["code"] == "language_missing" and f'"bare" has no {program}' in error["detail"]
    assert workspace.items("conversations") == []
    assert [record["outcome"] for record in workspace.items("audit", kind="command")] == [
        "refused"
    ] * 2
    assert call(conversation, "run_shell", command="echo a") == "a\n"

    workspace.patch("configs/small", {"env": {"PATH": "/opt:/bin"}})
    assert call(Conversation(workspace), "run_node", code="1") == "here\n"


def test_a_conversation_keeps_the_languages_of_the_image_that_it_has(small):
    workspace = small("one", {"opt/node": "/opt/interpreter"}, "--env", "PATH=/bin:/opt")
    old = Conversation(workspace)
    assert code_tools(old) == ["run_node", "run_shell"]
    assert call(old, "run_node", code="1") == "here\n"
    small("one", {"usr/bin/python3": "../../opt/interpreter"})
    assert code_tools(Conversation(workspace)) == ["run_python", "run_shell"]
    assert call(old, "run_node", code="1") == "here\n"


def test_a_template_with_nothing_to_scale_with_says_so(small):
    conversation = Conversation(small("bare", {}))

    def view(width):
        picture = io.BytesIO()
        PIL.Image.new("1", (width, 9)).save(picture, "PNG")
        conversation.put("files/a.png", data=picture.getvalue())
        return conversation.post("tools/view_image", {"path": "a.png"})

    assert view(2000)["text"] == 'The image "/workspace/a.png" is attached.\n'
    wide, too_wide = view(8000), view(8001)
    assert wide["images"] and too_wide["error"]["code"] == "image_not_scaled"
    for result in wide, too_wide:
        assert '"bare" has nothing to scale' in result["text"]
