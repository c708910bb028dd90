"""A second opinion on the instructions' meanings: the same bytes, run in Unicorn."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

from ..machine import Code, Cpu, Isa, Location
from ..machine.isa import ORIGIN
from ..machine.pools import PoolEntry
from ..term import Samples, Term, Valuation, leaves, subterms, symbol
from ..term.operators import UNDEFINED
from ..term.states import probing_states

_POOL_ADDRESS, _ALIGNMENT = 0x40_0000, 64


def disagreement(code: Code, address: int, cpu: Cpu, locations: Collection[Location]) -> str | None:
    """Where Unicorn differs from `cpu`: in faulting, in memory or in one of `locations`."""
    if cpu.isa.emulator is None:
        return None
    from ..machine.emulate import emulate

    results = {at: cpu.peek(at) for at in locations if not at.is_vector or at in cpu.written}
    computed = [value for location, value in results.items() if location in cpu.written]
    arbitrary = _arbitrary([*computed, cpu.memory, cpu.faults])
    samples, origin = Samples(_states_for(code, cpu)), symbol(ORIGIN, cpu.isa.word)
    for index, state in enumerate(samples.states):
        start = {origin: state.value(origin) + address & origin.ones}
        run = emulate(cpu.isa, code, replace(state, values=state.values | start))
        if run is None or cpu.faults in arbitrary or not samples[cpu.aligned][index]:
            continue
        if run.faulted != samples[cpu.faults][index]:
            return "whether the code faults"
        if run.faulted:
            continue
        for location, value in results.items():
            if value not in arbitrary:
                expected = state.value(value) if value.name else samples[value][index]
                if run.values[location] != expected:
                    return location.name
        if cpu.memory not in arbitrary and run.written != samples[cpu.memory][index]:
            return "memory"
    return None


def _states_for(code: Code, cpu: Cpu) -> list[Valuation]:
    """Return states with the code's constant pool in memory, and aligned pointers if need be."""
    states, names = _states(cpu.isa), leaves(each.value for each in code.relocations)
    entries = [(name, entry) for name in names if (entry := PoolEntry.named(name.name))]
    if not (entries or cpu.alignments):
        return states
    places = {name: _POOL_ADDRESS + index * _ALIGNMENT for index, (name, _) in enumerate(entries)}
    data = {at: x for name, entry in entries for at, x in enumerate(entry.data, places[name])}
    pointers = [at.initial for at in cpu.isa.registers] if cpu.alignments else []
    return [
        replace(
            x,
            values=x.values | {at: x.value(at) & -_ALIGNMENT for at in pointers} | places,
            memory=data,
        )
        for x in states
    ]


@cache
def _states(isa: Isa) -> list[Valuation]:
    noise, _, close, _ = probing_states([location.initial for location in isa.locations], 4)
    return [noise, close]


def _arbitrary(roots: list[Term]) -> set[Term]:
    """The terms that an undefined value reaches."""
    reached: set[Term] = set()
    for term in subterms(roots):
        if term.op is UNDEFINED or not reached.isdisjoint(term.args):
            reached.add(term)
    return reached
