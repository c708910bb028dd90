"""`verify` on whole functions: one pair, or all those of two files."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from functools import partial

from ..budget import Budget
from ..contract.footprint import stack_use
from ..deadline import cut_off
from ..errors import InputError
from ..machine import Address, Cost
from ..machine.linkage import Irregular
from ..machine.pools import entry_at
from ..machine.vectors import must_be_aligned
from ..parallel import Lost, open_executor
from ..proof import Proved, Refuted, Undecided, Verdict, validate
from ..unit import Definition, Unit
from ..unit.validation import lost_mark
from .context import ContextOptions, precondition
from .contract import contract_of
from .function_listing import function_listing
from .functions import deadline_of
from .options import since, time_left
from .replacement import Effort, efforts, smallest_first
from .results import Result, Status, Verified
from .sources import Source
from .units import chosen_functions, unit_of
from .verdicts import NOT_IN_TIME, VERIFY_WORK, verified

_BY_GRAVITY: tuple[Status, ...] = ("refuted", "error", "undecided", "ok")
_SAME_NAMES = "what has the same name in both files is the same"


@dataclass(frozen=True)
class Comparison:
    old: Source
    new: Source
    options: ContextOptions

    @property
    def units(self) -> tuple[Unit, Unit]:
        old = unit_of(self.old, self.options.get("isa"))
        return old, unit_of(self.new, self.options.get("isa"))


def verify_functions(
    comparison: Comparison, timeout: float | None, jobs: int, start: float
) -> Verified:
    """Functions are paired by their names, unless each input has only one."""
    (old, new), title = comparison.units, comparison.new.title
    if old.isa is not new.isa:
        cause = f"the inputs are for different targets: {old.isa.name} and {new.isa.name}"
        raise InputError(cause, new.name)
    names, others = chosen_functions(old, comparison.old), chosen_functions(new, comparison.new)
    if len(names) == 1:
        other = others[0] if len(others) == 1 else new.canonical(names[0])
        left = time_left(timeout, start)
        effort = Effort(names[0]) if left is None else Effort(names[0], left, left)
        return replace(_verify_pair(comparison, effort, other), input=title, seconds=since(start))
    sizes = smallest_first({name: sum(map(len, old.parts(name))) for name in names})
    results: dict[str, Result] = {}
    with open_executor(min(jobs, len(names))) as executor:
        shares = efforts(sizes, deadline_of(timeout, start), jobs)
        done = executor.map(partial(_verify_named, comparison), shares)
        for name in sizes:
            found = next(done, Lost("interrupted"))
            if isinstance(found, Lost):
                found = Result("", "undecided", old.isa.name, found.message)
            results[name] = replace(found, input=f"{title}:{name}", function=name)
    status = min((each.status for each in results.values()), key=_BY_GRAVITY.index)
    functions = tuple(results[name] for name in names)
    return Verified(title, status, old.isa.name, seconds=since(start), functions=functions)


def _verify_named(comparison: Comparison, effort: Effort) -> Result:
    start, (old, new), name = time.perf_counter(), comparison.units, effort.name
    if name not in new.names.by_name and old.functions[name].is_local:
        return Result("", "undecided", old.isa.name, f"{new.name} has no such function")
    try:
        return replace(_verify_pair(comparison, effort, new.canonical(name)), seconds=since(start))
    except InputError as error:
        message = str(InputError(f"{name}: {error.cause}", error.file, error.line))
        return Result("", "error", old.isa.name, message)


def _verify_pair(comparison: Comparison, effort: Effort, other: str) -> Verified:
    (old, new), name, options = comparison.units, effort.name, comparison.options
    listing = function_listing(new, other, Cost(new.isa), None)
    result = Verified("", "ok", old.isa.name, candidate=listing, function=name)
    try:
        first, second = old.definition(name), new.definition(other)
    except Irregular as error:
        if old.fingerprint(name) == new.fingerprint(other):
            return replace(result, message="the code is the same", assumed=_SAME_NAMES)
        return replace(result, status="undecided", message=str(error))
    if cause := lost_mark(first.function, second.function):
        raise InputError(f"{cause}, as the first input does", new.name)
    contract, assumed = contract_of(old, first, options, new, bool(comparison.old.function))
    second = second.as_successor_of(first)
    stated = old.isa.convention(options.get("abi"))
    may_gain = comparison.new.is_complete_file() and stated.red_zone > contract.convention.red_zone
    if may_gain and stack_use(second.function, contract).uses_red_zone:
        contract = replace(contract, convention=stated)
        assumed += "; there is a red zone, since the second input was compiled to use it"
    contract, pre = first.completed(contract, second), precondition(old.isa, options)
    budget = Budget(VERIFY_WORK) if effort.seconds is None else Budget(seconds=effort.most)
    verdict: Verdict = NOT_IN_TIME
    with cut_off(budget):
        verdict = validate(first.function, second.function, contract, budget, pre)
    if isinstance(verdict, Refuted) and _sections(first) != _sections(second):
        verdict = Undecided("an object file does not show which constant is meant; give assembly")
    if isinstance(verdict, Proved) and (size := _lost_alignment(old, first, new, second)):
        verdict = Undecided(f"a constant is no longer aligned to {size} bytes, so a load may fault")
    ours, theirs = _statics(old, first), _statics(new, second)
    if isinstance(verdict, Refuted) and ours - theirs and theirs - ours:
        pair = f"{min(ours - theirs)} and {min(theirs - ours)}"
        verdict = Undecided(f"{pair} may be one static variable under two names")
    names = [assumed, *[_SAME_NAMES] * bool(first.decoded.bases)]
    return verified(replace(result, assumed="; ".join(names)), verdict, old.isa)


def _sections(definition: Definition) -> set[str]:
    """Return the names that stand for a whole section of constants."""
    bases = definition.decoded.bases.items()
    return {binding.name for binding, base in bases if base.size and not base.name}


def _lost_alignment(old: Unit, first: Definition, new: Unit, second: Definition) -> int:
    """Return the size of an access that may need a constant to be as aligned as it was.

    The proof takes constants with the same bytes to have the same address.
    """
    code, word = second.function.instructions, new.isa.word
    strict = (each for each in code if each.form.opaque or must_be_aligned(new.isa, each))
    places = (at for each in strict for at in each.operands if isinstance(at, Address))
    sizes = {at.width // 8 for at in places if at.width > word and not entry_at(at.displacement)}
    for binding, base in second.decoded.bases.items() if sizes else ():
        twin = first.decoded.bases.get(binding)
        if twin and old.names.is_constant(twin) and new.names.is_constant(base):
            before, after = old.names.constant(twin), new.names.constant(base)
            if lost := [size for size in sizes if after.alignment < size <= before.alignment]:
                return min(lost)
    return 0


def _statics(unit: Unit, definition: Definition) -> set[str]:
    """Return the file's own writable variables that a function names."""
    local = (each for each in definition.decoded.bases.values() if each.is_local)
    names = unit.names
    return {names.name(x) for x in local if not (names.is_code(x) or names.is_constant(x))}
