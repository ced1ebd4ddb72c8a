"""Reading all that a release shows through its API, and comparing that with today's replies."""

import csv
import io
import json
import re

from support import Reply, quote

# The GET routes that are not read here.
LEFT_OUT = {
    r"/(healthz|readyz|openapi.json|metrics|ui/.*|v1/status)?": "not stored",
    r".*/(capacity|instances|tools|dry-run)": "worked out from the rest",
    r".*/usage": "it grows as the daemon ends its runs; see kinds/settings.py",
    r".*/(contexts|terminal|ports|screenshot|\{ticket\})": "gone when the daemon ends",
    r".*\{conversation\}/files/.*": "it would wake the sandbox; see kinds/disks.py",
    r"/v1/(session|links/.*)": "called with no key; see kinds/",
}
# The ids that no route lists. The kinds use these.
UNLISTED = {"user": ["ann", "bob"], "turn": ["first", "second"]}
# By a field and its value in the release: the fields that the daemon's end changes.
_MEASURES = "cpu_ms memory_bytes processes disk_bytes stored_bytes"
_OUTPUT = "stdout stderr stdout_truncated stderr_truncated"
CHANGED_BY_THE_END = {
    ("state", "running"): f"state used_at expires_at {_MEASURES}",
    ("state", "paused"): f"state {_MEASURES}",
    ("status", "running"): f"status signal duration_ms peak_memory_bytes notices ports {_OUTPUT}",
    ("status", "awaiting_approval"): "status duration_ms notices approval",
    ("outcome", "running"): "outcome duration_ms artifacts",
}


def read(server, path):
    """A reply as JSON, a list of records or bytes; a refusal as it came."""
    reply = server.call("GET", path, {"Authorization": f"Bearer {server.admin.key}"})
    if reply.status != 200:
        return reply
    if path.endswith("format=csv"):
        return list(csv.DictReader(io.StringIO(reply.body.decode("utf-8-sig"))))
    if path.endswith("format=jsonl"):
        return [json.loads(line) for line in reply.body.splitlines()]
    if "Content-Disposition" in reply.headers:
        named = {name: reply.headers[name] for name in ("Content-Type", "Content-Disposition")}
        return named | {"bytes": reply.body}
    if cursor := reply.json.get("next_cursor"):
        return reply["items"] + read(server, f"{path.split('?')[0]}?cursor={quote(cursor)}")
    return reply["items"] if "next_cursor" in reply.json else reply.json


def read_everything(server):
    """For each GET route of the release: its replies by their paths."""
    found = {}

    def cached(path):
        if path not in found:
            reply = read(server, path)
            refused = isinstance(reply, Reply)
            assert not refused or reply.status < 500, f"{path}: {reply}"
            found[path] = None if refused else reply
        return found[path]

    def paths(route):
        if not (parameter := re.search(r"/\{(\w+)\}", route)):
            exported = route.endswith("/export")
            return [f"{route}?format=csv", f"{route}?format=jsonl"] if exported else [route]
        before, after = route[: parameter.start()], route[parameter.end() :]
        ids = UNLISTED.get(parameter[1]) or [
            next(item[name] for name in ("id", "skill", "name", "path") if item.get(name))
            for item in cached(re.sub(r"/users/[^/]+/configs$", "/configs", before)) or []
        ]
        return [path for id in ids for path in paths(f"{before}/{quote(id)}{after}")]

    return {
        route: {path: cached(path) for path in paths(route) if cached(path) is not None}
        for route, operations in server.release.openapi["paths"].items()
        if "get" in operations and not any(re.fullmatch(other, route) for other in LEFT_OUT)
    }


def differences(old, new, where=""):
    """What `new` lacks of `old`. An object may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        changed = " ".join(
            names for (name, value), names in CHANGED_BY_THE_END.items() if old.get(name) == value
        )
        return [
            difference
            for name in old
            if name not in changed.split()
            for difference in differences(old[name], new.get(name, ...), f"{where} {name}")
        ]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new))
        return [found for at, pair in pairs for found in differences(*pair, f"{where}[{at}]")]
    return [] if old == new else [f"{where}: was {old!r:.200}, is {new!r:.200}"]
