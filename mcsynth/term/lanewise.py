"""Vectors as lists of lanes."""

from collections import Counter
from collections.abc import Iterable

from .bits import msb
from .build import concat, extract, ite, rebuild, sext
from .node import Term, const, subterms
from .operators import AND, ASHR, CONCAT, EXTRACT, ITE, LSHR, NOT, OR, SEXT, SHL, XOR

LANE_WIDTHS = (8, 16, 32, 64)
WIDEST_LANE = LANE_WIDTHS[-1]

# Some bits of a term: the term, the lowest bit, and the width.
_Field = tuple[Term, int, int]


def lanes(term: Term, width: int) -> list[Term]:
    """Split a term into lanes of `width` bits, the lowest first."""
    assert term.width % width == 0
    slicer = Slicer()
    return [slicer(term, low, width) for low in range(0, term.width, width)]


def from_lanes(parts: Iterable[Term]) -> Term:
    """Join lanes, the lowest first. Neighbouring bits of one term become one field again."""
    runs: list[Term] = []
    for part in parts:
        if runs and (joined := concat(part, runs[-1])).op is not CONCAT:
            runs[-1] = joined
        else:
            runs.append(part)
    return concat(*reversed(runs))


def lane_width(vectors: Iterable[Term]) -> int:
    """Return the width of the lanes in which the given vectors are mostly computed."""
    fields = (x for x in subterms(vectors) if x.op is EXTRACT and x.args[0].width > WIDEST_LANE)
    widths = Counter(x.width for x in fields if x.width in LANE_WIDTHS)
    return max(widths, key=lambda width: (widths[width] * width, width), default=32)


class Slicer:
    """Takes bits out of vectors, so that the result holds only the lanes that those bits come from.

    It sees through concatenations, and in terms wider than a lane also through bitwise operators,
    choices and shifts by constants.
    """

    def __init__(self) -> None:
        self._done: dict[_Field, Term] = {}

    def __call__(self, term: Term, low: int, width: int) -> Term:
        done, waiting = self._done, [(term, low, width)]
        while waiting:
            field = waiting[-1]
            sources = () if field in done else _sources(*field)
            if missing := [source for source in sources if source not in done]:
                waiting += missing
            elif waiting.pop() not in done:
                done[field] = _combine(field, [done[source] for source in sources])
        return done[term, low, width]


def _sources(term: Term, low: int, width: int) -> list[_Field]:
    """Return the fields from which a field is made, or none if it is to be extracted as it is."""
    op, args, end = term.op, term.args, low + width
    if op is EXTRACT:
        return [(args[0], low + term.value, width)]
    if width == term.width:
        return []
    if op is CONCAT:
        upper, lower = args
        below = [(lower, low, min(end, lower.width) - low)] * (low < lower.width)
        start = max(low, lower.width)
        return below + [(upper, start - lower.width, end - start)] * (end > lower.width)
    if term.width <= WIDEST_LANE:
        return []
    if op in (NOT, AND, OR, XOR, ITE):
        return [(arg, low, width) for arg in (args[1:] if op is ITE else args)]
    if op is SEXT and end <= args[0].width:
        return [(args[0], low, width)]
    if op in (SHL, LSHR, ASHR) and args[1].is_const:
        return [(_shifted(term), low, width)]
    return []


def _combine(field: _Field, parts: list[Term]) -> Term:
    term, low, width = field
    if not parts:
        return extract(term, low, width)
    if term.op is ITE:
        return ite(term.args[0], *parts)
    return rebuild(term, parts) if term.op in (NOT, AND, OR, XOR) else from_lanes(parts)


def _shifted(shift: Term) -> Term:
    """Restate a shift by a constant as a concatenation."""
    value, width = shift.args[0], shift.width
    count = min(shift.args[1].value, width - 1)  # terms keep longer shifts only if they are signed
    if shift.op is SHL:
        return concat(extract(value, 0, width - count), const(0, count))
    fill = sext(msb(value), count) if shift.op is ASHR else const(0, count)
    return concat(fill, extract(value, count, width - count))
