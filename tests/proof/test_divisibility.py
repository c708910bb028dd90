"""A test of a remainder equals its form with a product, for every input of a small width."""

import numpy as np
import pytest

from mcsynth.budget import Budget
from mcsynth.proof import Proved, Refuted, prove
from mcsynth.proof.divisibility import by_product
from mcsynth.term import binary, broadcast, eq, ult, var
from mcsynth.term.bits import place_in_progression
from mcsynth.term.operators import SREM, UREM


@pytest.mark.parametrize("op", [UREM, SREM], ids=lambda op: op.name)
def test_every_divisor_and_remainder_of_seven_bits(op):
    x, rewritten = var("x", 7), 0
    for divisor, remainder in np.ndindex(128, 128):
        rest = binary(op, x, divisor)
        test = eq(rest, remainder) if (divisor + remainder) % 3 else eq(x - rest, x - remainder)
        if product := by_product(test):
            wanted, got = broadcast([test, product], {x: np.arange(128, dtype=np.uint64)})
            assert (wanted == got).all(), (divisor, remainder)
            rewritten += 1
    assert rewritten > 2000


def test_a_64_bit_test_is_proved_and_a_wrong_limit_is_not():
    x, count = var("x", 64), ((1 << 64) - 1) // 100 + 1
    test, place = eq(binary(UREM, x, 100), 0), place_in_progression(x, 0, 100)
    assert prove(eq(test, ult(place, count)), Budget(5)) == Proved()
    assert isinstance(prove(eq(test, ult(place, count + 1)), Budget(5)), Refuted)
