"""A program's instructions as arrays, from which straight-line windows can be cut quickly."""

from __future__ import annotations

import hashlib
import logging
import re
from dataclasses import dataclass
from functools import cache, cached_property
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..caches import keep, recall
from ..errors import InputError
from ..files import cache_folder, read_file
from ..formats.binary import load_binary
from ..formats.image import Binary
from ..machine import Cpu, Isa
from ..term import Term, linear_form
from ..term.operators import CONCAT, EXTRACT, LOAD, SEXT, VAR

log = logging.getLogger("mcsynth")

SURVEY_VERSION = 1

_CONSTANT = re.compile(r"(?:[-+] ?)?(?<![\w*])(?:0x[0-9a-f]+|\d+)\b")
_TARGET = re.compile(r"(?:.*, )?#?(0x[0-9a-f]+)")
_COPIES = (VAR, LOAD, EXTRACT, CONCAT, SEXT)


@dataclass(frozen=True)
class ProgramSurvey:
    """An entry for each instruction that a window may hold, in the order of the file."""

    address: NDArray[np.int64]
    offset: NDArray[np.int64]  # in `code`; it has one more entry, for the end
    shape: NDArray[np.uint64]  # a hash of the instruction's text without its constants
    computes: NDArray[np.bool_]  # it does arithmetic, not only copying or comparing
    opens: NDArray[np.bool_]  # control may come from elsewhere than the entry before
    code: NDArray[np.uint8]

    @cached_property
    def room(self) -> NDArray[np.int64]:
        """The length of the longest window that starts at each instruction."""
        ends = np.append(np.flatnonzero(self.opens), len(self.opens))
        return np.asarray(ends[np.cumsum(self.opens)] - np.arange(len(self.opens)))

    def bytes_of(self, start: int, length: int) -> bytes:
        return self.code[self.offset[start] : self.offset[start + length]].tobytes()


def survey_file(path: Path, isa: Isa) -> ProgramSurvey:
    """Return a program's index. It is cached under the file's contents and the forms."""
    data = read_file(path)
    key = hashlib.sha256(data + repr(isa.forms).encode()).hexdigest()[:32]
    kept = cache_folder() / "surveys" / f"v{SURVEY_VERSION}-{key}"
    if not (packed := recall(kept)):
        log.info("surveying %s", path.name)
        arrays = BytesIO()
        np.savez(arrays, **vars(survey(load_binary(data, str(path)))))
        keep(kept, packed := arrays.getvalue())
    with np.load(BytesIO(packed)) as loaded:
        return ProgramSurvey(**loaded)


def survey(binary: Binary) -> ProgramSurvey:
    """Index the instructions within a program's functions, so that no data is taken for code."""
    # The codec would build every one of millions of instructions, and tells no jump's target.
    if not (disassembler := binary.isa.toolchain.disassembler):
        raise InputError(f"{binary.isa.name} has no disassembler for whole programs", binary.file)
    engine = disassembler()
    shape_of = cache(lambda operands: _CONSTANT.sub("#", operands))
    kinds: dict[tuple[str, str], tuple[int, bool] | None] = {}
    addresses, sizes, shapes, computes, entries, code = [], [], [], [], [], bytearray()
    for section in binary.sections:
        end = 0
        for function in section.functions:
            if function.address < end:
                continue  # another name for bytes already read
            data, end = section.bytes_of(function), function.address + function.size
            entries.append(function.address)
            for address, size, mnemonic, operands in engine.disasm_lite(data, function.address):
                piece = data[address - function.address : address - function.address + size]
                if (text := (mnemonic, shape_of(operands))) not in kinds:
                    kinds[text] = _classify(binary.isa, piece, text)
                if kind := kinds[text]:
                    addresses.append(address)
                    sizes.append(size)
                    shapes.append(kind[0])
                    computes.append(kind[1])
                    code += piece
                elif target := _TARGET.fullmatch(operands):
                    entries.append(int(target[1], 16) % (1 << 63))
    starts, lengths = np.array(addresses, np.int64), np.array(sizes, np.int64)
    return ProgramSurvey(
        address=starts,
        offset=np.append(0, np.cumsum(lengths)),
        shape=np.array(shapes, np.uint64),
        computes=np.array(computes, bool),
        opens=(starts != np.roll(starts + lengths, 1)) | np.isin(starts, entries),
        code=np.frombuffer(code, np.uint8),
    )


def _classify(isa: Isa, data: bytes, text: tuple[str, str]) -> tuple[int, bool] | None:
    """An instruction's shape and whether it computes; None for padding and the unmodelled."""
    _, _, instruction = next(isa.codec.sweep(data))
    if instruction is None:
        return None
    cpu = Cpu(isa).run([instruction])
    changed = {at: value for at, value in cpu.written.items() if value is not at.initial}
    if not changed and not cpu.accesses:
        return None
    results = [changed[at] for at in isa.registers if at in changed and at is not isa.stack_pointer]
    results += cpu.memory.args[2:]
    sets_flags = any(flag in changed for flag in isa.flags)
    computes = any(not value.is_const and (sets_flags or not _is_copy(value)) for value in results)
    return int.from_bytes(hashlib.sha256(repr(text).encode()).digest()[:8]), computes


def _is_copy(value: Term) -> bool:
    """A register or a load, perhaps resized or with a displacement."""
    parts = linear_form(value)[0]
    return [(part.op in _COPIES, factor) for part, factor in parts.items()] == [(True, 1)]
