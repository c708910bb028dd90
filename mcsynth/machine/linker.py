"""Filling in the relocations of code that is about to run."""

from ..term import Valuation, evaluate, linear_form, to_signed
from .instruction import Code
from .isa import Isa


def link(isa: Isa, code: Code, valuation: Valuation, start: int) -> bytes | None:
    """Return the bytes of code at an address, or None if a symbol does not fit its field."""
    data = bytearray(code.data)
    for relocation in code.relocations:
        if relocation.size == isa.shortest_instruction > 1:
            return None  # its bits lie among those of the opcode
        value, bits = evaluate(relocation.value, valuation), 8 * relocation.size
        if relocation.relative:
            ends = (address + size for address, size, _ in isa.codec.sweep(code.data))
            end = next(end for end in ends if end > relocation.offset)
            value = to_signed((value - start - end) % (1 << isa.word), isa.word)
        elif bits < isa.word:
            addend = to_signed(linear_form(relocation.value)[1], relocation.value.width)
            value = to_signed((value - addend) % (1 << bits), bits) + addend
        else:
            value = to_signed(value, bits)
        if not -1 << bits - 1 <= value < 1 << bits - 1:
            return None
        field = slice(relocation.offset, relocation.offset + relocation.size)
        data[field] = value.to_bytes(relocation.size, isa.byte_order, signed=True)
    return bytes(data)
