"""Cutting an equation between vectors wherever neither side computes across the cut."""

from collections.abc import Iterator
from itertools import pairwise

from ..term import TRUE, Term, eq, from_lanes, lanes, offset, subterms, to_signed
from ..term.lanewise import WIDEST_LANE, Slicer
from ..term.operators import AND, CONCAT, EQ, EXTRACT, ITE, LOAD, NOT, OR, STORE, XOR


def lanes_of(goal: Term, memories: bool) -> list[Term]:
    """Return claims that together imply `goal`. Without `memories` they are equivalent to it."""
    if goal.op is not EQ or not (goal.args[0].width or memories):
        return [goal]
    a, b = goal.args
    pairs = [(a, b)] if a.width else _stored_pairs(a, b)
    if pairs is None:
        return [goal]
    claims = (claim for pair in pairs for claim in _cut(*pair))
    return [claim for claim in dict.fromkeys(claims) if claim is not TRUE]


def _cut(a: Term, b: Term) -> Iterator[Term]:
    (free_a, joints_a), (free_b, joints_b) = _seams(a), _seams(b)
    words = sum(1 << low for low in range(0, a.width, WIDEST_LANE))
    cuts, slicer = free_a & free_b & (joints_a | joints_b | words), Slicer()
    places = [0, *(low for low in range(1, a.width) if cuts >> low & 1), a.width]
    for low, end in pairwise(places):
        yield eq(slicer(a, low, end - low), slicer(b, low, end - low))


def _seams(vector: Term) -> tuple[int, int]:
    """Return masks of the places where a cut splits no operation, and where parts are joined."""
    seams: dict[Term, tuple[int, int]] = {}
    for term in subterms([vector]):
        free, joints = 0, 0
        if not term.width:
            continue
        if not term.args or term.op is LOAD:
            free = term.ones
        elif term.op is EXTRACT:
            free, joints = (mask >> term.value & term.ones for mask in seams[term.args[0]])
        elif term.op is CONCAT:
            (high, low), below = (seams[arg] for arg in term.args), term.args[1].width
            free, joints = ((x | 1) << below | y for x, y in zip(high, low, strict=True))
        elif term.width > WIDEST_LANE and term.op in (NOT, AND, OR, XOR, ITE):
            free = term.ones
            for arg in term.args[term.op is ITE :]:
                free, joints = free & seams[arg][0], joints | seams[arg][1]
        seams[term] = free, joints
    return seams[vector]


def _stored_pairs(a: Term, b: Term) -> list[tuple[Term, Term]] | None:
    """Return values whose equality makes two memories equal, if both write the same bytes."""
    pairs = []
    while a is not b:
        if a.op is not STORE or b.op is not STORE:
            return None
        pointer = a.args[1]
        (a, old), (b, new) = _peeled(a, pointer), _peeled(b, pointer)
        if old.keys() != new.keys():
            return None
        pairs.append(
            (from_lanes(old[at] for at in sorted(old)), from_lanes(new[at] for at in sorted(new)))
        )
    return pairs


def _peeled(memory: Term, pointer: Term) -> tuple[Term, dict[int, Term]]:
    """Return the memory below the last stores through one pointer, and the bytes stored."""
    written: dict[int, Term] = {}
    while memory.op is STORE and (start := offset(memory.args[1], pointer)) is not None:
        data = lanes(memory.args[2], 8)[:: 1 if memory.byte_order == "little" else -1]
        places = {
            to_signed(at & pointer.ones, pointer.width): x for at, x in enumerate(data, start)
        }
        memory, written = memory.args[0], places | written
    return memory, written
