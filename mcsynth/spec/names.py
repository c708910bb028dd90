"""The names that every spec knows, and those that are too like them to be a symbol's."""

import re
from collections.abc import Iterable
from functools import cache

from ..errors import InputError, suggestion
from ..machine import Isa, Location, find_isa, targets
from ..term import FALSE, TRUE
from .written import Formula

# Before a declared name, it says "a symbol, whatever this looks like", and is no part of it.
SYMBOL_MARK = "&"

_PRIMES = re.compile("['`\u00b4]")
# As people spell a prime without one: EAX1, EAX_, CF_next.
_SAID_OTHERWISE = re.compile(
    r"(.{3,8}?)_?[P\d_]|(.{2,8}?)[_.!@-]?(?:PRIMED?|POST|NEW|NEXT|OUT|AFTER|FINAL)"
)


class ForeignName(InputError):
    """A name that this target does not have, though another may."""


@cache
def predeclared(isa: Isa) -> dict[str, Formula]:
    """Return the names that a target's specs need not declare, keyed in upper case."""
    names = {"TRUE": Formula(TRUE), "FALSE": Formula(FALSE)}
    names |= {"MEM": Formula(isa.initial_memory), "MEM'": Formula.primed(isa.final_memory)}
    for name, location in isa.by_name.items():
        names[name] = Formula(location.initial)
        names[name + "'"] = Formula.primed(location.final, location)
    return names


@cache
def vector_names(isa: Isa) -> dict[str, tuple[Location, Formula]]:
    """Return the names of the vector registers. A spec that defines one itself has its own."""
    names: dict[str, tuple[Location, Formula]] = {}
    for name, at in isa.vectors_by_name.items():
        names |= {name: (at, Formula(at.initial)), f"{name}'": (at, Formula.primed(at.final, at))}
    return names


def objection(name: str, isa: Isa) -> str | None:
    """Say why a declared name is probably a misspelt register or flag, if it is."""
    upper = name.upper()
    if name.startswith(SYMBOL_MARK):
        return None
    if _PRIMES.search(name):
        return f"{isa.name} has no such register or flag{suggestion(name, predeclared(isa))}"
    match = _SAID_OTHERWISE.fullmatch(upper)
    if match and (meant := f"{match[1] or match[2]}'") in predeclared(isa):
        doubt = f"did you mean {meant}?"
    elif near := one_slip_from(upper, (at for at in isa.by_name if len(at) > 2)):
        doubt = f"did you mean {near}?"
    elif owner := _target_with_register(upper):
        doubt = f"it is a register of {owner}."
    else:
        return None
    return f"{doubt} For a symbol of that name, write {SYMBOL_MARK}{name}"


def _target_with_register(name: str) -> str | None:
    # Looking at other targets loads them, which few names are worth.
    for target in targets() if 2 <= len(name) <= 3 or re.fullmatch(r".\d\d.", name) else ():
        if any(at.name == name for at in find_isa(target).registers + find_isa(target).parts):
            return target
    return None


def target_with_vector(name: str) -> str | None:
    return next((at for at in targets() if name.upper() in vector_names(find_isa(at))), None)


def one_slip_from(name: str, known: Iterable[str]) -> str | None:
    """Return a known name with the same initial and one letter added, dropped, changed or moved."""

    def shortened(word: str) -> set[str]:
        return {word} | {word[:at] + word[at + 1 :] for at in range(1, len(word))}

    if not 3 <= len(name) <= 20:
        return None
    near = (other for other in known if shortened(name) & shortened(other))
    return max(near, key=lambda other: sorted(other) == sorted(name), default=None)
