"""A real S3 server on a network of its own, and a relay in front of it that makes faults."""

from .files import (
    QUICK,
    Belongings,
    alcove,
    attach,
    has,
    local_files,
    persistent,
    succeeds,
    twin_of,
)
from .relay import Relay
from .seaweed import ACCESS_KEY, PIECE, SECRET_KEY, Bucket, Seaweed

__all__ = [
    "ACCESS_KEY",
    "PIECE",
    "QUICK",
    "SECRET_KEY",
    "Belongings",
    "Bucket",
    "Relay",
    "Seaweed",
    "alcove",
    "attach",
    "has",
    "local_files",
    "persistent",
    "succeeds",
    "twin_of",
]
