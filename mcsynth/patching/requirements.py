"""What a behaviour asks for at one site, given what is live there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from ..machine import Cpu, Isa, Location, Program
from ..machine.flow import Role
from ..machine.jumps import address_of, jump
from ..machine.liveness import Live, inputs_of, live_union, written_by
from ..program.listing import CALLS, NOWHERE, CodeRange
from ..spec import Goal
from ..term import const, substitute
from .behaviour import Behaviour, with_calls_planned
from .calls import MOST_STACK_ARGUMENTS, results_of
from .exits import CALLER, NEXT, choices, exit_of, place
from .sites import PatchSite
from .stack import check_stack, stack_arguments
from .subject import Subject

_ERRNO = "__errno_location"


def requirements(
    subject: Subject, behaviour: Behaviour, sites: Sequence[PatchSite], scratch: Live
) -> Iterator[Behaviour]:
    """Yield the behaviour for each site, with what is dead there as scratch.

    The patch changes what is live: its own inputs, what its exits read, and what replaced code no
    longer sets may now matter anywhere, so no site clobbers those.
    """
    isa, live_before = subject.isa, subject.analysis.live_before
    planned = cache(partial(with_calls_planned, behaviour))
    inputs = behaviour.inputs
    exits = filter(None, map(address_of, choices(behaviour.next_pc)))
    everywhere: list[Live] = [{at: at.mask for at in isa.locations if at.initial in inputs}]
    everywhere += (
        _live_at_exit(subject, address) for address in exits if address != behaviour.aborts_at
    )
    for site in (each for each in sites if each.when == "instead" and not each.is_function):
        before, after = live_before(site.start), live_before(site.end)
        everywhere.append({at: bits & ~before.get(at, 0) for at, bits in after.items()})
    regions = (site.lines[0].region for site in sites)
    for region in {region.start: region for region in regions}.values():
        everywhere += _read_by_dead_code(subject, region)
    always = live_union(everywhere)
    for site in sites:
        own = (
            planned(*_call_context(subject, behaviour, site)) if behaviour.has_calls else behaviour
        )
        own = _returning(isa, own) if site.is_function else own
        cautions = *check_stack(subject, own, site), *_errno_caution(subject, own, site)
        own = replace(own, cautions=own.cautions + cautions)
        live: list[Live] = [always]
        if subject.pinned.is_in_region(site.lines[0].region.start):
            live.append({at: at.mask for at in isa.registers})  # a probe or a handler may read any
        targets = choices(own.next_pc)
        if place(isa, NEXT) in targets:
            live.append(live_before(site.end))
        if place(isa, CALLER) in targets:
            live += _live_at_returns(subject, site)
        kept = {at: bits & ~scratch.get(at, 0) for at, bits in live_union(live).items()}
        yield _with_scratch(own, kept, _gives_flags(isa, own.snippet, site))


def _errno_caution(subject: Subject, behaviour: Behaviour, site: PatchSite) -> Iterator[str]:
    """Only a call of the C library finds errno, and that is not safe at every site."""
    is_added = behaviour.has_calls and site.when != "instead"
    if is_added and _ERRNO in (*subject.binary.imports.values(), *subject.symbols):
        yield "the program reads errno, which the callee must save and restore if it may change it"


def _call_context(
    subject: Subject, behaviour: Behaviour, site: PatchSite
) -> tuple[tuple[Location, ...], range]:
    """Return the results that a snippet's calls have at a site, and the stack that they are passed.

    Where a patch replaces a call or a function, its callee takes over the arguments and results.
    """
    isa, last, results = subject.isa, site.lines[-1], tuple[Location, ...]()
    if site.is_function or choices(behaviour.next_pc) == [place(isa, CALLER)]:
        results = results_of(subject, last.address)
    elif site.when == "instead" and last.role in CALLS:
        results = results_of(subject, last.target if last.role is Role.CALL else NOWHERE)
    elif set(isa.convention().arguments) & set(isa.registers):
        return results, range(0)
    word = isa.word // 8
    return results, stack_arguments(subject, site, MOST_STACK_ARGUMENTS * word)[::word]


def _read_by_dead_code(subject: Subject, region: CodeRange) -> Iterator[Live]:
    """Yield the inputs of dead instructions, since their results may now feed the patch."""
    for line in subject.lines(region.start, region.end):
        if line.role is Role.PLAIN and (instruction := line.shape.instruction):
            live = subject.analysis.live_before(line.address)
            read = inputs_of(subject.isa, instruction)
            yield {at: bits & ~live.get(at, 0) for at, bits in read.items()}


def _live_at_exit(subject: Subject, address: int) -> dict[Location, int]:
    """Return what is live at an exit. No flags are passed to another file's function."""
    unread = subject.isa.status_flags if address in subject.stubs else ()
    live = subject.analysis.live_before(address)
    return {at: bits for at, bits in live.items() if at not in unread}


def _live_at_returns(subject: Subject, site: PatchSite) -> list[Live]:
    returns = subject.returns_of(site.lines[0].region)
    everything = {at: at.mask for at in subject.isa.locations}
    return [subject.analysis.live_before(line.address) for line in returns] or [everything]


def _returning(isa: Isa, behaviour: Behaviour) -> Behaviour:
    onward, caller = place(isa, NEXT), place(isa, CALLER)
    snippet = behaviour.snippet and tuple(
        jump(each.form, caller) if exit_of(each) is onward else each for each in behaviour.snippet
    )
    [next_pc] = substitute([behaviour.next_pc], {onward: caller})
    return replace(behaviour, next_pc=next_pc, snippet=snippet)


def _gives_flags(isa: Isa, snippet: Program | None, site: PatchSite) -> bool:
    """Whether the flags that a patch sets are results, and not a side effect to be undone."""
    if snippet is None:
        return True
    if len(snippet) > 1 and not snippet[-2].form.jumps:
        last = Cpu(isa).run(snippet[-2:-1])
        if last.written and set(last.written) <= set(isa.flags) and not last.stored_values:
            return True
    for line in site.lines if site.when == "instead" else ():
        old = line.shape.instruction if line.role is Role.PLAIN else None
        sets_flags = old and not set(written_by(isa, old)).isdisjoint(isa.status_flags)
        if sets_flags or line.role is Role.BARRIER:
            return True
    return False


def _with_scratch(behaviour: Behaviour, live: Live, gives_flags: bool) -> Behaviour:
    """Make dead state scratch, except for what the behaviour sets on purpose."""
    isa, goals = behaviour.spec.isa, dict(behaviour.spec.goals)
    for at, goal in goals.items():
        is_side_effect = behaviour.snippet is not None and at in isa.status_flags
        goal = Goal.exactly(at.initial) if is_side_effect and not gives_flags else goal
        if goal.value is at.initial or is_side_effect:
            goals[at] = Goal(goal.value, goal.care & const(live.get(at, 0), at.width))
    return replace(behaviour, spec=replace(behaviour.spec, goals=goals))
