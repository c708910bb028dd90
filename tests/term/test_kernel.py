import os
import subprocess
import sys

import numpy as np
import pytest

from mcsynth.budget import Budget
from mcsynth.proof.exhaustive import decide_by_trying_all
from mcsynth.term import (
    Samples,
    Valuation,
    binary,
    concat,
    eq,
    evaluate,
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
from mcsynth.term.solver import Unknown, Unsatisfiable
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


def test_the_only_input_is_found_among_scattered_bits():
    x, y = var("x", 64), var("y", 32)
    joined = concat(extract(x, 50, 10), extract(y, 8, 8), extract(x, 3, 4))
    formula = eq(zext(joined, 64) * 0x1234567891, 0x3ABCDE * 0x1234567891)
    assert evaluate(formula, Valuation(decide_by_trying_all(formula, Budget())))


def test_no_input_is_told_from_not_having_tried_them_all():
    small, large = var("x", 20), var("x", 32)
    assert isinstance(decide_by_trying_all(eq(small * small, 2), Budget()), Unsatisfiable)
    assert isinstance(decide_by_trying_all(eq(large * large, 2), Budget(0.01)), Unknown)
    assert isinstance(decide_by_trying_all(eq(large, var("y", 32)), Budget()), Unknown)


def test_compiling_is_announced_once_and_cached(tmp_path):
    script = (
        "import logging, sys, mcsynth.search.exhaustive;"
        "from mcsynth.term import eq, var; from mcsynth.budget import Budget;"
        "from mcsynth.proof.exhaustive import decide_by_trying_all;"
        "assert 'numba' not in sys.modules; logging.basicConfig(level='INFO');"
        "assert decide_by_trying_all(eq(var('x', 20), 5), Budget()) == {var('x', 20): 5}"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    runs = [subprocess.run(command, env=environment, capture_output=True, check=True) for _ in "12"]
    assert [each.stderr.count(b"Compiling") for each in runs] == [1, 0]
