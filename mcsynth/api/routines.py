"""Specialize and slice: code with jumps and loops, or a function of a binary, rebuilt from less."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import TypedDict, Unpack

from ..errors import InputError
from ..machine import Cost, split_names
from ..program import is_binary
from ..rewrite import slice as slicing
from ..rewrite import specialize as specializing
from ..rewrite.routine.explore import Graph
from ..rewrite.routine.finish import Results, Unproved, rebuild
from ..rewrite.routine.function import Function
from ..rewrite.routine.source import Routine
from ..search import Settings
from ..spec.spec import bits_of, dead_bits
from .code import read_code
from .context import ContextOptions, Names, clobbering
from .operations import CostLike, validate
from .programs import loaded_program
from .results import Listing, Record, Synthesized
from .sources import CodeLike, Source, as_source

DEFAULT_UNROLL = 64


class RoutineOptions(TypedDict, total=False):
    isa: str | None
    scratch: Names | None
    live_out: Names | None
    abi: str | None
    features: Names | None
    cpu: str | None
    timeout: float | None
    no_cache: bool


@dataclass(frozen=True, kw_only=True)
class Rebuilt(Synthesized):
    """Sizes count instructions, but for returns and for jumps that decide nothing."""

    original_size: int  # of all that can be reached
    size: int  # before the blocks are synthesized anew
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
    start = time.perf_counter()
    validate(options, RoutineOptions)
    if unroll < 0:
        raise InputError(f"unroll must be at least 0, not {unroll}")
    if isinstance(known, dict):
        known = [f"{place}={value}" for place, value in known.items()]
    routine = _routine(as_source(code, function), options, read_only)
    graph = specializing.graph_of(routine, [known] if isinstance(known, str) else known, unroll)
    notes = [
        f"the loop at {routine.place(address)} has more than {unroll} rounds, so it stays a loop"
        for address in graph.rolled
    ]
    return _rebuilt(graph, _results(routine, options), cost, options, start, notes)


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
    start = time.perf_counter()
    validate(options, RoutineOptions)
    if not to and not source:
        raise InputError("name the results to keep (--to) or the inputs to follow (--from)")
    routine = _routine(as_source(code, function), options)
    graph, results = slicing.graph_of(routine), _results(routine, options)
    if to:
        results = slicing.named_results(routine, split_names(to))
    addresses: list[int] = []
    if source:
        inputs = [source] if isinstance(source, str) else source
        results, addresses = slicing.affected_results(graph, inputs, results)
    affected = tuple(map(routine.place, addresses))
    whole = slicing.instruction_level_size(graph, results)
    notes = [f"the inputs affect {', '.join(affected) or 'nothing'}"] if source else []
    return _rebuilt(graph, results, cost, options, start, notes, whole, affected)


def _routine(source: Source, options: RoutineOptions, read_only: Names = ()) -> Routine:
    source, named = source.loaded(), options.get("isa")
    if source.function and is_binary(source.read()):
        binary = loaded_program(source, named)
        routine: Routine = Function(binary, source.function, split_names(read_only))
    elif read_only:
        raise InputError("--read-only needs a binary; give contents with --known", source.name)
    else:
        [given] = read_code([source], named, lambda isa: clobbering(isa, _context(options)))
        routine = Routine(given.isa, given.name, given.snippet, given.label)
    if not routine.isa.branching:
        raise InputError(f"jumps are not modelled for {routine.isa.name}", source.name)
    return routine


def _context(options: RoutineOptions) -> ContextOptions:
    return ContextOptions(
        scratch=options.get("scratch"), live_out=options.get("live_out"), abi=options.get("abi")
    )


def _results(routine: Routine, options: RoutineOptions) -> Results:
    """All that the options leave live. A compiled function is trusted to restore registers."""
    isa = routine.isa
    free, live = clobbering(isa, _context(options), routine.returns)
    dead, scratch = dead_bits(isa, isa.locations if live is None else live), bits_of(isa, free)
    bits = {at: at.mask & ~dead[at] & ~scratch[at] for at in isa.locations}
    restored = [at for at in routine.preserved if routine.follows_abi and bits[at]]
    return Results({at: x for at, x in bits.items() if at not in restored}, True, restored)


def _rebuilt(
    graph: Graph,
    results: Results,
    cost: CostLike,
    options: RoutineOptions,
    start: float,
    notes: list[str],
    instruction_level_size: int | None = None,
    affected: tuple[str, ...] = (),
) -> Rebuilt:
    routine, isa, cpu = graph.world.routine, graph.world.isa, options.get("cpu")
    price, features = Cost.of(isa, cost, cpu), split_names(options.get("features") or ())
    isa.forms_with(features)  # reports an unknown one even if nothing is searched
    settings = Settings(cost, cpu, features, timeout=options.get("timeout"))
    answers: tuple[Listing, ...] = ()
    try:
        program, size, interrupted = rebuild(graph, results, settings)
        code = isa.codec.encode(program)
        answers = (Listing(isa, code, price(program), b"", routine.returns, routine.label),)
    except Unproved as unproved:
        size, interrupted, notes = 0, False, [str(unproved)]
    if answers and instruction_level_size is not None:
        sizes = f"{size} of {graph.size} instructions are needed"
        notes = [f"{sizes} ({instruction_level_size} if each is kept whole)", *notes]
    return Rebuilt(
        routine.name,
        "ok" if answers else "undecided",
        isa.name,
        "; ".join(notes),
        time.perf_counter() - start,
        interrupted,
        answers=answers,
        cost_name=price.name,
        optimal=False,
        relation=False,
        searched="",
        stopped="interrupted" if interrupted else "work",
        counts={"blocks": len(graph.nodes)},
        original_size=graph.size,
        size=size,
        instruction_level_size=instruction_level_size,
        affected=affected,
    )
