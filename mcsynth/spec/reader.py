"""Reading a spec file, with the options that add to it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..errors import InputError
from ..machine import DEFAULT_ISA, Isa, Location, find_isa, split_names, targets
from ..machine.vectors import features_of_names, vector_extensions
from ..term import TRUE, Term, all_of
from .frame import apply_frame_rule
from .names import ForeignName, one_slip_from, predeclared, vector_names
from .script import Assertion, Script, read_info
from .spec import Spec, dead_bits, scratch_bits
from .syntax import Group, SpecText, head, keyword
from .theory import BOOL
from .written import GRANT, PRIME

# "eax, flags", or a list of names or locations.
Names = str | Sequence[str | Location]

_PRE = "(define-fun pre () Bool ...)"


@dataclass(frozen=True)
class SpecFile:
    """A spec, and the `set-info` values of its file as text, keyed without the colon."""

    spec: Spec
    info: dict[str, str]


def read_spec(
    text: str,
    file: str = "<spec>",
    *,
    isa: str | Isa | None = None,
    scratch: Names = (),
    live_out: Names | None = None,
    assume: Sequence[str] = (),
    features: Sequence[str] = (),
) -> SpecFile:
    """Read a spec. If no ISA is named, take the default, or the only one that has its names."""
    source = SpecText(text, file)
    info = read_info(source)
    features = [*features, *split_names(info.get("features", "").lower())]

    def read_for(target: Isa) -> SpecFile:
        free, named = _scratch_bits(target, source, info, scratch, live_out)
        shown = vector_extensions(target, features) | features_of_names(target, named)
        spec = _read(target, source, free, assume, info, shown)
        return SpecFile(replace(spec, has_red_zone=info.get("red-zone") != "false"), info)

    if isa:
        return read_for(find_isa(isa) if isinstance(isa, str) else isa)
    if "isa" in info:
        with source.blaming(_setting(source, "isa")):
            target = find_isa(info["isa"].strip())
        return read_for(target)
    default = find_isa(DEFAULT_ISA)
    try:
        return read_for(default)
    except ForeignName as error:
        strange = {token.strip("|").upper() for token in source.tokens}
        strange -= {*predeclared(default), *vector_names(default)}
        readings = []
        for target in map(find_isa, targets()):
            if not strange.isdisjoint([*predeclared(target), *vector_names(target)]):
                with suppress(InputError):
                    readings.append(read_for(target))
        if len(readings) == 1:
            return readings[0]
        hint = "; name the target with (set-info :isa ...)" if readings else ""
        raise InputError(error.cause + hint, error.file, error.line) from None


def parse_term(isa: Isa, text: str, file: str = "<term>") -> Term:
    """Parse one term after any declarations, or the conjunction of several assertions."""
    source = SpecText(text, file)
    terms = [each.formula.term for each in Script(isa, source).statements(source, sort=None)]
    if len(terms) == 1:
        return terms[0]
    if not terms or any(term.width != BOOL for term in terms):
        raise InputError("expected one term, such as (bvult x y)", file, 1)
    return all_of(terms)


def _read(
    isa: Isa,
    source: SpecText,
    scratch: dict[Location, int],
    assume: Sequence[str],
    info: dict[str, str],
    features: frozenset[str],
) -> Spec:
    script = Script(isa, source)
    assertions = list(_conjuncts(script.statements(source)))
    for each in assertions:
        if not each.formula.holds & (PRIME | GRANT):
            raise each.error(
                "an assertion with no primed name says nothing of the final state: "
                f"add the missing prime, or make it a precondition with {_PRE}"
            )
    if not any(each.formula.holds & PRIME for each in assertions):
        raise InputError("the spec has no assertion about the final state", source.file, 1)
    conditions = list(_preconditions(script, source))
    pre = all_of(each.formula.term for each in conditions)
    for text in [assume] if isinstance(assume, str) else assume:
        if not (assumed := script.statements(SpecText(text, "--assume"))):
            raise InputError("expected a term", "--assume")
        conditions += assumed
    features |= features_of_names(isa, script.expander.vectors)
    only_granted, upper_bits = info.get("accesses") == "granted", info.get("upper-bits", "free")
    spec = apply_frame_rule(isa, assertions, scratch, pre, only_granted, features, upper_bits)
    for each in conditions:
        if each.formula.holds & (PRIME | GRANT):
            raise each.error("a precondition cannot hold a primed name, may-read or may-write")
        with each.source.blaming(each.command):
            spec = spec.assuming(each.formula.term)
    return spec


def _conjuncts(statements: Iterable[Assertion]) -> Iterator[Assertion]:
    """Split each assertion at its outermost `and`s."""
    seen = set()
    for statement in statements:
        waiting = [statement.formula]
        while waiting:
            if (formula := waiting.pop()) in seen:
                continue
            seen.add(formula)
            if formula.head == "and":
                waiting += reversed(formula.args)
            elif formula.args or formula.term is not TRUE:
                yield Assertion(formula, statement.source, formula.group or statement.command)


def _preconditions(script: Script, source: SpecText) -> Iterator[Assertion]:
    for name, definition in script.definitions.items():
        is_condition = definition.formula.term.width == BOOL
        if name.lower() == "pre":
            if not is_condition:
                raise definition.error(f"pre must be a Bool: write {_PRE}")
            yield definition
        elif is_condition and _is_meant_as_pre(name.lower()) and source.count(name) == 1:
            raise definition.error(f"{name} is never used; did you mean pre?")
        elif is_condition and name.lower() == "post" and source.count(name) == 1:
            raise definition.error(f"{name} is never used; add (assert {name})")


def _is_meant_as_pre(name: str) -> bool:
    return bool(one_slip_from(name, ("pre", "precond", "precondition", "requires", "assume")))


def _scratch_bits(
    isa: Isa, source: SpecText, info: dict[str, str], scratch: Names, live_out: Names | None
) -> tuple[dict[Location, int], list[Location]]:
    """Return the bits that need not be kept, and the locations that were named to say so."""
    named: list[Location] = []

    def listed(names: Names) -> list[Location]:
        named.extend(found := _locations(isa, names))
        return found

    def from_file(key: str) -> list[Location]:
        with source.blaming(_setting(source, key)):
            return listed(info[key])

    free = scratch_bits(isa, from_file("scratch") if "scratch" in info else ())
    if live_out is not None:
        free = dead_bits(isa, listed(live_out))
    elif "live-out" in info:
        free = {at: free[at] | dead for at, dead in dead_bits(isa, from_file("live-out")).items()}
    return {at: free[at] | bits for at, bits in scratch_bits(isa, listed(scratch)).items()}, named


def _locations(isa: Isa, names: Names) -> list[Location]:
    try:
        return isa.named(
            names if isinstance(names, str) else [str(name) for name in names], vectors=True
        )
    except InputError as error:
        raise ForeignName(error.cause) from None


def _setting(source: SpecText, key: str) -> Group:
    """The last command that sets `key`."""
    commands = (each for each in reversed(source.top) if isinstance(each, Group))
    return next(c for c in commands if head(c) == "set-info" and keyword(c[1]) == f":{key}")
