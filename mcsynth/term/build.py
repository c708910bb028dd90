"""Building terms.

The rules here only fold constants and undo packing. They keep the shape that a formula was
written in, because its subterms guide the search; proofs apply stronger rules of their own.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce

from .functions import UnknownFunction
from .linear import offset
from .node import FALSE, TRUE, Term, binary, const, node, subterms
from .operators import (
    ASHR,
    CONCAT,
    CONST,
    EQ,
    EXTRACT,
    ITE,
    LOAD,
    NOT,
    SEXT,
    SLT,
    STORE,
    ULT,
    Op,
)


def eq(a: Term, b: Term | int) -> Term:
    return binary(EQ, a, b)


def ult(a: Term, b: Term | int) -> Term:
    return binary(ULT, a, b)


def slt(a: Term, b: Term | int) -> Term:
    return binary(SLT, a, b)


def ashr(a: Term, count: Term | int) -> Term:
    return binary(ASHR, a, count)


def all_of(conditions: Iterable[Term]) -> Term:
    return reduce(Term.__and__, conditions, TRUE)


def any_of(conditions: Iterable[Term]) -> Term:
    return reduce(Term.__or__, conditions, FALSE)


def ite(condition: Term, a: Term, b: Term) -> Term:
    assert condition.width == 1 and a.width == b.width
    if condition.op is CONST:
        return a if condition.value else b
    if a is b:
        return a
    if condition.op is NOT:
        return ite(condition.args[0], b, a)
    if a.width == 1 and a.op is CONST:
        return condition | b if a.value else ~condition & b
    if a.width == 1 and b.op is CONST:
        return ~condition | a if b.value else condition & a
    return node(ITE, (condition, a, b), a.width, 0 if a.width else a.value)


def extract(term: Term, low: int, width: int) -> Term:
    """`width` bits of `term`, from bit `low` up."""
    assert low >= 0 and width > 0 and low + width <= term.width
    while width < term.width:
        if term.op is CONST:
            return const(term.value >> low, width)
        if term.op is EXTRACT:
            term, low = term.args[0], low + term.value
        elif term.op in (CONCAT, SEXT) and low + width <= term.args[-1].width:
            term = term.args[-1]
        elif term.op is SEXT and low == 0:
            return sext(term.args[0], width)
        elif term.op is CONCAT and low >= term.args[1].width:
            term, low = term.args[0], low - term.args[1].width
        elif term.op is CONCAT and CONCAT not in (term.args[0].op, term.args[1].op):
            upper, lower = term.args
            below = lower.width - low
            return concat(extract(upper, 0, width - below), extract(lower, low, below))
        else:
            return node(EXTRACT, (term,), width, low)
    return term


def concat(*parts: Term) -> Term:
    """The parts side by side, the most significant first."""
    return reduce(lambda low, high: _join(high, low), reversed(parts))


def _join(high: Term, low: Term) -> Term:
    width = high.width + low.width
    if high.op is CONST and low.op is CONST:
        return const(high.value << low.width | low.value, width)
    if high.op is EXTRACT and low.op is EXTRACT:
        whole = low.args[0]
        if high.args[0] is whole and high.value == low.value + low.width:
            return extract(whole, low.value, width)
    if high.op is CONST and low.op is CONCAT and low.args[0].op is CONST:
        return _join(_join(high, low.args[0]), low.args[1])
    return node(CONCAT, (high, low), width)


def zext(term: Term, width: int) -> Term:
    return term if width == term.width else _join(const(0, width - term.width), term)


def sext(term: Term, width: int) -> Term:
    assert width >= term.width
    if width == term.width:
        return term
    if term.op is CONST:
        return const(term.signed, width)
    return node(SEXT, term.args if term.op is SEXT else (term,), width)


def load(memory: Term, address: Term, width: int) -> Term:
    """`width` bits at `address`, in the memory's byte order."""
    size = width // 8
    while memory.op is STORE:
        earlier, stored_at, stored = memory.args
        distance, stored_size = offset(address, stored_at), stored.width // 8
        if distance is not None and 0 <= distance <= stored_size - size:
            skipped = distance if memory.byte_order == "little" else stored_size - size - distance
            return extract(stored, 8 * skipped, width)
        if distance is None or -size < distance < stored_size:
            break
        memory = earlier
    return node(LOAD, (memory, address), width)


def store(memory: Term, address: Term, value: Term) -> Term:
    assert value.width % 8 == 0
    return node(STORE, (memory, address, value), 0, memory.value)


def rebuild(term: Term, args: Iterable[Term]) -> Term:
    """`term`'s operator on other arguments."""
    new = tuple(args)
    if new == term.args:
        return term
    op = term.op
    if op is NOT:
        return ~new[0]
    if op is EXTRACT:
        return extract(new[0], term.value, term.width)
    if op is SEXT:
        return sext(new[0], term.width)
    if op is LOAD:
        return load(new[0], new[1], term.width)
    builder = op if isinstance(op, UnknownFunction) else _BUILDERS.get(op)
    return builder(*new) if builder else binary(op, *new)


_BUILDERS: dict[Op, Callable[..., Term]] = {ITE: ite, CONCAT: concat, STORE: store}


def substitute(roots: Iterable[Term], replacements: Mapping[Term, Term]) -> list[Term]:
    """`roots` with the given subterms replaced, all at once."""
    roots, new = list(roots), dict(replacements)
    for term in subterms(roots, known=replacements):
        new[term] = rebuild(term, [new[arg] for arg in term.args])
    return [new[root] for root in roots]
