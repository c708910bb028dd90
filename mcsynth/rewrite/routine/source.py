"""Where a routine's instructions come from, and the addresses that can be known in it."""

from __future__ import annotations

from typing import NamedTuple

from ...errors import InputError
from ...machine import Instruction, Isa, Location, Snippet
from ...term import Term, linear_form, symbol, to_signed
from ...term.operators import EXTRACT, SEXT, SYMBOL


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

    def comes_back(self, address: int) -> bool:
        """Whether the call to another file at that address returns."""
        return True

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
