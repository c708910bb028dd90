import random

import pytest

from mcsynth.term import (
    Samples,
    Valuation,
    binary,
    concat,
    const,
    eq,
    extract,
    ite,
    load,
    memory,
    operators,
    sext,
    subterms,
    ult,
    var,
    zext,
)
from mcsynth.term.words import Words

NAMES = "AND OR XOR ADD SUB MUL UDIV UREM SDIV SREM SHL LSHR ASHR EQ ULT SLT"
BINARY = [getattr(operators, name) for name in NAMES.split()]


def samples_of(a, b):
    chance, width = random.Random(a.width), a.width
    edges = [0, 1, width - 1, width, a.ones, a.ones >> 1, 1 << width - 1]
    edges += [chance.getrandbits(chance.randint(1, width)) for _ in range(3)]
    edges += [chance.getrandbits(width) for _ in range(2)]
    return Samples([Valuation({a: x & a.ones, b: y & a.ones}) for x in edges for y in edges])


def every_operator(a, b):
    width = a.width
    yield from (binary(op, a, b) for op in BINARY)
    yield from (binary(op, a, width // 2) for op in BINARY if "div" not in op.name)
    yield from (~a, concat(a, b), sext(a, width + 37), ite(ult(a, b), a, b))
    yield ite(extract(a, 0, 1) ^ eq(a, b), a, b)
    yield extract(a, width // 3, width - width // 2)
    if width <= 32:
        yield from (binary(op, zext(a, 64), zext(b, 64)) for op in BINARY)


def joined(samples, limbs):
    return samples[concat(*reversed(limbs))].tolist()


@pytest.mark.parametrize(("word", "width"), [(32, 1), (32, 8), (32, 32), (32, 33), (64, 128)])
def test_limbs_have_the_value_of_the_term(word, width):
    a, b = var("a", width), var("b", width)
    samples, words = samples_of(a, b), Words(word)
    for term in every_operator(a, b):
        assert joined(samples, words[term]) == samples[term].tolist(), term


def test_three_limbs_and_only_word_operations():
    a, b = var("a", 20), var("b", 20)
    samples = samples_of(a, b)
    for term in every_operator(a, b):
        limbs = Words(8)[term]
        assert joined(samples, limbs) == samples[term].tolist(), term
        arithmetic = (t for t in subterms(limbs) if t.op in BINARY and t.op is not operators.MUL)
        assert all(t.args[0].width == 8 for t in arithmetic), term


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("width", [8, 32, 48, 64])
def test_loads_are_split_by_byte_order(order, width):
    term = load(memory("Mem", order), var("p", 32), width) + const(1, width)
    samples = Samples([Valuation(seed=seed) for seed in range(4)])
    limbs = Words(32)[term]
    assert joined(samples, limbs) == samples[term].tolist()
    assert all(t.width <= 32 for t in subterms(limbs) if t.op is operators.LOAD)
