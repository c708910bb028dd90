"""The relation between two functions' states at a cut point, from all the ways to get there.

It is a pair of states over shared variables. A place keeps its term if that is the same on every
arrival. Otherwise it gets a variable, and two places share one only if they are proved equal on
every arrival. Samples only suggest which to try.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from ...budget import Budget
from ...machine import Location
from ...term import (
    Samples,
    Term,
    TermsWhere,
    all_of,
    concat,
    const,
    eq,
    extract,
    rebuild,
    subterms,
    var,
)
from ...term.operators import LOAD
from ...term.states import probing_states
from ..prover import prove
from ..verdict import Proved, Refuted
from .execution import RegionCpu, State
from .frame import PrivateFrame, slots

_MOST_FACTS = 32
_SAMPLES = 32
_WORK_FOR_A_GUESS = 0.5  # nominal seconds

# The value of one place on each arrival.
_Column = tuple[Term, ...]
_Place = Location | tuple[int, int]


class StatePair(NamedTuple):
    """The two functions are in these states, for some values of which all `facts` hold."""

    old: State
    new: State
    facts: tuple[Term, ...]


def relate(
    name: str,
    arrivals: Sequence[StatePair],
    live: Sequence[Mapping[Location, int]],
    cpus: Sequence[RegionCpu],
    budget: Budget,
) -> StatePair:
    """Return a relation of which every arrival is an instance. Its variables carry the `name`.

    On each arrival the two memories must be equal. `live` and `cpus` are the old function's and
    the new one's. A place that is not live gets a value that is related to nothing.
    """
    isa, terms = cpus[0].isa, _Terms(name, arrivals, cpus[0], budget)
    sides = [[each.old for each in arrivals], [each.new for each in arrivals]]
    columns = [dict(_columns(sides[x], sides[1 - x], live[x], cpus[x])) for x in (0, 1)]
    shared = set(columns[1].values())
    for place, column in columns[0].items():
        if column in shared:
            terms.of(column, f"old {place}", is_paired=True)
    states = []
    for side, own, arriving in zip(("old", "new"), columns, sides, strict=True):
        registers = {
            at: var(f"dead {side} {at.name} at {name}", at.width)
            for each in arriving
            for at in each.registers
        }
        frame = []
        for place, column in own.items():
            value = terms.of(column, f"{side} {place}")
            if isinstance(place, tuple):
                frame.append((place[0], value))
            elif rest := place.width - value.width:
                registers[place] = concat(extract(registers[place], value.width, rest), value)
            else:
                registers[place] = value
        states.append(
            State(registers, PrivateFrame(isa.byte_order).stored(frame), isa.initial_memory)
        )
    facts = [fact for fact in arrivals[0].facts if all(fact in each.facts for each in arrivals)]
    del facts[1:-_MOST_FACTS]  # the first is the precondition
    return StatePair(states[0], states[1], tuple(dict.fromkeys(map(terms.without_loads, facts))))


def _columns(
    states: Sequence[State], others: Sequence[State], live: Mapping[Location, int], cpu: RegionCpu
) -> Iterator[tuple[_Place, _Column]]:
    """Yield the live low bits of each written register, and each slot of the frame.

    A register that the `others` hold alike stays whole, so that equal code gives equal terms.
    """
    for at in {at: None for each in states for at in each.registers if live.get(at)}:
        column = tuple(each(at) for each in states)
        width = min(max(8, 1 << (live[at].bit_length() - 1).bit_length()), at.width)
        is_shared = column == tuple(each(at) for each in others)
        is_whole = is_shared and not any(map(cpu.points_into_frame, column))
        yield at, column if is_whole else tuple(extract(each, 0, width) for each in column)
    for slot in slots([each.frame for each in states]):
        yield slot, tuple(cpu.held(each.frame, *slot) for each in states)


class _Terms:
    """Gives each column its term in the relation."""

    def __init__(
        self, name: str, arrivals: Sequence[StatePair], cpu: RegionCpu, budget: Budget
    ) -> None:
        self._name, self._cpu, self._budget = name, cpu, budget
        self._given = [all_of(each.facts) for each in arrivals]
        self._samples: list[Samples] = []
        self._terms: dict[_Column, Term] = {}
        self._kept: dict[Term, Term] = {}

    def of(self, column: _Column, place: str, is_paired: bool = False) -> Term:
        """A column that `is_paired` is in both functions already, and needs no partner."""
        if column not in self._terms:
            is_fixed = len(set(column)) == 1 and column[0].op is not LOAD
            needs_partner = not is_paired and not (is_fixed and column[0].is_const)
            if not is_fixed:
                self._cpu.hand_out(*column)
            if needs_partner and (partner := self._partner(column)):
                self._terms[column] = partner
            elif is_fixed:
                self._terms[column] = self.without_loads(column[0], is_paired)
            else:
                whole = var(f"{place} at {self._name}", column[0].width)
                self._terms[column] = self._by_halves(column, whole, 0, is_paired)
        return self._terms[column]

    def _by_halves(self, column: _Column, whole: Term, low: int, is_paired: bool) -> Term:
        """Each half may be a constant, or another place's, as after a zero extension."""
        width, half = column[0].width, column[0].width // 2
        if width <= 8 or width.bit_count() > 1:
            return extract(whole, low, width)
        halves = []
        for start in half, 0:
            part = tuple(extract(each, start, half) for each in column)
            if part not in self._terms:
                is_constant = part[0].is_const and len(set(part)) == 1
                found = part[0] if is_constant else None if is_paired else self._partner(part)
                own = extract(whole, low + start, half) if start else None  # no upper one is split
                self._terms[part] = (
                    found or own or self._by_halves(part, whole, low + start, is_paired)
                )
            halves.append(self._terms[part])
        return concat(*halves)

    def without_loads(self, root: Term, is_paired: bool = True) -> Term:
        """Return a term that is the same on every arrival, with a variable for each load.

        Memory may have changed by the cut point, where it is the initial memory again.
        """
        kept = self._kept
        ends = TermsWhere(lambda term: term.op is LOAD or term in kept)
        for term in subterms([root], ends) + [root] * (root.op is LOAD):
            for load in (each for each in (term, *term.args) if each.op is LOAD):
                if load not in kept:
                    column = (load,) * len(self._given)
                    kept[load] = self.of(column, f"load {len(self._terms)}", is_paired)
            if term.op is not LOAD:
                kept[term] = rebuild(term, [kept[arg] for arg in term.args])
        return kept[root]

    def _partner(self, column: _Column) -> Term | None:
        """Return the term of an earlier column, or of its low bits, or a number, if it is equal."""
        width = column[0].width
        if self._cpu.points_into_frame(column[0]):
            return None
        if not self._samples:
            self._samples = [_samples(each, column) for each in self._given]
        values = [int(x) for at, term in zip(self._samples, column, strict=True) for x in at[term]]
        number = const(values[0] if values else 0, width)
        for other, term in [((number,) * len(column), number), *self._terms.items()]:
            low = [extract(each, 0, width) for each in other if each.width >= width]
            if low and self._are_equal(column, low):
                return extract(term, 0, width)
        return None

    def _are_equal(self, column: _Column, other: Sequence[Term]) -> bool:
        pairs = list(enumerate(zip(column, other, strict=True)))
        if not all((self._samples[at][a] == self._samples[at][b]).all() for at, (a, b) in pairs):
            return False
        for at, (a, b) in pairs:
            share, word = self._budget.share(_WORK_FOR_A_GUESS), self._cpu.isa.word
            verdict = prove(eq(a, b), share, self._given[at], [b], word)
            if isinstance(verdict, Refuted):
                self._samples[at] = Samples([*self._samples[at].states, verdict.state])
            if not isinstance(verdict, Proved):
                return False
        return True


def _samples(given: Term, terms: Sequence[Term]) -> Samples:
    drawn = Samples(probing_states([given, *terms], _SAMPLES))
    return Samples(list(compress(drawn.states, drawn[given]))[: _SAMPLES // 2])
