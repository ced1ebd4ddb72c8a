"""Values that a schema of the OpenAPI document forbids."""

import json
import re
import typing

# json.dumps can't write these, so encode() puts them in afterwards.
VERBATIM = {
    "<not UTF-8>": b'"a\xff\xc0\xafb"',
    "<half a pair>": b'"\\ud800"',
    "<2^64>": b"18446744073709551616",
    "<1e999>": b"1e999",
    "<deep>": b'{"a":[' * 2000 + b"]}" * 2000,
}
OF_TYPE = {
    "string": "a",
    "integer": 1,
    "number": 1.5,
    "boolean": True,
    "array": [1],
    "object": {"a": 1},
}
LONGEST_HEAD = 60_000  # test_http.py has what lies past it
NUL = "NUL"
UNREADABLE = {"invalid_json"}
MALFORMED = {"malformed_request"}
INVALID = {"invalid_field"}
OVERSIZED = {"invalid_field", "too_large"}


class Fault(typing.NamedTuple):
    what: str
    value: typing.Any
    codes: set = INVALID  # with invalid_field, the refusal must name `field`
    field: str = ""


def encode(value):
    text = json.dumps(value).encode()
    return re.sub(b'"(<[^>]*>)"', lambda mark: VERBATIM[mark[1].decode()], text)


def resolve(document, node):
    """Follows references, and leaves out the null that stands for a default."""
    node = node.get("anyOf", [node])[0]
    if "$ref" in node:
        _, components, section, name = node["$ref"].split("/")
        node = document[components][section][name]
    if isinstance(node.get("type"), list):
        node = node | {"type": node["type"][0]}
    return node


def example(document, schema):
    """The least that the schema takes."""
    schema = resolve(document, schema)
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        members = schema.get("properties")
        return {name: example(document, members[name]) for name in schema.get("required", [])}
    if schema.get("type") == "array":
        return [example(document, schema["items"])] * schema.get("minItems", 0)
    return schema.get("minimum", OF_TYPE[schema.get("type", "string")])


def _past_bounds(document, schema):
    if "enum" in schema or "format" in schema:
        yield Fault("no such value", "other")
        yield Fault("huge", "a" * 20_000)
    if "maxLength" in schema:
        yield Fault("too long", "a" * (schema["maxLength"] + 1), OVERSIZED)
    if schema.get("minLength"):
        yield Fault("too short", "a" * (schema["minLength"] - 1))
    if "minimum" in schema:
        yield Fault("too small", schema["minimum"] - 1)
    if "maximum" in schema:
        yield Fault("too large", schema["maximum"] + 2)  # 2^53 + 1 is no double
        yield Fault("huge", 1e300)
    if "maxItems" in schema:
        yield Fault("too many", [example(document, schema["items"])] * (schema["maxItems"] + 1))
    if schema.get("minItems"):
        yield Fault("empty", [])
    if "maxProperties" in schema:
        member = example(document, schema["additionalProperties"])
        yield Fault("too many", {f"A{n}": member for n in range(schema["maxProperties"] + 1)})


def _within(name, faults, wrap):
    for fault in faults:
        field = f"{name}.{fault.field}".rstrip(".")
        yield fault._replace(value=wrap(fault.value), field=field)


def _of_members(document, schema, valid):
    def first(name):
        """Members are checked in their order, so a fault that comes first is the one named."""
        return lambda value: {name: value} | {k: v for k, v in valid.items() if k != name}

    if "additionalProperties" in schema:
        yield from _within("A", in_json(document, schema["additionalProperties"]), first("A"))
    if "properties" in schema and not schema.get("x-open"):
        yield Fault("unknown", first("surplus")(1), field="surplus")
    for name, member in schema.get("properties", {}).items():
        yield from _within(name, in_json(document, member, valid.get(name)), first(name))
    for name in schema.get("required", []):
        yield Fault("missing", {k: v for k, v in valid.items() if k != name}, field=name)
        yield Fault("null", first(name)(None), field=name)
    yield Fault("NUL in a name", first("a\0b")(1), UNREADABLE)
    yield Fault("bad UTF-8 in a name", first("<not UTF-8>")(1), UNREADABLE)


def in_json(document, schema, valid=None):
    """Each is `valid`, or an example, with one fault at any depth."""
    schema = resolve(document, schema)
    kind = schema.get("type")
    for other, value in OF_TYPE.items():
        if kind and other != kind and (kind, other) != ("number", "integer"):
            yield Fault(f"a wrong type ({other})", value)
    yield from _past_bounds(document, schema)
    yield Fault("deep", "<deep>", UNREADABLE | {"too_large"})
    if kind in ("string", None):
        yield Fault("bad UTF-8", "<not UTF-8>", UNREADABLE)
        yield Fault("half a pair", "<half a pair>", UNREADABLE)
    if kind == "string":
        yield Fault(NUL, f"{valid or example(document, schema)}\0b")
    if kind in ("integer", "number"):
        yield Fault("past 64 bits", "<2^64>", UNREADABLE)
        yield Fault("past a double", "<1e999>", UNREADABLE)
    if kind == "array":
        yield from _within("0", in_json(document, schema["items"]), lambda value: [value])
    if kind == "object":
        yield from _of_members(document, schema, valid or example(document, schema))


def in_text(document, schema, valid, encoded):
    """For a parameter, as bytes. `encoded` says whether it is percent-decoded."""
    schema = resolve(document, schema)
    yield Fault("bad UTF-8", valid + b"\xff")
    yield Fault("a raw NUL", valid + b"\0b", MALFORMED)
    if encoded:
        yield Fault(NUL, valid + b"%00b")
        yield Fault("encoded bad UTF-8", valid + b"%C0%AF")
        yield Fault("half an escape", valid + b"%4")
    if schema["type"] != "string":
        yield Fault("a wrong type", b"other")
        yield Fault("deep", b"[" * 2000)
        yield Fault("past 64 bits", VERBATIM["<2^64>"])
    if schema["type"] == "integer":
        yield Fault("a fraction", b"1.5")
    for fault in _past_bounds(document, schema):
        text = str(fault.value).replace("+", "").encode()
        if not isinstance(fault.value, list) and 0 < len(text) < LONGEST_HEAD:
            yield fault._replace(value=text)
