"""The curl examples of a release's guides work with today's binary and today's `standard`."""

import contextlib
import re

import pytest
from guides import test_chat_example
from guides.test_guides import examples_in, run_examples
from support import Conversation, Daemon
from support.net.nodes import running
from support.skills.bundles import add_skill, skill_md

# Each guide that calls the API, and what its examples print.
PRINTED = {
    "README.md": [r'"stdout":"6\n"'],
    "docs/administration.md": ['"code":"channel_not_allowed"', '"memory_mb":4096'],
    "docs/back-end.md": [r'"stdout":"42\n"', r'"stdout":"once\n"', "event: result", "North leads"],
    "docs/installing-skills.md": ["b94d27b9934d3e08a52e52d7da7dabfac484efe37a", "Give the script"],
    "docs/lifecycle.md": [r'"stdout":"first\n"', '"code":"rolled_back"', '"state":"paused"'],
    "docs/network.md": ['"protected":true', '"name":"sales.xlsx"'],
    "docs/pages.md": ["/ui/#/sign-in/session_", "/ui/panel#/sign-in/session_"],
    "docs/scaling.md": ['"type":"e2b"', '"ok":true'],
    "docs/secrets.md": ['"name":"WEATHER_KEY"', '"variable":"GH_TOKEN"'],
    "docs/skills.md": ["Say hello.", '"name":"word-counter"', '"name":"GREETING"'],
    "docs/terminal-and-previews.md": ['"connections":0', "hello\n"],
}
# What the shorter guides take from the others. With this `curl`, any refusal fails the script.
PRELUDE = """
curl() { command curl --fail-with-body "$@"; }
api() { curl -sS -H "Authorization: Bearer $KEY" -X "$1" "$URL/v1/$2" ${3:+-d "$3"}; }
W=$URL/v1/workspaces/default
C=$W/conversations/chat-1
"""


def calls_in(path):
    return [block for block in examples_in(path) if re.search(r"(?m)^[^#\n]*\b(curl|api) ", block)]


@pytest.fixture
def new_daemon(internet, tmp_path_factory):
    def make():
        config = f"pool_size = 0\ngateway.ca_file = {internet.ca_file}\n"
        made = Daemon(tmp_path_factory.mktemp("daemon"), config)
        made.wrapper = internet.wrapper
        return stack.enter_context(running(made))

    with contextlib.ExitStack() as stack:
        yield make


def script_for(guide, examples, daemon, new_daemon, folder):
    """Makes what the guide takes for granted, and fills in its placeholders."""
    script, workspace = "".join(examples), daemon.admin.within("default")
    match guide:
        case "README.md":
            script = script.replace("$(sudo cat .state/admin.key)", "$KEY")
            return script.replace("http://127.0.0.1:8640", "$URL")
        case "docs/network.md":
            # The first example protects a turn, in which the second would be refused.
            return "C=$W/conversations/chat-2\n".join(examples)
        case "docs/secrets.md":
            workspace.put("configs/analysis", {})
            add_skill(workspace, {"SKILL.md": skill_md("weather")})
            workspace.put("configs/analysis/skills/weather", query={"wait_s": 60})
            Conversation(workspace, "chat-1").put("", {})
        case "docs/scaling.md":
            node, (on_node, script) = new_daemon(), examples
            printed = run_examples(PRELUDE + on_node, node, node.admin.key, folder)
            key = re.search(r'"key":"(alcove_\w+)"', printed)[1]
            daemon.new_workspace("sales")
            return script.replace("https://node.example.com", node.url).replace("alcove_…", key)
    return script


def test_every_guide_that_calls_the_api_is_followed(release):
    guides = [release.folder / "README.md", *release.folder.glob("docs/*.md")]
    calling = {str(path.relative_to(release.folder)) for path in guides if calls_in(path)}
    assert calling == {guide for guide in PRINTED if (release.folder / guide).exists()}


@pytest.mark.parametrize("guide", PRINTED)
def test_every_example_succeeds(release, guide, new_daemon, tmp_path):
    if not (release.folder / guide).exists():
        pytest.skip("a later release brought this guide")
    daemon = new_daemon()
    script = script_for(guide, calls_in(release.folder / guide), daemon, new_daemon, tmp_path)
    caller = daemon.admin.within("default")
    if guide in ("docs/back-end.md", "docs/pages.md", "docs/secrets.md"):
        caller = caller.as_role("backend")
    prelude = "" if "api() {" in script else PRELUDE
    printed = run_examples(prelude + script, daemon, caller.key, tmp_path)
    assert [text for text in PRINTED[guide] if text not in printed] == [], printed
    assert daemon.admin.items("/v1/audit", outcome="failed") == []


def test_the_chat_back_end_of_the_guides_works(release, new_daemon, tmp_path, monkeypatch):
    monkeypatch.setattr(test_chat_example, "ROOT", release.folder)
    test_chat_example.test_the_example_answers_a_question_about_a_file(new_daemon, tmp_path)
