"""Addition, subtraction and logic with every kind of second operand; products and quotients."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mcsynth.machine import Cpu, Operand
from mcsynth.term import FALSE, Term, ashr, binary, const, eq, extract, ite, msb, sext, ult, zext
from mcsynth.term.operators import SDIV, UDIV, Op
from mcsynth.term.words import multiply_high

from . import symbols
from .encoding import Encoding
from .fields import NumberField, bitmask, multiple, number
from .immediates import rotated
from .registers import CF, NF, VF, ZF
from .table import SF, WIDTHS, Family, Meaning, assign, computing

# Computes a result from two values, and may set the flags.
_Operation = Callable[[Cpu, Term, Term], Term]

SHIFTS: dict[str, Callable[[Term, Term], Term]] = {
    "lsl": operator.lshift,
    "lsr": operator.rshift,
    "asr": ashr,
    "ror": rotated,
}
_EXTENSIONS = ("uxtb", "uxth", "uxtw", "uxtx", "sxtb", "sxth", "sxtw", "sxtx")
_SETS_FLAGS, _SUBTRACTS = 1 << 29, 1 << 30


def _set_flags(cpu: Cpu, result: Term, carry: Term = FALSE, overflow: Term = FALSE) -> Term:
    cpu[NF], cpu[ZF], cpu[CF], cpu[VF] = msb(result), eq(result, 0), carry, overflow
    return result


def adds(cpu: Cpu, a: Term, b: Term, carry: Term = FALSE) -> Term:
    total = a + b + zext(carry, a.width)
    return _set_flags(
        cpu, total, ult(total, a) | carry & eq(total, a), msb((a ^ total) & (b ^ total))
    )


def subs(cpu: Cpu, a: Term, b: Term, borrow: Term = FALSE) -> Term:
    """The carry says that nothing was borrowed."""
    total = a - b - zext(borrow, a.width)
    return _set_flags(cpu, total, ~(ult(a, b) | borrow & eq(a, b)), msb((a ^ b) & (a ^ total)))


# With their opcodes, and the positions of the zero register that make something new of them.
_ANY_ZEROS = [(), (0,), (1,), (0, 1)]
_SUMS: dict[str, tuple[int, _Operation, list[tuple[int, ...]]]] = {
    "add": (0, lambda _, a, b: a + b, [()]),
    "sub": (_SUBTRACTS, lambda _, a, b: a - b, [(), (1,)]),
    "adds": (_SETS_FLAGS, adds, _ANY_ZEROS),
    "subs": (_SUBTRACTS | _SETS_FLAGS, subs, _ANY_ZEROS),
}
_LOGIC: dict[str, tuple[int, _Operation, list[tuple[int, ...]]]] = {
    "and": (0x00000000, lambda _, a, b: a & b, [()]),
    "orr": (0x20000000, lambda _, a, b: a | b, [()]),
    "eor": (0x40000000, lambda _, a, b: a ^ b, [()]),
    "ands": (0x60000000, lambda cpu, a, b: _set_flags(cpu, a & b), [(), (0,)]),
    "bic": (0x00200000, lambda _, a, b: a & ~b, [()]),
    "orn": (0x20200000, lambda _, a, b: a | ~b, [(), (1,)]),
    "eon": (0x40200000, lambda _, a, b: a ^ ~b, [()]),
    "bics": (0x60200000, lambda cpu, a, b: _set_flags(cpu, a & ~b), [(), (0,)]),
}
_COMPLEMENTS = {"and": "bic", "orr": "orn", "eor": "eon", "ands": "bics"}
_WITH_CARRY: dict[str, tuple[int, _Operation]] = {
    "adc": (0, lambda cpu, a, b: a + b + zext(cpu[CF], a.width)),
    "sbc": (_SUBTRACTS, lambda cpu, a, b: a - b - zext(~cpu[CF], a.width)),
    "adcs": (_SETS_FLAGS, lambda cpu, a, b: adds(cpu, a, b, cpu[CF])),
    "sbcs": (_SUBTRACTS | _SETS_FLAGS, lambda cpu, a, b: subs(cpu, a, b, ~cpu[CF])),
}


def _applying(operation: _Operation, second: Callable[..., Term] = lambda b: b) -> Meaning:
    """Return the meaning whose second input is a function of all its remaining operands."""

    def meaning(cpu: Cpu, dst: Operand, a: Operand, *rest: Operand) -> None:
        assign(cpu, dst, operation(cpu, cpu[a], second(*(cpu[each] for each in rest))))

    return meaning


def count_field(width: int, low: int = 10) -> NumberField:
    return number(width, low, width.bit_length() - 1)


def _declare_shifted(
    name: str, width: int, opcode: int, operation: _Operation, zeros: list[tuple[int, ...]]
) -> None:
    plain = f"{name} <Rd>, <Rn>, <Rm>"
    Family(name, _applying(operation), [Encoding(plain, opcode, width)], zeros)
    for code, (shift, function) in enumerate(SHIFTS.items()):
        if shift != "ror" or name in _LOGIC:
            syntax, count = f"{plain}, {shift} <count>", count_field(width)
            row = Encoding(syntax, opcode | code << 22, width, count=count)
            rarity = 1 + (shift == "ror" or name in ("orn", "eon", "bics", "ands"))
            Family(f"{name}.{shift}", _applying(operation, function), [row], zeros, rarity=rarity)


def _extended(option: int, b: Term, count: Term) -> Term:
    low = extract(b, 0, min(8 << (option & 3), b.width))
    return (sext if option & 4 else zext)(low, count.width) << count


def _declare_extended(name: str, width: int, opcode: int, operation: _Operation) -> None:
    sets_flags, field = opcode & _SETS_FLAGS, number(width, 10, 3)
    count = replace(
        field, numbers=range(5), decode=lambda word: n if (n := word >> 10 & 7) < 5 else None
    )
    whole = _EXTENSIONS.index("uxtx" if width == 64 else "uxtw")
    for option, extension in enumerate(_EXTENSIONS):
        source = "<Rm>" if option & 3 == 3 else "<Wm>"
        start = f"{name} <Rd{'' if sets_flags else '|SP'}>, <Rn|SP>, {source}"
        spellings = ["{, lsl <count>}"] * (option == whole) + [f", {extension}{{ <count>}}"]
        rows = [Encoding(start + x, opcode | option << 13, width, count=count) for x in spellings]
        is_new = option == whole or 8 << (option & 3) < width
        zeros = _ANY_ZEROS[: 2 if sets_flags else 1] * is_new
        meaning = _applying(operation, partial(_extended, option))
        Family(f"{name}.{extension}", meaning, rows, zeros, rarity=1 + (option & 3 < 2))


def _declare_with_immediate(name: str, width: int, *signs: tuple[str, int]) -> None:
    """Adding a negative number is subtracting, in the flags too; so a family may have both rows."""
    _, operation, zeros = _SUMS[name]
    rows = []
    for shift, ending in (0, "{, lsl #0}"), (12, ", lsl #12"):
        for mnemonic, sign in signs:
            opcode = 0x11000000 | _SUMS[mnemonic][0] | SF[width] | bool(shift) << 22
            value = multiple(width, 10, 12, sign << shift)
            if (mnemonic, shift, width) == ("add", 0, 64):
                value = replace(value, part=symbols.PAGEOFF)
            elif sign < 0 and name != "add":  # the carries of adding and of subtracting 0 differ
                value = replace(value, excluded=0)
            syntax = f"{mnemonic} <Rd{'|SP' * (name == 'add')}>, <Rn|SP>, <value>{ending}"
            rows.append(Encoding(syntax, opcode, width, value=value))
    Family(name, _applying(operation), rows, [x for x in zeros if 1 not in x])


def _declare_with_mask(name: str, width: int, opcode: int, operation: _Operation) -> None:
    operands, mask = f"<Rd{'|SP' * (name != 'ands')}>, <Rn>, <mask>", bitmask(width)
    rows = [
        Encoding(f"{name} {operands}", opcode, width, mask=mask),
        Encoding(
            f"{_COMPLEMENTS[name]} {operands}", None, width, mask=replace(mask, unit=-1, bias=-1)
        ),
    ]
    # `and` and `orr` of the zero register are the only ways to set SP to a number.
    zeros = {"ands": [(0,)], "eor": []}.get(name, [(1,)])
    Family(name, _applying(operation), rows, [(), *zeros])


def _quotient(op: Op, a: Term, b: Term) -> Term:
    return ite(eq(b, 0), const(0, a.width), binary(op, a, b))


def _accumulating(extend: Callable[[Term, int], Term], subtracts: bool) -> Meaning:
    def accumulate(a: Term, b: Term, start: Term) -> Term:
        product = extend(a, start.width) * extend(b, start.width)
        return start - product if subtracts else start + product

    return computing(accumulate)


def _declare_products(name: str, operands: str, opcode: int, width: int, signed: bool) -> None:
    for subtracts in (False, True):
        mnemonic = name.format("sub" if subtracts else "add")
        row = Encoding(f"{mnemonic} <Rd>, {operands}, <Ra>", opcode | subtracts << 15, width)
        Family(mnemonic, _accumulating(sext if signed else zext, subtracts), [row], [(3,), ()])


def declare_binary(name: str, opcode: int, width: int, function: Callable[..., Term]) -> None:
    Family(name, computing(function), [Encoding(f"{name} <Rd>, <Rn>, <Rm>", opcode, width)])


def _declare(width: int) -> None:
    sf = SF[width]
    _declare_with_immediate("add", width, ("add", 1), ("sub", -1))
    _declare_with_immediate("subs", width, ("subs", 1), ("adds", -1))
    _declare_with_immediate("adds", width, ("adds", 1))
    for name, (opcode, operation, zeros) in _SUMS.items():
        _declare_shifted(name, width, 0x0B000000 | opcode | sf, operation, zeros)
        _declare_extended(name, width, 0x0B200000 | opcode | sf, operation)
    for name, (opcode, operation, zeros) in _LOGIC.items():
        if name in _COMPLEMENTS:
            _declare_with_mask(name, width, 0x12000000 | opcode | sf, operation)
        _declare_shifted(name, width, 0x0A000000 | opcode | sf, operation, zeros)
    for name, (opcode, operation) in _WITH_CARRY.items():
        zeros = [(), (1,), (2,), (1, 2)]
        zeros += [(0, *each) for each in zeros if opcode & _SETS_FLAGS]
        row = Encoding(f"{name} <Rd>, <Rn>, <Rm>", 0x1A000000 | opcode | sf, width)
        Family(name, _applying(operation), [row], zeros)
    _declare_products("m{}", "<Rn>, <Rm>", 0x1B000000 | sf, width, signed=False)
    declare_binary("udiv", 0x1AC00800 | sf, width, partial(_quotient, UDIV))
    declare_binary("sdiv", 0x1AC00C00 | sf, width, partial(_quotient, SDIV))


for _width in WIDTHS:
    _declare(_width)
_declare_products("sm{}l", "<Wn>, <Wm>", 0x9B200000, 64, signed=True)
_declare_products("um{}l", "<Wn>, <Wm>", 0x9BA00000, 64, signed=False)
declare_binary("smulh", 0x9B407C00, 64, lambda a, b: extract(sext(a, 128) * sext(b, 128), 64, 64))
declare_binary("umulh", 0x9BC07C00, 64, multiply_high)
