"""The short pieces of some programs that are worth a search, the most frequent kinds first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...machine import Address, Instruction, Isa, Location, Program
from ...machine.dataflow import is_linked
from ...machine.liveness import Live, is_dead, live_throughout
from ...program.windows import Window
from ...term import Term

# For each length, how much one occurrence counts. Longer parts take longer and gain less often.
_WEIGHTS = {1: 4.0, 2: 1.0, 3: 0.4, 4: 0.1}
_MOST_EXAMPLES, _DECAY = 6, 5  # each further example of a kind counts that many times less


class Part(NamedTuple):
    window: Window
    start: int
    end: int


@dataclass
class _Kind:
    count: int = 0
    examples: dict[object, Part] = field(default_factory=dict)


def frequent_parts(windows: Iterable[Window], most: int) -> list[Part]:
    """Return examples of the commonest kinds of parts, shortest first.

    Parts are of one kind if they have the same forms, share registers and addresses in the same
    way, and leave the same of these registers dead.
    """
    kinds = defaultdict[object, _Kind](_Kind)
    for window, count in Counter(windows).items():
        for part, outline in _parts(window):
            kind = kinds[outline]
            kind.count += count
            if len(kind.examples) < _MOST_EXAMPLES:
                kind.examples.setdefault(window.program[part.start : part.end], part)
    ranked = [
        (kind.count * _WEIGHTS[part.end - part.start] / _DECAY**rank, part)
        for kind in kinds.values()
        for rank, part in enumerate(kind.examples.values())
    ]
    ranked.sort(key=lambda pair: -pair[0])
    return sorted((part for _, part in ranked[:most]), key=lambda part: part.end - part.start)


def _parts(window: Window) -> Iterator[tuple[Part, object]]:
    isa, program = window.target, window.program
    live = live_throughout(isa, program, window.live, [isa.stack_pointer])
    for end in range(1, len(program) + 1):
        for start in range(end - 1, max(0, end - len(_WEIGHTS)) - 1, -1):
            if is_dead(isa, program[start], live[start + 1]):
                break
            if is_linked(isa, piece := program[start:end], throughout=True):
                yield Part(window, start, end), _outline(isa, piece, live[end], window.frame)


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
                return which, numbers.get(base), numbers.get(index), private, bool(index) and not live.get(index)
            parts = ((numbers.get(at), bool(live.get(at))) if at else None for at in (base, index))
            return *parts, operand.scale > 1, sketch(operand.displacement)
        if isinstance(operand, Term):
            return _magnitude(operand)
        assert isinstance(operand, Location)
        return numbers[operand.whole]

    rows += ((each.form, *map(sketch, each.operands)) for each in program)
    return *rows, tuple(bool(live.get(flag)) for flag in isa.status_flags)


def _width(bits: int) -> int:
    return next(width for width in (0, 8, 16, 32, 64) if not bits >> width)


def _magnitude(number: Term) -> object:
    if not number.is_const:
        return None
    value = number.signed
    if -2 <= value <= 2 or value in (0x80, 0xFF, 0xFFFF):
        return value
    return value < 0, _width(abs(value) << 1), value % 256 == 0
