"""Assemblers' expressions, as sums of names and a number."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass

from ...errors import InputError

_TOKEN = re.compile(r"""\s*("[^"]+"|'[^']'|[\w.$?@]+|<<|>>|\S)""")
# With fewer digits, 10b may be the label 10.
_NUMBER = re.compile(
    r"0x(?P<x>\w+)|(?P<h>\w+)h|0b(?P<b>[01_]+)|(?P<y>[01_]{3,})b|0o(?P<o>\d+)|(?P<d>[\d_]+)", re.I
)
_RADIX = {"x": 16, "h": 16, "b": 2, "y": 2, "o": 8, "d": 10}
_BIT_OPERATORS = {
    "<<": operator.lshift,
    ">>": operator.rshift,
    "|": operator.or_,
    "&": operator.and_,
}
_MOST_TOKENS = 200


@dataclass(frozen=True, slots=True)
class Sum:
    """`number` plus each name times its factor, the names in the order written."""

    number: int = 0
    names: tuple[tuple[str, int], ...] = ()

    def __add__(self, other: Sum) -> Sum:
        return Sum(self.number + other.number, self.names + other.names)

    def times(self, factor: int) -> Sum:
        return Sum(self.number * factor, tuple((name, k * factor) for name, k in self.names))


def read_sum(text: str, leading_zero_radix: int | None = 8) -> Sum:
    """Parse an expression, in which square brackets add. With no radix, 010 is refused."""
    tokens = _TOKEN.findall(text)
    if len(tokens) > _MOST_TOKENS:
        raise InputError(f"an operand has more than {_MOST_TOKENS} parts")
    reader = _ExpressionParser(text.strip(), tokens[::-1], leading_zero_radix)
    total = reader.group()
    if reader.tokens:
        raise reader.error(f"unexpected {reader.tokens[-1]!r}")
    return total


@dataclass(slots=True)
class _ExpressionParser:
    text: str
    tokens: list[str]  # the next one last
    leading_zero_radix: int | None

    def error(self, cause: str) -> InputError:
        return InputError(f"{cause} in {self.text!r}")

    def next_is(self, *choices: str) -> bool:
        return bool(self.tokens) and self.tokens[-1] in choices

    def group(self) -> Sum:
        """Assemblers rank the bit operators differently, so they mix only through parentheses."""
        total = self.atom()
        if self.next_is(*_BIT_OPERATORS):
            sign = self.tokens[-1]
            while self.next_is(sign):
                self.tokens.pop()
                left, right = self.plain(total), self.plain(self.atom())
                if sign in ("<<", ">>") and not (0 <= right < 64 and (sign == "<<" or left >= 0)):
                    raise self.error("assemblers disagree on the shift")
                total = Sum(_BIT_OPERATORS[sign](left, right))
            return total
        total = self.product(total)
        while self.next_is("+", "-", "["):
            total += self.product(self.atom())
        return total

    def product(self, total: Sum) -> Sum:
        while self.next_is("*"):
            self.tokens.pop()
            factor = self.atom()
            total = factor.times(self.plain(total)) if factor.names else total.times(factor.number)
        return total

    def plain(self, value: Sum) -> int:
        if value.names:
            raise self.error(f"{value.names[0][0]} stands where only a number can")
        return value.number

    def atom(self) -> Sum:
        if not self.tokens:
            raise self.error("something is missing")
        token = self.tokens.pop()
        if token in ("+", "-"):
            return self.atom().times(1 if token == "+" else -1)
        if token == "~":
            return Sum(~self.plain(self.atom()))
        if closer := {"(": ")", "[": "]"}.get(token):
            inner = self.group()
            if not self.next_is(closer):
                raise self.error(f"{closer!r} is missing")
            self.tokens.pop()
            return inner
        if token.removeprefix("$")[:1].isdigit():
            return Sum(self.number(token))
        if len(token) == 3 and token[0] == "'" and token.isascii():
            return Sum(ord(token[1]))
        if token[0].isalpha() or (token[0] in '_.?@"$' and len(token) > 1):
            return Sum(0, ((token, 1),))
        raise self.error(f"unexpected {token!r}")

    def number(self, token: str) -> int:
        parts = _NUMBER.fullmatch(token)
        if not parts or not parts.lastgroup:
            raise self.error(f"{token!r} is not a number")
        radix = _RADIX[parts.lastgroup]
        if radix == 10 and token[0] == "0" and token.lstrip("0") not in ("", *"1234567"):
            if not self.leading_zero_radix:
                raise self.error(f"{token} may be octal, decimal or hex; write it with 0x")
            radix = self.leading_zero_radix
        try:
            return int(parts[parts.lastgroup], radix)
        except ValueError:
            raise self.error(f"{token!r} is not a number") from None


def write_number(number: int) -> str:
    return str(number) if -10 < number < 10 else hex(number)
