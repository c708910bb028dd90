"""By the tables for unwinding, a patch must leave the stack as the code that follows expects it."""

from __future__ import annotations

from collections.abc import Iterator

from ...term import Term, offset
from .behaviour import Behaviour
from .exits import CALLER, NEXT, address_of, choices, place
from .sites import Site
from .subject import Subject


def check_stack(subject: Subject, behaviour: Behaviour, site: Site) -> Iterator[str]:
    """Refuses, except for an exit to a function: one that never returns takes any stack."""
    isa, stack, end = subject.isa, subject.isa.stack_pointer, site.lines[0].region.end
    targets = choices(behaviour.whereto)
    if place(isa, NEXT) in targets and site.end == end and not site.lines[-1].goes_on:
        raise subject.refusal(site.start, "the patch would run off its function's end")
    rise = offset(behaviour.spec.goals[stack].value, stack.initial)
    here = subject.row_at(min(site.start, end - 1))
    if not here or here.height is None or rise is None:
        return
    at_call = frozenset([subject.flow.numbered.index(stack)]), isa.word // 8
    height = here.height - rise * (here.base == at_call[0])
    for target in targets:
        address = site.end if target is place(isa, NEXT) else address_of(target)
        is_function = _is_function(subject, target, at_call[1])
        row = subject.row_at(address) if address and address != end else None
        base, expected = (row.base, row.height) if row else (None, None)
        base, expected = (
            at_call if is_function or target is place(isa, CALLER) else (base, expected)
        )
        if expected is None or (base, expected) == (here.base, height):
            continue
        name = target.name or f"{address:#x}"
        if is_function:
            yield f"{name} finds no return address on the stack, nor the alignment of a call"
        elif base == here.base:
            more = f"{abs(expected - height)} bytes {'more' if expected > height else 'less'}"
            cause = f"the patch leaves to {name}, which expects {more} on the stack"
            raise subject.refusal(site.start, cause)
        elif not rise and target is not place(isa, NEXT):
            cause = f"the patch leaves to {name}, which expects another stack frame"
            raise subject.refusal(site.start, cause)


def _is_function(subject: Subject, target: Term, height: int) -> bool:
    """The cold part of a function starts with more on the stack than `height`."""
    if not (address := address_of(target)) or not (line := subject.line_around(address)):
        return False
    row = subject.row_at(address)
    is_start = line.region.start == address and line.region.is_function
    return line.region.section.holds_stubs or (is_start and (not row or row.height == height))
