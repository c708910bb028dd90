"""Where compiled code is kept.

It is read from the package's own folder too where that is read-only, so one warm-up by whoever
installed it serves all users.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..caches import recall
from ..errors import InputError
from ..files import cache_folder


def beside_kernels(name: str) -> Path | None:
    """A file in the folder to which compiled code is written, if any can be written."""
    folder = _writable_folder()
    return folder and folder / name


def recall_compiled(name: str) -> bytes | None:
    return next(filter(None, (recall(folder / name) for folder in _folders())), None)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


@cache
def _folders() -> list[Path]:
    package = Path(__file__).parents[1]
    own = f"kernels-{digest(str(package))}"  # or installations would clear out each other's
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, own)]
    folders = [package / "__pycache__" / "kernels"]
    with suppress(InputError):
        folders.append(cache_folder() / own)
    return folders


@cache
def _writable_folder() -> Path | None:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None
