"""Execution that keeps the stack temporaries in a memory of their own.

A reloaded value is then the very term that was spilled, whatever was stored in between.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ..machine import Cpu, Isa
from ..spec.spec import overlap
from ..term import Term, all_of, ite, load, offset


class SpillingCpu(Cpu):
    """Where `is_faithful` holds it ends as a plain `Cpu` does, but for the temporaries' bytes."""

    def __init__(self, isa: Isa, start: Term, size: int) -> None:
        super().__init__(isa)
        self._start, self._size = start, size
        self._temporaries = self.memory

    @property
    def is_faithful(self) -> Term:
        others = (each for each in self.accesses if not self._is_temporary(each.address, each.size))
        span = self._start, self._size
        return all_of(~overlap((each.address, each.size), span) for each in others)

    def load(self, address: Term, width: int) -> Term:
        with self._memory_of(address, width // 8):
            return super().load(address, width)

    def store(self, address: Term, value: Term) -> None:
        with self._memory_of(address, value.width // 8) as is_temporary:
            if is_temporary:  # all paths share the temporaries, so the other paths' value stays
                value = ite(self.guard, value, load(self.memory, address, value.width))
            super().store(address, value)

    def _is_temporary(self, address: Term, size: int) -> bool:
        distance = offset(address, self._start)
        return distance is not None and 0 <= distance <= self._size - size

    @contextmanager
    def _memory_of(self, address: Term, size: int) -> Iterator[bool]:
        if not self._is_temporary(address, size):
            yield False
            return
        rest, self.memory = self.memory, self._temporaries
        yield True
        self._temporaries, self.memory = self.memory, rest
