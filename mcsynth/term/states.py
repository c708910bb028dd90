"""Initial states on which wrong code tends to show itself, for the checker and the searches."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from random import Random

from .evaluate import Valuation
from .lanewise import LANE_WIDTHS
from .node import Term, subterms

_NARROWEST_VECTOR = 128


class Flavour(Enum):
    """The kind of values that one state has."""

    NOISE = 1
    EDGES = 2  # at or beside zero, the sign bit, a power of two or a constant of the formula
    CLOSE = 3  # close together, so that pointers overlap and comparisons tie
    MIXED = 4  # any of those, and values with few bits


class StateDrawer:
    """Draws the values of one state after another."""

    def __init__(self, constants: Iterable[int], seed: int = 0) -> None:
        self._constants, self._random = list(constants) or [0], Random(seed)
        self._draws: dict[Flavour, list[Callable[[int], int]]] = {
            Flavour.NOISE: [self._noise],
            Flavour.EDGES: [self._edge],
            Flavour.CLOSE: [self._close],
            Flavour.MIXED: [self._noise, self._edge, self._edge, self._close, self._short],
        }

    def values(self, widths: Iterable[int], flavour: Flavour) -> list[int]:
        """The values of one state: a number of each width."""
        draws, choose, values = self._draws[flavour], self._random.choice, list[int]()
        self._last = self._random.getrandbits(64)
        for width in widths:
            if width < _NARROWEST_VECTOR or width % _NARROWEST_VECTOR:
                values.append(choose(draws)(width) & (1 << width) - 1)
            else:
                lane = choose(LANE_WIDTHS)
                lows = range(0, width, lane)
                values.append(sum((choose(draws)(lane) & (1 << lane) - 1) << low for low in lows))
            if flavour is Flavour.MIXED and width > 1:
                self._last = values[-1]
        return values

    def _noise(self, width: int) -> int:
        return self._random.getrandbits(width)

    def _edge(self, width: int) -> int:
        choose, power = self._random.choice, 1 << self._random.randrange(width)
        base = choose((0, 0, 1 << width - 1, power, -power, choose(self._constants)))
        return base + choose((0, 0, 0, 1, -1, -1))

    def _close(self, _: int) -> int:
        choose = self._random.choice
        return self._last + choose((0, 0, self._random.randint(-4, 4), choose(self._constants)))

    def _short(self, width: int) -> int:
        bits, shift = self._random.getrandbits(width), self._random.randrange(width)
        return self._random.choice(
            (bits >> shift, bits >> shift, ~(bits >> shift), bits << shift, shift)
        )


def constants_of(terms: Iterable[Term]) -> list[int]:
    return [term.signed for term in terms if term.is_const]


def probing_states(roots: Sequence[Term], count: int, seed: int = 0) -> list[Valuation]:
    """States for the variables under `roots`, of each flavour in turn."""
    terms, flavours = subterms(roots), list(Flavour)
    inputs = [term for term in terms if term.name and term.width]
    drawer, widths = StateDrawer(constants_of(terms), seed), [leaf.width for leaf in inputs]
    rows = (drawer.values(widths, flavours[index % len(flavours)]) for index in range(count))
    return [
        Valuation(dict(zip(inputs, row, strict=True)), seed=seed * count + index)
        for index, row in enumerate(rows)
    ]
