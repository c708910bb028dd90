"""The short pieces of some programs that are worth a search, the most frequent kinds first."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from random import Random
from typing import NamedTuple

from ...formats.image import Binary
from ...machine import Address, Code, Isa, Location, Program
from ...machine.dataflow import linked
from ...machine.liveness import Live, is_dead, live_throughout
from ...program.analysis import analyse
from ...program.windows import Window, named_bits
from ...term import Term

# For each length, how much one occurrence counts. Longer parts take longer and gain less often.
_WEIGHTS = {1: 1.0, 2: 1.0, 3: 0.5, 4: 0.15}
_LONGEST_WINDOW = 24
_STRIDE = 256  # bytes between the places whose functions a sample may take
_MOST_EXAMPLES, _DECAY = 4, 6  # each further example of a kind counts that many times less


class WindowPart(NamedTuple):
    window: Window
    start: int
    end: int
    is_first: bool = True  # among the examples of its kind


@dataclass
class _PartTally:
    count: int = 0
    examples: dict[object, WindowPart] = field(default_factory=dict)


def windows_of(program: Binary, sample: int | None) -> Iterator[Window]:
    """Yield a program's windows: those of `sample` instructions spread over it, if it has more."""
    if not program.isa.flow:
        yield from islice(_unanalysed(program), sample and max(1, sample // _LONGEST_WINDOW))
        return
    analysis, read = analyse(program), 0
    places = [at for each in program.sections for at in range(each.address, each.end, _STRIDE)]
    Random(0).shuffle(places)
    for site in analysis.sites(_LONGEST_WINDOW, first=places if sample else ()):
        yield site.window
        if (read := read + site.instructions) >= (sample or math.inf):
            return


def _unanalysed(program: Binary) -> Iterator[Window]:
    """Yield runs of modelled instructions, after which everything is taken to be live."""
    isa = program.isa
    live = named_bits(isa, {at: at.mask for at in isa.locations})
    for section in program.sections:
        rows = isa.codec.sweep(section.data)
        for is_plain, run in groupby(rows, lambda row: bool(row[2]) and not row[2].form.transfers):  # type: ignore[union-attr]
            if is_plain and (first := list(islice(run, _LONGEST_WINDOW))):
                data = section.data[first[0][0] : first[-1][0] + first[-1][1]]
                yield Window(isa.name, Code(data), live)


def frequent_parts(windows: Iterable[Window]) -> list[WindowPart]:
    """Return examples of each kind of part, the commonest first.

    Parts are of one kind if they have the same forms, share registers and addresses in the same
    way, and leave the same of these registers dead.
    """
    kinds = defaultdict[object, _PartTally](_PartTally)
    for window, count in Counter(windows).items():
        for part, outline in _parts(window):
            kind = kinds[outline]
            kind.count += count
            if len(kind.examples) < _MOST_EXAMPLES:
                kind.examples.setdefault(window.program[part.start : part.end], part)
    ranked = [
        (
            kind.count * _WEIGHTS[part.end - part.start] / _DECAY**rank,
            part._replace(is_first=not rank),
        )
        for kind in kinds.values()
        for rank, part in enumerate(kind.examples.values())
    ]
    ranked.sort(key=lambda pair: -pair[0])
    return [part for _, part in ranked]


def _parts(window: Window) -> Iterator[tuple[WindowPart, object]]:
    isa, program = window.target, window.program
    live = live_throughout(isa, program, window.live, [isa.stack_pointer])
    for end in range(1, len(program) + 1):
        for start in range(end - 1, max(0, end - len(_WEIGHTS)) - 1, -1):
            if program[start].form.vector or is_dead(isa, program[start], live[start + 1]):
                break
            if len(linked(isa, piece := program[start:end])) == len(piece):
                yield WindowPart(window, start, end), _outline(isa, piece, live[end], window.frame)


def _outline(isa: Isa, program: Program, live: Live, frame: tuple[str, ...]) -> object:
    named = (x.whole for each in program for x in each.operands if isinstance(x, Location))
    numbers: dict[object, int] = {at: n for n, at in enumerate(dict.fromkeys(named))}
    rows: list[object] = [(_width(live.get(at, 0)), at is isa.stack_pointer) for at in numbers]  # type: ignore[call-overload]

    def sketch(operand: object) -> object:
        if isinstance(operand, Address):
            base, index = operand.base, operand.index
            which = numbers.setdefault((base, index, operand.displacement), len(numbers))
            private = base and base.name in frame
            if operand.width:
                return (
                    which,
                    numbers.get(base),
                    numbers.get(index),
                    private,
                    index and not live.get(index),
                )
            parts = ((numbers.get(at), bool(live.get(at))) if at else None for at in (base, index))
            return *parts, operand.scale > 1, sketch(operand.displacement)
        if isinstance(operand, Term):
            return _magnitude(operand)
        assert isinstance(operand, Location)
        return numbers[operand.whole]

    rows += ((each.form, *map(sketch, each.operands)) for each in program)
    return *rows, tuple(bool(live.get(flag)) for flag in isa.status_flags)


def _width(bits: int) -> int:
    return next((width for width in (0, 8, 16, 32) if not bits >> width), 64)


def _magnitude(number: Term) -> object:
    if not number.is_const:
        return None
    value = number.signed
    if -2 <= value <= 2 or value in (0x80, 0xFF, 0xFFFF):
        return value
    return value < 0, _width(abs(value) << 1), value % 256 == 0
