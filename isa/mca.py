"""Tables of timings: asking llvm-mca's scheduling models for them, and reading them back."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

TOOL = "llvm-mca-19"


class TimingRow(NamedTuple):
    operations: int
    latency: int
    ports: str  # the groups of arithmetic ports that it takes, each with a count: "1:1 05:2"


@cache
def stored_rows(path: Path, core: str) -> dict[str, TimingRow]:
    return {name: TimingRow(*row) for *row, names in _cores(path)[core] for name in names.split()}


@cache
def _cores(path: Path) -> Any:
    return json.loads(path.read_text())["cores"]


def port_uses(text: str, mask: Callable[[str], int]) -> tuple[tuple[int, int], ...]:
    """Read ports such as `1:1 05:2`: one cycle of port 1, and two of ports 0 or 5."""
    pairs = (each.split(":") for each in text.split())
    return tuple((mask(ports), int(count)) for ports, count in pairs)


def stored_text(tool: str, cores: Mapping[str, Iterable[tuple[str, TimingRow]]]) -> str:
    """Return the file that holds the named rows of each core."""
    version = re.search(r"LLVM version \S+", _run(tool, "--version"))
    assert version
    lists = ",\n".join(f'"{core}": [\n{_lines(rows)}\n]' for core, rows in cores.items())
    columns = json.dumps([*TimingRow._fields, "instructions"])
    return f'{{"source": "{version[0]}",\n"columns": {columns},\n"cores": {{\n{lists}\n}}}}\n'


def modelled_rows(
    tool: str,
    triple: str,
    core: str,
    lines: Iterable[str],
    ports_of: Callable[[list[str]], list[str | None]],
) -> Iterator[TimingRow]:
    """Yield a row for each line of assembly. `ports_of` gives a letter to the units that count."""
    options = f"-mtriple={triple}", f"-mcpu={core}", "-instruction-tables"
    report = _run(tool, *options, text="".join(f"{line}\n" for line in lines))
    figures, pressures = (
        part.split("\n\n")[0].strip("\n").splitlines() for part in report.split("Instructions:")[1:]
    )
    ports = ports_of(re.findall(r"^\[[\d.]+\] *- (\w+)", report, re.MULTILINE))
    for figure, pressure in zip(figures, pressures, strict=True):
        operations, latency, _ = figure.split()[:3]
        cells = zip(ports, pressure.split(), strict=False)
        loads = {port: float(load) for port, load in cells if port and load != "-"}
        yield TimingRow(int(operations), int(latency), _port_groups(loads))


def _run(*command: str, text: str = "") -> str:
    import subprocess  # only the generators need it

    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def _port_groups(loads: dict[str, float]) -> str:
    """Split the pressure on ports into the two busiest of nested groups, the smallest first."""
    groups = []
    while loads:
        least = min(loads.values())
        groups.append((len(loads), "".join(sorted(loads)), round(least * len(loads))))
        loads = {port: load - least for port, load in loads.items() if load - least > 0.02}
    busiest = sorted(groups, key=lambda group: -group[2] / group[0])[:2]
    return " ".join(f"{ports}:{count}" for _, ports, count in sorted(busiest) if count)


def _lines(rows: Iterable[tuple[str, TimingRow]]) -> str:
    """One line for all the instructions that have the same figures."""
    groups: dict[TimingRow, list[str]] = defaultdict(list)
    for name, row in rows:
        groups[row].append(name)
    return ",\n".join(json.dumps([*row, " ".join(names)]) for row, names in sorted(groups.items()))
