"""Replacing functions: cheaper ones are proposed, and those that validate from their text stay."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Literal, NamedTuple

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError, explanation
from ..ir import Contract, Function
from ..machine import Cost, Syntax
from ..machine.linkage import Irregular
from ..opt.passes import optimize_function
from ..parallel import Executor, Lost
from ..search import Settings
from ..unit import Unit, read_unit
from ..unit.text import encoded
from ..unit.validation import flaw, other_difference, require_replaceable
from ..unit.writer import Unassembled, Versions, Writer
from .context import precondition
from .contract import contract_of
from .function_listing import price_of
from .measuring import Timed, timed_function
from .options import CostLike, SearchOptions, checked_cost, features_of, is_native
from .packs import packs_for
from .sources import Source
from .units import unit_of

_MOST_CANDIDATES = 3
_PROOF_WORK = 20.0  # nominal seconds for one function, without a time-out
_WORK_PER_INSTRUCTION = 0.003  # nominal seconds of search in a whole file, likewise
_WORK_PER_FILE = 20.0  # and at least this, which its functions share equally
_PASSES_OVER_SEARCH = 4  # a function may take this many times its share before it is given up
_LEAST_SECONDS = 1.0
TOO_LATE = "the time ran out"


@dataclass(frozen=True, eq=False)
class WorkOrder:
    """All that a worker process needs to take up the work on a function."""

    source: Source
    place: Literal["file", "alone", "whole"]
    cost: CostLike
    options: SearchOptions
    keeps_accesses: bool = False  # the rule for whole files; see `Contract`
    searches: bool = True
    keeps_to_own_registers: bool = False  # see `Declared`

    @property
    def unit(self) -> Unit:
        return unit_of(self.source, self.options.get("isa"))

    @property
    def writer(self) -> Writer:
        return Writer(self.unit, self.place, aligns=self.cost != "size")

    @property
    def measure(self) -> Cost:
        return Cost.of(self.unit.isa, checked_cost(self.cost), self.options.get("cpu"))

    @property
    def features(self) -> list[str]:
        return features_of(self.options)

    def contract(self, name: str) -> tuple[Contract, str]:
        return _contract(self, name)


@lru_cache(256)
def _contract(order: WorkOrder, name: str) -> tuple[Contract, str]:
    unit, is_chosen = order.unit, bool(order.source.function)
    contract, assumed = contract_of(
        unit, unit.definition(name), order.options, None, is_chosen, order.keeps_to_own_registers
    )
    return replace(contract, keeps_accesses=order.keeps_accesses), assumed


@dataclass
class Proposal:
    """Candidates for one function, the best first. With `as_given` it is printed if they fail."""

    candidates: list[Versions] = field(default_factory=list)
    as_given: Versions | None = None
    must_gain: bool = True
    kept: str = ""  # why the function cannot be changed at all
    message: str = ""  # why a candidate was dropped
    error: InputError | None = None
    assumed: str = ""
    seconds: float = 0.0
    timed: Timed | None = None  # of the latest candidate that was timed

    @property
    def choice(self) -> Versions | None:
        return self.candidates[0] if self.candidates else self.as_given

    def reject(self, reason: str) -> None:
        if self.candidates:
            del self.candidates[0]
            self.message = self.message or reason
        else:
            self.as_given, self.error = None, InputError(f"it cannot be written again: {reason}")


class Effort(NamedTuple):
    """For one function: the `seconds` to aim for, and the `most` that it may take."""

    name: str
    seconds: float | None = None
    most: float = math.inf


def smallest_first(sizes: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(sizes.items(), key=lambda each: each[1]))


def efforts(sizes: Mapping[str, int], deadline: float | None, jobs: int) -> Iterator[Effort]:
    """Share what is left of the time among the functions, in their order, as each comes up."""
    waiting = sum(sizes.values())
    for name in sizes:
        if deadline is None:
            yield Effort(name)
            continue
        left = deadline - time.monotonic()
        share = min(left, left * jobs * sizes[name] / max(waiting, 1))
        waiting -= sizes[name]
        yield Effort(name, share, min(left, max(share * _PASSES_OVER_SEARCH, _LEAST_SECONDS)))


def prepare(order: WorkOrder, name: str) -> Proposal:
    """Return a proposal with no candidates yet, which says whether the function may change."""
    unit, writer, proposal = order.unit, order.writer, Proposal()
    is_needed = order.place != "file"
    try:
        old = unit.definition(name)
    except InputError as error:
        is_kept = isinstance(error, Irregular) and not is_needed
        return Proposal(kept=_reason(error)) if is_kept else Proposal(error=error)
    contract, proposal.assumed = order.contract(name)
    try:
        with unit.reporting(name):
            writer.require_plain_text(old)
            require_replaceable(old, contract)
    except Irregular as error:
        proposal.kept = _reason(error)
    try:
        with unit.reporting(name):
            proposal.as_given = writer.print(old, old.function, contract) if is_needed else None
    except Irregular as error:
        proposal.error = error
    return proposal


def _reason(error: InputError) -> str:
    return error.cause + (f" (line {error.line})" if error.line else "")


def propose(order: WorkOrder, is_one_of_many: bool, effort: Effort) -> Proposal:
    if effort.most <= 0 and order.place == "file" and effort.name in order.unit.definitions:
        return Proposal(message=TOO_LATE)
    start, proposal = time.perf_counter(), prepare(order, effort.name)
    if proposal.kept or proposal.error:
        return proposal
    old, (contract, _) = order.unit.definition(effort.name), order.contract(effort.name)
    options = order.options
    settings = Settings(
        checked_cost(order.cost),
        options.get("cpu"),
        order.features,
        packs_for(order.unit.isa, options.get("rules")),
        timeout=effort.seconds,
    )
    if is_one_of_many:
        least = _WORK_PER_FILE / len(order.unit.functions)
        work = max(least, old.decoded.length * _WORK_PER_INSTRUCTION)
        settings = replace(settings, work_after_answer=min(settings.work_after_answer, work))
    else:
        settings = replace(settings, jobs=options.get("jobs") or 1)
    found, proposal.message = list[Function](), TOO_LATE
    with cut_off(Budget(seconds=effort.most)):
        try:
            searching = settings if order.searches and options.get("timeout") != 0 else None
            if effort.most > 0:
                found = optimize_function(old.function, contract, order.measure, searching)
                proposal.message = ""
        except Exception as error:  # one function must not lose the whole file
            proposal.message = explanation(error)
    add_candidates(order, effort.name, proposal, found)
    proposal.seconds = time.perf_counter() - start
    return proposal


def add_candidates(
    order: WorkOrder, name: str, proposal: Proposal, functions: Sequence[Function]
) -> None:
    """The last of several is the least changed, and so the likeliest to be proved."""
    old, (contract, _) = order.unit.definition(name), order.contract(name)
    for function in dict.fromkeys([*functions[: _MOST_CANDIDATES - 1], *functions[-1:]]):
        try:
            proposal.candidates.append(order.writer.print(old, function, contract))
        except InputError as error:
            proposal.message = proposal.message or f"cheaper code cannot be written: {error.cause}"


class Settled(NamedTuple):
    sources: dict[Syntax, list[str]]
    unit: Unit  # what they assemble to
    timings: Mapping[str, Timed] = {}  # of the functions that have changed, under `--cpu native`


def settle(
    order: WorkOrder,
    proposals: Mapping[str, Proposal],
    executor: Executor,
    deadline: float | None,
    jobs: int = 1,
) -> Settled | None:
    """Drop candidates until all that are left validate in the final text, if there is any."""
    writer, old = order.writer, order.unit
    proved: dict[str, object] = {}  # the fingerprints of the functions that have validated
    while True:
        changes = {name: each.choice for name, each in proposals.items() if each.choice}
        if not changes:
            lines = [each.text for each in old.text.lines] if old.text else []
            return Settled({"intel": lines}, old) if order.place == "file" else None
        try:
            written = {each: writer.write(changes, each) for each in writer.syntaxes}
        except Unassembled as error:
            for name in [error.function] if error.function in changes else changes:
                proposals[str(name)].reject(error.cause)
            continue
        lines, new = written["intel"]
        prints = {name: _fingerprint(name, [x for _, x in written.values()]) for name in changes}
        waiting = [name for name in changes if not prints[name] or proved.get(name) != prints[name]]
        flaws = _flaws(order, proposals, waiting, lines, new, executor, deadline, jobs)
        for name in waiting:
            if reason := flaws[name] or ("" if prints[name] else "its text does not load alike"):
                proposals[name].reject(reason)
            else:
                proved[name] = prints[name]
        if all(proved.get(name) == prints[name] is not None for name in changes):
            break
    if order.place == "file" and (other := other_difference(old, new, changes)):
        raise InputError(f"the new text would change {other} too; nothing is written", old.name)
    timings = {name: x.timed for name, x in proposals.items() if x.timed and x.candidates}
    return Settled({syntax: each for syntax, (each, _) in written.items()}, new, timings)


def _fingerprint(name: str, units: Sequence[Unit]) -> object | None:
    """Return the fingerprint that a function has in each syntax, if that is the same."""
    try:
        first, *others = (each.fingerprint(each.canonical(name)) for each in units)
    except InputError:
        return None
    return first if all(each == first for each in others) else None


def _flaws(
    order: WorkOrder,
    proposals: Mapping[str, Proposal],
    names: Sequence[str],
    lines: list[str],
    new: Unit,
    executor: Executor,
    deadline: float | None,
    jobs: int,
) -> dict[str, str]:
    """What is printed as it was given is checked here, since that must be done in any case."""
    changed = {
        name: order.unit.decoded(name).length for name in names if proposals[name].candidates
    }
    gaining = frozenset(name for name in changed if proposals[name].must_gain)
    judge = partial(_judge, order, encoded("".join(lines)) if jobs > 1 else new, gaining)
    flaws = dict.fromkeys(changed, "interrupted") | {
        name: judge(Effort(name)).flaw for name in names if name not in changed
    }
    for done in executor.map(judge, efforts(smallest_first(changed), deadline, jobs)):
        if not isinstance(done, Lost):
            flaws[done.name], proposals[done.name].timed = done.flaw, done.timed
    return flaws


_reloaded = lru_cache(1)(read_unit)


class _Judgement(NamedTuple):
    name: str
    flaw: str  # why the function's new text may not stand, if there is a reason
    timed: Timed | None = None


def _judge(
    order: WorkOrder, written: Unit | bytes, gaining: frozenset[str], effort: Effort
) -> _Judgement:
    unit, name = order.unit, effort.name
    budget = Budget(_PROOF_WORK) if effort.seconds is None else Budget(seconds=effort.most)
    reason = f"cheaper code was found, but {TOO_LATE} before it was proved"
    if budget.exhausted:
        return _Judgement(name, reason)
    if isinstance(written, bytes):
        written = _reloaded(written, unit.name, unit.isa.name)
    try:
        old, new = unit.definition(name), written.definition(written.canonical(name))
    except InputError as error:
        return _Judgement(name, f"its new text does not load: {error.cause}")
    before, after = (price_of(x.decoded, x.function, order.measure) for x in (old, new))
    if name in gaining and not after < before:
        return _Judgement(name, "what was found is no cheaper once it is assembled")
    pre, (contract, _) = precondition(unit.isa, order.options), order.contract(name)
    with cut_off(budget):
        try:
            found = flaw(old, new, contract, budget, pre, order.features)
        except Exception as error:  # one function must not lose the whole file
            found = explanation(error)
        reason = f"cheaper code was found, but not proved: {found}" if found else ""
    if reason or not is_native(order.options):
        return _Judgement(name, reason)
    timed = timed_function(old.function, new.function, contract, pre)
    return _Judgement(name, "" if timed.is_accepted else timed.message, timed)
