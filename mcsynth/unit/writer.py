"""The text that takes the place of some functions: their file with the changes, or a new one."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, get_args

from ..errors import InputError
from ..ir import Contract, Function
from ..machine import Control, Syntax
from ..machine.linkage import Irregular
from .definition import Definition
from .printer import Printed, print_function
from .returns import stack_movement
from .splice import Extent, splice, style_in_file
from .standalone import file_lines, style_alone
from .text import encoded
from .unit import Unit, read_unit

# A function in each syntax that may be asked for. Within a file there is only that file's.
Versions = dict[Syntax, Printed]


class Unassembled(InputError):
    """The assembler refuses the new text. `function` is to blame, if that is known."""

    function: str | None = None


@dataclass(frozen=True)
class Writer:
    """Writes into the unit's `file`, or functions `alone`, or the `whole` unit anew."""

    unit: Unit
    place: Literal["file", "alone", "whole"]
    aligns: bool = True

    @property
    def syntaxes(self) -> tuple[Syntax, ...]:
        return ("intel",) if self.place == "file" else get_args(Syntax)

    def require_plain_text(self, old: Definition) -> None:
        if self.unit.text and not self.unit.text.is_converted:
            Extent(self.unit, old)

    def print(self, old: Definition, function: Function, contract: Contract) -> Versions:
        unit, contract = self.unit, old.completed(contract)
        if self.place == "file":
            style = style_in_file(unit, old, Extent(unit, old), self.aligns)
            return {"intel": print_function(old, function, contract, style)}

        def versions(unwinds: bool) -> Versions:
            styles = (style_alone(unit, old, each, unwinds, self.aligns) for each in self.syntaxes)
            return {each.syntax: print_function(old, function, contract, each) for each in styles}

        # Pasted text has lost its directives, if it had any.
        if unit.text and unit.text.is_converted and has_frame(function):
            with suppress(Irregular):
                return versions(unwinds=True)
        return versions(unwinds=bool(old.frames))

    def write(self, changes: Mapping[str, Versions], syntax: Syntax) -> tuple[list[str], Unit]:
        """Return the lines, with their endings, and the unit that they assemble to."""
        printed, unit = {name: each[syntax] for name, each in changes.items()}, self.unit
        if self.place == "file":
            lines, owners = splice(unit, printed)
        else:
            lines = [f"{x}\n" for x in file_lines(unit, printed, syntax, self.place == "whole")]
            owners = _owners(lines, unit)
        try:
            return lines, read_unit(encoded("".join(lines)), unit.name, unit.isa.name)
        except InputError as error:
            failure = Unassembled(f"its new text does not assemble: {error.cause}")
            failure.function = owners[error.line - 1] if error.line else None
            raise failure from None


def has_frame(function: Function) -> bool:
    """Whether a function calls another or moves the stack pointer, so that it needs unwind rows."""
    blocks = function.blocks.values()
    moves = (stack_movement(function.isa, each) != 0 for block in blocks for each in block.body)
    return any(block.control is Control.CALL for block in blocks) or any(moves)


def _owners(lines: list[str], unit: Unit) -> list[str | None]:
    owners: list[str | None] = [None]
    for line in lines:
        label = line.removesuffix(":\n").strip('"')
        owners.append(label if label in unit.functions else owners[-1])
    return owners[1:]
