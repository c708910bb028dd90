"""Registers, their named parts, and flags."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from ..term import Term, extract, var


class RegisterClass(Enum):
    GENERAL = auto()
    FLAG = auto()
    VECTOR = auto()
    MASK = auto()
    HIDDEN = auto()  # state that no operand names, such as the floating-point environment

    @property
    def is_in_specs(self) -> bool:
        """Whether every spec holds this class."""
        return self in (RegisterClass.GENERAL, RegisterClass.FLAG)


@dataclass(frozen=True, eq=False, repr=False)
class Location:
    """A register or flag, named as in specs. A part of a `parent` starts at its bit `low`."""

    name: str
    width: int
    parent: Location | None = None
    low: int = 0
    clears_parent: bool = False  # writing this part zeroes the rest of the register
    register_class: RegisterClass = RegisterClass.GENERAL

    @cached_property
    def whole(self) -> Location:
        return self.parent or self

    @property
    def is_vector(self) -> bool:
        return self.register_class is RegisterClass.VECTOR

    @cached_property
    def mask(self) -> int:
        """The bits of the whole register that this location covers."""
        return ((1 << self.width) - 1) << self.low

    @cached_property
    def initial(self) -> Term:
        return self.part_of(var(self.whole.name, self.whole.width))

    @cached_property
    def final(self) -> Term:
        """The variable for its value after the code, which specs write with a prime."""
        return self.part_of(var(self.whole.name + "'", self.whole.width))

    def part_of(self, whole: Term) -> Term:
        return extract(whole, self.low, self.width)

    def __repr__(self) -> str:
        return self.name
