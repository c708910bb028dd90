"""The compiled loops that run moves, and what the other loops share.

A state is stored as its parent and its last move, and its values are computed again when they
are needed. So a state takes 20 bytes, and the tests may change at any time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from ...term.jit import compiled, inlined, internal
from ...term.kernel import run
from ...term.tape import Array
from .tables import STATE_SLOTS

# `known` has the slots that hold something useful, and `older` those where the result of a step
# before the last lies unread.
STATE = np.dtype(
    [(name, np.int32) for name in ("parent", "move", "known", "older")]
    + [(name, np.uint16) for name in ("cost", "kind")],
    align=True,
)
# A hash of how a move changes a slot; the bits that it can flip; and those that it can leave
# set, clear, and unlike the next bit up.
PRINT = np.dtype([(name, np.uint64) for name in ("change", "flips", "ones", "zeros", "edges")])
STAY = 0  # the move that does nothing, and the state before any move
DEEPEST = 10
COST_BITS = 14  # of a hash table's entry; the others are the hash

# Rows to work in, counted from `Buffers.spare`; most are the first of one for each slot.
WRONG, SOLVED, PARENTS = 0, 3, 4
CHILDREN, FINAL, PATH = (PARENTS + STATE_SLOTS * index for index in (1, 2, 3))
SPARE_ROWS = PATH + STATE_SLOTS * DEEPEST

# Entries of `progress`: where to go on from, and what the last call did.
AT_STATE, AT_MIDDLE, AT_LAST, FOUND, TRIED, STEPS = range(6)
# The time to start a step of a tape, in lanes.
START = 192

# Numba compiles a function again for each type of its arguments, so all integers get one type.
int64 = cast(Callable[[Any], int], np.int64)


class Buffers(NamedTuple):
    """The arrays that one thread works in. A `where` gives the row of each slot."""

    code: Array
    rows: Array
    moves: Array
    writable: Array
    hashed: Array  # the slots that tell states apart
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
    flags: int  # the number of slots before the registers'
    together: int  # how many tests move up in `order` as one


class GoalTable(NamedTuple):
    """The goals as the kernel sees them. `wanted` and `care` are by slot and test."""

    slots: Array
    wanted: Array
    care: Array
    solving_tests: Array  # for each slot, the test from which to solve an immediate
    watched: int
    merged: int  # the slots whose old bits matter when a last step fills a field of them
    relation: int  # a move whose first tape must give 1, or `STAY`
    related: Array  # the slots that it reads


class StateRange(NamedTuple):
    """Some stored states, and what may follow them."""

    stop: int
    stride: int  # from one block of states to the next
    parents_stop: int
    allowance: int  # costs must stay below this
    unread: int  # slots that may be read even if they hold nothing useful
    unused: int  # all slots if a step's result may go unused, else none
    steps: int  # return after about this much work


@compiled
def apply(
    buffers: Buffers, move: int, slots: Array, where: Array, first_row: int, lanes: int
) -> int:
    record, steps = buffers.moves[move], 0
    for slot in slots:
        if record.tapes[slot] >= 0:
            at, bind = record.tapes[slot], record.bind[:]
            steps += run(
                buffers.code, int64(at), buffers.rows, where, bind, first_row + slot, lanes
            )
    for slot in slots:
        if record.tapes[slot] >= 0:
            where[slot] = first_row + slot
    return steps * (lanes + START)


@internal
def copy(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inlined
def load_parents(buffers: Buffers, states: Array, first: int, count: int) -> int:
    """Put the values of some states side by side, and their rows in `wheres[0]`."""
    tests, where, steps = len(buffers.order), buffers.wheres[0], 0
    for index in range(count):
        state, depth = first + index, 0
        while state != STAY:
            buffers.path[depth] = states[state].move
            state, depth = states[state].parent, depth + 1
        copy(buffers.tiled, where)
        for level in range(depth - 1, -1, -1):
            first_row = buffers.spare + PATH + level * STATE_SLOTS
            steps += apply(buffers, buffers.path[level], buffers.writable, where, first_row, tests)
        for slot in buffers.writable:
            target = buffers.rows[buffers.spare + PARENTS + slot, index * tests :]
            copy(buffers.rows[where[slot], :tests], target)
    for slot in buffers.writable:
        where[slot] = buffers.spare + PARENTS + slot
    return steps


@internal
def hash_lanes(buffers: Buffers, where: Array, slots: Array, lanes: int) -> int:
    hashes = buffers.hashes
    for i in range(lanes):
        hashes[i] = 0
    for slot in slots:
        row = buffers.rows[where[slot]]
        for i in range(lanes):
            upper = np.uint32(np.uint64(row[i]) >> np.uint64(32)) * np.uint32(0x85EBCA6B)
            mixed = np.uint32((hashes[i] ^ np.uint32(row[i]) + upper) * np.uint32(0x9E3779B1))
            hashes[i] = mixed ^ mixed >> np.uint32(15)
    return len(slots) * (lanes + START)


@internal
def digest(hashes: Array, salts: Array) -> Any:
    total = np.uint64(0)
    for i in range(len(hashes)):
        total += np.uint64(hashes[i]) * salts[i]
    return total


@compiled
def fingerprint(buffers: Buffers, moves: Array, lanes: int, prints: Array) -> None:
    """Fill in a `PRINT` for each move and each slot that it writes, from all lanes."""
    where = buffers.wheres[1]
    for index, move in enumerate(moves):
        copy(buffers.tiled, where)
        apply(buffers, move, buffers.writable, where, buffers.spare + CHILDREN, lanes)
        for place, slot in enumerate(buffers.writable):
            if where[slot] != buffers.tiled[slot]:
                new, old = buffers.rows[where[slot]], buffers.rows[buffers.tiled[slot]]
                flips = ones = zeros = edges = np.uint64(0)
                for i in range(lanes):
                    bits = np.uint64(new[i])
                    ones, zeros = ones | bits, zeros | ~bits
                    edges |= bits ^ bits >> np.uint64(1)
                    new[i] ^= old[i]
                    flips |= np.uint64(new[i])
                hash_lanes(buffers, where, buffers.writable[place : place + 1], lanes)
                found = prints[index, slot]
                found.change = digest(buffers.hashes[:lanes], buffers.salts) * buffers.salts[slot]
                found.flips, found.ones, found.zeros, found.edges = flips, ones, zeros, edges


@internal
def summary(buffers: Buffers, states: Array, first: int, count: int) -> tuple[int, int, int, int]:
    """What any of the states knows, their least cost, and where any has a result left unread.

    Those are the last step's and an older one's; all slots if some state has no such result.
    """
    known, cheapest, fresh, older = 0, 1 << COST_BITS, -1 if first == STAY else 0, 0
    for state in states[first : first + count]:
        known, cheapest = known | state.known, min(cheapest, int64(state.cost))
        fresh |= buffers.moves[state.move].writes
        older |= state.older if state.older else -1
    return known, cheapest, fresh, older
