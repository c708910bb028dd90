"""The four points of "correct", as claims about the initial state."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TypeVar

import numpy as np

from ..machine import Access, Cpu, Isa, Location
from ..machine.liveness import demanded_bits
from ..machine.pools import is_aligned
from ..spec import Goal, Spec
from ..spec.ordered import Event, OrderedCpu
from ..term import (
    FALSE,
    TRUE,
    Samples,
    Term,
    any_of,
    const,
    eq,
    leaves,
    linear_form,
    load,
    may_overlap,
    offset,
    slt,
    store,
    substitute,
    ult,
)
from ..term.lanewise import lane_width
from ..term.operators import ITE, UNDEFINED

_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True)
class Obligation:
    """A claim to prove. If it fails, `complaint` says why, filled with the `shown` values."""

    claim: Term
    complaint: str
    shown: tuple[Term, ...] = ()
    grants: Sequence[Access] = ()  # all that could allow an access; `claim` may name only some

    @property
    def terms(self) -> list[Term]:
        """Return the terms whose leaves decide whether the claim fails."""
        places = (term for each in self.grants for term in (each.address, each.level, each.guard))
        return [self.claim, *self.shown, *places]

    def explain(self, state: Samples) -> str:
        text = self.complaint.format(*(_number(term, int(state[term][0])) for term in self.shown))
        chosen = any(leaf.op is UNDEFINED for leaf in leaves([self.claim]))
        return text + (", for one choice of what the manual leaves undefined" if chosen else "")


@dataclass(frozen=True, slots=True)
class _MemoryObligation(Obligation):
    """A claim on memory. `shown` holds the memory wanted, the memory got, and an address."""

    def explain(self, state: Samples) -> str:
        wanted, got, pointer = self.shown
        for address in sorted(state[wanted][0] | state[got][0]):
            at = const(address, pointer.width)
            pair = load(wanted, at, 8), load(got, at, 8)
            if state[pair[0]][0] != state[pair[1]][0]:
                return Obligation(self.claim, self.complaint, (at, *pair)).explain(state)
        raise AssertionError("the memories are the same")


@dataclass(frozen=True, slots=True)
class _VectorObligation(Obligation):
    """A claim on a vector register. `parts` has its names, from the narrowest to the whole one."""

    parts: Sequence[Location] = ()

    def explain(self, state: Samples) -> str:
        wanted, got, care = (int(state[term][0]) for term in self.shown)
        wrong, lane = (wanted ^ got) & care, lane_width(self.shown[:2])
        index = ((wrong & -wrong).bit_length() - 1) // lane
        part = next(part for part in self.parts if part.mask & wrong)
        pair = (const(value >> index * lane, lane) for value in (wanted, got))
        text = f"{part.name}, lane {index} of {lane} bits: wanted {{}}, got {{}}"
        narrowest = self.parts[0].name.lower()
        if self.shown[0] is part.whole.initial:
            text += f"; if it may be clobbered, give --scratch {narrowest}"
        elif part is not self.parts[0] and 0 in (x >> self.parts[0].width for x in (wanted, got)):
            text += f"; if no more than {narrowest} counts, name it in --live-out"
        return Obligation(self.claim, text, tuple(pair)).explain(state)


def obligations(spec: Spec, cpu: Cpu, seen: Samples | None = None) -> list[Obligation]:
    """Return what must be proved of code that ends in the state `cpu`, the gravest first.

    With `seen` the claims are smaller: they mean the same in those states, and more in others.
    """
    found = [
        *_events(spec, cpu),
        *_results(spec, cpu),
        *_accesses(spec, cpu, seen),
        *_stack_values(spec, cpu),
    ]
    return [obligation for obligation in found if obligation.claim is not TRUE]


def _events(spec: Spec, cpu: Cpu) -> Iterator[Obligation]:
    """Claim aligned accesses and no fault, or for an ordered spec the same faults and accesses."""
    for address, size, guard in dict.fromkeys(cpu.alignments):
        complaint = f"the code faults, since its access at {{}} is not aligned to {size} bytes"
        yield Obligation(~guard | is_aligned(address, size), complaint, (address,))
    if spec.frame is None:
        yield Obligation(~cpu.faults, f"the code raises {spec.isa.fault}")
        return
    assert isinstance(cpu, OrderedCpu) and cpu.frame == spec.frame
    wanted, got = (", ".join(map(_event, trace)) or "none" for trace in (spec.events, cpu.events))
    if wanted != got:
        yield Obligation(FALSE, f"what other threads can observe: wanted {wanted}, got {got}")
        return
    for number, (old, new) in enumerate(zip(spec.events, cpu.events, strict=True), 1):
        for part, pair in (
            ("address", (old.address, new.address)),
            ("value", (old.value, new.value)),
        ):
            complaint = f"the {part} of event {number} ({_event(old)}): wanted {{}}, got {{}}"
            yield Obligation(eq(*pair), complaint, pair)


def _event(event: Event) -> str:
    return "a divide" if event.kind == "fault" else f"a {event.value.width // 8}-byte {event.kind}"


def _results(spec: Spec, cpu: Cpu) -> Iterator[Obligation]:
    isa = spec.isa
    changed = (at for at in cpu.written if at.is_vector and at in isa.vectors)
    for location in dict.fromkeys((*isa.locations, *spec.vectors, *changed)):
        goal, got = spec.goals.get(location) or Goal.exactly(location.initial), cpu.peek(location)
        if got is not goal.value and not goal.is_free:
            same = same_bits(location.name, goal.value, got, goal.care)
            yield in_lanes(isa, location, same) if location.is_vector else same
    wanted, got = spec.memory, cpu.memory
    if wanted is not got:
        for address, size in spec.free_bytes:
            blank = const(0, 8 * size)
            wanted, got = store(wanted, address, blank), store(got, address, blank)
        yield same_memory(wanted, got, isa.word)
    if spec.relation is not TRUE:
        finals = {location.final: cpu.peek(location) for location in spec.goals}
        [holds] = substitute([spec.relation], finals | {isa.final_memory: cpu.memory})
        mentioned = leaves([spec.relation])
        named = [location for location in spec.goals if location.final in mentioned]
        named = [_narrowest_view(isa, at, spec.relation) for at in named]
        values = ", ".join(f"{location.name}' = {{}}" for location in named)
        complaint = "the assertions do not hold" + (f": got {values}" if values else "")
        yield Obligation(holds, complaint, tuple(map(cpu.peek, named)))


def _narrowest_view(isa: Isa, whole: Location, relation: Term) -> Location:
    """Return the part of a vector register that has all the final bits that a relation reads."""
    if not whole.is_vector:
        return whole
    bits = demanded_bits([(relation, 1)]).get(whole.final, 0) & whole.mask
    return next((part for part in isa.parts_of(whole) if not bits & ~part.mask), whole)


def in_lanes(isa: Isa, vector: Location, same: Obligation) -> Obligation:
    """Return an obligation of `same_bits` as one that names the lane that is wrong."""
    parts = (*isa.parts_of(vector), vector)
    return _VectorObligation(same.claim, same.complaint, same.shown, parts=parts)


def same_memory(wanted: Term, got: Term, word: int) -> Obligation:
    shown = wanted, got, const(0, word)
    return _MemoryObligation(eq(wanted, got), "the byte at {}: wanted {}, got {}", shown)


def same_bits(name: str, wanted: Term, got: Term, care: Term | None = None) -> Obligation:
    care = care or const(-1, wanted.width)
    complaint = f"{name}: wanted {{}}, got {{}}"
    complaint += (
        " (only the bits {} count)" if care.width > 1 and care is not const(-1, care.width) else ""
    )
    return Obligation(eq(wanted & care, got & care), complaint, (wanted, got, care))


def _accesses(spec: Spec, cpu: Cpu, seen: Samples | None) -> Iterator[Obligation]:
    exactly_allowed = set(spec.allowed)
    others = [access for access in dict.fromkeys(cpu.accesses) if access not in exactly_allowed]
    nearby = _by_base(spec.allowed if others else (), lambda grant: grant.address)
    touched = None
    for access in others:
        near = nearby.get(_base(access.address), [])
        near = [grant for grant in near if _may_overlap(access, grant)]
        if any(each.claim is not TRUE for each in _legal(access, near, spec.red_zone)):
            if seen and spec.allowed:
                touched = touched or _touched(spec.allowed, seen)
            grants = [*dict.fromkeys(near + touched(access))] if touched else spec.allowed
            for each in _legal(access, grants, spec.red_zone):
                yield replace(each, grants=spec.allowed)


def _may_overlap(a: Access, b: Access) -> bool:
    return may_overlap(a.address, a.size, b.address, b.size)


def _touched(allowed: Sequence[Access], seen: Samples) -> Callable[[Access], list[Access]]:
    """Return a function from an access to the allowed ones that it overlaps in any sample."""
    starts = np.array([seen[grant.address] for grant in allowed])
    sizes = np.array([[min(grant.size, grant.address.ones)] for grant in allowed], np.uint64)

    def touched(access: Access) -> list[Access]:
        start, ones = seen[access.address], np.uint64(access.address.ones)
        shares = ((start - starts) & ones <= sizes) | ((starts - start) & ones < access.size)
        return list(compress(allowed, shares.any(1)))

    return touched


def _legal(access: Access, allowed: Sequence[Access], red_zone: int) -> Iterator[Obligation]:
    """Claim that each byte lies in an allowed access, and is safe from signal handlers."""
    grants = [grant for grant in allowed if grant.writes or not access.writes]
    above = _at_least(access.address + red_zone, access.level)
    covered, safe = TRUE, TRUE
    for index in range(access.size):
        address = access.address + index
        covers = [grant.guard & _within(address, grant.address, grant.size) for grant in grants]
        covered &= any_of(covers)
        safe &= any_of(
            cover & (above | _at_least(grant.level, access.level))
            for cover, grant in zip(covers, grants, strict=True)
            if cover is not FALSE
        )
    size = f"{access.size} bytes" if access.size > 1 else "1 byte"
    act = f"the code {'writes' if access.writes else 'reads'} {size} at {{}}"
    yield Obligation(
        ~access.guard | covered, f"{act}, which the spec does not allow", (access.address,)
    )
    yield Obligation(
        ~access.guard | safe,
        f"{act} while the stack pointer is {{}}: a signal handler may overwrite what lies there",
        (access.address, access.level),
    )


def _stack_values(spec: Spec, cpu: Cpu) -> Iterator[Obligation]:
    """Claim that the stack pointer stays among the reference's values, or between them."""
    reference = {spec.isa.stack_pointer.initial: None} | dict.fromkeys(spec.stack_values)
    new = [value for value in dict.fromkeys(cpu.stack_values) if value not in reference]
    spans = list(map(_span, _by_base(reference if new else (), lambda value: value).values()))
    # A value that only one path takes is a choice between it and a value that all paths take.
    on_one_path = [
        (choice, *_span(choice.args[1:]), common)
        for choice in (reference if new else ())
        if choice.op is ITE and offset(*choice.args[1:]) is not None
        for common in choice.args[1:]
        if common in reference
    ]
    for value in new:
        yield Obligation(
            any_of(_within(value, *span) for span in spans)
            | any_of(
                ~eq(choice, common) & _within(value, start, size)
                for choice, start, size, common in on_one_path
            ),
            "the stack pointer becomes {}, where the reference never has it",
            (value,),
        )


def _span(values: Sequence[Term]) -> tuple[Term, int]:
    """Return the lowest of values that differ by constants, and the extent of them all."""
    distances = [offset(value, values[0]) or 0 for value in values]
    return values[0] + min(distances), max(distances) - min(distances) + 1


def _base(address: Term) -> Hashable:
    """Return a key that is equal for addresses that differ by a constant."""
    return frozenset(linear_form(address)[0].items())


def _by_base(
    items: Iterable[_Item], address: Callable[[_Item], Term]
) -> dict[Hashable, list[_Item]]:
    groups: dict[Hashable, list[_Item]] = {}
    for item in items:
        groups.setdefault(_base(address(item)), []).append(item)
    return groups


def _difference(a: Term, b: Term) -> Term:
    distance = offset(a, b)
    return a - b if distance is None else const(distance, a.width)


def _within(address: Term, start: Term, size: int) -> Term:
    return TRUE if size > address.ones else ult(_difference(address, start), size)


def _at_least(a: Term, b: Term) -> Term:
    return ~slt(_difference(a, b), 0)


def _number(term: Term, value: int) -> str:
    return str(value) if term.width == 1 else f"{value:#0{(term.width + 3) // 4 + 2}x}"
