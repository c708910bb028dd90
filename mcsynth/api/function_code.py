"""One function of a binary as code, with symbols where a linker has yet to fill it in."""

from collections.abc import Iterator
from itertools import pairwise

from ..errors import InputError, unknown_name
from ..formats.image import Binary
from ..formats.sections import FunctionExtent, Section
from ..machine import Code


def function_code(binary: Binary, name: str) -> Code:
    known = {
        function.name: (section, function)
        for section in binary.sections
        for function in (*_unsized(binary, section), *section.functions)
    }
    if name not in known:
        raise unknown_name("function", name, known, binary.file)
    section, function = known[name]
    data, relocations = section.bytes_of(function), []
    for start, size, _ in binary.isa.codec.sweep(data) if section.relocated else ():
        for offset in range(start, start + size):
            if field := section.relocated.get(function.address + offset):
                if not field.symbol:
                    cause = f"{name} has a relocation that is not modelled, at offset {offset}"
                    raise InputError(f"{cause}; try its assembly text", binary.file)
                relocations.append(field.relocation(offset, start + size, binary.isa.word))
    return Code.unlinked(data, relocations)


def _unsized(binary: Binary, section: Section) -> Iterator[FunctionExtent]:
    """Yield a function for each exported label, since handwritten code seldom gives sizes."""
    starts = sorted(at for at in binary.exported if section.address <= at < section.end)
    for start, end in pairwise([*starts, section.end]):
        yield FunctionExtent(binary.labels.get(start, ""), start, end - start)
