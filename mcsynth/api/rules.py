"""Learn, check and show rule packs. Only bad input raises, and always `InputError`."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError
from ..files import check_destinations, write_atomically
from ..formats.binary import is_binary
from ..formats.image import Binary
from ..machine import Cost
from ..opt.rules.claims import prove_rule
from ..opt.rules.pack import Pack, built_in_names, built_in_path
from ..opt.rules.text import RuleText, rule_text
from ..parallel import INTERRUPTED, Lost, open_executor
from ..proof import Proved, Refuted
from .context import Names
from .options import features_of, since, validate
from .packs import load_pack
from .programs import File, loaded_file, loaded_program
from .results import Record, Result, Status
from .sources import Source

if TYPE_CHECKING:
    from ..program.windows import Window

PARTS = 5000
_TOO_LATE = "the time ran out before anything was searched; give a longer --timeout"
_PATIENCE = 120  # seconds for one rule


class LearningOptions(TypedDict, total=False):
    isa: str | None
    cost: str
    cpu: str | None
    features: Names | None
    parts: int  # how many to search
    sample: int | None  # instructions to read from each file
    timeout: float | None
    jobs: int
    scheduler: str | None
    no_cache: bool


@dataclass(frozen=True, kw_only=True)
class PackReport(Result):
    """The rules of a pack. `unproved` has the number, from 1, of each whose proof failed."""

    rules: tuple[RuleText, ...] = ()
    unproved: tuple[tuple[int, str], ...] = ()  # with the reason

    def _record(self) -> Record:
        own = {"rules": [asdict(each) for each in self.rules], "unproved": self.unproved}
        return super()._record() | own


def learn_rules(
    files: Sequence[File], output: File, **options: Unpack[LearningOptions]
) -> PackReport:
    """Search the commonest code of some programs, and write each gain as a proved, general rule.

    The files are binaries, objects or assembly for one target. The cost is `size` by default.
    """
    from ..opt.rules.cache import open_cache
    from ..opt.rules.learn import learn
    from ..opt.rules.parts import windows_of

    start, path = time.perf_counter(), Path(_name(output))
    validate(options, LearningOptions)
    timeout = options.get("timeout")
    budget = Budget() if timeout is None else Budget(seconds=timeout)
    sources = [loaded_file(each) for each in files]
    check_destinations([each.name for each in sources], [path])
    programs, too_late = [], PackReport(str(path), "undecided", message=_TOO_LATE)
    with cut_off(budget):
        programs = list(_programs(sources, options.get("isa")))
    if not programs:
        return replace(too_late, seconds=time.perf_counter() - start)
    isa, features = programs[0].isa, tuple(features_of(options))
    cost = Cost(isa, options.get("cost", "size"), cpu=options.get("cpu"))
    isa.forms_with(features)  # reports an unknown one now
    windows: Iterator[Window] = chain(*(windows_of(x, options.get("sample")) for x in programs))
    cache = open_cache(options.get("no_cache", False))
    with open_executor(options.get("jobs", 1), options.get("scheduler"), budget) as executor:
        parts = options.get("parts", PARTS)
        pack, searched, is_cut_short = learn(
            windows, cost, features, parts, cache, executor, budget
        )
    if is_cut_short and not searched:  # an empty pack must not replace an earlier one
        message = _TOO_LATE if budget.exhausted else "it stopped before anything was searched"
        seconds, interrupted = time.perf_counter() - start, executor.interrupted
        return replace(too_late, message=message, seconds=seconds, interrupted=interrupted)
    write_atomically(path, bytes(pack))
    message = f"learned from {searched} parts"
    return _report(str(path), pack, start, "ok", message, interrupted=executor.interrupted)


def _programs(sources: Sequence[Source], isa: str | None) -> Iterator[Binary]:
    from ..rewrite.assembly.source import read_assembly

    for source in sources:
        if is_binary(source.read()):
            program = loaded_program(source, isa)
        elif not (program := read_assembly(source.read(), source.name, isa).binary):  # type: ignore[assignment]
            raise InputError("it has no code to learn from", source.name)
        isa = program.isa.name
        yield program
    if not sources:
        raise InputError("no file is given to learn from")


def check_rules(
    pack: File, *, timeout: float | None = None, jobs: int = 1, scheduler: str | None = None
) -> PackReport:
    """Prove each rule of a pack again. `pack` is a file or a built-in name such as `x64-size`."""
    start, (name, loaded) = time.perf_counter(), _named(pack)
    validate({"timeout": timeout, "jobs": jobs}, LearningOptions)
    budget = Budget() if timeout is None else Budget(seconds=timeout)
    with open_executor(jobs, scheduler, budget) as executor:
        alone = [Pack(loaded.isa, loaded.forms, (each,)) for each in loaded.records]
        in_time = takewhile(lambda _: not budget.exhausted, alone)
        done = list(executor.map(_verdict, in_time, patience=_PATIENCE))
    left = INTERRUPTED if executor.interrupted else Lost("the time ran out")
    done += [left] * (len(alone) - len(done))
    outcomes = [("undecided", x.message) if isinstance(x, Lost) else x for x in done]
    unproved = tuple((n, why) for n, (status, why) in enumerate(outcomes, 1) if status != "ok")
    is_refuted = any(status == "refuted" for status, _ in outcomes)
    status: Status = "refuted" if is_refuted else "undecided" if unproved else "ok"
    message = f"{len(unproved)} not proved" if unproved else "all proved"
    return _report(name, loaded, start, status, message, unproved, executor.interrupted)


def _verdict(pack: Pack) -> tuple[str, str]:
    verdict = prove_rule(*pack.rules())
    if isinstance(verdict, Proved):
        return "ok", ""
    return (
        ("refuted", "it is false")
        if isinstance(verdict, Refuted)
        else ("undecided", verdict.reason)
    )


def show_rules(pack: File) -> PackReport:
    """Return the rules of a pack as text, without proving them."""
    start, (name, loaded) = time.perf_counter(), _named(pack)
    return _report(name, loaded, start, "ok", "not proved here")


def _named(pack: File) -> tuple[str, Pack]:
    name = _name(pack)
    is_built_in = name in built_in_names() and not os.path.exists(name)
    return name, load_pack(built_in_path(name) if is_built_in else pack)


def _name(file: File) -> str:
    return file.name if isinstance(file, Source) else os.fspath(file)


def _report(
    name: str,
    pack: Pack,
    start: float,
    status: Status,
    message: str,
    unproved: tuple[tuple[int, str], ...] = (),
    interrupted: bool = False,
) -> PackReport:
    rules = tuple(map(rule_text, pack.rules()))
    return PackReport(
        name,
        status,
        pack.isa.name,
        message,
        since(start),
        interrupted,
        rules=rules,
        unproved=unproved,
    )
