"""Today's OpenAPI document promises all that a release's did."""

import json
import math

import pytest
from support import run_alcove

UPPER_BOUNDS = "maximum", "maxLength", "maxItems", "maxProperties"
LOWER_BOUNDS = "minimum", "minLength", "minItems"
ANY_TYPE = {"null", "boolean", "integer", "number", "string", "array", "object"}


def resolved(node, document):
    """With each $ref replaced by what it names, and each nullable object as one schema."""
    if isinstance(node, list):
        return [resolved(item, document) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        *_, group, name = node["$ref"].split("/")
        node = document["components"][group][name] | node
    node = {name: resolved(value, document) for name, value in node.items() if name != "$ref"}
    for choice in node.pop("anyOf", []):
        node = choice | node | {"type": [*types(choice), *node.get("type", [])]}
    return node


def operations(document):
    return {
        f"{method.upper()} {path}": resolved(operation, document)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }


def types(schema):
    named = schema.get("type", ANY_TYPE)
    named = {named} if isinstance(named, str) else set(named)
    return named | {"integer"} if "number" in named else named


def parts(schema):
    inner = {f"[{name}]": schema.get(name) for name in ("items", "additionalProperties")}
    return schema.get("properties", {}) | {k: v for k, v in inner.items() if isinstance(v, dict)}


def narrowed(old, new):
    """How a request's schema refuses, or reads otherwise, what it took before."""
    for name in set(new.get("required", [])) - set(old.get("required", [])):
        yield f"{name} is newly required"
    for name in types(old) - types(new):
        yield f"takes no {name}"
    if "enum" in new and not set(old.get("enum", [...])) <= set(new["enum"]):
        yield "has fewer choices"
    yield from (
        f"has a lower {b}" for b in UPPER_BOUNDS if new.get(b, math.inf) < old.get(b, math.inf)
    )
    yield from (f"has a higher {b}" for b in LOWER_BOUNDS if new.get(b, 0) > old.get(b, 0))
    if "default" in old and new.get("default") != old["default"]:
        yield "has another default"


def loosened(old, new):
    """How a reply's schema promises less than it did."""
    for name in set(old.get("required", [])) - set(new.get("required", [])):
        yield f"{name} may be absent"
    for name in types(new) - types(old):
        yield f"may be {name}"


def breaks(rule, old, new, where):
    if new is None:
        yield f"{where} is gone"
        return
    yield from (f"{where}: {found}" for found in rule(old, new))
    for name, part in parts(old).items():
        yield from breaks(rule, part, parts(new).get(name), f"{where} > {name}")


def object_of(properties, required=()):
    return {"properties": properties, "required": required}


def content_of(message):
    return object_of({k: v.get("schema", {}) for k, v in message.get("content", {}).items()})


def request_of(operation):
    """Its roles, parameters and body as one schema."""
    given = {f"{each['in']} {each['name']}": each for each in operation["parameters"]}
    if "requestBody" in operation:
        body = operation["requestBody"]
        given["body"] = body | {"schema": content_of(body)}
    roles = {f"role {role}": {} for role in operation.get("x-roles", [])}
    return object_of(
        {name: each["schema"] for name, each in given.items()} | roles,
        [name for name, each in given.items() if each.get("required")],
    )


def replies_of(operation):
    return object_of({status: content_of(each) for status, each in operation["responses"].items()})


@pytest.mark.parametrize(
    "side, rule", [(request_of, narrowed), (replies_of, loosened)], ids=["requests", "replies"]
)
def test_every_released_operation_keeps_its(release, side, rule):
    today = json.loads(run_alcove("openapi", check=True).stdout)
    old, new = (
        object_of({name: side(operation) for name, operation in operations(document).items()})
        for document in (release.openapi, today)
    )
    assert old["properties"]
    assert not (found := list(breaks(rule, old, new, release.commit))), "\n".join(found)
