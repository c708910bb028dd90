"""x86 cores: llvm-mca's tables, and the penalties that those leave out."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from mcsynth.machine import Address, Instruction, Location
from mcsynth.machine.core import Core, Timing
from mcsynth.term import Term, const

from ...mca import port_uses
from ..registers import HIGH_BYTES
from .designs import DESIGNS, RELATIVES, Design
from .table import look_up, shape_of

_INTEL, _AMD = DESIGNS["skylake"], DESIGNS["znver3"]  # of which the generic core is made
_LENGTH_CHANGING_PREFIX = 3  # cycles for which Intel's decoder stalls
_PLAIN_FORWARDING = 6  # more cycles from a store to a load that memory renaming does not pair
_STACK_POINTERS = ("ESP", "RSP")
_ONLY_TRANSFER = ("mov", "movzx", "movsx", "movsxd", "push", "pop", "leave")
_FUSE_WITH_A_BRANCH = ("cmp", "test", "add", "sub", "and", "inc", "dec")


@cache
def cores() -> dict[str, Core]:
    named = {
        name: replace(
            design.core,
            timing=partial(_timing, design),
            relatives=tuple(RELATIVES.get(name, "").split()),
            branch_ports=_uses(design, "06:1" if design.is_intel else "03:1")[0][0],
        )
        for name, design in DESIGNS.items()
    }
    return {"generic": replace(named["skylake"], timing=_worse_timing, relatives=()), **named}


def _worse_timing(instruction: Instruction) -> Timing:
    """What is slow on either core is to be avoided. The ports are Intel's."""
    a, b = _timing(_INTEL, instruction), _timing(_AMD, instruction)
    if instruction.form.mnemonic == "lea":
        a = replace(a, latency=b.latency)  # splitting a three-part sum gains on Skylake alone
    return replace(
        a,
        latency=max(a.latency, b.latency),
        slots=max(a.slots, b.slots),
        stall=max(a.stall, b.stall),
        independent=a.independent and b.independent,
    )


def _timing(design: Design, instruction: Instruction) -> Timing:
    if instruction.form.vector:
        return _vector_timing(design, instruction)
    mnemonic, letters, width = shape_of(instruction)
    timing, operands = _tabulated(design, mnemonic, letters, width), instruction.operands
    match mnemonic, operands:
        case "xor" | "sub", (Location() as a, b) if a is b and width >= 32:
            return Timing(latency=0, independent=True)
        case "mov", (Location() as a, Location() as b) if width >= 32:
            return replace(timing, latency=1) if a is b else Timing(latency=0)  # the core renames
        case "lea", (_, Address() as address) if _has_three_parts(address):
            timing = _corrected(design, timing, design.three_part_sum)
        case _, (Address(index=index), *_) if design.renames_memory and (index or width < 32):
            timing = replace(timing, late=timing.late or _PLAIN_FORWARDING)
        case _, (_, Address(index=Location(), scale=2 | 4 | 8)) if mnemonic in _ONLY_TRANSFER:
            timing = replace(timing, latency=timing.latency + (not design.is_intel))
    if mnemonic != "push" and operands and getattr(operands[0], "name", "") in _STACK_POINTERS:
        timing = replace(timing, slots=timing.slots + 1)  # the stack engine has to catch up
    if any(isinstance(operand, Location) and operand.name in HIGH_BYTES for operand in operands):
        timing = replace(timing, latency=timing.latency + 1, slots=timing.slots + 1)
    if design.is_intel and width == 16 and operands and _changes_length(mnemonic, operands[-1]):
        timing = replace(timing, stall=timing.stall + _LENGTH_CHANGING_PREFIX)
    return timing


def _vector_timing(design: Design, instruction: Instruction) -> Timing:
    from .vectors import idiom_of, name_of, row_for

    if (idiom := idiom_of(instruction)) in ("zero", "copy"):
        return Timing(latency=0, independent=idiom == "zero")
    row = row_for(design.table, name_of(instruction))
    latency: float = row.latency and max(row.latency, design.least_vector_latency)
    if not latency and any(isinstance(each, Address) for each in instruction.operands[1:]):
        latency = design.vector_load
    ports = _uses(design, row.ports)
    return Timing(latency, max(1, row.operations), ports, independent=idiom == "ones")


@cache
def _tabulated(design: Design, mnemonic: str, letters: str, width: int) -> Timing:
    row = look_up(design.table, mnemonic, letters, width)
    assert row, f"no timing for {mnemonic}: run the generator"
    slots, latency, ports = max(1, row.operations), row.latency, row.ports
    if "m" in letters:
        # The model adds the time of a load itself, and Intel issues an access with its operation.
        twin = look_up(design.table, mnemonic, letters.replace("m", "r"), width)
        latency, slots = twin.latency if twin else 1, max(1, slots - design.is_intel)
        ports = twin.ports if twin else ports
    if mnemonic in _ONLY_TRANSFER and letters not in ("rr", "ri", "r1"):
        latency = int(letters == "rm" and width < 32)
        ports = ports if latency else ""
    fuses = mnemonic in _FUSE_WITH_A_BRANCH[: None if design.is_intel else 2]
    timing = Timing(latency, slots, ports=_uses(design, ports), fuses=fuses)
    if width >= 32 and (mnemonic == "mulx" or (mnemonic in ("mul", "imul") and len(letters) == 1)):
        timing = replace(timing, latency=3, late=1)  # LLVM gives one figure for both halves
    for pattern, figures in design.corrections.items():
        if re.fullmatch(pattern, f"{mnemonic}.{letters}{width}"):
            timing = _corrected(design, timing, figures)
    return timing


def _corrected(design: Design, timing: Timing, figures: Mapping[str, Any]) -> Timing:
    ports = {"ports": _uses(design, figures["ports"])} if "ports" in figures else {}
    return replace(timing, **{**figures, **ports})


def _uses(design: Design, text: str) -> tuple[tuple[int, int], ...]:
    def mask(ports: str) -> int:
        return sum(1 << design.ports.index(port) for port in design.wider.get(ports, ports))

    return port_uses(text, mask)


def _has_three_parts(address: Address) -> bool:
    displaced = address.displacement is not const(0, address.displacement.width)
    return bool(address.base and address.index and displaced)


def _changes_length(mnemonic: str, last: object) -> bool:
    """A 16-bit immediate, which all but `mov` shorten to a byte where they can."""
    if not isinstance(last, Term) or last.width != 16 or mnemonic == "mov":
        return False
    return mnemonic == "test" or not (last.is_const and -128 <= last.signed < 128)
