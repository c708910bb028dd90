"""The timing of vector instructions."""

import re
from collections.abc import Iterator

from mcsynth.machine import Address, Instruction, Location

from ...mca import TimingRow
from .table import rows_of

_LETTERS = {128: "x", 256: "y"}
_ZEROING = re.compile(r"v?(pxor|xorp.|andnp.|pandn|psub[bwdq]|pcmpgt[bwd])")
_ALL_ONES = re.compile(r"v?pcmpeq[bwd]")
_COPY = re.compile(r"v?mov(dq[au]|[au]p[sd])")


def name_of(instruction: Instruction) -> str:
    """Return the mnemonic and a letter for each run of operands of one kind, as in `vpsllw.yi`."""
    letters = (
        _LETTERS.get(x.width, "r") if isinstance(x, Location) else "im"[isinstance(x, Address)]
        for x in instruction.operands
    )
    return instruction.form.mnemonic + "." + _without_repeats("".join(letters))


def _without_repeats(letters: str) -> str:
    return re.sub(r"(.)\1+", r"\1", letters)


def plainer(name: str) -> Iterator[str]:
    """Yield a name and then ever plainer ones. The table has a row where a step changes figures."""
    mnemonic, _, letters = name.partition(".")
    in_registers = _without_repeats(re.sub(r"([xy])m", r"\1", letters))
    narrow = _without_repeats(in_registers.replace("y", "x"))
    yield from (name, f"{mnemonic}.{in_registers}", f"{mnemonic}.{narrow}")
    yield f"{mnemonic.removeprefix('v')}.{narrow}"


def row_for(core: str, name: str) -> TimingRow:
    rows = rows_of(core, "vectors")
    return next(rows[each] for each in plainer(name) if each in rows)


def idiom_of(instruction: Instruction) -> str:
    """Return "zero", "ones" or "copy" for what the cores see through while they rename."""
    mnemonic, operands = instruction.form.mnemonic, instruction.operands
    if not operands:
        return "zero"
    if not all(isinstance(each, Location) for each in operands):
        return ""
    if operands[-1] is not operands[-2]:
        return "copy" if _COPY.fullmatch(mnemonic) else ""
    return "zero" if _ZEROING.fullmatch(mnemonic) else "ones" * bool(_ALL_ONES.fullmatch(mnemonic))
