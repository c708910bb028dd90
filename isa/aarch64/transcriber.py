"""Any instruction of a pasted AArch64 text, modelled or not, as text for the GNU assembler."""

import re

from mcsynth.errors import InputError
from mcsynth.formats.assembly.body import SourceInstruction
from mcsynth.formats.assembly.labels import listed_address
from mcsynth.formats.assembly.transcript import DirectJump
from mcsynth.machine import ORIGIN, Control

from . import symbols
from .opaque import with_symbol
from .reader import BRANCH, Aarch64Reader, linked_by

_CONTROLS = {
    f"{BRANCH.pattern}|[ct]bn?z": Control.BRANCH,
    "b": Control.JUMP,
    "bl": Control.CALL,
    r"ret\w*|br|blr|brk|udf|nop": Control.TRAP,
}
_LISTED_NAME = re.compile(r"[^<]*<(.+?)(@plt)?>")
_APPLE_OPERAND = re.compile(r"([\w.$]+)@((?:GOT)?PAGE(?:OFF)?)(\s*[-+]\s*\w+)?")


class Aarch64Transcriber(Aarch64Reader):
    def control(self, text: str) -> Control:
        mnemonic = text.split()[0].lower()
        found = (control for names, control in _CONTROLS.items() if re.fullmatch(names, mnemonic))
        return next(found, Control.NEXT)

    def transcribe(self, written: SourceInstruction) -> str | DirectJump:
        mnemonic, row, control = written.mnemonic, written.row, self.control(written.text)
        count = {"c": 1, "t": 2, "a": 1, "l": 1}.get(mnemonic[0], 0)  # operands before an address
        opening = " ".join([mnemonic, *(f"{each}," for each in written.operands[:count])])
        target = ",".join(written.operands[count:]).strip().removeprefix("#")
        name = "".join(symbols.write(linked_by(each)) for each in row.relocations[:1])
        if name.rpartition(":")[2].startswith("."):
            raise InputError("the listing does not name its symbol; give the object file")
        address = None if row.address is None else listed_address(target)
        if control in (Control.BRANCH, Control.JUMP, Control.CALL):
            listed = _LISTED_NAME.fullmatch(target)
            outside = (
                listed[1] if listed else target if address is None else f"{ORIGIN}+{address:#x}"
            )
            return DirectJump(
                opening, "" if name else target, name or outside, control is Control.CALL
            )
        if address is not None and mnemonic in ("adr", "adrp", "ldr", "ldrsw"):
            if not name and (mnemonic != "adrp" or not address):
                raise InputError(
                    "its address has no name here; use objdump -dr, or the object file"
                )
            return f"{opening} {name or f'{ORIGIN}+{address:#x}'}"
        text = " ".join([mnemonic, ", ".join(written.operands)])
        return with_symbol(text, name) if name else _APPLE_OPERAND.sub(_respelled, text)


def _respelled(operand: re.Match[str]) -> str:
    name, part, addend = operand.groups("")
    return symbols.PREFIXES[part] + name + addend
