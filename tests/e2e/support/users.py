"""A person with a key of their own, and their secrets on one configuration."""

import hashlib

from .client import quote
from .conversation import Conversation, output
from .leaks import new_secret


def digest(value):
    """What `sees` gives for a variable with this value, which itself would be masked."""
    return hashlib.sha256(value.encode()).hexdigest()


def sees(place, name, **fields):
    """The digest of a variable in a run of a conversation or a workspace; None if it is unset."""
    line = f'[ -z "${{{name}+set}}" ] || printf %s "${name}" | sha256sum'
    return output(place.post("runs", {"command": line, **fields}))[:64] or None


class Person:
    def __init__(self, workspace, name, config="system-default"):
        self.name, self.config = name, config
        self.client = workspace.as_role("member", name)
        self.home = self.client.at(f"users/{quote(name)}/configs/{quote(config)}")

    def set(self, key, value=None, skill=None, **fields):
        """Gives the value, which is a new one unless it is given."""
        value = value or new_secret()
        self.home.put(self.path(key, skill), {"value": value, **fields})
        return value

    def remove(self, key, skill=None):
        self.home.delete(self.path(key, skill))

    @staticmethod
    def path(key, skill=None):
        return f"skills/{skill}/secrets/{key}" if skill else f"secrets/{key}"

    def chat(self, **fields):
        conversation = Conversation(self.client)
        conversation.put("", {"config": self.config, **fields})
        return conversation

    def join(self, conversation):
        return Conversation(self.client, conversation.id)
