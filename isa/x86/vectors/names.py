"""The vector mnemonics, and the other ways in which assemblers and people write them."""

from dataclasses import replace

from mcsynth.machine import Location

from ..operands import Memory, Statement, Value, Written
from ..registers import NAMES, Registers
from . import meanings  # noqa: F401
from .families import FAMILIES, VectorFamily

MNEMONICS = dict.fromkeys(x for name in FAMILIES for x in (name, "v" + name.removeprefix("v")))

IMPLICIT_MASK = ("pblendvb", "blendvps", "blendvpd")
# These use at most 32 bits of a general register, though text may name all 64.
WORD_AT_MOST = {"pmovmskb", "movmskps", "movmskpd", "extractps"}
WORD_AT_MOST |= {"pextrb", "pextrw", "pinsrb", "pinsrw"}

_PREDICATES = (
    "eq/eq_oq lt/lt_os le/le_os unord/unord_q neq/neq_uq nlt/nlt_us nle/nle_us ord/ord_q "
    "eq_uq nge/nge_us ngt/ngt_us false/false_oq neq_oq ge/ge_os gt/gt_os true/true_uq "
    "eq_os lt_oq le_oq unord_s neq_us nlt_uq nle_uq ord_s "
    "eq_us nge_uq ngt_uq false_os neq_os ge_oq gt_oq true_us"
)
_HALVES = {"lqlq": 0x00, "hqlq": 0x01, "lqhq": 0x10, "hqhq": 0x11}

# Mnemonics that name their immediate, each with the plain mnemonic and that number.
_WITH_IMMEDIATE = {
    f"{v}cmp{name}{suffix}": (f"{v}cmp{suffix}", number)
    for v, count in (("", 8), ("v", 32))
    for number, names in enumerate(_PREDICATES.split()[:count])
    for name in names.split("/")
    for suffix in ("ps", "pd", "ss", "sd")
} | {
    f"{v}pclmul{halves}dq": (f"{v}pclmulqdq", number)
    for v in ("", "v")
    for halves, number in _HALVES.items()
}

# Where no register shows the size of a memory operand, AT&T syntax gives it by a suffix.
_FROM_INTEGER = ("cvtsi2ss", "cvtsi2sd", "vcvtsi2ss", "vcvtsi2sd")
_NARROWING = ("vcvtpd2ps", "vcvtpd2dq", "vcvttpd2dq")
_TO_INTEGER = [f"{v}cvt{t}s{kind}2si" for v in ("", "v") for t in ("", "t") for kind in "sd"]
_SUFFIXES = {32: "l", 64: "q", 128: "x", 256: "y"}
_WITH_SUFFIX = {
    name + _SUFFIXES[width]: (name, position, width)
    for names, position, widths in (
        (_FROM_INTEGER, -1, (32, 64)),
        (_TO_INTEGER, 0, (32, 64)),
        (_NARROWING, -1, (128, 256)),
    )
    for name in names
    for width in widths
}

SPELLINGS = (MNEMONICS | _WITH_IMMEDIATE | _WITH_SUFFIX).keys()


def families_of(mnemonic: str) -> list[VectorFamily]:
    return FAMILIES.get(mnemonic) or FAMILIES[mnemonic[1:]]


def spelled_out(statement: Statement, registers: Registers) -> Statement:
    """Give a statement its canonical mnemonic, and the operands that may be left out."""
    mnemonic, operands = statement.mnemonic, list(statement.operands)
    if mnemonic in _WITH_IMMEDIATE:
        mnemonic, number = _WITH_IMMEDIATE[mnemonic]
        operands.append(Value(number))
    elif mnemonic in _WITH_SUFFIX and operands:
        name, position, width = _WITH_SUFFIX[mnemonic]
        if isinstance(sized := operands[position], Memory):
            sized = operands[position] = replace(sized, width=sized.width or width)
        mnemonic = name if not isinstance(sized, Value) and sized.width == width else mnemonic
    elif mnemonic in IMPLICIT_MASK and len(operands) == 2:
        operands += registers.named("XMM0")
    elif mnemonic in ("movd", "vmovd") and any(map(_is_wide_register, operands)):
        mnemonic = mnemonic[:-1] + "q"
    elif mnemonic.removeprefix("v") in WORD_AT_MOST:
        operands = [_low_word(each, registers) for each in operands]
    return Statement(mnemonic, tuple(operands))


def in_att(statement: Statement) -> str:
    """Return the mnemonic in AT&T syntax."""
    match statement.operands:
        case (*_, Memory(width=width)) if statement.mnemonic in _FROM_INTEGER + _NARROWING:
            return statement.mnemonic + _SUFFIXES[width]
    return statement.mnemonic


def from_att(statement: Statement) -> Statement:
    """Read a statement as gas does, which takes an integer of no given size to have 32 bits."""
    match statement.operands:
        case (*_, Memory()) if statement.mnemonic in _FROM_INTEGER:
            return replace(statement, mnemonic=statement.mnemonic + _SUFFIXES[32])
    return statement


def _is_wide_register(operand: Written) -> bool:
    return isinstance(operand, Location) and operand.width == 64


def _low_word(operand: Written, registers: Registers) -> Written:
    if isinstance(operand, Location) and operand.width == 64:
        return registers.by_name[NAMES[32][NAMES[64].index(operand.name)]]
    return operand
