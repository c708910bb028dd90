"""The rounds of the search. Each kind of search comes first with little effort."""

from typing import NamedTuple

from .derive import SearchSize
from .repertoire import ACROSS_LANES, ANY_LANE, OWN_LANE


class Round(NamedTuple):
    """How hard each landmark is searched for: from each of its cuts, and from the inputs."""

    near: SearchSize | None
    far: SearchSize | None  # for landmarks; targets get `goal`
    goal: SearchSize
    reach: int
    moves: int  # the most in a shuffle
    breadth: int


SKIM, LIGHT = SearchSize(1500, 0, 10_000), SearchSize(5000, 1, 50_000)
_MEDIUM, _HEAVY = SearchSize(40_000, 1, 400_000), SearchSize(150_000, 1, 2_000_000)
_CONSTANTS = SearchSize(1000, 0, 1_000_000, 300)
ROUNDS = (
    Round(SKIM, None, SearchSize(5000, 0, 50_000), OWN_LANE, 3, 1),
    Round(None, None, SearchSize(1000, 0, 500_000), ACROSS_LANES, 7, 1),
    Round(SearchSize(5000, 0, 50_000), SKIM, LIGHT, OWN_LANE, 7, 2),
    Round(None, _CONSTANTS, _CONSTANTS, OWN_LANE, 7, 2),
    Round(None, None, SearchSize(40_000, 0, 2_000_000), OWN_LANE, 7, 2),
    Round(SearchSize(5000, 0, 50_000), SKIM, SearchSize(30_000, 0, 400_000), ANY_LANE, 7, 2),
    Round(None, SearchSize(1000, 0, 500_000), SearchSize(30_000, 0, 3_000_000), ACROSS_LANES, 8, 3),
    Round(LIGHT, LIGHT, _MEDIUM, OWN_LANE, 8, 3),
    Round(None, None, _CONSTANTS, ANY_LANE, 8, 3),
    Round(LIGHT, SearchSize(30_000, 0, 400_000), _MEDIUM, ACROSS_LANES, 8, 3),
    Round(_MEDIUM, _MEDIUM, _HEAVY, ANY_LANE, 9, 5),
    Round(_MEDIUM, _HEAVY, SearchSize(150_000, 2, 2_000_000), OWN_LANE, 9, 5),
    Round(_HEAVY, _HEAVY, SearchSize(400_000, 2, 20_000_000), ACROSS_LANES, 10, 8),
)
