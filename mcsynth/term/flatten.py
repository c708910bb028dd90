"""Formulas about memory, restated over bit-vectors alone.

Each byte read from an initial memory is a new variable, unless an earlier read was at the same
address. Addresses are split into a base and a constant, so that accesses through one pointer
need no comparison, and all those through two pointers compare one difference with constants.
Likewise each result of an unknown function is a new variable, unless its arguments recur.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from ..budget import Budget
from .build import all_of, concat, eq, extract, ite, rebuild
from .evaluate import Samples, Valuation
from .functions import UnknownFunction
from .linear import linear_form
from .node import Term, const, subterms, var
from .operators import EQ, ITE, LOAD, MEMORY, STORE

# A base and an offset from it.
_Place = tuple[Term, int]

_SECONDS_A_PAIR_OF_BYTES = 5e-6


def flatten(formula: Term, budget: Budget) -> Flattened | None:
    """Remove a formula's memory, if the budget allows comparing any two bytes accessed."""
    accesses = (term for term in subterms([formula]) if term.op in (LOAD, STORE))
    size = sum((access.width or access.args[2].width) // 8 for access in accesses)
    work = size * size * _SECONDS_A_PAIR_OF_BYTES
    if size and work > min(budget.work_left, budget.seconds_left):
        return None
    budget.spend(work)
    return Flattened(formula)


class Flattened:
    """`formula` has no memory, and is satisfiable if the original is.

    The converse holds too, unless it has unknown functions or compares different initial memories.
    """

    def __init__(self, original: Term) -> None:
        self._new: dict[Term, Term] = {}
        self._bases: dict[object, Term] = {}
        self._bytes: dict[tuple[Term, _Place], Term] = {}
        self._reads: dict[Term, dict[_Place, Term]] = {}  # for each initial memory, in order
        self._results: dict[UnknownFunction, dict[Term, Term]] = {}  # by the joined arguments
        self._unknowns: list[Term] = []
        for term in subterms([original]):
            if term.width:
                self._new[term] = self._flat(term)
        self.formula = self._new[original]

    def state(self, values: dict[Term, int]) -> Valuation:
        """The initial state that a model of `formula` stands for."""
        model = Samples([Valuation(values)])
        memory: dict[int, int] = {}
        for reads in self._reads.values():
            for (base, distance), byte in reads.items():
                address = (int(model[base][0]) + distance) & base.ones
                memory.setdefault(address, int(model[byte][0]))
        own = set(self._unknowns)
        return Valuation({leaf: value for leaf, value in values.items() if leaf not in own}, memory)

    def _flat(self, term: Term) -> Term:
        if term.op is LOAD:
            memory, address = term.args
            places = self._places(address, term.width, memory)
            return concat(*[self._read(memory, place) for place in reversed(places)])
        if term.op is EQ and not term.args[0].width:
            return self._same_memory(*term.args)
        args = [self._new[arg] for arg in term.args]
        if isinstance(term.op, UnknownFunction):
            return self._result(term.op, concat(*args))
        return rebuild(term, args)

    def _result(self, function: UnknownFunction, arguments: Term) -> Term:
        earlier = self._results.setdefault(function, {})
        result = earlier.setdefault(arguments, self._unknown(function.width))
        for other, value in reversed(earlier.items()):
            result = ite(eq(arguments, other), value, result)
        return result

    def _same_memory(self, a: Term, b: Term) -> Term:
        history = _history([a, b])
        places = dict.fromkeys(
            place for memory in history if memory.op is STORE for place in self._stored(memory)
        )
        same = all_of(eq(self._read(a, place), self._read(b, place)) for place in places)
        one_origin = sum(memory.op is MEMORY for memory in history) == 1
        return same if one_origin else same & self._unknown(1)

    def _places(self, address: Term, width: int, memory: Term) -> list[_Place]:
        """Where the bytes of a value lie, the least significant first."""
        addends, start = linear_form(self._new[address])
        key = address.width, frozenset(addends.items())
        if key not in self._bases:
            products = (addend * weight for addend, weight in addends.items())
            self._bases[key] = reduce(Term.__add__, products, const(0, address.width))
        places = [(self._bases[key], (start + at) & address.ones) for at in range(width // 8)]
        return places if memory.byte_order == "little" else places[::-1]

    def _stored(self, store: Term) -> list[_Place]:
        return self._places(store.args[1], store.args[2].width, store)

    def _read(self, memory: Term, place: _Place) -> Term:
        known, waiting = self._bytes, [memory]
        while waiting:
            current = waiting[-1]
            stored = self._stored(current) if current.op is STORE else []
            earlier = [] if place in stored else [arg for arg in current.args if not arg.width]
            if (current, place) in known:
                waiting.pop()
            elif missing := [arg for arg in earlier if (arg, place) not in known]:
                waiting += missing
            elif current.op is ITE:
                arms = [known[arm, place] for arm in earlier]
                known[current, place] = ite(self._new[current.args[0]], *arms)
            elif current.op is STORE:
                value = self._new[current.args[2]]
                written = [(at, extract(value, 8 * index, 8)) for index, at in enumerate(stored)]
                below = known[earlier[0], place] if earlier else const(0, 8)
                known[current, place] = _overlay(written, place, below)
            else:
                reads = self._reads.setdefault(current, {})
                fresh = self._unknown(8)
                known[current, place] = _overlay(reversed(reads.items()), place, fresh)
                reads[place] = fresh
        return known[memory, place]

    def _unknown(self, width: int) -> Term:
        self._unknowns.append(var(f"|byte {len(self._unknowns)}", width))
        return self._unknowns[-1]


def _history(memories: list[Term]) -> list[Term]:
    """The given memories and all that they were made from."""
    found = dict.fromkeys(memories)
    while memories:
        earlier = [arg for arg in memories.pop().args if not arg.width and arg not in found]
        found.update(dict.fromkeys(earlier))
        memories += earlier
    return list(found)


def _overlay(written: Iterable[tuple[_Place, Term]], place: _Place, below: Term) -> Term:
    """The byte at `place`: the last one written there, or else `below`."""
    for other, byte in written:
        (low, low_offset), (high, high_offset) = sorted((place, other), key=lambda at: at[0].rank)
        below = ite(eq(low - high, high_offset - low_offset), byte, below)
    return below
