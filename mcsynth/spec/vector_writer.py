"""Vectors in the text of a spec: lane selectors, and `lanewise` where all lanes are alike."""

from string import ascii_lowercase

from ..machine import Isa
from ..term import Term, extract, from_lanes, lanes, rebuild, substitute, subterms, var
from ..term.lanewise import LANE_WIDTHS, WIDEST_LANE
from ..term.operators import CONCAT, EXTRACT, LOAD
from ..term.shapes import shape_of
from ..term.smtlib import Printer, notation

_LANE_COUNTS = (32, 16, 8, 4, 2)
_DEEPEST_INNER_VECTOR = 16  # operators. Comparing the lanes of all deeper ones would be quadratic.


class VectorNotation:
    """Restates terms with notations that the printer spells as they are."""

    def __init__(self, isa: Isa, names: dict[Term, str]) -> None:
        self._isa, self._names = isa, names
        self._parts = sorted(isa.vector_parts, key=lambda part: part.width)
        self._new: dict[Term, Term] = {}
        self._depths: dict[Term, int] = {}

    def __call__(self, root: Term) -> Term:
        new, depths, waiting, opened = self._new, self._depths, [root], set[Term]()
        for term in subterms([root], known=depths):
            below = max(map(depths.__getitem__, term.args), default=0)
            depths[term] = below + (term.op is not CONCAT)
        while waiting:
            if (term := waiting[-1]) in new:
                waiting.pop()
            elif term in self._names:
                new[term] = term
            elif term not in opened and (
                short := self._selector(term) or self._lanewise(term, term is root)
            ):
                new[term] = short
            elif missing := [arg for arg in term.args if arg not in new]:
                waiting += missing
                opened.add(term)
            else:
                new[term] = rebuild(term, [new[arg] for arg in term.args])
        return new[root]

    def _selector(self, term: Term) -> Term | None:
        """Name bits of a vector by the narrowest register that has them, as a lane if possible."""
        if term.op is not EXTRACT:
            return None
        whole, low, width = term.args[0], term.value, term.width
        views = (view for part in self._parts for view in (part.initial, part.final))
        vector = next((x for x in views if x.args[0] is whole and low + width <= x.width), None)
        if not vector and whole.op is LOAD and whole.width > WIDEST_LANE:
            vector = self(whole)
        if not vector:
            return None
        is_lane = width in (*LANE_WIDTHS, 2 * WIDEST_LANE) and not low % width
        name = f"lane {width} {low // width}" if is_lane else f"extract {low + width - 1} {low}"
        return notation(f"((_ {name}) {{}})", [vector], width)

    def _lanewise(self, term: Term, is_root: bool) -> Term | None:
        if term.op is not CONCAT or (self._depths[term] > _DEEPEST_INNER_VECTOR and not is_root):
            return None
        if not any(x.width > WIDEST_LANE for x in subterms([term])):
            return None
        for count in (count for count in _LANE_COUNTS if term.width % count == 0):
            parts = lanes(term, term.width // count)
            first = shape_of(parts[:1])
            body = first.roots[0]
            if len(first.inputs) > len(ascii_lowercase) or not body.args:
                continue
            shapes = [first]
            while len(shapes) < count and shapes[-1].roots == first.roots:
                shapes.append(shape_of([parts[len(shapes)]]))
            if shapes[-1].roots != first.roots:
                continue
            columns = zip(*([field.term for field in x.inputs] for x in shapes), strict=True)
            return self._binder(body, dict(zip(first.variables, columns, strict=True)))
        return None

    def _binder(self, body: Term, columns: dict[Term, tuple[Term, ...]]) -> Term | None:
        """Write `lanewise`. An input that is the same in all lanes is bound outside, by `let`."""
        taken = {name.lower() for name in self._names.values()}
        letters = (name for name in ascii_lowercase if name not in taken)
        varying = [old for old, column in columns.items() if len(set(column)) > 1]
        steady = [old for old in columns if old not in varying]
        names = dict(zip(varying + steady, letters, strict=False))
        if not varying or len(names) < len(columns):
            return None
        whole_lanes = {old: _whole_lanes(columns[old]) for old in columns}
        columns = {old: column for old, (column, _) in whole_lanes.items()}
        renamed = {
            old: extract(var(names[old], column[0].width), low, old.width)
            for old, (column, low) in whole_lanes.items()
        }
        [body] = substitute([body], renamed)
        text = Printer([body], self._isa.word, {}).closed(body)
        bound, fixed = (" ".join(f"({names[old]} {{}})" for old in x) for x in (varying, steady))
        text = f"(lanewise {columns[varying[0]][0].width} ({bound}) {text})"
        args = [columns[old][0] for old in steady] + [from_lanes(columns[old]) for old in varying]
        width = body.width * len(columns[varying[0]])
        return notation(f"(let ({fixed}) {text})" if steady else text, map(self, args), width)


def _whole_lanes(column: tuple[Term, ...]) -> tuple[tuple[Term, ...], int]:
    """If a column holds one field of successive lanes, return those lanes and the field's place."""
    first, second, *_ = column
    stride = second.value - first.value
    if first.op is EXTRACT and stride in LANE_WIDTHS and stride > first.width:
        whole, (start, low) = first.args[0], divmod(first.value, stride)
        wider = (
            tuple(lanes(whole, stride)[start:][: len(column)]) if not whole.width % stride else ()
        )
        if low + first.width <= stride and column == tuple(
            extract(x, low, first.width) for x in wider
        ):
            return wider, low
    return column, 0
