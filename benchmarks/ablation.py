"""What pruning and planning are worth: the guided search on the paper's tier without them.

python benchmarks/ablation.py --timeout 3
"""

import math
import time
from pathlib import Path
from typing import Annotated

import typer

from mcsynth.budget import Budget
from mcsynth.machine import Cost
from mcsynth.search.examples import examples
from mcsynth.search.guided import search as guided
from mcsynth.search.guided.beam import Beam, BeamNode
from mcsynth.search.guided.estimate import RelaxedPlan
from mcsynth.search.task import GoodEnough, Task
from mcsynth.spec import read_spec

TIER = Path(__file__).parents[1] / "corpus/ia32/paper"
NO_PLAN = RelaxedPlan(0, 0, 20, [], [], -1, -1, 0, False, 0)


class Unplanned(Beam):
    """Breadth first: nothing says which state is nearer to the goal."""

    drops_dead_ends = True

    def _node(self, state, spent, program):
        node = super()._node(state, spent, program)
        if node or self.drops_dead_ends:
            return node and node._replace(rank=(spent, node.rank[1]), plan=NO_PLAN)
        return BeamNode(
            (spent, True), spent, state, self._problem.offer(state)[1], NO_PLAN, program
        )


class UnplannedAndUnpruned(Unplanned):
    drops_dead_ends = False


def unpruned(passes):
    return [each._replace(wide=True, generous=True, footprint=False) for each in passes]


EVERY_STATE = [guided.Pass(10**9, wide=True)]
VARIANTS = {
    "everything": (Beam, guided.THOROUGH),
    "no pruning": (Beam, unpruned(guided.THOROUGH)),
    "no planner": (Unplanned, EVERY_STATE),
    "neither": (UnplannedAndUnpruned, unpruned(EVERY_STATE)),
}


def solve(path, passes, timeout):
    """Whether the recorded cost was reached, in how many seconds and candidates."""
    file = read_spec(path.read_text())
    started, budget, spec = time.perf_counter(), Budget(seconds=timeout), file.spec
    task = Task(spec, spec.isa.forms_with(()), Cost(spec.isa), examples(spec, budget))
    task.good_enough = int(file.info["expect-cost"])
    try:
        for _ in guided.guided(task, budget, passes=passes):
            pass
    except GoodEnough:
        pass
    return task.bound <= task.good_enough, time.perf_counter() - started, task.counts["candidates"]


def main(timeout: Annotated[float, typer.Option(help="Seconds for each case.")] = 3.0) -> None:
    cases = sorted(TIER.glob("*.smt2"))
    for path in cases:  # learn the target's operations once, outside the timings
        solve(path, guided.THOROUGH, math.inf)
    print("| Variant | Solved | Seconds | Candidates |\n|---|---|---|---|")
    for name, (beam, passes) in VARIANTS.items():
        guided.Beam = beam
        results = [solve(path, passes, timeout) for path in cases]
        solved, seconds, candidates = map(sum, zip(*results, strict=True))
        print(f"| {name} | {solved} of {len(cases)} | {seconds:.1f} | {candidates:,} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
