"""Reading and writing users' files: a failure is an `InputError` and loses nothing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


@contextmanager
def reporting(action: str, file: str | Path) -> Iterator[None]:
    """Turns the system's refusal to act on a file into one line that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action}: {error.strerror or error}", str(file)) from None


def write_atomically(path: Path, data: bytes) -> None:
    """Afterwards `path` holds all of `data`, or what it held before."""
    with reporting("write", path):
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            path.write_bytes(data)
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            draft.write_bytes(data)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def printable(text: str) -> str:
    """One line that a terminal or an assembler takes as text, whatever a name in it holds."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mcsynth"
