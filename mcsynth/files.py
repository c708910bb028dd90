"""Reading and writing users' files: a failure is an `InputError` and loses nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from .errors import InputError
from .interrupts import uninterrupted

MOST_BYTES = 256 << 20


class Output(NamedTuple):
    path: Path
    data: bytes
    mode: int | None = None  # by default, that of the file that it replaces


@contextmanager
def reporting(action: str, file: str | Path) -> Iterator[None]:
    """Turns the system's refusal to act on a file into one line that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action}: {error.strerror or error}", str(file)) from None


def read_file(path: str | Path) -> bytes:
    with reporting("read", path), open(path, "rb") as file:
        return read_within_limit(file, str(path))


def read_within_limit(file: BinaryIO, name: str) -> bytes:
    data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise InputError(f"it is larger than {MOST_BYTES >> 20} MiB", name)
    return data


def is_stream(path: str | Path) -> bool:
    """A device, a pipe, or a name such as /dev/stdout for a file that this process has open."""
    folder = Path(os.path.realpath(os.path.dirname(path)))
    is_descriptor = folder == Path("/dev") or folder.match("/dev/fd") or folder.match("/proc/*/fd")
    is_plain = os.path.isfile(path) and not is_descriptor
    return os.path.exists(path) and not (is_plain or os.path.isdir(path))


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    """Afterwards `path` holds all of `data`, or what it held before. A link to it stays a link."""
    write_together([Output(path, data, mode)])


def write_together(outputs: Sequence[Output]) -> None:
    """Write several files. None is replaced until all of them are on the disk."""
    with ExitStack() as cleanup:
        drafts: list[tuple[Path, Path]] = []
        for output in outputs:
            with reporting("write", output.path):
                if is_stream(output.path):
                    with output.path.open("ab") as stream:
                        stream.write(output.data)
                    continue
                target = _target(output.path)
                draft = target.with_name(f".mcsynth-{os.urandom(8).hex()}")
                cleanup.callback(_discard, draft)
                _write_draft(draft, target, output)
                drafts.append((draft, target))
        with uninterrupted():
            for draft, target in drafts:
                with reporting("write", target):
                    draft.replace(target)


def _write_draft(draft: Path, target: Path, output: Output) -> None:
    with draft.open("xb") as file:
        mode = output.mode
        if target.exists():
            old = target.stat()
            mode = old.st_mode & 0o777 if mode is None else mode
            with suppress(OSError):  # only root may give a file away
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
        if mode is not None:
            os.fchmod(file.fileno(), mode)
        file.write(output.data)
        file.flush()
        os.fsync(file.fileno())


def _discard(draft: Path) -> None:
    with suppress(OSError):
        draft.unlink()


def _target(path: Path) -> Path:
    """The file behind any links, which need not exist."""
    with suppress(FileNotFoundError):
        path.stat()  # reports a loop of links
    return Path(os.path.realpath(path))


def check_destinations(inputs: Sequence[str], paths: Sequence[Path]) -> None:
    """Refuses, before any work is done, files that cannot or must not be written."""
    targets = set()
    for path in paths:
        with reporting("write", path):
            if path.is_dir():
                raise InputError("cannot write: it is a folder", str(path))
            if path.is_file() and any(map(path.samefile, filter(os.path.exists, inputs))):
                raise InputError("this is an input, which is never changed", str(path))
            if is_stream(path):
                continue
            if (target := _target(path)) in targets:
                raise InputError("two outputs cannot share a file", str(path))
            targets.add(target)
            if not target.parent.is_dir():
                raise InputError("cannot write: its folder does not exist", str(path))
            if not os.access(target.parent, os.W_OK):
                raise InputError("cannot write: its folder is read-only", str(path))
            if target.exists() and not os.access(target, os.W_OK):
                raise InputError("cannot write: it is read-only", str(path))


def printable(text: str) -> str:
    """Escape text, so that a terminal or an assembler takes it as one plain line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def cache_folder() -> Path:
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mcsynth"
    except RuntimeError:
        raise InputError("there is no home folder for a cache; set XDG_CACHE_HOME") from None
