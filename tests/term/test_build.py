"""The builders simplify, so each is compared with the plain node that it stands for."""

import pickle
from random import Random

import pytest

from mcsynth.term import (
    Samples,
    Valuation,
    binary,
    concat,
    const,
    evaluate,
    extract,
    ite,
    leading_zeros,
    linear_form,
    load,
    memory,
    offset,
    parity,
    popcount,
    resize,
    sext,
    store,
    substitute,
    subterms,
    swap_bytes,
    trailing_zeros,
    var,
    zext,
)
from mcsynth.term import operators as ops
from mcsynth.term.node import node

BINARY = [
    *(ops.ADD, ops.SUB, ops.MUL, ops.AND, ops.OR, ops.XOR, ops.SHL, ops.LSHR, ops.ASHR),
    *(ops.UDIV, ops.UREM, ops.SDIV, ops.SREM, *ops.COMPARISONS),
]
X, Y = var("x", 4), var("y", 4)
ALL_STATES = [Valuation({X: x, Y: y}, seed=x) for x in range(16) for y in range(16)]


def built_and_plain(random, terms):
    """One builder's result on earlier terms, and the node with no rule applied."""

    def pick(width):
        if random.random() < 0.3:
            return const(random.choice((0, 1, -1, width, random.getrandbits(width))), width)
        return resize(random.choice(random.choice((terms, terms[:2], terms[-3:]))), width)

    a = random.choice(terms[-6:])
    a = a if a.width <= 12 and random.random() < 0.7 else pick(random.choice((1, 4)))
    b, op = random.choice((a, *(pick(a.width) for _ in range(4)))), random.choice(BINARY)
    if op is not a.op and a.op in BINARY and random.random() < 0.3:
        op = a.op
    a, b = random.sample((a, b), 2)
    condition, other = pick(1), pick(random.randint(1, 4))
    low = random.randrange(a.width)
    width, wider = random.randint(1, a.width - low), a.width + other.width
    return random.choice(
        [(binary(op, a, b), node(op, (a, b), 1 if op in ops.COMPARISONS else a.width))] * 3
        + [(extract(a, low, width), node(ops.EXTRACT, (a,), width, low))] * 2
        + [
            (~a, node(ops.NOT, (a,), a.width)),
            (ite(condition, a, b), node(ops.ITE, (condition, a, b), a.width)),
            (concat(a, other), node(ops.CONCAT, (a, other), wider)),
            (sext(a, wider), node(ops.SEXT, (a,), wider)),
            (zext(a, wider), node(ops.CONCAT, (const(0, other.width), a), wider)),
        ]
    )


@pytest.mark.parametrize("seed", range(10))
def test_builders_keep_values(seed):
    random, terms, samples = Random(seed), [X, Y], Samples(ALL_STATES)
    for _ in range(600):
        built, plain = built_and_plain(random, terms)
        assert built.width == plain.width and (samples[built] == samples[plain]).all(), plain
        addends, constant = linear_form(built)
        total = sum(
            (addend * weight for addend, weight in addends.items()), const(constant, built.width)
        )
        assert (samples[total] == samples[built]).all(), built
        terms += [built] * bool(built.args)


@pytest.mark.parametrize("byte_order", ["little", "big"])
def test_loads_see_through_stores(byte_order):
    random, samples = Random(0), Samples(ALL_STATES[::7])
    for _ in range(300):
        stored = memory("Mem", byte_order)
        for name in "abc":
            address = random.choice((X, X, X, Y)) + random.randint(-4, 4)
            stored = store(stored, address, var(name, random.choice((8, 16, 32))))
        address, width = X + random.randint(-4, 4), random.choice((8, 16, 32))
        plain = node(ops.LOAD, (stored, address), width)
        assert (samples[load(stored, address, width)] == samples[plain]).all(), plain


def test_bit_counts():
    x, values = var("x", 16), [0, 0xFFFF, *(1 << n for n in range(16)), *range(3, 1 << 16, 997)]
    samples = Samples([Valuation({x: value}) for value in values])
    for build, wanted in {
        popcount: int.bit_count,
        parity: lambda value: value.bit_count() % 2,
        leading_zeros: lambda value: 16 - value.bit_length(),
        trailing_zeros: lambda value: (value & -value).bit_length() - 1 if value else 16,
        swap_bytes: lambda value: int.from_bytes(value.to_bytes(2, "big"), "little"),
    }.items():
        assert samples[build(x)].tolist() == [wanted(value) for value in values]


def test_deep_terms():
    x = term = total = var("x", 32)
    wanted = 5
    for _ in range(5000):
        term, wanted = (term * term) ^ x, (wanted * wanted ^ 5) % 2**32
        total = x - total
    assert len(subterms([term])) == 10_001 and len(repr(term)) < 2000
    assert evaluate(term, Valuation({x: 5})) == wanted
    assert substitute([term], {x: const(5, 32)}) == [const(wanted, 32)]
    assert pickle.loads(pickle.dumps(term)) is term
    assert offset(total, total + 4) == -4


def test_pickling_rebuilds_terms_that_are_gone():
    def build():
        stored = store(memory("Elsewhere", "big"), var("p", 32), sext(var("q", 8), 16))
        return extract(load(stored, var("r", 32), 32), 3, 5)

    data = pickle.dumps(build())
    assert pickle.loads(data) is build()
