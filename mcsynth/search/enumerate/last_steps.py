"""The compiled loop that tries the last two steps after stored states, and stores nothing.

Each lane holds a state. A pair of steps is run on one test, and on the next only while some
lane has been right so far.
"""

from typing import Any

import numpy as np

from ...term.jit import compiled, inlined, internal
from ...term.kernel import run
from ...term.tape import LANES, Array
from .loops import (
    AT_LAST,
    AT_MIDDLE,
    AT_STATE,
    CHILDREN,
    FINAL,
    FOUND,
    SOLVED,
    START,
    STAY,
    STEPS,
    TRIED,
    WRONG,
    Buffers,
    GoalTable,
    StateRange,
    apply,
    copy,
    int64,
    load_parents,
    summary,
)
from .shapes import BY_DIVISION, BY_SUBTRACTION, BY_XOR
from .tables import ONE_SLOT, SOLVED_SLOT, STATE_SLOTS, ZERO_SLOT


@inlined
def _load_block(buffers: Buffers, states: Array, first: int, count: int, parents_stop: int) -> int:
    """Put a state in each lane of the rows of `before`."""
    tests, where, steps = len(buffers.order), buffers.wheres[1], 0
    group = LANES // tests
    loaded, applied, parents = -1, -1, 0
    for lane in range(count):
        state = states[first + lane]
        offset = state.parent % group
        if state.parent - offset != loaded:
            loaded, applied = state.parent - offset, -1
            parents = min(group, parents_stop - loaded)
            steps += load_parents(buffers, states, loaded, parents)
        if state.move != applied:
            applied = int64(state.move)
            copy(buffers.wheres[0], where)
            row = buffers.spare + CHILDREN
            steps += apply(buffers, applied, buffers.writable, where, row, parents * tests)
        for slot in buffers.writable:
            source = buffers.rows[where[slot], offset * tests :]
            target = buffers.rows[buffers.before[0, slot] :]
            for test in range(tests):
                target[test, lane] = source[test]
    for lane in range(LANES):
        buffers.rows[buffers.spare + WRONG, lane] = lane >= count
    return steps + 16 * count * tests * len(buffers.writable)


@compiled
def finish(
    buffers: Buffers,
    states: Array,
    scope: StateRange,
    middles: Array,
    lasts: Array,
    goals: GoalTable,
    hits: Array,
    progress: Array,
) -> None:
    """Try each middle and last step after each state, until there are hits or work runs out.

    A row of `hits` is a state, the two moves, and the last one's immediate if it was solved.
    """
    first, at_middle, at_last = progress[AT_STATE], progress[AT_MIDDLE], progress[AT_LAST]
    found, tried, steps = 0, 0, 0
    while first < scope.stop and not found and steps < scope.steps:
        count = min(LANES, scope.stop - first)
        lanes = (count + 63) // 64 * 64
        known, cheapest, fresh, older = summary(buffers, states, first, count)
        steps += _load_block(buffers, states, first, count, scope.parents_stop)
        while at_middle < len(middles) and not found and steps < 2 * scope.steps:
            middle = buffers.moves[middles[at_middle]]
            left = scope.allowance - cheapest - middle.cost
            # Each result must be used: by a later step, or by being left as a goal.
            owed, owed_older = _unread(middle, fresh, scope), _unread(middle, older, scope)
            owed_middle = middle.writes | scope.unused if middle.writes else -1
            if middle.needs & ~(known | scope.unread) or left <= 0 or not owed or not owed_older:
                at_middle, at_last = at_middle + 1, 0
                continue
            unknown = ~((known | middle.writes) & ~middle.undefines | scope.unread)
            unmet, work = _unmet(buffers, goals, middles[at_middle], lanes)
            steps += work
            while at_last < len(lasts) and found + LANES <= len(hits):
                last = buffers.moves[lasts[at_last]]
                uses = last.needs | last.reads & goals.merged | goals.watched & ~last.writes
                uses |= 1 << STATE_SLOTS
                at_last += 1
                if last.needs & unknown or unmet & ~last.writes or last.cost >= left:
                    continue
                if not uses & owed or not uses & owed_older or not uses & owed_middle:
                    continue
                row, work = _try(buffers, goals, middle, last, uses, lanes)
                tried, steps = tried + count, steps + work * (lanes + START)
                for lane in range(count if row else 0):
                    if not buffers.rows[row, lane]:
                        hits[found, 0], hits[found, 1] = first + lane, middles[at_middle]
                        hits[found, 2] = lasts[at_last - 1]
                        hits[found, 3] = buffers.rows[buffers.spare + SOLVED, lane]
                        found += 1
            if at_last == len(lasts):
                at_middle, at_last = at_middle + 1, 0
        if at_middle == len(middles):
            first, at_middle = first + scope.stride, 0
    progress[AT_STATE], progress[AT_MIDDLE], progress[AT_LAST] = first, at_middle, at_last
    progress[FOUND], progress[TRIED], progress[STEPS] = found, tried, steps


@internal
def _unread(middle: Any, slots: int, scope: StateRange) -> int:
    """Where the last step must find a result that was in `slots`; anywhere if it is read by now."""
    return -1 if middle.reads & slots else int64(slots & ~middle.writes | scope.unused)


@inlined
def _unmet(buffers: Buffers, goals: GoalTable, move: int, lanes: int) -> tuple[int, int]:
    """Start on a new middle step: the goals that it leaves wrong in every lane."""
    for test in range(len(buffers.ready)):
        buffers.ready[test] = 0
    test, unmet, wrong = buffers.order[0], 0, buffers.spare + WRONG
    if len(goals.slots) == 1:
        return 0, START
    steps = _prepare(buffers, buffers.moves[move], test, goals.watched, lanes)
    for slot in goals.slots:
        values, wanted = buffers.rows[buffers.between[test, slot]], goals.wanted[slot, test]
        if not _compare(
            buffers.rows, values, wanted, goals.care[slot, test], wrong, wrong + 1, lanes
        ):
            unmet |= 1 << slot
    return unmet, (steps + len(goals.slots)) * (lanes + START)


@inlined
def _try(
    buffers: Buffers, goals: GoalTable, middle: Any, last: Any, uses: int, lanes: int
) -> tuple[int, int]:
    """The row that is zero in the lanes that pass every test, or 0 if none does."""
    code, rows, order, bind = buffers.code, buffers.rows, buffers.order, last.bind[:]
    wrong, final, steps, solved_on = buffers.spare + WRONG, buffers.spare + FINAL, 0, -1
    row, position, alive = wrong, 0, True
    if last.solves:
        solved_on, steps = _solve(buffers, goals, middle, last, lanes)
    while alive and position < len(order):
        test = order[position]
        position += 1
        if test == solved_on:
            continue
        if uses & ~buffers.ready[test]:
            steps += _prepare(buffers, middle, test, uses, lanes)
        where = buffers.between[test]
        for slot in goals.slots:
            source = int64(where[slot])
            if last.tapes[slot] >= 0:
                source = final + slot
                steps += run(code, int64(last.tapes[slot]), rows, where, bind, source, lanes)
            after = wrong + 1 + (row == wrong + 1)
            wanted, care = goals.wanted[slot, test], goals.care[slot, test]
            alive = _compare(rows, rows[source], wanted, care, row, after, lanes)
            row, steps = after, steps + 1
            if not alive:
                break
        if alive and goals.relation != STAY:
            row, alive, work = _relate(buffers, goals, last.writes, where, row, lanes)
            steps += work
    ending = (position - 1) & -buffers.together
    for at in range(ending, ending + buffers.together if ending and not alive else 0):
        order[at - buffers.together], order[at] = order[at], order[at - buffers.together]
    return row if alive else 0, steps


@internal
def _prepare(buffers: Buffers, middle: Any, test: int, slots: int, lanes: int) -> int:
    """Make sure that `between` has the given slots for one test."""
    missing, before, steps = slots & ~buffers.ready[test], buffers.before[test], 0
    buffers.ready[test] |= slots
    for slot in buffers.writable:
        if missing >> slot & 1:
            row, at = int64(before[slot]), int64(middle.tapes[slot])
            if at >= 0:
                row = buffers.middle_rows[slot] + test
                steps += run(buffers.code, at, buffers.rows, before, middle.bind[:], row, lanes)
            buffers.between[test, slot] = row
    return steps


@internal
def _compare(
    rows: Array, values: Array, wanted: Any, care: Any, before: int, after: int, lanes: int
) -> bool:
    """Add to the bits that are wrong in each lane, and say whether some lane has none."""
    lane, old, new = rows.dtype.type, rows[np.uint64(before)], rows[np.uint64(after)]
    least = lane(1)
    for i in range(lanes):
        new[i] = wrong = lane(old[i] | (values[i] ^ wanted) & care)
        least = min(least, wrong)
    return bool(least == 0)


@inlined
def _relate(
    buffers: Buffers, goals: GoalTable, written: int, where: Array, row: int, lanes: int
) -> tuple[int, bool, int]:
    final, relation, result = (
        buffers.wheres[2],
        buffers.moves[goals.relation],
        buffers.spare + CHILDREN,
    )
    for slot in goals.related:
        fresh = slot < STATE_SLOTS and written >> slot & 1
        final[slot] = buffers.spare + FINAL + slot if fresh else where[slot]
    at, bind, one = int64(relation.tapes[0]), relation.bind[:], buffers.rows.dtype.type(1)
    steps = run(buffers.code, at, buffers.rows, final, bind, result, lanes)
    after = buffers.spare + WRONG + 1 + (row == buffers.spare + WRONG + 1)
    return (
        after,
        _compare(buffers.rows, buffers.rows[result], one, one, row, after, lanes),
        steps + 1,
    )


@inlined
def _solve(
    buffers: Buffers, goals: GoalTable, middle: Any, last: Any, lanes: int
) -> tuple[int, int]:
    """Give each lane the immediate that meets the goal on one test.

    Returns that test if nothing is left to check on it, and the steps taken.
    """
    slot = STATE_SLOTS - 1
    while last.tapes[slot] < 0:
        slot -= 1
    test, lane, row = (
        goals.solving_tests[slot],
        buffers.rows.dtype.type,
        buffers.spare + FINAL + slot,
    )
    steps = _prepare(buffers, middle, test, int64(last.reads), lanes)
    where, wanted = buffers.between[test], goals.wanted[slot, test]
    where[SOLVED_SLOT] = where[ONE_SLOT if last.solves == BY_DIVISION else ZERO_SLOT]
    at = int64(last.tapes[slot])
    steps += run(buffers.code, at, buffers.rows, where, last.bind[:], row, lanes)
    where[SOLVED_SLOT] = buffers.spare + SOLVED
    rest, solved = buffers.rows[row], buffers.rows[buffers.spare + SOLVED]
    if last.solves == BY_SUBTRACTION:
        for i in range(lanes):
            solved[i] = wanted - rest[i]
    elif last.solves == BY_XOR:
        for i in range(lanes):
            solved[i] = wanted ^ rest[i]
    else:
        for i in range(lanes):
            # Newton's method: five right bits to start with, and twice as many at each turn.
            inverse = lane(3 * rest[i] ^ 2)
            for _ in range(4):
                inverse = lane(inverse * lane(2 - lane(rest[i] * inverse)))
            solved[i] = wanted * inverse
        return -1, steps + 8
    return test if len(goals.slots) == 1 and goals.relation == STAY else -1, steps + 1
