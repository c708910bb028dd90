"""Improving a file's passages, writing the changes into its text, and confirming the result."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from ...budget import Budget
from ...deadline import cut_off
from ...errors import InputError
from ...machine import Address, Cost, Cpu, Instruction, Isa, Program
from ...proof import Proved, check
from ...spec import lift
from ...term import Term, leaves
from ..draft import Change
from ..findings import Describer, Finding, Place
from ..rounds import idioms_for
from ..scan import Coverage, Scanner
from .lines import Line, read_lines
from .passages import AssemblyFile, Passage
from .stack import through_stack, with_free_stack

log = logging.getLogger("mcsynth")

# Of code, for a push and a pop that need two more rows in the unwinding tables.
_LEAST_GAIN_FOR_ROWS = 2
_TIMES_THE_READING = 3  # is kept back from the search, to write and confirm its results

# An instruction, or a directive.
_Item = Instruction | str


class Edit(NamedTuple):
    passage: Passage
    change: Change
    items: tuple[_Item, ...]


class Rewritten(NamedTuple):
    file: AssemblyFile
    findings: list[Finding]
    coverage: Coverage


def rewrite_assembly(
    file: AssemblyFile, scanner: Scanner, budget: Budget, borrow_stack: bool
) -> Rewritten:
    """With `borrow_stack`, code may use the word below the stack pointer to become smaller."""
    start, analysis = time.monotonic(), file.analysis
    if not analysis:
        return Rewritten(file, [], Coverage(0, {}, 0, 0))
    passages = None
    with cut_off(budget):
        passages = list(file.passages())
    if passages is None:
        raise TimeoutError("the time ran out before all its code was read")
    counts = Counter(passage.site.window for passage in passages)
    log.info("%s: searching %d distinct windows", file.name, len(counts))
    kept_back = (time.monotonic() - start) * _TIMES_THE_READING
    windows = sorted(counts, key=counts.__getitem__, reverse=True)
    found = dict(scanner.improve(windows, Budget(seconds=budget.seconds_left - kept_back)))
    editor = _Editor(
        file, scanner, bool(found) and borrow_stack and scanner.settings.cost == "size"
    )
    reached = [each for each in passages if each.site.window in found]
    edits = [edit for each in reached for edit in editor.edits(each, found[each.site.window])]
    while True:
        new, written = _written(file, edits)
        wrong = set(_misassembled(new, written))
        # An assembler may pass over the shortest encoding, as for `add eax, offset x@GOTOFF`.
        wrong |= {edit for edit, number, item in written if _is_longer(new, number, item)}
        if not wrong:
            break
        edits = [edit for edit in edits if edit not in wrong]
    cost = Cost.of(file.isa, scanner.settings.cost, scanner.settings.cpu)
    describer, findings = Describer(analysis.binary, cost, padded=False), []
    for (site, lines), change, _ in edits:
        place = Place(site.address, site.section, site.symbol, 0)
        finding = describer.finding(site.window, change, place, counts[site.window])
        findings.append(replace(finding, line=lines[change.start] + 1))
    left = analysis.left | file.left
    return Rewritten(new, findings, Coverage(analysis.instructions, left, len(counts), len(found)))


class _Editor:
    def __init__(self, file: AssemblyFile, scanner: Scanner, borrow_stack: bool) -> None:
        self._file, self._isa = file, file.isa
        self._idioms = idioms_for(file.isa, tuple(scanner.settings.features))
        analysis = borrow_stack and file.analysis
        lines = file.spans.values()
        self._free = with_free_stack(analysis, file.sites, lines) if analysis else set()

    def edits(self, passage: Passage, changes: list[Change]) -> Iterator[Edit]:
        isa, old = self._isa, passage.site.window.program
        found = {
            (each.start, each.end): new
            for each in changes
            if _links_alike(isa, old[each.start : each.end], new := each.program(isa))
        }
        for index, instruction in enumerate(old):
            is_changed = any(start <= index < end for start, end in found)
            if not is_changed and len(self._shortened(passage, instruction)) > 1:
                found[index, index + 1] = (instruction,)
        for (start, end), new in found.items():
            needed = (each for each in new if not _is_idle(isa, each))
            items = tuple(item for each in needed for item in self._shortened(passage, each))
            code = isa.codec.encode(tuple(item for item in items if isinstance(item, Instruction)))
            yield Edit(passage, Change(start, end, code), items)

    def _shortened(self, passage: Passage, instruction: Instruction) -> tuple[_Item, ...]:
        site, size = passage.site, self._idioms.size
        if site.symbol not in self._free:
            return (instruction,)
        new = through_stack(self._idioms, instruction)
        if len(new) == 1 or self._isa.stack_pointer.name not in site.window.keeps:
            return new
        is_described = self._file.lines[passage.lines[0]].is_described
        if not is_described or size(instruction) - size(*new) < _LEAST_GAIN_FOR_ROWS:
            return (instruction,)
        (push, pop), word = new, self._isa.word // 8
        return push, f".cfi_adjust_cfa_offset {word}", pop, f".cfi_adjust_cfa_offset {-word}"


def _is_idle(isa: Isa, instruction: Instruction) -> bool:
    """Such as a copy of a register to itself, which would be read back as padding."""
    cpu = Cpu(isa).run([instruction])
    return not cpu.accesses and all(new is at.initial for at, new in cpu.written.items())


def _links_alike(isa: Isa, old: Program, new: Program) -> bool:
    """Linkers read the instruction around a reference to a symbol's slot, so its shape stays."""
    kinds = isa.flow().relocations.values() if isa.flow else ()
    suffixes = tuple(kind.suffix for kind in kinds if kind.slot and kind.suffix)

    def references(program: Program) -> set[tuple[Term, bool, bool, bool]]:
        found = set()
        for operand in (operand for each in program for operand in each.operands):
            if isinstance(operand, Address):
                found.add((operand.displacement, True, bool(operand.base), bool(operand.index)))
            elif isinstance(operand, Term):
                found.add((operand, False, False, False))
        return {
            each for each in found if any(at.name.endswith(suffixes) for at in leaves(each[:1]))
        }

    return references(new) <= references(old)


def _written(
    file: AssemblyFile, edits: list[Edit]
) -> tuple[AssemblyFile, list[tuple[Edit, int, Instruction]]]:
    """The new file, and the line in it of each instruction of each edit."""
    plans: dict[int, tuple[Edit, list[_Item], Instruction | None]] = {}
    for edit in edits:
        plans |= _plan(edit)
    texts: list[str] = []
    written: list[tuple[Edit, int, Instruction]] = []
    for number, line in enumerate(file.lines):
        if number not in plans:
            texts.append(line.text)
            continue
        edit, items, kept = plans[number]
        texts += [_like(line, line.comment)] * bool(line.comment and not kept)
        for item in items:
            if isinstance(item, Instruction):
                written.append((edit, len(texts), item))
            texts.append(line.text if item is kept else _like(line, _spelled(file.isa, item, line)))
            texts[-1] += "\n" * (not texts[-1].endswith("\n"))
    if not edits:
        return file, []
    try:
        new = AssemblyFile(file.name, read_lines("".join(texts), file.name), file.isa)
    except InputError as error:
        raise InputError(
            f"with the changes, {error.cause}; nothing is written", file.name
        ) from None
    return new, written


def _plan(edit: Edit) -> dict[int, tuple[Edit, list[_Item], Instruction | None]]:
    """What each old line becomes. The item that is the line's own instruction keeps its text."""
    window, span = edit.passage.site.window, slice(edit.change.start, edit.change.end)
    numbers, old = edit.passage.lines[span], window.program[span]
    sizes = [end - start for start, end in pairwise(window.offsets)][span]
    # An instruction that was not spelled in the shortest way counts as another.
    same = [
        each if len(window.target.codec.encode((each,)).data) == size else None
        for each, size in zip(old, sizes, strict=True)
    ]
    items: list[list[_Item]] = [[] for _ in old]
    kept: list[Instruction | None] = [None for _ in old]
    matcher = SequenceMatcher[_Item | None](None, same, edit.items, autojunk=False)
    for kind, first, last, start, end in matcher.get_opcodes():
        for index, item in enumerate(edit.items[start:end], first):
            place = min(index, max(last - 1, first), len(old) - 1)
            items[place].append(item)
            if kind == "equal" and isinstance(item, Instruction):
                kept[place] = item
    return {number: (edit, items[index], kept[index]) for index, number in enumerate(numbers)}


def _spelled(isa: Isa, item: _Item, line: Line) -> str:
    if isinstance(item, str):
        return item
    assert line.syntax
    text = isa.codec.format(item, line.syntax)
    return text.replace(" ", "\t", 1) if "\t" in line.statement else text


def _like(line: Line, statement: str) -> str:
    """With the line's indentation and ending."""
    indentation = line.text[: len(line.text) - len(line.text.lstrip())]
    return indentation + statement + ("\r\n" if line.text.endswith("\r\n") else "\n")


def _misassembled(
    file: AssemblyFile, written: list[tuple[Edit, int, Instruction]]
) -> Iterator[Edit]:
    for edit, number, instruction in written:
        if not _is_assembled(file, number, instruction):
            line, text = edit.passage.lines[edit.change.start], file.isa.codec.format(instruction)
            message = "%s:%d: left as it is, since `%s` assembles to other code"
            log.warning(message, file.name, line + 1, text)
            yield edit


def _is_assembled(file: AssemblyFile, number: int, instruction: Instruction) -> bool:
    """Whether the line gives the proved bytes, or another spelling that is proved the same."""
    isa, got = file.isa, file.code_of(number)
    proved = isa.codec.encode((instruction,))
    if got is None:
        return False
    spec = got != proved and lift(isa, (instruction,), frame=())
    return not spec or isinstance(check(spec, got, Budget(1)), Proved)


def _is_longer(file: AssemblyFile, number: int, instruction: Instruction) -> bool:
    return len(file.spans.get(number, ())) > len(file.isa.codec.encode((instruction,)).data)
