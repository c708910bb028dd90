"""A function of a binary as a routine: its code, its constant data, and the names of addresses."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Collection
from functools import cache, cached_property

from ...errors import InputError, suggestion
from ...machine import ORIGIN, Address, Code, Instruction, Operand, Relocation, Snippet
from ...machine.jumps import jump
from ...program import Binary
from ...program.image import Field
from ...term import Term, const, extract, leaves, linear_form, sext, symbol
from .source import Cell, Routine, cell_at

_LONGEST_INSTRUCTION = 16
_IRREGULAR = re.compile(r"_*((sig)?setjmp|vfork|(get|swap)context|mcount|fentry__|tls_get_addr)")
_NEVER_RETURNS = re.compile(
    r"_*(abort|exit|Exit|quick_exit|pthread_exit|v?errx?|(sig)?longjmp(_chk)?|assert_fail"
    r"|stack_chk_fail(_local)?|cxa_(re)?throw|Unwind_Resume|ZSt\d+(__throw_\w+|terminatev))"
)


class Function(Routine):
    """A function of a binary, by its name or address, with all that it calls there."""

    follows_abi = True

    def __init__(self, binary: Binary, name: str, read_only: Collection[str] = ()) -> None:
        super().__init__(binary.isa, f"{binary.file}:{name}", Snippet((), returns=True), name)
        self._binary, self._is_placed = binary, binary.kind != "position-independent"
        self._symbols = {each.name: each for each in binary.symbols}
        starts = {label: address for address, label in binary.starts.items()}
        starts |= {each.name: each.address for each in binary.symbols if each.is_function}
        if re.fullmatch(r"0x[0-9a-fA-F]+", name) and binary.section_at(address := int(name, 16)):
            starts[name], self.label = address, f"function_{address:x}"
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
        self._slots = {
            address: name
            for each in binary.data
            for address, name in binary.imports.items()
            if each.name.startswith(".got") and each.address <= address < each.end
        }
        self._fetch = cache(self._decode)

    def fetch(self, address: int) -> tuple[int, Instruction]:
        return self._fetch(address)

    def _decode(self, address: int) -> tuple[int, Instruction]:
        section = self._binary.section_at(address)
        if not section or not self.isa.branching:
            raise InputError("there is no code here that can be followed")
        data = self._binary.code_at(address, _LONGEST_INSTRUCTION)
        size, instruction = self.isa.branching.fetch(data, address)
        fields = [(at, section.relocated.get(address + at)) for at in range(size)]
        relocations = tuple(
            relocation
            for at, field in fields
            if field and (relocation := self._unresolved(field, address + at, at, data[:size]))
        )
        if relocations:
            [instruction] = self.isa.codec.decode(Code(data[:size], relocations), address).program
        if instruction.form.jumps and len(instruction.operands) == 2:  # a call and its way back
            name = self._import_called(instruction.operands[0])
            if _IRREGULAR.fullmatch(name):
                raise InputError(f"{name} does not follow the ABI's rules for calls")
            if name:
                instruction = jump(self.isa.branching.call, symbol(name, self.isa.word))
        return address + size, instruction

    def _import_called(self, target: Operand) -> str:
        """The other file's function that a call leads to, by way of a stub or a slot."""
        binary = self._binary
        if isinstance(target, Address):
            return "" if target.base or target.index else self._in_slot(target)
        if not isinstance(target, Term):
            return ""
        address = linear_form(target)[1]
        if not (section := binary.section_at(address)) or not section.holds_stubs:
            return binary.imports.get(address, "") if binary.kind == "object" else ""
        following, first = self.fetch(address)
        leap = first if first.form.jumps else self.fetch(following)[1]
        slots = [each for each in leap.operands if isinstance(each, Address)]
        return self._in_slot(slots[0]) if slots else ""

    def _in_slot(self, slot: Address) -> str:
        """In a stub, a base register holds the address of the global offset table."""
        address = slot.displacement + ((self._binary.table or 0) if slot.base else 0)
        name = self._slots.get(linear_form(address)[1], "")
        return "" if name in self._symbols else name

    @cached_property
    def _ends(self) -> set[int]:
        return {f.address + f.size for each in self._binary.sections for f in each.functions}

    def comes_back(self, address: int) -> bool:
        following, call = self.fetch(address)
        [target] = call.operands
        assert isinstance(target, Term)
        return following not in self._ends and not _NEVER_RETURNS.fullmatch(target.name)

    def _unresolved(self, field: Field, address: int, at: int, data: bytes) -> Relocation | None:
        """A field that names another file's symbol keeps it. A slot's address is noted."""
        name, _, mark = field.symbol.partition("@")
        is_foreign = bool(name) and name not in self._symbols and not name.startswith(".")
        is_plain = self._binary.kind == "object" and field.size > 1 and not field.opens
        if not is_plain or (is_foreign and mark.endswith("OFF")):
            raise InputError("a linker or loader has yet to complete this instruction")
        if mark and not mark.endswith("OFF"):
            held = int.from_bytes(data[at : at + field.size], self.isa.byte_order, signed=True)
            base = address if field.relative else self._binary.table or 0
            self._slots[base + held - field.addend] = name
        elif is_foreign:
            addend = field.addend + (len(data) - at) * field.relative
            return Relocation(at, field.size, symbol(name, self.isa.word) + addend, field.relative)
        return None

    def destination(self, target: Term, following: int) -> int:
        cell = self.cell(target)
        if cell is None:
            raise InputError("an indirect jump or call whose target is not known is out of reach")
        section = self._binary.section_at(cell.offset) if cell.anchor == ORIGIN else None
        if not section or section.holds_stubs:
            name = self._binary.imports.get(cell.offset) if cell.anchor == ORIGIN else cell.anchor
            raise InputError(
                f"it leaves for {name or 'a function'} in another file, with no plain call"
            )
        return cell.offset

    def cell(self, address: Term) -> Cell | None:
        cell = cell_at(address)
        return Cell(ORIGIN, cell.offset) if cell and not cell.anchor and self._is_placed else cell

    def constant(self, cell: Cell, size: int) -> Term | None:
        binary, address, word = self._binary, cell.offset, self.isa.word
        if cell.anchor == ORIGIN and 8 * size == word and (name := self._slots.get(address)):
            return self.address_of(name) if name in self._symbols else symbol(name, word)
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
        found = None if address == self._binary.table else self._symbol_at(address)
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
        before = self._by_address[: bisect_right(self._starts, address)]
        owners = [each for each in before[-8:] if each.size and address <= each.address + each.size]
        return (owners[-1].name, owners[-1].address, not owners[-1].is_local) if owners else None

    def _is_mapped(self, address: int) -> bool:
        return any(each.address <= address < each.end for each in self._sections)

    def place(self, address: int) -> str:
        return f"{self._binary.shown(address):#x}"
