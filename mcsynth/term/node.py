"""The term type and its arithmetic. Equal terms are one object, so `is` compares structure."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Callable, Container, Iterable
from functools import lru_cache
from typing import Any, Literal

from .operators import (
    ADD,
    AND,
    ASHR,
    COMPARISONS,
    CONST,
    EQ,
    LSHR,
    MEMORY,
    MUL,
    NOT,
    OR,
    SHL,
    SUB,
    SYMBOL,
    ULT,
    VAR,
    XOR,
    Op,
)

ByteOrder = Literal["little", "big"]


class Term:
    """A bit-vector, a truth value (width 1) or a memory (width 0).

    `value` is a constant's bits, an extract's lowest bit, and 1 in a big-endian memory.
    `rank` is a hash of the structure that is the same in every run.
    """

    __slots__ = ("__weakref__", "args", "linear", "name", "op", "rank", "value", "width")

    op: Op
    args: tuple[Term, ...]
    width: int
    value: int
    name: str
    rank: int
    linear: tuple[dict[Term, int], int] | tuple[()] | None  # `linear_form`'s memo

    @property
    def is_const(self) -> bool:
        return self.op is CONST

    @property
    def ones(self) -> int:
        return (1 << self.width) - 1

    @property
    def signed(self) -> int:
        """A constant's value in two's complement."""
        return to_signed(self.value, self.width)

    @property
    def byte_order(self) -> ByteOrder:
        return "big" if self.value else "little"

    def __add__(self, other: Term | int) -> Term:
        return binary(ADD, self, other)

    def __sub__(self, other: Term | int) -> Term:
        return binary(SUB, self, other)

    def __rsub__(self, other: int) -> Term:
        return binary(SUB, const(other, self.width), self)

    def __mul__(self, other: Term | int) -> Term:
        return binary(MUL, self, other)

    def __and__(self, other: Term | int) -> Term:
        return binary(AND, self, other)

    def __or__(self, other: Term | int) -> Term:
        return binary(OR, self, other)

    def __xor__(self, other: Term | int) -> Term:
        return binary(XOR, self, other)

    def __lshift__(self, count: Term | int) -> Term:
        return binary(SHL, self, count)

    def __rshift__(self, count: Term | int) -> Term:
        """The logical shift; `ashr` is the signed one."""
        return binary(LSHR, self, count)

    def __neg__(self) -> Term:
        return 0 - self

    def __invert__(self) -> Term:
        if self.op is NOT:
            return self.args[0]
        if self.op is CONST:
            return const(~self.value, self.width)
        return node(NOT, (self,), self.width)

    def __reduce__(self) -> tuple[Any, ...]:
        # Flat, because pickle recurses and terms can be very deep.
        place = {term: index for index, term in enumerate(subterms([self]))}
        rows = [(t.op, [place[arg] for arg in t.args], t.width, t.value, t.name) for t in place]
        return _unflatten, (rows,)

    def __repr__(self) -> str:
        return _sketch(self, depth=6)


_interned: weakref.WeakValueDictionary[tuple[Any, ...], Term] = weakref.WeakValueDictionary()


def node(op: Op, args: tuple[Term, ...], width: int, value: int = 0, name: str = "") -> Term:
    """The term with exactly this structure; no rule is applied."""
    key = (op, args, width, value, name)
    term = _interned.get(key)
    if term is None:
        term = Term()
        term.op, term.args, term.width, term.value, term.name = key
        label = zlib.crc32((op.name + name).encode())
        term.rank = hash((label, width, value, *[arg.rank for arg in args]))
        term.linear = None
        _interned[key] = term  # last, so that Ctrl-C leaves no half-made term behind
    return term


@lru_cache(maxsize=4096)
def const(value: int, width: int) -> Term:
    return node(CONST, (), width, value & ((1 << width) - 1))


def var(name: str, width: int) -> Term:
    return node(VAR, (), width, name=name)


def symbol(name: str, width: int) -> Term:
    return node(SYMBOL, (), width, name=name)


def memory(name: str, byte_order: ByteOrder) -> Term:
    return node(MEMORY, (), 0, int(byte_order == "big"), name)


def binary(op: Op, a: Term, b: Term | int) -> Term:
    if not isinstance(b, Term):
        b = const(b, a.width)
    assert a.width == b.width, f"{op.name} of {a.width} and {b.width} bits"
    width = 1 if op in COMPARISONS else a.width
    if a.op is CONST and b.op is CONST:
        assert op.compute
        return const(int(op.compute(a.ones, a.width, a.value, b.value)), width)
    if op.commutes and (a.op is CONST or (b.op is not CONST and a.rank > b.rank)):
        a, b = b, a
    simpler = _with_constant(op, a, b.value) if b.op is CONST else _with_itself(op, a, b)
    return simpler or node(op, (a, b), width)


def _with_constant(op: Op, a: Term, value: int) -> Term | None:
    if op is SUB:
        return a + -value
    if op.commutes and op is not EQ and a.op is op and a.args[1].op is CONST:
        return binary(op, a.args[0], binary(op, a.args[1], value))
    if op is EQ and a.width == 1:
        return a if value else ~a
    if value == 0:
        if op in (ADD, OR, XOR, SHL, LSHR, ASHR):
            return a
        if op in (AND, MUL):
            return const(0, a.width)
        if op is ULT:
            return FALSE
    if (op is MUL and value == 1) or (op is AND and value == a.ones):
        return a
    if op is OR and value == a.ones:
        return const(value, a.width)
    if op is XOR and value == a.ones:
        return ~a
    if op in (SHL, LSHR) and value >= a.width:
        return const(0, a.width)
    return None


def _with_itself(op: Op, a: Term, b: Term) -> Term | None:
    if a is not b:
        return None
    if op in (AND, OR):
        return a
    if op in (SUB, XOR):
        return const(0, a.width)
    return const(op is EQ, 1) if op in COMPARISONS else None


def to_signed(value: int, width: int) -> int:
    return value - (value >> (width - 1) << width)


class TermsWhere:
    """The set of all terms that pass a test, so that `subterms` can stop at them."""

    def __init__(self, test: Callable[[Any], bool]) -> None:
        self._test = test

    def __contains__(self, term: object) -> bool:
        return self._test(term)


def subterms(roots: Iterable[Term], known: Container[Term] = ()) -> list[Term]:
    """Every term under `roots` once, arguments first, without entering `known` ones."""
    order: dict[Term, None] = {}
    stack: list[Any] = list(roots)[::-1]
    while stack:
        term = stack.pop()
        if term is None:  # the arguments of the term below are done
            order[stack.pop()] = None
        elif term in order or term in known:
            pass
        elif term.args:
            stack += term, None, *term.args[::-1]
        else:
            order[term] = None
    return list(order)


def leaves(roots: Iterable[Term]) -> list[Term]:
    """The variables, symbols, undefined values and memories under `roots`."""
    return [term for term in subterms(roots) if term.name]


def _unflatten(rows: list[tuple[Op, list[int], int, int, str]]) -> Term:
    terms: list[Term] = []
    for op, args, width, value, name in rows:
        terms.append(node(op, tuple(terms[index] for index in args), width, value, name))
    return terms[-1]


def _sketch(term: Term, depth: int) -> str:
    if not term.args:
        return term.name or hex(term.value)
    if depth == 0:
        return "…"
    arguments = " ".join(_sketch(arg, depth - 1) for arg in term.args)
    return f"({term.op.name}:{term.width}{f'@{term.value}' if term.value else ''} {arguments})"


TRUE, FALSE = const(1, 1), const(0, 1)
