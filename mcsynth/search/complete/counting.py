"""A least length, from what must be read and written and the most that one instruction can."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from .demands import Demands
from .shapes import Machine, Shape


def least_length(machine: Machine, general: Sequence[Shape], demands: Demands) -> float:
    """`general` has the general shape of each form. Infinite if no number of them will do."""
    writable = readable = 0
    for shape in general:
        writable |= _reach(machine, shape.written)
        readable |= _reach(machine, shape.read)
    if demands.forbidden or demands.changed & ~writable or demands.inputs & ~readable:
        return math.inf
    counts = _register_counts(machine, demands.changed, demands.inputs)
    needed = np.array([*counts, demands.bytes_written, demands.bytes_read])
    able = np.array([[0] * len(needed), *{_capacity(machine, shape) for shape in general}])
    most = able.max(axis=0)
    if needed[most == 0].any():
        return math.inf
    # Any weighted sum of the counts gives a bound: no instruction adds more than the best does.
    unit = math.lcm(*np.maximum(most, 1).tolist()) // np.maximum(most, 1)
    weights = np.array(list(product((0, 1, 2), repeat=len(needed)))) * unit
    lengths = -(-(weights @ needed) // np.maximum((weights @ able.T).max(axis=1), 1))
    return max(int(lengths.max()), int(demands.changed != 0))


def _reach(machine: Machine, slots: int) -> int:
    """The locations that some slots may be; a stand-in or an address may be any."""
    return slots | machine.registers if slots >> machine.address else slots


def _register_counts(machine: Machine, written: int, read: int) -> tuple[int, int, int]:
    """Registers written, those but for the stack pointer, and registers read."""
    registers = machine.registers | -1 << machine.first_stand_in
    stack_pointer = 1 << machine.slots[machine.isa.stack_pointer.initial]
    written, read = written & registers, read & registers
    return written.bit_count(), (written & ~stack_pointer).bit_count(), read.bit_count()


def _capacity(machine: Machine, shape: Shape) -> tuple[int, ...]:
    *written, read = _register_counts(machine, shape.written, shape.read)
    read += sum(any(kind.bases) + any(kind.indexes) for kind in shape.modes)
    stored = sum(size for _, size, writes in shape.accesses if writes)
    loaded = sum(size for _, size, writes in shape.accesses if not writes)
    return *written, read, stored, loaded
