"""The installer model's loop, against the scripted endpoint of support/skills/scripted_model.py."""

import json

import pytest
from support import wait_for
from support.leaks import files_holding, new_secret
from support.net.internet import SERVER
from support.skills.bundles import add_skill, skill_md
from support.skills.installs import Config, said, says
from support.skills.scripted_model import DONE, Endpoint, answer, call, error, hangs_up, runs

pytestmark = pytest.mark.usefixtures("internet")

HOST = "models.private.test"
KEY = new_secret("model-key")
NEEDS_LIBRARY = {"scripts/say.py": "import undeclared\nprint(undeclared.VERSION)\n"}


@pytest.fixture
def daemon(mirrored_daemon):
    yield mirrored_daemon
    mirrored_daemon.check_alive()


@pytest.fixture(scope="session", autouse=True)
def packages(mirrors):
    mirrors.add_wheel("undeclared", "3.0")
    mirrors.add_deb("tool-in-prose")


@pytest.fixture
def endpoint(internet, workspace):
    model = {"endpoint": f"https://{HOST}/v1/?api-version=1", "model": "fitter", "key": f"{KEY}\n"}
    workspace.put("installer-models/main", model)
    made = internet.site.published[HOST] = Endpoint()
    yield made
    made.released.set()
    del internet.site.published[HOST]


@pytest.fixture
def config(workspace):
    return Config(workspace, network={"default": "none"}, env={"OWN_KEY": "not for builds"})


def failure(config, files=None, **settings):
    """Why an attempt with these settings of the model fails."""
    config.workspace.patch("installer-models/main", settings)
    ended = config.attempt("tool", files or says("hi"), installer_model="main")
    assert ended["status"] == "failed", config.log("tool")
    return ended["reason"]


def test_a_model_installs_what_a_skill_asks_for_in_prose(daemon, workspace, config, endpoint):
    text = skill_md("tool", body="First get undeclared and tool-in-prose.")
    add_skill(workspace, NEEDS_LIBRARY | {"SKILL.md": text})
    endpoint.script = [
        runs("cat scripts/say.py", f"env; curl -sS https://{HOST}/"),
        DONE,
        runs("pip install undeclared", "apt-get update && apt-get install -y tool-in-prose"),
        DONE,
    ]
    installed = config.install("tool", installer_model="main", guidance="Nimm die Version 3 ✅")
    assert installed["system_packages"] == ["tool-in-prose"]
    chat = config.conversation()
    assert (said(chat, "tool"), chat.sh("tool-in-prose")) == ("3.0", "tool-in-prose\n")

    first = endpoint.requests[0]
    assert (first.path, first.json["model"]) == ("/v1/chat/completions?api-version=1", "fitter")
    assert first.headers["Authorization"] == f"Bearer {KEY}"
    assert [tool["function"]["name"] for tool in first.json["tools"]] == ["run_command", "give_up"]
    task, objection = endpoint.told("user")
    assert all(part in task for part in ("First get undeclared", "Version 3 ✅", "scripts/say.py"))
    assert "not done" in objection and "undeclared" in objection

    script, surroundings, *_ = endpoint.told()
    assert "Exit code 0" in script and "import undeclared" in script
    assert "PATH=" in surroundings and f"{HOST} is not allowed" in surroundings
    assert KEY not in surroundings and "not for builds" not in surroundings
    assert "$ pip install undeclared" in config.log("tool")
    assert "pip install undeclared" in [
        r["command"] for r in workspace.items("audit", kind="command")
    ]
    assert KEY not in daemon.log and files_holding(daemon.state_dir / "data", [KEY]) == []


def test_the_models_word_is_not_taken_for_it(config, endpoint):
    endpoint.script = [DONE] * 3
    reason = failure(config, NEEDS_LIBRARY, max_steps=2)
    assert "2 steps" in reason and "undeclared" in reason and len(endpoint.requests) == 2


def test_what_it_puts_where_nothing_lasts_fails_the_installation(config, endpoint):
    endpoint.script = [
        runs("/usr/bin/env -i PATH=${PATH#*.venv/bin:} python3 -m pip install undeclared"),
        DONE,
    ]
    assert "undeclared" in failure(config, NEEDS_LIBRARY)
    assert "Successfully installed" in endpoint.told()[0] and len(endpoint.requests) == 2


def test_it_can_give_up_and_be_tried_again_with_guidance(config, endpoint):
    endpoint.script = [answer(None, call("give_up", {"reason": "There is no such package."}))]
    files = says("hi") | {"requirements.txt": "absent\n"}
    assert failure(config, files).endswith("gave up: There is no such package.")
    assert "has failed" in endpoint.told("user")[0] and "absent" in endpoint.told("user")[0]
    endpoint.script = [runs("rm requirements.txt"), DONE]
    config.install("tool", installer_model="main", guidance="It is not needed.")
    assert said(config.conversation(), "tool") == "hi"


def test_passing_errors_are_retried_with_the_same_request(config, endpoint):
    now = {"Retry-After": "0"}
    endpoint.script = [
        hangs_up,
        error(429, headers={"Retry-After": "1"}),
        error(500, f"Bad day for {KEY}"),
        lambda request: request.reply(b"<html>\xff Gateway</html>", 200, now),
        runs("echo once >>count"),
        error(200),
        runs("cat count"),
        answer(""),
        DONE,
    ]
    config.install("tool", says("hi"), installer_model="main")
    assert len({request.body for request in endpoint.requests[:5]}) == 1
    assert endpoint.told()[1].count("once") == 1
    log = config.log("tool")
    assert (
        log.count("Trying again") == 6
        and "in 1 s. The endpoint answered with the status 429" in log
    )
    assert "Bad day for" in log and KEY not in log


@pytest.mark.parametrize(
    "step, requests, words",
    [
        (error(503, "Overloaded."), 5, "5 times in a row"),
        (error(401, f"Wrong key {KEY}."), 1, "401: Wrong key [secret:key]."),
        (error(400, "Too long for the context."), 1, "400: Too long"),
        (error(307, headers={"Location": "https://denied.test/"}), 1, "redirects are not followed"),
        (answer("x" * (2 << 20)), 1, "larger than the limit"),
    ],
)
def test_a_lasting_error_fails_with_its_cause(config, endpoint, step, requests, words):
    endpoint.script = [step] * 6
    assert words in failure(config) and len(endpoint.requests) == requests


def test_the_models_mistakes_are_told_to_it(config, endpoint):
    as_object = {
        "function": {"name": "run_command", "arguments": {"command": "printf 'a\\0b'; exit 3"}}
    }
    endpoint.script = [
        answer(
            [{"type": "text", "text": f"Let me see, {KEY}."}],
            call("run_command", '{"command": "cut sho'),
            call("browse", {}),
            as_object,
            call("run_command", {"command": "sleep 100", "timeout_s": 0.1}),
            call("run_command", {"command": "false && rm -rf /"}),
            *[call("run_command", {})] * 100,
            reasoning_content="Hm.",
        ),
        DONE,
    ]
    config.install("tool", says("hi"), installer_model="main")
    unreadable, unknown, mended, slow, refused, *_, too_many = endpoint.told()
    assert "JSON object" in unreadable and "no such tool" in unknown and "16 calls" in too_many
    assert len(endpoint.told()) == 64
    assert "Exit code 3" in mended and "a b" in mended
    assert "timed_out" in slow and refused.startswith("Not run")
    assert endpoint.requests[-1].json["messages"][2]["reasoning_content"] == "Hm."
    assert "The model: Let me see, [secret:key]." in config.log("tool")


def test_output_is_cut_to_what_a_model_can_take(config, endpoint):
    noisy = runs(*["seq 10000; seq 10000 >&2"] * 9)
    endpoint.script = [noisy, noisy, error(400, "The maximum context length is 8k."), DONE]
    config.install("tool", says("hi"), installer_model="main")
    full = [m["content"] for m in endpoint.requests[2].json["messages"] if m["role"] == "tool"]
    assert "no longer kept" in full[0] and "left out" in full[3]
    assert len(json.dumps(full[-1])) < 8000 and "\n1\n" in full[-1] and "10000" in full[-1]
    assert ["no longer kept" in text for text in endpoint.told()] == [True] * 17 + [False]


def test_a_request_that_takes_too_long_is_tried_again(workspace, config, endpoint):
    workspace.patch("installer-models/main", {"answer_timeout_s": 0.2})
    endpoint.script = [endpoint.stalls] * 5
    config.add("tool", says("hi"))
    config.api.put("skills/tool", {"installer_model": "main"})
    again = f"Trying again in 0.5 s. The request to {HOST}:443 took longer than 0.2 s."
    wait_for(lambda: again in config.log("tool"), "a second try", timeout_s=120)
    config.api.delete("skills/tool")
    wait_for(lambda: not workspace.get("capacity")["sandboxes"]["used"], "its sandbox to go")


def test_the_time_limit_cuts_a_command_short(config, endpoint):
    endpoint.script = [runs("sleep 1000"), DONE]
    assert "its timeout_s" in failure(config, timeout_s=1)


@pytest.mark.parametrize("during", ["request", "pause"])
def test_stopping_ends_the_loop(daemon, config, endpoint, during):
    pause = error(429, headers={"Retry-After": "60"})
    endpoint.script = [endpoint.stalls if during == "request" else pause, DONE]
    config.add("tool", says("hi"))
    config.api.put("skills/tool", {"installer_model": "main"})
    sign = "Asking" if during == "request" else "Trying again in 60 s"
    wait_for(lambda: endpoint.requests and sign in config.log("tool"), "the request", timeout_s=120)
    assert config.workspace.get("capacity")["sandboxes"]["used"] == 1
    assert config.api.post("skills/tool/stop")["status"] == "failed"
    wait_for(lambda: not config.workspace.get("capacity")["sandboxes"]["used"], "its sandbox to go")
    assert len(endpoint.requests) == 1


def test_the_model_must_be_the_workspaces_own_and_not_the_daemon(daemon, config, endpoint):
    other = Config(daemon.new_workspace())
    other.add("tool")
    refusal = other.api.put("skills/tool", {"installer_model": "main"}, expect=400)
    assert refusal["field"] == "installer_model"
    own = f"http://{SERVER}:{daemon.address[1]}/v1"
    assert "own port" in failure(config, endpoint=own, key=None)
