"""What a bad disk, or a careless copy, does to a stored file."""

import os


def flip(path, at):
    """One bit. A negative position counts from the end."""
    with open(path, "r+b") as file:
        at %= path.stat().st_size
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, at)[0] ^ 8]), at)


def file_with(folder, data):
    """The one stored file that holds these bytes."""
    (found,) = [path for path in folder.iterdir() if data in path.read_bytes()]
    return found
