"""Every kind of secret is used, and carelessly. Then none may be found."""

import http.client

import pytest
from support import Conversation, output
from support.client import Client
from support.leaks import files_holding, new_secret, spellings
from support.net.egress import rule
from support.skills.installs import Config
from support.users import Person

pytestmark = pytest.mark.usefixtures("internet")

NEEDS = "metadata: {any: {requires: {env: [OURS, MINE, BOUND]}}}\n"
SCRIPT = """
echo "$OURS $MINE $EVERYWHERE $BOUND"
echo "$OURS$MINE" | base64 -w0 >&2
curl -sSi -H "Authorization: $BOUND" https://allowed.test/echo | tee outputs/reply
curl -sS "https://$MINE.denied.test"
curl -sS https://neighbour.test
git clone -q https://allowed.test/private/git/greeting && cat greeting/README
"""


@pytest.fixture
def replies(daemon_with, internet, monkeypatch):
    """A daemon of its own, and the headers and bodies of all that it answers."""
    seen, request = [], Client._send

    def send(self, connection, *arguments, **options):
        connection.response_class = Recorded
        request(self, connection, *arguments, **options)

    class Recorded(http.client.HTTPResponse):
        def read(self, *arguments):
            seen.extend([self.headers.as_bytes(), super().read(*arguments)])
            return seen[-1]

    monkeypatch.setattr(Client, "_send", send)
    return daemon_with(ca_file=str(internet.ca_file)), seen


def test_no_secret_is_in_the_state_directory_the_log_the_audit_or_a_reply(replies, internet):
    daemon, seen = replies
    workspace = daemon.new_workspace()
    ours, header, model_key, setting = (new_secret() for _ in range(4))
    allow = ["allowed.test", "neighbour.test"]
    network = {"allow": allow, "http_rules": [rule("neighbour.test", Authorization=header)]}
    config = Config(workspace, network=network)
    model = {"endpoint": "https://allowed.test/v1", "model": "m", "key": model_key}
    workspace.put("installer-models/m", model)
    config.install("careless", {"scripts/go.sh": SCRIPT}, NEEDS)
    config.api.put("skills/careless/secrets/OURS", {"value": ours})
    ann = Person(workspace, "ann", config.id)
    mine, everywhere = ann.set("MINE", skill="careless"), ann.set("EVERYWHERE")
    bound = ann.set("BOUND", skill="careless", hosts=["allowed.test"])
    chat = ann.chat()
    token = internet.site.git_token
    account = {"value": token, "hosts": ["allowed.test"]}
    Conversation(workspace, chat.id).put("accounts/git", account)
    secrets = [ours, header, model_key, mine, everywhere, bound, token]

    script = {"skill": "careless", "script": "go"}
    with chat.events("POST", "runs", script) as events:
        *_, result = streamed = list(events)
    assert output(result.data).startswith("[secret:OURS] [secret:MINE] [secret:EVERYWHERE] alcove_")
    assert result.data["stdout"].endswith("hello from git\n")
    logins = {arrival.headers["Authorization"] for arrival in internet.log if arrival.headers}
    assert {bound, header} <= logins
    one_shot = script | {"config": config.id}
    ann.client.post("runs", one_shot, headers={"Idempotency-Key": "kept"})
    chat.python("import os; raise KeyError(os.environ['EVERYWHERE'])", context="c")
    chat.post("tools/run_shell", {"command": f"echo $EVERYWHERE {mine}"})
    chat.run(f"rm -rf / {ours}", expect="command_refused")
    for bad in ({"value": mine, "hosts": ["?"]}, {"value": [mine]}, {"value": f"{mine}\0"}):
        ann.home.put("secrets/BAD", bad, expect=400)
    ann.home.put("secrets/BAD", data=f'{{"value": "{mine}'.encode(), expect=400)
    chat.post("snapshots")
    daemon.admin.post("/v1/master-key/rotate")

    for path in ("runs", "accounts", "connections", "artifacts", "tools", "contexts"):
        chat.get(path)
    for run in chat.items("runs"):
        chat.get(f"runs/{run['id']}")
    assert b"*" * len(bound) in chat.get(result.data["artifacts"][0]["url"]).body
    for path in ("skills", "secrets", "skills/careless/secrets", "skills/careless/secrets/MINE"):
        ann.home.get(path)
    for path in ("", "skills/careless", "skills/careless/log", "skills/careless/secrets/OURS"):
        config.api.get(path)
    for path in ("audit", "audit/export", "installer-models", "users/ann/secrets"):
        workspace.get(path)
    answered = b"".join(seen) + str(streamed).encode()
    assert b"secret.create" in answered and b"[secret:MINE].denied.test" in answered
    assert [s for s in secrets if any(spelling in answered for spelling in spellings(s))] == []

    # A system administrator may read a configuration's `env` back, but it is not stored in clear.
    config.api.patch("", {"env": {"SETTING": setting}})
    chat.post("stop")
    assert files_holding(daemon.directory, secrets + [setting]) == []
    daemon.stop()
    assert files_holding(daemon.directory, secrets + [setting]) == []
    assert "alcove.db" in files_holding(daemon.directory, ["[secret:OURS]"])
    assert "daemon.log" in files_holding(daemon.directory, ["[secret:MINE].denied.test"])
