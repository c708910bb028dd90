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
from ..spec.syntax import SpecText
from .report import CaseResult, CaseScore


def shipped_tier(isa: str, tier: str) -> Path:
    folder = Path(str(files("mcsynth.corpus.data"))) / isa.lower() / tier
    if not folder.is_dir():
        raise InputError(f"no {tier} tier is installed for {isa}; `corpus build` makes one")
    return folder


def find_specs(folder: Path) -> dict[str, Path]:
    """Return the specs under a folder, by their relative paths without the suffix."""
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
        """Fail the run, since the cases of an unreadable folder would pass unseen."""
        with reporting("read", error.filename):
            raise error

    for parent, _, names in os.walk(folder, onerror=refuse):
        yield from (Path(parent, name) for name in names)


@dataclass(frozen=True)
class CorpusSettings:
    baseline: Mapping[str, CaseScore]
    isa: str | None = None
    cost: str = "length"
    timeout: float | None = None
    features: list[str] | None = None


def run_cases(
    specs: Mapping[str, Path], plan: CorpusSettings, jobs: int = 1
) -> Iterator[CaseResult]:
    """Yield each case's result in order. One that is gone, or cut off by Ctrl-C, fails."""
    work = partial(_run_case, plan)
    with open_executor(min(jobs, len(specs))) as executor:
        done = executor.map(work, specs.items(), was_interrupted=lambda c: c.result.interrupted)
        for name in specs:
            case = next(done, INTERRUPTED)
            if isinstance(case, Lost):
                stopped = executor.interrupted
                result = Result(name, "undecided", message=case.message, interrupted=stopped)
                case = CaseResult(name, result, CaseScore(), plan.baseline.get(name))
            yield case
    for name, earlier in plan.baseline.items():
        if name not in specs:
            gone = Result(name, "error", message="it is in the baseline but not in the folder")
            yield CaseResult(name, gone, CaseScore(), earlier, exists=False)


def _run_case(plan: CorpusSettings, entry: tuple[str, Path]) -> CaseResult:
    name, path = entry
    expected, earlier = CaseScore(), plan.baseline.get(name)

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
    return CaseResult(name, result, expected, earlier)


def _target(expected: CaseScore, earlier: CaseScore | None) -> float | None:
    """Return the cost at which to stop: the expected one, or the baseline's if that is lower."""
    costs = [each.cost for each in (expected, earlier) if each and each.cost is not None]
    return min(costs, default=None)


def _expectation(source: Source) -> CaseScore:
    info = read_info(SpecText(source.text(), source.name))
    status, cost = info.get("expect-status", "ok"), info.get("expect-cost")
    if status not in get_args(Status):
        cause = f":expect-status is {status!r}, and not one of {', '.join(get_args(Status))}"
        raise InputError(cause, source.name)
    if cost is None:
        return CaseScore(status)
    with suppress(ValueError):
        if 0 <= float(cost) < math.inf:
            return CaseScore(status, float(cost))
    raise InputError(f":expect-cost is {cost!r}, and not a number", source.name)
