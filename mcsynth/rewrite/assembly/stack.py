"""Copies and small constants that are shorter as a push and a pop."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from functools import cache

import numpy as np

from ...budget import Budget
from ...errors import InputError
from ...machine import Address, Cpu, Instruction, Isa, Location, Operand, Program
from ...machine.flow import Role
from ...program.analysis import Analysis
from ...program.entries import Entries
from ...program.listing import CALLS, Listing, Marks, Numbers
from ...program.windows import Site
from ...proof import Proved, check
from ...spec import lift
from ..idioms import Idioms

_PROOF_WORK = 0.3  # nominal seconds
# Compilers add calls to these after they have chosen to use the red zone.
_ADDED_CALLS = {"mcount", "_mcount", "__fentry__", "__morestack", "___chkstk_ms"}


@cache
def through_stack(idioms: Idioms, instruction: Instruction) -> Program:
    """Shorter code that is proved to differ only in the word below the stack, or else the same."""
    isa, move = idioms.isa, _move(idioms, instruction)
    pairs = sorted(idioms.through_stack(*move), key=lambda pair: idioms.size(*pair)) if move else []
    if pairs and idioms.size(*pairs[0]) < idioms.size(instruction):
        try:
            spec = lift(isa, (instruction,), frame=[isa.stack_pointer])
            spec = spec.with_stack_scratch(isa.word // 8, past_red_zone=False)
        except InputError:
            return (instruction,)
        if isinstance(check(spec, isa.codec.encode(pairs[0]), Budget(_PROOF_WORK)), Proved):
            return pairs[0]
    return (instruction,)


def _move(idioms: Idioms, instruction: Instruction) -> tuple[Operand, Operand] | None:
    """Its source and target, if all that it does is to copy a register or a constant."""
    cpu, stack = Cpu(idioms.isa).run([instruction]), idioms.isa.stack_pointer
    target: Operand
    match instruction.operands, list(cpu.written), cpu.accesses:
        case (Location(), source), [target], [] if target is not stack:
            value = cpu.written[target]
        case (Address() as target, source), [], [access] if access.writes:
            value = cpu.memory.args[-1]
        case _:
            return None
    is_copy = isinstance(source, Location) and value is source.initial
    return (source, target) if is_copy else (value, target) if value.is_const else None


def with_free_stack(analysis: Analysis, sites: Iterable[Site], lines: Iterable[range]) -> set[str]:
    """The functions that keep nothing below the stack pointer.

    A call overwrites the red zone, so compilers use it only in functions that make none. They
    know of no call in inline assembly, so only those on the plain `lines` count; nor do the hooks
    and thunks that they add before a frame is made or after it is gone.
    """
    binary, isa = analysis.binary, analysis.binary.isa
    if not isa.red_zone:
        return {function.name for function in analysis.functions}
    if not _ADDED_CALLS.isdisjoint(binary.imports.values()):
        return set()
    bound = {site.symbol for site in sites if _reaches_below(isa, site.window.program)}
    listing, entries, _ = analysis.parts
    plain = listing.marks(listing.starting([line.start for line in lines if line]))
    calls = listing.address[plain & _ordinary_calls(listing, entries)].tolist()
    for function in analysis.functions:
        start, end = function.address, function.address + function.size
        if bisect_left(calls, start) == bisect_left(calls, end):
            bound.add(function.name)
    return {function.name for function in analysis.functions} - bound


def _ordinary_calls(listing: Listing, entries: Entries) -> Marks:
    first = np.array(listing.firsts)[listing.region]
    callee = listing.starting(entries.target)
    is_inner = (callee > first) & (listing.region[callee] == listing.region)
    plain: Numbers = np.cumsum(listing.having(Role.PLAIN)) - listing.having(Role.PLAIN)
    is_opening: Marks = plain == plain[first]
    is_closing = np.roll(listing.having(Role.RETURN), -1)
    ordinary: Marks = listing.having(*CALLS) & ~(is_inner | is_opening | is_closing)
    return ordinary


def _reaches_below(isa: Isa, program: Program) -> bool:
    addresses = (at for each in program for at in each.operands if isinstance(at, Address))
    return any(at.base is isa.stack_pointer and at.displacement.signed < 0 for at in addresses)
