"""From code to the spec that it meets."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ..errors import InputError
from ..ir import with_forward_jumps
from ..machine import Access, Cpu, Isa, Location, Program
from ..machine.jumps import destination, has_jumps
from ..machine.references import references
from ..machine.vectors import features_of_code
from ..term import (
    FALSE,
    TRUE,
    Term,
    any_of,
    const,
    eq,
    ite,
    load,
    offset,
    rebuild,
    subterms,
)
from ..term.operators import ITE, UNDEFINED
from .conditions import is_impossible
from .ordered import Event, OrderedCpu
from .spec import Goal, Spec, overlap
from .theory import split_span


def lift(
    isa: Isa,
    program: Program,
    *,
    lines: Sequence[int] = (),
    file: str | None = None,
    pre: Term = TRUE,
    frame: Collection[Location] | None = None,
) -> Spec:
    """Return the spec that a program meets. `lines` and `file` place its errors.

    Given `frame`, the registers known to point into a private frame, the spec is ordered: all
    stores and all other loads keep their number, order, width and values, each such load may return
    a value that another thread wrote, and a divide that may fault stays.
    """
    if (forward := with_forward_jumps(isa, program)) is not program:
        program, lines = forward, ()
    cpu, defined = Cpu(isa) if frame is None else OrderedCpu(isa, frame), _Defined()

    def refusal(index: int, cause: str) -> InputError:
        text = isa.codec.format(program[index])
        return InputError(f"`{text}` {cause}", file, lines[index] if lines else None)

    accesses_after = []
    for index, instruction in enumerate(program):
        try:
            accesses_after.append(len(cpu.run([instruction]).accesses))
        except InputError as error:
            raise refusal(index, error.cause) from None
        if cpu.exits or (destination(instruction, index) or 0) > len(program):
            raise refusal(
                index, "leaves the code, and a spec describes only code that runs through"
            )
    for index, location, when in cpu.undefined_reads:
        if not is_impossible(pre & when):
            raise refusal(index, f"reads {location.name}, which may be undefined there")
    for index, value in enumerate(cpu.stack_values[1:]):
        if not is_impossible(pre & defined.unless(value)):
            raise refusal(index, "may leave the stack pointer undefined")

    free_bytes, relation = list(_released_stack(cpu) if frame is None else ()), TRUE
    for position, value in _stored_values(cpu):
        undefined = defined.unless(value)
        if not is_impossible(pre & cpu.accesses[position].guard & undefined):
            write, *later = cpu.accesses[position:]
            span, index = (write.address, write.size), bisect_right(accesses_after, position)
            if has_jumps(program):
                raise refusal(index, "may leave undefined bytes, in code that jumps")
            if any(overlap((each.address, each.size), span) is not FALSE for each in later):
                raise refusal(index, "may leave undefined bytes where later code reads or writes")
            free_bytes.append(span)
            relation &= undefined | eq(load(isa.final_memory, write.address, value.width), value)

    goals, features = {}, features_of_code(program)
    for location in isa.locations + isa.vectors * bool(features):
        care = _complement(defined(cpu.undefined.get(location) or const(0, location.width)))
        goal = Goal(defined(cpu.peek(location)), care)
        goals[location] = replace(goal, value=location.initial) if goal.is_free else goal
    allowed = (
        Access(
            defined(each.address), each.size, each.writes, defined(each.level), defined(each.guard)
        )
        for each in cpu.accesses
    )
    spec = Spec(
        isa,
        goals,
        defined(cpu.memory),
        tuple(dict.fromkeys((defined(address), size) for address, size in free_bytes)),
        defined(relation),
        allowed=tuple(dict.fromkeys(allowed)),
        stack_values=tuple(dict.fromkeys(map(defined, cpu.stack_values))),
        references=references(isa, program),
        features=features,
    ).assuming(pre)
    if (aligned := defined(cpu.aligned)) is not TRUE:
        if is_impossible(pre := pre & aligned):
            raise InputError("the code always faults on an address that is not aligned", file)
        spec = replace(spec, pre=pre)
    if isinstance(cpu, OrderedCpu):
        events = (
            Event(each.kind, *map(defined, (each.address, each.value, each.result, each.memory)))
            for each in cpu.events
        )
        return replace(spec, frame=frozenset(cpu.frame), events=tuple(events))
    safe = pre & ~defined(cpu.faults)
    if safe is not pre and is_impossible(safe):
        raise InputError(f"the code always raises {isa.fault}", file)
    return replace(spec, pre=safe)


class _Defined:
    """Removes undefined values from terms, and tracks when a term depends on one."""

    def __init__(self) -> None:
        self._terms: dict[Term, Term] = {}
        self._undefined: dict[Term, Term] = {}  # when, for the terms that hold such a value

    def __call__(self, term: Term) -> Term:
        terms, undefined = self._terms, self._undefined
        for inner in subterms([term], known=terms):
            if inner.op is UNDEFINED:
                terms[inner], undefined[inner] = const(0, inner.width), TRUE
            elif undefined.keys().isdisjoint(inner.args):
                terms[inner] = inner
            else:
                args = [terms[arg] for arg in inner.args]
                whens = [undefined.get(arg, FALSE) for arg in inner.args]
                if inner.op is ITE:
                    undefined[inner] = whens[0] | ite(args[0], *whens[1:])
                    # An arm that only depends on an undefined value may have bits that count.
                    if any(arms := [arm.op is UNDEFINED for arm in inner.args[1:]]):
                        args[1] = args[2] = args[2 if arms[0] else 1]
                else:
                    undefined[inner] = any_of(whens)
                terms[inner] = rebuild(inner, args)
        return terms[term]

    def unless(self, term: Term) -> Term:
        """A condition that holds wherever `term` depends on an undefined value."""
        self(term)
        return self._undefined.get(term, FALSE)


def _complement(mask: Term) -> Term:
    if mask.op is ITE and mask.args[1].is_const and mask.args[2].is_const:
        return ite(mask.args[0], ~mask.args[1], ~mask.args[2])
    return ~mask


def _stored_values(cpu: Cpu) -> list[tuple[int, Term]]:
    """Return each write's index among the accesses, and the value that it stores."""
    positions = (position for position, access in enumerate(cpu.accesses) if access.writes)
    return list(zip(positions, cpu.stored_values, strict=True))


def _released_stack(cpu: Cpu) -> Iterator[tuple[Term, int]]:
    """Yield the bytes that the code writes on the stack and leaves below the stack pointer."""
    for access in cpu.accesses if cpu.isa.frees_released_stack else ():
        height = offset(access.address, access.level)
        depth = offset(cpu.peek(cpu.isa.stack_pointer), access.address)
        if access.writes and height is not None and depth is not None:
            first, end = max(0, -height), min(access.size, depth)
            yield from split_span(access.address + first, end - first)
