"""What makes one program cheaper than another."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, total_ordering
from typing import TYPE_CHECKING, SupportsFloat, cast

from ..errors import InputError, choices
from ..term import Term, const
from .core import Core
from .instruction import Address, Instruction, Operand, Program
from .isa import Isa
from .operands import encoded_size
from .pools import pool_size

if TYPE_CHECKING:
    from .timing import SpeedModel

# The chosen cost first, then those that break ties.
Price = tuple[float, ...]

COSTS = ("length", "size", "speed")


@dataclass(frozen=True)
class Cost:
    """`name` is length, size, speed, or custom for a user's `function`. `cpu` is for speed."""

    isa: Isa
    name: str = "length"
    function: Callable[[Program], float] | None = None
    cpu: str | None = None

    def __post_init__(self) -> None:
        if not self.function and self.name not in COSTS:
            hint = choices(self.name, COSTS)
            raise InputError(f"unknown cost {self.name!r}{hint}")
        if self.cpu is not None:
            self.speed(())  # reports an unknown core now, not at the first tie

    @staticmethod
    def of(isa: Isa, cost: str | Callable[[Program], float], cpu: str | None = None) -> Cost:
        return Cost(isa, cost, cpu=cpu) if isinstance(cost, str) else Cost(isa, "custom", cost, cpu)

    def __call__(self, program: Program) -> float:
        if self.function:
            return self.function(program)
        if self.name == "speed":
            return self.speed(program)
        return self.size(program) + pool_size(program) if self.name == "size" else len(program)

    def size(self, program: Program) -> int:
        return encoded_size(self.isa, program)

    def speed(self, program: Program) -> float:
        return self._model().cycles(program)

    def per_iteration(self, body: Program) -> float:
        """Return the cycles of a loop's body in its steady state, with what it carries."""
        return self._model().steady_cycles(body, carries=True)

    def least(self, instructions: int, computes: bool = False) -> float:
        """Return a lower bound on the cost of programs with at least that many instructions.

        `computes` says that it must do more than copy registers and set them to constants.
        """
        if self.function:
            return -math.inf
        if self.name == "speed":
            return self._model().least(instructions, computes)
        return instructions * (self.isa.shortest_instruction if self.name == "size" else 1)

    def price(self, program: Program) -> Price:
        price = self(program), len(program), self.size(program)
        return price if self.name == "speed" else (*price, cast(float, _Cycles(self, program)))

    def rank(self, program: Program) -> Price:
        """The price to sort by, which is infinite for a program that has no encoding."""
        try:
            return self.price(program)
        except InputError:
            return (math.inf,)

    def weight(self, instruction: Instruction) -> float:
        """Estimate what one instruction adds to the price. The tie-breakers add a little."""
        if self.function:
            return _weight.__wrapped__(self, instruction)
        like = Instruction(instruction.form, tuple(map(_like, instruction.operands)))
        weight = _weight(self, like)  # a standard number may be one that the form cannot hold
        return weight if weight < math.inf else _weight(self, instruction)

    def weight_to_beat(self, program: Program) -> float:
        """Programs that weigh this much are unlikely to be cheaper than `program`."""
        slack = 1 if self.name in ("length", "size") else 1.5
        return sum(map(self.weight, program)) * slack

    @property
    def core(self) -> Core:
        return self._model().core

    def _model(self) -> SpeedModel:
        from .timing import speed_model

        return speed_model(self.isa, self.cpu)


@lru_cache(maxsize=1 << 16)
def _weight(cost: Cost, instruction: Instruction) -> float:
    price = cost.rank((instruction,))
    return price[0] + price[1] / 64 + price[2] / 1024 if price[0] < math.inf else math.inf


def _like(operand: Operand) -> Operand:
    """Return an operand with a standard number of the same size, so that few need weighing."""
    if isinstance(operand, Address):
        near = _rounded(operand.displacement)
        return replace(operand, displacement=near, segment=None)
    return _rounded(operand) if isinstance(operand, Term) else operand


@lru_cache(maxsize=1 << 12)
def _rounded(term: Term) -> Term:
    sign = -(term.signed < 0)
    bits = (term.signed ^ sign).bit_length()
    if not term.is_const or not 2 < bits < 32:
        return term
    return const((4 if bits < 8 else 0x80 if bits < 16 else 0x8000) ^ sign, term.width)


@total_ordering
class _Cycles:
    """A program's speed, worked out only if a comparison of prices gets that far."""

    def __init__(self, cost: Cost, program: Program) -> None:
        self._cost, self._program = cost, program

    @cached_property
    def _value(self) -> float:
        return self._cost.speed(self._program)

    def __float__(self) -> float:
        return float(self._value)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _Cycles) and self._program == other._program:
            return True
        return isinstance(other, SupportsFloat) and self._value == float(other)

    def __lt__(self, other: SupportsFloat) -> bool:
        return self != other and self._value < float(other)

    def __hash__(self) -> int:
        return hash(self._value)

    def __reduce__(self) -> tuple[type[float], tuple[float]]:
        return float, (self._value,)

    def __repr__(self) -> str:
        return repr(self._value)
