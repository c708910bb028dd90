"""One function of a binary as code, with symbols where a linker has yet to fill it in."""

from collections.abc import Iterator
from itertools import pairwise

from ..errors import InputError, suggestion
from ..formats.image import Binary
from ..formats.sections import FunctionExtent, Section
from ..machine import Code, Relocation
from ..term import symbol


def function_code(binary: Binary, name: str) -> Code:
    known = {
        function.name: (section, function)
        for section in binary.sections
        for function in (*_unsized(binary, section), *section.functions)
    }
    if name not in known:
        raise InputError(f"there is no function {name!r}{suggestion(name, known)}", binary.file)
    section, function = known[name]
    data, relocations = bytearray(section.bytes_of(function)), []
    for start, size, _ in binary.isa.codec.sweep(bytes(data)) if section.relocated else ():
        for offset in range(start, start + size):
            if field := section.relocated.get(function.address + offset):
                if not field.symbol:
                    cause = f"{name} has a relocation that is not modelled, at offset {offset}"
                    raise InputError(f"{cause}; try its assembly text", binary.file)
                addend = field.addend + (start + size - offset) * field.relative
                value = symbol(field.symbol, binary.isa.word) + addend
                relocations.append(Relocation(offset, field.size, value, field.relative))
                data[offset : offset + field.size] = bytes(field.size)
    return Code(bytes(data), tuple(relocations))


def _unsized(binary: Binary, section: Section) -> Iterator[FunctionExtent]:
    """Yield a function for each exported label, since handwritten code seldom gives sizes."""
    starts = sorted(at for at in binary.exported if section.address <= at < section.end)
    for start, end in pairwise([*starts, section.end]):
        yield FunctionExtent(binary.labels.get(start, ""), start, end - start)
