"""A least length, from what must be read and written and the most that one instruction can."""

import math
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from ...machine import Isa, Location, MemoryKind
from ...machine.effects import Effects, Medium, Port
from ...term import leaves
from .requirements import Requirements, mask_of, members


def least_length(isa: Isa, forms: Sequence[Effects], required: Requirements) -> float:
    """A lower bound on length; infinite if no number of instructions of these forms will do."""
    writable, readable = _reach(isa, forms)
    if required.forbidden or required.changed & ~writable or required.inputs & ~readable:
        return math.inf
    changed, read = (
        {isa.locations[index] for index in members(mask)}.intersection(isa.registers)
        for mask in (required.changed, required.inputs)
    )
    counts = len(changed), len(changed - {isa.stack_pointer}), len(read)
    needed = np.array([*counts, required.bytes_written, required.bytes_read])
    able = np.array([[0] * len(needed), *set(map(capacity, forms))])
    most = able.max(axis=0)
    if needed[most == 0].any():
        return math.inf
    # Any weighted sum of the counts gives a bound: no instruction adds more than the best does.
    unit = math.lcm(*np.maximum(most, 1).tolist()) // np.maximum(most, 1)
    weights = np.array(list(product((0, 1, 2), repeat=len(needed)))) * unit
    lengths = -(-(weights @ needed) // np.maximum((weights @ able.T).max(axis=1), 1))
    return max(int(lengths.max()), int(required.changed != 0))


def _reach(isa: Isa, forms: Sequence[Effects]) -> tuple[int, int]:
    """Masks of the locations that the forms may write, and may read. Any register may be both."""
    written = {flag for does in forms for flag in does.flags}
    used = leaves(t for does in forms for t in (*does.results, does.faults, does.undefined))
    ports = {port for does in forms for port in (*does.inputs.values(), *dict(does.outputs))}
    named = {*isa.registers, *(choice.whole for port in ports for choice in port.choices)}
    return (
        mask_of(at in named or at in written for at in isa.locations),
        mask_of(at in named or at.initial in used for at in isa.locations),
    )


def capacity(does: Effects) -> tuple[int, ...]:
    """Counts of registers written, the same without the stack pointer, and registers read.

    Then come the bytes stored and loaded.
    """
    outputs = [port for port, _ in does.outputs if port.medium is Medium.REGISTER]
    written = _registers(outputs) | {register.whole for register, _ in does.bumps}
    merged = [port for port in outputs if any(map(_is_merged, port.choices))]
    read = len(_registers([*does.inputs.values(), *merged]))
    addresses = (kind for kind in does.form.kinds if isinstance(kind, MemoryKind))
    return (
        len(written) + does.updates,
        len(written - {does.isa.stack_pointer}) + does.updates,
        read + sum(any(kind.bases) + any(kind.indexes) for kind in addresses),
        sum(port.width // 8 for port in does.stores),
        sum(port.width // 8 for port in does.loads),
    )


def _registers(ports: Iterable[Port]) -> set[object]:
    """One member for each register that the ports may stand for at once."""
    registers = (port for port in ports if port.medium is Medium.REGISTER)
    return {port.choices[0].whole if len(port.choices) == 1 else port for port in registers}


def _is_merged(place: Location) -> bool:
    """Whether writing it keeps, and so reads, the rest of its register."""
    return place is not place.whole and not place.clears_parent
