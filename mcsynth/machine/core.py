"""What a target says of a processor core's timing."""

from collections.abc import Callable
from dataclasses import dataclass

from .instruction import Instruction


@dataclass(frozen=True, slots=True)
class Timing:
    """One instruction on one core, in cycles."""

    latency: float = 1  # from its inputs to its outputs, without the time for a load
    slots: float = 1  # of the core's issue width; at least 1
    busy: tuple[tuple[str, float], ...] = ()  # for how long it occupies each group of units
    stall: float = 0  # in which nothing is issued
    independent: bool = False  # the core knows the result without waiting for the inputs


@dataclass(frozen=True, eq=False)
class Core:
    """The defaults are the plain model, for a target that has no tables."""

    timing: Callable[[Instruction], Timing] = lambda _: Timing()
    width: int = 2
    load_latency: float = 3
    failed_forwarding: float = 10  # more, for a load that an earlier store covers only in part
    flag_merge: float = 0  # more, to test flags that different instructions wrote
    branch: float = 4  # lost on a conditional jump: one in four is mispredicted, at 16 cycles
