"""A vector term as a few lane templates, each of which stands for the lanes that look alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...term import Term, TermsWhere, extract, lanes, rebuild, substitute, subterms, var
from ...term.lanewise import WIDEST_LANE
from ...term.operators import AND, CONCAT, EXTRACT, ITE, LOAD, NOT, OR, XOR


class InputBits(NamedTuple):
    """Some bits of a variable, a load or a constant."""

    source: Term
    low: int
    width: int

    def holds(self, other: InputBits) -> bool:
        is_within = self.low <= other.low and other.low + other.width <= self.low + self.width
        return self.source is other.source and is_within


@dataclass(frozen=True)
class LaneTemplate:
    """The lane at each of `positions` is `term`, with one field for each of its variables."""

    term: Term
    positions: tuple[int, ...]
    operands: dict[Term, tuple[InputBits, ...]]
    lane: int = 0  # bits, if that is more than the term has


def lane_width(term: Term) -> int | None:
    """Return the width of the widest arithmetic whose results `term` only moves or masks."""

    def is_plumbing(inner: Term) -> bool:
        is_wide = max(inner.width, *(arg.width for arg in inner.args), 0) > WIDEST_LANE
        return inner.op is CONCAT or (is_wide and inner.op in (NOT, AND, OR, XOR, ITE, EXTRACT))

    plumbing = subterms([term], known=TermsWhere(lambda inner: not is_plumbing(inner)))
    parts = [term, *(arg for inner in plumbing for arg in inner.args)]
    widths = [each.width for each in parts if not is_plumbing(each) and not _field(each)]
    return min(_rounded(max(widths)), WIDEST_LANE) if widths else None


def templates(term: Term, width: int) -> list[LaneTemplate]:
    return grouped(lanes(term, width))


def first_lanes(term: Term, size: int) -> list[LaneTemplate]:
    """Return the largest subterms that use only the first lane of some vectors, for all lanes.

    They show the lane-wise work that comes before a shuffle, a reduction or a mask of signs.
    """
    reads: dict[Term, frozenset[InputBits] | None] = {}
    for inner in _frontier(term):
        if field := _field(inner):
            is_first = field.source.width > WIDEST_LANE >= field.low + field.width
            reads[inner] = frozenset([field][:is_first]) if is_first or inner.is_const else None
        else:
            parts = [reads[arg] for arg in inner.args]
            joined = frozenset[InputBits]().union(*filter(None, parts))
            is_local = None not in parts and inner.width <= WIDEST_LANE and _is_first_lane(joined)
            reads[inner] = joined if is_local else None
    covered = {arg for inner, found in reads.items() if found for arg in inner.args}
    largest = (x for x, found in reads.items() if found and x not in covered and not _field(x))
    return [_for_all_lanes(each, reads[each] or frozenset(), size) for each in largest]


def _is_first_lane(fields: frozenset[InputBits]) -> bool:
    lane = max((_rounded(each.width) for each in fields), default=0)
    return all(each.low + each.width <= lane or each.width == 1 == len(fields) for each in fields)


def _for_all_lanes(term: Term, fields: frozenset[InputBits], size: int) -> LaneTemplate:
    width = _rounded(max(each.low + each.width for each in fields))
    sources = sorted({each.source for each in fields}, key=lambda source: source.rank)
    positions = range(min(size, *(each.width for each in sources)) // width)
    names = {source: _variable(n, width) for n, source in enumerate(sources)}
    renamed = {extract(*x): extract(names[x.source], x.low, x.width) for x in fields}
    operands = {names[x]: tuple(InputBits(x, n * width, width) for n in positions) for x in sources}
    narrow = extract(term, 0, min(term.width, width))
    return LaneTemplate(substitute([narrow], renamed)[0], tuple(positions), operands, width)


def grouped(parts: Sequence[Term]) -> list[LaneTemplate]:
    """Group lanes by their shape. Constants stay in a template where all its lanes agree."""
    width = parts[0].width
    fields = [[*filter(None, map(_field, _frontier(part)))] for part in parts]
    moved = {
        each.source
        for position, found in enumerate(fields)
        for each in found
        if each.source.width % width
        or not InputBits(each.source, position * width, width).holds(each)
    }
    groups: dict[Term, dict[int, list[InputBits]]] = {}
    for position, (part, found) in enumerate(zip(parts, fields, strict=True)):
        own = [InputBits(each.source, position * width, width) for each in found]
        containers = [each for each in own if each.source not in moved]
        containers += sorted(map(_aligned, found), key=lambda each: -each.width)
        shape, operands = _abstracted(part, containers)
        groups.setdefault(shape, {})[position] = operands
    return [_template(shape, members) for shape, members in groups.items()]


def _template(shape: Term, members: dict[int, list[InputBits]]) -> LaneTemplate:
    columns = enumerate(zip(*members.values(), strict=True))
    operands = {_variable(index, column[0].width): column for index, column in columns}
    uniform = {
        name: column[0].source
        for name, column in operands.items()
        if column[0].source.is_const and len(set(column)) == 1
    }
    varying = {name: column for name, column in operands.items() if name not in uniform}
    return LaneTemplate(substitute([shape], uniform)[0], tuple(members), varying)


def _abstracted(part: Term, containers: list[InputBits]) -> tuple[Term, list[InputBits]]:
    """Return a lane with numbered variables for its fields, in an order that all lanes share."""
    shapes: dict[Term, int] = {}
    places: dict[Term, tuple[int, int]] = {}  # of the first field, to order twins
    for term in _frontier(part):
        if field := _field(term):
            shapes[term] = hash((term.width, term.is_const))
            places[term] = (0, 0) if term.is_const else (field.source.rank, field.low)
        else:
            inner = [shapes[arg] for arg in term.args]
            inner = sorted(inner) if term.op.commutes else inner
            shapes[term] = hash((*term.op.name.encode(), term.width, term.value, *inner))
            places[term] = max(places[arg] for arg in term.args)

    operands: list[InputBits] = []
    new: dict[Term, Term] = {}

    def leaf(term: Term, field: InputBits) -> Term:
        whole = field if term.is_const else next(x for x in containers if x.holds(field))
        if term.is_const or whole not in operands:
            operands.append(whole)
        number = len(operands) - 1 if term.is_const else operands.index(whole)
        return extract(_variable(number, whole.width), field.low - whole.low, field.width)

    stack = [part]
    while stack:
        term = stack[-1]
        if term in new:
            stack.pop()
        elif field := _field(term):
            new[term] = leaf(term, field)
        elif waiting := [arg for arg in term.args if arg not in new]:
            if term.op.commutes:
                waiting.sort(key=lambda arg: (shapes[arg], places[arg]))
            stack += reversed(waiting)
        else:
            new[term] = rebuild(term, [new[arg] for arg in term.args])
    return new[part], operands


def _frontier(part: Term) -> Iterator[Term]:
    """Yield the subterms down to the fields, arguments first."""
    inner = subterms([part], known=TermsWhere(lambda term: bool(_field(term))))
    yield from dict.fromkeys(arg for term in inner for arg in term.args if _field(arg))
    yield from inner or [part]


def _field(term: Term) -> InputBits | None:
    source = term.args[0] if term.op is EXTRACT else term
    if source.args and source.op is not LOAD:
        return None
    return InputBits(source, term.value if term.op is EXTRACT else 0, term.width)


def _aligned(field: InputBits) -> InputBits:
    """Return the least naturally aligned run of bytes that holds a field, within its source."""
    width = _rounded(field.width)
    while field.low // width != (field.low + field.width - 1) // width:
        width *= 2
    low = field.low // width * width
    return InputBits(field.source, low, min(width, field.source.width - low))


def _rounded(width: int) -> int:
    return max(8, 1 << (width - 1).bit_length())


def _variable(number: int, width: int) -> Term:
    return var(f"%lane{number}", width)
