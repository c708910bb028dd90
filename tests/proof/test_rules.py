"""Each rule of the normaliser: that it applies, and that Z3 agrees with it."""

import pytest

from mcsynth.budget import Budget
from mcsynth.proof.normal import Normaliser
from mcsynth.term import (
    FALSE,
    ashr,
    binary,
    concat,
    const,
    eq,
    extract,
    ite,
    load,
    memory,
    msb,
    sext,
    store,
    ult,
    var,
    zext,
)
from mcsynth.term.operators import SDIV, SREM, UDIV, UREM
from mcsynth.term.solver import Unsatisfiable, satisfy

x, y, z = (var(name, 4) for name in "xyz")
c, v, w = var("c", 1), var("v", 16), var("w", 16)
little, big = memory("Mem", "little"), memory("Mem", "big")
zero = const(0, 4)


def narrowed(op, extend):
    return extract(binary(op, extend(x, 8), extend(y, 8)), 0, 4), binary(op, x, y)


RULES = {
    "sums": ((x + y) * 3 - y, (y << 1) + x + x + x),
    "complement": (~(~x - y), x + y),
    "products": ((x + y) * (x - y), x * x - y * y),
    "bitwise functions": (x ^ (y & (x ^ z)), (y & z) | (~y & x)),
    "mixed arithmetic": ((x | y) * 2 - (x ^ y), x + y),
    "a sum that is bitwise": ((x + y - (x & y)) & z, (x & z) | (y & z)),
    "complementary sums": (-x & y, y - (y & (x - 1))),
    "slices": ((x << 1) | (x >> 3), concat(extract(x, 0, 3), msb(x))),
    "masks": (extract(concat(x, y) & 0x3C, 2, 4), extract(concat(x, y), 2, 4)),
    "signs": (concat(ashr(x, 3), x), sext(x, 8)),
    "choices of constants": (ite(c, ~zero, zero), -zext(c, 4)),
    "disjoint sums": (concat(x, y), zext(x, 8) * 16 + zext(y, 8)),
    "truncation": (extract(concat(z, x) * sext(y, 8) + zext(z, 8), 0, 4), x * y + z),
    "equal differences": (eq(x - y, 0), eq(y + z, x + z)),
    "equal by xor": (eq(x ^ y, 0), eq(x, y)),
    "constant differences": (eq(x + y + 1, y + x), FALSE),
    "opposite bits": (eq(x | 1, y << 1), FALSE),
    "shared bits": (ult(concat(z, x, z), concat(z, y, z)), ult(x, y)),
    "tested flags": (eq(zext(c, 4), 0), ~c),
    "compared flags": (ult(zext(c, 4), zext(msb(x), 4)), ~c & msb(x)),
    "above zero": (ult(zero, x), ~eq(x, 0)),
    "below one": (ult(x, 1), eq(x, 0)),
    "unsigned quotient": narrowed(UDIV, zext),
    "unsigned remainder": narrowed(UREM, zext),
    "signed quotient": narrowed(SDIV, sext),
    "signed remainder": narrowed(SREM, sext),
    "remainder by quotient": (binary(SREM, x, y), x - y * binary(SDIV, x, y)),
    "quotient by a power of two": (binary(UDIV, x, 4), x >> 2),
    "remainder by a power of two": (binary(UREM, x, 4), x & 3),
    "disjoint stores": (store(store(little, x, v), x + 2, w), store(store(little, x + 2, w), x, v)),
    "shadowed stores": (
        store(store(store(little, x, v), y, w), x, w),
        store(store(little, y, w), x, w),
    ),
    "joined stores": (store(store(big, x, v), x + 2, w), store(big, x, concat(v, w))),
    "idle stores": (store(little, x, load(little, x, 16)), little),
    "narrowed loads": (extract(load(big, x, 16), 0, 8), load(big, x + 1, 8)),
    "forwarded loads": (load(store(store(little, x, v), x + 2, w), x, 32), concat(w, v)),
    "loads past stores": (
        load(store(store(little, x, v), y, w), x + 2, 8),
        load(store(little, y, w), x + 2, 8),
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_rule(rule):
    a, b = RULES[rule]
    normalise = Normaliser()
    assert a is not b
    assert normalise(a) is normalise(b)
    assert satisfy(~eq(a, b), Budget()) == Unsatisfiable()


@pytest.mark.parametrize("extend", [zext, sext])
@pytest.mark.parametrize("op", [UDIV, UREM, SDIV, SREM], ids=lambda op: op.name)
@pytest.mark.parametrize("width", [1, 2, 4])
def test_a_narrowed_division_keeps_its_upper_half(width, op, extend):
    wide = binary(op, extend(var("a", width), 2 * width), extend(var("b", width), 2 * width))
    assert satisfy(~eq(Normaliser()(wide), wide), Budget()) == Unsatisfiable()
