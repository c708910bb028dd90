"""x86 cores: llvm-mca's tables, and the penalties that those leave out."""

import re
from dataclasses import replace
from functools import cache, partial

from mcsynth.machine import Address, Instruction, Location
from mcsynth.machine.core import Core, Timing
from mcsynth.term import Term, const

from ..registers import HIGH_BYTES
from .table import look_up, shape_of

_INTEL, _AMD = "skylake", "znver3"

# Estimates for what LLVM's figures miss: locks, microcode, and the stack engine.
_CORRECTIONS: dict[str, dict[str, dict[str, float]]] = {
    _INTEL: {
        r"xchg\.mr.*": {"latency": 18, "stall": 18},  # it is locked
        r"i?div\..(8|16|32)": {"latency": 26, "slots": 10},
        r"i?div\..64": {"latency": 76, "slots": 36, "stall": 15},
        r"rc[lr]\..i.*": {"latency": 6, "slots": 8, "stall": 4},
        r"bt.?\.mr.*": {"latency": 6, "slots": 10, "stall": 2},
        r"ro[lr]\.r1.*": {"latency": 1},
        r"(push\.[ri1]|pop\.r).*": {"slots": 1},
        r"leave\..*": {"slots": 2},
        r"(cld|std)\..*": {"stall": 3},
    },
    _AMD: {
        r"xchg\.mr.*": {"latency": 8, "stall": 8},
        r"xadd\.rr.*": {"latency": 1},
        r"(cld|std)\..*": {"stall": 3},
        r"(lahf|sahf)\..*": {"latency": 2, "slots": 4},
    },
}
_LENGTH_CHANGING_PREFIX = 3  # cycles for which Intel's decoder stalls
_STACK_POINTERS = ("ESP", "RSP")
_ONLY_TRANSFER = ("mov", "movzx", "movsx", "movsxd", "push", "pop", "leave")


@cache
def cores() -> dict[str, Core]:
    intel = Core(partial(_timing, _INTEL), 4, load_latency=5, failed_forwarding=11, flag_merge=1)
    amd = Core(partial(_timing, _AMD), 6, load_latency=4, failed_forwarding=11)
    return {"generic": replace(intel, timing=_worse_timing), _INTEL: intel, _AMD: amd}


def _worse_timing(instruction: Instruction) -> Timing:
    """What is slow on either core is to be avoided."""
    a, b = _timing(_INTEL, instruction), _timing(_AMD, instruction)
    if instruction.form.mnemonic == "lea":
        a = replace(a, latency=b.latency)  # splitting a three-part sum gains on Skylake alone
    return Timing(
        max(a.latency, b.latency),
        max(a.slots, b.slots),
        a.busy + b.busy,
        max(a.stall, b.stall),
        a.independent and b.independent,
    )


def _timing(core: str, instruction: Instruction) -> Timing:
    mnemonic, letters, width = shape_of(instruction)
    timing, operands = _tabulated(core, mnemonic, letters, width), instruction.operands
    match mnemonic, operands:
        case "xor" | "sub", (Location() as a, b) if a is b and width >= 32:
            return Timing(latency=0, independent=True)
        case "mov", (Location() as a, Location() as b) if width >= 32:
            return Timing(latency=int(a is b))  # the core renames, unless nothing moves
        case "lea", (_, Address() as address) if _has_three_parts(address):
            timing = Timing(3, busy=(("Port1", 1),)) if core == _INTEL else Timing(2, slots=2)
    if mnemonic != "push" and operands and getattr(operands[0], "name", "") in _STACK_POINTERS:
        timing = replace(timing, slots=timing.slots + 1)  # the stack engine has to catch up
    if any(isinstance(operand, Location) and operand.name in HIGH_BYTES for operand in operands):
        timing = replace(timing, latency=timing.latency + 1, slots=timing.slots + 1)
    if core == _INTEL and width == 16 and operands and _changes_length(mnemonic, operands[-1]):
        timing = replace(timing, stall=timing.stall + _LENGTH_CHANGING_PREFIX)
    return timing


@cache
def _tabulated(core: str, mnemonic: str, letters: str, width: int) -> Timing:
    row = look_up(core, mnemonic, letters, width)
    assert row, f"no timing for {mnemonic}: run the generator"
    slots, latency = row.operations, row.latency
    if "m" in letters:
        # The model adds the time of a load itself, and Intel issues an access with its operation.
        twin = look_up(core, mnemonic, letters.replace("m", "r"), width)
        latency, slots = twin.latency if twin else 1, max(1, slots - (core == _INTEL))
    if mnemonic in _ONLY_TRANSFER and letters not in ("rr", "ri", "r1"):
        latency = int(letters == "rm" and width < 32)
    timing = Timing(latency, slots, ((row.unit, row.busy),) if row.unit else ())
    for pattern, figures in _CORRECTIONS[core].items():
        if re.fullmatch(pattern, f"{mnemonic}.{letters}{width}"):
            timing = replace(timing, **figures)  # type: ignore[arg-type]
    return timing


def _has_three_parts(address: Address) -> bool:
    displaced = address.displacement is not const(0, address.displacement.width)
    return bool(address.base and address.index and displaced)


def _changes_length(mnemonic: str, last: object) -> bool:
    """A 16-bit immediate, which all but `mov` shorten to a byte where they can."""
    if not isinstance(last, Term) or last.width != 16 or mnemonic == "mov":
        return False
    return mnemonic == "test" or not (last.is_const and -128 <= last.signed < 128)
