"""The ways to run a shell line besides the runs route. Each gives (succeeded, text)."""

import contextlib

from ..client import quote
from .e2b import NEWEST, E2bSandbox, Sdk
from .npm import run_client


def mcp_session(client, calls, library="client", conversation=None, **headers):
    """`library` is "sdk", "client", or "handshake" for the latter as it speaks by default."""
    headers = client.headers | {"Authorization": f"Bearer {client.key}"} | headers
    headers.setdefault("Alcove-Workspace", quote(client.workspace))
    if conversation:
        headers["Alcove-Conversation"] = quote(conversation)
    given = {"library": library, "url": f"{client.daemon.url}/mcp", "headers": headers}
    return run_client("mcp.mjs", given | {"calls": calls})


def tool_call(name, **arguments):
    return ["callTool", {"name": name, "arguments": arguments}]


def by_tool(conversation, command):
    result = conversation.post("tools/run_shell", {"command": command}, query={"wait_s": 120})
    return not result["is_error"], result["text"]


def by_mcp(conversation, command):
    calls = [tool_call("run_shell", command=command)]
    [result] = mcp_session(conversation, calls, conversation=conversation.id)["outcomes"]
    return not result["isError"], result["content"][0]["text"]


def by_e2b(e2b_sandbox, command):
    outcome = e2b_sandbox.attempt("commands.run", command)
    if "error" in outcome:
        return False, outcome.get("stdout", "") + outcome["message"]
    return True, outcome["value"]["stdout"]


@contextlib.contextmanager
def conversation_for(interface, conversation):
    """E2B's SDK makes a conversation of its own, which gets this one's configuration and user."""
    if interface != "e2b":
        yield conversation
        return
    with contextlib.closing(Sdk(conversation.daemon, NEWEST)) as sdk:
        yield E2bSandbox(sdk, conversation, conversation.get()["config"])


# By the name that the audit gives each.
INTERFACES = {"tool": by_tool, "mcp": by_mcp, "e2b": by_e2b}
