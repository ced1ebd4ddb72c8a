"""
Every route gets every fault that its description allows for, one at a time, in a call that is
otherwise valid. That call is sent last, and must succeed. A new route needs nothing here, unless it
names a new kind of resource (support/bad_input/resources.py) or takes more than its schema requires
(`VALID`).
"""

import contextlib
import functools
import http.client
import json
import re
import shutil
import subprocess

import pytest
from support import BINARY, Daemon, run_alcove
from support.bad_input import faults, raw_http
from support.bad_input.faults import Fault
from support.bad_input.raw_http import Call, RawClient
from support.bad_input.resources import VALUE, Resources

W = "/v1/workspaces/{workspace}"
C = W + "/conversations/{conversation}"
MCP, TOOL = "POST /mcp", "POST C/tools/{tool}"
RAW = "application/octet-stream"
TEXT = {"type": "string", "maxLength": 4096}
HANDSHAKE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


def operations_of(document):
    return {
        f"{method.upper()} {path.replace(C, 'C').replace(W, 'W')}": (path, operation)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }


NATIVE = json.loads(run_alcove("openapi", check=True).stdout)
FOREIGN = json.loads(subprocess.check_output([BINARY.with_name("dialect-routes")]))


class E2bResources(Resources):
    """What E2B's routes name."""

    def __init__(self, raw_client):
        super().__init__(raw_client.daemon)
        self.raw_client = raw_client

    @property
    def credentials(self):
        return {"X-API-Key": self.home.key, "Alcove-Workspace": self.workspace}

    @property
    def tokens(self):
        return {"E2b-Sandbox-Id": self.sandbox, "X-Access-Token": self.access["envdAccessToken"]}

    def post(self, path, body, headers):
        reply = self.raw_client.send(
            Call("POST", path, {}, {}, headers).carrying(faults.encode(body))
        )
        assert reply.status < 300, reply
        return reply

    @functools.cached_property
    def access(self):
        return self.post("/sandboxes", {"templateID": self.config}, self.credentials)

    @property
    def sandbox(self):
        return self.access["sandboxID"]

    @property
    def alias(self):
        return self.config

    @property
    def snapshot(self):
        return self.post(f"/sandboxes/{self.sandbox}/snapshots", {}, self.credentials)["snapshotID"]

    @property
    def context(self):
        return self.post("/contexts", {"language": "javascript"}, self.tokens)["id"]

    @property
    def watcher(self):
        return self.post("/filesystem.Filesystem/CreateWatcher", {}, self.tokens).json

    def folder(self):
        self.post("/filesystem.Filesystem/MakeDir", {"path": "a"}, self.tokens)
        return "a"

    def process(self, **more):
        headers = self.tokens | {"Content-Type": raw_http.CONNECT_STREAM}
        wish = {"process": {"cmd": "cat"}, "stdin": True} | more
        return {"process": self.post("/process.Process/Start", wish, headers)["event"]["start"]}


PTY = {"pty": {"size": {"cols": 80, "rows": 24}}}

# What a valid call has beyond the least that its schema takes: `body`, `path`, `query`, `header`.
VALID = {
    "POST /v1/session": lambda t: {"body": {"key": t.home.key}, "header": {"Alcove-Page": "1"}},
    "DELETE /v1/session": lambda t: {"header": {"Alcove-Page": "1"}},
    "POST W/sign-in-links": lambda t: {"body": {"user": t.user}},
    "PUT W/installer-models/{installer_model}": lambda t: {
        "body": {"endpoint": "https://model.test/v1"}
    },
    "POST W/skills": lambda t: {"body": {"name": "s", "description": "a", "instructions": "a"}},
    "POST W/skills/{skill}/installations": lambda t: {"body": {"configs": [t.config]}},
    "DELETE W/skills/{skill}": lambda t: {"path": {"skill": t.uninstalled_skill}},
    "POST W/runs": lambda t: {"body": {"command": "true"}},
    "POST C/runs": lambda t: {"body": {"command": "true"}},
    "POST C/runs/{run}/approval": lambda t: {
        "path": {"run": t.held_run},
        "header": {"Alcove-User": t.user},
    },
    "POST C/attachments": lambda t: {"body": {"url": f"{t.daemon.url}/healthz"}},
    "POST C/links": lambda t: {"body": {"path": t.path}},
    "POST C/snapshots": lambda t: {"body": {"name": t.run}},
    "POST C/fork": lambda t: {"body": {"conversation": t.run}},
    "GET /v1/terminals/{ticket}": lambda t: {"header": HANDSHAKE},
    "GET /v1/desktops/{ticket}": lambda t: {"header": HANDSHAKE},
    "PUT W/configs/{config}/skills/{skill}/secrets/{secret}": lambda t: {"body": VALUE},
    "PUT C/accounts/{account}": lambda t: {"body": VALUE | {"hosts": ["git.test"]}},
    "POST /sandboxes/{sandbox}/timeout": lambda t: {"body": {"timeout": 60}},
    "POST /process.Process/Start": lambda t: {"body": {"process": {"cmd": "true"}}},
    "POST /process.Process/Connect": lambda t: {"body": t.process()},
    "POST /process.Process/StreamInput": lambda t: {"body": {"start": t.process()}},
    "POST /process.Process/SendInput": lambda t: {"body": t.process() | {"input": {"stdin": ""}}},
    "POST /process.Process/CloseStdin": lambda t: {"body": t.process()},
    "POST /process.Process/Update": lambda t: {"body": t.process(**PTY) | PTY},
    "POST /process.Process/SendSignal": lambda t: {"body": t.process()},
    "POST /filesystem.Filesystem/MakeDir": lambda t: {"body": {"path": "b"}},
    "POST /filesystem.Filesystem/Move": lambda t: {
        "body": {"source": t.folder(), "destination": "b"}
    },
    "POST /filesystem.Filesystem/Remove": lambda t: {"body": {"path": t.folder()}},
    "POST /filesystem.Filesystem/GetWatcherEvents": lambda t: {"body": t.watcher},
    "POST /filesystem.Filesystem/RemoveWatcher": lambda t: {"body": t.watcher},
    "GET /files": lambda t: {"query": {"path": "/etc/passwd"}},
    "POST /files": lambda t: {"query": {"path": "b"}},
    "POST /execute": lambda t: {"body": {"code": "1", "language": "javascript"}},
}
ARGUMENTS = {
    "run_python": lambda t: {"code": "1"},
    "run_node": lambda t: {"code": "1"},
    "run_shell": lambda t: {"command": "true"},
    "run_skill_script": lambda t: {"skill": t.skill, "script": "say"},
    "load_skill": lambda t: {"name": t.skill},
    "edit_file": lambda t: {"old_text": "text"},
    "view_image": lambda t: {"path": t.picture},
    "pull_link": lambda t: {"url": f"{t.daemon.url}/healthz"},
}
# A valid call of these gets past validation, but then needs another host or template.
UNSERVED = {
    "POST C/attachments": "is not allowed",
    "pull_link": "is not allowed",
    "POST C/desktop": "alcove template build",
    "GET C/desktop/screenshot": "alcove template build",
    "GET /v1/desktops/{ticket}": "ticket",
}
# These are no faults: standard input is any text, or any JSON.
HARMLESS = re.compile(r"stdin: NUL|input: a wrong type.*")
# Nor are these, in a tool's arguments: tools/test_loose_arguments.py has what they mean.
LOOSE = re.compile(
    HARMLESS.pattern
    + r"|surplus: unknown|\w+: a wrong type \(integer\)|(args)?: a wrong type \(string\)"
    r"|args: a wrong type \(number\)|args.0: a wrong type.*|content: a wrong type \(object\)"
)
# Routes with a code of their own for a missing header, and for a body that is no JSON object.
OWN_CODES = {"POST /v1/session": {"cross_site_request"}, "POST W/skills": {"invalid_archive"}}


@pytest.fixture(scope="module")
def raw_client(tmp_path_factory):
    """Its daemon is its own, since valid calls change the company's settings."""
    daemon = Daemon(tmp_path_factory.mktemp("probed"))
    try:
        with contextlib.closing(RawClient(daemon.start())) as made:
            yield made
    finally:
        daemon.stop()
        shutil.rmtree(daemon.state_dir, ignore_errors=True)


@pytest.fixture(scope="module")
def shared_resources(raw_client):
    """Resources for the calls that change nothing."""
    return Resources(raw_client.daemon)


@pytest.fixture
def resources(raw_client):
    with contextlib.closing(Resources(raw_client.daemon)) as made:
        yield made


@pytest.fixture
def e2b_resources(raw_client):
    with contextlib.closing(E2bResources(raw_client)) as made:
        yield made


class RefusalCheck:
    """Gathers all that is wrong with the refusals of one valid call's variations."""

    def __init__(self, raw_client, read, document=None, codes=()):
        self.raw_client, self.read, self.document, self.codes = raw_client, read, document, codes
        self.complaints = []

    def refuses(self, call, fault):
        if fault.codes == faults.MALFORMED and raw_http.library_is_strict():
            # It hangs up on a NUL in the first line.
            with contextlib.suppress(http.client.RemoteDisconnected):
                assert self.raw_client.send(call).status == 400
            return
        reply = self.raw_client.send(call)
        # A faulty head or path is refused before it has a route, and so a dialect.
        early = fault.codes == faults.MALFORMED or fault.field in call.path
        try:
            assert reply.status < 500
            is_native = early and reply.media_type == "application/problem+json"
            self._judge(raw_http.native(reply) if is_native else self.read(reply), fault)
        except (AssertionError, KeyError, ValueError):
            self.complaints.append(
                f"{fault.field}: {fault.what}: {reply.status} {reply.body[:250]}"
            )

    def _judge(self, refusal, fault):
        assert refusal and refusal.detail
        assert refusal.code in {None, *fault.codes, *self.codes}
        if refusal.code == "invalid_field" or fault.codes == faults.INVALID:
            assert fault.field in refusal.detail
        if refusal.code == "invalid_field":
            assert refusal.field in (None, fault.field)

    def vary_parameters(self, call, parameters):
        for parameter in (faults.resolve(self.document, given) for given in parameters):
            place, name = parameter["in"], parameter["name"]
            valid = getattr(call, place).get(name, "a").encode()
            encoded = place != "header" or "percent-encoded" in parameter["description"]
            for fault in faults.in_text(self.document, parameter["schema"], valid, encoded):
                self.refuses(call.having(place, name, fault.value), fault._replace(field=name))
            if parameter.get("required") and place != "path":
                self.refuses(call.having(place, name, None), Fault("missing", None, field=name))
        self.refuses(call.having("query", "surplus", "1"), Fault("unknown", 1, field="surplus"))

    def vary_body(self, call, schema, given, wrap=lambda value: value, harmless=HARMLESS):
        """Gives the call with its valid body. `wrap` puts a value in its place in the body."""
        valid = faults.example(self.document, schema) | given
        for fault in faults.in_json(self.document, schema, valid):
            if not harmless.fullmatch(f"{fault.field}: {fault.what}"):
                self.refuses(call.carrying(faults.encode(wrap(fault.value))), fault)
        return call.carrying(faults.encode(wrap(valid)))

    def conclude(self, call, unserved=None):
        reply = self.raw_client.send(call)
        self.raw_client.daemon.check_alive()
        if self.complaints:
            pytest.fail("\n".join(self.complaints), pytrace=False)
        refusal = self.read(reply)
        assert reply.status < 500 and (
            unserved in refusal.detail if unserved else not refusal
        ), reply


def probe(refusal_check, resources, route, header, more_parameters=()):
    template, operation = operations_of(refusal_check.document)[route]
    valid = VALID.get(route, lambda _: {})(resources)
    given = valid.get("path", {})
    path = {n: given.get(n) or getattr(resources, n) for n in re.findall(r"\{(\w+)\}", template)}
    header = {"Content-Type": "application/json"} | header | valid.get("header", {})
    call = Call(route.split()[0], template, path, valid.get("query", {}), header)
    content = operation.get("requestBody", {}).get("content", {})
    if "application/json" in content:
        call = refusal_check.vary_body(
            call, content["application/json"]["schema"], valid.get("body", {})
        )
    elif not content:
        refusal_check.vary_body(call, {"type": "object", "properties": {}}, {})
    refusal_check.vary_parameters(call, [*operation["parameters"], *more_parameters])
    # E2B's streams and uploads are judged as their bytes arrive.
    if refusal_check.document is NATIVE or RAW not in content:
        huge = call.having("header", "Content-Length", str(1 << 50)).carrying(b"")
        refusal_check.refuses(huge, Fault("a huge body", None, {"too_large"}))
    refusal_check.conclude(call, UNSERVED.get(route))


def bearer(raw_client):
    return {"Authorization": f"Bearer {raw_client.daemon.admin.key}"}


def id_header(name):
    schema = {"type": "string", "maxLength": 256}
    return {"name": name, "in": "header", "description": "percent-encoded", "schema": schema}


def test_the_document_is_the_one_that_is_served(raw_client):
    assert raw_client.daemon.admin.get("/openapi.json").json == NATIVE
    assert VALID.keys() <= (operations_of(NATIVE) | operations_of(FOREIGN)).keys()


@pytest.mark.parametrize("route", operations_of(NATIVE))
def test_a_route_refuses_each_fault_by_name(raw_client, shared_resources, resources, route):
    read = raw_http.tool if route == TOOL else raw_http.native
    refusal_check = RefusalCheck(raw_client, read, NATIVE, OWN_CODES.get(route, ()))
    probe(
        refusal_check,
        shared_resources if route.startswith("GET") else resources,
        route,
        bearer(raw_client),
    )


@pytest.mark.parametrize("route", [r for r in operations_of(FOREIGN) if r != MCP])
def test_a_route_of_e2b_does_so_in_its_dialect(raw_client, e2b_resources, route):
    template, operation = operations_of(FOREIGN)[route]
    if "not supported" in operation.get("summary", ""):
        call = Call(route.split()[0], template, {"rest": "a"}, {"a": "%00"}, {}, b"[\xff")
        assert raw_http.e2b(raw_client.send(call)).code == "not_supported"
        return
    by_key, is_connect = "x-roles" in operation, re.match(r"/\w+\.\w+/", template)
    header = e2b_resources.credentials if by_key else e2b_resources.tokens
    if is_connect and RAW in operation.get("requestBody", {}).get("content", {}):
        header["Content-Type"] = raw_http.CONNECT_STREAM
    refusal_check = RefusalCheck(
        raw_client, raw_http.connect if is_connect else raw_http.e2b, FOREIGN
    )
    named = id_header("Alcove-Workspace" if by_key else "E2b-Sandbox-Id")
    probe(refusal_check, e2b_resources, route, header, [named])


def test_input_for_a_process_is_strict_base64(raw_client, e2b_resources):
    refusal_check, process = RefusalCheck(raw_client, raw_http.connect), e2b_resources.process()

    def sending(text):
        call = Call("POST", "/process.Process/SendInput", {}, {}, e2b_resources.tokens)
        return call.carrying(faults.encode(process | {"input": {"stdin": text}}))

    for text in ("YWJ==A==", "YWI", "YW I"):
        refusal_check.refuses(sending(text), Fault(text, text, field="base64"))
    refusal_check.conclude(sending("YWI="))


def open_object(*required, **members):
    """MCP allows members that it doesn't know."""
    return {"type": "object", "properties": members, "required": required, "x-open": True}


def mcp_call(raw_client, resources):
    named = {"Alcove-Workspace": resources.workspace, "Alcove-Conversation": resources.conversation}
    return Call("POST", "/mcp", {}, {}, bearer(raw_client) | named)


def message(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def test_mcp_refuses_a_faulty_message(raw_client, resources):
    refusal_check = RefusalCheck(raw_client, raw_http.mcp, FOREIGN, {"invalid_request"})
    call = mcp_call(raw_client, resources)
    headers = [id_header("Alcove-Workspace"), id_header("Alcove-Conversation")]
    version = {"type": "string", "enum": ["2.0"]}
    envelope = open_object("jsonrpc", "method", jsonrpc=version, method=TEXT, params=open_object())
    call = refusal_check.vary_body(call, envelope, message("tools/list", {}))
    for wrong in (None, 1.5, True, [], {}):
        faulty = call.carrying(faults.encode(message("ping", {}) | {"id": wrong}))
        refusal_check.refuses(faulty, Fault("a wrong type", wrong, field="id"))
    refusal_check.vary_parameters(call, operations_of(FOREIGN)[MCP][1]["parameters"] + headers)
    refusal_check.conclude(call)


def test_mcp_refuses_faulty_parameters(raw_client, resources):
    uri = {"type": "string", "maxLength": 16384}
    for method, schema, valid in [
        ("initialize", open_object(protocolVersion=TEXT), {}),
        ("resources/list", open_object(cursor=TEXT), {}),
        ("resources/read", open_object("uri", uri=uri), {"uri": f"a/{resources.artifact}"}),
        (
            "tools/call",
            open_object("name", name=TEXT, arguments=open_object()),
            {"name": resources.tool},
        ),
    ]:
        refusal_check = RefusalCheck(raw_client, raw_http.mcp, codes={"invalid_request"})
        wrap = functools.partial(message, method)
        refusal_check.conclude(
            refusal_check.vary_body(mcp_call(raw_client, resources), schema, valid, wrap)
        )


@pytest.mark.parametrize("by_mcp", [False, True], ids=["route", "mcp"])
def test_every_tool_refuses_faulty_arguments(raw_client, resources, by_mcp):
    assert resources.skill
    tools = resources.chat.get("tools", query={"format": "anthropic"})["items"]
    assert ARGUMENTS.keys() <= {tool["name"] for tool in tools}
    for name, schema in ((tool["name"], tool["input_schema"]) for tool in tools):
        resources.chat.put("files/a", data=b"text")
        valid = ARGUMENTS.get(name, lambda _: {})(resources)
        refusal_check = RefusalCheck(raw_client, raw_http.mcp if by_mcp else raw_http.tool)
        call = Call("POST", f"{resources.chat.base}/tools/{name}", {}, {}, bearer(raw_client))

        def wrap(arguments, name=name):
            return (
                message("tools/call", {"name": name, "arguments": arguments})
                if by_mcp
                else arguments
            )

        call = refusal_check.vary_body(
            mcp_call(raw_client, resources) if by_mcp else call, schema, valid, wrap, LOOSE
        )
        refusal_check.conclude(call, UNSERVED.get(name))
