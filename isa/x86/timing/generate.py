"""Write the tables from llvm-mca's scheduling models: python -m mcsynth.isa.x86.timing.generate"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator

from mcsynth.machine import Address, Form, Instruction, Isa, MemoryKind, Operand, RegisterKind
from mcsynth.term import const

from .. import ia32, x64
from .designs import DESIGNS
from .table import TABLES, TimingRow, path_of, shape_of
from .vectors import name_of, plainer

CORES = tuple(dict.fromkeys(design.table for design in DESIGNS.values()))
TOOL = "llvm-mca-19"

# LLVM's arithmetic units. Those for loads and stores are left out, since `Core` has them.
_PORT = re.compile(r"(?:ALU|Port0?)([0156]|(?<=ALU)[23]|10)|(?<!FP)(D)ivider")
_VECTOR_UNITS = {"FPDivider": "F", "FP0": "p", "FP1": "q", "FP2": "r", "FP3": "s"}
_VECTOR_LOAD = 7  # cycles that LLVM adds for a memory operand, give or take one


def table_text(table: str, tool: str = TOOL) -> str:
    version = re.search(r"LLVM version \S+", _run(tool, "--version"))
    assert version
    named = _scalar_rows if table == "table" else _vector_rows
    cores = ",\n".join(f'"{core}": [\n{_lines(named(tool, core))}\n]' for core in CORES)
    columns = json.dumps([*TimingRow._fields, "instructions"])
    return f'{{"source": "{version[0]}",\n"columns": {columns},\n"cores": {{\n{cores}\n}}}}\n'


def _run(*command: str, text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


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
    source = "".join(f"{isa.codec.format(each, 'att')}\n" for each in samples)
    triple = "x86_64" if isa.word == 64 else "i686"
    report = _run(tool, f"-mtriple={triple}", f"-mcpu={core}", "-instruction-tables", text=source)
    return zip(samples, _parse(report, samples[0].form.vector), strict=True)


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


def _parse(report: str, is_vector: bool) -> Iterator[TimingRow]:
    figures, pressures = (
        part.split("\n\n")[0].strip("\n").splitlines() for part in report.split("Instructions:")[1:]
    )
    units = re.findall(r"^\[[\d.]+\] *- (?:SKL|ICX|ADLP|SPR|Zn\d)(\w+)", report, re.MULTILINE)
    ports = [(found := _PORT.fullmatch(unit)) and (found[1] or found[2]) for unit in units]
    ports = [*map(_VECTOR_UNITS.get, units, ports)] if is_vector else ports
    for figure, pressure in zip(figures, pressures, strict=True):
        operations, latency, _ = figure.split()[:3]
        cells = zip(ports, pressure.split(), strict=False)
        loads = {port.replace("10", "a"): float(x) for port, x in cells if port and x != "-"}
        yield TimingRow(int(operations), int(latency), _port_groups(loads))


def _port_groups(loads: dict[str, float]) -> str:
    """Split the pressure on ports into the two busiest of nested groups, the smallest first."""
    groups = []
    while loads:
        least = min(loads.values())
        groups.append((len(loads), "".join(sorted(loads)), round(least * len(loads))))
        loads = {port: load - least for port, load in loads.items() if load - least > 0.02}
    busiest = sorted(groups, key=lambda group: -group[2] / group[0])[:2]
    return " ".join(f"{ports}:{count}" for _, ports, count in sorted(busiest) if count)


def _scalar_rows(tool: str, core: str) -> Iterator[tuple[str, TimingRow]]:
    rows = _measure(tool, core)
    for name, widths in sorted(rows.items()):
        if "1" in name and widths.items() <= rows[name.replace("1", "i")].items():
            continue
        yield name, (usual := widths.get(32) or widths[max(widths)])
        yield from ((f"{name}{width}", x) for width, x in sorted(widths.items()) if x != usual)


def _lines(rows: Iterable[tuple[str, TimingRow]]) -> str:
    """One line for all the instructions that have the same figures."""
    groups: dict[TimingRow, list[str]] = defaultdict(list)
    for name, row in rows:
        groups[row].append(name)
    return ",\n".join(json.dumps([*row, " ".join(names)]) for row, names in sorted(groups.items()))


if __name__ == "__main__":
    for _table in TABLES:
        path_of(_table).write_text(table_text(_table, *sys.argv[1:]))
