"""Where a routine's instructions come from, and the addresses that can be known in it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from ...errors import InputError
from ...machine import UNLINKED, Instruction, Isa, Operand, Snippet
from ...spec.names import one_slip_from
from ...term import Term, base_and_offset, leaves, symbol
from ...term.operators import EXTRACT, SEXT, SYMBOL


class MemoryCell(NamedTuple):
    """The byte at a symbol plus a number. Without a symbol the address is that number."""

    base: str
    offset: int

    def after(self, distance: int) -> MemoryCell:
        return MemoryCell(self.base, self.offset + distance)


def cell_at(address: Term) -> MemoryCell | None:
    """Return the byte at an address, or None if the address is not known."""
    base, number = base_and_offset(address)
    if base is None:
        return MemoryCell("", number & address.ones)
    if base.op is SEXT and _is_short_field(base.args[0]):
        base = base.args[0].args[0]
    return MemoryCell(base.name, number) if base.op is SYMBOL else None


def _is_short_field(term: Term) -> bool:
    """Whether a term is the low 32 bits of a symbol, which a linker checks to be all of it."""
    is_low_half = term.op is EXTRACT and (term.value, term.width) == (0, 32)
    return is_low_half and not term.args[0].name.startswith(UNLINKED)


def is_linked(value: Term) -> bool:
    """Whether a value is a number or a linker's symbol plus one, and so can be an operand."""
    cell = cell_at(value)
    return cell is not None and not cell.base.startswith(UNLINKED)


class NumberUse(Enum):
    """What an instruction shows of a number in it."""

    ACCESSED = auto()  # memory is read or written exactly there
    INDEXED = auto()  # it is an address, and an index is added to it
    OTHER = auto()


class AddressSpace:
    """What a routine's addresses hold and how to name them. A snippet shows neither."""

    numeric_bases: tuple[str, ...] = ("",)  # of the cells that a plain number can point to
    optional: frozenset[str] = frozenset()  # weak symbols, which may stay undefined
    through_table: frozenset[str] = frozenset()  # symbols that only the global offset table reaches

    def __init__(self, isa: Isa) -> None:
        self.isa = isa
        # Whether the result must hold no absolute address. That takes relative operands.
        self.is_position_independent = bool(isa.flow and not isa.flow().counts_from_table)

    def cell(self, address: Term) -> MemoryCell | None:
        return cell_at(address)

    def constant(self, cell: MemoryCell, size: int) -> Term | None:
        """Return the contents of memory if it is read-only."""
        return None

    def in_one_object(self, a: Term, b: Term) -> bool:
        """Whether both addresses are known to lie within one variable, or at its end."""
        return False

    def of(self, name: str) -> Term:
        return symbol(name, self.isa.word)

    def named(self, number: Term, use: NumberUse) -> Term:
        """Return an operand's number in a form that means the same when it is linked anew."""
        return number

    def is_table(self, value: Term) -> bool:
        """Whether a value is the address of the global offset table, which is no argument."""
        return False

    def copy(self, name: str) -> bytes | None:
        """Return the constant data that the result must define under a label, if any."""
        return None


class Routine:
    """The code to unfold. This class holds a snippet, whose addresses are its indexes."""

    follows_abi = is_elf = False
    property_note = b""

    def __init__(
        self, addresses: AddressSpace, name: str, snippet: Snippet, label: str = ""
    ) -> None:
        self.isa, self.addresses, self.name, self.label = addresses.isa, addresses, name, label
        self.returns, self.lands = snippet.returns, snippet.lands
        self.pops: int | None = snippet.pops  # None until a return is seen
        self.entry, self.end = 0, len(snippet.program)
        self._snippet = snippet

    def fetch(self, address: int) -> tuple[int, Instruction]:
        """Return the address after an instruction, and the instruction."""
        return address + 1, self._snippet.program[address]

    def address_of(self, name: str) -> Term:
        """Return the address of a symbol, but refuse what looks like a mistyped register."""
        address, code = self.addresses.of(name), self.isa.codec.encode(self._snippet.program)
        if self.follows_abi or address in leaves(each.value for each in code.relocations):
            return address
        meant = one_slip_from(name.upper(), (at for at in self.isa.by_name if len(at) > 2))
        if digits := re.fullmatch(r"(?i)([a-f][0-9a-f]+)h?", name):
            meant = f"0x{digits[1]}"
        if meant:
            raise InputError(f"the code has no symbol {name}; did you mean {meant.lower()}?")
        return address

    def destination(self, target: Term, following: int) -> int:
        if not target.is_const:
            raise InputError("it leaves the code")
        return following + target.signed

    def callee(self, target: Term, is_call: bool) -> Term | None:
        """Return the function that a call or a jump leads to, or None if it is inlined."""
        return None

    def comes_back(self, callee: Term, following: int) -> bool:
        return True

    def may_pop(self, callee: Operand, address: int) -> bool:
        """Whether the call at an address may remove arguments from the stack."""
        return False

    def is_own(self, callee: Term) -> bool:
        """Whether the compiler saw the callee, and may keep values in registers that it spares."""
        return False

    def lets_exceptions_pass(self, calls: Iterable[int]) -> bool:
        """Whether an exception gets through nested calls, each given by an address within it."""
        return False

    def place(self, address: int) -> str:
        line = self._snippet.lines[address] if self._snippet.lines else None
        return f"line {line}" if self._on_line[line] == 1 else f"instruction {address + 1}"

    @cached_property
    def _on_line(self) -> Counter[int | None]:
        return Counter(self._snippet.lines)

    def refusal(self, address: int, cause: str) -> InputError:
        return InputError(f"at {self.place(address)}: {cause}", self.name)
