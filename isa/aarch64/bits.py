"""Shifts, bit fields, counts and reversals.

Each alias of `ubfm`, `sbfm` and `bfm` is a family, since its constants are easier to search for.
"""

from collections.abc import Callable
from functools import partial

from mcsynth.machine import Cpu, Operand
from mcsynth.term import Term, ashr, concat, const, extract, leading_zeros, sext, swap_bytes, zext

from .arithmetic import SHIFTS, count_field
from .encoding import Encoding
from .fields import NumberField
from .table import SF, WIDTHS, Family, Meaning, assign, computing

_SBFM, _BFM, _UBFM, _EXTR = 0x13000000, 0x33000000, 0x53000000, 0x13800000
_WIDE = {64: SF[64] | 1 << 22, 32: 0}


def _ones(length: Term) -> Term:
    return ~(const(-1, length.width) << length)


def ubfx(value: Term, low: Term, length: Term) -> Term:
    return value >> low & _ones(length)


def sbfx(value: Term, low: Term, length: Term) -> Term:
    return ashr(value << (value.width - low - length), value.width - length)


def ubfiz(value: Term, low: Term, length: Term) -> Term:
    return (value & _ones(length)) << low


def sbfiz(value: Term, low: Term, length: Term) -> Term:
    return sbfx(value, const(0, value.width), length) << low


def bfi(cpu: Cpu, dst: Operand, src: Operand, low: Term, length: Term) -> None:
    assign(cpu, dst, cpu[dst] & ~(_ones(length) << low) | ubfiz(cpu[src], low, length))


def bfxil(cpu: Cpu, dst: Operand, src: Operand, low: Term, length: Term) -> None:
    assign(cpu, dst, cpu[dst] & ~_ones(length) | ubfx(cpu[src], low, length))


def extr(high: Term, low: Term, count: Term) -> Term:
    return low >> count | high << (low.width - count)


def rbit(value: Term) -> Term:
    for distance in (1, 2, 4):
        alternate = value.ones // ((1 << distance) + 1)
        value = (value & alternate) << distance | value >> distance & alternate
    return swap_bytes(value)


def cls(value: Term) -> Term:
    return leading_zeros(value ^ ashr(value, 1)) - 1


def _reversed_within(size: int, value: Term) -> Term:
    lows = reversed(range(0, value.width, size))
    return concat(*(swap_bytes(extract(value, low, size)) for low in lows))


def _extension(extend: Callable[[Term, int], Term], size: int, width: int, value: Term) -> Term:
    return extend(extract(value, 0, size), width)


def _shift_by_register(shift: Callable[[Term, Term], Term], value: Term, count: Term) -> Term:
    return shift(value, count & value.width - 1)


def _declare_shifts(width: int) -> None:
    top, wide = width - 1, _WIDE[width]
    left = NumberField(
        width,
        top << 16 | top << 10,
        range(width),
        lambda word: (
            top - (word >> 10 & top) if (word >> 16 ^ (word >> 10) + 1) & top == 0 else None
        ),
        lambda count, _: (-count & top) << 16 | (top - count & top) << 10,
    )
    by_constant = {
        "lsl": ("<Rn>", _UBFM, left),
        "lsr": ("<Rn>", _UBFM | top << 10, count_field(width, 16)),
        "asr": ("<Rn>", _SBFM | top << 10, count_field(width, 16)),
        "ror": ("<Rnm>", _EXTR, count_field(width)),
    }
    for code, (name, (source, opcode, count)) in enumerate(by_constant.items()):
        row = Encoding(f"{name} <Rd>, {source}, <count>", opcode | wide, width, count=count)
        Family(name, computing(SHIFTS[name]), [row])
        opcode = 0x1AC02000 | code << 10 | SF[width]
        rows = [Encoding(f"{x} <Rd>, <Rn>, <Rm>", opcode, width) for x in (name, name + "v")]
        Family(name, computing(partial(_shift_by_register, SHIFTS[name])), rows)
    row = Encoding("extr <Rd>, <Rn>, <Rm>, <count>", _EXTR | wide, width, count=count_field(width))
    Family("extr", computing(extr), [row], rarity=1)


def _declare_extensions(width: int) -> None:
    for letter, size in ("b", 8), ("h", 16), ("w", 32):
        for name, opcode, extend in (f"sxt{letter}", _SBFM, sext), (f"uxt{letter}", _UBFM, zext):
            if size < width and (extend is sext or width == 32):
                row = Encoding(f"{name} <Rd>, <Wn>", opcode | _WIDE[width] | size - 1 << 10, width)
                Family(name, computing(partial(_extension, extend, size, width)), [row])


def _declare_fields(width: int) -> None:
    """The word has a rotation and the highest bit that is taken. Text has a place and a length."""
    top, lengths = width - 1, range(1, width + 1)

    def rotation(word: int) -> int:
        return word >> 16 & top

    def highest(word: int) -> int:
        return word >> 10 & top

    taken = NumberField(
        width,
        top << 10,
        lengths,
        lambda word: max(highest(word) + 1 - rotation(word), 0) or None,
        lambda length, word: rotation(word) + length - 1 << 10,
    )
    placed = NumberField(
        width,
        top << 10,
        lengths,
        lambda word: highest(word) + 1 if highest(word) < (rotation(word) or width) else None,
        lambda length, _: length - 1 << 10,
    )
    place = NumberField(
        width, top << 16, range(width), lambda word: -rotation(word) & top, lambda n, _: -n << 16
    )
    families: list[tuple[int, str, Meaning, str, Meaning]] = [
        (_UBFM, "ubfx", computing(ubfx), "ubfiz", computing(ubfiz)),
        (_SBFM, "sbfx", computing(sbfx), "sbfiz", computing(sbfiz)),
        (_BFM, "bfxil", bfxil, "bfi", bfi),
    ]
    for opcode, extracting, extracts, inserting, inserts in families:
        for name, meaning, low, length in (
            (extracting, extracts, count_field(width, 16), taken),
            (inserting, inserts, place, placed),
        ):
            syntax = f"{name} <Rd>, <Rn>, <low>, <length>"
            row = Encoding(syntax, opcode | _WIDE[width], width, low=low, length=length)
            Family(name, meaning, [row], rarity=1)


def _declare_unary(width: int) -> None:
    functions: dict[str, tuple[int, Callable[[Term], Term]]] = {
        "rbit": (0, rbit),
        "rev16": (1, partial(_reversed_within, 16)),
        "rev": (2 + (width == 64), swap_bytes),
        "clz": (4, leading_zeros),
        "cls": (5, cls),
    }
    functions |= {"rev32": (2, partial(_reversed_within, 32))} if width == 64 else {}
    for name, (code, function) in functions.items():
        row = Encoding(f"{name} <Rd>, <Rn>", 0x5AC00000 | code << 10 | SF[width], width)
        Family(name, computing(function), [row])


for _declare in _declare_shifts, _declare_extensions, _declare_fields, _declare_unary:
    for _width in WIDTHS:
        _declare(_width)
