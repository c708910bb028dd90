"""Translation validation of a rewritten assembly file, from the two texts and their objects.

A `Hunk` only says where to look. Outside the hunks the texts must be the same. Each hunk's
new code, as the assembler made it and with its relocations, is proved against the old object's
code and liveness, as a certificate's change is. Nothing of the search or the cache is used.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...budget import Budget
from ...errors import InputError
from ...formats.assembly.lines import inert_lines
from ...machine import Code, Cpu, Instruction, Isa, Program
from ...machine.liveness import written_by
from ...machine.operands import fitting
from ...program.certificate import stands_for
from ...proof import Proved, check
from ...spec import lift
from ...term import Term, offset
from .source import AssemblyFile

_PROOF_WORK = 0.3  # nominal seconds


class Hunk(NamedTuple):
    """The `new` lines take the place of the `old` ones. Both count from 0."""

    old: range
    new: range


def flaws(
    old: AssemblyFile, new: AssemblyFile, hunks: Sequence[Hunk], features: tuple[str, ...]
) -> dict[Hunk, str]:
    """Return the hunks that are not proved, each with the reason.

    If anything else differs, no hunk is to blame, and `InputError` is raised.
    """
    unchanged_lines(old, new, hunks)
    validator = _Validator(old, new, features)
    return {hunk: flaw for hunk in hunks if (flaw := validator.flaw(hunk))}


def flaw_in_layout(old: AssemblyFile, new: AssemblyFile) -> str | None:
    """Return what the assembler or the linker would get wrong, now that the code has moved."""
    entries = zip(old.table_entries, new.table_entries, strict=True)
    if not all(now.fits_like(before) for before, now in entries):
        return "a jump table no longer reaches its cases"
    if _entered_pairs(new) - _entered_pairs(old):
        return "a jump leads between two instructions that the linker may rewrite as one"
    return None


def _entered_pairs(file: AssemblyFile) -> Counter[str]:
    """Count, by their symbols, the pairs whose second instruction is an entry."""
    kinds = file.isa.flow().relocations.values() if file.isa.flow else ()
    if not any(kind.base == "page" for kind in kinds) or not file.analysis:
        return Counter()
    index, entries = file.analysis.parts
    seconds = np.flatnonzero(entries.ends_pair & entries.marked)
    places = zip(index.region[seconds].tolist(), index.address[seconds].tolist(), strict=True)
    return Counter(index.regions[number].section.relocated[at].symbol for number, at in places)


@cache
def is_move_through_stack(isa: Isa, move: Instruction, pair: Program) -> bool:
    """Whether `pair` is proved to differ from `move` only in the word below the stack pointer."""
    try:
        spec = lift(isa, (move,), frame=()).with_stack_scratch(isa.word // 8, past_red_zone=False)
        return isinstance(check(spec, isa.codec.encode(pair), Budget(_PROOF_WORK)), Proved)
    except InputError:
        return False


def moves_stack(isa: Isa, program: Program) -> bool:
    """Whether code writes the stack pointer, so that a push within it could meet its own data."""
    return any(isa.stack_pointer in written_by(isa, each) for each in program)


def pushes_constant(push: Instruction) -> bool:
    return isinstance(push.operands[0], Term)


def unchanged_lines(old: AssemblyFile, new: AssemblyFile, hunks: Sequence[Hunk]) -> dict[int, int]:
    """Map each old line outside the hunks to its new one. Raises `InputError` if any differs."""
    before = _outside(old, [each.old for each in hunks])
    after = _outside(new, [each.new for each in hunks])
    texts = (
        [[file.lines[each].text for each in gap] for gap in gaps]
        for file, gaps in ((old, before), (new, after))
    )
    if next(texts) != next(texts):
        raise InputError("the new text differs outside the changes; nothing is written", old.name)
    return dict(zip(chain(*before), chain(*after), strict=True))


def _outside(file: AssemblyFile, spans: list[range]) -> list[range]:
    """Return the lines before, between and after the spans."""
    starts, stops = [0, *(s.stop for s in spans)], [*(s.start for s in spans), len(file.lines)]
    if any(start > stop for start, stop in zip(starts, stops, strict=True)):
        raise InputError("the changes overlap; nothing is written", file.name)
    return list(map(range, starts, stops))


class _Validator:
    def __init__(self, old: AssemblyFile, new: AssemblyFile, features: tuple[str, ...]) -> None:
        self._old, self._new, self._isa, self._features = old, new, old.isa, features
        self._windows = {
            number: (source, index)
            for source in old.windows
            for index, number in enumerate(source.lines)
        }
        self._is_inert = list(inert_lines(new.lines))

    def flaw(self, hunk: Hunk) -> str | None:
        old, new = self._old, self._new
        first, last = (self._windows.get(n) for n in (hunk.old.start, hunk.old.stop - 1))
        if not first or not last or first[0] is not last[0]:
            return "it is not within one straight-line region"
        window = first[0].site.window.part(first[1], last[1] + 1)
        address = old.spans[hunk.old.start].start

        numbers = [n for n in hunk.new if new.lines[n].syntax]
        kept = [n for n in hunk.new if not new.lines[n].syntax and new.lines[n].statement]
        wanted = [line.statement for n in hunk.old if not (line := old.lines[n]).syntax]
        if [new.lines[n].statement for n in kept] != [*filter(None, wanted)] or not all(
            self._is_inert[n] for n in kept
        ):
            return "its labels or directives differ"
        codes = [code for code in map(new.code_of, numbers) if code]
        if len(codes) != len(numbers):
            return "it does not assemble to straight-line, modelled code"

        verdict = stands_for(window, _joined(codes), 0, self._features)
        if isinstance(verdict, Proved):
            return None
        folded, pushes = self._without_pushes(codes)
        if pushes:
            assert old.analysis
            program = window.program + self._isa.codec.decode(_joined(folded)).program
            pushed = self._isa.codec.decode(_joined([codes[at] for at in pushes])).program
            is_free = old.analysis.may_push(address, all(map(pushes_constant, pushed)))
            if not is_free or moves_stack(self._isa, program):
                return "its push may overwrite the red zone, or leave a secret on the stack"
            if self._isa.stack_pointer.name in window.keeps:
                return "the unwind tables do not describe its push"
            verdict = stands_for(window, _joined(folded), 0, self._features)
        return None if isinstance(verdict, Proved) else verdict.reason

    def _without_pushes(self, codes: list[Code]) -> tuple[list[Code], list[int]]:
        """Return the code with a move for each push and pop, and the indexes of the pushes."""
        codec, folded, pushes = self._isa.codec, list(codes), list[int]()
        for index in range(len(codes) - 1):
            pair = codec.decode(_joined(codes[index : index + 2])).program
            if index - 1 not in pushes and (move := _move_for(self._isa, pair)):
                folded[index : index + 2] = codec.encode((move,)), Code(b"")
                pushes.append(index)
        return folded, pushes


@cache
def _move_for(isa: Isa, pair: Program) -> Instruction | None:
    """Return the instruction that copies what a push and a pop copy."""
    stack = isa.stack_pointer
    if [len(each.operands) for each in pair] != [1, 1]:
        return None
    if offset(Cpu(isa).run(pair[:1]).peek(stack), stack.initial) != -(isa.word // 8):
        return None
    moves = fitting(isa.forms_with(()), pair[1].operands + pair[0].operands)
    plain = (each for each in moves if Cpu(isa).run([each]).written.keys().isdisjoint(isa.flags))
    return next((each for each in plain if is_move_through_stack(isa, each, pair)), None)


def _joined(codes: Sequence[Code]) -> Code:
    data, relocations = b"", []
    for code in codes:
        relocations += [replace(each, offset=each.offset + len(data)) for each in code.relocations]
        data += code.data
    return Code(data, tuple(relocations))
