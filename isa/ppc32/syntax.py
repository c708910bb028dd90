"""Between PowerPC instructions and their text, extended mnemonics included."""

import re
from collections.abc import Iterator
from dataclasses import replace

from mcsynth.errors import InputError, suggestion
from mcsynth.formats.assembly.expression import read_sum, write_number
from mcsynth.formats.assembly.statement import split_statement
from mcsynth.machine import (
    Address,
    ImmediateKind,
    Instruction,
    Kind,
    Location,
    MemoryKind,
    Operand,
    RegisterKind,
)
from mcsynth.term import Term, const, extract, leaves, sext, symbol, to_signed, zext
from mcsynth.term.operators import SYMBOL

from .registers import FIELDS, GENERAL
from .table import FIELD, FORMS

# By mnemonic and number of operands.
_EXTENDED = {
    ("sub", 3): "subf {0},{2},{1}",
    ("subc", 3): "subfc {0},{2},{1}",
    ("subi", 3): "addi {0},{1},-({2})",
    ("subis", 3): "addis {0},{1},-({2})",
    ("subic", 3): "addic {0},{1},-({2})",
    ("mtcr", 1): "mtcrf 255,{0}",
    ("rotlw", 3): "rlwnm {0},{1},{2},0,31",
    ("rotrwi", 3): "rotlwi {0},{1},(32-({2}))&31",
    ("extlwi", 4): "rlwinm {0},{1},{3},0,({2})-1",
    ("extrwi", 4): "rlwinm {0},{1},({2}+{3})&31,32-({2}),31",
    ("inslwi", 4): "rlwimi {0},{1},(32-({3}))&31,{3},{2}+{3}-1",
    ("insrwi", 4): "rlwimi {0},{1},(32-({2}+{3}))&31,{3},{2}+{3}-1",
    ("clrlslwi", 4): "rlwinm {0},{1},{3},({2})-({3}),31-({3})",
    **{(name, 2): name + " 0,{0},{1}" for name in ("cmpw", "cmpwi", "cmplw", "cmplwi")},
}
MNEMONICS = {*FORMS, "la", *(name + dot for name, _ in _EXTENDED for dot in ("", "."))}

_DISPLACED = re.compile(r"(.*)\(([^()]*)\)")
HALF_OF_SYMBOL = re.compile(r"[A-Za-z_.(][\w.$+\-()]*@[\w@]+")


def read(mnemonic: str, texts: list[str]) -> Instruction:
    mnemonic, texts = _basic(mnemonic, texts)
    if mnemonic not in FORMS:
        hint = suggestion(mnemonic, MNEMONICS)
        raise InputError(f"{mnemonic} is not a modelled instruction{hint}")
    form = FORMS[mnemonic]
    wanted = sum(2 if _is_indexed(kind) else 1 for kind in form.kinds)
    if len(texts) != wanted:
        raise InputError(f"{mnemonic} takes {wanted} operands")
    if mnemonic in ("lis", "addis") and not HALF_OF_SYMBOL.fullmatch(texts[-1]):
        upper = _number(texts[-1])
        texts = [*texts[:-1], str(to_signed(upper, 16) if 0 <= upper < 1 << 16 else upper)]
    remaining = iter(texts)
    operands = tuple(_operand(kind, remaining) for kind in form.kinds)
    match operands:
        case (dst, Address(base=base)) if dst is base and re.fullmatch("l..ux?", mnemonic):
            raise InputError("a load cannot update the register that it loads")
    return canonical(Instruction(form, operands))


def canonical(instruction: Instruction) -> Instruction:
    """The one instruction that stands for all that have the same bytes."""
    stem, dot, _ = instruction.form.mnemonic.partition(".")
    operands = instruction.operands
    numbers = [each.value for each in operands if isinstance(each, Term) and each.is_const]
    match stem, numbers:
        case ("or" | "nor", _) if operands[1] is operands[2]:
            return Instruction(FORMS[("mr" if stem == "or" else "not") + dot], operands[:2])
        case ("ori", [0]) if operands[0] is operands[1] is GENERAL[0]:
            return Instruction(FORMS["nop"])
        case ("slwi" | "srwi" | "clrlwi" | "clrrwi", [0]) | ("rlwinm", [_, 0, 31]):
            stem, count = "rotlwi", numbers[0]
        case ("rlwinm", [count, 0, last]) if count + last == 31:
            stem = "slwi"
        case ("rlwinm", [turn, count, 31]) if turn + count == 32 or not turn:
            stem = "srwi" if turn else "clrlwi"
        case ("rlwinm", [0, 0, last]):
            stem, count = "clrrwi", 31 - last
        case _:
            return instruction
    return Instruction(FORMS[stem + dot], (*operands[:2], const(count, 32)))


def _basic(mnemonic: str, texts: list[str]) -> tuple[str, list[str]]:
    stem, dot, rest = mnemonic.partition(".")
    if not rest and (template := _EXTENDED.get((stem, len(texts)))):
        stem, texts = split_statement(template.format(*texts))
        mnemonic = stem + dot
    if mnemonic == "la" and len(texts) == 2 and (parts := _DISPLACED.fullmatch(texts[1])):
        mnemonic, texts = "addi", [texts[0], parts[2], parts[1]]
    if mnemonic in ("addi", "addis") and len(texts) == 3 and not _base(texts[1]):
        return "li" + mnemonic[4:], [texts[0], texts[2]]
    if stem in ("rlwinm", "rlwimi", "rlwnm") and len(texts) == 4:
        return mnemonic, [*texts[:3], *map(str, _ends_of_mask(_number(texts[3])))]
    return mnemonic, texts


def _ends_of_mask(mask: int) -> tuple[int, int]:
    bits = f"{mask:032b}" if mask >= 0 else f"{mask + (1 << 32):032b}"
    if bits == "1" * 32:
        return 0, 31
    if len(bits) != 32 or (bits[-1] + bits).count("01") != 1:
        raise InputError(f"the mask {mask:#x} is not one run of ones")
    return (bits[-1] + bits).index("01"), (bits + bits[0]).index("10")


def _is_indexed(kind: Kind) -> bool:
    return isinstance(kind, MemoryKind) and None not in kind.indexes


def _operand(kind: Kind, texts: Iterator[str]) -> Operand:
    text = next(texts)
    if isinstance(kind, RegisterKind):
        return _register(text, "cr", FIELDS) if kind is FIELD else _register(text, "r", GENERAL)
    if isinstance(kind, ImmediateKind):
        return _immediate(kind, text)
    if _is_indexed(kind):
        address = Address(kind.width, const(0, 32), _base(text), _register(next(texts)))
    elif parts := _DISPLACED.fullmatch(text):
        address = Address(kind.width, _immediate(kind.displacement, parts[1]), _base(parts[2]))
    else:
        raise InputError(f"{text!r} is not offset(register)")
    if address.base not in kind.bases:
        raise InputError("r0 cannot be a base that is updated")
    return address


def _register(text: str, prefix: str = "r", file: tuple[Location, ...] = GENERAL) -> Location:
    name = text.strip().lower().removeprefix("%")
    number = ("r1" if name == "sp" else name).removeprefix(prefix)
    if number not in map(str, range(len(file))):
        raise InputError(f"{text!r} is none of {prefix}0 to {prefix}{len(file) - 1}")
    return file[int(number)]


def _base(text: str) -> Location | None:
    return None if (register := _register(text)) is GENERAL[0] else register


def _number(text: str) -> int:
    total = read_sum(text)
    if total.names:
        raise InputError(f"{text!r} is neither a number nor half of a symbol, such as name@l")
    return total.number


def _immediate(kind: ImmediateKind, text: str) -> Term:
    if kind.bits == 16 and HALF_OF_SYMBOL.fullmatch(text):
        return _half_of(symbol(text, 32), kind)
    number = _number(text)
    if not -1 << 31 <= number < 1 << 32 or not kind.fits(number % (1 << 32)):
        sign = "with" if kind.signed else "without"
        raise InputError(f"{text} does not fit in {kind.bits} bits {sign} a sign")
    return const(number, 32)


def _half_of(linked: Term, kind: ImmediateKind) -> Term:
    """The operand whose 16 bits the linker fills."""
    return (sext if kind.signed else zext)(extract(linked, 0, 16), 32)


def with_symbol(instruction: Instruction, value: Term) -> Instruction:
    """Return the instruction with `value`, which the linker supplies, in its 16-bit field."""
    kind = instruction.form.kinds[-1] if instruction.form.kinds else None
    kind = getattr(kind, "displacement", kind)
    if not isinstance(kind, ImmediateKind) or kind.bits != 16 or value.op is not SYMBOL:
        raise InputError("a relocation does not put a symbol in one of its operands")
    return with_last(instruction, _half_of(value, kind))


def with_last(instruction: Instruction, value: Term) -> Instruction:
    *others, last = instruction.operands
    new = replace(last, displacement=value) if isinstance(last, Address) else value
    return Instruction(instruction.form, (*others, new))


def write(instruction: Instruction) -> str:
    operands = ", ".join(map(_write_operand, instruction.operands))
    return f"{instruction.form.mnemonic} {operands}".strip()


def _write_operand(operand: Operand | None) -> str:
    if isinstance(operand, Term):
        return write_number(operand.signed) if operand.is_const else leaves([operand])[0].name
    if not isinstance(operand, Address):
        return f"%{operand.name.lower()}" if operand else "0"
    if operand.index:
        return f"{_write_operand(operand.base)}, {_write_operand(operand.index)}"
    return f"{_write_operand(operand.displacement)}({_write_operand(operand.base)})"
