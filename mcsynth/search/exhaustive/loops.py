"""The compiled loops: storing new states, and trying the last two steps from stored ones.

A state is stored as its parent and its last move, and its values are computed again when they
are needed. So a state takes 16 bytes, and the tests may change at any time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from ...term.kernel import compiled, inlined, internal, run
from ...term.tape import LANES, Array
from .shapes import BY_DIVISION, BY_SUBTRACTION, BY_XOR
from .tables import ONE_SLOT, SOLVED_SLOT, STATE_SLOTS, ZERO_SLOT

STATE = np.dtype([(name, np.int32) for name in ("parent", "move", "known", "cost")])
# A hash of how a move changes a slot, and the bits that it can leave set, clear, and unlike the
# next bit up.
PRINT = np.dtype([(name, np.uint64) for name in ("change", "ones", "zeros", "edges")])
STAY = 0  # the move that does nothing, and the state before any move
DEEPEST = 10
COST_BITS = 14  # of a hash table's entry; the others are the hash

# Rows to work in, counted from `Bench.spare`; most are the first of one for each slot.
WRONG, SOLVED, PARENTS = 0, 3, 4
CHILDREN, FINAL, PATH = (PARENTS + STATE_SLOTS * index for index in (1, 2, 3))
SPARE_ROWS = PATH + STATE_SLOTS * DEEPEST

# Entries of `progress`: where to go on from, and what the last call did.
AT_STATE, AT_MIDDLE, AT_LAST, FOUND, TRIED, STEPS = range(6)
# The time to start a step of a tape, in lanes.
_START = 192

# Numba compiles a function again for each type of its arguments, so all integers get one type.
_int = cast(Callable[[Any], int], np.int64)


class Bench(NamedTuple):
    """A `where` is an array that gives the row of each slot."""

    code: Array
    rows: Array
    moves: Array
    writable: Array
    tiled: Array  # the `where` of the start, with the tests over and over along the lanes
    before: Array  # a `where` for each test, with a state in each lane
    between: Array  # the same after the middle step, as far as `ready` says
    middle_rows: Array  # where that step writes
    ready: Array
    order: Array  # of the tests; one that ends a candidate moves up
    wheres: Array  # three to work in
    path: Array
    hashes: Array
    salts: Array
    spare: int


class Aim(NamedTuple):
    """`wanted` and `care` are by slot and test."""

    slots: Array
    wanted: Array
    care: Array
    anchors: Array  # for each slot, the test from which to solve an immediate
    watched: int
    relation: int  # a move whose first tape must give 1, or `STAY`
    related: Array  # the slots that it reads


class Span(NamedTuple):
    """Some stored states, and what may follow them."""

    stop: int
    parents_stop: int
    allowance: int  # costs must stay below this
    unread: int  # slots that may be read even if they hold nothing useful
    unused: int  # all slots if a step's result may go unused, else none
    steps: int  # return after about this much work


@compiled
def apply(bench: Bench, move: int, where: Array, first_row: int, lanes: int) -> int:
    record, steps = bench.moves[move], 0
    for slot in bench.writable:
        if record.tapes[slot] >= 0:
            at, bind = record.tapes[slot], record.bind[:]
            steps += run(bench.code, _int(at), bench.rows, where, bind, first_row + slot, lanes)
    for slot in bench.writable:
        if record.tapes[slot] >= 0:
            where[slot] = first_row + slot
    return steps * (lanes + _START)


@internal
def _copy(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inlined
def _load_parents(bench: Bench, states: Array, first: int, count: int) -> int:
    """Put the values of some states side by side, and their rows in `wheres[0]`."""
    tests, where, steps = len(bench.order), bench.wheres[0], 0
    for index in range(count):
        state, depth = first + index, 0
        while state != STAY:
            bench.path[depth] = states[state].move
            state, depth = states[state].parent, depth + 1
        _copy(bench.tiled, where)
        for level in range(depth - 1, -1, -1):
            first_row = bench.spare + PATH + level * STATE_SLOTS
            steps += apply(bench, bench.path[level], where, first_row, tests)
        for slot in bench.writable:
            target = bench.rows[bench.spare + PARENTS + slot, index * tests :]
            _copy(bench.rows[where[slot], :tests], target)
    for slot in bench.writable:
        where[slot] = bench.spare + PARENTS + slot
    return steps


@internal
def _hash_lanes(bench: Bench, where: Array, slots: Array, lanes: int) -> int:
    hashes = bench.hashes
    for i in range(lanes):
        hashes[i] = 0
    for slot in slots:
        row = bench.rows[where[slot]]
        for i in range(lanes):
            upper = np.uint32(np.uint64(row[i]) >> np.uint64(32)) * np.uint32(0x85EBCA6B)
            mixed = np.uint32((hashes[i] ^ np.uint32(row[i]) + upper) * np.uint32(0x9E3779B1))
            hashes[i] = mixed ^ mixed >> np.uint32(15)
    return len(slots) * (lanes + _START)


@internal
def _digest(hashes: Array, salts: Array) -> Any:
    total = np.uint64(0)
    for i in range(len(hashes)):
        total += np.uint64(hashes[i]) * salts[i]
    return total


@compiled
def fingerprint(bench: Bench, moves: Array, lanes: int, prints: Array) -> None:
    """Fill in a `PRINT` for each move and each slot that it writes, from all lanes."""
    where = bench.wheres[1]
    for index, move in enumerate(moves):
        _copy(bench.tiled, where)
        apply(bench, move, where, bench.spare + CHILDREN, lanes)
        for place, slot in enumerate(bench.writable):
            if where[slot] != bench.tiled[slot]:
                new, old = bench.rows[where[slot]], bench.rows[bench.tiled[slot]]
                ones = zeros = edges = np.uint64(0)
                for i in range(lanes):
                    bits = np.uint64(new[i])
                    ones, zeros = ones | bits, zeros | ~bits
                    edges |= bits ^ bits >> np.uint64(1)
                    new[i] ^= old[i]
                _hash_lanes(bench, where, bench.writable[place : place + 1], lanes)
                found = prints[index, slot]
                found.change = _digest(bench.hashes[:lanes], bench.salts) * bench.salts[slot]
                found.ones, found.zeros, found.edges = ones, zeros, edges


@internal
def _is_new(table: Array, entry: Any) -> bool:
    """Enter a hash and a cost, unless the hash is there with no greater cost."""
    last = np.uint64(len(table) - 1)
    # Upper bits choose the place, so that moving to a larger table goes through it in order.
    place = (entry >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32)
    while table[place] and (table[place] ^ entry) >> np.uint64(COST_BITS):
        place = place + np.uint64(1) & last
    if table[place] and table[place] <= entry:
        return False
    table[place] = entry
    return True


@compiled
def rehash(old: Array, new: Array) -> None:
    for entry in old:
        if entry:
            _is_new(new, entry)


@compiled
def expand(
    bench: Bench,
    states: Array,
    span: Span,
    moves: Array,
    pairs: int,
    table: Array,
    children: Array,
    progress: Array,
) -> None:
    """Store the states one move on. An empty `table` keeps duplicates."""
    tests, where = len(bench.order), bench.wheres[1]
    first, found, tried, steps = progress[AT_STATE], 0, 0, 0
    while first < span.stop and steps < span.steps:
        count = min(LANES // tests, span.stop - first)
        if found + count * len(moves) > len(children):
            break
        steps += _load_parents(bench, states, first, count)
        known, cheapest, _ = _summary(bench, states, first, count)
        for move in moves:
            record = bench.moves[move]
            if record.needs & ~(known | span.unread) or cheapest + record.cost >= span.allowance:
                continue
            _copy(bench.wheres[0], where)
            steps += apply(bench, move, where, bench.spare + CHILDREN, count * tests)
            steps += _hash_lanes(bench, where, bench.writable, count * tests)
            for index in range(count):
                parent, hashes = states[first + index], bench.hashes[index * tests :][:tests]
                cost = parent.cost + record.cost
                useless = record.needs & ~(parent.known | span.unread) or cost >= span.allowance
                for pair in range(pairs):
                    useless = useless or hashes[2 * pair] == hashes[2 * pair + 1]
                if useless:
                    continue
                tried += 1
                steps += 4 * _START
                key = _digest(hashes, bench.salts) >> np.uint64(COST_BITS) | np.uint64(1)
                if not len(table) or _is_new(table, key << np.uint64(COST_BITS) | np.uint64(cost)):
                    child = children[found]
                    child.parent, child.move, child.cost = first + index, move, cost
                    child.known = (parent.known | record.writes) & ~record.undefines
                    found += 1
        first += count
    progress[AT_STATE], progress[FOUND], progress[TRIED] = first, found, tried
    progress[STEPS] = steps


@internal
def _summary(bench: Bench, states: Array, first: int, count: int) -> tuple[int, int, int]:
    """What any of the states knows, their least cost, and what any has just written."""
    known, cheapest, fresh = 0, 1 << COST_BITS, -1 if first == STAY else 0
    for state in states[first : first + count]:
        known, cheapest = known | state.known, min(cheapest, state.cost)
        fresh |= bench.moves[state.move].writes
    return known, cheapest, fresh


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
            steps += _load_parents(bench, states, loaded, parents)
        if state.move != applied:
            applied = _int(state.move)
            _copy(bench.wheres[0], where)
            steps += apply(bench, applied, where, bench.spare + CHILDREN, parents * tests)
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
        known, cheapest, fresh = _summary(bench, states, first, count)
        steps += _load_block(bench, states, first, count, span.parents_stop)
        while at_middle < len(middles) and not found and steps < 2 * span.steps:
            middle = bench.moves[middles[at_middle]]
            left = span.allowance - cheapest - middle.cost
            if middle.needs & ~(known | span.unread) or left <= 0:
                at_middle += 1
                continue
            unknown = ~((known | middle.writes) & ~middle.undefines | span.unread)
            # Each result must be used: by a later step, or by being left as a goal.
            must_use = -1 if middle.reads & fresh else fresh & ~middle.writes | span.unused
            must_use_too = middle.writes | span.unused if middle.writes else -1
            unmet, work = _unmet(bench, aim, middles[at_middle], lanes)
            steps += work
            while at_last < len(lasts) and found + LANES <= len(hits):
                last = bench.moves[lasts[at_last]]
                uses = last.reads | aim.watched & ~last.writes | 1 << STATE_SLOTS
                at_last += 1
                if last.needs & unknown or unmet & ~last.writes or last.cost >= left:
                    continue
                if not uses & must_use or not uses & must_use_too:
                    continue
                row, work = _try(bench, aim, middle, last, uses, lanes)
                tried, steps = tried + count, steps + work * (lanes + _START)
                for lane in range(count if row else 0):
                    if not bench.rows[row, lane]:
                        hits[found, 0], hits[found, 1] = first + lane, middles[at_middle]
                        hits[found, 2] = lasts[at_last - 1]
                        hits[found, 3] = bench.rows[bench.spare + SOLVED, lane]
                        found += 1
            if at_last == len(lasts):
                at_middle, at_last = at_middle + 1, 0
        if at_middle == len(middles):
            first, at_middle = first + count, 0
    progress[AT_STATE], progress[AT_MIDDLE], progress[AT_LAST] = first, at_middle, at_last
    progress[FOUND], progress[TRIED], progress[STEPS] = found, tried, steps


@inlined
def _unmet(bench: Bench, aim: Aim, move: int, lanes: int) -> tuple[int, int]:
    """Start on a new middle step: the goals that it leaves wrong in every lane."""
    for test in range(len(bench.ready)):
        bench.ready[test] = 0
    test, unmet, wrong = bench.order[0], 0, bench.spare + WRONG
    if len(aim.slots) == 1:
        return 0, _START
    steps = _prepare(bench, bench.moves[move], test, aim.watched, lanes)
    for slot in aim.slots:
        values, wanted = bench.rows[bench.between[test, slot]], aim.wanted[slot, test]
        if not _compare(bench.rows, values, wanted, aim.care[slot, test], wrong, wrong + 1, lanes):
            unmet |= 1 << slot
    return unmet, (steps + len(aim.slots)) * (lanes + _START)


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
            source = _int(where[slot])
            if last.tapes[slot] >= 0:
                source = final + slot
                steps += run(code, _int(last.tapes[slot]), rows, where, bind, source, lanes)
            after = wrong + 1 + (row == wrong + 1)
            wanted, care = aim.wanted[slot, test], aim.care[slot, test]
            alive = _compare(rows, rows[source], wanted, care, row, after, lanes)
            row, steps = after, steps + 1
            if not alive:
                break
        if alive and aim.relation != STAY:
            row, alive, work = _relate(bench, aim, last.writes, where, row, lanes)
            steps += work
    if not alive and position > 1:
        order[position - 2], order[position - 1] = order[position - 1], order[position - 2]
    return row if alive else 0, steps


@internal
def _prepare(bench: Bench, middle: Any, test: int, slots: int, lanes: int) -> int:
    """Make sure that `between` has the given slots for one test."""
    missing, before, steps = slots & ~bench.ready[test], bench.before[test], 0
    bench.ready[test] |= slots
    for slot in bench.writable:
        if missing >> slot & 1:
            row, at = _int(before[slot]), _int(middle.tapes[slot])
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
    at, bind, one = _int(relation.tapes[0]), relation.bind[:], bench.rows.dtype.type(1)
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
    steps = _prepare(bench, middle, test, _int(last.reads), lanes)
    where, wanted = bench.between[test], aim.wanted[slot, test]
    where[SOLVED_SLOT] = where[ONE_SLOT if last.solves == BY_DIVISION else ZERO_SLOT]
    at = _int(last.tapes[slot])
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
