"""Arm cores, by llvm-mca's scheduling models. The figures were not checked on hardware.

`python -m mcsynth.isa.aarch64.timing` writes the table anew.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import cast

from mcsynth.errors import InputError
from mcsynth.machine import Address, Instruction, Kind, MemoryKind, Operand, RegisterKind
from mcsynth.machine.core import Core, Timing
from mcsynth.term import Term, const

from .. import mca
from . import words
from .conditions import CONDITIONS
from .table import FAMILIES, FamilyForm

TABLE = Path(__file__).with_suffix(".json")

_CHEAP_SHIFT = 4  # an addition shifts left by up to so many bits at no cost
_INTEGER_UNIT = re.compile(r"\w+Unit([MS]\d?|ALU\d*|MAC|Div)")
_CONDITION = re.compile(rf"\.({'|'.join(CONDITIONS)})$")


def _name_of(instruction: Instruction) -> str:
    """Return a name that is the same for instructions that take the same time."""
    family, last = cast(FamilyForm, instruction.form).family, instruction.operands[-1:]
    letters = (
        "wx"[x.width // 64] if isinstance(x, RegisterKind) else "im"[isinstance(x, MemoryKind)]
        for x in family.kinds
    )
    is_far = family.name.endswith(".lsl") and cast(Term, last[0]).value > _CHEAP_SHIFT
    return f"{_CONDITION.sub('', family.name)}.{''.join(letters)}{'+' * is_far}"


def _timing(name: str, load_latency: int, instruction: Instruction) -> Timing:
    family = cast(FamilyForm, instruction.form).family
    row = mca.stored_rows(TABLE, name)[_name_of(instruction)]
    ports = mca.port_uses(row.ports, lambda digits: sum(1 << int(each) for each in digits))
    if not family.memory:
        return Timing(row.latency, 1, ports)
    # The models add the access itself. A store that updates its base computes something.
    is_load, updates = family.name.startswith("ld"), "." in family.name
    return Timing(max(row.latency - load_latency, 0) if is_load else updates, 1, ports)


def _core(name: str, width: int, window: int, latency: int, loads: int, stores: int) -> Core:
    """A core with a small window issues in order, so hardly any operations can wait in it."""
    return Core(
        partial(_timing, name, latency),
        width,
        latency,
        window=window,
        scheduler=window // 2 if window > 16 else width,
        forwarding=latency,
        load_ports=(1 << loads) - 1 << 16,
        store_ports=(1 << stores) - 1 << 24,
        branch_ports=1 << 8,
    )


_MODELS = {
    "neoverse-n1": _core("neoverse-n1", width=4, window=128, latency=4, loads=2, stores=1),
    "neoverse-v2": _core("neoverse-v2", width=6, window=320, latency=4, loads=3, stores=2),
    "cortex-a510": _core("cortex-a510", width=3, window=16, latency=2, loads=2, stores=1),
}
CORES = {"generic": _MODELS["neoverse-n1"], **_MODELS}


def _example(number: int, position: int, kind: Kind) -> Operand:
    if isinstance(kind, MemoryKind):
        return Address(kind.width, const(0, 64), kind.bases[-1], kind.indexes[0])
    return kind.choices[position] if isinstance(kind, RegisterKind) else const(number, kind.width)


def _samples() -> Iterator[tuple[str, str]]:
    """Yield names with their instructions. The registers differ, so that no idiom is seen."""
    for family, number in product(FAMILIES, (16, 1)):
        operands = (_example(number, *each) for each in enumerate(family.kinds))
        if not family.form().transfers:
            sample = Instruction(family.form(), tuple(operands))
            if family.name.startswith("adr"):
                yield _name_of(sample), f"{family.name} x0, label"
            with suppress(InputError):
                words.encode(sample)
                yield _name_of(sample), words.write(sample)


def _ports_of(units: list[str]) -> list[str | None]:
    digits = count()
    return [str(next(digits)) if _INTEGER_UNIT.fullmatch(unit) else None for unit in units]


def table_text(tool: str = mca.TOOL) -> str:
    samples = dict(reversed([*_samples()]))
    rows = {x: mca.modelled_rows(tool, "aarch64", x, samples.values(), _ports_of) for x in _MODELS}
    return mca.stored_text(tool, {x: sorted(zip(samples, rows[x], strict=True)) for x in rows})


if __name__ == "__main__":
    TABLE.write_text(table_text())
