import logging
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Annotated, Literal

import typer

from ..corpus.report import CaseResult, baseline_of, junit_report, read_baseline
from ..corpus.run import CorpusSettings, find_specs, run_cases, shipped_tier
from ..errors import InputError
from ..files import Output, check_destinations, printable, write_together
from ..machine import DEFAULT_ISA, find_isa
from .formats import json_lines, text_lines
from .options import (
    ALL_CORES,
    Cost,
    Destination,
    Features,
    Isa,
    Jobs,
    NoCache,
    Timeout,
    option,
    output_option,
    with_groups,
)
from .terminal import write_output

log = logging.getLogger("mcsynth")

command = typer.Typer(no_args_is_help=True, help="Specs from real programs; regression runs.")


@command.command()
def build(
    folder: Annotated[Path, option("--output -o", "DIR", "Where the tiers go.")] = Path("corpus"),
    isa: Isa = None,
    count: Annotated[int, option("--count", "N", "The size of the random tier.", min=0)] = 500,
    seed: Annotated[int, option("--seed", "N", "What decides the random tier.")] = 0,
) -> None:
    """Harvest specs from Debian's builds of the programs behind SPECINT."""
    from ..corpus.build import build_corpus
    from ..corpus.packages import fetch_programs

    target = find_isa(isa or DEFAULT_ISA)
    build_corpus(target, fetch_programs(target.name), folder, count=count, seed=seed)


@command.command()
@with_groups
def run(
    destination: Destination,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Specs; by default an installed tier.")
    ] = None,
    tier: Annotated[Literal["paper", "random"], option("--tier", None, "Without DIR.")] = "paper",
    isa: Isa = None,
    cost: Cost = "length",
    features: Features = None,
    baseline: Annotated[
        Path | None, option("--baseline", "FILE", "Fail on a lost case or a costlier answer.")
    ] = None,
    update_baseline: Annotated[
        bool, option("--update-baseline", None, "Make this run the baseline.")
    ] = False,
    junit: Annotated[Path | None, output_option("--junit", "FILE", "Write a JUnit report.")] = None,
    timeout: Timeout = None,
    jobs: Jobs = ALL_CORES,
    no_cache: NoCache = False,
) -> None:
    """Synthesize every spec of a folder, and compare the results with what is expected."""
    if update_baseline and not baseline:
        raise InputError("--update-baseline needs --baseline FILE")
    if not folder and cost != "length":
        raise InputError("the installed tiers record their costs as lengths")
    specs = find_specs(folder or shipped_tier(isa or DEFAULT_ISA, tier))
    written = [destination.file, junit, baseline if update_baseline else None]
    read = [*specs.values(), *([baseline] if baseline and not update_baseline else [])]
    check_destinations([*map(str, read)], [path for path in written if path])
    earlier = read_baseline(baseline) if baseline and not update_baseline else {}
    plan = CorpusSettings(earlier, isa, cost, timeout, features)
    cases = _with_progress(run_cases(specs, plan, jobs), len(specs))
    report = json_lines(case.record() for case in cases) if destination.json else _table(cases)
    was_interrupted = any(case.result.interrupted for case in cases)
    # The files come first: a closed pipe must not cost them.
    files = [Output(destination.file, report)] if destination.file else []
    files += [Output(junit, junit_report(str(folder or tier), cases))] if junit else []
    if renewed := baseline if update_baseline and not was_interrupted else None:
        files += [Output(renewed, baseline_of(cases))]
    write_together(files)
    if not destination.file:
        write_output(report)
    log.info("%s", _summary(cases))
    if renewed:
        log.info("wrote the baseline %s", renewed)
    if was_interrupted:
        raise typer.Exit(3)
    failed = [case for case in cases if case.failure]
    if any(case.exists and case.got.status == "error" for case in failed):
        raise typer.Exit(2)
    raise typer.Exit(int(bool(failed) and not update_baseline))


def _with_progress(cases: Iterable[CaseResult], total: int) -> list[CaseResult]:
    if not (sys.stderr and sys.stderr.isatty()):
        return list(cases)
    from rich.console import Console
    from rich.progress import track

    return list(track(cases, "Synthesizing", total, console=Console(stderr=True), transient=True))


def _table(cases: Sequence[CaseResult]) -> bytes:
    rows: list[tuple[str, ...]] = [
        ("case", "status", "cost", "expected", "baseline", "seconds", "")
    ]
    for case in cases:
        costs = case.got.cost, case.expected.cost, case.earlier.cost if case.earlier else None
        shown = ("-" if cost is None else f"{cost:g}" for cost in costs)
        note = f"FAILED: {case.failure}" if case.failure else case.missed
        note += f" ({case.result.message})" * bool(note and case.result.message)
        rows.append((case.name, case.got.status, *shown, f"{case.got.seconds:.3f}", note))
    width = max(len(printable(row[0])) for row in rows)
    layout = "{:{width}}  {:9} {:>5} {:>9} {:>9} {:>8}  {}"
    return text_lines(layout.format(*map(printable, row), width=width).rstrip() for row in rows)


def _summary(cases: Sequence[CaseResult]) -> str:
    times, failures = [case.got.seconds for case in cases], sum(bool(c.failure) for c in cases)
    summary = f"{sum(not case.missed for case in cases)} of {len(cases)} as expected, "
    summary += f"{failures} failed; median {median(times):.3f} s, worst {max(times):.3f} s"
    summary += f", in all {sum(times):.2f} s"
    before = sum(case.earlier.seconds for case in cases if case.earlier)
    return summary + f" (baseline {before:.2f} s)" * bool(before)
