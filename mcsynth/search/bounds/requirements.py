"""What every correct program must do, as shown by states that satisfy the precondition."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from random import Random

from ...spec import Spec
from ...term import Samples, Term, Valuation, extract, leaves, subterms
from ...term.operators import LOAD, SYMBOL

_STATES_VARIED = 6
_MOST_BYTES_VARIED = 64

# An address and a size.
Span = tuple[int, int]


@dataclass(frozen=True)
class Observation:
    """The spec in one state. The first three lists follow `isa.locations`."""

    initial: Sequence[int]
    wanted: Sequence[int]
    care: Sequence[int]
    state: Valuation
    stored: dict[int, int]
    free: Sequence[Span]
    readable: Sequence[Span]
    writable: Sequence[Span]
    address_mask: int

    def within(self, address: int, spans: Iterable[Span]) -> bool:
        return any((address - start) & self.address_mask < size for start, size in spans)

    def wanted_byte(self, address: int) -> int | None:
        """What a byte must end as, or `None` if any value will do."""
        if self.within(address, self.free):
            return None
        return self.stored[address] if address in self.stored else self.state.byte(address)

    @cached_property
    def addresses(self) -> list[int]:
        """Every byte that may be accessed, in order."""
        return sorted(
            {at + n & self.address_mask for at, size in self.readable for n in range(size)}
        )

    @property
    def changed(self) -> int:
        rows = zip(self.initial, self.wanted, self.care, strict=True)
        return mask_of((initial ^ wanted) & care for initial, wanted, care in rows)

    @property
    def changed_bytes(self) -> list[int]:
        return [at for at in self.stored if self.wanted_byte(at) not in (None, self.state.byte(at))]

    def conflicts(self, other: Observation, locations: int, but_at: int | None = None) -> bool:
        """Whether no final state suits both, in `locations` and in memory but for one byte."""
        rows = zip(self.wanted, other.wanted, self.care, other.care, strict=True)
        if locations & mask_of((a ^ b) & mine & theirs for a, b, mine, theirs in rows):
            return True
        addresses = {at for at, _ in self.stored.items() ^ other.stored.items()} - {but_at}
        pairs = ({self.wanted_byte(at), other.wanted_byte(at)} for at in addresses)
        return any(len(pair - {None}) == 2 for pair in pairs)


@dataclass(frozen=True)
class Requirements:
    """`changed` must be written and `inputs` read: they are masks over `isa.locations`."""

    changed: int = 0
    inputs: int = 0
    bytes_written: int = 0
    bytes_read: int = 0
    forbidden: bool = False  # an access is needed that is not allowed


def mask_of(truths: Iterable[object]) -> int:
    return sum(1 << index for index, truth in enumerate(truths) if truth)


def members(mask: int) -> list[int]:
    return [index for index in range(mask.bit_length()) if mask >> index & 1]


def spec_terms(spec: Spec) -> list[Term]:
    """All that a spec says, except that a location keeps its value or is free."""
    terms = [spec.memory, spec.relation, spec.pre, *spec.stack_values]
    terms += [address for address, _ in spec.free_bytes]
    terms += [term for each in spec.allowed for term in (each.address, each.guard, each.level)]
    for location, goal in spec.goals.items():
        if not goal.is_free:
            terms += [goal.care] if goal.value is location.initial else [goal.care, goal.value]
    return terms


def plain_states(spec: Spec, tests: Sequence[Valuation]) -> list[Valuation]:
    """States of zeros, ones or single bits, which hide a hole's effect or lay it bare."""
    mentioned = set(leaves(spec_terms(spec)))
    every = [location.initial for location in spec.isa.locations]
    idle = [leaf for leaf in every if leaf not in mentioned]
    fills = [(test, idle, value) for test in tests[:: len(tests) // 6 + 1] for value in (0, -1, 1)]
    values = [0, -1, *(1 << bit for bit in range(spec.isa.word))]
    fills += [(Valuation(), every, value) for value in values]
    return [
        replace(base, values=base.values | {leaf: value & leaf.ones for leaf in filled})
        for base, filled, value in fills
    ]


def observe(spec: Spec, states: Sequence[Valuation]) -> list[Observation]:
    """Evaluate the spec in each state that satisfies its precondition."""
    samples, isa = Samples(states), spec.isa

    def rows(terms: Iterable[Term]) -> list[tuple[int, ...]]:
        columns = [samples[term].tolist() for term in terms]
        return list(zip(*columns, strict=True)) if columns else [()] * len(states)

    goals = [spec.goals[location] for location in isa.locations]
    initial = rows(location.initial for location in isa.locations)
    wanted = rows(goal.care if goal.is_free else goal.value for goal in goals)
    care = rows(goal.care for goal in goals)
    free = rows(address for address, _ in spec.free_bytes)
    starts = rows(access.address for access in spec.allowed)
    guards = rows(access.guard for access in spec.allowed)
    observations = []
    for row in compress(range(len(states)), samples[spec.pre]):
        allowed = list(compress(zip(starts[row], spec.allowed, strict=True), guards[row]))
        observation = Observation(
            initial[row],
            wanted[row],
            care[row],
            states[row],
            stored=dict(samples[spec.memory][row]),
            free=[(at, size) for at, (_, size) in zip(free[row], spec.free_bytes, strict=True)],
            readable=[(at, access.size) for at, access in allowed],
            writable=[(at, access.size) for at, access in allowed if access.writes],
            address_mask=(1 << isa.word) - 1,
        )
        observations.append(observation)
    return observations


def witnessed_requirements(spec: Spec, tests: Sequence[Valuation]) -> Requirements:
    seen = observe(spec, tests)
    if not seen:
        return Requirements()
    changed = 0
    for each in seen:
        changed |= each.changed
    written = [(each, each.changed_bytes) for each in seen]
    terms = subterms(spec_terms(spec))
    first, read = seen[0], _bytes_that_matter(spec, terms, seen[0])
    return Requirements(
        changed,
        _inputs_that_matter(spec, terms, seen[:: -(-len(seen) // _STATES_VARIED)], changed),
        max(len(addresses) for _, addresses in written),
        len(read),
        any(not each.within(at, each.writable) for each, addresses in written for at in addresses)
        or any(not first.within(at, first.readable) for at in read),
    )


def must_compute(spec: Spec, tests: Sequence[Valuation]) -> bool:
    """Whether the tests show a register's goal to be none of what comes with no latency.

    That is a constant, a symbol, a part of a register, or what pushes and pops add to one.
    """
    isa, samples = spec.isa, Samples(tests)
    if any(leaf.op is SYMBOL for leaf in leaves(spec_terms(spec))):
        return False
    places = isa.registers + isa.parts
    widths = {place.width for place in places}
    allowed = samples[spec.pre] != 0

    def values(term: Term) -> set[int]:
        return set(samples[term][allowed].tolist())

    for register in isa.registers:
        value, care = spec.goals[register].value, spec.goals[register].care
        # A copy of any width gives these bits alike.
        width = min((care.value ^ care.value + 1).bit_length() - 1, *widths) if care.is_const else 0
        if (
            width
            and value is not register.initial
            and len(values(low := extract(value, 0, width))) > 1
        ):
            gaps = [values(low - extract(at.initial, 0, width)) for at in places]
            if {0} not in gaps and (not spec.allowed or all(len(gap) > 1 for gap in gaps)):
                return True
    return False


def _inputs_that_matter(
    spec: Spec, terms: list[Term], bases: list[Observation], changed: int
) -> int:
    """The locations of which a change alone calls for another result."""
    random, mentioned = Random(0), set(terms)
    origins: dict[int, tuple[int, Observation]] = {}
    variants = []
    for index, location in enumerate(spec.isa.locations):
        for base in bases if (leaf := location.initial) in mentioned else ():
            value = base.initial[index] ^ random.randint(1, leaf.ones)
            variants.append(replace(base.state, values=base.state.values | {leaf: value}))
            origins[id(variants[-1])] = index, base
    inputs = 0
    for variant in observe(spec, variants):
        index, base = origins[id(variant.state)]
        inputs |= variant.conflicts(base, changed) << index
    return inputs


def _bytes_that_matter(spec: Spec, terms: list[Term], base: Observation) -> list[int]:
    """The addresses at which a change alone calls for another result elsewhere."""
    state, samples = base.state, Samples([base.state])
    loads = [t for t in terms if t.op is LOAD and t.args[0] is not spec.isa.final_memory]
    addresses = dict.fromkeys(
        (int(samples[load.args[1]][0]) + index) & base.address_mask
        for load in loads[:_MOST_BYTES_VARIED]
        for index in range(load.width // 8)
    )
    variants = {
        at: replace(state, memory=state.memory | {at: state.byte(at) ^ 0xB5})
        for at in list(addresses)[:_MOST_BYTES_VARIED]
    }
    origins = {id(variant): at for at, variant in variants.items()}
    observed = {origins[id(each.state)]: each for each in observe(spec, list(variants.values()))}
    return [at for at, variant in observed.items() if variant.conflicts(base, -1, but_at=at)]
