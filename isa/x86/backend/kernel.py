"""Simulated annealing over a schedule and its choices. Importing it loads Numba."""

import math

from mcsynth.machine.pipeline import ADDRESS, CELL, CLASS, COLUMNS, READS, WRITES
from mcsynth.machine.pipeline_kernel import simulate
from mcsynth.term.jit import compiled, inlined, internal
from mcsynth.term.tape import Array

from .selection import select_instructions
from .state import (
    CHOICES,
    FIRST_CELL,
    FIRST_SLOT,
    FLAGS_READ,
    FLAGS_WRITTEN,
    MUL,
    MULX,
    RAX,
    RDX,
    READS_FIRST,
    REGISTERS,
    WRITTEN_OPERANDS,
    Workspace,
)

_NO_ROOM = 1000.0  # cycles, for each slot that the frame lacks
_FARTHEST, _LARGEST_BLOCK = 48, 8  # positions

_FLAGS = REGISTERS  # the simulator's slots are the registers, CF and OF, and the frame's slots
_BY_LENGTH = 0.2  # cycles an instruction


@compiled
def cycles(
    w: Workspace, uses: Array, classes: Array, core: Array, rows: Array, scratch: Array
) -> float:
    """Select the instructions of the workspace's schedule, and estimate their time.

    It is their latency, plus a charge for each, since their number counts when runs overlap.
    """
    select_instructions(w)
    for at in range(w.length):
        _describe(w.code[at], uses[w.code[at, 0]], rows[at])
    slots = scratch[: len(scratch) - FIRST_CELL + _FLAGS + 2 + w.slots]
    latency = simulate(rows, w.length, classes, core, slots, 1, False)
    lacking = max(0, w.slots - w.capacity)
    return float(latency + _BY_LENGTH * w.length + _NO_ROOM * lacking)


@inlined
def _describe(instruction: Array, use: Array, row: Array) -> None:
    """Fill the simulator's row. A mnemonic has a class each for registers, a load and a store."""
    for column in range(READS, COLUMNS):
        row[column] = -1
    row[CLASS], reads = 3 * instruction[0], READS
    for column in range(1, 4):
        operand, is_written = instruction[column], column <= use[WRITTEN_OPERANDS]
        if operand >= FIRST_SLOT:
            row[CLASS] += 1 + is_written
            if operand >= FIRST_CELL:
                row[ADDRESS] = operand % REGISTERS
            else:
                row[WRITES if is_written else CELL] = operand + 2
        elif operand >= 0:
            if is_written:
                row[WRITES + use[WRITTEN_OPERANDS] - column] = operand
            if not is_written or use[READS_FIRST]:
                row[reads], reads = operand, reads + 1
    if instruction[0] == MULX:
        row[reads] = RDX
    elif instruction[0] == MUL:
        row[reads], row[WRITES], row[WRITES + 1] = RAX, RAX, RDX
    for flag in range(2):
        if use[FLAGS_READ] >> flag & 1:
            row[reads] = _FLAGS + flag
        if use[FLAGS_WRITTEN] >> flag & 1:
            row[WRITES + 2 + flag] = _FLAGS + flag


@inlined
def _random(w: Workspace, count: int) -> int:
    w.seed = w.seed * 6364136223846793005 + 1442695040888963407
    return int((w.seed >> 33 & 0x7FFFFFFF) * count >> 31)


@internal
def _move_block(w: Workspace, needs: Array, marks: Array, moved: Array) -> None:
    """Move a few operations earlier or later, with those that they may not pass."""
    count, step = w.steps, 2 * _random(w, 2) - 1
    first = _random(w, count)
    size = 1 + _random(w, _LARGEST_BLOCK) * (_random(w, 4) == 0)
    span = min(
        size + 1 + _random(w, 1 + _random(w, _FARTHEST)), count - first if step > 0 else first + 1
    )
    taken = 0
    for offset in range(span):
        node = w.order[first + step * offset]
        is_taken = offset < size or marks[node]
        for other in needs[node]:
            is_taken |= step > 0 and other >= 0 and marks[other]
        if is_taken:
            moved[taken], taken, marks[node] = node, taken + 1, True
            for other in needs[node]:
                if step < 0 and other >= 0:
                    marks[other] = True
        else:
            w.order[first + step * (offset - taken)] = node
    for offset in range(taken):
        node = w.order[first + step * (span - taken + offset)] = moved[offset]
        marks[node] = False
        for other in needs[node]:
            marks[other] = False


@compiled
def anneal(
    w: Workspace,
    needs: Array,
    model: tuple[Array, Array, Array, Array, Array],
    scratch: tuple[Array, Array, Array],
    best: tuple[Array, Array, Array],
    moves: int,
    temperature: float,
) -> None:
    """Try changes to the schedule. `best` keeps an order, its choices and its cycles."""
    marks, moved, saved = scratch
    current = cycles(w, *model)
    for _ in range(moves):
        node = w.order[_random(w, w.steps)]
        choice = w.choices[node]
        for position in range(w.steps):
            saved[position] = w.order[position]
        if _random(w, 3):
            _move_block(w, needs, marks, moved)
        else:
            w.choices[node] ^= 1 << _random(w, CHOICES)
        tried = cycles(w, *model)
        if tried <= current - temperature * math.log((_random(w, 1 << 30) + 1) / (1 << 30)):
            current = tried
        else:
            w.choices[node] = choice
            for position in range(w.steps):
                w.order[position] = saved[position]
        if current < best[2][0]:
            best[2][0] = current
            for position in range(w.steps):
                best[0][position] = w.order[position]
            for index in range(w.size):
                best[1][index] = w.choices[index]
