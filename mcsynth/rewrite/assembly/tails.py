"""Saving bytes across blocks and functions, by jumping to equal code.

Tail merging replaces the end of a block with a jump to another that ends alike. Epilogues gain the
most, since their unwind rows go too. Branch chaining sends a far branch to a nearby jump that has
the same target.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import count
from typing import NamedTuple

from ...formats.assembly.lines import inert_lines
from ...machine.flow import Role
from ...program.listing import ENDINGS
from .bisimulation import CHANGES_ROW, Instructions, flaw_in_jumps
from .frames import shared_entries
from .source import AssemblyFile
from .validate import Hunk, flaw_in_layout

log = logging.getLogger("mcsynth")

_BYTES_A_DIRECTIVE, _BYTES_AN_ENTRY = 2, 16  # about, in the unwind tables
_LONGEST_TAIL = 64  # instructions
# The linker gives a function more stack if its own code refers to one that has no split stack.
_SPLIT_STACK = b".note.GNU-split-stack"


class Redirection(NamedTuple):
    """Some lines give way to one jump. With no `mnemonic`, an unwind entry runs on instead."""

    lines: range
    mnemonic: str
    host: int  # the line that it jumps to
    saving: int  # bytes, by estimate


def with_shared_tails(file: AssemblyFile) -> tuple[AssemblyFile, list[Redirection]]:
    """Return the file with shared tails and unwind entries, if that is proved and smaller."""
    if not file.analysis or not file.isa.branching or _SPLIT_STACK in file.object.data:
        return file, []
    code = Instructions(file)
    planner = _TailPlanner(code)
    found = [*planner.merged_tails(), *planner.chained_branches()]
    entries = list(shared_entries(code))
    if not (changes := _changes(file, found) + entries):
        return file, []
    closings = (at for at, _ in entries if file.lines[at.start].statement == ".cfi_endproc")
    found += [Redirection(lines, "", lines.start, _BYTES_AN_ENTRY) for lines in closings]
    text, hunks = _spliced(file, changes)
    new = file.with_text(text)
    if flaw := flaw_in_jumps(code, Instructions(new), hunks) or flaw_in_layout(file, new):
        log.warning(
            "%s: its jumps stay as they are, since the final check fails: %s", file.name, flaw
        )
        return file, []
    return (new, found) if new.object.size < file.object.size else (file, [])


class _TailPlanner:
    def __init__(self, code: Instructions) -> None:
        assert code.file.isa.branching and code.file.isa.flow
        self._jump_sizes = code.file.isa.flow().jump_sizes
        self._short = self._jump_sizes[0][0]
        self._code, self._lines = code, code.file.lines
        self._jump = code.file.isa.branching.always.mnemonic
        self._is_inert = list(inert_lines(self._lines))
        self._gone: set[int] = set()  # instructions that are replaced
        # A suffix tree of the tails that stay. Each node lists where its tail starts.
        self._children: dict[tuple[Hashable, Hashable], int] = {}
        self._hosts: dict[int, list[int]] = defaultdict(list)

    def merged_tails(self) -> Iterator[Redirection]:
        code = self._code
        numbers = range(len(code.role))
        targets = {code.target(each) for each in numbers if code.role[each] == Role.JUMP}
        for label in sorted(each for each in targets if each):
            if code.following(label - 1) == label:
                for start, node in self._suffixes(label - 1, label):
                    self._hosts[node].append(start)
        for last in (each for each in numbers if code.role[each] in ENDINGS):
            target = code.target(last)
            suffixes = (
                [*self._suffixes(last, None)] if target is None else self._before_jump(last, target)
            )
            first, best = last + 1, None
            for start, node in suffixes:
                if start < last and not self._is_straight(start):
                    break
                found = self._merged(start, last, self._hosts[node])
                if found and found.saving > (best.saving if best else 0):
                    first, best = start, found
            self._gone.update(range(first, last + 1))
            yield from filter(None, [best])
            for start, node in suffixes:
                self._hosts[node] += [start] * (start < first)

    def chained_branches(self) -> Iterator[Redirection]:
        code, jumps = self._code, defaultdict[tuple[int, Hashable], list[int]](list)
        for number in range(len(code.role)):
            target = code.target(number)
            if target is not None and number not in self._gone and code.key(number):
                jumps[target, code.context(number)].append(number)
        for (target, context), group in jumps.items():
            stays = {each for each in group if code.size[each] == self._short}
            for number in group if context == code.context(target) else ():
                if number in stays or not code.condition(number):
                    continue
                if (after := code.following(number)) and code.role[after] == Role.PADDING:
                    continue  # the validator cannot pair code that has no line
                kinds = None, code.condition(number)
                fit = (
                    x
                    for x in group
                    if x != number and x not in self._gone and code.condition(x) in kinds
                )
                near = [each for each in fit if self._jump_size(number, each) == self._short]
                if near:
                    host = max(near, key=lambda each: (each in stays, each))
                    stays.add(host)
                    self._gone.add(number)
                    line, saving = self._line(number), code.size[number] - self._short
                    mnemonic = self._lines[line].statement.split()[0]
                    yield Redirection(range(line, line + 1), mnemonic, self._line(host), saving)

    def _before_jump(self, last: int, target: int) -> list[tuple[int, int]]:
        """Return the tails that end in a jump to a label. They match those that fall to it."""
        code = self._code
        if not code.key(last) or code.context(last) != code.context(target):
            return []
        alone = self._node(("jump", target), None)
        return [(last, alone), *self._suffixes(last - 1, target)]

    def _suffixes(self, last: int, target: int | None) -> Iterator[tuple[int, int]]:
        """Yield the start and the node of each tail that ends at `last`, the shortest first."""
        code, node = self._code, self._node(("to", target), None)
        for start in range(last, max(last - _LONGEST_TAIL, -1), -1):
            is_linked = (start == last and target is None) or code.following(start)
            if not is_linked or not (key := code.key(start)):
                return
            node = self._node(node, (key, code.target(start)))
            yield start, node

    def _node(self, parent: Hashable, key: Hashable) -> int:
        return self._children.setdefault((parent, key), len(self._children))

    def _is_straight(self, number: int) -> bool:
        """Whether nothing but unwind directives stands between an instruction and the next."""
        between = range(self._line(number) + 1, self._line(number + 1))
        return self._line(number) < self._line(number + 1) and all(
            self._is_inert[each] or CHANGES_ROW.match(self._lines[each].statement)
            for each in between
        )

    def _merged(self, start: int, last: int, hosts: list[int]) -> Redirection | None:
        if not (hosts := [each for each in hosts if not self._code.ends_pair[each]]):
            return None
        code, lines = self._code, range(self._line(start), self._line(last) + 1)
        host = min(hosts, key=lambda each: abs(each - start))
        directives = sum(bool(CHANGES_ROW.match(self._lines[each].statement)) for each in lines)
        directives *= _rows_may_go(code.file, lines)
        saving = sum(code.size[start : last + 1]) - self._jump_size(start, host)
        return Redirection(
            lines, self._jump, self._line(host), saving + directives * _BYTES_A_DIRECTIVE
        )

    def _jump_size(self, start: int, host: int) -> int:
        distance = self._code.address[host] - self._code.address[start] - self._short
        return next(size for size, reach in self._jump_sizes if abs(distance) <= reach)

    def _line(self, number: int) -> int:
        line = self._code.line[number]
        assert line is not None
        return line


def _next_row_change(file: AssemblyFile, start: int) -> int | None:
    """Return the line of the first unwind directive from `start` on, if no code comes before it."""
    for number in range(start, len(file.lines)):
        if file.lines[number].statement.startswith(".cfi_"):
            return number
        if number in file.spans:
            break
    return None


def _rows_may_go(file: AssemblyFile, lines: range) -> bool:
    """Whether the code after a tail does not depend on the unwind directives within it."""
    if (number := _next_row_change(file, lines.stop)) is None:
        return False
    after = file.lines[number].statement.split()[0]
    within = {
        file.lines[each].statement.split()[0]
        for each in lines
        if CHANGES_ROW.match(file.lines[each].statement)
    }
    if ".cfi_restore_state" in within:
        return False
    return after in (".cfi_endproc", ".cfi_restore_state") or (
        after in (".cfi_def_cfa", ".cfi_def_cfa_offset")
        and within <= {after, ".cfi_def_cfa_offset"}
    )


def _changes(file: AssemblyFile, found: list[Redirection]) -> list[tuple[range, list[str]]]:
    """Return lines, each with the text that takes its place."""
    names = (name for number in count() if (name := f".Lshared{number}") not in file.object.names)
    labels = {host: next(names) for host in sorted({each.host for each in found})}
    changes = [(range(host, host), [f"{label}:\n"]) for host, label in labels.items()]
    for lines, mnemonic, host, _ in found:
        others = [file.lines[each] for each in lines if each not in file.spans]
        if _rows_may_go(file, lines):
            if any(each.statement == ".cfi_remember_state" for each in others):
                restore = _next_row_change(file, lines.stop)
                assert restore
                changes += [(range(restore, restore + 1), [])] * (
                    file.lines[restore].statement == ".cfi_restore_state"
                )
            others = [each for each in others if not CHANGES_ROW.match(each.statement)]
        jump = file.lines[lines.start].like(f"{mnemonic}\t{labels[host]}")
        changes.append((lines, [jump, *(each.text for each in others)]))
    return changes


def _spliced(file: AssemblyFile, changes: list[tuple[range, list[str]]]) -> tuple[str, list[Hunk]]:
    """Return the new text and its hunks."""
    texts, hunks, done = list[str](), list[Hunk](), 0
    for lines, new in sorted(changes, key=lambda change: (change[0].start, change[0].stop)):
        texts += [line.text for line in file.lines[done : lines.start]]
        hunks.append(Hunk(lines, range(len(texts), len(texts) + len(new))))
        texts += new
        done = lines.stop
    return "".join([*texts, *(line.text for line in file.lines[done:])]), hunks
