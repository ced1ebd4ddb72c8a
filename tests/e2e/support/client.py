"""A keep-alive HTTP client that checks every reply against the OpenAPI document."""

import contextlib
import copy
import dataclasses
import functools
import http.client
import json
import select
import typing
import urllib.parse

TIMEOUT_S = 180
_NO_BODY = object()


def quote(text):
    """Percent-encodes one segment of a path, or an id in a header."""
    return urllib.parse.quote(text, safe="")


class Event(typing.NamedTuple):
    name: str
    data: typing.Any


@dataclasses.dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage = dataclasses.field(repr=False)
    body: bytes

    @property
    def media_type(self):
        return self.headers.get("Content-Type", "").split(";")[0]

    @functools.cached_property
    def json(self):
        return json.loads(self.body)

    def __getitem__(self, name):
        return self.json[name]


def _read_events(response):
    name = "message"
    for line in response:
        if line.startswith(b"event: "):
            name = line[len("event: ") :].strip().decode()
        elif line.startswith(b"data: "):
            yield Event(name, json.loads(line[len("data: ") :]))


class Client:
    """
    A path that doesn't start with "/" is relative to `base`, which is usually a workspace.
    A call must succeed unless `expect` gives its status, its problem's code, or ... for anything.
    Threads may share a client.
    """

    def __init__(self, daemon, key=None):
        self.daemon = daemon
        self.key = key
        self.base = ""
        self.workspace = None
        self.headers = {}

    def at(self, path):
        """The same client, with another base."""
        other = copy.copy(self)
        other.base = self.resolve(path)
        return other

    def within(self, workspace):
        other = self.at(f"/v1/workspaces/{quote(workspace)}")
        other.workspace = workspace
        return other

    def using(self, key):
        other = copy.copy(self)
        other.key = key
        return other

    def acting(self, user=None, channel=None, turn=None):
        """The same client, with Alcove-User, Alcove-Channel or Alcove-Turn."""
        named = {"Alcove-User": user, "Alcove-Channel": channel, "Alcove-Turn": turn}
        other = copy.copy(self)
        other.headers = self.headers | {k: quote(v) for k, v in named.items() if v is not None}
        return other

    def as_role(self, role, user=None):
        """The same client, with a new key of this role for its workspace."""
        wanted = {"role": role, "user": user}
        if role != "system_admin":
            wanted["workspace"] = self.workspace
        return self.using(self.daemon.admin.post("/v1/keys", wanted)["key"])

    def resolve(self, path):
        if path.startswith("/"):
            return path
        return f"{self.base}/{path}" if path else self.base

    def _connect(self):
        with contextlib.suppress(IndexError):
            while True:
                connection = self.daemon.idle_connections.pop()
                poll = select.poll()
                poll.register(connection.sock, select.POLLIN)
                if not poll.poll(0):
                    return connection
                connection.close()
        return self.daemon.http_connection(TIMEOUT_S)

    def _send(self, connection, method, path, body, data=None, query=None, headers=None):
        headers = self.headers | (headers or {})
        if self.key:
            headers.setdefault("Authorization", f"Bearer {self.key}")
        if query:
            path += "?" + urllib.parse.urlencode(query)
        if body is not _NO_BODY:
            data = json.dumps(body).encode()
        connection.request(method, path, data, headers)

    def request(self, method, path="", body=_NO_BODY, *, expect=None, **options):
        """`body` is sent as JSON. Options: `data` (bytes or chunks), `query`, `headers`."""
        path = self.resolve(path)
        connection = self._connect()
        try:
            self._send(connection, method, path, body, **options)
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read())
        except BaseException:
            connection.close()
            raise
        if connection.sock:
            self.daemon.idle_connections.append(connection)
        self.daemon.contract.check(method, path, reply)
        if expect is None:
            assert reply.status < 300, f"{method} {path}: {reply}"
        elif isinstance(expect, str):
            assert reply.status >= 400 and reply["code"] == expect, f"{method} {path}: {reply}"
        elif expect is not ...:
            assert reply.status == expect, f"{method} {path}: {reply}"
        return reply

    get = functools.partialmethod(request, "GET")
    head = functools.partialmethod(request, "HEAD")
    put = functools.partialmethod(request, "PUT")
    patch = functools.partialmethod(request, "PATCH")
    post = functools.partialmethod(request, "POST")
    delete = functools.partialmethod(request, "DELETE")

    def items(self, path, **query):
        """Every item of a list, over all its pages."""
        found = []
        while True:
            page = self.get(path, query=query)
            found += page["items"]
            if page["next_cursor"] is None:
                return found
            query["cursor"] = page["next_cursor"]

    @contextlib.contextmanager
    def events(self, method, path, body=_NO_BODY, *, headers=None, **options):
        """Gives an iterator of server-sent events. Leaving the block closes the connection."""
        path = self.resolve(path)
        headers = {"Accept": "text/event-stream"} | (headers or {})
        with contextlib.closing(self._connect()) as connection:
            self._send(connection, method, path, body, headers=headers, **options)
            with connection.getresponse() as response:
                reply = Reply(response.status, response.headers, b"")
                assert reply.media_type == "text/event-stream", response.read()
                self.daemon.contract.check(method, path, reply)
                yield _read_events(response)

    @contextlib.contextmanager
    def begin(self, method, path, headers, data):
        """Sends a request, or the start of one, and hangs up at the end of the block."""
        with contextlib.closing(self._connect()) as connection:
            self._send(connection, method, self.resolve(path), _NO_BODY, data, headers=headers)
            yield connection
