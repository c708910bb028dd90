"""Assembly text to instructions."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from mcsynth.errors import InputError
from mcsynth.machine import Snippet

from . import att, intel

if TYPE_CHECKING:
    from .codec import X86Codec


def parse(codec: X86Codec, text: str, file: str) -> Snippet:
    matcher, program, lines = codec.matcher, [], []
    rows = [
        (number, part.strip())
        for number, line in enumerate(text.splitlines(), 1)
        for part in line.partition("#")[0].split(";")
        if part.strip()
    ]
    returns = bool(rows) and rows[-1][1] == "ret"
    for number, row in rows[: len(rows) - returns]:
        mnemonic, *rest = row.split(None, 1)
        operands = re.split(r",(?![^()]*\))", rest[0]) if rest else []
        try:
            if "%" in text or "$" in text:
                statement = att.read(matcher.registers, mnemonic, operands, matcher.mnemonics)
            else:
                statement = intel.read(matcher.registers, mnemonic, operands, intel.Dialect())
            program.append(matcher.instruction(statement))
        except InputError as error:
            raise InputError(f"{row}: {error.cause}", file, number) from None
        lines.append(number)
    return Snippet(tuple(program), returns, tuple(lines))
