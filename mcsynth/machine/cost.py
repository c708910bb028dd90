"""What makes one program cheaper than another."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..errors import InputError
from .instruction import Instruction, Program
from .isa import Isa

# The chosen cost first, then those that break ties.
Price = tuple[float, ...]


@dataclass(frozen=True)
class Cost:
    """`name` is length, size, speed, or custom for a user's `function`."""

    isa: Isa
    name: str = "length"
    function: Callable[[Program], float] | None = None

    @staticmethod
    def of(isa: Isa, cost: str | Callable[[Program], float]) -> "Cost":
        return Cost(isa, cost) if isinstance(cost, str) else Cost(isa, "custom", cost)

    def __call__(self, program: Program) -> float:
        if self.function:
            return self.function(program)
        return self.size(program) if self.name == "size" else len(program)

    def size(self, program: Program) -> int:
        return len(self.isa.codec.encode(program).data)

    def weight(self, instruction: Instruction) -> float:
        """About what one instruction adds to the price, with the ties as small change."""
        try:
            primary, length, size = self.price((instruction,))
        except InputError:
            return math.inf
        return primary + length / 64 + size / 1024

    def weight_to_beat(self, program: Program) -> float:
        """Programs that weigh this much are unlikely to be cheaper than `program`."""
        slack = 1 if self.name in ("length", "size") else 1.5
        return sum(map(self.weight, program)) * slack

    def price(self, program: Program) -> Price:
        return self(program), len(program), self.size(program)
