"""The addresses of an executable or a library: what they hold, and what other files call them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection
from functools import cached_property
from operator import attrgetter

from ...errors import InputError, unknown_name
from ...formats.image import Binary
from ...formats.linking import Symbol
from ...formats.sections import Section
from ...machine import ORIGIN, Instruction
from ...term import Term, const, extract, leaves, linear_form, sext, symbol
from .routine import AddressSpace, MemoryCell, NumberUse, cell_at

_NESTED_SYMBOLS = 8  # so many that start before an address are asked whether they hold it
SLOT = "@GOTPCREL"  # after a symbol, it names the slot that holds the symbol's address
_ADDRESS = attrgetter("address")


class LinkedAddressSpace(AddressSpace):
    def __init__(self, binary: Binary, read_only: Collection[str]) -> None:
        super().__init__(binary.isa)
        self._binary, self._origin = binary, symbol(ORIGIN, binary.isa.word)
        self._is_placed = binary.kind in ("executable", "pe")
        self.numeric_bases = ("", ORIGIN) if self._is_placed else ("",)
        self.optional = binary.optional
        self._sections = binary.sections + binary.data
        unversioned = (each for each in binary.symbols if "@" not in each.name)
        self._by_address = sorted(unversioned, key=_preference)
        self._symbols = {x.name: x for x in sorted(self._by_address, key=lambda x: not x.is_local)}
        self._frozen = [self._symbol(name) for name in read_only]
        self._bases = {x.name: x.address for x in self._by_address if not x.is_local}
        last = max((each.address + each.size for each in self._by_address[-1:]), default=0)
        self._image = range(
            min(each.address for each in self._sections),
            max(last, *(each.end for each in self._sections)),
        )
        self.slots = {  # of the global offset table, with the symbols whose addresses they hold
            address: name
            for each in binary.data
            if each.name.startswith(".got")
            for address, field in each.relocated.items()
            if (name := field.symbol or binary.imports.get(address))
        }
        self.is_position_independent &= not self._is_placed
        self.preemptible = frozenset(x.name for x in self._by_address if x.is_preemptible)
        self.through_table = self.preemptible.union(binary.imports.values(), binary.optional)

    def completed(
        self, instruction: Instruction, section: Section, at: int, end: int
    ) -> Instruction:
        """Return an instruction that ends at `end`, with a symbol for its field at `at`."""
        raise InputError("a linker or loader has yet to complete this instruction")

    def cell(self, address: Term) -> MemoryCell | None:
        cell = cell_at(address)
        if cell and cell.base in self._bases:
            return MemoryCell(ORIGIN, self._bases[cell.base] + cell.offset)
        return (
            MemoryCell(ORIGIN, cell.offset) if cell and not cell.base and self._is_placed else cell
        )

    def constant(self, cell: MemoryCell, size: int) -> Term | None:
        address, word = cell.offset, self.isa.word
        if cell.base != ORIGIN:
            return None
        if 8 * size == word and (name := self.slots.get(address)):
            return self.of(name) if name in self._symbols else symbol(name, word)
        section = self._section_with(address, size)
        if not section or not self._stays(section, address, size):
            return None
        fields = [
            at
            for at in range(address - word // 8 + 1, address + size)
            if at in section.relocated and at + section.relocated[at].size > address
        ]
        if not fields:
            return const(self._held(section, address, size), 8 * size)
        is_whole = fields == [address] and section.relocated[address].size == size
        return self._filled(section, address) if is_whole else None

    def _stays(self, section: Section, address: int, size: int) -> bool:
        """Whether the bytes are those of the file whenever the routine runs."""
        if any(0 <= address - each.address <= each.size - size for each in self._frozen):
            return True
        if section.read_only and (owner := self.owner(address)):
            field = section.relocated.get(owner.address)
            is_copied_in = field and self._bases.get(field.symbol) == owner.address
            return not (is_copied_in or owner.is_replaceable or owner.address in self._looked_up)
        return section.read_only

    @cached_property
    def _looked_up(self) -> set[int]:
        """Return the addresses of the symbols that the loader may bind to another file's."""
        fields = (field for each in self._sections for field in each.relocated.values())
        names = {field.symbol.partition("@")[0] for field in fields}
        return {self._bases[name] for name in names & self.preemptible}

    def in_one_object(self, a: Term, b: Term) -> bool:
        first, second = self.cell(a), self.cell(b)
        if not (first and second and first.base == ORIGIN):
            return False
        low, high = sorted((first.offset, second.offset))
        if owner := self.owner(low):
            return high <= owner.address + owner.size
        section = self._section_with(low)  # of literals, which have no symbols
        return section is not None and section.read_only and high <= section.end

    def _filled(self, section: Section, address: int) -> Term | None:
        """Return what the loader puts in a relocated field, if that is known."""
        field, binary = section.relocated[address], self._binary
        number = self._held(section, address, field.size)
        is_own = number in binary.pointers and number in self._image
        is_named = field.symbol or address in binary.imports
        return self._origin + number if is_own and not is_named else None

    def of(self, name: str) -> Term:
        address = self._symbol(name).address
        return symbol(name, self.isa.word) if name in self.preemptible else self._origin + address

    def named(self, number: Term, use: NumberUse) -> Term:
        is_address, address = self._origin in leaves([number]), linear_form(number)[1]
        is_wide = number.is_const and number.width >= 32
        if not is_address and not (self._is_placed and is_wide and address in self._image):
            return number
        if slot := self._slot(address):
            return slot
        owner = None if address == self._binary.table else self.owner(address)
        if not owner or owner.is_local or address == owner.address + owner.size:
            raise self._nameless(address)
        if owner.is_preemptible:
            raise InputError(f"it is bound to this file's {owner.name}, and by name would not be")
        if not is_address and use is NumberUse.OTHER:
            raise _doubt(f"{address:#x} may be a number or an address in {owner.name}")
        if use is not NumberUse.ACCESSED and (other := self._rival(owner, address)):
            raise _doubt(f"{address:#x} may count from {owner.name} or from {other}")
        named = symbol(owner.name, self.isa.word)
        short = named if is_address else sext(extract(named, 0, 32), number.width)
        return short + (address - owner.address)

    def _slot(self, address: int) -> Term | None:
        name = self.slots.get(address) if self.is_position_independent else None
        return symbol(name + SLOT, self.isa.word) if name else None

    def _rival(self, owner: Symbol, address: int) -> str:
        """Name another array that the address may count from, as its end or `table-4` does."""
        if address != owner.address:
            return "what lies beside it"
        word = self.isa.word // 8
        near = self.owner(address - 1), self.owner(address + word), self.owner(address + word // 2)
        arrays = (x for x in near if x and x.size > word and not x.is_function)
        touching = (x for x in arrays if x.address != address <= x.address + x.size)
        return "" if owner.is_function else next((x.name for x in touching), "")

    def symbols_at(self, address: int) -> list[Symbol]:
        """Return the symbols that start at an address, with the best to link by last."""
        start = bisect_left(self._by_address, address, key=_ADDRESS)
        return self._by_address[start : bisect_right(self._by_address, address, key=_ADDRESS)]

    def is_table(self, value: Term) -> bool:
        return self._binary.table is not None and value is self._origin + self._binary.table

    def owner(self, address: int) -> Symbol | None:
        """Return the symbol that holds an address. An array's end counts as within it."""
        end = bisect_right(self._by_address, address, key=_ADDRESS)
        before = reversed(self._by_address[max(0, end - _NESTED_SYMBOLS) : end])
        return next((x for x in before if x.size and address <= x.address + x.size), None)

    def _nameless(self, address: int) -> InputError:
        owner = self.owner(address)
        what = (
            f"the local {owner.name}"
            if owner and owner.is_local
            else f"{self._binary.shown(address):#x}"
        )
        what = "the global offset table" if address == self._binary.table else what
        return InputError(f"it still needs the address of {what}, which no linker can name")

    def _symbol(self, name: str) -> Symbol:
        if name not in self._symbols:
            raise unknown_name("symbol", name, self._symbols, self._binary.file)
        return self._symbols[name]

    def _section_with(self, address: int, size: int = 1) -> Section | None:
        return next((x for x in self._sections if x.address <= address <= x.end - size), None)

    def _held(self, section: Section, address: int, size: int) -> int:
        start = address - section.address
        return int.from_bytes(section.data[start : start + size], self.isa.byte_order)


def _preference(each: Symbol) -> tuple[int, int, bool, bool]:
    return each.address, each.size, not each.is_local, not each.is_preemptible


def _doubt(cause: str) -> InputError:
    return InputError(f"{cause}; give the object file, whose relocations say which")
