"""The ways through loop-free code, and how their states are merged where they meet."""

from __future__ import annotations

from dataclasses import dataclass

from ..term import Term, TermsWhere, all_of, const, ite, load, store, subterms
from ..term.operators import ITE, LOAD, STORE
from .location import Location


@dataclass(frozen=True, slots=True)
class Path:
    """The state that is reached if all of `conditions` hold."""

    conditions: tuple[Term, ...]
    written: dict[Location, Term]
    undefined: dict[Location, Term]
    memory: Term


def parting(a: Path, b: Path) -> tuple[Term, tuple[Term, ...]]:
    """Return what selects the first of two exclusive paths, and when either of them is taken."""
    pairs = enumerate(zip(a.conditions, b.conditions, strict=False))
    shared = next((index for index, (x, y) in pairs if x is not y), 0)
    first, second = all_of(a.conditions[shared:]), all_of(b.conditions[shared:])
    conditions = a.conditions[:shared] + (() if first is ~second else (first | second,))
    # A path has no conditions only if the other is never taken.
    is_split = a.conditions and b.conditions and a.conditions[shared] is ~b.conditions[shared]
    return a.conditions[shared] if is_split else first, conditions


def merged(a: Path, b: Path) -> Path:
    """Merge two exclusive paths. Only the decisions that part them select between their values."""
    choice, conditions = parting(a, b)
    written = {
        at: ite(choice, a.written.get(at, at.initial), b.written.get(at, at.initial))
        for at in a.written | b.written
    }
    undefined = {
        at: ite(choice, *(path.undefined.get(at, const(0, at.width)) for path in (a, b)))
        for at in a.undefined | b.undefined
    }
    return Path(conditions, written, undefined, _either_memory(choice, a.memory, b.memory))


def _either_memory(choice: Term, a: Term, b: Term) -> Term:
    """Select a memory. Stores that both end with become one store of a selected value."""
    stores = []
    while a is not b and a.op is b.op is STORE:
        (_, address, x), (_, other, y) = a.args, b.args
        if address is not other or x.width != y.width:
            break
        stores.append((address, ite(choice, x, y)))
        a, b = a.args[0], b.args[0]
    memory = ite(choice, a, b)
    for address, value in reversed(stores):
        memory = store(memory, address, value)
    return memory


def load_on_each_path(memory: Term, address: Term, width: int) -> Term:
    """A load that looks into merged memories, so that it finds what each path stored."""
    values: dict[Term, Term] = {}
    for each in subterms([memory], known=TermsWhere(lambda term: term.width > 0)):
        if each.op is ITE:
            values[each] = ite(each.args[0], values[each.args[1]], values[each.args[2]])
        else:
            value = load(each, address, width)
            is_passed_on = value.op is LOAD and value.args[1] is address and value.width == width
            values[each] = values.get(value.args[0], value) if is_passed_on else value
    return values[memory]
