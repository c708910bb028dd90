"""How far the proofs of optimality reach, and how long each length takes to rule out.

The prover works alone, with no answer from any other search. Times are the process's own CPU
seconds and leave out the solver's; the first spec also pays for loading the kernel.

    python benchmarks/optimality.py [--work SECONDS] [SPEC or FOLDER]...
"""

import argparse
import json
import time
from pathlib import Path

from mcsynth.budget import Budget
from mcsynth.machine import Cost
from mcsynth.search.bounds import LowerBound
from mcsynth.search.examples import examples
from mcsynth.search.task import Task
from mcsynth.spec import read_spec

SPECS = Path(__file__).parent.parent / "specs"


def best_known(path: Path) -> int | None:
    table = path.with_name("best-known.json")
    known = json.loads(table.read_text()) if table.exists() else {}
    return known.get(path.stem, {}).get("instructions")


def measure(path: Path, work: float) -> bool:
    """Print one row, and say whether the best known length was shown to be the least."""
    spec, known = read_spec(path.read_text(), str(path)).spec, best_known(path)
    task = Task(spec, spec.isa.forms_with(()), Cost(spec.isa), examples(spec, Budget(1)))
    budget, start = Budget(work), time.process_time()
    prover = LowerBound(task)
    reached = {prover.cost: time.process_time() - start}
    for _ in prover.steps(budget):
        reached.setdefault(prover.cost, time.process_time() - start)
    seconds = time.process_time() - start
    reached.setdefault(prover.cost, seconds)
    levels = ", ".join(f"{bound:g} at {at:.4f} s" for bound, at in reached.items())
    print(
        f"{path.stem:24}{known or '':>6}{task.bound if task.best else '':>6}{prover.cost:>6g}"
        f"{task.counts['sketches']:>10}{task.counts['sketches solved']:>7}"
        f"{seconds:>8.2f}{budget.spent:>8.2f}  {levels}",
        flush=True,
    )
    return prover.cost >= (known or task.bound)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = [SPECS / "basics", SPECS / "hackers-delight"]
    parser.add_argument("specs", nargs="*", type=Path, default=default)
    parser.add_argument("--work", type=float, default=60, help="nominal seconds for each spec")
    options = parser.parse_args()
    paths = [
        path
        for given in options.specs
        for path in (sorted(given.glob("*.smt2")) if given.is_dir() else [given])
    ]
    print(f"{'spec':24} known found bound  sketches solved seconds nominal  bounds")
    optimal = sum(measure(path, options.work) for path in paths)
    print(f"{optimal} of {len(paths)} shown optimal")


if __name__ == "__main__":
    main()
