"""Write the tables from llvm-mca's scheduling models: python -m mcsynth.isa.x86.timing.generate"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from mcsynth.machine import Address, Form, Instruction, Isa, MemoryKind, Operand, RegisterKind
from mcsynth.term import const

from ...mca import TOOL, TimingRow, modelled_rows, stored_text
from .. import ia32, x64
from .designs import DESIGNS
from .table import TABLES, path_of, shape_of
from .vectors import name_of, plainer

CORES = tuple(dict.fromkeys(design.table for design in DESIGNS.values()))

# LLVM's arithmetic units. Those for loads and stores are left out, since `Core` has them.
_PORT = re.compile(r"(?:ALU|Port0?)([0156]|(?<=ALU)[23]|10)|(?<!FP)(D)ivider")
_VECTOR_UNITS = {"FPDivider": "F", "FP0": "p", "FP1": "q", "FP2": "r", "FP3": "s"}
_VECTOR_LOAD = 7  # cycles that LLVM adds for a memory operand, give or take one


def table_text(table: str, tool: str = TOOL) -> str:
    named = _scalar_rows if table == "table" else _vector_rows
    return stored_text(tool, {core: named(tool, core) for core in CORES})


def _samples(isa: Isa, form: Form) -> Iterator[Instruction]:
    """With distinct registers, so that no idiom is recognised."""
    for number in (5, 1):
        operands: list[Operand] = []
        for position, kind in enumerate(form.kinds):
            if isinstance(kind, RegisterKind):
                operands.append(kind.choices[(position + 1) % len(kind.choices)])
            elif isinstance(kind, MemoryKind):
                operands.append(Address(kind.width, const(8, isa.word), kind.bases[0]))
            else:
                operands.append(const(number, kind.width))
        yield Instruction(form, tuple(operands))


def _rows(
    tool: str, core: str, isa: Isa, forms: Iterable[Form]
) -> Iterator[tuple[Instruction, TimingRow]]:
    samples = list(dict.fromkeys(each for form in forms for each in _samples(isa, form)))
    lines = (isa.codec.format(each, "att") for each in samples)
    triple = "x86_64" if isa.word == 64 else "i686"
    rows = modelled_rows(tool, triple, core, lines, partial(_ports_of, samples[0].form.vector))
    return zip(samples, rows, strict=True)


def _vector_rows(tool: str, core: str) -> Iterator[tuple[str, TimingRow]]:
    """Yield the figures without those of a load, where no plainer name has the same."""
    found = {name_of(each): row for each, row in _rows(tool, core, x64(), x64().vector_forms())}
    kept: dict[str, TimingRow] = {}
    for name in sorted(found, key=lambda name: (len({*plainer(name)}), name)):
        row, twin = found[name], found.get([*plainer(name)][1])
        if "m" in name.partition(".")[2] and not row.ports:
            row = TimingRow(1, 0, "")
        elif twin and twin is not row:
            row = twin
        elif "m" in name.partition(".")[2]:
            row = TimingRow(
                max(1, row.operations - 1), max(1, row.latency - _VECTOR_LOAD), row.ports
            )
        if row != next((kept[each] for each in plainer(name) if each in kept), None):
            kept[name] = row
    return iter(sorted(kept.items()))


def _measure(tool: str, core: str) -> dict[str, dict[int, TimingRow]]:
    rows: dict[str, dict[int, TimingRow]] = defaultdict(dict)
    for isa in x64(), ia32():
        for sample, row in _rows(tool, core, isa, isa.forms):
            mnemonic, letters, width = shape_of(sample)
            rows[f"{mnemonic}.{letters}"].setdefault(width, row)
    return rows


def _ports_of(is_vector: bool, units: list[str]) -> list[str | None]:
    units = [re.sub(r"^(SKL|ICX|ADLP|SPR|Zn\d)", "", unit) for unit in units]
    found = map(_PORT.fullmatch, units)
    ports = [each and (each[1] or each[2]).replace("10", "a") for each in found]
    return [*map(_VECTOR_UNITS.get, units, ports)] if is_vector else ports


def _scalar_rows(tool: str, core: str) -> Iterator[tuple[str, TimingRow]]:
    rows = _measure(tool, core)
    for name, widths in sorted(rows.items()):
        if "1" in name and widths.items() <= rows[name.replace("1", "i")].items():
            continue
        yield name, (usual := widths.get(32) or widths[max(widths)])
        yield from ((f"{name}{width}", x) for width, x in sorted(widths.items()) if x != usual)


if __name__ == "__main__":
    for _table in TABLES:
        path_of(_table).write_text(table_text(_table, *sys.argv[1:]))
