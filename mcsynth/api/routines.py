"""Specialize and slice: code with jumps and loops, or a function of a binary, rebuilt from less."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypedDict, Unpack

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError
from ..formats.binary import is_binary
from ..machine import Cost, Location, split_names
from ..opt import slice as slicing
from ..opt.specialize.binary import BinaryRoutine, with_fewest_calls
from ..opt.specialize.criterion import spared_registers
from ..opt.specialize.explore import explore
from ..opt.specialize.known import read_known
from ..opt.specialize.rebuild import GRACE, rebuild
from ..opt.specialize.residual_graph import Criterion
from ..opt.specialize.routine import AddressSpace, Routine
from ..opt.specialize.state import TOO_LATE, FoldingContext, Unproved
from ..opt.specialize.unfolding import Unfolding
from ..search import Settings
from ..spec.spec import bits_of, dead_bits
from .code import read_code
from .context import ContextOptions, Names, clobbering, leeway
from .convention import implied_abi, origin_of_binary
from .options import CostLike, features_of, validate
from .programs import loaded_program
from .results import Listing, Record, Synthesized
from .routine_listing import listing_of
from .sources import CodeLike, Source, as_source

DEFAULT_UNROLL = 64


class RoutineOptions(TypedDict, total=False):
    isa: str | None
    scratch: Names | None
    live_out: Names | None
    abi: str | None
    features: Names | None
    march: str | None
    cpu: str | None
    timeout: float | None
    jobs: int
    no_cache: bool


@dataclass(frozen=True, kw_only=True)
class Rebuilt(Synthesized):
    """Sizes count instructions, but for returns and for jumps that decide nothing."""

    answers: tuple[Listing, ...] = ()
    cost_name: str = ""
    optimal: bool = False
    relation: bool = False
    searched: str = ""
    counts: Mapping[str, int] = field(default_factory=dict)
    original_size: int = 0  # of all that can be reached
    size: int = 0  # before the blocks are synthesized anew
    instruction_level_size: int | None = None  # of a slice that keeps instructions whole
    affected: tuple[str, ...] = ()  # the places in the code that a forward slice's inputs affect

    def _record(self) -> Record:
        names = "original_size", "size", "instruction_level_size", "affected"
        return super()._record() | {name: getattr(self, name) for name in names}


def specialize(
    code: CodeLike,
    known: Names | dict[str, int | str] = (),
    *,
    function: str | None = None,
    read_only: Names = (),
    unroll: int = DEFAULT_UNROLL,
    cost: CostLike = "speed",
    **options: Unpack[RoutineOptions],
) -> Rebuilt:
    """Code that does the same whenever `known` holds, such as "edx=5" or {"[esp+4]": 3}.

    `read_only` names variables of a binary that keep their initial contents.
    """
    if unroll < 0:
        raise InputError(f"unroll must be at least 0, not {unroll}")
    if isinstance(known, dict):
        known = [f"{place}={value}" for place, value in known.items()]
    statements = [known] if isinstance(known, str) else known

    def specialized(job: _Job) -> Rebuilt:
        context = FoldingContext(job.routine, folds=True, clock=job.clock)
        graph = explore(context, read_known(job.routine, statements), unroll)
        notes = (
            f"the loop at {place} has more than {unroll} rounds, so it stays a loop"
            for place in map(job.routine.place, graph.rolled)
        )
        return replace(job.rebuilt(graph, *job.live_results(graph)), message="; ".join(notes))

    return _run(specialized, as_source(code, function), cost, options, read_only)


def slice(
    code: CodeLike,
    *,
    to: Names | None = None,
    source: Names | None = None,
    function: str | None = None,
    cost: CostLike = "speed",
    **options: Unpack[RoutineOptions],
) -> Rebuilt:
    """Code that computes only the results `to`, or only those that the inputs `source` affect.

    Given both, it computes those of `to` that `source` affects.
    """
    if not to and not source:
        raise InputError("name the results to keep (--to) or the inputs to follow (--from)")
    inputs = [source] if isinstance(source, str) else source

    def sliced(job: _Job) -> Rebuilt:
        routine = job.routine
        graph, addresses = slicing.graph_of(routine, job.clock), list[int]()
        results, assumed = job.live_results(graph)
        preserved = {*job.preserved, *results.restored}
        if to:
            results, assumed = slicing.named_results(routine, split_names(to), preserved), ""
        if inputs:
            results, addresses = slicing.affected_results(graph, inputs, results, preserved)
        affected = tuple(map(routine.place, addresses))
        whole = slicing.instruction_level_size(graph, results)
        result = job.rebuilt(graph, results, assumed)
        message = (
            f"{result.size} of {graph.size} instructions are needed ({whole} if each is kept whole)"
        )
        if inputs:
            message += f"; the inputs affect {', '.join(affected) or 'nothing'}"
        return replace(result, message=message, instruction_level_size=whole, affected=affected)

    return _run(sliced, as_source(code, function), cost, options)


def _run(
    work: Callable[[_Job], Rebuilt],
    source: Source,
    cost: CostLike,
    options: RoutineOptions,
    read_only: Names = (),
) -> Rebuilt:
    """A time-out of 0 leaves out the search, and sets no limit on the rest."""
    validate(options, RoutineOptions)
    start, timeout = time.perf_counter(), options.get("timeout")
    clock = Budget(seconds=timeout + GRACE if timeout else math.inf)
    job, result = None, Rebuilt(source.title, "undecided", message=TOO_LATE, stopped="timeout")
    with cut_off(clock):  # all later work watches the clock
        job = _Job(source, cost, options, read_only, clock)
    if job:
        routine, task = job.routine, partial(work, job)
        try:
            result = (
                with_fewest_calls(routine, task) if isinstance(routine, BinaryRoutine) else task()
            )
        except Unproved as unproved:
            stopped = "timeout" if clock.exhausted else "work"
            result = replace(result, isa=routine.isa.name, message=str(unproved), stopped=stopped)
    return replace(result, seconds=time.perf_counter() - start)


class _Job:
    """One routine with the options for it."""

    def __init__(
        self,
        source: Source,
        cost: CostLike,
        options: RoutineOptions,
        read_only: Names,
        clock: Budget,
    ) -> None:
        self.clock = clock
        self._context = ContextOptions(
            scratch=options.get("scratch"), live_out=options.get("live_out"), abi=options.get("abi")
        )
        self.routine = self._read(source.loaded(), options.get("isa"), read_only)
        isa, cpu = self.routine.isa, options.get("cpu")
        if not isa.branching:
            raise InputError(f"jumps are not modelled for {isa.name}", source.name)
        self._cost, features = Cost.of(isa, cost, cpu), features_of(options)
        isa.forms_with(features)  # reports an unknown one even if nothing is searched
        self._settings = Settings(
            cost, cpu, features, timeout=options.get("timeout"), jobs=options.get("jobs") or 1
        )

    def _read(self, source: Source, isa: str | None, read_only: Names) -> Routine:
        if source.function and is_binary(source.read()):
            binary = loaded_program(source, isa)
            if binary.kind == "pe" and any(each.name == "win64" for each in binary.isa.conventions):
                self._context["abi"] = self._context["abi"] or "win64"
            self._origin = origin_of_binary(binary, source.function)
            return BinaryRoutine(binary, source.function, split_names(read_only))
        if read_only:
            raise InputError("--read-only needs a binary; give contents with --known", source.name)
        [given] = read_code(
            [source], isa, lambda isa: clobbering(isa, self._context), keeps_frame=True
        )
        if vector := next((x for x in given.snippet.program if x.form.vector), None):
            cause = (
                f"{vector.form.mnemonic} is a vector instruction, which only a binary may have here"
            )
            raise InputError(
                f"{cause}; assemble it, and give the object with --function", given.name
            )
        self._origin = given.origin
        return Routine(AddressSpace(given.isa), given.name, given.snippet, given.label)

    @property
    def preserved(self) -> list[Location]:
        """Return the registers that the ABI has the routine restore."""
        isa, abi = self.routine.isa, self._context["abi"]
        kept = isa.convention(abi).preserved if self.routine.returns else ()
        return [at for at in isa.registers if at in kept]

    def _spared(self, graph: Unfolding) -> list[Location]:
        """Return the registers that the code spares, if its callers may rely on more than the ABI.

        They may if they were compiled with it, or if it shows signs of another convention.
        """
        isa, context, usual = self.routine.isa, self._context, self.routine.isa.convention()
        if context["abi"] or context["live_out"] is not None or not self.routine.returns:
            return []
        scratch = {at.whole for at in clobbering(isa, context)[0]}
        spared = [at for at in spared_registers(graph) if at not in scratch]
        steps = [step for step in graph.steps if not step.cpu.calls]
        saved = {at for step in steps for at in step.cpu.assigned}.intersection(spared)
        abi = implied_abi(isa, (step.instruction for step in steps), self._origin)
        is_usual = abi == usual.name and saved.isdisjoint(usual.clobbered)
        return [] if is_usual and not self._origin.has_callers else spared

    def live_results(self, graph: Unfolding) -> tuple[Criterion, str]:
        """Return all that the options leave live, and what the function's return is taken for."""
        routine, isa = self.routine, self.routine.isa
        changed = {at for step in graph.steps for at in step.cpu.assigned}
        free, live, assumed = leeway(isa, self._context, routine.returns, changed.__contains__)
        dead, scratch = dead_bits(isa, isa.locations if live is None else live), bits_of(isa, free)
        bits = {at: at.mask & ~dead[at] & ~scratch[at] for at in isa.locations}
        restored = [at for at in self.preserved if routine.follows_abi and bits[at]]
        restored += (at for at in self._spared(graph) if not bits[at])
        bits = {at: mask for at, mask in bits.items() if at not in restored}
        return Criterion(bits, True, restored), assumed

    def rebuilt(self, graph: Unfolding, results: Criterion, assumed: str) -> Rebuilt:
        finished = rebuild(graph, results, self._settings)
        interrupted = finished.interrupted
        return Rebuilt(
            self.routine.name,
            "ok",
            self.routine.isa.name,
            interrupted=interrupted,
            assumed=assumed,
            answers=(listing_of(self.routine, finished, self._cost(finished.program)),),
            cost_name=self._cost.name,
            stopped="interrupted" if interrupted else "work",
            counts={"blocks": len(graph.traces)},
            original_size=graph.size,
            size=finished.size,
        )
