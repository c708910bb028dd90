"""What a rule may say of constants: expressions for new ones, and conditions on old ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from ...machine import ImmediateKind
from ...term import TRUE, Term, ashr, const, eq, resize, sext, slt, trailing_zeros, ult

_LONGEST_STEP = 64  # constants that are further apart are not guessed to move together


@dataclass(frozen=True, slots=True)
class Expression:
    """A term, and how to write it: `pattern` has a `{}` for each of the `parts`."""

    term: Term
    pattern: str = ""  # none for a variable
    parts: tuple[Expression, ...] = ()

    def text(self, names: Mapping[Term, str]) -> str:
        if not self.pattern:
            return names[self.term]
        is_call = self.pattern.endswith("({})") or self.pattern == "{}"
        texts = (part.text(names) if is_call else part.operand_text(names) for part in self.parts)
        return self.pattern.format(*texts)

    def operand_text(self, names: Mapping[Term, str]) -> str:
        if self.pattern == "{}":
            return self.parts[0].operand_text(names)
        return f"({self.text(names)})" if " " in self.pattern else self.text(names)

    def resized(self, width: int, signed: bool = True) -> Expression:
        if width == self.term.width:
            return self
        widen = sext if signed and width > self.term.width else resize
        return Expression(widen(self.term, width), "{}", (self,))


def number(constant: Term) -> Expression:
    value = constant.signed
    return Expression(constant, str(value) if abs(value) < 256 else hex(constant.value))


# Packs name operations and conditions by their places in these tables, so a change to any of them
# needs a new version of that format. All parts of one expression have the same width.
_UNARY: dict[str, Callable[..., Term]] = {
    "-{}": Term.__neg__,
    "~{}": Term.__invert__,
    "trailing_zeros({})": trailing_zeros,
}
_BINARY: dict[str, Callable[..., Term]] = {
    "{} + {}": Term.__add__,
    "{} - {}": Term.__sub__,
    "{} & {}": Term.__and__,
    "{} | {}": Term.__or__,
    "{} ^ {}": Term.__xor__,
    "{} * {}": Term.__mul__,
    "{} << {}": Term.__lshift__,
    "{} >>u {}": Term.__rshift__,
    "{} >>s {}": ashr,
}
OPERATIONS = _UNARY | _BINARY
CONDITIONS: dict[str, Callable[..., Term]] = {
    "{} == {}": eq,
    "{} != {}": lambda x, y: ~eq(x, y),
    "{} <u {}": ult,
    "{} <s {}": slt,
    "{} <=u {}": lambda x, y: ~ult(y, x),
    "{} <=s {}": lambda x, y: ~slt(y, x),
    "{} >=u {}": lambda x, y: ~ult(x, y),
    "{} >=s {}": lambda x, y: ~slt(x, y),
    "0 <= {} < {}": ult,
    "{} fits {} signed bits": lambda x, n: ult(x + (_one(x) << n - 1), _one(x) << n),
    "{} is odd": lambda x: eq(x & 1, 1),
    "{} is even": lambda x: eq(x & 1, 0),
    "{} is a multiple of {}": lambda x, power: eq(x & power - 1, 0),
    "{} is a power of two": lambda x: eq(x & x - 1, 0) & ~eq(x, 0),
    "|{} - {}| >= {}": lambda x, y, n: ~ult(x - y + (n - 1), n * 2 - 1),
}


def _one(like: Term) -> Term:
    return const(1, like.width)


def built(pattern: str, *parts: Expression | int) -> Expression:
    """Return an operation or a condition on `parts`, of which some may be plain numbers."""
    width = next(part.term.width for part in parts if isinstance(part, Expression))
    whole = tuple(number(const(x, width)) if isinstance(x, int) else x for x in parts)
    function = OPERATIONS.get(pattern) or CONDITIONS[pattern]
    return Expression(function(*(part.term for part in whole)), pattern, whole)


def _unary(a: Expression) -> Iterator[Expression]:
    yield from (built("-{}", a), built("~{}", a), built("{} + {}", a, 1), built("{} - {}", a, 1))
    yield from (built("{} << {}", 1, a), built("{} << {}", -1, a), built("{} >>u {}", -1, a))
    yield built("trailing_zeros({})", a)
    yield from (built("{} - {}", width, a) for width in (32, 64, 16, 8))


def _binary(lefts: Sequence[Expression], rights: Sequence[Expression]) -> Iterator[Expression]:
    for left, right, (pattern, apply) in product(lefts, rights, _BINARY.items()):
        for a, b in (left, right), (right, left):
            yield Expression(apply(a.term, b.term), pattern, (a, b))


def expressions(main: Expression, others: Sequence[Expression], step: int) -> Iterator[Expression]:
    """Yield expressions in `main` and the `others`, which have its width, simplest first."""
    pairs, changed = list(_binary(others, [main])), list(_unary(main))
    yield from (main, *pairs, *changed)
    if 0 < abs(step) <= _LONGEST_STEP:
        yield built("{} - {}" if step < 0 else "{} + {}", main, abs(step))
    for factor in (2, 3, 4, 5, 8, 9):
        yield (scaled := built("{} * {}", main, factor))
        yield from (built("{} + {}", scaled, other) for other in others)
    yield built("{} >>u {}", main, 8)  # for the second byte of a register
    for inner in (*changed, *pairs):
        yield from _unary(inner)
    yield from _binary(changed, others)
    yield from _binary([main], [each for other in others for each in _unary(other)])
    if len(others) == 2:
        yield from _binary(pairs, others)


def fits(kind: ImmediateKind, value: Expression | Term) -> Expression:
    value = value if isinstance(value, Expression) else Expression(value)
    if kind.bits >= kind.width:
        return Expression(TRUE)
    if kind.signed:
        return built("{} fits {} signed bits", value, kind.bits)
    return built("0 <= {} < {}", value, 1 << kind.bits)


def conditions(constants: Sequence[Expression]) -> list[Expression]:
    """Return conditions on one or two of the constants, the weakest first."""
    found = [pair for a in constants for pair in enumerate(_of_one(a))]
    for a, b in product(constants, repeat=2):
        if a is not b:
            narrow = min(a.term.width, b.term.width) == 8 < max(a.term.width, b.term.width)
            width = max(a.term.width, b.term.width)
            found += enumerate(_of_two(*(x.resized(width, signed=not narrow) for x in (a, b))))
    return [condition for _, condition in sorted(found, key=lambda pair: pair[0])]


def _of_one(x: Expression) -> list[Expression]:
    least = 1 << x.term.width - 1
    limits = [n for n in (1 << 31, 1 << 16, 1 << 15, 256, 128, 64, 32, 16, 8) if n < least]
    return [
        *(built("{} != {}", x, n) for n in (0, 1, -1, least, least - 1)),
        built("{} >=s {}", x, 0),
        built("{} <s {}", x, 0),
        built("{} is odd", x),
        built("{} is even", x),
        *(built("{} >=u {}", x, limit) for limit in limits[::-1]),
        *(built("{} <u {}", x, limit) for limit in limits),
        *(built("{} >=u {}", x, -limit) for limit in (1 << 16, 256) if limit < least),
        *(built("{} is a multiple of {}", x, n) for n in (4, 256, 1 << 16) if n < least),
        built("{} is a power of two", x),
        built("{} is a power of two", built("{} + {}", x, 1)),
    ]


def _of_two(x: Expression, y: Expression) -> list[Expression]:
    return [
        built("{} != {}", x, y),
        *(built("|{} - {}| >= {}", x, y, n) for n in (2, 4, 8)),
        built("{} <=u {}", x, y),
        built("{} <=s {}", x, y),
        *(built("{} <u {}", built("{} + {}", x, y), limit) for limit in (64, 32, 16, 8)),
        built("{} == {}", built("{} & {}", x, y), 0),
        built("{} == {}", built("{} & {}", x, built("~{}", y)), 0),
        built("{} == {}", built("{} | {}", x, y), -1),
        built("{} == {}", built("{} >>u {}", x, y), 0),
        built("{} == {}", x, y),
    ]
