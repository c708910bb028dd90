"""Letting neighbouring functions share one entry of the unwind tables.

An entry has a header of about 20 bytes, and 8 more in the linker's index. Between two functions,
two directives that take a byte each can do its work.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...machine.flow import Role
from .bisimulation import CHANGES_ROW, Instructions

# An unwinder reads an entry from its start, so longer ones slow exceptions and backtraces down.
_MOST_FUNCTIONS = 8
_REMEMBER, _RESTORE = ".cfi_remember_state", ".cfi_restore_state"


class _Entry(NamedTuple):
    opening: int  # the lines of .cfi_startproc and .cfi_endproc
    closing: int
    code: range  # of instructions
    has_rows: bool
    # It starts with a relative change of height. LLVM does not restore its count of the height.
    is_relative: bool


def shared_entries(code: Instructions) -> Iterator[tuple[range, list[str]]]:
    """Yield lines, each with the text that takes its place."""
    lines = code.file.lines
    for group in _groups(code):
        for before, entry in zip([None, *group], group, strict=False):
            is_last = entry is group[-1]
            directives = [_RESTORE] * before.has_rows if before else [".cfi_startproc"]
            directives += [_REMEMBER] * (entry.has_rows and not is_last)
            yield (
                range(entry.opening, entry.opening + 1),
                [*map(lines[entry.opening].like, directives)],
            )
            if not is_last:
                yield range(entry.closing, entry.closing + 1), []


def _groups(code: Instructions) -> list[list[_Entry]]:
    """Return runs of entries that follow each other in the text and in their section."""
    groups: list[list[_Entry]] = [[]]
    for entry in _entries(code):
        group = groups[-1]
        if entry and group and len(group) < _MOST_FUNCTIONS and _adjoin(code, group[-1], entry):
            group.append(entry)
        else:
            groups.append([entry] if entry else [])
    return [group for group in groups if len(group) > 1]


def _adjoin(code: Instructions, first: _Entry, second: _Entry) -> bool:
    between = code.role[first.code.stop : second.code.start]
    is_in_order = first.code.stop <= second.code.start and set(between) <= {Role.PADDING}
    return (
        is_in_order
        and not second.is_relative
        and code.context(first.code.start) == code.context(second.code.start)
    )


def _entries(code: Instructions) -> Iterator[_Entry | None]:
    """Yield each entry, or `None` for one that says more than where registers are saved."""
    opening, numbers, words = None, list[int](), Counter[str]()
    for number, line in enumerate(code.file.lines):
        if line.statement == ".cfi_startproc":
            opening, numbers, words = number, [], Counter()
        elif line.statement == ".cfi_endproc":
            is_plain = all(map(CHANGES_ROW.match, words)) and words[_REMEMBER] == words[_RESTORE]
            if (
                opening is not None
                and numbers
                and is_plain
                and code.is_whole_entry(numbers[0], numbers[-1])
            ):
                first = next((each for each in words if "cfa_offset" in each), "")
                span = range(numbers[0], numbers[-1] + 1)
                yield _Entry(opening, number, span, bool(words), "adjust" in first)
            else:
                yield None
            opening = None
        elif number in code.at_line:
            numbers.append(code.at_line[number])
        elif ".cfi_" in line.statement:
            words[line.statement.split()[0]] += 1
