"""Skills that the default template serves, on a machine that can reach no package server."""

import pytest
from support import wait_for
from support.skills.installs import Config

pytestmark = pytest.mark.usefixtures("internet")


@pytest.fixture
def config(workspace):
    return Config(workspace, network={"default": "none"})


def test_packages_that_the_template_has_are_not_fetched(config):
    files = {
        "package.json": '{"dependencies": {"lodash": "^4.1.0", "jszip": "*"}}',
        "a.mjs": "import _ from 'lodash';\nconsole.log(_.sum([1, 2]));",
    }
    packages = {"pip": ["pandas >=2, <99"], "npm": ["docx"], "apt": ["jq", "libc6"]}
    installed = config.install("served", files, packages=packages)
    assert (installed["packages"], installed["system_packages"]) == (packages, [])
    assert config.conversation().sh(None, skill="served", script="a") == "3\n"

    config.api.put("skills/served", {"packages": {"npm": ["lodash@3"]}})
    wait_for(lambda: "-- lodash@3" in config.log("served"), "npm to be asked", timeout_s=120)
    config.api.post("skills/served/stop")
