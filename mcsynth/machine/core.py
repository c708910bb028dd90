"""What a target says of a processor core's timing."""

from collections.abc import Callable
from dataclasses import dataclass

from .instruction import Instruction

NATIVE = "native"  # the name of the core that this process runs on


@dataclass(frozen=True, slots=True)
class Timing:
    """One instruction on one core, in cycles. The models add its loads and stores themselves."""

    latency: float = 1  # from its inputs to its outputs
    slots: float = 1  # of the core's issue width; at least 1
    # Masks of ports, the scarcest first, each with the cycles for which one of them is taken.
    ports: tuple[tuple[int, int], ...] = ()
    late: int = 0  # more latency for the high half of a product, or for a load of what it stores
    stall: float = 0  # in which nothing is issued
    independent: bool = False  # the core knows the result without waiting for the inputs
    fuses: bool = False  # with a conditional jump that follows it


@dataclass(frozen=True, eq=False)
class Core:
    """The defaults are the plain model, for a target that has no tables."""

    timing: Callable[[Instruction], Timing] = lambda _: Timing()
    width: int = 2
    load_latency: float = 3
    failed_forwarding: float = 10  # more, for a load that an earlier store covers only in part
    flag_merge: float = 0  # more, to test flags that different instructions wrote
    branch: float = 4  # lost on a conditional jump: one in four is mispredicted, at 16 cycles
    window: int = 64  # instructions between dispatch and retirement
    scheduler: int = 32  # operations that can wait for their inputs
    forwarding: int = 3  # the latency from a store's data to a load of it
    # A loop of more than so many slots takes at least so many cycles to fetch.
    long_loop: tuple[int, int] = (0, 0)
    load_ports: int = 0b11 << 16
    store_ports: int = 0b1 << 24
    branch_ports: int = 0b1
    relatives: tuple[str, ...] = ()  # other processors that it stands for under `--cpu native`
