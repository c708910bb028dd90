"""A port-level simulator of an out-of-order core.

`simulate` is written so that Numba can compile it, which `pipeline_kernel` does for searches.
Code is a matrix with a row for each instruction. A row names a timing class, and the slots that the
instruction reads and writes. A slot stands for any place that holds a value, and -1 for none.
"""

import numpy as np
from numpy.typing import NDArray

from .core import Core, Timing

Numbers = NDArray[np.int32]

# The columns of the code. A load waits for the two ADDRESS slots and for the slot of its CELL in
# memory. The slot at WRITES + 1 is the late result, such as the high half of a product.
CLASS, READS, ADDRESS, CELL, WRITES, COLUMNS = 0, 1, 5, 7, 8, 12

# The columns of a timing class. From _USES on come pairs: a mask of ports, and how many are taken.
SLOTS, _LATENCY, _LATE, _STALL, _LOADS, _STORES, _USES = range(7)
_WIDTH, _WINDOW, _SCHEDULER, _LOAD_LATENCY, _FORWARDING, _LOAD_PORTS, _STORE_PORTS = range(7)
_TURNS = 6  # of the first port to try

# The scratch array has rings by cycle and by instruction, and then the time of each slot.
_RING = 1 << 13
_TAKEN, _STARTED, _RETIRED, _READY = 0, _RING, 2 * _RING, 3 * _RING


def timing_class(timing: Timing, loads: bool = False, stores: bool = False) -> list[int]:
    """Return a row for the `classes` of `simulate`."""
    uses = [number for pair in (*timing.ports, (0, 0), (0, 0))[:2] for number in pair]
    figures = timing.slots, timing.latency, timing.late, timing.stall, loads, stores
    return [*map(round, figures), *uses]


def core_figures(core: Core) -> Numbers:
    sizes = core.width, core.window, core.scheduler, core.load_latency, core.forwarding
    return np.array([*sizes, core.load_ports, core.store_ports], np.int32)


def new_scratch(slots: int) -> Numbers:
    """Return working memory for code with so many slots. It may be used again, by one thread."""
    return np.zeros(_READY + slots, np.int32)


def simulate(
    code: Numbers,
    count: int,
    classes: Numbers,
    core: Numbers,
    scratch: Numbers,
    repeats: int,
    carries: bool,
) -> float:
    """Return the cycles that each run takes when the first `count` rows run again and again.

    The first half of the runs only fills the pipeline, so one repeat gives the latency. If the code
    `carries`, a run waits for the slots that the last one wrote, as in a loop.
    """
    ring, width = _RING - 1, core[_WIDTH]
    cycle, filled, waiting, entered, retired, warm = 0, 0, 0, 0, 0, 0
    for repeat in range(repeats):
        if repeat == repeats // 2:
            warm = retired
        if repeat == 0 or not carries:
            for slot in range(_READY, len(scratch)):
                scratch[slot] = 0
        for row in range(count):
            kind = code[row, CLASS]
            # Dispatch in order, when the front end, the reorder window and the scheduler have room.
            earliest = cycle + classes[kind, _STALL]
            if entered >= core[_WINDOW]:
                earliest = max(earliest, scratch[_RETIRED + (entered - core[_WINDOW] & ring)])
            while cycle < earliest or filled >= width or waiting >= core[_SCHEDULER]:
                waiting -= scratch[_STARTED + (cycle & ring)]
                scratch[_STARTED + (cycle & ring)] = scratch[_TAKEN + (cycle & ring)] = 0
                cycle, filled = cycle + 1, max(filled - width, 0)
            filled += classes[kind, SLOTS]

            ready = addressed = cycle
            for column in range(READS, ADDRESS):
                if code[row, column] >= 0:
                    ready = max(ready, scratch[_READY + code[row, column]])
            for column in range(ADDRESS, CELL):
                if code[row, column] >= 0:
                    addressed = max(addressed, scratch[_READY + code[row, column]])

            # The load, two kinds of operation and the store each take the first free port.
            start = ready
            for step in range(4):
                if step == 0:
                    ports, uses, at = core[_LOAD_PORTS], classes[kind, _LOADS], addressed
                elif step == 3:
                    ports, uses, at = core[_STORE_PORTS], classes[kind, _STORES], addressed
                else:
                    column = _USES + 2 * step - 2
                    ports, uses, at = classes[kind, column], classes[kind, column + 1], start
                for use in range(uses):
                    while ports & ~scratch[_TAKEN + (at & ring)] == 0:
                        at += 1
                    free = ports & ~scratch[_TAKEN + (at & ring)]
                    # The core spreads operations over the ports, whatever later ones may need.
                    free = free & -1 << entered % _TURNS or free
                    scratch[_TAKEN + (at & ring)] |= free & -free
                    if step == 1 and use == 0:
                        start, waiting = at, waiting + 1
                        scratch[_STARTED + (at & ring)] += 1
                retired = max(retired, at)
                if step == 0 and uses:
                    start = max(start, at + core[_LOAD_LATENCY])
                    if code[row, CELL] >= 0:
                        start = max(start, scratch[_READY + code[row, CELL]] + core[_FORWARDING])

            done = start + classes[kind, _LATENCY]
            for column in range(WRITES, COLUMNS):
                if code[row, column] >= 0:
                    late = classes[kind, _LATE] if column == WRITES + 1 else 0
                    scratch[_READY + code[row, column]] = done + late
            retired = max(retired, done + classes[kind, _LATE])
            scratch[_RETIRED + (entered & ring)] = retired
            entered += 1
    for at in range(cycle, retired + 1):
        scratch[_STARTED + (at & ring)] = scratch[_TAKEN + (at & ring)] = 0
    return (retired - warm) / (repeats - repeats // 2)
