"""Conditional selects and conditional comparisons."""

from collections.abc import Callable
from functools import partial

from mcsynth.machine import Cpu, Operand
from mcsynth.term import Term, bit, const, ite, zext

from .arithmetic import adds, subs
from .conditions import ALWAYS, CONDITIONS, holds
from .encoding import Encoding
from .fields import number
from .registers import FLAGS
from .table import SF, WIDTHS, Family, assign

_EITHER_ZERO = [(), (1,), (2,), (1, 2)]
# With their opcodes, what they make of the second value, and the useful zero registers.
_SELECTS: dict[str, tuple[int, Callable[[Term], Term], list[tuple[int, ...]]]] = {
    "csel": (0x1A800000, lambda b: b, _EITHER_ZERO[:3]),
    "csinc": (0x1A800400, lambda b: b + 1, _EITHER_ZERO),
    "csinv": (0x5A800000, lambda b: ~b, _EITHER_ZERO),
    "csneg": (0x5A800400, lambda b: -b, _EITHER_ZERO[:2]),
}
_COMPARISONS = {"ccmp": (0x7A400000, subs), "ccmn": (0x3A400000, adds)}


def _select(
    change: Callable[[Term], Term], code: int, cpu: Cpu, dst: Operand, a: Operand, b: Operand
) -> None:
    condition, first, second = holds(cpu, code), cpu[a], change(cpu[b])
    if (first, second) == (const(0, first.width), const(1, first.width)):
        assign(cpu, dst, zext(~condition, first.width))
    else:
        assign(cpu, dst, ite(condition, first, second))


def _compare_if(
    compare: Callable[..., Term], code: int, cpu: Cpu, a: Operand, b: Operand, otherwise: Term
) -> None:
    condition = holds(cpu, code)
    compare(cpu, cpu[a], cpu[b])
    for index, flag in enumerate(reversed(FLAGS)):
        cpu[flag] = ite(condition, cpu[flag], bit(otherwise, index))


def _declare(width: int, code: int, condition: str) -> None:
    fixed, is_new = SF[width] | code << 12, code < ALWAYS
    for name, (opcode, change, zeros) in _SELECTS.items():
        row = Encoding(f"{name} <Rd>, <Rn>, <Rm>, {condition}", opcode | fixed, width)
        Family(f"{name}.{condition}", partial(_select, change, code), [row], zeros * is_new)
    for name, (opcode, compare) in _COMPARISONS.items():
        meaning = partial(_compare_if, compare, code)
        rarity = 1 + (compare is adds or condition in ("vs", "vc"))
        for second, bits in ("<Rm>", 0), ("<value>", 1 << 11):
            syntax = f"{name} <Rn>, {second}, <flags>, {condition}"
            row = Encoding(syntax, opcode | fixed | bits, width, **_NUMBERS[width])
            Family(f"{name}.{condition}", meaning, [row], [(), (0,)] * is_new, rarity=rarity)


_NUMBERS = {
    width: {"value": number(width, 16, 5), "flags": number(width, 0, 4)} for width in WIDTHS
}

for _width in WIDTHS:
    for _code, _condition in enumerate(CONDITIONS):
        _declare(_width, _code, _condition)
