import numpy as np
import pytest

from mcsynth.term import (
    Samples,
    Valuation,
    binary,
    concat,
    extract,
    ite,
    operators,
    parity,
    sext,
    ult,
    var,
    zext,
)
from mcsynth.term.kernel import run
from mcsynth.term.tape import Tapes
from mcsynth.term.words import multiply_high

BINARY = [
    op
    for op in vars(operators).values()
    if isinstance(op, operators.Op) and op.compute and op.compute.__code__.co_argcount == 4
    if op is not operators.CONCAT
]


@pytest.mark.parametrize("word", [32, 64])
def test_tapes_compute_what_their_terms_do(word):
    a, b = var("a", word), var("b", word)
    edges = [0, 1, 7, word - 1, word, a.ones, a.ones - 2, a.ones >> 1, 1 << word - 1, a.ones // 7]
    samples = Samples([Valuation({a: x, b: y}) for x in edges for y in edges])
    low_a, low_b = extract(a, 0, 8), extract(b, 3, 8)
    terms = [binary(op, *pair) for op in BINARY for pair in [(a, b), (low_a, low_b)]]
    terms += [a, ~a, (a + b) * (a + b), multiply_high(a, b), multiply_high(zext(low_a, word), b)]
    terms += [ite(ult(a, b), a, ~b), parity(low_b), ~parity(extract(a + b, 0, 16))]
    terms += [extract(sext(a, 2 * word) * concat(b, a), word - 3, word)]
    tapes = Tapes(word)
    starts = [tapes[term].start for term in terms]
    rows = tapes.rows(3)
    where, bind = tapes.height + np.arange(2), np.arange(2, dtype=np.uint8)
    for leaf in (a, b):
        rows[where[tapes.input_number(leaf)], : len(samples)] = samples[leaf]
    for term, start in zip(terms, starts, strict=True):
        run(tapes.code, start, rows, where, bind, len(rows) - 1, len(samples))
        assert rows[-1, : len(samples)].tolist() == samples[term].tolist(), term
