"""Execution that keeps the stack temporaries in a memory of their own.

A reloaded value is then the very term that was spilled, whatever was stored in between.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ..machine import Cpu, Isa
from ..spec.spec import all_avoid
from ..term import Term, ite, load, offset


class SpillingCpu(Cpu):
    """Keeps the temporaries in a memory of their own, which is exact if `is_faithful` holds."""

    def __init__(self, isa: Isa, start: Term, size: int) -> None:
        super().__init__(isa)
        self._start, self._size = start, size
        self._temporaries = self.memory

    @property
    def is_faithful(self) -> Term:
        others = (each for each in self.accesses if not self._is_temporary(each.address, each.size))
        return all_avoid(others, (self._start, self._size))

    def load(self, address: Term, width: int) -> Term:
        with self._memory_of(address, width // 8):
            return super().load(address, width)

    def store(self, address: Term, value: Term) -> None:
        if self._is_temporary(address, value.width // 8):  # all paths share this memory
            value = ite(self.guard, value, load(self._temporaries, address, value.width))
        with self._memory_of(address, value.width // 8):
            super().store(address, value)

    def _is_temporary(self, address: Term, size: int) -> bool:
        distance = offset(address, self._start)
        return distance is not None and 0 <= distance <= self._size - size

    @contextmanager
    def _memory_of(self, address: Term, size: int) -> Iterator[None]:
        if not self._is_temporary(address, size):
            yield
            return
        rest, self.memory = self.memory, self._temporaries
        yield
        self._temporaries, self.memory = self.memory, rest
