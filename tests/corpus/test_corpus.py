"""
Programs that models wrote from brief.md alone, each run through the tools of a new conversation.
With ALCOVE_CORPUS_KEEP=FOLDER, what the user and the model received is kept there, to be looked at.
"""

import json
import os
import pathlib
import re
import shlex

import pytest
from support import quote
from support.clients.previews import Preview

HERE = pathlib.Path(__file__).parent
TOOLS = {"python": "run_python", "shell": "run_shell", "node": "run_node"}
UNDELIVERED = "not_delivered"


def read_cases(path):
    for case in re.split(r"^#### case ", path.read_text(), flags=re.MULTILINE)[1:]:
        title, *sections = re.split(r"^#### ", case, flags=re.MULTILINE)
        steps = [re.match(r"(\w+) ?(.*)", section, re.DOTALL).groups() for section in sections]
        yield f"{path.stem}: {title.strip()}", steps


def known_failures():
    lines = (HERE / "known_failures.txt").read_text().splitlines()
    return dict(line.split(" | ") for line in lines if line and not line.startswith("#"))


CASES = dict(case for path in sorted(HERE.glob("programs/*.txt")) for case in read_cases(path))


class Chat:
    """What a model and its user get."""

    def __init__(self, conversation):
        self.conversation, self.out, self.files, self.undelivered = conversation, "", {}, {}

    def call(self, kind, code):
        arguments = {"command" if kind == "shell" else "code": code}
        result = self.conversation.post(f"tools/{TOOLS[kind]}", arguments)
        if result["is_error"]:
            raise AssertionError(result["text"][-1500:])
        self.out += result["text"]
        for item in result["artifacts"]:
            self.files[item["name"]] = self.conversation.get(item["url"]).body
        for notice in result["run"]["notices"]:
            if notice["code"] == UNDELIVERED:
                paths = re.findall(r'"/workspace/(?:[^"\\]|\\.)*"', notice["detail"])
                self.undelivered |= dict.fromkeys(map(json.loads, paths))

    def heed_notices(self):
        """As a model does when it is told that the user has not got a file."""
        if self.undelivered:
            paths = shlex.join(self.undelivered)
            self.call("shell", f'for f in {paths}; do [ ! -e "$f" ] || cp "$f" outputs/; done')

    def page(self, path):
        addresses = re.findall(r"http://\d+-\w+\.[^/\s]+/", self.out)
        assert addresses, f"The model was given no address: {self.out}"
        return Preview(self.conversation.daemon, addresses[-1]).get(path).body.decode()


def run_case(name, conversation, checker, uploads):
    chat, steps = Chat(conversation), CASES[name]
    for kind, text in steps[:-1]:
        if kind == "uploads":
            for upload in map(str.strip, text.split("|")):
                conversation.put(f"attachments/{quote(upload)}", data=uploads[upload])
        else:
            chat.call(kind, text.lstrip("\n"))
    chat.heed_notices()

    for path, content in chat.files.items():
        checker.put(f"files/{conversation.id}/{quote(path)}", data=content)
    if keep := os.environ.get("ALCOVE_CORPUS_KEEP"):
        for path, content in (chat.files | {"told.log": chat.out.encode()}).items():
            pathlib.Path(keep, f"{name} - {path}".replace("/", "_")).write_bytes(content)
    check = steps[-1][1]
    pages = {path: chat.page(path) for path in re.findall(r"""\bpage\(["'](.*?)["']\)""", check)}
    given = {"folder": conversation.id, "out": chat.out, "check": check, "pages": pages}
    run = checker.python((HERE / "check.py").read_text(), input=given)
    checker.sh(["rm", "-rf", conversation.id])
    if run["status"] != "succeeded":
        raise AssertionError("\n".join([run["stderr"][-300:], *chat.files, chat.out[-1200:]]))


@pytest.mark.parametrize("name", CASES)
def test_a_program_works_at_the_first_try(name, conversation, checker, uploads, request):
    if reason := known_failures().get(name):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    run_case(name, conversation, checker, uploads)
