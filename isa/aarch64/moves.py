"""Copies, constants and addresses. They are imported first, as their rows are special cases."""

from dataclasses import replace

from mcsynth.machine import Cpu, Operand
from mcsynth.term import Term, bit, concat, const, extract, insert, to_signed, zext

from . import symbols
from .encoding import Encoding
from .fields import NumberField, bitmask, multiple, number
from .registers import FLAGS
from .table import SF, WIDTHS, Family, Meaning, assign, computing

_LOWEST_FLAG = 28

mov = computing(lambda value: value)


def _movk(low: int) -> Meaning:
    def movk(cpu: Cpu, dst: Operand, half: Term) -> None:
        assign(cpu, dst, insert(cpu[dst], extract(cpu[half], 0, 16), low))

    return movk


def _declare_moves(width: int) -> None:
    sf, lows = SF[width], range(0, width, 16)

    def wide(name: str, opcode: int, low: int, step: int, bias: int = 0) -> Encoding:
        syntax = f"{name} <Rd>, <half>" + (f", lsl #{low}" if low else "{, lsl #0}")
        half = multiple(width, 5, 16, step, bias)
        return Encoding(syntax, opcode | sf | low << 17, width, half=half)

    constants = [
        Encoding("mov <Rd>, <value>", None, width, value=number(width, 0, 0)),
        *(wide("movz", 0x52800000, low, 1 << low) for low in lows),
        *(wide("movn", 0x12800000, low, -1 << low, -1) for low in lows),
        Encoding("mov <Rd|>, <mask>", 0x320003E0 | sf, width, mask=bitmask(width)),
        Encoding("mov <Rd>, <zero>", 0x2A1F03E0 | sf, width, zero=number(width, 0, 0)),
    ]
    Family("mov", mov, constants)
    copies = [
        Encoding("mov <Rd>, <Rm>", 0x2A0003E0 | sf, width),
        Encoding("mov <Rd|SP>, <Rn|SP>", 0x11000000 | sf, width),
    ]
    Family("mov", mov, copies)
    for low in lows:
        Family(f"movk.{low}", _movk(low), [wide("movk", 0x72800000, low, 1)], rarity=1)


def _declare_address(name: str, opcode: int, step: int, part: str) -> None:
    def decode(word: int) -> int:
        return step * to_signed(word >> 3 & 0x1FFFFC | word >> 29 & 3, 21)

    def encode(value: int, _: int) -> int:
        return (value // step & 3) << 29 | (value // step & 0x1FFFFC) << 3

    place = NumberField(64, 0x60FFFFE0, range(0), decode, encode, part=part)
    Family(name, mov, [Encoding(f"{name} <Xd>, <place>", opcode, 64, place=place)])


def place_field(low: int, bits: int) -> NumberField:
    """Make a field that counts words from its instruction."""
    return replace(number(64, low, bits, 4, signed=True), part=symbols.WHOLE)


def mrs(cpu: Cpu, dst: Operand) -> None:
    assign(cpu, dst, zext(concat(*(cpu[flag] for flag in FLAGS), const(0, _LOWEST_FLAG)), 64))


def msr(cpu: Cpu, src: Operand) -> None:
    for index, flag in enumerate(reversed(FLAGS), _LOWEST_FLAG):
        cpu[flag] = bit(cpu[src], index)


for _width in WIDTHS:
    _declare_moves(_width)
_declare_address("adr", 0x10000000, 1, symbols.WHOLE)
_declare_address("adrp", 0x90000000, 4096, symbols.PAGE)
READ_FLAGS = Family("mrs", mrs, [Encoding("mrs <Xt>, nzcv", 0xD53B4200, 64)])
WRITE_FLAGS = Family("msr", msr, [Encoding("msr nzcv, <Xt>", 0xD51B4200, 64)], [(), (0,)])
Family("nop", lambda cpu: None, [Encoding("nop", 0xD503201F, 64)])
