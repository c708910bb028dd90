"""Unknown functions: operators of which a proof knows only that equal arguments give equal results.

Floating-point operations are such functions. What is proved with them holds under any rounding
mode, and for any choice among NaNs.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from random import Random
from typing import Any

from .node import Term, node
from .operators import Op

# Every unknown function that a target has made, by the name that specs use.
FUNCTIONS: dict[str, UnknownFunction] = {}


class UnknownFunction(Op):
    """An operator from arguments of the given `widths` to a result of `width` bits.

    `exact` gives the processor's result in its default mode, so that a counterexample is a true
    one. Without it, evaluation gives noise that depends on the arguments alone.
    """

    widths: tuple[int, ...]
    width: int
    exact: Callable[..., int] | None

    def __init__(
        self, name: str, widths: tuple[int, ...], width: int, exact: Callable[..., int] | None
    ) -> None:
        super().__init__(name)
        vars(self).update(widths=widths, width=width, exact=exact)
        FUNCTIONS[name] = self

    def __call__(self, *args: Term) -> Term:
        assert tuple(arg.width for arg in args) == self.widths
        return node(self, args, self.width)

    def value(self, *args: int) -> int:
        if self.exact:
            return self.exact(*args) & (1 << self.width) - 1
        return Random(zlib.crc32(repr((self.name, args)).encode())).getrandbits(self.width)

    def __reduce__(self) -> Any:
        return _restored, (self.name, self.widths, self.width, self.exact)


def _restored(
    name: str, widths: tuple[int, ...], width: int, exact: Callable[..., int] | None
) -> UnknownFunction:
    return FUNCTIONS.get(name) or UnknownFunction(name, widths, width, exact)
