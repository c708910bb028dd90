"""Execution as other threads, devices and signal handlers can observe it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from ..errors import InputError
from ..machine import Cpu, Isa, Location
from ..term import FALSE, TRUE, Term, const, linear_form, offset, var


@dataclass(frozen=True, slots=True)
class Event:
    """A store, a load from outside a private frame, or a fault that happens if `value` holds.

    Otherwise `value` is what is stored, or what this thread last left where it reads.
    """

    kind: Literal["read", "write", "fault"]
    address: Term
    value: Term
    result: Term  # what a read returns
    memory: Term  # just before


class OrderedCpu(Cpu):
    """Keeps a trace of events. Code does not show what is volatile, atomic or the wipe of a secret.

    `frame` has the registers that at first point into a frame none of whose addresses escapes.
    Accesses to `temporaries`, an address and a size, are no events.
    """

    def __init__(
        self, isa: Isa, frame: Collection[Location], temporaries: tuple[Term, int] | None = None
    ) -> None:
        super().__init__(isa)
        self.frame, self._temporaries = frame, temporaries
        self.events: list[Event] = []

    def load(self, address: Term, width: int) -> Term:
        result = left = super().load(address, width)
        if not in_frame(address, self.frame) and not self._is_temporary(address, width):
            if self.events:  # until then memory is as arbitrary as a fresh value
                result = var(f"read {len(self.events)}", width)
            self.events.append(Event("read", address, left, result, self.memory))
        return result

    def store(self, address: Term, value: Term) -> None:
        if not self._is_temporary(address, value.width):
            self.events.append(Event("write", address, value, value, self.memory))
        super().store(address, value)

    def jump(self, target: Term, when: Term = TRUE) -> None:
        raise InputError("jumps, and the order of accesses is kept only in straight-line code")

    def fault_if(self, condition: Term) -> None:
        super().fault_if(condition)
        if condition is not FALSE:
            nowhere = const(0, self.isa.word)
            self.events.append(Event("fault", nowhere, condition, condition, self.memory))

    def _is_temporary(self, address: Term, width: int) -> bool:
        if not self._temporaries:
            return False
        start, size = self._temporaries
        distance = offset(address, start)
        return distance is not None and 0 <= distance <= size - width // 8


def in_frame(address: Term, frame: Collection[Location]) -> bool:
    addends = linear_form(address)[0]
    return any(addends == {register.initial: 1} for register in frame)
