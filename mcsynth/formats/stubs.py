"""Which function of another file a call leads to, through the PLT or the global offset table."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice

from ..machine.flow import Role
from .image import Binary

_LONGEST_STUB = 32  # bytes that hold a landing mark and a jump


def import_at(binary: Binary, target: int, slots: Mapping[int, str] | None = None) -> str:
    """Return the name of the import that a direct call to `target` leads to, or else "".

    `slots` names the slots of the table, if more than the imports' count.
    """
    if binary.kind == "object":
        return binary.imports.get(target, "")
    section = binary.section_at(target)
    return import_through(binary, target, slots) if section and section.holds_stubs else ""


def import_through(binary: Binary, address: int, slots: Mapping[int, str] | None = None) -> str:
    """Return the import whose slot the jump or call at `address` reads, after any landing mark."""
    assert binary.isa.flow
    flow, names = binary.isa.flow(), slots or binary.imports
    code = binary.code_at(address, _LONGEST_STUB)
    if flow.built_addresses:  # a stub builds its slot's address before any other
        return names.get(next(iter(flow.built_addresses(code, address).likely), 0), "")
    for entry in islice(flow.steps(code), 2):
        address += entry.size
        if entry.shape.role in (Role.INDIRECT_JUMP, Role.INDIRECT_CALL):
            read = [entry.displacement] if entry.distance is None else [address + entry.distance]
            if entry.displacement and flow.counts_from_table:
                read.append(entry.displacement + (binary.table or 0))
            return next((names[slot] for slot in read if slot in names), "")
        if entry.shape.role is not Role.BARRIER:
            break
    return ""
