"""E2B's and MCP's calls by plain HTTP, as their clients send them."""

import base64
import contextlib
import hashlib
import json
import urllib.parse

from ..client import Reply
from ..conversation import Conversation
from ..waiting import PATIENCE_S


def send(daemon, method, path, data=None, headers=None):
    with contextlib.closing(daemon.http_connection(4 * PATIENCE_S)) as connection:
        connection.request(method, path, data, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


def call(client, method, path, body=None):
    """A call to the control plane, in the client's workspace."""
    headers = client.headers | {"X-API-Key": client.key, "Alcove-Workspace": client.workspace}
    return send(client.daemon, method, path, None if body is None else json.dumps(body), headers)


def mcp(client, method, conversation=None, **params):
    named = {"Alcove-Workspace": client.workspace, "Authorization": f"Bearer {client.key}"}
    if conversation:
        named["Alcove-Conversation"] = conversation
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return send(client.daemon, "POST", "/mcp", json.dumps(message), client.headers | named).json


class Envd:
    """The files of a sandbox: a new one, or the one that `access` is the reply for."""

    def __init__(self, client, access=None):
        access = access or call(client, "POST", "/sandboxes", {"timeout": 3600}).json
        self.daemon = client.daemon
        self.id, self.token = access["sandboxID"], access["envdAccessToken"]
        self.conversation = Conversation(client, self.id)
        self.headers = {"E2b-Sandbox-Id": self.id, "X-Access-Token": self.token}

    def read(self, path):
        query = urllib.parse.urlencode({"path": path})
        return send(self.daemon, "GET", f"/files?{query}", None, self.headers)

    def write(self, path, data, user="user"):
        query = urllib.parse.urlencode({"path": path, "username": user})
        headers = self.headers | {"Content-Type": "application/octet-stream"}
        return send(self.daemon, "POST", f"/files?{query}", data, headers)

    def ask(self, method, **body):
        path = f"/filesystem.Filesystem/{method}"
        return send(self.daemon, "POST", path, json.dumps(body), self.headers)

    def signed(self, path, operation="read"):
        digest = hashlib.sha256(f"{path}:{operation}::{self.token}".encode()).digest()
        signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
        return "/files?" + urllib.parse.urlencode({"path": path, "signature": signature})
