"""What the commands on whole files share: their options, and their reports for people."""

from dataclasses import dataclass
from typing import Annotated

from ..api import Checked, Result, RewrittenAssembly, RewrittenBinary, RewrittenFunctions, Scanned
from .formats import text_lines
from .options import ALL_CORES, Cost, Cpu, Features, Isa, Jobs, March, NoCache, Rules, option
from .remarks import amount, brief, outcome

Deadline = Annotated[float | None, option("--timeout", "SECONDS", "Work this long in all.", min=0)]
Scheduler = Annotated[str | None, option("--scheduler", "ADDRESS", "Work on this Dask cluster.")]


@dataclass
class FileSearch:
    """The options of `scan` and `rewrite`, named as the Python API's keywords."""

    isa: Isa = None
    cost: Cost = "speed"
    cpu: Cpu = None
    features: Features = None
    march: March = None
    profile: Annotated[
        str | None,
        option("--profile", "FILE", "Hottest first, by the output of perf script or callgrind."),
    ] = None
    timeout: Deadline = None
    jobs: Jobs = ALL_CORES
    scheduler: Scheduler = None
    no_cache: NoCache = False
    rules: Rules = None


def table(result: Result) -> bytes | None:
    if not isinstance(result, Scanned) or not result.ok:
        return None
    is_profiled = any(finding.samples for finding in result.findings)
    rows = [["address", "symbol", *["samples"] * is_profiled, "saving", "before => after"]]
    for each in result.findings:
        change = f"{'; '.join(each.before)} => {'; '.join(each.after) or 'nothing'}"
        change += f"  ({each.before_hex} => {each.after_hex})" * (each.before == each.after)
        change += f"  (dead: {' '.join(each.dead)})" * bool(each.dead)
        samples = [str(each.samples)] * is_profiled
        rows += [[f"{each.address:#x}", each.symbol or "-", *samples, f"{each.saving:g}", change]]
    # One long name must not widen every row.
    widths = [min(max(map(len, column)), 32) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return text_lines(lines)


@outcome.register
def _whole_file(result: Scanned, head: str) -> list[str]:
    if not result.ok:
        return outcome.dispatch(Result)(result, head)
    unit = {"length": "instruction", "size": "byte", "speed": "cycle"}[result.cost_name]
    done = f"wrote {result.output} with" if isinstance(result, RewrittenBinary) else "found"
    gain = f"{amount(len(result.findings), 'proved change')}, saving {amount(result.saving, unit)}"
    if isinstance(result, RewrittenAssembly) and result.whole_functions:
        gain = f"{amount(result.whole_functions, 'function')} optimized whole, and then {gain}"
    left = sum(result.left.values())
    return [
        f"{head} {done} {gain} ({result.seconds:.2f} s{', interrupted' * result.interrupted})",
        *[f"    {result.message}"] * bool(result.message),
        f"    searched {result.searched} of {result.windows} distinct windows",
        f"    left {left} of {result.instructions} instructions{':' * bool(left)}",
        *(f"    {count:>9} {reason}" for reason, count in result.left.items()),
    ]


@outcome.register
def _hot_functions(result: RewrittenFunctions, head: str) -> list[str]:
    count = f"{len(result.changed)} of {amount(len(result.hot), 'hot function')}"
    took = f"({result.seconds:.2f} s{', interrupted' * result.interrupted})"
    return [
        *(line for each in result.hot for line in brief(each)),
        f"{head} wrote {result.output} with {count} changed and proved {took}",
        *[f"    {result.message}"] * bool(result.message),
    ]


@outcome.register
def _checked(result: Checked, head: str) -> list[str]:
    if not result.ok:
        return outcome.dispatch(Result)(result, head)
    needs = f"; it needs {', '.join(result.features)}" * bool(result.features)
    return [f"{head} proved {amount(result.changes, 'change')}, and no other byte differs{needs}"]
