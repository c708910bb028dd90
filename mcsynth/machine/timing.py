"""How many cycles loop-free code takes on an out-of-order core. See docs/costs.md."""

from __future__ import annotations

from functools import cache, lru_cache

from ..errors import InputError, choices
from ..term import Term
from .core import Core, Timing
from .dataflow import Dataflow, Touch, dataflow
from .instruction import Instruction, Program
from .isa import Isa

# The code around a peephole hides about half of its critical path.
_EXPOSED_LATENCY = 0.5
_SLOTS_PER_ACCESS = 0.5
_SLOTS_PER_IDLE_WAIT = 2  # a guess at how late a value from outside the peephole comes


class SpeedModel:
    """Cycles to issue a program, plus those of its critical path or of its busiest unit."""

    def __init__(self, isa: Isa, core: Core) -> None:
        self._isa, self._core = isa, core
        self._step = lru_cache(maxsize=1 << 14)(self._describe)

    def least(self, instructions: int) -> float:
        return round(instructions / self._core.width, 3)

    def cycles(self, program: Program) -> float:
        core, steps = self._core, list(map(self._step, program))
        memory = _Memory(core) if any(flow.stores for flow, _, _ in steps) else None
        ready: dict[Term, float] = {}
        writers: dict[Term, int] = {}
        busy: dict[str, float] = {}
        issue = path = 0.0
        for position, (flow, timing, issue_cycles) in enumerate(steps):
            done = max([ready.get(source, 0) for source in flow.inputs], default=0)
            for load in flow.loads:
                addressed = max([ready.get(source, 0) for source in load.registers], default=0)
                stored = memory.available(load) if memory else 0
                done = max(done, max(addressed, stored) + core.load_latency)
            if len(flow.flags) > 1 and len({writers.get(flag) for flag in flow.flags}) > 1:
                done += core.flag_merge
            waits = (flow.inputs or flow.loads) and not timing.independent
            done = done + timing.latency if waits else 0
            for output in flow.outputs:
                ready[output], writers[output] = done, position
            if memory:
                memory.advance(flow, done)
            for unit, cycles in timing.busy:
                busy[unit] = busy.get(unit, 0) + cycles
            issue, path = issue + issue_cycles, max(path, done)
        return round(issue + max([path * _EXPOSED_LATENCY, *busy.values()]), 3)

    def _describe(self, instruction: Instruction) -> tuple[Dataflow, Timing, float]:
        flow = dataflow(self._isa, instruction)
        if instruction.form.transfers:
            timing = Timing(latency=0, stall=self._core.branch if flow.inputs else 1)
        elif instruction.form.opaque:
            timing = Timing(latency=1)
        else:
            timing = self._core.timing(instruction)
        slots = timing.slots + _SLOTS_PER_ACCESS * (len(flow.loads) + len(flow.stores))
        slots += _SLOTS_PER_IDLE_WAIT * (flow.waits_idly and not timing.independent)
        return flow, timing, slots / self._core.width + timing.stall


class _Memory:
    """The stores so far. Addresses overlap only where they differ by a known constant."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._values: dict[Term, tuple[object, int]] = {}  # of registers: an unknown plus a number
        self._stores: dict[object, list[tuple[int, int, float]]] = {}  # start, end, when

    def available(self, load: Touch) -> float:
        unknowns, start = self._place(load)
        end = start + load.size
        for first, last, when in reversed(self._stores.get(unknowns, ())):
            if first < end and start < last:
                covered = first <= start and end <= last
                return when if covered else when + self._core.failed_forwarding
        return 0

    def advance(self, flow: Dataflow, done: float) -> None:
        for store in flow.stores:
            unknowns, start = self._place(store)
            self._stores.setdefault(unknowns, []).append((start, start + store.size, done))
        written = {}
        for register, source, step in flow.copies:
            unknown, number = self._values.get(source, (source, 0)) if source else (object(), 0)
            written[register] = unknown, number + step
        self._values |= written

    def _place(self, touch: Touch) -> tuple[object, int]:
        unknowns, start = [], touch.constant
        for addend, factor in touch.addends:
            unknown, number = self._values.get(addend, (addend, 0))
            unknowns.append((unknown, factor))
            start += number * factor
        return frozenset(unknowns), start


@cache
def speed_model(isa: Isa, cpu: str | None = None) -> SpeedModel:
    """For the named core, or the target's default one."""
    cores = isa.cores() if isa.cores else {"generic": Core()}
    name = next(iter(cores)) if cpu is None else cpu.lower()
    if name not in cores:
        raise InputError(f"{isa.name} has no timings for {cpu!r}{choices(name, cores)}")
    return SpeedModel(isa, cores[name])
