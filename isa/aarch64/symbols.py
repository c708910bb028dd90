"""Operands that a linker fills in: an address, its page, or its offset in that page.

An operand is a term over the symbol, so that a page and its offset add up to the address. A
relocation instead names the part by a suffix on the symbol, as Apple's assembler does.
"""

import re

from mcsynth.errors import InputError
from mcsynth.formats.assembly.expression import read_sum
from mcsynth.machine import ORIGIN
from mcsynth.term import Term, leaves, offset, symbol
from mcsynth.term.operators import AND, SUB, SYMBOL

WHOLE, PAGE, PAGEOFF = "", "PAGE", "PAGEOFF"
IN_PAGE = 0xFFF

_SLOT = "@GOT"  # on the name of the symbol's entry in the global offset table
_APPLE = "@MACHO"  # on a name that came in Apple's spelling, and is printed in it
PREFIXES = {"PAGE": "", "PAGEOFF": ":lo12:", "GOTPAGE": ":got:", "GOTPAGEOFF": ":got_lo12:"}
_SUFFIX = re.compile(r"@((?:GOT)?PAGE(?:OFF)?)\b")
_PREFIX = re.compile(r":\w+:")


def operand_of(linked: Term) -> tuple[str, Term]:
    """Return the part of an address that a relocation's value names, and the operand for it."""
    name, addend = _name_and_addend(linked)
    suffix = "".join(_SUFFIX.findall(name))
    address = symbol(_SUFFIX.sub(_SLOT * suffix.startswith("GOT"), name), 64) + addend
    part, low = suffix.removeprefix("GOT"), address & IN_PAGE
    return part, {WHOLE: address, PAGE: address - low, PAGEOFF: low}[part]


def linked_value(operand: Term, part: str) -> Term | None:
    """Return the relocation's value for an operand, if that is this part of a symbol's address."""
    address = operand.args[0] if operand.op in (AND, SUB) else operand
    found = leaves([address])
    if len(found) != 1 or found[0].op is not SYMBOL or found[0].width != 64:
        return None
    name, addend = found[0].name, offset(address, found[0])
    if addend is None or (name.endswith(_SLOT) and addend):
        return None
    linked = symbol(name + (part if name.endswith(_SLOT) or not part else f"@{part}"), 64) + addend
    return linked if operand_of(linked) == (part, operand) else None


def read(text: str, part: str) -> Term:
    """Read the operand for a field that takes this part of an address."""
    prefix = "".join(_PREFIX.findall(text)).lower().replace(":pg_hi21:", "")
    suffixes = [f"{_APPLE}@{each}" for each in _SUFFIX.findall(text)]
    if prefix or (part == PAGE and not suffixes):
        suffixes += [f"@{name}" for name, spelled in PREFIXES.items() if spelled == prefix]
        if not suffixes:
            raise InputError(f"the relocation {prefix} is not modelled")
    total = read_sum(_SUFFIX.sub("", _PREFIX.sub("", text)))
    if [factor for _, factor in total.names] != [1] or len(suffixes) > 1:
        raise InputError(f"{text!r} is not a symbol plus a number")
    if (name := total.names[0][0]) == "." or "@" in name:
        raise InputError(f"the reference to {name} is not modelled")
    if name == ORIGIN and part != PAGEOFF:
        return symbol(ORIGIN, 64) + total.number
    found, operand = operand_of(symbol(name + "".join(suffixes), 64) + total.number)
    if found != part:
        raise InputError(f"{text!r} is not the part of an address that this operand takes")
    return operand


def write(linked: Term) -> str:
    """Return the text of a relocation's value."""
    name, addend = _name_and_addend(linked)
    if _APPLE not in name and (suffix := _SUFFIX.search(name)):
        name = PREFIXES[suffix[1]] + name[: suffix.start()]
    number = f"{addend:+#x}" if abs(addend) > IN_PAGE else f"{addend:+}"
    return name.replace(_APPLE, "") + (number if addend else "")


def _name_and_addend(linked: Term) -> tuple[str, int]:
    found = leaves([linked])
    if len(found) != 1 or found[0].width != 64 or (addend := offset(linked, found[0])) is None:
        raise InputError("a relocation's value is not a symbol plus a number")
    return found[0].name, addend
