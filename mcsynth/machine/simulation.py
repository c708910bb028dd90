"""Predicting the cycles of a loop or of long code, by putting instructions into the simulator."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..term import Term, subterms
from . import pipeline
from .core import Core, Timing
from .cpu import BlockCpu
from .dataflow import dataflow
from .instruction import Control, Instruction, Program
from .isa import Isa
from .stores import StoreHistory

_MOST_INTERPRETED = 64  # instructions. For more, loading the compiled simulator pays.
_LEAST_REPEATS, _MOST_REPEATS = 4, 96


@lru_cache(maxsize=1 << 10)
def steady_cycles(isa: Isa, core: Core, program: Program, carries: bool) -> float:
    """Return the cycles for each run of a program that runs over and over.

    Every instruction runs, and each jump is predicted. See `pipeline.simulate` for `carries`.
    """
    if not program:
        return 0
    code, classes = _encoded(isa, core, program, carries)
    repeats = min(max(4 * core.window // len(program), _LEAST_REPEATS), _MOST_REPEATS)
    simulate, scratch = pipeline.simulate, pipeline.new_scratch(2 * len(program))
    if len(program) > _MOST_INTERPRETED:
        from .pipeline_kernel import simulate
    figures = pipeline.core_figures(core)
    cycles = float(simulate(code, len(program), classes, figures, scratch, repeats, carries))
    is_long = program[-1].form.transfers and classes[:, pipeline.SLOTS].sum() > core.long_loop[0]
    return max(cycles, core.long_loop[1]) if is_long else cycles


def _encoded(
    isa: Isa, core: Core, program: Program, carries: bool
) -> tuple[pipeline.Numbers, pipeline.Numbers]:
    """Each instruction has a class of its own, and writes two slots of its own."""
    code = np.full((len(program), pipeline.COLUMNS), -1, np.int32)
    timings = [_timing(isa, core, each) for each in program]
    flows = [dataflow(isa, each) for each in program]
    for row in range(1, len(program)):
        if program[row].form.control is Control.BRANCH and timings[row - 1].fuses:
            timings[row - 1] = replace(timings[row - 1], slots=0, ports=())
            timings[row] = replace(timings[row], latency=0)
    writers: dict[Hashable, int] = {}
    stores, stalled = StoreHistory(), set()
    for _ in range(1 + carries):  # the second time, an instruction sees the last run's writers
        for row, (instruction, flow) in enumerate(zip(program, flows, strict=True)):
            operands, late = _operands(isa, instruction)
            addressing = [at for touch in flow.loads + flow.stores for at in touch.registers]
            reads = () if timings[row].independent else operands
            for column, end, places in (
                (pipeline.READS, pipeline.ADDRESS, reads),
                (pipeline.ADDRESS, pipeline.CELL, addressing),
            ):
                slots = sorted({writers[at] for at in places if at in writers})[column - end :]
                code[row, column : column + len(slots)] = slots
            for load in flow.loads:
                if found := stores.source(load):
                    code[row, pipeline.CELL] = int(found[0])
                    stalled |= set() if found[1] else {row}
            stores.advance(flow, 2 * row + 1)
            writers |= {at: 2 * row + (at is late) for at in flow.outputs if at not in flow.bases}
            code[row, pipeline.CLASS] = row
            code[row, pipeline.WRITES : pipeline.WRITES + 2] = 2 * row, 2 * row + 1
    for row in stalled:
        wait = core.failed_forwarding - core.forwarding
        timings[row] = replace(timings[row], latency=timings[row].latency + wait)
    pairs = zip(timings, flows, strict=True)
    classes = [pipeline.timing_class(x, bool(flow.loads), bool(flow.stores)) for x, flow in pairs]
    return code, np.array(classes, np.int32)


@lru_cache(maxsize=1 << 14)
def _timing(isa: Isa, core: Core, instruction: Instruction) -> Timing:
    if instruction.form.transfers:
        return Timing(ports=((core.branch_ports, 1),))
    return Timing() if instruction.form.opaque else core.timing(instruction)


@lru_cache(maxsize=1 << 14)
def _operands(isa: Isa, instruction: Instruction) -> tuple[tuple[Term, ...], Term | None]:
    """Return the inputs that are more than a part of an address, and the high half's register."""
    flow = dataflow(isa, instruction)
    addressing = {at for touch in flow.loads + flow.stores for at in touch.registers}
    named = {getattr(each, "whole", None) for each in instruction.operands}
    inputs = tuple(
        at
        for at in flow.awaited
        if at not in addressing or any(x and x.initial is at for x in named)
    )
    written = BlockCpu(isa).run([instruction]).written
    words = [at for at in written if at.width > 1 and at.initial in flow.outputs]
    late = max(words, key=lambda at: _span(written[at])).initial if len(words) == 2 else None
    return inputs, late


def _span(value: Term) -> int:
    """Return the width of the widest term from which a value is cut."""
    return max(term.width for term in subterms([value]))
