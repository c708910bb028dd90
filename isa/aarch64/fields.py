"""The fields of an instruction word. Each one knows its bits, its text and its kind of operand."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import cast

from mcsynth.errors import InputError
from mcsynth.formats.assembly.expression import read_sum
from mcsynth.machine import Location, RegisterKind
from mcsynth.term import Term, const, to_signed

from . import symbols
from .immediates import EncodableKind, bitmask_encodings, bitmasks
from .registers import NAMED, NUMBERED, PREFERRED

# What a field holds. For the zero register it is the constant 0.
FieldValue = Location | Term

_SYNONYMS = {"ip0": "x16", "ip1": "x17", "fp": "x29", "lr": "x30"}
_REGISTER = rf"[xw](?:\d\d?|zr)|w?sp|{'|'.join(_SYNONYMS)}"
_LOWEST_BITS = {"d": (0,), "t": (0,), "n": (5,), "a": (10,), "u": (10,), "m": (16,), "nm": (5, 16)}


@dataclass(frozen=True)
class RegisterField:
    """`last` is what number 31 means: "SP", "ZR", or "" if it belongs to another encoding."""

    width: int
    lows: tuple[int, ...]
    last: str

    pattern = _REGISTER

    @property
    def mask(self) -> int:
        return sum(31 << low for low in self.lows)

    def get(self, word: int) -> FieldValue | None:
        number = word >> self.lows[0] & 31
        if any(word >> low & 31 != number for low in self.lows[1:]):
            return None
        if number == 31 and self.last != "SP":
            return const(0, self.width) if self.last else None
        return NUMBERED[self.width][number]

    def put(self, value: FieldValue, word: int) -> int:
        file = NUMBERED[self.width]
        return sum((file.index(value) if value in file else 31) << low for low in self.lows)

    def read(self, text: str) -> FieldValue | None:
        name = _SYNONYMS.get(text.lower(), text.lower())
        value = const(0, self.width) if name == self.write(const(0, 1)) else NAMED.get(name)
        return value if value and self.get(self.put(value, 0)) is value else None

    def write(self, value: FieldValue) -> str:
        return value.name.lower() if isinstance(value, Location) else "wx"[self.width // 64] + "zr"


@dataclass(frozen=True)
class NumberField:
    """A constant. Its text shows (value - `bias`) / `unit`, and in it a linker may put a `part`."""

    width: int
    mask: int
    numbers: range | None  # None stands for the bitmasks
    decode: Callable[[int], int | None]  # given the word
    encode: Callable[[int, int], int]  # given the value and the word's earlier fields
    unit: int = 1
    bias: int = 0
    part: str | None = None
    excluded: int | None = None  # a value for which the row means something else

    pattern = rf"(?!(?:{_REGISTER})(?:$|[,\]]))[^,\[\]#]+"

    @property
    def is_relative(self) -> bool:
        """Whether the field counts from the address of the instruction, or from its page."""
        return self.part in (symbols.WHOLE, symbols.PAGE)

    def get(self, word: int) -> FieldValue | None:
        value = self.decode(word)
        return None if value is None or value == self.excluded else const(value, self.width)

    def put(self, value: FieldValue, word: int) -> int:
        return self.encode(cast(Term, value).value, word) & self.mask

    def read(self, text: str) -> FieldValue | None:
        if self.is_relative or (self.part and re.search("[:@]", text)):
            return symbols.read(text, self.part or symbols.WHOLE)
        if ":" in text or (total := read_sum(text)).names:
            raise InputError(f"{text!r} is not a number, and no symbol is modelled here")
        value = self.bias + total.number * self.unit
        fits = -1 << self.width < value < 1 << self.width and value != self.excluded
        return const(value, self.width) if fits else None

    def write(self, value: FieldValue) -> str:
        assert isinstance(value, Term)
        if not value.is_const:
            linked = symbols.linked_value(value, self.part or symbols.WHOLE)
            linked = linked or symbols.linked_value(value, symbols.WHOLE)
            return symbols.write(linked) if linked else f"#{value}"
        number = (value.signed - self.bias) // self.unit
        is_short = self.numbers is not None and abs(number) <= 4096
        return (
            f"#{number}" if is_short or -1 << 16 < number < -4096 else f"#{number & value.ones:#x}"
        )


Field = RegisterField | NumberField


@cache
def register_field(name: str, width: int) -> RegisterField:
    """Make a field from a name in the manual's style, such as Rd, Wm or Xn|SP. R has `width`."""
    name, bar, last = name.partition("|")
    size = {"R": width, "W": 32, "X": 64}[name[0]]
    return RegisterField(size, _LOWEST_BITS[name[1:]], last if bar else "ZR")


def number(
    width: int, low: int, bits: int, step: int = 1, bias: int = 0, signed: bool = False
) -> NumberField:
    """Make a field that holds `bias` plus a multiple of `step`."""
    least, ones = -(1 << bits - 1) if signed else 0, (1 << bits) - 1
    first, last = sorted((bias + least * step, bias + (least + ones) * step))

    def decode(word: int) -> int:
        raw = word >> low & ones
        return bias + step * (to_signed(raw, bits) if signed else raw)

    def encode(value: int, _: int) -> int:
        return (to_signed(value, width) - bias) // step << low

    return NumberField(width, ones << low, range(first, last + 1, abs(step)), decode, encode)


def multiple(width: int, low: int, bits: int, step: int, bias: int = 0) -> NumberField:
    """Make a field like `number`, whose text shows the bits and not the value."""
    return replace(number(width, low, bits, step, bias), unit=step, bias=bias)


def bitmask(width: int) -> NumberField:
    def encode(value: int, _: int) -> int:
        return bitmask_encodings(width).get(value, 0) << 10

    return NumberField(
        width, 0x1FFF << 10, None, lambda word: bitmasks(width).get(word >> 10 & 0x1FFF), encode
    )


def kind_of(fields: Sequence[Field]) -> RegisterKind | EncodableKind:
    """Return the kind of operand that one of these fields, which are of one class, can hold."""
    width = fields[0].width
    if not (numbers := [each for each in fields if isinstance(each, NumberField)]):
        return _registers(width, any(cast(RegisterField, each).last == "SP" for each in fields))
    absolute = [each.numbers for each in numbers if not each.is_relative]
    part = next((each.part for each in numbers if each.part is not None), None)
    return _constants(width, tuple(dict.fromkeys(filter(None, absolute))), None in absolute, part)


@cache
def _registers(width: int, has_stack_pointer: bool) -> RegisterKind:
    return RegisterKind(tuple(NUMBERED[width][n] for n in PREFERRED if n < 31 or has_stack_pointer))


@cache
def _constants(
    width: int, ranges: tuple[range, ...], masks: bool, part: str | None
) -> EncodableKind:
    signed = any(each.start < 0 for each in ranges)
    largest = max((max(~each[0], each[-1]) for each in ranges), default=0)
    bits = width if masks or not ranges else min(largest.bit_length() + signed, width)
    return EncodableKind(width, bits, signed or bits == width, ranges, masks, part)
