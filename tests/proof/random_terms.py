"""Random terms, dense in the shapes that proofs have rules for."""

from random import Random

from mcsynth.term import (
    ByteOrder,
    Term,
    binary,
    concat,
    const,
    eq,
    extract,
    ite,
    load,
    memory,
    resize,
    sext,
    store,
    var,
)
from mcsynth.term import operators as ops

COMMON = (ops.ADD, ops.SUB, ops.AND, ops.OR, ops.XOR)
RARE = (ops.MUL, ops.SHL, ops.LSHR, ops.ASHR, ops.UDIV, ops.UREM, ops.SDIV, ops.SREM)


def register_terms(seed: int, count: int, width: int = 4) -> list[Term]:
    """Each is built from earlier ones. The inputs are x and y, of `width` bits."""
    random = Random(seed)
    terms = [var("x", width), var("y", width)]

    def pick(wanted: int) -> Term:
        if random.random() < 0.2:
            return const(random.choice((0, 1, 2, 3, -1, random.getrandbits(wanted))), wanted)
        term = random.choice(random.choice((terms, terms[:2], terms[-3:])))
        extend = sext if term.width < wanted and random.random() < 0.5 else resize
        return extend(term, wanted)

    while len(terms) < count:
        size = random.choice((width, width, width, 2 * width, width // 2, 1))
        a, b, low = pick(size), pick(size), random.randrange(size)
        choices = [
            *(binary(random.choice(COMMON), a, b) for _ in range(5)),
            *(binary(random.choice(RARE), a, b) for _ in range(3)),
            binary(random.choice(ops.COMPARISONS), a, b),
            ite(pick(1), a, b),
            extract(a, low, random.randint(1, size - low)),
            concat(a, b),
            ~a,
        ]
        terms += [term for term in [random.choice(choices)] if term.args]
    return terms


def memory_terms(seed: int, count: int, byte_order: ByteOrder) -> list[Term]:
    """Loads, and comparisons of memories, through the 4-bit pointers x and y."""
    random = Random(seed)
    pointers = var("x", 4), var("y", 4)
    memories, values, found = [memory("Mem", byte_order)], [var("z", 16), const(0x1234, 16)], []
    while len(found) < count:
        address = random.choice((pointers[0], *pointers)) + random.randint(-1, 2)
        before, width = random.choice(memories[-3:]), random.choice((8, 16))
        value = resize(random.choice(values), width)
        memories.append(store(before, address + random.choice((0, 0, 1)), value))
        if random.random() < 0.1:
            memories.append(ite(eq(*pointers), before, memories[-1]))
        values.append(load(random.choice(memories[-4:]), address, width))
        found += values[-1], eq(memories[-1], random.choice(memories[-5:]))
    return found
