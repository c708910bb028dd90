"""Running the system's assembler."""

from __future__ import annotations

import errno
import os
import re
import shutil
import subprocess
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ..deadline import leave_if_overdue
from ..errors import InputError
from ..files import reporting
from ..machine import Isa, isa_where
from ..term import ByteOrder
from .parsed import SHF_ALLOC, SHF_EXECINSTR, symbols_of

_MOST_SECONDS, _SECONDS_BETWEEN_LOOKS = 300, 0.05
_ERROR = re.compile(r"(?::(\d+))?(?::\d+)?: (?:fatal )?error: (.*)", re.IGNORECASE)


class Refusal(InputError):
    """An assembler's error in the text. Another assembler or target may still take it."""


class Object(NamedTuple):
    data: bytes
    names: frozenset[str]  # of all its symbols
    places: dict[str, tuple[int, int]]  # for those in code: which section of code, and where in it
    size: int  # of all that is loaded: code, data and unwind tables


def assemble(isa: Isa, text: bytes, file: str, chosen: tuple[str, ...] = ()) -> Object:
    """Assemble with the `chosen` command, or else the target's first that takes the text."""
    errors = []
    for command in [chosen] if chosen else isa.assemblers:
        if shutil.which(command[0]):
            try:
                return _read(run_assembler(command, text, file))
            except Refusal as error:
                errors.append(error)
    names = " or ".join(command[0] for command in isa.assemblers)
    missing = f"rewriting it needs {names}" if names else f"{isa.name} files cannot be rewritten"
    errors.sort(key=lambda error: ".addrsig" in error.cause)  # such text is for clang's own
    raise errors[0] if errors else Refusal(missing, file)


def run_assembler(command: tuple[str, ...], text: bytes, file: str) -> bytes:
    with reporting(f"run {command[0]} on it", file), TemporaryDirectory() as folder:
        source, output, log = (Path(folder, name) for name in ("in.s", "out.o", "log"))
        source.write_bytes(text)
        whole = [*command, "-I", str(Path(file).absolute().parent), "-o", str(output), "-"]
        if (status := _run_to_first_error(whole, source, log)) is None:
            raise InputError(f"{command[0]} does not finish it", file)
        if status:
            said = log.read_text(errors="replace")
            if not said or os.strerror(errno.ENOSPC) in said:  # a full disk loses the message too
                raise OSError("it was killed, or the temporary folder is full")
            found = _ERROR.search(said)
            line, cause = found.groups() if found else (None, f"exit status {status}")
            raise Refusal(f"{command[0]} refuses it: {cause}", file, int(line) if line else None)
        return output.read_bytes()


def _run_to_first_error(command: list[str], source: Path, log: Path) -> int | None:
    """Return the exit status, or None if it hangs. A wrong target gives an error for each line."""
    with source.open("rb") as text, log.open("wb") as messages:
        child = subprocess.Popen(command, stdin=text, stdout=messages, stderr=messages)
    try:
        with log.open(errors="replace") as said:
            for _ in range(round(_MOST_SECONDS / _SECONDS_BETWEEN_LOOKS)):
                with suppress(subprocess.TimeoutExpired):
                    return child.wait(_SECONDS_BETWEEN_LOOKS)
                leave_if_overdue()
                if _ERROR.search(said.read().rpartition("\n")[0]):
                    return 1
        return None
    finally:
        child.kill()
        child.wait()


def target_of_object(data: bytes) -> Isa | None:
    """Return the target that the header of an ELF file names, if it is installed."""
    if not data.startswith(b"\x7fELF") or len(data) < 20:
        return None
    order: ByteOrder = "big" if data[5] == 2 else "little"
    wanted = int.from_bytes(data[18:20], order), 32 * data[4], order
    return isa_where(lambda isa: (isa.toolchain.elf_machine, isa.word, isa.byte_order) == wanted)


def _read(data: bytes) -> Object:
    import lief  # slow to import

    lief.logging.disable()
    elf = lief.ELF.parse(BytesIO(data))
    if elf is None:
        raise Refusal("the assembler does not write ELF files")
    code = (at for at, each in enumerate(elf.sections) if each.flags & SHF_EXECINSTR and each.size)
    numbers = {index: number for number, index in enumerate(code)}
    symbols = [(str(each.name), each.shndx, each.value) for each in symbols_of(elf)]
    places = {name: (numbers[home], value) for name, home, value in symbols if home in numbers}
    size = sum(each.size for each in elf.sections if each.flags & SHF_ALLOC)
    return Object(data, frozenset(name for name, _, _ in symbols), places, size)
