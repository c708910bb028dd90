"""Operands as debuggers and decompilers show them, in a form that an assembler would take."""

import re

from mcsynth.errors import InputError

_BARE_NUMBER = re.compile(r"(?<![\w.$@?'])(?:\d[0-9A-Fa-f]*|[0-9A-F]+)(?![\w.$@?'])")
_NAMED_SEGMENT = re.compile(r"(?i)\bptr [sd]s:\[[er]\w\w?\w?\b")
# IDA's, Ghidra's, OllyDbg's, radare2's and MSVC's names for places on the stack
_FRAME_SLOT = re.compile(
    r"\b(?:var|arg)_[0-9A-Fa-f]+h?\b|(?<=[+\[] )(?:local|param)_\w+|\b(?i:local|arg)\.\d+"
    r"|(?<![\w$])[\w$]*\$\w*(?=\[[er][sb]p)"
)
_IDA_VARIABLE = re.compile(r"(?:\w\w:)?([dq]?word|byte)_[0-9A-F]+\b.*")
_DEMANGLED_TYPE = re.compile(  # as Compiler Explorer shows MSVC's variables
    r"(?:(?<=PTR )|(?<=FLAT:)|(?<=OFFSET ))(?:(?:unsigned|char|short|int|long|__int64|bool) )+"
    r"(?:(?:const|volatile|\*) )*(?=\w)"
)
_JUMP_ADDRESS = re.compile(r".*\(([0-9a-f`]{5,17})h?\)|(?:\w+\.)?([0-9a-f`]{8,17})h?", re.I)


def names_usual_segment(statement: str) -> bool:
    """Whether a statement names a default segment, as OllyDbg and x64dbg do, with bare hex."""
    return bool(_NAMED_SEGMENT.search(statement))


def in_radix(operand: str, radix: int | None) -> str:
    """Return the operand with its bare numbers marked as being in `radix`."""

    def marked(number: re.Match[str]) -> str:
        if len(number[0].lstrip("0")) <= 1 and number[0].isdigit():
            return number[0]
        if radix is None:
            advice = "include the instructions' bytes, or write hex with 0x"
            raise InputError(
                f"debuggers print hex with no prefix, so {number[0]} may be hex; {advice}"
            )
        return f"0x{number[0]}"

    return operand if radix == 10 else _BARE_NUMBER.sub(marked, operand)


def without_tool_names(operand: str) -> str:
    if slot := _FRAME_SLOT.search(operand):
        advice = "include the line that defines it, or the instructions' bytes"
        raise InputError(f"the offset {slot[0]} is unknown; {advice}")
    operand = _DEMANGLED_TYPE.sub("", operand)
    variable = _IDA_VARIABLE.fullmatch(operand)
    return f"{variable[1]} ptr {operand}" if variable else operand


def jump_target(operand: str) -> str:
    """Return the address in a target such as `f+10h (0401010h)` or `module.00401010`."""
    found = _JUMP_ADDRESS.fullmatch(re.sub(r"(?i)^short ", "", operand))
    return "0x" + (found[1] or found[2]).replace("`", "") if found else operand
