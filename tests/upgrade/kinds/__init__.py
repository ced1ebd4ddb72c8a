"""
What can be stored. A kind is a generator that is given the server, and the system administrator's
client in a workspace of its own. Up to its `yield` it stores, with the release's API alone. After
that it checks, with today's binary.

replies.py compares whatever a GET shows, so a kind checks only what a GET does not show.
"""

import importlib
import pkgutil

KINDS = {}


def stored_since(commit):
    """Declares a kind, with the first release that can store it."""

    def declare(kind):
        KINDS[kind.__name__] = (commit, kind)
        return kind

    return declare


for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
