"""Reading and writing users' files: a failure is an `InputError` and loses nothing."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import InputError

MOST_BYTES = 256 << 20


@contextmanager
def reporting(action: str, file: str | Path) -> Iterator[None]:
    """Turns the system's refusal to act on a file into one line that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action}: {error.strerror or error}", str(file)) from None


def read_within_limit(file: BinaryIO, name: str) -> bytes:
    data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise InputError(f"it is larger than {MOST_BYTES >> 20} MiB", name)
    return data


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    """Afterwards `path` holds all of `data`, or what it held before."""
    with reporting("write", path):
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            path.write_bytes(data)
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            draft.write_bytes(data)
            if mode is not None:
                draft.chmod(mode)
            elif target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def check_destinations(inputs: Sequence[str], paths: Sequence[Path]) -> None:
    """Refuses, before any work is done, files that cannot or must not be written."""
    for index, path in enumerate(paths):
        with reporting("write", path):
            if path.is_dir() or not path.resolve().parent.is_dir():
                raise InputError("cannot write: it is a folder, or in none that exists", str(path))
            if path.exists() and any(map(path.samefile, filter(os.path.exists, inputs))):
                raise InputError("this is an input, which is never changed", str(path))
            if path.resolve() in (other.resolve() for other in paths[:index]):
                raise InputError("two outputs cannot share a file", str(path))


def printable(text: str) -> str:
    """One line that a terminal or an assembler takes as text, whatever a name in it holds."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mcsynth"
