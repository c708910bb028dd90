"""The addresses of an object file, whose relocations say which symbol each one belongs to.

An address may lie outside its symbol: gcc turns `table[c - 'a']` into an access at `table-388`.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from hashlib import sha256

from ...errors import InputError
from ...formats.image import Binary
from ...formats.sections import Field, Section
from ...machine import ORIGIN, Instruction
from ...machine.operands import mapped
from ...term import Term, const, extract, leaves, linear_form, sext, symbol, to_signed
from .linked import LinkedAddressSpace
from .routine import NumberUse

_LARGEST_COPY = 1 << 16  # bytes
_NAMELESS = ".origin_"


class ObjectAddressSpace(LinkedAddressSpace):
    """Constant data that other files cannot name gets a label, for a copy beside the result."""

    def __init__(self, binary: Binary, read_only: Collection[str], function: range) -> None:
        super().__init__(binary, read_only)
        self._function, self._copies = function, dict[str, bytes]()
        self._table = binary.table or 0
        fields = [field for each in binary.sections for field in each.relocated.values()]
        direct = {x.symbol.removesuffix("@GOTOFF") for x in fields}
        is_absolute = any(
            x.size == 4 and x.symbol and not x.relative and "@" not in x.symbol for x in fields
        )
        if is_absolute or not self.preemptible.isdisjoint(direct):  # so it is not for a library
            self.through_table -= self.preemptible
            self.preemptible = frozenset()
        self.through_table -= direct
        self.is_position_independent &= not is_absolute

    def completed(
        self, instruction: Instruction, section: Section, at: int, end: int
    ) -> Instruction:
        field = section.relocated[at]
        if field.size == 1 or field.opens:
            return super().completed(instruction, section, at, end)
        name, _, mark = field.symbol.partition("@")
        held = to_signed(self._held(section, at, field.size), 8 * field.size)
        shown, from_table = held + end * field.relative, bool(mark) and not field.relative
        address = shown + self._table * from_table
        if mark and not mark.endswith("OFF"):
            self.slots[address - field.addend - (end - at) * field.relative] = name
            base, addend = self._origin, address
        elif name:
            addend = field.addend + (end - at) * field.relative
            base, addend = self._based(name, addend, address)
        elif field.target in self.preemptible and instruction.form.jumps:
            target = self.of(field.target) + (held + end - self._bases[field.target])
            return Instruction(instruction.form, (target, *instruction.operands[1:]))
        elif not field.relative and self._binary.section_at(held):
            base, addend = self._origin, held
        else:
            return instruction  # a distance, which counts from where the instruction is
        if from_table and base is self._origin:  # which would cancel out
            base = self._section_base(0)

        def completed(term: Term) -> Term:
            if term.width < 32 or (linear_form(term)[1] - shown) % (1 << 32):
                return term
            if field.relative or 8 * field.size == base.width:
                return base + addend - (self._origin + self._table if from_table else 0)
            return sext(extract(base, 0, 32), term.width) + addend

        linked = mapped(instruction, immediate=completed)
        if linked == instruction and base is not self._origin:
            raise InputError("a relocation does not cover one of its operands")
        return linked

    def _filled(self, section: Section, address: int) -> Term | None:
        """Return what a field holds: an address, or in a jump table the distance to a case."""
        field = section.relocated[address]
        held, is_word = self._held(section, address, field.size), 8 * field.size == self.isa.word
        if field.symbol and is_word and not field.relative and "@" not in field.symbol:
            base, addend = self._based(field.symbol, field.addend, held)
            return base + addend
        if not self._leads_to_code(field):
            return None
        is_address = is_word and self._binary.section_at(held)
        return self._origin + held if is_address else const(held, 8 * field.size)

    def of(self, name: str) -> Term:
        base, addend = self._based(name, 0, self._symbol(name).address)
        return base + addend

    def named(self, number: Term, use: NumberUse) -> Term:
        """Name a number. An offset from the global offset table becomes an absolute address."""
        addends, distance = linear_form(number)
        if self.is_table(number):
            return const(0, number.width)
        if addends.get(self._origin) == number.ones and len(addends) == 2:
            [base] = addends.keys() - {self._origin}
            number = base + (distance + self._table)
        names = (each.name for each in leaves([number]))
        base_name = next((x for x in names if x == ORIGIN or x.startswith(_NAMELESS)), None)
        if base_name is None:
            return number
        address = self._bases.get(base_name, 0) + linear_form(number)[1]
        if slot := self._slot(address):
            return slot
        raise self._nameless(address)

    def _section_base(self, address: int) -> Term:
        """Return a symbol for one section. Only the linker knows how far apart sections lie."""
        self._bases[name := f"{_NAMELESS}{address:x}"] = address
        return symbol(name, self.isa.word)

    def copy(self, name: str) -> bytes | None:
        return self._copies.get(name)

    def _based(self, name: str, addend: int, address: int) -> tuple[Term, int]:
        """Return the symbol and the offset that stand for a relocation to `address`."""
        known, word = self._symbols.get(name), self.isa.word
        if not (known.is_local if known else name.startswith(".")):
            return symbol(name, word), addend
        section = self._section_with(address - addend)
        if self._binary.section_at(address - addend):
            return self._origin, address
        if (
            not section
            or not self._may_copy(section)
            or (self._is_in(name, addend) and name in self._shared)
        ):
            start = section.address if section else address - addend
            return self._section_base(start), address - start
        start, data = 0, section.data
        if section.name.startswith(".rodata.str1."):  # a linker may part these strings too
            first, last = sorted(max(0, at - section.address) for at in (address, address - addend))
            start = data.rfind(0, 0, first) + 1
            data = data[start : data.find(0, last) + 1 or None]
        label = f".Ldata_{sha256(data).hexdigest()[:12]}"
        self._copies[label] = data
        self._bases.setdefault(label, section.address + start)
        return symbol(label, word), address - section.address - start

    def _may_copy(self, section: Section) -> bool:
        is_data = section.read_only and not self._binary.section_at(section.address)
        is_final = all(map(self._leads_to_code, section.relocated.values()))
        return is_data and is_final and len(section.data) <= _LARGEST_COPY

    @cached_property
    def _shared(self) -> set[str]:
        """Return the variables whose address other code knows, and could tell from a copy's."""
        return {
            name
            for section in self._sections
            for at, field in section.relocated.items()
            for name in [field.symbol.partition("@")[0]]
            if at not in self._function
            and self._is_in(name, field.addend + field.size * field.relative)
        }

    def _is_in(self, name: str, distance: int) -> bool:
        known = self._symbols.get(name)
        return known is not None and distance < known.size and bool(known.size)

    def _leads_to_code(self, field: Field) -> bool:
        """Whether a field points into a function, as the entries of a jump table do."""
        label = self._symbols.get(field.symbol.partition("@")[0])
        if label and label.is_local and not label.is_function:
            return bool(self._binary.section_at(label.address))
        return not field.symbol and field.size > 1
