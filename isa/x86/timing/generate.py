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
from .designs import DESIGNS
from .table import PATH, TimingRow, shape_of

CORES = tuple(dict.fromkeys(design.table for design in DESIGNS.values()))
TOOL = "llvm-mca-19"

# LLVM's arithmetic units. Those for loads and stores are left out, since `Core` has them.
_PORT = re.compile(r"(?:ALU|Port0?)([0156]|(?<=ALU)[23]|10)|(?<!FP)(D)ivider")


def table_text(tool: str = TOOL) -> str:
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
    units = re.findall(r"^\[[\d.]+\] *- (?:SKL|ICX|ADLP|SPR|Zn\d)(\w+)", report, re.MULTILINE)
    ports = [(found := _PORT.fullmatch(unit)) and (found[1] or found[2]) for unit in units]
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
