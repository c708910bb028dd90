"""Which bits of registers and flags an instruction needs, derived from its meaning."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache

from ..term import FALSE, Term, subterms
from ..term.operators import ADD, AND, CONCAT, EXTRACT, ITE, MUL, NOT, OR, SUB, XOR
from .cpu import Access, BlockCpu, OpaqueEffect
from .instruction import Instruction, Program
from .isa import Isa
from .location import Location

# For each whole register or flag, a mask of its bits that matter.
Live = Mapping[Location, int]


def demanded_bits(roots: Iterable[tuple[Term, int]]) -> dict[Term, int]:
    """Return, for each subterm, the bits on which the given bits of the given terms may depend."""
    masks: dict[Term, int] = {}
    for term, mask in roots:
        masks[term] = masks.get(term, 0) | mask
    for term in reversed(subterms(masks)):
        if mask := masks.get(term, 0):
            for arg, needed in zip(term.args, _through(term, mask), strict=False):
                masks[arg] = masks.get(arg, 0) | needed
    return masks


def demanded(isa: Isa, roots: Iterable[tuple[Term, int]]) -> dict[Location, int]:
    """The initial bits on which the given bits of the given terms may depend."""
    masks, state = demanded_bits(roots), _by_initial(isa)
    found = sorted((state[term], mask) for term, mask in masks.items() if term in state)
    return {at: mask & at.mask for (_, at), mask in found if mask & at.mask}


@cache
def _by_initial(isa: Isa) -> dict[Term, tuple[int, Location]]:
    return {at.initial: (n, at) for n, at in enumerate(isa.locations + isa.opaque_locations)}


def _through(term: Term, mask: int) -> tuple[int, ...]:
    op, last = term.op, term.args[-1] if term.args else term
    if op is EXTRACT:
        return ((mask & term.ones) << term.value,)
    if op is CONCAT:
        return mask >> last.width, mask & last.ones
    if op is AND and last.is_const:
        return (mask & last.value,)
    if op in (NOT, AND, OR, XOR):
        return mask, mask
    if op in (ADD, SUB, MUL):
        return ((1 << (mask & term.ones).bit_length()) - 1,) * 2
    return (1, mask, mask) if op is ITE else (-1, -1, -1)


def is_dead(isa: Isa, instruction: Instruction, after: Live) -> bool:
    """Whether an instruction stores nothing, and writes no register or flag that is live."""
    cpu = _effects(isa, instruction)
    is_pure = cpu.memory is isa.initial_memory and not instruction.form.synchronizes
    return is_pure and not any(after.get(at) for at in cpu.written)


def live_union(sets: Iterable[Live]) -> dict[Location, int]:
    union: dict[Location, int] = {}
    for location, bits in (item for each in sets for item in each.items() if item[1]):
        union[location] = union.get(location, 0) | bits
    return union


def written_by(isa: Isa, instruction: Instruction) -> Iterable[Location]:
    """The whole registers and the flags that an instruction may change."""
    return _effects(isa, instruction).written.keys()


def values_written(isa: Isa, instruction: Instruction) -> Mapping[Location, Term]:
    """Return the new value of each whole register or flag, as a term over the state before."""
    return _effects(isa, instruction).written


def accesses_of(isa: Isa, instruction: Instruction) -> Sequence[Access]:
    return _effects(isa, instruction).accesses


def may_fault(isa: Isa, instruction: Instruction) -> bool:
    return _effects(isa, instruction).faults is not FALSE


def is_idle(isa: Isa, instruction: Instruction) -> bool:
    """Whether an instruction does nothing at all, as a copy of a register to itself."""
    cpu = _effects(isa, instruction)
    is_inert = not (instruction.form.transfers or cpu.accesses or cpu.exits) and cpu.faults is FALSE
    return is_inert and all(new is at.initial for at, new in cpu.written.items())


def inputs_of(isa: Isa, instruction: Instruction) -> Live:
    """Return what an instruction reads, if all the registers that it writes are live."""
    written = _effects(isa, instruction).written
    return dict(_needs(isa, instruction, tuple(at.mask * (at.width > 1) for at in written)))


def live_before(isa: Isa, instruction: Instruction, after: Live) -> Live:
    """Return what is live before an instruction. Accesses, faults and jumps always matter.

    `after` a jump is what is live at its target or at the next instruction.
    """
    written = _effects(isa, instruction).written
    live = dict(after)
    for location, mask in _needs(isa, instruction, tuple([live.pop(at, 0) for at in written])):
        live[location] = live.get(location, 0) | mask
    return live


def live_throughout(
    isa: Isa, program: Program, at_end: Live, kept: Iterable[Location]
) -> list[Live]:
    """Return what is live before each instruction of a straight-line program, and at its end."""
    always = {at: at.mask for at in kept}
    live: list[Live] = [{**at_end, **always}]
    for instruction in reversed(program):
        live.append({**live_before(isa, instruction, live[-1]), **always})
    return live[::-1]


class _Recorder(BlockCpu):
    """Lists the values that a call or an opaque instruction hands to what is not modelled."""

    def __init__(self, isa: Isa) -> None:
        super().__init__(isa)
        self.handed: list[Term] = []

    def call(self, target: Term) -> None:
        self.handed.append(target)

    def opaque(self, effect: OpaqueEffect) -> None:
        self.handed += [self[each] for each in effect.reads]
        super().opaque(effect)


@lru_cache(maxsize=1 << 14)
def _effects(isa: Isa, instruction: Instruction) -> _Recorder:
    (cpu := _Recorder(isa)).run([instruction])
    return cpu


@lru_cache(maxsize=1 << 14)
def _needs(
    isa: Isa, instruction: Instruction, masks: tuple[int, ...]
) -> tuple[tuple[Location, int], ...]:
    cpu = _effects(isa, instruction)
    always = [cpu.memory, cpu.faults, *cpu.handed, *(access.address for access in cpu.accesses)]
    always += [term for decision in cpu.exits for term in decision]
    roots = [*zip(cpu.written.values(), masks, strict=True), *((term, -1) for term in always)]
    return tuple(demanded(isa, roots).items())
