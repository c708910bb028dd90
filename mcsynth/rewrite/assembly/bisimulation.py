"""Validation of changes to jumps and unwind directives, from the two texts and their objects.

From the start of each hunk, the old code and the new are followed side by side, past jumps to
labels. They must meet the same instructions, with the same unwind rows, until both arrive at the
same unchanged line or leave in the same way. All other instructions must keep their unwind rows.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ...formats.assembly.lines import inert_lines
from ...formats.unwind import Frame, Row
from ...machine.flow import Role
from ...program.listing import ENDINGS, JUMPS, NOWHERE
from .source import AssemblyFile
from .validate import Hunk, unchanged_lines

CHANGES_ROW = re.compile(
    r"\.cfi_(def_cfa\w*|adjust_cfa_offset|offset|restore\w*|remember_state"
    r"|window_save|negate_ra_state)\b"
)
_UNWINDING = re.compile(rf"{CHANGES_ROW.pattern}|\.cfi_(start|end)proc$")
_LOCAL_LABEL = re.compile(r"\.L[\w.$]+")
_SYMBOL = re.compile(r"[A-Za-z_][\w.$]*(@PLT)?")


class Instructions:
    """The instructions of an assembled file, by their numbers in its index."""

    def __init__(self, file: AssemblyFile) -> None:
        assert file.analysis
        self.file, (index, entries) = file, file.analysis.parts
        self._index, self._destination = index, entries.destination.tolist()
        self.address: list[int] = index.address.tolist()
        self.size: list[int] = index.size.tolist()
        self.role: list[int] = index.role.tolist()
        self._shapes = [index.shapes[each] for each in index.shape.tolist()]
        self._ranges = [index.regions[each] for each in index.region.tolist()]
        numbers = {span: number for number, span in file.spans.items()}
        spans = zip(self.address, self.size, strict=True)
        self.line = [numbers.get(range(start, start + size)) for start, size in spans]
        self.at_line = {line: number for number, line in enumerate(self.line) if line is not None}
        is_pinned = entries.pinned & index.having(Role.PLAIN, Role.BARRIER)
        is_fixed = entries.opaque | is_pinned | file.measured | index.in_regions([*entries.doubts])
        self._is_fixed: list[bool] = is_fixed.tolist()
        self.ends_pair: list[bool] = entries.ends_pair.tolist()
        self.rows: list[Hashable] = [None] * len(index)
        self._is_exact, self._catches = [True] * len(index), [False] * len(index)
        self._handling: list[Hashable] = [None] * len(index)
        for frame in index.binary.frames:
            self._note_rows(frame)
        loaded = (each for each in index.binary.frames if each.section.name == ".eh_frame")
        self._entries = {(each.address, each.address + each.size) for each in loaded}
        sections = {each.address: number for number, each in enumerate(index.binary.sections)}
        self._sections = [sections[each.section.address] for each in self._ranges]

    def context(self, number: int) -> Hashable:
        """Return what a jump must share with its target: the section, and the way to unwind."""
        return self._sections[number], self.rows[number]

    def others(self) -> list[int]:
        """Return the instructions that have no plain line and are no padding."""
        pairs = enumerate(zip(self.line, self.role, strict=True))
        return [at for at, (line, role) in pairs if line is None and role != Role.PADDING]

    def is_whole_entry(self, first: int, last: int) -> bool:
        """Whether an entry of the loaded unwind tables covers just these instructions."""
        return (self.address[first], self.address[last] + self.size[last]) in self._entries

    def key(self, number: int) -> Hashable:
        """Return a value that only interchangeable instructions share, or `None` if it must stay.

        Jumps to labels leave their targets out. An access stays in its function, so that a fault
        is reported there. Any instruction may trap, and the trap may throw an exception.
        """
        role, shape, line = self.role[number], self._shapes[number], self.line[number]
        is_caught = self._catches[number] and shape.accesses
        if line is None or self._is_fixed[number] or is_caught or not self._is_exact[number]:
            return None
        if role == Role.JUMP or (role == Role.BRANCH and shape.instruction):
            operand = self.file.lines[line].statement.split()[-1]
            is_inner = self.target(number) is not None
            if not is_inner and not _SYMBOL.fullmatch(operand):
                return None
            return self.context(number), self.condition(number), None if is_inner else operand
        if not self._is_plain(number) and role not in (Role.RETURN, Role.INDIRECT_JUMP):
            return None
        owner = self._ranges[number].name if shape.accesses else None
        handling = self._handling[number]
        return (code := self._code(number)) and (self.context(number), owner, handling, code)

    def condition(self, number: int) -> Hashable:
        """Return a conditional jump without its target, or `None` for any other instruction."""
        return self._shapes[number].instruction if self.role[number] == Role.BRANCH else None

    def target(self, number: int) -> int | None:
        """Return the instruction that a jump leads to, if it names a local label."""
        line, found = self.line[number], self._destination[number]
        if self.role[number] not in JUMPS or line is None or found == NOWHERE:
            return None
        is_label = _LOCAL_LABEL.fullmatch(self.file.lines[line].statement.split()[-1])
        return found if is_label else None

    def following(self, number: int) -> int | None:
        """Return the instruction that control falls to, if there is one in the same function."""
        is_last = (
            number + 1 == len(self.role) or self._ranges[number + 1] is not self._ranges[number]
        )
        return None if is_last or self.role[number] in ENDINGS else number + 1

    def past_jumps(self, number: int, holding: Hashable = None) -> int | None:
        """Return where control gets to by jumps alone, if the condition `holding` is true."""
        seen = set()
        while (target := self.target(number)) is not None:
            is_taken = self.role[number] == Role.JUMP or (
                holding and self.condition(number) == holding
            )
            if not is_taken or self.context(number) != self.context(target):
                break
            if number in seen:
                return None
            seen.add(number)
            number = target
        return number

    def _is_plain(self, number: int) -> bool:
        """Whether an instruction goes on to the next, and has no effects but its known ones."""
        role, instruction = self.role[number], self._shapes[number].instruction
        is_known = instruction is not None and not instruction.form.synchronizes
        return role == Role.PLAIN or (role == Role.BARRIER and is_known)

    def _code(self, number: int) -> Hashable:
        """Return the bytes and the relocations, unless they depend on the instruction's place."""
        start, size = self.address[number], self.size[number]
        data, relocated = (
            bytearray(self._index.binary.code_at(start, size)),
            self._ranges[number].section.relocated,
        )
        fields = [(at, relocated[start + at]) for at in range(size) if start + at in relocated]
        for at, field in fields:
            order, span = self.file.isa.byte_order, slice(at, at + field.size)
            kept = int.from_bytes(data[span], order) & ~field.mask if field.mask else 0
            data[span] = kept.to_bytes(field.size, order)
        line = self.line[number]
        assert line is not None
        is_named = self._is_plain(number) and all(field.symbol for _, field in fields)
        if (fields and not is_named) or self.file.symbols_on(line) > len(fields):
            return None
        # A field may name only a section, and several sections may have that name.
        symbols = (x for x in self.file.lines[line].names if x in self.file.object.names)
        return bytes(data), *fields, *symbols

    def _note_rows(self, frame: Frame) -> None:
        rows = frame.rows(self.file.isa)
        edges = [*(row.address for row in rows), frame.address + frame.size]
        places = np.searchsorted(self._index.address, edges).tolist()
        for row, start, end in zip(rows, places, places[1:], strict=False):
            if start < end:
                # Only its own function has the right exception table.
                owner = self._ranges[start].name if frame.exceptions else None
                self.rows[start:end] = [(owner, frame.common.augmentation, _rules(row))] * (
                    end - start
                )
                is_exact = row.height is not None and row.elsewhere == row.saved.keys()
                self._is_exact[start:end] = [is_exact] * (end - start)
                self._catches[start:end] = [bool(frame.exceptions)] * (end - start)
        for place, site in enumerate(frame.call_sites):
            start, end = np.searchsorted(self._index.address, (site.start, site.end)).tolist()
            self._handling[start:end] = [place if site.landing else "passed on"] * (end - start)


def flaw_in_jumps(old: Instructions, new: Instructions, hunks: Sequence[Hunk]) -> str | None:
    """Return why the new file may not do the same as the old, or `None` if it is proved to."""
    lines = unchanged_lines(old.file, new.file, hunks)
    same = {old.at_line[a]: new.at_line.get(b) for a, b in lines.items() if a in old.at_line}
    if any(b is None or old.context(a) != new.context(b) for a, b in same.items()):
        return "the unwind tables differ outside the changes"
    if [*map(old.context, old.others())] != [*map(new.context, new.others())]:
        return "the unwind tables differ in inline assembly"
    same.update(zip(old.others(), new.others(), strict=True))  # no hunk holds one
    waiting = list(_starts(old, new, hunks))
    seen: set[tuple[int | None, int | None]] = set()
    while waiting:
        if (pair := waiting.pop()) in seen:
            continue
        seen.add(pair)
        a, b = (
            None if at is None else code.past_jumps(at)
            for code, at in zip((old, new), pair, strict=True)
        )
        if a is None or b is None:
            return "a change holds other text, or leads nowhere"
        if same.get(a) == b:
            continue
        if old.key(a) is None or old.key(a) != new.key(b):
            return f"line {(old.line[a] or 0) + 1} is replaced by other code"
        if old.role[a] not in ENDINGS:
            waiting.append((old.following(a), new.following(b)))
        if (taken := old.target(a)) is not None and (also := new.target(b)) is not None:
            holding = old.condition(a)
            waiting.append((old.past_jumps(taken, holding), new.past_jumps(also, holding)))
    return None


def _starts(
    old: Instructions, new: Instructions, hunks: Sequence[Hunk]
) -> Iterator[tuple[int | None, int | None]]:
    """Yield the first instructions of each hunk, or `None` for one that has other entries."""
    is_inert = list(inert_lines(old.file.lines))
    for hunk in hunks:
        (before, old_text), (after, new_text) = _parts(old, hunk.old), _parts(new, hunk.new)
        is_label = not hunk.old and not after and all(_is_new_label(old.file, x) for x in new_text)
        inner = (n for n in hunk.old if n not in old.at_line)
        is_closed = all(is_inert[n] or _UNWINDING.match(old.file.lines[n].statement) for n in inner)
        if not is_label and (not is_closed or old_text != new_text or bool(before) != bool(after)):
            yield None, None
        elif before:
            is_alike = old.context(before[0]) == new.context(after[0])
            yield before[0], after[0] if is_alike else None


def _parts(code: Instructions, lines: range) -> tuple[list[int], list[str]]:
    """Return the instructions in some lines, and the other statements but unwind directives."""
    others = (code.file.lines[each].statement for each in lines if each not in code.at_line)
    statements = [each for each in others if each and not _UNWINDING.match(each)]
    return [code.at_line[each] for each in lines if each in code.at_line], statements


def _is_new_label(old: AssemblyFile, statement: str) -> bool:
    name = statement.removesuffix(":")
    return name != statement and bool(_LOCAL_LABEL.fullmatch(name)) and name not in old.object.names


def _rules(row: Row) -> Hashable:
    return row.base, row.height, row.elsewhere, row.holders, frozenset(row.saved.items())
