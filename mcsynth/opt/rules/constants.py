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
        widen = sext if signed and width > self.term.width else resize
        return Expression(widen(self.term, width), "{}", (self,))


def number(constant: Term) -> Expression:
    value = constant.signed
    return Expression(constant, str(value) if abs(value) < 256 else hex(constant.value))


_BINARY: dict[str, Callable[[Term, Term], Term]] = {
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


def _unary(a: Expression) -> Iterator[Expression]:
    x, one = a.term, const(1, a.term.width)
    terms = {
        "-{}": -x,
        "~{}": ~x,
        "{} + 1": x + 1,
        "{} - 1": x - 1,
        "1 << {}": one << x,
        "-1 << {}": -one << x,
        "-1 >>u {}": -one >> x,
        "trailing_zeros({})": trailing_zeros(x),
        **{f"{width} - {{}}": width - x for width in (32, 64, 16, 8)},
    }
    return (Expression(term, pattern, (a,)) for pattern, term in terms.items())


def _binary(lefts: Sequence[Expression], rights: Sequence[Expression]) -> Iterator[Expression]:
    for left, right, (pattern, apply) in product(lefts, rights, _BINARY.items()):
        for a, b in (left, right), (right, left):
            yield Expression(apply(a.term, b.term), pattern, (a, b))


def expressions(main: Expression, others: Sequence[Expression], step: int) -> Iterator[Expression]:
    """Yield expressions in `main` and the `others`, which have its width, simplest first."""
    pairs, changed = list(_binary(others, [main])), list(_unary(main))
    yield from (main, *pairs, *changed)
    if 0 < abs(step) <= _LONGEST_STEP:
        yield Expression(main.term + step, f"{{}} {'-' if step < 0 else '+'} {abs(step)}", (main,))
    for factor in (2, 3, 4, 5, 8, 9):
        yield (scaled := Expression(main.term * factor, f"{{}} * {factor}", (main,)))
        for other in others:
            yield Expression(scaled.term + other.term, "{} + {}", (scaled, other))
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
    limit = 1 << kind.bits
    if kind.signed:
        pattern = f"{{}} fits {kind.bits} signed bits"
        return Expression(ult(value.term + limit // 2, limit), pattern, (value,))
    return Expression(ult(value.term, limit), f"0 <= {{}} < {limit}", (value,))


def conditions(constants: Sequence[Expression]) -> list[Expression]:
    """Return conditions on one or two of the constants, the weakest first."""
    found = []
    for a in constants:
        terms = enumerate(_of_one(a.term).items())
        found += [(rank, Expression(term, pattern, (a,))) for rank, (pattern, term) in terms]
    for a, b in product(constants, repeat=2):
        if a is not b:
            narrow = min(a.term.width, b.term.width) == 8 < max(a.term.width, b.term.width)
            width = max(a.term.width, b.term.width)
            pair = (each.resized(width, signed=not narrow).term for each in (a, b))
            terms = enumerate(_of_two(*pair).items())
            found += [(rank, Expression(term, pattern, (a, b))) for rank, (pattern, term) in terms]
    return [condition for _, condition in sorted(found, key=lambda pair: pair[0])]


def _of_one(x: Term) -> dict[str, Term]:
    least = 1 << x.width - 1
    limits = [limit for limit in (1 << 16, 1 << 15, 256, 128, 64, 32, 16, 8) if limit < least]
    return {
        **{f"{{}} != {number(const(n, x.width)).pattern}": ~eq(x, n) for n in (0, 1, -1)},
        **{f"{{}} != {n:#x}": ~eq(x, n) for n in (least, least - 1)},
        "{} >=s 0": ~slt(x, 0),
        "{} <s 0": slt(x, 0),
        "{} is odd": eq(x & 1, 1),
        "{} is even": eq(x & 1, 0),
        **{f"{{}} >=u {limit}": ~ult(x, limit) for limit in limits[::-1]},
        **{f"{{}} <u {limit}": ult(x, limit) for limit in limits},
        **{f"{{}} is a multiple of {n}": eq(x & n - 1, 0) for n in (4, 256, 1 << 16) if n < least},
        "{} is a power of two": eq(x & x - 1, 0) & ~eq(x, 0),
        "{} + 1 is a power of two": eq(x & x + 1, 0) & ~eq(x, -1),
    }


def _of_two(x: Term, y: Term) -> dict[str, Term]:
    return {
        "{} != {}": ~eq(x, y),
        **{f"|{{}} - {{}}| >= {n}": ~ult(x - y + (n - 1), 2 * n - 1) for n in (2, 4, 8)},
        "{} <=u {}": ~ult(y, x),
        "{} <=s {}": ~slt(y, x),
        **{f"{{}} + {{}} <u {limit}": ult(x + y, limit) for limit in (64, 32, 16, 8)},
        "({} & {}) == 0": eq(x & y, 0),
        "({} & ~{}) == 0": eq(x & ~y, 0),
        "({} | {}) == -1": eq(x | y, -1),
        "({} >>u {}) == 0": eq(x >> y, 0),
        "{} == {}": eq(x, y),
    }
