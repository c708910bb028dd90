"""Terms up to the renaming of their inputs, to tell which lanes of a vector are alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .build import extract, load, substitute
from .linear import linear_form
from .node import Term, TermsWhere, subterms, to_signed, var
from .operators import EXTRACT, LOAD


class InputField(NamedTuple):
    """Bits of a register, or of the memory around one pointer. `source` is equal for neighbours."""

    source: Hashable
    low: int
    end: int
    whole: Term  # the leaf or the load that it was found in

    def overlaps(self, other: InputField) -> bool:
        return self.source == other.source and self.low < other.end and other.low < self.end

    @property
    def term(self) -> Term:
        whole, width = self.whole, self.end - self.low
        start = self.low - _start(whole)
        if start >= 0 and start + width <= whole.width:
            return extract(whole, start, width)
        return load(whole.args[0], whole.args[1] + start // 8, width)


@dataclass(frozen=True)
class LaneShape:
    """`roots` are terms over `variables`, which stand for the `inputs`."""

    roots: tuple[Term, ...]
    variables: tuple[Term, ...]
    inputs: tuple[InputField, ...]


def _is_input(term: Term) -> bool:
    whole = term.args[0] if term.op is EXTRACT else term
    return bool(whole.name) or whole.op is LOAD


_INPUTS = TermsWhere(_is_input)


def input_fields(roots: Iterable[Term]) -> dict[Term, InputField]:
    """Return the fields of leaves and of loads that `roots` are computed from."""
    roots = list(roots)
    used = (arg for term in subterms(roots, known=_INPUTS) for arg in term.args)
    return {term: _field(term) for term in (*roots, *used) if term.width and _is_input(term)}


def shape_of(roots: Sequence[Term]) -> LaneShape:
    """Replace each input with a variable, numbered by where it stands in the terms."""
    fields = input_fields(roots)
    runs = _merged(fields.values())
    run_of = {term: next(filter(field.overlaps, runs)) for term, field in fields.items()}
    outlines: dict[Term, int] = {}
    for term, run in run_of.items():
        outlines[term] = hash((term.width, fields[term].low - run.low, _family(run.whole)))
    for term in subterms(roots, known=fields):
        args = [outlines[arg] for arg in term.args]
        args = sorted(args) if term.op.commutes else args
        outlines[term] = hash((*map(ord, term.op.name), term.width, term.value, *args))
    variables: dict[InputField, Term] = {}
    waiting, seen = list(roots)[::-1], set()
    while waiting:
        if (term := waiting.pop()) in seen:
            continue
        seen.add(term)
        if term in run_of:
            run = run_of[term]
            variables.setdefault(run, var(f"|lane {len(variables)}", run.end - run.low))
        elif term.op.commutes:
            order = {arg: (outlines[arg], arg in fields and fields[arg].low) for arg in term.args}
            waiting += sorted(term.args, key=order.__getitem__, reverse=True)
        else:
            waiting += reversed(term.args)
    renamed = {
        term: extract(variables[run], fields[term].low - run.low, term.width)
        for term, run in run_of.items()
    }
    return LaneShape(tuple(substitute(roots, renamed)), (*variables.values(),), (*variables,))


def _field(term: Term) -> InputField:
    whole, low = (term.args[0], term.value) if term.op is EXTRACT else (term, 0)
    source: Hashable = whole
    if _is_little_endian_load(whole):
        source = whole.args[0], frozenset(linear_form(whole.args[1])[0].items())
    low += _start(whole)
    return InputField(source, low, low + term.width, whole)


def _is_little_endian_load(term: Term) -> bool:
    return term.op is LOAD and term.args[0].byte_order == "little"


def _start(whole: Term) -> int:
    """Return the number of a load's lowest bit, counted from its pointer."""
    if not _is_little_endian_load(whole):
        return 0
    return 8 * to_signed(linear_form(whole.args[1])[1], whole.args[1].width)


def _family(whole: Term) -> int:
    """Return a number that is the same for all fields of one source, and in every run."""
    if whole.op is not LOAD:
        return whole.rank
    return sum(addend.rank for addend in linear_form(whole.args[1])[0])


def _merged(fields: Iterable[InputField]) -> list[InputField]:
    """Widen fields to whole bytes, and join those that overlap."""
    by_source: dict[Hashable, list[InputField]] = {}
    for field in sorted(fields, key=lambda field: field.low):
        end = min(-(-field.end // 8) * 8, _start(field.whole) + field.whole.width)
        field, runs = (
            field._replace(low=field.low // 8 * 8, end=end),
            by_source.setdefault(field.source, []),
        )
        if runs and runs[-1].overlaps(field):
            runs[-1] = runs[-1]._replace(end=max(runs[-1].end, field.end))
        else:
            runs.append(field)
    return [run for runs in by_source.values() for run in runs]
