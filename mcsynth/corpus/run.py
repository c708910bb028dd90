"""A regression run: each spec of a folder is synthesized until it matches its recorded cost."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import get_args

from ..api import Result, SearchOptions, Source
from ..api.attempt import attempt
from ..api.context import spec_of_text
from ..api.results import Status
from ..api.synthesis import synthesize_read
from ..errors import InputError
from ..files import is_stream, reporting
from ..parallel import INTERRUPTED, Lost, open_executor
from ..spec.script import read_info
from ..spec.syntax import Source as Script
from .report import Case, Record


def shipped_tier(isa: str, tier: str) -> Path:
    folder = Path(str(files("mcsynth.corpus.data"))) / isa.lower() / tier
    if not folder.is_dir():
        raise InputError(f"no {tier} tier is installed for {isa}; `corpus build` makes one")
    return folder


def find_specs(folder: Path) -> dict[str, Path]:
    """By their names within the folder, which do not change when the folder moves."""
    if not folder.is_dir():
        raise InputError("this is not a folder", str(folder))
    specs: dict[str, Path] = {}
    for path in sorted(_files_under(folder)):
        if path.suffix.lower() == ".smt2":
            if is_stream(path):
                raise InputError("this is not a plain file", str(path))
            other = specs.setdefault(path.relative_to(folder).with_suffix("").as_posix(), path)
            if other != path:
                raise InputError(f"it would be the same case as {other}", str(path))
    if not specs:
        raise InputError("it holds no .smt2 file", str(folder))
    return specs


def _files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        """Or the cases of a folder that cannot be read would pass unseen."""
        with reporting("read", error.filename):
            raise error

    for parent, _, names in os.walk(folder, onerror=refuse):
        yield from (Path(parent, name) for name in names)


@dataclass(frozen=True)
class Plan:
    baseline: Mapping[str, Record]
    isa: str | None = None
    cost: str = "length"
    timeout: float | None = None
    features: list[str] | None = None


def run_cases(specs: Mapping[str, Path], plan: Plan, jobs: int = 1) -> Iterator[Case]:
    """Every case, in order. Those that are gone from the folder, or cut off by Ctrl-C, are lost."""
    work = partial(_run_case, plan)
    with open_executor(min(jobs, len(specs))) as executor:
        done = executor.map(work, specs.items(), was_interrupted=lambda c: c.result.interrupted)
        for name in specs:
            case = next(done, INTERRUPTED)
            if isinstance(case, Lost):
                stopped = executor.interrupted
                result = Result(name, "undecided", message=case.message, interrupted=stopped)
                case = Case(name, result, Record(), plan.baseline.get(name))
            yield case
    for name, earlier in plan.baseline.items():
        if name not in specs:
            gone = Result(name, "error", message="it is in the baseline but not in the folder")
            yield Case(name, gone, Record(), earlier, exists=False)


def _run_case(plan: Plan, entry: tuple[str, Path]) -> Case:
    name, path = entry
    expected, earlier = Record(), plan.baseline.get(name)

    def synthesize(source: Source) -> Result:
        nonlocal expected  # known even if the rest of the spec is refused
        start, expected = time.perf_counter(), _expectation(source)
        options = SearchOptions(
            isa=plan.isa,
            features=plan.features,
            max_cost=_target(expected, earlier),
            timeout=plan.timeout,
            no_cache=True,
        )
        return synthesize_read(
            source.name, spec_of_text(source, options), plan.cost, options, start
        )

    result = attempt(synthesize, Source(str(path)))
    return Case(name, result, expected, earlier)


def _target(expected: Record, earlier: Record | None) -> float | None:
    """Stopping at the expected cost would look like a loss where the baseline is cheaper."""
    costs = [each.cost for each in (expected, earlier) if each and each.cost is not None]
    return min(costs, default=None)


def _expectation(source: Source) -> Record:
    info = read_info(Script(source.text(), source.name))
    status, cost = info.get("expect-status", "ok"), info.get("expect-cost")
    if status not in get_args(Status):
        cause = f":expect-status is {status!r}, and not one of {', '.join(get_args(Status))}"
        raise InputError(cause, source.name)
    if cost is None:
        return Record(status)
    with suppress(ValueError):
        if 0 <= float(cost) < math.inf:
            return Record(status, float(cost))
    raise InputError(f":expect-cost is {cost!r}, and not a number", source.name)
