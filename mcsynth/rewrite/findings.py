"""Changes as people are told of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from ..machine import Code, Cost, Cpu, Isa, Program

if TYPE_CHECKING:
    from ..formats.image import Binary
    from ..program.windows import Window
    from .draft import Change


class Place(NamedTuple):
    """Where a window occurs, and how much of the profile falls in it there."""

    address: int
    section: str
    symbol: str
    samples: int


@dataclass(frozen=True)
class Finding:
    """A proved improvement at one place."""

    before: tuple[str, ...]
    after: tuple[str, ...]
    saving: float  # in the chosen cost
    dead: tuple[str, ...]  # what either writes, though nothing reads it afterwards
    before_hex: str = ""  # addresses in these are not filled in
    after_hex: str = ""
    address: int = 0  # as objdump prints it
    section: str = ""
    symbol: str = ""
    size: int = 0  # of the old code
    samples: int = 0  # of the profile, in its whole window
    occurrences: int = 1  # of its window, in the whole file
    line: int | None = None  # in an assembly file

    def without_lines(self) -> Finding:
        after = tuple(each.partition(" line ")[0] for each in self.after)
        return replace(self, after=after, line=None)


class Describer:
    """Turns changes into findings. With `padded`, a saving counts the no-ops that are added."""

    def __init__(self, binary: Binary, cost: Cost, padded: bool) -> None:
        self._binary, self._cost, self._padded = binary, cost, padded
        self._anywhere = cache(self._unplaced)

    def finding(self, window: Window, change: Change, place: Place, occurrences: int) -> Finding:
        finding = self._anywhere(window, change)
        address = self._binary.shown(place.address + finding.address)
        return replace(
            finding, **place._replace(address=address)._asdict(), occurrences=occurrences
        )

    def _unplaced(self, window: Window, change: Change) -> Finding:
        isa, cost, old = window.target, self._cost, window.program
        part, new = window.part(change.start, change.end), change.program(isa)
        spare = len(part.code.data) - len(change.code.data)
        if cost.name == "size":  # the old bytes need not be the shortest encoding
            saving: float = spare
        else:
            filled = isa.codec.decode(Code(isa.codec.padding(spare * self._padded))).program + new
            saving = round(cost(old) - cost(old[: change.start] + filled + old[change.end :]), 4)
        written = Cpu(isa).run(part.program + new).written
        dead = [at for at in isa.locations if at in written and at not in part.live]
        spent = (isa.parts_of(at)[0] for at in isa.vectors if at in written)
        dead[:0] = (at for at in spent if not part.live.get(at.whole, 0) & at.mask)
        names = [at.name.lower() for at in dead]
        if set(isa.status_flags) <= set(dead):
            names = [*names[: -len(isa.status_flags)], "flags"]
        texts, start = (_text(isa, part.program), _text(isa, new)), window.offsets[change.start]
        codes = part.code.data.hex(), change.code.data.hex()
        return Finding(*texts, saving, tuple(names), *codes, start, size=len(part.code.data))


def _text(isa: Isa, program: Program) -> tuple[str, ...]:
    return tuple(isa.codec.format(each) for each in program)
