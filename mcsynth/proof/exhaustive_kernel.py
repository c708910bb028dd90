"""The compiled loop of `exhaustive`. Importing it loads Numba."""

from ..term.jit import compiled
from ..term.kernel import run
from ..term.tape import LANES, Array


@compiled
def first_hit(
    code: Array, at: int, rows: Array, where: Array, bind: Array, start: int, blocks: int
) -> int:
    """The first input from `start` on for which a tape gives nonzero, or -1."""
    out = where[0] + 1
    inputs, results = rows[where[0]], rows[out, :LANES]
    for block in range(blocks):
        first = start + block * LANES
        for lane in range(LANES):
            inputs[lane] = first + lane
        run(code, at, rows, where, bind, out, len(results))
        hits = results[0]
        for lane in range(LANES):
            hits |= results[lane]
        if hits:
            for lane in range(LANES):
                if results[lane]:
                    return first + lane
    return -1
