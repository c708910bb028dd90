"""The code that makes a function's frame, uses it and takes it down."""

from collections.abc import Sequence
from dataclasses import replace

from mcsynth.machine import Address, Instruction, Location, Program

from . import words

_PAIR = 16  # bytes
_EXTENSIONS = {"ldrb": "uxtb", "ldrh": "uxth", "ldrsb": "sxtb", "ldrsh": "sxth", "ldrsw": "sxtw"}


def frame_code(saved: Sequence[Location], size: int) -> tuple[Program, Program]:
    """Return a prologue that saves registers at the top of `size` bytes, and its epilogue."""
    names, area = [at.name.lower() for at in saved], -(-8 * len(saved) // _PAIR) * _PAIR
    prologue, epilogue = list[Instruction](), list[Instruction]()
    for index in range(0, len(names), 2):
        pair = names[index : index + 2]
        store, load = ("stp", "ldp") if pair[1:] else ("str", "ldr")
        place = ["[sp", f"#{8 * index}]"]
        prologue.append(words.read(store, pair + (place if index else ["[sp", f"#{-area}]!"])))
        epilogue.append(words.read(load, pair + (place if index else ["[sp]", f"#{area}"])))
    if names[:2] == ["x29", "x30"]:  # a frame record
        prologue.append(words.read("mov", ["x29", "sp"]))
    if size > area:
        prologue.append(words.read("sub", ["sp", "sp", f"#{size - area}"]))
        epilogue.append(words.read("add", ["sp", "sp", f"#{size - area}"]))
    return tuple(prologue), tuple(reversed(epilogue))


def widened_access(instruction: Instruction, place: Address) -> Program | None:
    """Return code that does the same with a narrow variable, if it has 32 bits at `place`."""
    mnemonic, place = instruction.form.mnemonic, replace(place, width=32)
    names = (each.name.lower() for each in instruction.operands if isinstance(each, Location))
    whole = next(names, "wzr")
    low = f"w{whole[1:]}"

    def access(name: str) -> Instruction:
        found = words.read(name, [low, "[sp]"])
        return Instruction(found.form, (*found.operands[:-1], place))

    if mnemonic in ("strb", "strh"):
        return (access("str"),)
    extension = _EXTENSIONS.get(mnemonic)
    return (access("ldr"), words.read(extension, [whole, low])) if extension else None
