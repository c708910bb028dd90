"""The speed cost: a quick formula for peepholes, and the simulator.

Dependences come from running each instruction's meaning. A load depends on a store if their
addresses differ by a known constant and overlap. Other addresses are taken not to alias.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache

from ..errors import InputError, choices
from ..term import Term
from .core import NATIVE, Core, Timing
from .dataflow import Dataflow, dataflow
from .instruction import Instruction, Program
from .isa import Isa
from .stores import StoreHistory

# The code around a peephole hides about half of its critical path.
_EXPOSED_LATENCY = 0.5
_SLOTS_PER_ACCESS = 0.5
_SLOTS_PER_IDLE_WAIT = 2  # a guess at how late a value from outside the peephole comes


_Busy = list[tuple[int, float]]  # for how long an instruction occupies each group of ports


class SpeedModel:
    """Cycles to issue a program, plus those of its critical path or of its busiest unit."""

    def __init__(self, isa: Isa, core: Core) -> None:
        self._isa, self.core = isa, core
        self._step = lru_cache(maxsize=1 << 14)(self._describe)

    def least(self, instructions: int, computes: bool = False) -> float:
        """The fewest cycles for so many instructions; `computes` says that they do more than copy.

        Only an instruction that copies registers, or waits for nothing, has a latency below 1.
        """
        return round(instructions / self.core.width + computes * _EXPOSED_LATENCY, 3)

    def cycles(self, program: Program) -> float:
        core, steps = self.core, list(map(self._step, program))
        memory = StoreHistory() if any(step[0].stores for step in steps) else None
        ready: dict[Term, float] = {}
        writers: dict[Term, int] = {}
        busy: dict[int, float] = {}
        issue = path = 0.0
        for position, (flow, timing, issue_cycles, units) in enumerate(steps):
            done = max([ready.get(source, 0) for source in flow.awaited], default=0)
            for load in flow.loads:
                addressed = max([ready.get(source, 0) for source in load.registers], default=0)
                stored, is_covered = (memory and memory.source(load)) or (0, True)
                stored += 0 if is_covered else core.failed_forwarding
                done = max(done, max(addressed, stored) + core.load_latency)
            if len(flow.flags) > 1 and len({writers.get(flag) for flag in flow.flags}) > 1:
                done += core.flag_merge
            waits = (flow.awaited or flow.loads) and not timing.independent
            done = done + timing.latency if waits else 0
            for output in flow.outputs:
                ready[output] = ready.get(output, 0) + 1 if output in flow.bases else done
                writers[output] = position
            if memory:
                memory.advance(flow, done)
            for unit, cycles in units:
                busy[unit] = busy.get(unit, 0) + cycles
            issue, path = issue + issue_cycles, max(path, done)
        return round(issue + max([path * _EXPOSED_LATENCY, *busy.values()]), 3)

    def steady_cycles(self, program: Program, carries: bool) -> float:
        """Predict the cycles for each run of a loop's body, which `carries`, or of a block."""
        from .simulation import steady_cycles

        return round(steady_cycles(self._isa, self.core, program, carries), 3)

    def _describe(self, instruction: Instruction) -> tuple[Dataflow, Timing, float, _Busy]:
        core, flow = self.core, dataflow(self._isa, instruction)
        if instruction.form.transfers:
            timing = Timing(latency=0, stall=core.branch if flow.inputs else 1)
        elif instruction.form.opaque:
            timing = Timing(latency=1)
        else:
            timing = core.timing(instruction)
        slots = timing.slots + _SLOTS_PER_ACCESS * (len(flow.loads) + len(flow.stores))
        slots += _SLOTS_PER_IDLE_WAIT * (flow.waits_idly and not timing.independent)
        if not flow.stores:
            timing = replace(timing, latency=timing.latency + timing.late)
        accesses = (core.load_ports, len(flow.loads)), (core.store_ports, len(flow.stores))
        busy = [(ports, n / ports.bit_count()) for ports, n in timing.ports + accesses if n]
        return flow, timing, slots / core.width + timing.stall, busy


@cache
def speed_model(isa: Isa, cpu: str | None = None) -> SpeedModel:
    """Return the model of speed for the named core, or for the target's default core."""
    cores = isa.cores() if isa.cores else {"generic": Core()}
    name = next(iter(cores)) if cpu is None else cpu.lower()
    if name == NATIVE:
        from llvmlite.binding import get_host_cpu_name

        host = get_host_cpu_name()
        known = (each for each, core in cores.items() if host in (each, *core.relatives))
        name = next(known, next(iter(cores)))
    if name not in cores:
        raise InputError(f"{isa.name} has no timings for {cpu!r}{choices(name, [*cores, NATIVE])}")
    return SpeedModel(isa, cores[name])
