"""What a target needs to know to time code on the processor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .location import Location

PAGE = 4096
HARNESS_ADDRESS = 0x6000_0000  # the harness has all from here on, and the timed code all below
CALIBRATION_CYCLES = 8192
SAMPLES = 12


@dataclass(frozen=True)
class Trial:
    """Code runs `copies` times in a row in each of `laps`, from one initial state."""

    values: Mapping[Location, int]  # of every whole register and flag, and of some vectors
    pages: Mapping[int, bytes]  # by address
    # Registers, and bytes of memory by their address, that get their values back before each run.
    restored: tuple[Location, ...] = ()
    restored_bytes: frozenset[int] = field(default_factory=frozenset)
    is_function: bool = False  # it is called, and not copied
    copies: int = 1
    laps: int = 1


class Measured(NamedTuple):
    """Cycles for one run. `noise` is how far measurements of the same code were apart."""

    before: float | None  # a spec has no code to compare with
    after: float
    noise: float

    @property
    def is_slower(self) -> bool:
        return self.before is not None and self.after > self.before


# Given a trial, and the code's bytes for any address, a harness returns an executable. That writes
# three 32-bit time stamps for each of `SAMPLES`: one before and one after `CALIBRATION_CYCLES`, and
# one after the last lap. It ends by itself even if the code does not.
Harness = Callable[[Trial, Callable[[int], bytes]], bytes]
