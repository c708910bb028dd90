"""Operands as text and Capstone give them, before a form fixes their widths."""

from __future__ import annotations

from dataclasses import dataclass

from mcsynth.errors import InputError
from mcsynth.formats.assembly.expression import Sum, write_number
from mcsynth.formats.assembly.writing import quoted
from mcsynth.machine import Location
from mcsynth.term import Term, base_and_offset, extract, sext, symbol
from mcsynth.term.operators import EXTRACT, SEXT, SYMBOL

from .registers import NAMES, Registers

# The linker rewrites the code around these, or gives them a value that depends on their place.
_PINNED = ("@tlsgd", "@tlsld", "@tlsdesc", "@tlscall", "@gottpoff", "@gotntpoff", "@indntpoff")


@dataclass(frozen=True, slots=True)
class Value:
    """`number`, plus a symbol's address if it has one: all of it if `full`, or its low 32 bits."""

    number: int = 0
    symbol: str = ""
    full: bool = False

    @classmethod
    def of_sum(cls, total: Sum) -> Value:
        if not total.names:
            return cls(total.number)
        (name, factor), *others = total.names
        if others or factor != 1:
            raise InputError("only one symbol plus a number is modelled, no other arithmetic")
        if name == "_GLOBAL_OFFSET_TABLE_" or any(mark in name.lower() for mark in _PINNED):
            raise InputError(f"the linker needs the instruction with {name} as and where it is")
        return cls(total.number, name.replace('"', ""))

    @classmethod
    def of_term(cls, term: Term) -> Value:
        named, number = base_and_offset(term)
        if named is None:
            return cls(number)
        full = named.op is SYMBOL and named.width == 64
        while named.op is SEXT or (named.op is EXTRACT and named.value == 0):
            named = named.args[0]
        if named.op is not SYMBOL:
            raise InputError(f"{term} is neither a number nor a symbol plus a number")
        return cls(number, named.name, full)

    def symbol_term(self, width: int, word: int) -> Term:
        address = symbol(self.symbol, word)
        return (address if self.full else sext(extract(address, 0, 32), width)) + self.number

    def spelled(self) -> str:
        if not self.symbol:
            return write_number(self.number)
        rest, at, modifier = self.symbol[1:].partition("@")  # a name may start with @
        name = quoted(self.symbol[0] + rest) + at + modifier
        return f"{name}+{write_number(self.number)}".replace("+-", "-") if self.number else name


@dataclass(frozen=True, slots=True)
class Memory:
    """A memory operand, of `width` 0 if the text gives none. A `relative` one counts from RIP."""

    width: int
    displacement: Value
    base: Location | None = None
    index: Location | None = None
    scale: int = 1
    relative: bool = False


Written = Location | Value | Memory


@dataclass(frozen=True, slots=True)
class Statement:
    """An instruction in Intel's order. `width` is the operation's, where a suffix gives it."""

    mnemonic: str
    operands: tuple[Written, ...] = ()
    width: int = 0


def value_of(operand: Written) -> Value:
    """The immediate or the displacement; zero for a register."""
    value = operand.displacement if isinstance(operand, Memory) else operand
    return value if isinstance(value, Value) else Value()


def find_register(registers: Registers, name: str) -> Location | None:
    """Return the register of that name, or None if the name may be a symbol's."""
    name = name.upper()
    if register := registers.by_name.get(name) or registers.named_vectors.get(name):
        return register
    if name in _WIDE_ONLY or any(name in names for names in NAMES.values()):
        raise InputError(f"{name.lower()} is no {registers.word}-bit register; is the ISA right?")
    if name in ("CS", "DS", "ES", "FS", "GS", "SS", "ST", "EIP") or (
        name[-1].isdigit() and name.rstrip("0123456789") in _OTHER_FILES
    ):
        raise InputError(f"the register {name.lower()} is not modelled")
    return None


_WIDE_ONLY = {"RIP", *(f"{letter}MM{number}" for letter in "XY" for number in range(8, 16))}
_OTHER_FILES = ("CR", "DR", "ST", "MM", "XMM", "YMM", "ZMM")


def check_segment(segment: str, memory: Memory) -> Memory:
    """Refuse any segment but the default one, which listings often name."""
    stacked = memory.base is not None and memory.base.name[1:] in ("SP", "BP")
    if segment.lower() not in ("", "flat", "ss" if stacked else "ds"):
        raise InputError(f"the segment prefix {segment.lower()} is not modelled")
    return memory
