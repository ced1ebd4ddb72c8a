"""Putting files of each kind into a daemon, and looking at them again."""

import hashlib
import os

from support import Client, Conversation, notices, output, run_alcove
from support.sandbox_state import await_state
from support.skills.bundles import skill_md, zip_of

# The top of a configuration file.
QUICK = "pool_size = 0\nlimits.attachment_mb = 1024\n"


def persistent(workspace, **fields):
    """A conversation whose sandbox is freed as soon as it is idle."""
    chat = Conversation(workspace)
    settings = {"enabled": True, "idle_s": 0.05} | fields
    workspace.put(f"configs/{chat.id}", {"name": chat.id, "persistent_workspace": settings})
    chat.put("", {"config": chat.id})
    return chat


def attach(chat, name="file", size=1000):
    data = os.urandom(size)
    chat.put(f"attachments/{name}", data=data)
    return data


def has(client, path, data):
    """Compares by digest, as pytest would otherwise print megabytes."""
    return hashlib.sha256(client.get(path).body).digest() == hashlib.sha256(data).digest()


def local_files(daemon):
    areas = (daemon.state_dir / "data" / area for area in ("blobs", "workspaces"))
    return [path for area in areas for path in area.iterdir()]


def alcove(daemon, command, *arguments):
    """Runs another command with the daemon's configuration."""
    config = daemon.directory / "command.conf"
    config.write_text(daemon.config)
    flags = ["--config", config, "--state-dir", daemon.state_dir]
    return run_alcove(command, *arguments, *flags)


def succeeds(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def prepare_copy(daemon, duplicate):
    """Readies a daemon that has not started for a copy of the other's state."""
    duplicate.admin = Client(duplicate, daemon.admin.key)
    return duplicate


class StoredFiles:
    """An attachment, an artifact, a link, a skill and a saved workspace."""

    COUNT = 5

    def __init__(self, daemon):
        self.workspace = daemon.new_workspace()
        self.chat = persistent(self.workspace)
        self.attachment = attach(self.chat)
        skill = {"notes/SKILL.md": skill_md("notes"), "notes/z.txt": "of the skill"}
        self.workspace.post(
            "skills", data=zip_of(skill), headers={"Content-Type": "application/zip"}
        )
        run = self.chat.run("echo made >outputs/made; echo kept >kept")
        self.artifact = run["artifacts"][0]["url"]
        self.chat.post("links", {"path": "kept"})
        await_state(self.chat, "none")

    def check(self, daemon):
        """With this daemon, or a copy of it."""
        workspace = daemon.admin.within(self.workspace.workspace)
        chat = Conversation(workspace, self.chat.id)
        assert has(chat, "attachments/file", self.attachment)
        assert chat.get(self.artifact).body == b"made\n"
        assert chat.using(None).get(chat.items("links")[0]["url"]).body == b"kept\n"
        assert workspace.get("skills/notes/files/z.txt").body == b"of the skill"
        run = chat.run("cat kept")
        assert (output(run), notices(run)) == ("kept\n", ["workspace_restored"])
        await_state(chat, "none")

    def delete(self, daemon):
        daemon.admin.within(self.workspace.workspace).delete()
