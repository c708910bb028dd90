"""Which function of another file a call leads to, through the PLT or the global offset table."""

from __future__ import annotations

from itertools import islice

from ..machine.flow import Role
from .image import Binary

_LONGEST_STUB = 32  # bytes that hold a landing mark and a jump


def import_at(binary: Binary, target: int) -> str:
    """Return the name of the import that a direct call to `target` leads to, or else ""."""
    if binary.kind == "object":
        return binary.imports.get(target, "")
    section = binary.section_at(target)
    return import_through(binary, target) if section and section.holds_stubs else ""


def import_through(binary: Binary, address: int) -> str:
    """Return the import whose slot the jump or call at `address` reads, after any landing mark."""
    assert binary.isa.flow
    flow = binary.isa.flow()
    for entry in islice(flow.steps(binary.code_at(address, _LONGEST_STUB)), 2):
        address += entry.size
        if entry.shape.role in (Role.INDIRECT_JUMP, Role.INDIRECT_CALL):
            slots = [entry.displacement] if entry.distance is None else [address + entry.distance]
            if entry.displacement and flow.counts_from_table:
                slots.append(entry.displacement + (binary.table or 0))
            return next((binary.imports[slot] for slot in slots if slot in binary.imports), "")
        if entry.shape.role is not Role.BARRIER:
            break
    return ""
