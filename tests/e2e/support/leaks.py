"""Looking for a secret where it must not be."""

import base64
import contextlib
import errno
import os
import uuid

_BLOCK = 1 << 22


def new_secret(label="secret"):
    return f"{label}-{uuid.uuid4().hex}"


def spellings(secret):
    """The secret as it is, in hex, and the part of its base64 that each alignment fixes."""
    raw = secret.encode()
    shifted = (base64.b64encode(b"\0" * shift + raw)[4:-4] for shift in range(3))
    return [raw, raw.hex().encode(), *shifted]


def _blocks(path):
    """Overlapping blocks of what a sparse file holds. The daemon may cut or delete it meanwhile."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        at, size = 0, os.fstat(file.fileno()).st_size
        while at < size:
            try:
                at = os.lseek(file.fileno(), at, os.SEEK_DATA)
                end = min(os.lseek(file.fileno(), at, os.SEEK_HOLE), at + _BLOCK)
            except OSError as error:
                assert error.errno == errno.ENXIO
                return
            yield os.pread(file.fileno(), end - at + 1024, at)
            at = end


def files_holding(directory, secrets):
    """The names of the files below a directory in which one of the secrets is."""
    wanted = [spelling for secret in secrets for spelling in spellings(secret)]
    return [
        path.name
        for path in sorted(directory.rglob("*"))
        if path.is_file()
        and not path.is_symlink()
        and any(spelling in block for block in _blocks(path) for spelling in wanted)
    ]
