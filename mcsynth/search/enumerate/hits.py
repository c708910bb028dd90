"""From the kernel's hits to programs that pass every test.

The kernel runs only a few tests. One that a hit fails is promoted to join them.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable

import numpy as np

from ...machine import Program
from ...term import to_signed
from ...term.tape import Array
from .endings import Ending
from .runner import Runner

# Work done, in nominal seconds, or a program that passes every test.
Event = float | Program

_SECONDS_A_HIT, _SECONDS_AN_OFFER = 1e-4, 4e-4
_MOST_OFFERS = 24  # of the hits of one slice


def sift(
    runner: Runner, hits: Iterable[tuple[list[int], int]], ending: Ending
) -> Generator[Event, None, bool]:
    """Yield the hits that pass all tests, cheapest first; return whether a test was promoted.

    A hit is a list of moves, and the last one's immediate if it was solved.
    """
    passed: list[tuple[Program, list[int], int]] = []
    promoted, cost = False, runner.moves.pricing.cost
    if runner.vectors.catch_up():
        yield runner.refresh()
    for path, solved in hits:
        if len(passed) == _MOST_OFFERS:
            break
        yield _SECONDS_A_HIT
        if len(failures := runner.workspace.failures(path, solved, ending.goals)):
            promoted |= yield from _promote(runner, failures)
        else:
            passed.append((_program(runner, path, solved, ending), path, solved))
            yield _SECONDS_AN_OFFER
    for program, path, solved in sorted(passed, key=lambda hit: cost.rank(hit[0])):
        if not len(runner.workspace.failures(path, solved, ending.goals)):
            yield program
            if runner.vectors.catch_up():  # the checker has refuted it
                yield runner.refresh()
                failures = runner.workspace.failures(path, solved, ending.goals)
                promoted |= yield from _promote(runner, failures)
    return promoted


def _promote(runner: Runner, failures: Array) -> Generator[Event, None, bool]:
    if not len(failures) or np.isin(failures, runner.vectors.active).any():
        return False
    runner.vectors.promote(int(failures[0]))
    yield runner.refresh()
    return True


def _program(runner: Runner, path: list[int], solved: int, ending: Ending) -> Program:
    if len(ending.goals) == 1 and (care := next(iter(ending.goals.values())).care).is_const:
        width = care.value.bit_length()
        solved = to_signed(solved & (1 << width) - 1, width)
    return tuple(runner.moves.instruction(move, solved) for move in (*path, *ending.tail))
