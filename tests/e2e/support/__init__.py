"""What the end-to-end tests share: a real daemon, and a client that checks its replies."""

from .client import Client, Event, Reply, quote
from .conversation import Conversation, notices, output
from .daemon import BINARY, ROOT, Daemon, run_alcove
from .waiting import wait_for

__all__ = [
    "BINARY",
    "ROOT",
    "Client",
    "Conversation",
    "Daemon",
    "Event",
    "Reply",
    "notices",
    "output",
    "quote",
    "run_alcove",
    "wait_for",
]
