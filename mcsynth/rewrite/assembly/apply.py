"""Improving a file's windows, writing the changes into its text, and confirming the result."""

from __future__ import annotations

import logging
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from ...budget import Budget
from ...deadline import cut_off
from ...formats.assembly.lines import Line
from ...machine import Cost, Instruction, Isa, Program
from ...machine.liveness import is_idle
from ...machine.operands import encoded_size
from ..draft import Change
from ..findings import Describer, Finding, Place
from ..rounds import idioms_for
from ..scan import Coverage, Scanner
from .source import AssemblyFile, SourceWindow
from .stack import through_stack
from .tails import with_shared_tails
from .validate import Hunk, flaw_in_layout, flaws, moves_stack, pushes_constant

log = logging.getLogger("mcsynth")

_TIMES_THE_READING = 4  # is kept back from the search, to write and confirm its results


class TextEdit(NamedTuple):
    source: SourceWindow
    change: Change
    items: Program

    @property
    def lines(self) -> range:
        """Return the old lines from its first instruction to its last."""
        numbers = self.source.lines
        return range(numbers[self.change.start], numbers[self.change.end - 1] + 1)


class Rewritten(NamedTuple):
    file: AssemblyFile
    findings: list[Finding]
    coverage: Coverage
    hunks: Sequence[Hunk] = ()

    def old_line(self, new: int) -> int:
        """Return the line of the input that a line of `file` stands for."""
        place = bisect_right(self.hunks, new, key=lambda hunk: hunk.new.start)
        if not place:
            return new
        old, changed = self.hunks[place - 1]
        return old.start if new in changed else new - changed.stop + old.stop


def rewrite_assembly(
    file: AssemblyFile, scanner: Scanner, budget: Budget, borrow_stack: bool, quiet: bool = False
) -> Rewritten:
    """Improve a file. With `borrow_stack`, code may use the word below the stack pointer.

    If `quiet`, the changes are not described as findings.
    """
    start, analysis = time.monotonic(), file.analysis
    if not analysis:
        return Rewritten(file, [], Coverage(0, {}, 0, 0))
    sources = None
    with cut_off(budget):
        sources = file.windows
    if sources is None:
        raise TimeoutError("the time ran out before all its code was read")
    counts = Counter(source.site.window for source in sources)
    log.info("%s: searching %d distinct windows", file.name, len(counts))
    kept_back = (time.monotonic() - start) * _TIMES_THE_READING
    windows = sorted(counts, key=counts.__getitem__, reverse=True)
    found = dict(scanner.improve(windows, Budget(seconds=budget.seconds_left - kept_back)))
    editor = _Editor(
        file, scanner, bool(found) and borrow_stack and scanner.settings.cost == "size"
    )
    reached = [each for each in sources if each.site.window in found]
    edits = [edit for each in reached for edit in editor.edits(each, found[each.site.window])]
    new, proved = _validated(file, edits, tuple(scanner.settings.features))
    if scanner.settings.cost == "size" and new.object.size > file.object.size:
        new, proved = file, {}  # as alignment can make it
    cost = Cost.of(file.isa, scanner.settings.cost, scanner.settings.cpu)
    describer, findings = Describer(analysis.binary, cost, padded=False), []
    for (site, lines), change, _ in () if quiet else proved.values():
        place = Place(site.address, site.section, site.symbol, 0)
        finding = describer.finding(site.window, change, place, counts[site.window])
        findings.append(replace(finding, line=lines[change.start] + 1))
    left = analysis.left | file.left
    coverage = Coverage(analysis.instructions, left, len(counts), len(found))
    return Rewritten(new, findings, coverage, list(proved))


def with_tails_merged(rewritten: Rewritten) -> Rewritten:
    """Add the savings across blocks. They come last, since they hide liveness from windows."""
    file, findings = rewritten.file, list(rewritten.findings)
    new, redirections = with_shared_tails(file)
    for lines, mnemonic, host, saving in redirections:
        numbers = [each for each in lines if each in file.spans] or lines
        before = tuple(" ".join(file.lines[each].statement.split()) for each in numbers)
        after = (f"{mnemonic} line {rewritten.old_line(host) + 1}",) if mnemonic else ()
        size, line = (
            sum(len(file.spans.get(n, ())) for n in numbers),
            rewritten.old_line(lines.start),
        )
        findings.append(Finding(before, after, saving, (), size=size, line=line + 1))
    return Rewritten(new, findings, rewritten.coverage)


class _Editor:
    def __init__(self, file: AssemblyFile, scanner: Scanner, borrow_stack: bool) -> None:
        self._file, self._isa = file, file.isa
        self._idioms = idioms_for(file.isa, tuple(scanner.settings.features))
        self._borrow_stack = borrow_stack

    def edits(self, source: SourceWindow, changes: list[Change]) -> Iterator[TextEdit]:
        isa, old = self._isa, source.site.window.program
        found = {(each.start, each.end): each.program(isa) for each in changes}
        for index, instruction in enumerate(old):
            is_changed = any(start <= index < end for start, end in found)
            if not is_changed and len(self._shortened(source, index, instruction)) > 1:
                found[index, index + 1] = (instruction,)
        for (start, end), new in found.items():
            # An idle instruction would be read back as padding or as a marker.
            needed = tuple(each for each in new if not is_idle(isa, each))
            items = needed
            if not moves_stack(isa, old[start:end] + needed):
                items = tuple(x for each in needed for x in self._shortened(source, start, each))
            code = isa.codec.encode(items)
            yield TextEdit(source, Change(start, end, code), items)

    def _shortened(self, source: SourceWindow, start: int, instruction: Instruction) -> Program:
        """Return a push and a pop if they are shorter. The change begins at index `start`."""
        file = self._file
        # Two more rows of an unwind table would take more bytes than the code saves.
        may_push = (
            self._borrow_stack and self._isa.stack_pointer.name not in source.site.window.keeps
        )
        new = through_stack(self._idioms, instruction) if may_push else ()
        assert file.analysis
        address = file.spans[source.lines[start]].start
        is_free = len(new) > 1 and file.analysis.may_push(address, pushes_constant(new[0]))
        return new if is_free else (instruction,)


def _validated(
    file: AssemblyFile, edits: list[TextEdit], features: tuple[str, ...]
) -> tuple[AssemblyFile, dict[Hunk, TextEdit]]:
    """Return the final file, and the edits that are proved in that very text."""
    while edits:
        new, hunks, written = _written(file, edits)
        # An assembler may pass over the shortest encoding, as for `add eax, offset x@GOTOFF`.
        wrong = {edit for edit, number, item in written if _is_longer(new, number, item)}
        for hunk, flaw in flaws(file, new, list(hunks), features).items():
            message = "%s:%d: left as it is, since the final check of a change fails: %s"
            log.warning(message, file.name, hunk.old.start + 1, flaw)
            wrong.add(hunks[hunk])
        if not wrong and (cause := flaw_in_layout(file, new)):
            log.warning("%s: left as it is, since the final check fails: %s", file.name, cause)
            break
        if not wrong:
            return new, hunks
        edits = [edit for edit in edits if edit not in wrong]
    return file, {}


def _written(
    file: AssemblyFile, edits: list[TextEdit]
) -> tuple[AssemblyFile, dict[Hunk, TextEdit], list[tuple[TextEdit, int, Instruction]]]:
    """Return the new file, the edits' hunks in order, and each new instruction's line."""
    plans: dict[int, tuple[TextEdit, list[Instruction], Instruction | None]] = {}
    for edit in edits:
        plans |= _plan(edit)
    texts: list[str] = []
    starts: list[int] = []  # for each old line, its first new one
    written: list[tuple[TextEdit, int, Instruction]] = []
    for number, line in enumerate(file.lines):
        starts.append(len(texts))
        if number not in plans:
            texts.append(line.text)
            continue
        edit, items, kept = plans[number]
        texts += [line.like(line.comment)] * bool(line.comment and not kept)
        for item in items:
            written.append((edit, len(texts), item))
            texts.append(line.text if item is kept else line.like(_spelled(file.isa, item, line)))
            texts[-1] += "\n" * (not texts[-1].endswith("\n"))
    starts.append(len(texts))
    new = file.with_text("".join(texts))
    hunks = {
        Hunk(edit.lines, range(starts[edit.lines.start], starts[edit.lines.stop])): edit
        for edit in sorted(edits, key=lambda edit: edit.lines.start)
    }
    return new, hunks, written


def _plan(edit: TextEdit) -> dict[int, tuple[TextEdit, list[Instruction], Instruction | None]]:
    """Return what each old line becomes. An instruction that stays keeps its text."""
    window, span = edit.source.site.window, slice(edit.change.start, edit.change.end)
    numbers, old = edit.source.lines[span], window.program[span]
    sizes = [end - start for start, end in pairwise(window.offsets)][span]
    # An instruction that was not spelled in the shortest way counts as another.
    same = [
        each if encoded_size(window.target, (each,)) == size else None
        for each, size in zip(old, sizes, strict=True)
    ]
    items: list[list[Instruction]] = [[] for _ in old]
    kept: list[Instruction | None] = [None for _ in old]
    matcher = SequenceMatcher[Instruction | None](None, same, edit.items, autojunk=False)
    for kind, first, last, start, end in matcher.get_opcodes():
        for index, item in enumerate(edit.items[start:end], first):
            place = min(index, max(last - 1, first), len(old) - 1)
            items[place].append(item)
            if kind == "equal":
                kept[place] = item
    return {number: (edit, items[index], kept[index]) for index, number in enumerate(numbers)}


def _spelled(isa: Isa, item: Instruction, line: Line) -> str:
    assert line.syntax
    text = isa.codec.format(item, line.syntax)
    return text.replace(" ", "\t", 1) if "\t" in line.statement else text


def _is_longer(file: AssemblyFile, number: int, instruction: Instruction) -> bool:
    return len(file.spans.get(number, ())) > encoded_size(file.isa, (instruction,))
