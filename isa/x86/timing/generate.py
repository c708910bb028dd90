"""Write table.json from llvm-mca's scheduling models: python -m mcsynth.isa.x86.timing.generate"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator

from mcsynth.machine import Address, Form, Instruction, Isa, MemoryKind, Operand, RegisterKind
from mcsynth.term import const

from .. import ia32, x64
from .table import PATH, TimingRow, shape_of

CORES = ("skylake", "znver3")


def table_text(tool: str = "llvm-mca") -> str:
    version = re.search(r"LLVM version \S+", _run(tool, "--version"))
    assert version
    cores = ",\n".join(f'"{core}": [\n{_lines(_measure(tool, core))}\n]' for core in CORES)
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


def _measure(tool: str, core: str) -> dict[str, dict[int, TimingRow]]:
    rows: dict[str, dict[int, TimingRow]] = defaultdict(dict)
    for isa, triple in ((x64(), "x86_64"), (ia32(), "i686")):
        samples = list(dict.fromkeys(each for form in isa.forms for each in _samples(isa, form)))
        source = "".join(f"{isa.codec.format(each, 'att')}\n" for each in samples)
        options = (f"-mtriple={triple}", f"-mcpu={core}", "-instruction-tables")
        report = _run(tool, *options, text=source)
        for sample, row in zip(samples, _parse(report), strict=True):
            mnemonic, letters, width = shape_of(sample)
            rows[f"{mnemonic}.{letters}"].setdefault(width, row)
    return rows


def _parse(report: str) -> Iterator[TimingRow]:
    figures, pressures = (
        part.split("\n\n")[0].strip("\n").splitlines() for part in report.split("Instructions:")[1:]
    )
    units = re.findall(r"^\[[\d.]+\] *- (?:SKL|Zn3)?(\w+)", report, re.MULTILINE)
    for figure, pressure in zip(figures, pressures, strict=True):
        operations, latency, _ = figure.split()[:3]
        loads = [float(cell.replace("-", "0")) for cell in pressure.split()[: len(units)]]
        busiest = sorted({unit for unit, n in zip(units, loads, strict=True) if n == max(loads)})
        stem = busiest[0].rstrip("0123456789")
        name = stem + "/".join(unit.removeprefix(stem) for unit in busiest)
        yield TimingRow(int(operations), int(latency), name if max(loads) else "", max(loads))


def _lines(rows: dict[str, dict[int, TimingRow]]) -> str:
    """One line for all the instructions that have the same figures."""
    groups: dict[TimingRow, list[str]] = defaultdict(list)
    for name, widths in sorted(rows.items()):
        if "1" in name and widths.items() <= rows[name.replace("1", "i")].items():
            continue
        usual = widths.get(32) or widths[max(widths)]
        groups[usual].append(name)
        for width, row in sorted(widths.items()):
            if row != usual:
                groups[row].append(f"{name}{width}")
    return ",\n".join(json.dumps([*row, " ".join(names)]) for row, names in sorted(groups.items()))


if __name__ == "__main__":
    PATH.write_text(table_text(*sys.argv[1:]))
