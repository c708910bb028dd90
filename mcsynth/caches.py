"""Files that only save time: one that is missing, damaged or cannot be written is no error."""

import zlib
from contextlib import suppress
from pathlib import Path

from .errors import InputError
from .files import write_atomically


def keep(path: Path, data: bytes) -> None:
    with suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, zlib.compress(data, level=0))  # for its checksum


def recall(path: Path) -> bytes | None:
    try:
        return zlib.decompress(path.read_bytes())
    except (OSError, zlib.error):
        return None
