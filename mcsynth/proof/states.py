"""Initial states on which wrong code tends to show itself."""

from collections.abc import Sequence
from random import Random

from ..term import Samples, Term, Valuation, subterms, to_signed
from ..term.operators import CONST, LOAD, STORE


def probing_states(roots: Sequence[Term], count: int, seed: int = 0) -> list[Valuation]:
    """States of four sorts in turn: noise, edge values, values close together, and a mixture.

    Values that are close together make pointers overlap and comparisons tie.
    """
    terms = subterms(roots)
    inputs = [term for term in terms if term.name and term.width]
    constants = [to_signed(term.value, term.width) for term in terms if term.op is CONST] or [0]
    random = Random(seed)

    def noise(width: int, _: int) -> int:
        return random.getrandbits(width)

    def edge(width: int, _: int) -> int:
        power = 1 << random.randrange(width)
        base = random.choice((0, 0, 1 << width - 1, power, -power, random.choice(constants)))
        return base + random.choice((0, 0, 0, 1, -1, -1))

    def close(_: int, centre: int) -> int:
        return centre + random.choice((0, 0, random.randint(-4, 4), random.choice(constants)))

    def short(width: int, _: int) -> int:
        return random.getrandbits(random.randint(1, width)) * random.choice((1, 1, -1))

    sorts = [(noise,), (edge,), (close,), (noise, edge, close, short)]
    states = []
    for index in range(count):
        centre, draws = random.getrandbits(64), sorts[index % len(sorts)]
        values = {leaf: random.choice(draws)(leaf.width, centre) & leaf.ones for leaf in inputs}
        states.append(Valuation(values, seed=seed * count + index))
    return states


def relevant_part(state: Valuation, roots: Sequence[Term]) -> Valuation:
    """The same state, listing the leaves of `roots` and the bytes at their accesses."""
    samples = Samples([state])
    values, memory = dict(state.values), dict(state.memory)
    for term in subterms(roots):
        if term.name and term.width:
            values[term] = state.value(term)
        elif term.op in (LOAD, STORE):
            pointer, width = term.args[1], term.width or term.args[2].width
            for index in range(width // 8):
                address = (int(samples[pointer][0]) + index) & pointer.ones
                memory[address] = state.byte(address)
    return Valuation(values, dict(sorted(memory.items())), state.seed)
