"""Check that a patch leaves the stack as the code that follows expects it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..ir import KnownValues
from ..machine.flow import Role
from ..machine.jumps import address_of
from ..program.listing import CALLS, ENDINGS
from ..term import Term, offset
from .behaviour import Behaviour
from .exits import CALLER, NEXT, choices, exit_of, place, stack_levels
from .sites import PatchSite
from .subject import CodeLine, Subject


class _FrameAddress(NamedTuple):
    """The canonical frame address: it lies `height` bytes above the registers `base`."""

    base: frozenset[int]
    height: int


def check_stack(subject: Subject, behaviour: Behaviour, site: PatchSite) -> Iterator[str]:
    """Refuse an exit that is seen to be wrong, and yield a caution for one that may be."""
    isa, end = subject.isa, site.lines[0].region.end
    targets, onward, caller = choices(behaviour.next_pc), place(isa, NEXT), place(isa, CALLER)
    if onward in targets and site.end == end and not site.lines[-1].goes_on:
        raise subject.refusal(site.start, "the patch would run off its function's end")
    if caller in targets:
        _check_return(subject, site)
    at_call, start = _at_call(subject), _frame_at(subject, min(site.start, end - 1))
    for target, rise in _rises(subject, behaviour):
        here, address = start, site.end if target is onward else address_of(target)
        if address and address == behaviour.aborts_at:
            continue
        if here and here.base == at_call.base and rise:
            here, rise = _FrameAddress(here.base, here.height - rise), 0
        name, is_call = target.name or f"{address:#x}", _is_function(subject, target)
        there = _frame_at(subject, address) if address and (is_call or address != end) else None
        there = at_call if is_call or target is caller else there
        if rise != 0 or not there or not (here or there == at_call):
            if target is not onward:
                yield f"nothing confirms that {name} finds the stack as it expects"
            continue
        more = there.height - here.height if here and here.base == there.base else None
        if more == 0 or (more is None and target is onward):
            continue
        if is_call:
            cause = "a return address on the stack, aligned as by a call; call it instead"
        elif more:
            cause = f"{abs(more)} bytes {'more' if more > 0 else 'less'} on the stack"
        else:
            cause = "another stack frame"
        raise subject.refusal(site.start, f"the patch leaves to {name}, which expects {cause}")


def stack_arguments(subject: Subject, site: PatchSite, most: int) -> range:
    """Return the offsets at which a call at the site, or else its function, may have arguments."""
    frame, at_call = _frame_at(subject, site.start), _at_call(subject)
    if site.when != "after" and site.lines[0].role in CALLS and not site.is_function:
        is_level_known = frame and frame.base == at_call.base
        room = frame.height - at_call.height if frame and is_level_known else most
        if room > 0:  # a call with no frame below it only learns its own address
            return range(min(room, most))
    return range(at_call.height, at_call.height + most) if frame == at_call else range(0)


def _rises(subject: Subject, behaviour: Behaviour) -> Iterator[tuple[Term, int | None]]:
    """Yield each exit, and how much the stack pointer has grown there, if that is constant."""
    stack, targets = subject.isa.stack_pointer, choices(behaviour.next_pc)
    rise = offset(behaviour.spec.goals[stack].value, stack.initial)
    if rise is not None or not (snippet := behaviour.snippet):
        return ((target, rise) for target in targets)
    exits = zip(map(exit_of, snippet), stack_levels(subject.isa, snippet), strict=True)
    return ((target, height) for target, height in exits if target and target in targets)


def _check_return(subject: Subject, site: PatchSite) -> None:
    for line in subject.returns_of(site.lines[0].region):
        if not line.data.endswith(subject.patching.returning):
            cause = f"its function returns by `{subject.text(line)}`; leave to {line.address:#x}"
            raise subject.refusal(site.start, f"{cause} instead of returning")


def _at_call(subject: Subject) -> _FrameAddress:
    isa = subject.isa
    pushed = 0 if isa.convention().link_register else isa.word // 8
    return _FrameAddress(subject.frames.stack, pushed)


def _frame_at(subject: Subject, address: int) -> _FrameAddress | None:
    """Return the frame address. Without tables it is known at returns and in bare prologues."""
    if row := subject.frames.row_at(address):
        return None if row.height is None else _FrameAddress(row.base, row.height)
    line = subject.line_around(address)
    if not line or not line.region.is_function:
        return None
    before = subject.lines(line.region.start, line.address)
    is_bare = line.role is Role.RETURN or all(_keeps_stack(subject, each) for each in before)
    return _at_call(subject) if is_bare else None


def _keeps_stack(subject: Subject, line: CodeLine) -> bool:
    if line.role in (*CALLS, *ENDINGS, Role.INVALID):
        return False
    return KnownValues.at_entry(subject.isa).after(subject.decoded(line)).stack_level == 0


def _is_function(subject: Subject, target: Term) -> bool:
    """Whether a target is a function's entry. Its cold part starts with more on the stack."""
    if not (address := address_of(target)) or not (line := subject.line_around(address)):
        return bool(address)  # of the code that a patch adds, only functions can be reached
    is_start = line.region.start == address and _frame_at(subject, address) == _at_call(subject)
    return line.region.section.holds_stubs or is_start
