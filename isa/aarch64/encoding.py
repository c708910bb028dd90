"""One row of the table: a line of syntax and an opcode, between which its fields convert."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, cached_property

from mcsynth.machine import ORIGIN, Code, Relocation
from mcsynth.machine.jumps import address_of
from mcsynth.term import Term, const, symbol

from . import symbols
from .fields import Field, FieldValue, NumberField, register_field

_FIELD = re.compile(r"<([^>]+)>")
_OPTIONAL = re.compile(r"\{([^{}]*)\}")


class Encoding:
    """`syntax` is in the manual's style: `ldr <Xt>, [<Xn|SP>{, <offset>}]`.

    Names in upper case are registers, and the others are among `numbers`. What stands in braces may
    be left out, and is then 0. A row with no opcode is only a way to write the instruction.
    """

    def __init__(self, syntax: str, opcode: int | None, width: int, **numbers: NumberField) -> None:
        self.mnemonic, _, self.operands = syntax.partition(" ")
        self.opcode = opcode
        self.fields: list[Field] = [
            numbers.get(name) or register_field(name, width) for name in _FIELD.findall(syntax)
        ]

    @cached_property
    def mask(self) -> int:
        """The bits that the opcode fixes."""
        return ~sum(field.mask for field in self.fields) & 0xFFFFFFFF

    def decode(self, word: int, address: int, linked: Term | None) -> list[FieldValue] | None:
        """Return the values of the fields. `linked` is the value of the word's relocation."""
        part, operand = symbols.operand_of(linked) if linked else (None, None)
        values = []
        for field in self.fields:
            value = field.get(word)
            if isinstance(field, NumberField) and isinstance(value, Term):
                if operand and field.part == part:
                    value, operand = operand, None
                elif field.is_relative:
                    value = symbol(ORIGIN, 64) + (_start(field, address) + value.signed)
            if value is None:
                return None
            values.append(value)
        return None if operand else values

    def encode(self, values: Sequence[FieldValue], address: int) -> Code | None:
        if (word := self.opcode) is None:
            return None
        relocations = []
        for field, value in zip(self.fields, values, strict=True):
            if isinstance(field, NumberField) and not (isinstance(value, Term) and value.is_const):
                if field.part is None or not isinstance(value, Term):
                    return None
                if field.is_relative and (place := address_of(value)) is not None:
                    value = const(place - _start(field, address), 64)
                elif linked := symbols.linked_value(value, field.part):
                    relocations.append(Relocation(0, 4, linked, field.is_relative))
                    value = const(0, 64)
                else:
                    return None
            elif isinstance(field, NumberField) and field.is_relative:
                return None
            word |= field.put(value, word)
            if field.get(word) is not value:
                return None
        return Code(word.to_bytes(4, "little"), tuple(relocations))

    def texts(self, operands: str) -> Sequence[str] | None:
        """Cut operands, with no space around their punctuation, into a text for each field."""
        patterns = tuple(field.pattern for field in self.fields)
        found = _pattern(self.operands, patterns).fullmatch(operands)
        return found.groups("0") if found else None

    def write(self, values: Sequence[FieldValue]) -> str:
        texts = iter(field.write(value) for field, value in zip(self.fields, values, strict=True))
        text = _FIELD.sub(lambda _: next(texts), self.operands)
        return _OPTIONAL.sub(lambda part: "" if part[1].endswith("#0") else part[1], text)


def _start(field: NumberField, address: int) -> int:
    return address & ~symbols.IN_PAGE if field.part == symbols.PAGE else address


@cache
def _pattern(syntax: str, fields: tuple[str, ...]) -> re.Pattern[str]:
    groups = iter(fields)
    text = re.sub(r"[][]", r"\\\g<0>", syntax.replace(", ", ",")).replace(" #", " ?#?")
    text = _OPTIONAL.sub(r"(?:\1)?", text).replace(" <", " ?<")
    return re.compile(_FIELD.sub(lambda _: f"#?({next(groups)})", text), re.I)
