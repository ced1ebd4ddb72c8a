"""The keys of skills: which value a run gets, and what happens without one."""

import pytest
from support import Conversation
from support.leaks import new_secret
from support.skills.installs import Config, says
from support.users import Person, digest, sees

pytestmark = pytest.mark.on_node

NEEDS = """metadata:
  anything:
    envVars:
      - {name: KEY, required: true, description: From your settings.}
      - {name: REGION, required: false}
"""


@pytest.fixture
def config(workspace):
    made = Config(workspace)
    made.install("weather", says("sunny"), NEEDS)
    made.install("news", says("none"))
    yield made
    workspace.delete()


@pytest.fixture
def ann(workspace, config):
    return Person(workspace, "ann", config.id)


@pytest.fixture
def bob(workspace, config):
    return Person(workspace, "bob", config.id)


def set_for_all(config, key, skill="weather"):
    value = new_secret()
    admin = config.api.as_role("workspace_admin")
    admin.put(f"skills/{skill}/secrets/{key}", {"value": value})
    return value


def sources(client):
    return {key["name"]: key["source"] for key in client.items("skills/weather/secrets", limit=1)}


def test_the_person_s_for_the_skill_then_for_the_configuration_then_the_workspace_s(
    config, ann, bob
):
    chat = ann.chat()
    everybody_s = set_for_all(config, "KEY")
    for_config, for_skill = ann.set("KEY"), ann.set("KEY", skill="weather")

    def check(value, source):
        one_shot = sees(ann.client, "KEY", skill="weather", config=config.id)
        assert sees(chat, "KEY", skill="weather") == one_shot == digest(value)
        assert sources(ann.home)["KEY"] == source

    check(for_skill, "user_skill")
    assert sees(chat, "KEY") == sees(chat, "KEY", skill="news") == digest(for_config)
    assert sees(bob.chat(), "KEY", skill="weather") == digest(everybody_s)
    assert sees(ann.chat(shared=True), "KEY", skill="weather") == digest(everybody_s)
    assert sources(bob.home)["KEY"] == sources(config.api)["KEY"] == "workspace"

    ann.remove("KEY", skill="weather")
    check(for_config, "user_config")
    ann.remove("KEY")
    check(everybody_s, "workspace")
    assert sees(chat, "KEY") is sees(chat, "KEY", skill="news") is None


def test_a_missing_key_stops_the_run_and_says_what_to_ask_for(config, ann, bob, workspace):
    bob.set("KEY", skill="weather")
    chat = ann.chat().acting(turn="one")
    chat.put("turns/one", {"max_runs": 1})
    script = {"skill": "weather", "script": "say"}
    for place, body in [
        (chat, script),
        (chat, {"skill": "weather", "command": "touch ran"}),
        (ann.client, script | {"config": config.id}),
    ]:
        problem = place.post("runs", body, expect=409)
        assert (problem["code"], problem["skill"]) == ("secret_required", "weather")
        assert problem["keys"] == [{"name": "KEY", "description": "From your settings."}]
        assert "KEY (From your settings.)" in problem["detail"]
    assert chat.items("runs") == []
    assert {r["refusal"] for r in workspace.items("audit", kind="command", user="ann")} == {
        "secret_required"
    }

    ann.set("KEY", skill="weather")
    assert chat.sh(None, **script) == "sunny\n"
    assert "shared" in ann.chat(shared=True).run(**script, expect="secret_required")["detail"]


def test_a_key_that_an_administrator_declares_is_needed_and_a_variable_can_meet_it(config, ann):
    config.workspace.patch("skills/news", {"keys": [{"name": "FEED", "required": True}]})
    script = {"skill": "news", "script": "say"}
    assert ann.chat().run(**script, expect="secret_required")["keys"][0]["name"] == "FEED"
    assert ann.chat().sh(None, **script, env={"FEED": "mine"}) == "none\n"
    config.api.patch("", {"env": {"FEED": "ours"}})
    assert ann.chat().sh(None, **script) == "none\n"
    assert ann.home.items("skills/news/secrets")[0]["source"] == "config_env"


@pytest.mark.local_only("a node refuses secrets that are bound to hosts")
def test_a_person_lists_what_each_skill_needs_and_what_is_set(config, ann, bob):
    ann.set("KEY", skill="weather", hosts=["api.test"])
    ann.set("EXTRA", skill="weather")
    news, weather = ann.home.items("skills", limit=1)
    assert news == {"name": "news", "keys": [], "missing": []}
    assert weather["keys"][0] == {
        "name": "KEY",
        "description": "From your settings.",
        "required": True,
        "declared": True,
        "set": True,
        "source": "user_skill",
        "hosts": ["api.test"],
    }
    assert [(key["name"], key["declared"], key["set"]) for key in weather["keys"][1:]] == [
        ("REGION", True, False),
        ("EXTRA", False, True),
    ]
    assert [skill["missing"] for skill in bob.home.items("skills")] == [[], ["KEY"]]
    assert weather["missing"] == []
    assert sources(bob.home) == sources(config.api) == {"KEY": None, "REGION": None}


def test_values_stay_until_the_skill_is_uninstalled(config, ann):
    value = ann.set("KEY", skill="weather")
    set_for_all(config, "KEY")
    ann.set("KEY", skill="news")
    config.api.patch("skills/weather", {"enabled": False})
    config.api.patch("skills/weather", {"enabled": True})
    config.install("weather", says("rainy"), NEEDS)
    assert sees(ann.chat(), "KEY", skill="weather") == digest(value)

    config.api.delete("skills/weather")
    ann.home.put("skills/weather/secrets/KEY", {"value": value}, expect="installation_not_found")
    config.install("weather")
    assert sources(ann.home)["KEY"] is None
    assert [secret["skill"] for secret in ann.client.items("users/ann/secrets")] == ["news"]


def test_what_one_skill_left_in_a_file_is_masked_in_other_runs(config, workspace):
    set_for_all(config, "KEY")
    chat = Conversation(workspace)
    chat.put("", {"config": config.id})
    assert chat.sh("echo $KEY | tee kept", skill="weather") == "[secret:KEY]\n"
    assert chat.sh("cat kept") == "[secret:KEY]\n"
