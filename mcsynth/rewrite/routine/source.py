"""Where a routine's instructions and constant data come from: a snippet or a binary."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from ...errors import InputError, suggestion
from ...machine import ORIGIN, Instruction, Isa, Location, Snippet
from ...program import Binary
from ...term import Term, const, extract, leaves, linear_form, sext, symbol, to_signed
from ...term.operators import EXTRACT, SEXT, SYMBOL

_LONGEST_INSTRUCTION = 16
_ROOM_OF_IMPORT = 0x100  # between the addresses that an object file is given for outside symbols


class Cell(NamedTuple):
    """The byte at a symbol plus a number. Without a symbol the address is that number."""

    anchor: str
    offset: int

    def after(self, distance: int) -> Cell:
        return Cell(self.anchor, self.offset + distance)


def cell_at(address: Term) -> Cell | None:
    """None unless the address is known."""
    addends, number = linear_form(address)
    if not addends:
        return Cell("", number)
    (anchor, factor), *others = addends.items()
    if anchor.op is SEXT and anchor.args[0].op is EXTRACT:  # as a short field holds a symbol
        anchor = anchor.args[0].args[0]
    if others or factor != 1 or anchor.op is not SYMBOL:
        return None
    return Cell(anchor.name, to_signed(number, address.width))


class Routine:
    """A snippet. Its instructions' addresses are their indexes."""

    follows_abi = False

    def __init__(self, isa: Isa, name: str, snippet: Snippet, label: str = "") -> None:
        self.isa, self.name, self.label = isa, name, label
        self.returns = snippet.returns
        self.entry, self.end = 0, len(snippet.program)
        self._snippet = snippet

    @property
    def preserved(self) -> tuple[Location, ...]:
        """What its callers expect it to restore."""
        return self.isa.flow().preserved if self.returns and self.isa.flow else ()

    def fetch(self, address: int) -> tuple[int, Instruction]:
        """The next address, and the instruction."""
        return address + 1, self._snippet.program[address]

    def destination(self, target: Term, following: int) -> int:
        if not target.is_const:
            raise InputError("it leaves the code")
        return following + target.signed

    def cell(self, address: Term) -> Cell | None:
        return cell_at(address)

    def constant(self, cell: Cell, size: int) -> Term | None:
        """What read-only memory holds."""
        return None

    def address_of(self, name: str) -> Term:
        return symbol(name, self.isa.word)

    def named(self, number: Term) -> Term:
        """An operand, said so that it means the same when the code is linked anew."""
        return number

    def place(self, address: int) -> str:
        lines = self._snippet.lines
        is_alone = lines and lines.count(lines[address]) == 1
        return f"line {lines[address]}" if is_alone else f"instruction {address + 1}"

    def refusal(self, address: int, cause: str) -> InputError:
        return InputError(f"at {self.place(address)}: {cause}", self.name)


class Function(Routine):
    """A function of a binary, with all that it calls there."""

    follows_abi = True

    def __init__(self, binary: Binary, name: str, read_only: Collection[str] = ()) -> None:
        super().__init__(binary.isa, f"{binary.file}:{name}", Snippet((), returns=True), name)
        self._binary, self._is_placed = binary, binary.kind != "position-independent"
        self._symbols = {each.name: each for each in binary.symbols}
        starts = {label: address for address, label in binary.starts.items()}
        starts |= {each.name: each.address for each in binary.symbols if each.is_function}
        if not name or name not in starts:
            raise InputError(
                f"there is no function {name!r}{suggestion(name, starts)}", binary.file
            )
        self.entry, self.end = starts[name], -1
        self._sections = binary.sections + binary.data
        self._by_address = sorted(binary.symbols, key=lambda each: (each.address, each.size))
        self._starts = [each.address for each in self._by_address]
        self._frozen = [
            range(start := linear_form(self.address_of(each))[1], start + self._symbols[each].size)
            for each in read_only
        ]
        self._fetch = cache(self._decode)

    def fetch(self, address: int) -> tuple[int, Instruction]:
        return self._fetch(address)

    def _decode(self, address: int) -> tuple[int, Instruction]:
        section = self._binary.section_at(address)
        if not section or not self.isa.branching:
            raise InputError("there is no code here that can be followed")
        data = self._binary.code_at(address, _LONGEST_INSTRUCTION)
        size, instruction = self.isa.branching.fetch(data, address)
        for field in filter(None, map(section.relocated.get, range(address, address + size))):
            is_slot = "@" in field.symbol and not field.symbol.endswith("OFF")
            if self._binary.kind != "object" or is_slot or field.opens or field.size == 1:
                raise InputError("a linker or loader has yet to complete this instruction")
        return address + size, instruction

    def destination(self, target: Term, following: int) -> int:
        cell = self.cell(target)
        if cell is None:
            raise InputError("an indirect jump or call whose target is not known is out of reach")
        section = self._binary.section_at(cell.offset) if cell.anchor == ORIGIN else None
        if not section or section.holds_stubs:
            name = self._binary.imports.get(cell.offset) if cell.anchor == ORIGIN else cell.anchor
            raise InputError(f"it goes to {name or 'a function'} in another file, out of reach")
        return cell.offset

    def cell(self, address: Term) -> Cell | None:
        cell = cell_at(address)
        return Cell(ORIGIN, cell.offset) if cell and not cell.anchor and self._is_placed else cell

    def constant(self, cell: Cell, size: int) -> Term | None:
        binary, address, word = self._binary, cell.offset, self.isa.word
        holders = (each for each in self._sections if each.address <= address <= each.end - size)
        if cell.anchor != ORIGIN or not (section := next(holders, None)):
            return None
        if not section.read_only and not any(
            address in span and address + size <= span.stop for span in self._frozen
        ):
            return None
        start = address - section.address
        number = int.from_bytes(section.data[start : start + size], self.isa.byte_order)
        near = range(address - word // 8 + 1, address + size)
        if binary.kind == "object" or not any(each in section.relocated for each in near):
            return const(number, 8 * size)
        is_pointer = address in section.relocated and 8 * size == word and number in binary.pointers
        return symbol(ORIGIN, word) + number if is_pointer and number else None

    def address_of(self, name: str) -> Term:
        if name not in self._symbols:
            hint = suggestion(name, self._symbols)
            raise InputError(f"there is no symbol {name!r}{hint}", self._binary.file)
        address, word = self._symbols[name].address, self.isa.word
        return const(address, word) if self._is_placed else symbol(ORIGIN, word) + address

    def named(self, number: Term) -> Term:
        origin = symbol(ORIGIN, self.isa.word)
        is_address = origin in leaves([number])
        if not is_address and not (self._is_placed and number.is_const and number.width >= 32):
            return number
        address = linear_form(number)[1]
        found = self._symbol_at(address)
        if not found and not is_address and not self._is_mapped(address):
            return number
        if not found or not found[2]:
            owner = f"the local {found[0]}" if found else f"{self._binary.shown(address):#x}"
            raise InputError(f"it still needs the address of {owner}, which no linker can name")
        named = symbol(found[0], origin.width)
        short = named if is_address else sext(extract(named, 0, 32), number.width)
        return short + (address - found[1])

    def _symbol_at(self, address: int) -> tuple[str, int, bool] | None:
        """A name, its address, and whether other files can use it. An array's end counts too."""
        imports = self._binary.imports if self._binary.kind == "object" else {}
        for start, name in imports.items():
            if 0 <= address - start < _ROOM_OF_IMPORT:
                return name, start, True
        before = self._by_address[: bisect_right(self._starts, address)]
        owners = [each for each in before[-8:] if each.size and address <= each.address + each.size]
        return (owners[-1].name, owners[-1].address, not owners[-1].is_local) if owners else None

    def _is_mapped(self, address: int) -> bool:
        return any(each.address <= address < each.end for each in self._sections)

    def place(self, address: int) -> str:
        return f"{self._binary.shown(address):#x}"
