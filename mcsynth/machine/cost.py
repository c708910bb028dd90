"""What makes one program cheaper than another."""

from collections.abc import Callable
from dataclasses import dataclass

from .instruction import Program
from .isa import Isa

# The chosen cost first, then those that break ties.
Price = tuple[float, ...]


@dataclass(frozen=True)
class Cost:
    """`name` is length, size, speed, or custom for a user's `function`."""

    isa: Isa
    name: str = "length"
    function: Callable[[Program], float] | None = None

    def __call__(self, program: Program) -> float:
        if self.function:
            return self.function(program)
        return self.size(program) if self.name == "size" else len(program)

    def size(self, program: Program) -> int:
        return len(self.isa.codec.encode(program).data)

    def price(self, program: Program) -> Price:
        return self(program), len(program), self.size(program)
