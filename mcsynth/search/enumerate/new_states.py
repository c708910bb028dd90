"""The compiled loops that find the states one move on, and keep those that are new.

Finding them only reads the store, so threads can share that part.
"""

from typing import Any

import numpy as np

from ...term.jit import compiled, inlined
from ...term.tape import LANES, Array
from .loops import (
    AT_STATE,
    CHILDREN,
    COST_BITS,
    FOUND,
    START,
    STEPS,
    Buffers,
    StateRange,
    apply,
    copy,
    digest,
    hash_lanes,
    load_parents,
    summary,
)

_AHEAD = 32  # places in the table that are fetched from memory together
_KIND_BITS = 5


@compiled
def propose(
    buffers: Buffers,
    states: Array,
    scope: StateRange,
    moves: Array,
    pairs: int,
    children: Array,
    keys: Array,
    progress: Array,
) -> None:
    """List the states one move on. The key of each is a hash of its values, and its cost."""
    tests, where, found, steps = len(buffers.order), buffers.wheres[1], 0, 0
    for first in range(progress[AT_STATE], scope.stop, LANES // tests):
        count = min(LANES // tests, scope.stop - first)
        steps += load_parents(buffers, states, first, count)
        known, cheapest, _, _ = summary(buffers, states, first, count)
        for move in moves:
            record = buffers.moves[move]
            if record.needs & ~(known | scope.unread) or cheapest + record.cost >= scope.allowance:
                continue
            copy(buffers.wheres[0], where)
            steps += apply(
                buffers, move, buffers.hashed, where, buffers.spare + CHILDREN, count * tests
            )
            steps += hash_lanes(buffers, where, buffers.hashed, count * tests)
            for index in range(count):
                parent, hashes = states[first + index], buffers.hashes[index * tests :][:tests]
                cost = parent.cost + record.cost
                useless = record.needs & ~(parent.known | scope.unread) != 0
                for pair in range(pairs):
                    useless |= hashes[2 * pair] == hashes[2 * pair + 1]
                if useless or cost >= scope.allowance:
                    continue
                key = digest(hashes, buffers.salts) >> np.uint64(COST_BITS) | np.uint64(1)
                keys[found] = key << np.uint64(COST_BITS) | np.uint64(cost)
                child = children[found]
                child.parent, child.move, child.cost = first + index, move, cost
                child.known = (parent.known | record.writes) & ~record.undefines
                older = buffers.moves[parent.move].writes
                older = parent.older if record.reads & older else older
                child.older = 0 if record.reads & older else older & ~record.writes
                child.kind = _kind(buffers.flags, child.older, record.writes, child.known)
                found += 1
    progress[FOUND], progress[STEPS] = found, steps + 3 * START * found


@inlined
def _kind(flags: int, older: int, writes: int, known: int) -> int:
    """States of one kind allow much the same steps after them."""
    some = (1 << _KIND_BITS) - 1
    kind = (known >> flags & some) << _KIND_BITS | writes >> flags & some
    return (kind << _KIND_BITS | older >> flags & some) << 1 | (writes & (1 << flags) - 1 != 0)


@compiled
def enter(table: Array, keys: Array, children: Array, kept: Array) -> tuple[int, Any]:
    """Enter each key unless its hash is there with no greater cost, and count those entered.

    Their `children`, if any are given, go to `kept`. The second result only keeps the compiler
    from dropping the early reads of the table.
    """
    count, fetched, last = 0, np.uint64(0), np.uint64(len(table) - 1)
    for first in range(0, len(keys), _AHEAD):
        stop = min(first + _AHEAD, len(keys))
        for index in range(first, stop):
            fetched |= table[_place(table, keys[index])]
        for index in range(first, stop):
            key = keys[index]
            place = _place(table, key)
            while key and table[place] and (table[place] ^ key) >> np.uint64(COST_BITS):
                place = place + np.uint64(1) & last
            if key and not np.uint64(0) < table[place] <= key:
                table[place] = key
                if len(children):
                    kept[count] = children[index]
                count += 1
    return count, fetched


@inlined
def _place(table: Array, key: Any) -> Any:
    """By the upper bits, so that moving to a larger table goes through it in order."""
    return (key >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32)
