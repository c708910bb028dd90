"""Trying every input of a formula that has few input bits."""

from itertools import groupby

import numpy as np

from ..budget import Budget
from .build import concat, extract, substitute
from .evaluate import Valuation, evaluate
from .node import Term, const, subterms, var
from .operators import EXTRACT
from .solver_client import Unknown, Unsatisfiable
from .tape import LANES, Tapes

MOST_BITS = 32
SECONDS_A_STEP = 5e-11  # of a tape, for one input
_SLICE = 0.02


def find_input(term: Term, budget: Budget) -> Valuation | Unsatisfiable | Unknown:
    """A state in which a term of width 1 holds, found by running it on the compiled kernel.

    It gives up at once if the term reads memory or over 32 bits. It scans as far as the budget
    reaches: all of 32 bits take about 0.2 s for each operator.
    """
    read = bits_read(term)
    bits = sum(mask.bit_count() for mask in read.values())
    if bits > MOST_BITS or not all(leaf.width for leaf in read):
        return Unknown(f"it reads more than {MOST_BITS} bits")
    from .kernel import first_true  # loads Numba

    counter = var("counter", MOST_BITS)
    inputs = _dealt(counter, read)
    tapes = Tapes(MOST_BITS)
    tape = tapes[substitute([term], inputs)[0]]
    rows = tapes.rows(2)
    where, bind = np.array([len(rows) - 1]), np.zeros(1, np.uint8)
    stride = LANES * max(1, round(_SLICE / SECONDS_A_STEP / len(tape) / LANES))
    for start in range(0, 1 << bits, stride):
        if budget.exhausted:
            return Unknown("there was no time to try every input")
        stop = min(start + stride, 1 << bits)
        found = first_true(tapes.code, tape.start, rows, where, bind, start, stop)
        budget.spend((stop - start) * len(tape) * SECONDS_A_STEP)
        if found >= 0:
            state = Valuation({counter: found})
            return Valuation({leaf: evaluate(value, state) for leaf, value in inputs.items()})
    return Unsatisfiable()


def bits_read(term: Term) -> dict[Term, int]:
    """For each leaf, a mask of the bits that the term looks at."""
    read = {term: term.ones} if term.name else {}
    for inner in subterms([term]):
        for leaf in (arg for arg in inner.args if arg.name):
            mask = inner.ones << inner.value if inner.op is EXTRACT else leaf.ones
            read[leaf] = read.get(leaf, 0) | mask
    return read


def _dealt(counter: Term, read: dict[Term, int]) -> dict[Term, Term]:
    """Each leaf with the bits that are read taken in turn from the counter."""
    inputs, taken = {}, 0
    for leaf, mask in read.items():
        pieces = []
        for is_read, group in groupby(mask >> index & 1 for index in range(leaf.width)):
            width = len(list(group))
            pieces.append(extract(counter, taken, width) if is_read else const(0, width))
            taken += width * is_read
        inputs[leaf] = concat(*reversed(pieces))
    return inputs
