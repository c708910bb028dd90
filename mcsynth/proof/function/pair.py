"""The two functions to compare, with the analyses that all attempts share."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

from ...ir import Contract, Function, Liveness, live_sets
from ...machine import Location
from ...machine.vectors import features_of_code
from ...term import Term
from .execution import ORDER


@dataclass(frozen=True)
class FunctionPair:
    old: Function
    new: Function
    contract: Contract
    pre: Term

    @cached_property
    def liveness(self) -> list[Liveness]:
        return [Liveness.of(each, self.contract) for each in (self.old, self.new)]

    @cached_property
    def written(self) -> Collection[Location]:
        """Return the registers that the old function's instructions write."""
        sets = live_sets(self.old.isa)
        code = (each for block in self.old.blocks.values() for each in block.body)
        return sets.unpack(reduce(or_, (sets.transfer(each).written for each in code), 0))

    @cached_property
    def has_vectors(self) -> bool:
        """Whether either function has a vector instruction that is modelled."""
        return any(features_of_code(x.instructions) for x in (self.old, self.new))

    @cached_property
    def modes(self) -> list[Location]:
        """Return the state that any callee or caller may read, beside the stack pointer."""
        sets = live_sets(self.old.isa)
        return [*sets.unpack(sets.always & ~sets.stack_pointer), ORDER]
