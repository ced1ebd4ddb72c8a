"""A configuration to install skills on."""

import uuid

from ..conversation import Conversation
from ..waiting import wait_for
from .bundles import add_skill, skill_md


class Config:
    def __init__(self, workspace, **settings):
        self.workspace = workspace
        self.id = f"config-{uuid.uuid4().hex[:8]}"
        self.api = workspace.at(f"configs/{self.id}")
        self.api.put("", settings)

    def add(self, name, files=None, front_matter=""):
        """Adds a skill to the catalogue, or a new version of it."""
        return add_skill(self.workspace, {"SKILL.md": skill_md(name, front_matter)} | (files or {}))

    def attempt(self, name, files=None, front_matter="", **wishes):
        """Adds it if there are files, and gives the installation once the attempt has ended."""
        if files is not None:
            self.add(name, files, front_matter)
        return self.api.put(f"skills/{name}", wishes, query={"wait_s": 170}).json

    def install(self, name, files=None, front_matter="", **wishes):
        installed = self.attempt(name, files, front_matter, **wishes)
        assert installed["status"] == "ready", f"{installed}\n{self.log(name)}"
        return installed

    def log(self, name):
        return self.api.get(f"skills/{name}/log")["text"]

    def conversation(self, **fields):
        made = Conversation(self.workspace)
        made.put("", fields if "agent" in fields else {"config": self.id} | fields)
        return made


def says(text):
    """The files of a skill whose script prints this."""
    return {"scripts/say.sh": f"echo {text}\n"}


def said(conversation, skill):
    return conversation.sh(None, skill=skill, script="say").strip()


def mounted(conversation):
    return conversation.sh("test ! -e skills || ls skills").split()


def layers(daemon):
    return {path.name for path in (daemon.state_dir / "layers").iterdir()}


def await_gone(daemon, ids):
    wait_for(lambda: not layers(daemon) & ids, f"the layers {ids} to be collected")
