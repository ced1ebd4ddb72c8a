"""A real S3 server on a network of its own, and a relay in front of it that makes faults."""

from .files import (
    QUICK,
    StoredFiles,
    alcove,
    attach,
    has,
    local_files,
    persistent,
    prepare_copy,
    succeeds,
)
from .relay import Relay
from .seaweed import ACCESS_KEY, PIECE, SECRET_KEY, Bucket, Seaweed

__all__ = [
    "ACCESS_KEY",
    "PIECE",
    "QUICK",
    "SECRET_KEY",
    "Bucket",
    "Relay",
    "Seaweed",
    "StoredFiles",
    "alcove",
    "attach",
    "has",
    "local_files",
    "persistent",
    "prepare_copy",
    "succeeds",
]
