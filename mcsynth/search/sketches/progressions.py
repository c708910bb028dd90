"""Results that follow an arithmetic progression: ranges, divisibility and exact quotients."""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd

import numpy as np

from ...term import Term, ashr, const, eq, ite, to_signed, ult, zext
from ...term.bits import place_in_progression
from ...term.words import multiply_high
from .behaviour import SampledFunction


def formulas(behaviour: SampledFunction) -> Iterator[Term]:
    results, width = np.unique(behaviour.results).tolist(), behaviour.width
    if len(results) != 2:
        yield from _exact_quotients(behaviour)
        yield from _remainders(behaviour, results[-1] + 1)
        return
    for chosen, other in (results, results[::-1]):
        for source in dict.fromkeys((behaviour.x, behaviour.x & ~behaviour.ignored)):
            members = np.unique(behaviour.values(source)[behaviour.results == chosen]).tolist()
            for test in _tests(behaviour, source, members):
                if {chosen, other} == {0, 1}:
                    yield zext(test if chosen else ~test, width)
                else:
                    yield ite(test, const(chosen, width), const(other, width))


def _tests(behaviour: SampledFunction, x: Term, members: list[int]) -> Iterator[Term]:
    """Conditions that hold for the members, and for as few other values as may be."""
    if len(members) == 1:
        yield eq(x, members[0])
        return
    for lowest in (0, -1 << x.width - 1):
        numbers = sorted(to_signed(each, x.width) if lowest else each for each in members)
        step = gcd(*(each - numbers[0] for each in numbers))
        first = lowest + (numbers[0] - lowest) % step
        for start, end in ((first, lowest + x.ones), (numbers[0], numbers[-1])):
            place = place_in_progression(x, start, step)
            if step % 2 == 0:  # it ends in a rotation, either way round
                counts = (shift.args[1] for shift in place.args)
                behaviour.tools.one_step(place, place.args[0].args[0], *counts)
            yield ult(place, (end - start) // step + 1)
        if not lowest:  # a short input needs no inverse: the fraction of its quotient is enough
            fraction = -(-(x.ones + 1) // step)
            yield ult(x * fraction - first * fraction, fraction)


def _exact_quotients(behaviour: SampledFunction) -> Iterator[Term]:
    """Formulas `(x >> zeros) * factor + constant`, whose factor may be a modular inverse."""
    x, modulus, few = behaviour.x, behaviour.ones + 1, behaviour.few
    varying = int(np.bitwise_or.reduce(behaviour.points[0] ^ behaviour.points[0, 0]))
    zeros = (varying & -varying).bit_length() - 1
    for source in dict.fromkeys((x >> zeros, ashr(x, zeros))):
        (a, y), *others = zip(
            behaviour.values(source)[few].tolist(), behaviour.results[few].tolist(), strict=True
        )
        for b, z in [(b, z) for b, z in others if (a ^ b) & 1][:1]:
            factor = (z - y) * pow(b - a, -1, modulus)
            yield source * factor + (y - a * factor)


def _remainders(behaviour: SampledFunction, divisor: int) -> Iterator[Term]:
    """The remainder of a short input is the fraction of its quotient, times the divisor."""
    x, half = behaviour.x, behaviour.width // 2
    if divisor < 1 << half:
        fraction = x * -(-(x.ones + 1) // divisor)
        yield ((fraction >> half) + 1) * divisor >> half
        yield (x * -(-(1 << half) // divisor) & (1 << half) - 1) * divisor >> half
        high = multiply_high(fraction, const(divisor, x.width))
        yield behaviour.tools.one_step(high, fraction, const(divisor, x.width))
