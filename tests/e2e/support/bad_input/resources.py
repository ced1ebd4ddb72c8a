"""One of everything that a route can name, each made when it is first asked for."""

import io
from functools import cached_property

import PIL.Image

from ..conversation import Conversation, output
from ..skills.bundles import add_skill, skill_md

NEEDS = "metadata:\n  anything:\n    envVars:\n      - {name: KEY, required: false}\n"
VALUE = {"value": "a-secret-value"}


class Resources:
    """An attribute with the name of a path parameter gives the id of such a resource."""

    user, file, tool = "ann", "icon.svg", "list_files"

    def __init__(self, daemon):
        self.daemon = daemon

    def close(self):
        if "home" in vars(self):
            self.home.delete(expect=...)

    @cached_property
    def home(self):
        return self.daemon.new_workspace()

    @cached_property
    def chat(self):
        made = Conversation(self.home)
        made.put("", {"config": self.config})
        return made

    @property
    def workspace(self):
        return self.home.workspace

    @property
    def conversation(self):
        return self.chat.id

    @cached_property
    def config(self):
        return self.home.put("configs/c", {"network": {"allow": []}})["id"]

    @cached_property
    def agent(self):
        return self.home.put("agents/a", {"config": self.config, "skills": "all"})["id"]

    @cached_property
    def key(self):
        return self.home.post("/v1/keys", {"role": "backend", "workspace": self.workspace})["id"]

    @cached_property
    def installer_model(self):
        model = {"endpoint": "https://model.test/v1", "model": "m"}
        return self.home.put("installer-models/m", model)["id"]

    @cached_property
    def uninstalled_skill(self):
        files = {"SKILL.md": skill_md("s", NEEDS), "a": "text", "scripts/say.sh": "echo\n"}
        return add_skill(self.home, files)["name"]

    @cached_property
    def skill(self):
        path = f"configs/{self.config}/skills/{self.uninstalled_skill}"
        installed = self.home.put(path, {}, query={"wait_s": 170})
        assert installed["status"] == "ready", installed
        return "s"

    @cached_property
    def secret(self):
        for_skill = f"configs/{self.config}/skills/{self.skill}"
        for owner in (for_skill, f"users/ann/{for_skill}", f"users/ann/configs/{self.config}"):
            self.home.put(f"{owner}/secrets/KEY", VALUE)
        return "KEY"

    @cached_property
    def account(self):
        self.chat.put("accounts/a", VALUE | {"hosts": ["git.test"]})
        return "a"

    @cached_property
    def turn(self):
        return self.chat.put("turns/t", {})["id"]

    @cached_property
    def name(self):
        return self.chat.put("attachments/a", data=b"text")["name"]

    @cached_property
    def path(self):
        return self.chat.put("files/a", data=b"text")["path"]

    @cached_property
    def picture(self):
        gif = io.BytesIO()
        PIL.Image.new("P", (1, 1)).save(gif, "GIF")
        return self.chat.put("files/a.gif", data=gif.getvalue())["path"]

    @cached_property
    def run(self):
        return self.chat.run("true")["id"]

    @cached_property
    def held_run(self):
        self.home.patch(f"configs/{self.config}", {"approval": "always"})
        return self.chat.acting(user=self.user).run("true", expect=202)["id"]

    @cached_property
    def artifact(self):
        return self.chat.run("mkdir -p outputs; echo > outputs/a.txt")["artifacts"][0]["id"]

    @cached_property
    def snapshot(self):
        assert self.run
        return self.chat.post("snapshots", {})["id"]

    @cached_property
    def context(self):
        output(self.chat.node("1", context="k"))
        return "k"

    @cached_property
    def _published(self):
        return self.chat.post("links", {"path": self.path})

    @property
    def link(self):
        return self._published["id"]

    @property
    def token(self):
        return self._published["url"].rsplit("/", 1)[1]

    @cached_property
    def _opened(self):
        return self.chat.post("terminal", {})

    @property
    def terminal(self):
        return self._opened["id"]

    @property
    def ticket(self):
        return self._opened["url"].rsplit("/", 1)[1]
