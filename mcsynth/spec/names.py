"""The names that every spec knows, and those that are too like them to be a symbol's."""

import re
from collections.abc import Iterable
from functools import cache

from ..errors import InputError
from ..machine import Isa
from ..term import FALSE, TRUE
from .written import Written

# Before a declared name, it says "a symbol, whatever this looks like", and is no part of it.
SYMBOL_MARK = "&"

_PRIMES = re.compile("['`\u2019\u2032\u00b4]")
_SAID_OTHERWISE = re.compile(r"(.{3,}?)[_.!@-]*(?:P|PRIMED?|POST|NEW|NEXT|OUT|AFTER|FINAL|\d|_)")


class ForeignName(InputError):
    """A name that this target does not have, though another may."""


@cache
def predeclared(isa: Isa) -> dict[str, Written]:
    """Keyed in upper case."""
    names = {"TRUE": Written(TRUE), "FALSE": Written(FALSE)}
    names |= {"MEM": Written(isa.initial_memory), "MEM'": Written.primed(isa.final_memory)}
    for name, location in isa.by_name.items():
        names[name] = Written(location.initial)
        names[name + "'"] = Written.primed(location.final, location)
    return names


def looks_primed(name: str) -> bool:
    return bool(_PRIMES.search(name))


def lookalike(name: str, isa: Isa) -> str | None:
    """The register, or the primed name, that `name` was probably meant to be."""
    name = name.upper()
    if (match := _SAID_OTHERWISE.fullmatch(name)) and match[1] + "'" in predeclared(isa):
        return match[1] + "'"
    return one_slip_from(name, (register.name for register in isa.registers))


def one_slip_from(name: str, known: Iterable[str]) -> str | None:
    """A known name with the same initial and one letter more, fewer, changed or moved."""

    def shortened(word: str) -> set[str]:
        return {word} | {word[:at] + word[at + 1 :] for at in range(1, len(word))}

    if not 3 <= len(name) <= 20:
        return None
    near = (other for other in known if shortened(name) & shortened(other))
    return max(near, key=lambda other: sorted(other) == sorted(name), default=None)
