"""A second opinion on the instructions' meanings: the same bytes, run in Unicorn."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

from ..machine import Code, Cpu, Isa, Location
from ..machine.isa import ORIGIN
from ..term import Samples, Term, Valuation, subterms, symbol
from ..term.operators import UNDEFINED
from ..term.states import probing_states


def disagreement(code: Code, address: int, cpu: Cpu, locations: Collection[Location]) -> str | None:
    """Where Unicorn differs from `cpu`: in faulting, in memory or in one of `locations`."""
    if cpu.isa.emulator is None:
        return None
    from ..machine.emulate import emulate

    results = {location: cpu.peek(location) for location in locations}
    computed = [value for location, value in results.items() if location in cpu.written]
    arbitrary = _arbitrary([*computed, cpu.memory, cpu.faults])
    samples, origin = Samples(_states(cpu.isa)), symbol(ORIGIN, cpu.isa.word)
    for index, state in enumerate(samples.states):
        start = {origin: state.value(origin) + address & origin.ones}
        run = emulate(cpu.isa, code, replace(state, values=state.values | start))
        if run is None or cpu.faults in arbitrary:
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
