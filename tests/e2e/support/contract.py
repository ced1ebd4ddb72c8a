"""Checks replies against the daemon's OpenAPI document."""

import re

import jsonschema


def _closed(node):
    """The document lets replies grow; the tests refuse any member that it doesn't describe."""
    if isinstance(node, list):
        return [_closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _closed(value) for key, value in node.items()}
    if "properties" in copy and isinstance(copy.get("required"), list):
        copy["additionalProperties"] = False
    return copy


def _pattern(template, operations):
    parameters = next(iter(operations.values()))["parameters"]
    in_path = [p for p in parameters if p.get("in") == "path"]
    if in_path and "minLength" not in in_path[-1]["schema"]:
        template = template.rsplit("/", 1)[0] + "(/.*)?"
    return re.compile(re.sub(r"\{\w+\}", "[^/]+", template))


class Contract:
    def __init__(self, document):
        self.document = document
        self._components = _closed(document["components"])
        self._paths = [(_pattern(*item), item[1]) for item in document["paths"].items()]
        self._validators = {}

    def operation(self, method, path):
        method = "get" if method == "HEAD" else method.lower()
        for pattern, operations in self._paths:
            if method in operations and pattern.fullmatch(path.split("?")[0]):
                return operations[method]
        return None

    def validate(self, value, schema):
        """`schema` is a part of the document, or the name of one of its components."""
        key = schema if isinstance(schema, str) else id(schema)
        if key not in self._validators:
            if isinstance(schema, str):
                schema = {"$ref": f"#/components/schemas/{schema}"}
            self._validators[key] = jsonschema.Draft202012Validator(
                {**_closed(schema), "components": self._components}
            )
        self._validators[key].validate(value)

    def check(self, method, path, reply):
        if reply.status >= 400:
            assert reply.media_type == "application/problem+json", reply
            if method != "HEAD":
                # RFC 9457 lets a problem have members of its own.
                known = self._components["schemas"]["Problem"]["properties"]
                self.validate({k: v for k, v in reply.json.items() if k in known}, "Problem")
                assert reply.json["status"] == reply.status
            return
        operation = self.operation(method, path)
        assert operation, f"{method} {path} is not in the OpenAPI document"
        response = operation["responses"].get(str(reply.status))
        assert response, f"{operation['operationId']} does not declare the status {reply.status}"
        content = response.get("content")
        if content is None:
            assert not reply.body
        elif "Content-Disposition" in reply.headers:
            assert {reply.media_type, "*/*", "application/octet-stream"} & set(content), reply
        else:
            assert reply.media_type in content, reply
            if method != "HEAD" and "schema" in content[reply.media_type]:
                self.validate(reply.json, content[reply.media_type]["schema"])
