"""What happens when a call throws: read from a function's exception table, and written as one.

In the IR a call's landing pad is a block that opens with a marker. The marker is an opaque
instruction that names what is caught, so the validator compares that like any other effect.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ..formats.assembly.writing import byte_lines, word_directive
from ..formats.dwarf import INDIRECT, OMITTED, encoded_size, is_relative, leb128
from ..formats.linking import Symbol
from ..formats.unwind import ExceptionTable
from ..machine import Control, Cpu, Instruction, OpaqueEffect
from ..machine.linkage import Irregular, PseudoForm
from ..term import TRUE
from .names import Names


class Clause(NamedTuple):
    """The landing pad gets the `selector`. Above 0 it catches a type, below 0 all but some.

    Each type has its index in the table, and the name of its entry; that of any type is empty.
    """

    selector: int
    types: tuple[tuple[int, str], ...]


class Handler(NamedTuple):
    """Without clauses the pad only cleans up. `pushed` bytes of arguments are released first."""

    clauses: tuple[Clause, ...] = ()
    pushed: int = 0
    terminates: bool = False  # the table leaves the call out, which ends the program


class Personality(NamedTuple):
    """The routine that reads a function's exception table, and how pointers are encoded."""

    name: str
    encoding: int
    table_encoding: int
    type_encoding: int


class TableRow(NamedTuple):
    """A call site, by labels. It has no `pad` if an exception goes on to the caller."""

    start: str
    end: str
    pad: str | None
    clauses: tuple[Clause, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LandingForm(PseudoForm):
    handler: Handler


TERMINATE = Instruction(
    PseudoForm("terminated", (), lambda cpu: cpu.fault_if(TRUE), control=Control.TRAP)
)


@cache
def landing_marker(handler: Handler) -> Instruction:
    caught = ", ".join(f"{each.selector}: {each.types}" for each in handler.clauses)
    name = "terminate" if handler.terminates else f"catch {caught}" if caught else "clean up"
    meaning = _stepping(name, handler.pushed)
    return Instruction(LandingForm(name, (), meaning, synchronizes=True, handler=handler))


@cache
def pop_marker(size: int) -> Instruction:
    """Follows a call whose callee removes `size` bytes of arguments."""
    name = f"callee pops {size}"
    return Instruction(PseudoForm(name, (), _stepping(name, size), synchronizes=True))


def _stepping(name: str, step: int) -> Callable[[Cpu], None]:
    def meaning(cpu: Cpu) -> None:
        cpu.opaque(OpaqueEffect(name, (), (), ordered=True))
        if step:
            cpu[cpu.isa.stack_pointer] = cpu[cpu.isa.stack_pointer] + step

    return meaning


def pointer_base(names: Names, base: Symbol, encoding: int) -> Symbol:
    """An indirect pointer leads to a word that nothing writes, whatever its section says."""
    if encoding & INDIRECT and base.address in names.binary.references:
        return base._replace(size=names.binary.isa.word // 8, is_stub=True)
    return base


def read_clauses(
    names: Names, table: ExceptionTable, action: int, named: Callable[[Symbol], str]
) -> tuple[Clause, ...]:
    """Follow a chain of action records from its address."""
    isa = names.binary.isa

    def entry(index: int) -> tuple[int, str]:
        place = table.types - index * encoded_size(table.type_encoding, isa.word)
        if place not in names.binary.references:
            return index, ""
        (base, addend), _ = names.target(place, place)
        if addend:
            raise Irregular("its exception table names a type in an unusual way")
        return index, named(pointer_base(names, base, table.type_encoding))

    return tuple(
        Clause(selector, tuple(map(entry, table.type_indexes(isa, selector))))
        for selector in table.selectors(isa, action)
    )


def table_lines(
    rows: Sequence[TableRow],
    personality: Personality,
    label: str,
    start: str,
    spelled: Callable[[str], str],
    word: int,
) -> Iterator[str]:
    """Yield the exception table of a function that begins at the label `start`."""
    actions = bytearray()
    firsts: dict[tuple[Clause, ...], int] = {(): 0}
    for clauses in dict.fromkeys(row.clauses for row in rows if row.clauses):
        firsts[clauses] = len(actions) + 1
        for place, clause in enumerate(clauses, 1):
            actions += leb128(clause.selector) + bytes([place < len(clauses)])
    clauses_used = [clause for row in rows for clause in row.clauses]
    has_types = any(clause.selector for clause in clauses_used)
    encoding = personality.type_encoding if has_types else OMITTED
    yield from (f"{label}:", f".byte {OMITTED:#x}, {encoding:#x}")
    yield from (f".uleb128 {label}_types-{label}_head", f"{label}_head:") * has_types
    yield from (".byte 1", f".uleb128 {label}_actions-{label}_sites", f"{label}_sites:")
    for row in rows:
        pad = f"{row.pad}-{start}" if row.pad else "0"
        yield f".uleb128 {row.start}-{start}, {row.end}-{row.start}, {pad}, {firsts[row.clauses]}"
    yield f"{label}_actions:"
    yield from byte_lines(bytes(actions), len(actions))
    if not has_types:
        return
    types = dict(entry for clause in clauses_used for entry in clause.types)
    directive = word_directive(encoded_size(encoding, word))
    for index in range(max(types, default=0), 0, -1):
        name = types.get(index) and spelled(types[index]) + "-." * is_relative(encoding)
        yield f"{directive} {name or 0}"
    yield f"{label}_types:"
    lists = bytearray()
    for clause in sorted((each for each in clauses_used if each.selector < 0), reverse=True):
        data = b"".join(leb128(index, signed=False) for index, _ in clause.types) + b"\0"
        lists = lists.ljust(offset := -clause.selector - 1, b"\0")
        lists[offset : offset + len(data)] = data
    yield from byte_lines(bytes(lists), len(lists))


def pushed_directive(size: int) -> str:
    return ".cfi_escape 0x2e, " + ", ".join(map(hex, leb128(size, signed=False)))
