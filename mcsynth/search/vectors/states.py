"""Test states in which each lane has a value of its own kind, so one vector is many tests."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from ...spec import Spec
from ...term import Samples, Term, Valuation
from ...term.lanewise import LANE_WIDTHS
from ...term.operators import LOAD
from .rows import Array, Rows, as_lanes, numbers_of

_STATES = 180
_TIES = 100  # of those
_PLAIN = 2  # uniformly random states come first: they tell most values apart
_UNIFORM_EVERY = 4  # so often all lanes are alike, for what tests all of them at once
_REPAIRS = 10
_ENOUGH = 48
_MOST_COMBINED = 4


def combined(numbers: Sequence[int]) -> list[int]:
    """Return where comparisons may turn, in code that first adds or flips one of some numbers."""
    chosen = [each for each in numbers if each not in (0, -1)][:_MOST_COMBINED]
    pairs = permutations(chosen, 2)
    return [*(-n for n in chosen), *(n for a, b in pairs for n in (a - b, a ^ b, a + b))]


def lane_noise(
    rng: np.random.Generator,
    inputs: int,
    count: int,
    size: int,
    widths: Sequence[int] = LANE_WIDTHS,
    constants: Sequence[int] = (),
) -> Rows:
    """Return `count` rows for each input. Lanes often tie with those of other inputs."""
    rows = rng.integers(0, 256, (inputs, count, size), np.uint8)
    for index, width in enumerate(widths):
        tests = np.arange(_PLAIN + index, count, len(widths))
        drawn = _edgy(rng, as_lanes(rows[:, tests], width), constants)
        is_uniform = np.arange(len(tests)) % _UNIFORM_EVERY == _UNIFORM_EVERY - 1
        uniform = drawn[:, is_uniform]
        common = np.where(rng.random(uniform[..., :1].shape) < 0.3, 0, uniform[..., :1])
        common = np.where(rng.random(common.shape) < 0.5, common[:1], common)
        is_odd = rng.random(uniform.shape) * uniform.shape[-1] < rng.integers(0, 2, common.shape)
        drawn[:, is_uniform] = np.where(is_odd, uniform, common)
        rows[:, tests] = np.ascontiguousarray(drawn).view(np.uint8)
    return rows


def _near_ties(rng: np.random.Generator, inputs: int, count: int, size: int) -> Rows:
    """Return rows for tests of whole vectors: equal, disjoint or nested, but for a bit at most."""
    shape = inputs, count, size
    noise = rng.integers(0, 256, shape, np.uint8)
    first, zeros = np.broadcast_to(noise[:1], shape), np.zeros(shape, np.uint8)
    likeliest = first if inputs > 1 else zeros
    kinds = [
        likeliest,
        likeliest,
        likeliest,
        zeros,
        ~zeros,
        noise & 0x7F,
        noise | 0x80,
        first & noise,
    ]
    kinds += [first | noise, np.concatenate([first[:1], (~first & noise)[1:]])]
    chosen = np.arange(count) // 2 % len(kinds)
    is_own = rng.random((inputs, count)) < 0.1
    chosen = np.where(is_own, rng.integers(0, len(kinds), is_own.shape), chosen)
    rows, odd = np.choose(chosen[..., None], kinds), np.arange(1, count, 2)
    places = np.arange(len(odd)) * 7 % rng.choice([16, 32, size], len(odd)) % size
    bits = rng.choice(np.array([1, 4, 0x20, 0x80, 0x80], np.uint8), len(odd))
    rows[rng.integers(0, inputs, len(odd)), odd, places] ^= bits
    return np.asarray(rows)


def probes(count: int, size: int) -> Rows:
    """Return rows for four inputs, on which operations that differ tend to show it."""
    rows = lane_noise(np.random.default_rng(0), 4, count, size)
    rows[0, -2:] = rows[1, :2]
    as_lanes(rows, 64)[1:, -2:] = [[3], [5]]  # as counts for shifts
    rows[:, -3] = rows[0, 0]
    rows[1, -3, ::8] ^= 1  # so that narrow lanes tie, and wide ones do not
    return rows


def _edgy(rng: np.random.Generator, noise: Array, constants: Sequence[int]) -> Array:
    kind, shape, width = noise.dtype, noise.shape, 8 * noise.itemsize

    def among(numbers: Sequence[int]) -> Array:
        return rng.choice(np.array([each % (1 << width) for each in numbers], kind), shape)

    top, shifts = 1 << width - 1, among(range(width))
    edges = among([0, 0, top, top, 1 << width // 2, 1 << width // 2 - 1]) + among([0, 0, -1, -1, 1])
    known = among([*constants] or [0]) + among([0, 0, -1, 1])
    short = (noise >> shifts) ^ among([0, 0, -1])
    choices = [noise, noise, edges, edges, known, known if constants else short, short, shifts]
    first = np.choose(rng.integers(0, len(choices), shape), choices)
    half = kind.type((1 << width // 2) - 1)
    near = [first[:1], first[:1] + among([1, -1]), first[:1] ^ noise & half]
    near += [first[:1] ^ kind.type(1) << shifts]
    mixed = np.choose(rng.integers(0, 10, shape), [*near, *[first] * 6])
    return np.concatenate([first[:1], mixed[1:]])


def lane_states(
    spec: Spec,
    tests: Sequence[Valuation],
    inputs: Sequence[Term],
    widths: Sequence[int],
    constants: Sequence[int],
    reduces: bool,
) -> list[Valuation]:
    """Return states that satisfy `pre`: the tests, with new values for registers and loads.

    If the spec `reduces` vectors to scalars, the last states are those on which that may turn.
    """
    rng, size = np.random.default_rng(0), max(8, *(each.width // 8 for each in inputs), 0)
    rows = lane_noise(rng, len(inputs) or 1, _STATES, size, widths, constants).copy()
    if reduces:
        rows[:, -_TIES:] = _near_ties(rng, len(rows), _TIES, size)
    bases = [tests[index % min(len(tests), 6)] for index in range(_STATES)]
    loads = [each for each in inputs if each.op is LOAD]
    known = Samples(tests)
    addresses = {each: known[each.args[1]].tolist() for each in loads}

    def state(index: int) -> Valuation:
        base = bases[index]
        values, memory = dict(base.values), dict(base.memory)
        for term, number in zip(inputs, numbers_of(rows[:, index]), strict=False):
            if term.op is LOAD:
                start = addresses[term][index % min(len(tests), 6)]
                data = (number & term.ones).to_bytes(term.width // 8, term.args[0].byte_order)
                memory |= {start + n & term.args[1].ones: byte for n, byte in enumerate(data)}
            else:
                values[term] = number & term.ones
        return Valuation(values, memory, base.seed)

    states = [state(index) for index in range(_STATES)]
    if spec.pre.is_const:
        return states
    valid = [each for each, ok in zip(states, Samples(states)[spec.pre], strict=True) if ok]
    return valid if len(valid) >= _ENOUGH else _bred(spec, [*tests, *valid], states, inputs, rng)


def _bred(
    spec: Spec,
    valid: list[Valuation],
    donors: list[Valuation],
    inputs: Sequence[Term],
    rng: np.random.Generator,
) -> list[Valuation]:
    """Move lanes into valid states, from other lanes or other states, while `pre` holds."""
    registers = [each for each in inputs if each.name]
    states = [valid[index % len(valid)] for index in range(_ENOUGH)]
    for _ in range(_REPAIRS * bool(registers)):
        changed = []
        for each in states:
            width = int(rng.choice(LANE_WIDTHS))
            pool = valid if rng.random() < 0.5 else donors
            donor, values = pool[rng.integers(len(pool))], dict(each.values)
            source, target = (int(n) * width for n in rng.integers(0, 128 // width, 2))
            for name in registers:
                lane = (donor.value(name) >> source ^ each.value(name) >> target) % (1 << width)
                values[name] = (each.value(name) ^ lane << target) & name.ones
            changed.append(Valuation(values, each.memory, each.seed))
        holds = Samples(changed)[spec.pre]
        states = [new if ok else old for new, old, ok in zip(changed, states, holds, strict=True)]
    return states
