"""What a function's code and file show of its calling convention.

A return alone does not say what the callers expect, so each freedom needs evidence.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..formats.image import Binary
from ..machine import Instruction, Isa, Location, Program
from ..machine.cpu import BlockCpu
from ..machine.dataflow import dataflow
from ..spec import Spec
from ..term import offset
from ..term.operators import LOAD

WINDOWS_ABI = "win64"
_TRANSFER = r"\b(?i:call[lq]?|j[a-z]++|bl?|R_\w++)"
_WINDOWS_TEXT = re.compile(
    r"(?:^|;)[ \t]*+(?:\.seh_|\.scl\s|\.endef\b|\.model\s|\.code[ \t]*+\r?$|Dump of file "
    r"|\S++[ \t]++(?:proc|segment)\b(?![ \t]++(?:near|far|para|byte|dword)\b))"
    r"|file format (?:pei?-|coff)|\bIMAGE_REL_|\b(?:win64|ms_abi)\b",
    re.I | re.M,
)


@dataclass(frozen=True)
class Origin:
    """What the file around a function shows of those who call it."""

    windows: bool = False
    has_callers: bool = False  # compiled with it, so they may know which registers it really uses
    own_convention: bool = False  # it belongs to a run-time system, such as Go's


def origin_of_text(text: str, function: str) -> Origin:
    """A dot marks a function that the compiler made for its own use, such as `f.constprop.0`."""
    call = rf"{_TRANSFER}[ \t][^\n]{{0,80}}?(?:\b|\.L){re.escape(function)}(?![\w+])"
    has_callers = "." in function or bool(function and re.search(call, text))
    return Origin(bool(_WINDOWS_TEXT.search(text)), has_callers)


def origin_of_binary(binary: Binary, function: str) -> Origin:
    """Any function of a linked program is taken to have callers there."""
    has_callers = binary.kind != "object" or _is_target(binary, function)
    return Origin(binary.kind == "pe", has_callers, bool(binary.foreign_table))


def _is_target(binary: Binary, function: str) -> bool:
    """Whether code in an object file may call the function, or jump to it."""
    fields = [field for section in binary.sections for field in section.relocated.values()]
    names = {field.symbol for field in fields}
    addresses = {at for at, name in binary.labels.items() if name == function}
    if function in names or not addresses <= binary.exported:  # a local one exists to be called
        return True
    if not binary.isa.flow:
        return True
    for section in binary.sections:
        for each in section.functions:
            end = each.address
            for entry in binary.isa.flow().steps(section.bytes_of(each)):
                end += entry.size
                if entry.distance is not None and end + entry.distance in addresses:
                    return True
    return False


def implied_abi(isa: Isa, instructions: Iterable[Instruction], origin: Origin) -> str | None:
    """Return the ABI of a function: the one that frees the least, unless the code rules it out."""
    if origin.own_convention or not isa.conventions:
        return None
    scratch = {each.name: set(each.scratch) for each in isa.conventions}
    usual, strictest = isa.convention().name, min(scratch, key=lambda name: len(scratch[name]))
    if origin.windows and WINDOWS_ABI in scratch:
        return WINDOWS_ABI
    program = tuple(instructions)
    disputed = scratch[usual] - scratch[strictest]
    return usual if any(_is_used_freely(isa, program, at) for at in disputed) else strictest


def _is_used_freely(isa: Isa, program: Program, register: Location) -> bool:
    """Whether the code takes an argument in a register, or changes it without saving it."""
    flows = ((each, dataflow(isa, each)) for each in program)
    uses = [each for each, flow in flows if register.initial in (*flow.inputs, *flow.outputs)]
    if not uses:
        return False
    first, *later = (BlockCpu(isa).run([each]) for each in uses)
    values = [cpu.written[register] for cpu in later if register in cpu.written]
    if register.initial in first.stored_values:
        return not any(value.op is LOAD for value in values)
    return not any(
        x is register.initial and at.initial in values for at, x in first.written.items()
    )


def relied_on_by_callers(isa: Isa, program: Program) -> Iterator[Location]:
    """Yield the registers that callers from the same compilation may read after the call.

    Those keep values in registers that the function leaves alone, and may get results in any
    register whose last value the function itself never reads.
    """
    flows = [dataflow(isa, each) for each in program]
    for register in isa.registers + isa.vectors:
        unread, is_written = False, False
        for each, flow in zip(program, flows, strict=True):
            if register.initial in flow.outputs:
                unread = is_written = True
            elif register.initial in flow.inputs:
                unread = False
            elif unread and isa.branching and each.form is isa.branching.always:
                break  # what follows is another path
        if unread or not is_written:
            yield register


def takes_register_arguments(isa: Isa, program: Program) -> bool:
    """Whether the code reads either word of a wide result before it writes it."""
    unwritten = {at.initial for abi in isa.conventions[:1] for at in abi.results[:2]}
    for each in program:
        flow = dataflow(isa, each)
        if not flow.waits_idly and not unwritten.isdisjoint(flow.inputs):
            return True
        unwritten -= set(flow.outputs)
    return False


def uses_red_zone(spec: Spec) -> bool:
    return any((offset(each.address, each.level) or 0) < 0 for each in spec.allowed)
