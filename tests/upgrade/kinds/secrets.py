"""Secrets, accounts, and all else that is encrypted at rest."""

from support import Conversation, output, wait_for
from support.users import digest, sees

from . import stored_since
from .skills import add, install

FETCH = """
import os, ssl, sys, urllib.request
trust = ssl.create_default_context(cafile="trusted")
for headers in {"X-Key": os.environ["BOUND"]}, {}:
    urllib.request.urlopen(urllib.request.Request(sys.argv[1], headers=headers), context=trust)
"""


@stored_since("91ab6e8")
def secrets_reach_their_runs_and_are_masked(server, workspace):
    workspace.put("configs/office", {})
    needs = "metadata: {any: {requires: {env: [API_KEY]}}}\n"
    add(workspace, "weather", "echo $API_KEY", front_matter=needs)
    install(workspace, "office", "weather")
    shared, hers, for_all = "the workspace's", "Anns Geheimnis ü", "two\nlines of hers"
    workspace.put("configs/office/skills/weather/secrets/API_KEY", {"value": shared})
    workspace.put("users/ann/configs/office/skills/weather/secrets/API_KEY", {"value": hers})
    workspace.put("users/ann/configs/office/secrets/OWN", {"value": for_all})
    ann, bob = (Conversation(workspace.acting(user)) for user in ("ann", "bob"))
    yield
    assert sees(ann, "API_KEY", skill="weather") == digest(hers)
    assert sees(bob, "API_KEY", skill="weather") == digest(shared)
    assert (sees(ann, "OWN"), sees(bob, "OWN")) == (digest(for_all), None)
    for chat in ann, bob:
        assert chat.sh(None, skill="weather", script="say") == "[secret:API_KEY]\n"


@stored_since("91ab6e8")
def a_removed_secret_stays_masked_and_a_guests_conversation_gets_none(server, workspace):
    home, ann = "users/ann/configs/system-default/secrets", workspace.acting("ann")
    workspace.put(f"{home}/GONE", {"value": "a value that was removed"})
    workspace.put(f"{home}/KEPT", {"value": "a value that is kept"})
    chat, visited = Conversation(ann), Conversation(ann)
    chat.sh("echo $GONE >copy")
    workspace.delete(f"{home}/GONE")
    visited.put("", {"shared": True})
    visited.acting("bob").sh("true")
    visited.patch("", {"shared": False})
    yield
    assert chat.sh("cat copy; echo $GONE$KEPT") == "[secret:GONE]\n[secret:KEPT]\n"
    assert sees(visited, "KEPT") is None


@stored_since("91ab6e8")
def the_gateway_adds_the_same_credentials_under_the_same_authority(server, workspace):
    added = {"host": "allowed.test", "action": "allow", "methods": ["GET"], "path": "/*"}
    added["headers"] = [{"name": "X-Added", "value": "by a rule"}]
    workspace.put("configs/web", {"network": {"allow": ["allowed.test"], "http_rules": [added]}})
    bound = {"value": "a bound value", "hosts": ["allowed.test"]}
    workspace.put("users/ann/configs/web/secrets/BOUND", bound)
    chat = Conversation(workspace.acting("ann"))
    chat.put("", {})
    account = {"value": "a token", "hosts": ["allowed.test"], "scheme": "bearer"}
    chat.put("accounts/git", account | {"variable": "GIT_TOKEN", "description": "For git."})
    placeholders = chat.sh("echo $BOUND $GIT_TOKEN; cp /etc/ssl/certs/ca-certificates.crt trusted")
    chat.py(FETCH, args=["https://allowed.test"])
    chat.python(FETCH, args=["https://denied.test"])
    logged = {"allowed", "denied"}
    wait_for(lambda: {c["outcome"] for c in chat.items("connections")} == logged, "the log")
    chat.post("stop")
    yield
    assert chat.sh("echo $BOUND $GIT_TOKEN") == placeholders
    server.internet.log.clear()
    chat.py(FETCH, args=["https://allowed.test"])
    keyed, plain = (arrival.headers for arrival in server.internet.log if arrival.kind == "http")
    assert (keyed["X-Key"], keyed["X-Added"]) == ("a bound value", "by a rule")
    assert plain["Authorization"] == "Bearer a token"


@stored_since("91ab6e8")
def a_rotated_master_key_opens_everything_and_rotates_again(server, workspace):
    workspace.put("configs/before", {"env": {"SEALED": "before"}})
    workspace.post("/v1/master-key/rotate")
    workspace.put("configs/after", {"env": {"SEALED": "after"}})
    yield
    for _ in range(2):
        for config in "before", "after":
            run = workspace.post("runs", {"config": config, "command": "printf $SEALED"})
            assert output(run) == config
        workspace.post("/v1/master-key/rotate")
