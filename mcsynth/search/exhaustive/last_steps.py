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
    Aim,
    Bench,
    Span,
    apply,
    copy,
    int64,
    load_parents,
    summary,
)
from .shapes import BY_DIVISION, BY_SUBTRACTION, BY_XOR
from .tables import ONE_SLOT, SOLVED_SLOT, STATE_SLOTS, ZERO_SLOT


@inlined
def _load_block(bench: Bench, states: Array, first: int, count: int, parents_stop: int) -> int:
    """Put a state in each lane of the rows of `before`."""
    tests, where, steps = len(bench.order), bench.wheres[1], 0
    group = LANES // tests
    loaded, applied, parents = -1, -1, 0
    for lane in range(count):
        state = states[first + lane]
        offset = state.parent % group
        if state.parent - offset != loaded:
            loaded, applied = state.parent - offset, -1
            parents = min(group, parents_stop - loaded)
            steps += load_parents(bench, states, loaded, parents)
        if state.move != applied:
            applied = int64(state.move)
            copy(bench.wheres[0], where)
            row = bench.spare + CHILDREN
            steps += apply(bench, applied, bench.writable, where, row, parents * tests)
        for slot in bench.writable:
            source = bench.rows[where[slot], offset * tests :]
            target = bench.rows[bench.before[0, slot] :]
            for test in range(tests):
                target[test, lane] = source[test]
    for lane in range(LANES):
        bench.rows[bench.spare + WRONG, lane] = lane >= count
    return steps + 16 * count * tests * len(bench.writable)


@compiled
def finish(
    bench: Bench,
    states: Array,
    span: Span,
    middles: Array,
    lasts: Array,
    aim: Aim,
    hits: Array,
    progress: Array,
) -> None:
    """Try each middle and last step after each state, until there are hits or work runs out.

    A row of `hits` is a state, the two moves, and the last one's immediate if it was solved.
    """
    first, at_middle, at_last = progress[AT_STATE], progress[AT_MIDDLE], progress[AT_LAST]
    found, tried, steps = 0, 0, 0
    while first < span.stop and not found and steps < span.steps:
        count = min(LANES, span.stop - first)
        lanes = (count + 63) // 64 * 64
        known, cheapest, fresh, older = summary(bench, states, first, count)
        steps += _load_block(bench, states, first, count, span.parents_stop)
        while at_middle < len(middles) and not found and steps < 2 * span.steps:
            middle = bench.moves[middles[at_middle]]
            left = span.allowance - cheapest - middle.cost
            # Each result must be used: by a later step, or by being left as a goal.
            owed, owed_older = _unread(middle, fresh, span), _unread(middle, older, span)
            owed_middle = middle.writes | span.unused if middle.writes else -1
            if middle.needs & ~(known | span.unread) or left <= 0 or not owed or not owed_older:
                at_middle, at_last = at_middle + 1, 0
                continue
            unknown = ~((known | middle.writes) & ~middle.undefines | span.unread)
            unmet, work = _unmet(bench, aim, middles[at_middle], lanes)
            steps += work
            while at_last < len(lasts) and found + LANES <= len(hits):
                last = bench.moves[lasts[at_last]]
                uses = last.needs | last.reads & aim.merged | aim.watched & ~last.writes
                uses |= 1 << STATE_SLOTS
                at_last += 1
                if last.needs & unknown or unmet & ~last.writes or last.cost >= left:
                    continue
                if not uses & owed or not uses & owed_older or not uses & owed_middle:
                    continue
                row, work = _try(bench, aim, middle, last, uses, lanes)
                tried, steps = tried + count, steps + work * (lanes + START)
                for lane in range(count if row else 0):
                    if not bench.rows[row, lane]:
                        hits[found, 0], hits[found, 1] = first + lane, middles[at_middle]
                        hits[found, 2] = lasts[at_last - 1]
                        hits[found, 3] = bench.rows[bench.spare + SOLVED, lane]
                        found += 1
            if at_last == len(lasts):
                at_middle, at_last = at_middle + 1, 0
        if at_middle == len(middles):
            first, at_middle = first + span.stride, 0
    progress[AT_STATE], progress[AT_MIDDLE], progress[AT_LAST] = first, at_middle, at_last
    progress[FOUND], progress[TRIED], progress[STEPS] = found, tried, steps


@internal
def _unread(middle: Any, slots: int, span: Span) -> int:
    """Where the last step must find a result that was in `slots`; anywhere if it is read by now."""
    return -1 if middle.reads & slots else int64(slots & ~middle.writes | span.unused)


@inlined
def _unmet(bench: Bench, aim: Aim, move: int, lanes: int) -> tuple[int, int]:
    """Start on a new middle step: the goals that it leaves wrong in every lane."""
    for test in range(len(bench.ready)):
        bench.ready[test] = 0
    test, unmet, wrong = bench.order[0], 0, bench.spare + WRONG
    if len(aim.slots) == 1:
        return 0, START
    steps = _prepare(bench, bench.moves[move], test, aim.watched, lanes)
    for slot in aim.slots:
        values, wanted = bench.rows[bench.between[test, slot]], aim.wanted[slot, test]
        if not _compare(bench.rows, values, wanted, aim.care[slot, test], wrong, wrong + 1, lanes):
            unmet |= 1 << slot
    return unmet, (steps + len(aim.slots)) * (lanes + START)


@inlined
def _try(bench: Bench, aim: Aim, middle: Any, last: Any, uses: int, lanes: int) -> tuple[int, int]:
    """The row that is zero in the lanes that pass every test, or 0 if none does."""
    code, rows, order, bind = bench.code, bench.rows, bench.order, last.bind[:]
    wrong, final, steps, solved_on = bench.spare + WRONG, bench.spare + FINAL, 0, -1
    row, position, alive = wrong, 0, True
    if last.solves:
        solved_on, steps = _solve(bench, aim, middle, last, lanes)
    while alive and position < len(order):
        test = order[position]
        position += 1
        if test == solved_on:
            continue
        if uses & ~bench.ready[test]:
            steps += _prepare(bench, middle, test, uses, lanes)
        where = bench.between[test]
        for slot in aim.slots:
            source = int64(where[slot])
            if last.tapes[slot] >= 0:
                source = final + slot
                steps += run(code, int64(last.tapes[slot]), rows, where, bind, source, lanes)
            after = wrong + 1 + (row == wrong + 1)
            wanted, care = aim.wanted[slot, test], aim.care[slot, test]
            alive = _compare(rows, rows[source], wanted, care, row, after, lanes)
            row, steps = after, steps + 1
            if not alive:
                break
        if alive and aim.relation != STAY:
            row, alive, work = _relate(bench, aim, last.writes, where, row, lanes)
            steps += work
    ending = (position - 1) & -bench.together
    for at in range(ending, ending + bench.together if ending and not alive else 0):
        order[at - bench.together], order[at] = order[at], order[at - bench.together]
    return row if alive else 0, steps


@internal
def _prepare(bench: Bench, middle: Any, test: int, slots: int, lanes: int) -> int:
    """Make sure that `between` has the given slots for one test."""
    missing, before, steps = slots & ~bench.ready[test], bench.before[test], 0
    bench.ready[test] |= slots
    for slot in bench.writable:
        if missing >> slot & 1:
            row, at = int64(before[slot]), int64(middle.tapes[slot])
            if at >= 0:
                row = bench.middle_rows[slot] + test
                steps += run(bench.code, at, bench.rows, before, middle.bind[:], row, lanes)
            bench.between[test, slot] = row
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
    bench: Bench, aim: Aim, written: int, where: Array, row: int, lanes: int
) -> tuple[int, bool, int]:
    final, relation, result = bench.wheres[2], bench.moves[aim.relation], bench.spare + CHILDREN
    for slot in aim.related:
        fresh = slot < STATE_SLOTS and written >> slot & 1
        final[slot] = bench.spare + FINAL + slot if fresh else where[slot]
    at, bind, one = int64(relation.tapes[0]), relation.bind[:], bench.rows.dtype.type(1)
    steps = run(bench.code, at, bench.rows, final, bind, result, lanes)
    after = bench.spare + WRONG + 1 + (row == bench.spare + WRONG + 1)
    return after, _compare(bench.rows, bench.rows[result], one, one, row, after, lanes), steps + 1


@inlined
def _solve(bench: Bench, aim: Aim, middle: Any, last: Any, lanes: int) -> tuple[int, int]:
    """Give each lane the immediate that meets the goal on one test.

    Returns that test if nothing is left to check on it, and the steps taken.
    """
    slot = STATE_SLOTS - 1
    while last.tapes[slot] < 0:
        slot -= 1
    test, lane, row = aim.anchors[slot], bench.rows.dtype.type, bench.spare + FINAL + slot
    steps = _prepare(bench, middle, test, int64(last.reads), lanes)
    where, wanted = bench.between[test], aim.wanted[slot, test]
    where[SOLVED_SLOT] = where[ONE_SLOT if last.solves == BY_DIVISION else ZERO_SLOT]
    at = int64(last.tapes[slot])
    steps += run(bench.code, at, bench.rows, where, last.bind[:], row, lanes)
    where[SOLVED_SLOT] = bench.spare + SOLVED
    rest, solved = bench.rows[row], bench.rows[bench.spare + SOLVED]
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
    return test if len(aim.slots) == 1 and aim.relation == STAY else -1, steps + 1
