"""The general registers and the flags. The zero register holds no state, so it is no location."""

from mcsynth.machine import Cpu, Location, RegisterClass
from mcsynth.term import const, eq, offset

X = tuple(Location(f"X{number}", 64) for number in range(31))
W = tuple(Location(f"W{n}", 32, whole, clears_parent=True) for n, whole in enumerate(X))
SP = Location("SP", 64)
WSP = Location("WSP", 32, SP, clears_parent=True)
LR = X[30]
_STACK_ALIGNMENT = 16

# By width and number. Whether 31 is the stack pointer or the zero register depends on the field.
NUMBERED = {64: (*X, SP), 32: (*W, WSP)}
NAMED = {each.name.lower(): each for file in NUMBERED.values() for each in file}
# First those that functions may clobber, last those with a role of their own.
PREFERRED = (*range(18), *range(19, 31), 18, 31)

# Only opaque instructions use these. Writing a scalar clears the rest of its register.
V = tuple(Location(f"V{n}", 128, register_class=RegisterClass.VECTOR) for n in range(32))
SCALARS = {
    letter: tuple(
        Location(f"{letter.upper()}{n}", width, whole, 0, True, RegisterClass.VECTOR)
        for n, whole in enumerate(V)
    )
    for letter, width in (("d", 64), ("s", 32))
}
# The floating-point environment, and all that system registers hold.
STATE = Location("STATE", 64, register_class=RegisterClass.HIDDEN)

FLAGS = NF, ZF, CF, VF = tuple(
    Location(name, 1, register_class=RegisterClass.FLAG) for name in ("NF", "ZF", "CF", "VF")
)


def require_aligned_stack(cpu: Cpu, base: Location | None) -> None:
    """An access through a misaligned stack pointer faults. It is taken to start out aligned."""
    if base is not SP:
        return
    pointer = cpu[SP]
    distance = offset(pointer, SP.initial)
    moved = pointer - SP.initial if distance is None else const(distance, 64)
    cpu.fault_if(~eq(moved & _STACK_ALIGNMENT - 1, 0))
