"""Refuting sketches for all their constants at once, compiled. Importing it loads Numba.

A sketch is run on a test with only some bits of its holes known. If a known bit of a result is
wrong, so is every way to fill in the rest; otherwise one more bit is fixed, each way in turn.
"""

from typing import NamedTuple

import numpy as np

from ...term.jit import compiled, inlined, internal
from .known_bits import ONE, ZERO, Pair, combine, excludes, ones
from .nodes import ACCESS, CHECK, CHECK_MEMORY, COLUMN, FIXED, HOLE, ITE, LOAD, READ, STORE, Array

REFUTED, FITS, GAVE_UP, UNTRIED = range(4)
UPWARD, DOWNWARD, FROM_SECOND_BYTE = range(3)  # orders in which to fix the bits of a hole
INITIAL, WANTED, CARE, ADDRESS, WRITABLE = range(5)  # what is known of a column, or of a byte
WORK, SERIAL, STEPS, HOLES, ORDER, VERDICT = range(6)  # the counters

_ALL = 1 << 20
_NARROW = 6  # holes of so few bits are counts, without which nothing else is known
_BYTE = np.uint64(0xFF)
_WORK_A_TURN = 2_000_000
_WORK_TO_LINK = 40
# How many sets of hole bits to try, and on how many tests while some bits are open.
_ATTEMPTS = ((150, 2), (250, _ALL), (4000, 6), (1500, _ALL), (30_000, 6))


class SketchTables(NamedTuple):
    """The shapes and sketches as arrays. Lists of variable length end in -1."""

    nodes: Array
    writes: Array  # for each shape, slots and their nodes
    roots: Array  # for each shape, its fault and then its accesses
    sketches: Array  # a shape, and the location of each of its stand-ins
    havocs: Array  # for each sketch, a shape that writes unknown values to the same places
    first_stand_in: int
    memory: int  # its slot and column; the column two further on must be zero


class SieveTests(NamedTuple):
    columns: Array
    cells: Array  # for each test the bytes that may be accessed, by address
    cell_counts: Array
    order: Array  # the tests that last refuted something come first
    checked: Array  # by location: 1 if the result matters, 2 if it is not the initial value too
    steady: int  # a location that must be right after every instruction, or -1
    broken: int  # the node of the relation's opposite, or -1
    address_bits: int
    big_endian: bool


class SieveBuffers(NamedTuple):
    """A row is a node at a position in the program: position * len(nodes) + node."""

    program: Array
    bits: Array
    linked: Array  # by row: the serial number of the last sketch to use it
    latest: Array  # by position and location: the row that holds its value
    tape: Array  # an operation, three rows, a width, a detail, and the row of the result
    stack: Array
    holes: Array  # their rows
    splits: Array  # rows and bit numbers, in the order in which to fix them
    counters: Array


@compiled
def scan(
    tables: SketchTables,
    tests: SieveTests,
    space: SieveBuffers,
    firsts: Array,
    start: int,
    verdicts: Array,
) -> int:
    """Put each of `firsts` at the head of the program, until one stands or the work is done.

    Gives the index reached. The counters have the verdict on it. `verdicts` remembers those on
    havocs, for as long as the rest of the program stays the same.
    """
    counters = space.counters
    counters[WORK], counters[VERDICT] = 0, REFUTED
    while start < len(firsts) and counters[WORK] < _WORK_A_TURN:
        havoc = tables.havocs[firsts[start]]
        if verdicts[havoc] != REFUTED:
            havocked = verdicts[havoc] == UNTRIED
            space.program[0] = firsts[start]
            _link(tables, tests, space, havoc if havocked else -1)
            verdict = _decide(tables, tests, space, 1 if havocked else len(_ATTEMPTS))
            if havocked:
                verdicts[havoc] = verdict
                continue
            if verdict != REFUTED:
                counters[VERDICT] = verdict
                break
        start += 1
    return start


@inlined
def _location(tables: SketchTables, sketch: int, slot: int) -> int:
    stand_in = slot - tables.first_stand_in
    return np.int64(slot if stand_in < 0 else tables.sketches[sketch, 1 + stand_in])  # type: ignore[return-value]


@internal
def _link(tables: SketchTables, tests: SieveTests, space: SieveBuffers, havoc: int) -> None:
    """One tape for the whole program, of just the steps that the checks need.

    Unless `havoc` is -1, that shape takes the place of the first instruction.
    """
    latest, size, length = space.latest, len(tables.nodes), len(space.program)
    counters, zero = space.counters, tables.memory + 2
    counters[SERIAL] += 1
    counters[STEPS] = counters[HOLES] = 0
    counters[WORK] += _WORK_TO_LINK
    for position in range(length):
        sketch = space.program[position]
        shape = tables.sketches[sketch, 0] if position or havoc < 0 else havoc
        base = position * size
        for location in range(latest.shape[1]):
            latest[position + 1, location] = latest[position, location]
        for slot, node in tables.writes[shape]:
            if slot < 0:
                break
            latest[position + 1, _location(tables, sketch, slot)] = base + node
        for index, node in enumerate(tables.roots[shape]):
            if node >= 0:
                _demand(tables, space, base + node, -1 if index else CHECK, zero)
        if tests.steady >= 0 and latest[position + 1, tests.steady] != tests.steady:
            _demand(tables, space, latest[position + 1, tests.steady], CHECK, tests.steady)
    for location, checked in enumerate(tests.checked):
        if checked + (latest[length, location] != location) > 1:
            check = CHECK_MEMORY if location == tables.memory else CHECK
            _demand(tables, space, latest[length, location], check, location)
    if tests.broken >= 0:
        _demand(tables, space, length * size + tests.broken, CHECK, zero)


@inlined
def _resolved(tables: SketchTables, space: SieveBuffers, position: int, node: int) -> int:
    """The row that holds a node's value: a read of a location is whatever was put there."""
    size = len(tables.nodes)
    row = position * size + node
    while tables.nodes[node, 0] == READ:
        slot = tables.nodes[node, 5]
        sketch = space.program[min(position, len(space.program) - 1)]
        row = space.latest[position, _location(tables, sketch, slot)]
        position, node = _split(row, size)
    return row


@inlined
def _split(row: int, size: int) -> tuple[int, int]:
    position = 0
    while row >= size:  # quicker than dividing
        position, row = position + 1, row - size
    return position, row


@internal
def _demand(tables: SketchTables, space: SieveBuffers, root: int, check: int, column: int) -> None:
    """Put a row on the tape after all that it needs, and then the check of it, if any."""
    nodes, stack, counters, linked = tables.nodes, space.stack, space.counters, space.linked
    position, node = _split(root, len(nodes))
    stack[0] = root = _resolved(tables, space, position, node)
    depth, serial = 1, counters[SERIAL]
    while depth:
        row = stack[depth - 1]
        position, node = _split(row, len(nodes))
        op, step, waiting = nodes[node, 0], space.tape[counters[STEPS]], depth
        counters[WORK] += 1
        if linked[row] != serial and op == HOLE:
            space.holes[counters[HOLES]] = row
            counters[HOLES] += 1
        elif linked[row] != serial and op != FIXED:
            for field in range(1, 4):
                step[field] = 0
                if nodes[node, field] >= 0:
                    step[field] = source = _resolved(tables, space, position, nodes[node, field])
                    if linked[source] != serial:
                        stack[depth] = source
                        depth += 1
            if depth > waiting:
                continue
            step[0], step[4], step[5], step[6] = op, nodes[node, 4], nodes[node, 5], row
            counters[STEPS] += 1
        linked[row] = serial
        depth -= 1
    if check >= 0:
        step = space.tape[counters[STEPS]]
        step[0], step[1], step[2], step[5] = check, root, root, column
        counters[STEPS] += 1


@internal
def _decide(tables: SketchTables, tests: SieveTests, space: SieveBuffers, attempts: int) -> int:
    """Carries go up and comparisons down, so each order gets a turn, the last to succeed first."""
    for attempt in range(attempts):
        limit, active = _ATTEMPTS[attempt]
        for _ in range(3):
            verdict = _branch(tables, tests, space, _open_holes(tables, space), limit, active)
            if verdict != GAVE_UP:
                return verdict
            space.counters[ORDER] = (space.counters[ORDER] + 1) % 3
    return GAVE_UP


@internal
def _open_holes(tables: SketchTables, space: SieveBuffers) -> int:
    """Forget the holes' bits, list them in the order in which to fix them, and count them."""
    count, holes = 0, space.holes[: space.counters[HOLES]]
    widest = 0
    for row in holes:
        width = tables.nodes[_split(row, len(tables.nodes))[1], 4]
        space.bits[row, 0], space.bits[row, 1] = ZERO, ones(width)
        widest = max(widest, width)
        for bit in range(width if width <= _NARROW else 0):
            space.splits[count, 0], space.splits[count, 1] = row, width - 1 - bit
            count += 1
    for index in range(widest):
        bit = widest - 1 - index if space.counters[ORDER] == DOWNWARD else index
        if space.counters[ORDER] == FROM_SECOND_BYTE:
            bit = (index + 8) % widest
        for row in holes:
            if space.bits[row, 1] >> np.uint64(max(bit, _NARROW)):
                space.splits[count, 0], space.splits[count, 1] = row, bit
                count += 1
    return count


@internal
def _branch(
    tables: SketchTables,
    tests: SieveTests,
    space: SieveBuffers,
    count: int,
    limit: int,
    active: int,
) -> int:
    """Depth first through the holes' bits. After `FITS` the holes hold what fits."""
    bits, splits, order, depth = space.bits, space.splits, tests.order, 0
    for _ in range(limit):
        tried, stands = 0, True
        while stands and tried < (len(order) if depth == count else min(active, len(order))):
            stands = _may_pass(tables, tests, space, order[tried])
            tried += 1
        if stands:
            if depth == count:
                return FITS
            bits[splits[depth, 0], 1] ^= ONE << np.uint64(splits[depth, 1])
            depth += 1
            continue
        for place in range(tried - 1, 0, -1):
            order[place], order[place - 1] = order[place - 1], order[place]
        while depth:
            row, bit = splits[depth - 1, 0], ONE << np.uint64(splits[depth - 1, 1])
            bits[row, 0] ^= bit
            bits[row, 1] |= bit
            if bits[row, 0] & bit:
                break
            depth -= 1
        if not depth:
            return REFUTED
    return GAVE_UP


@internal
def _may_pass(tables: SketchTables, tests: SieveTests, space: SieveBuffers, test: int) -> bool:
    """False only if no filling of the holes passes, wherever its accesses go."""
    bits, tape, columns = space.bits, space.tape, tests.columns
    at, steps, next_cell, work, accessed = 0, space.counters[STEPS], 0, 0, False
    while at < steps:
        op, width, detail, row = tape[at, 0], tape[at, 4], tape[at, 5], tape[at, 6]
        a, b, c = np.uint32(tape[at, 1]), np.uint32(tape[at, 2]), np.uint32(tape[at, 3])
        low, high, holds = bits[a, 0], bits[a, 1], True
        work += 1
        if op < ITE:
            low, high = combine(op, width, low, high, bits[b, 0], bits[b, 1])
        elif op == COLUMN:
            low = high = columns[test, detail, INITIAL]
        elif op == CHECK:
            wrong = excludes(low, high, columns[test, detail, WANTED])
            holds = not wrong & columns[test, detail, CARE]
        elif op == ITE:
            first, second = b if high else c, b if low else c
            low, high = bits[first, 0] & bits[second, 0], bits[first, 1] | bits[second, 1]
        else:
            holds, low, high = _touch(tables, tests, space, test, at, next_cell)
            next_cell, accessed = 0, True
            work += 8
        if holds:
            if op != CHECK and op != CHECK_MEMORY:
                bits[np.uint32(row), 0] = low & ones(width)
                bits[np.uint32(row), 1] = high & ones(width)
            at += 1
            continue
        at = at - 1 if accessed else -1
        while at >= 0 and tape[at, 0] != ACCESS:
            at -= 1
        if at < 0:
            break
        next_cell = int(bits[tape[at, 6], 0]) + 1  # let the latest access go elsewhere
    space.counters[WORK] += work + 2
    return at >= 0


@internal
def _touch(
    tables: SketchTables, tests: SieveTests, space: SieveBuffers, test: int, at: int, next_cell: int
) -> tuple[bool, np.uint64, np.uint64]:
    """A step on memory. An access's value is the number of the cell that it starts at."""
    step, bits, cells, count = (
        space.tape[at],
        space.bits,
        tests.cells[test],
        tests.cell_counts[test],
    )
    op, a, size = step[0], step[1], step[5]
    if op == ACCESS:
        for cell in range(next_cell, count if size <= count else 0):
            address, last = cells[cell, ADDRESS], cells[(cell + size - 1) % count, ADDRESS]
            whole = (last - address) & ones(tests.address_bits) == np.uint64(size - 1)
            if whole and not excludes(bits[a, 0], bits[a, 1], address):
                return True, np.uint64(cell), np.uint64(cell)
        return False, ZERO, ZERO
    if op == CHECK_MEMORY:
        for cell in range(count):
            low, high = _byte(tables, tests, space, test, a, cell)
            if excludes(low, high, cells[cell, WANTED]) & cells[cell, CARE]:
                return False, ZERO, ZERO
        return True, ZERO, ZERO
    low = high = ZERO
    for index in range(size):
        cell = (np.int64(bits[step[2], 0]) + index) % count
        if op == LOAD:
            byte = _byte(tables, tests, space, test, a, cell)
            shift = _shift(tests, index, size)
            low, high = low | byte[0] << shift, high | byte[1] << shift
        elif not cells[cell, WRITABLE]:
            return False, ZERO, ZERO
    return (True, low, high) if op == LOAD else (True, np.uint64(at), np.uint64(at))


@inlined
def _shift(tests: SieveTests, index: int, size: int) -> np.uint64:
    return np.uint64(8 * (size - 1 - index if tests.big_endian else index))


@internal
def _byte(
    tables: SketchTables, tests: SieveTests, space: SieveBuffers, test: int, row: int, cell: int
) -> Pair:
    """A cell in the memory of a row. The value of a store is its place on the tape."""
    bits = space.bits
    while tables.nodes[_split(row, len(tables.nodes))[1], 0] == STORE:
        store = space.tape[bits[row, 0]]
        index = (cell - np.int64(bits[store[2], 0])) % tests.cell_counts[test]
        if index < store[5]:
            shift = _shift(tests, index, store[5])
            return bits[store[3], 0] >> shift & _BYTE, bits[store[3], 1] >> shift & _BYTE
        row = np.int64(store[1])  # type: ignore[assignment]
    if row != tables.memory:  # a havoc has written it
        return ZERO, _BYTE
    return tests.cells[test, cell, INITIAL], tests.cells[test, cell, INITIAL]
