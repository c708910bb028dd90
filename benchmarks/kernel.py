"""The rates of the compiled kernel, and what each pruner of the exhaustive search is worth.

python benchmarks/kernel.py rates
python benchmarks/kernel.py pruners
"""

import time
from collections import Counter
from pathlib import Path

import typer
from tricks import ISA, parse, solve

from mcsynth.budget import Budget
from mcsynth.machine import Cost
from mcsynth.proof.exhaustive import decide_by_trying_all
from mcsynth.search.exhaustive import PRUNERS, Exhaustive, last_steps, loops
from mcsynth.search.task import Answer, Task
from mcsynth.spec import lift, read_spec
from mcsynth.term import eq, var

app = typer.Typer(help=__doc__)
SPECS = Path(__file__).parent.parent / "specs" / "hackers-delight"
WINDOWS = [
    "mov ebx, esi; add ebx, 12; xor esi, ebx",
    "mov ecx, edi; shl ecx, 3; sub ecx, ebp",
    "sub eax, edx; and ebx, eax; or ebx, 64",
]


def hackers_delight(name: str):
    return read_spec((SPECS / f"{name}.smt2").read_text()).spec


def meter(module, name: str, totals: Counter) -> None:
    """Add up the time and the counts of one of the kernel's loops."""
    loop = getattr(module, name)

    def metered(*arguments):
        start, progress = time.process_time(), arguments[-1]
        loop(*arguments)
        totals[name, "seconds"] += time.process_time() - start
        totals[name, "tried"] += int(progress[loops.TRIED])
        totals[name, "found"] += int(progress[loops.FOUND])

    setattr(module, name, metered)


def window_seconds(code: str) -> tuple[float, float]:
    """Real and nominal seconds to try everything shorter than three instructions."""
    program = parse(code)
    spec = lift(ISA, program).with_scratch(ISA.status_flags)
    task, budget = Task(spec, ISA.forms_with(()), Cost(ISA), []), Budget()
    task.best = Answer(program, ISA.codec.encode(program), task.price(program))
    start = time.process_time()
    Exhaustive(task).run(budget)
    return time.process_time() - start, budget.spent


@app.command()
def rates(seconds: float = 10) -> None:
    """On a spec that is out of reach, so that the search goes on."""
    solve(hackers_delight("p01"), 2, seconds)
    totals = Counter()
    meter(last_steps, "finish", totals)
    meter(loops, "expand", totals)
    solve(hackers_delight("p20"), 1, seconds)
    for label, loop, count in [
        ("last-step candidates", "finish", "tried"),
        ("states looked up", "expand", "tried"),
        ("distinct states stored", "expand", "found"),
    ]:
        print(f"{totals[loop, count] / totals[loop, 'seconds']:.1e} {label} a second")

    x = var("x", 32)
    decide_by_trying_all(eq(x, 0), Budget())
    start = time.process_time()
    decide_by_trying_all(eq(x * x, 2), Budget())
    print(f"{time.process_time() - start:.2f} s to try all inputs of x * x = 2")

    for code in WINDOWS:
        (first, _), (again, nominal) = window_seconds(code), window_seconds(code)
        times = f"{first * 1e3:.0f} ms, then {again * 1e3:.0f} ms ({nominal * 1e3:.0f} nominal)"
        print(f"{times} to exhaust the window {code}")


@app.command()
def pruners(seconds: float = 10) -> None:
    """Time and candidates to reach the best known lengths of a few specs."""
    cases = [(hackers_delight(name), n) for name, n in [("p11", 5), ("p17", 4), ("p18", 5)]]
    solve(cases[0][0], 1, 3)  # builds the tables
    choices = {"all pruners": PRUNERS, "no pruners": ()}
    choices |= {f"without {name}": set(PRUNERS) - {name} for name in PRUNERS}
    for label, chosen in choices.items():
        runs = [(*solve(spec, length, seconds, chosen), length) for spec, length in cases]
        solved = sum(task.bound <= length for task, _, length in runs)
        spent, candidates = (
            sum(run[1] for run in runs),
            sum(run[0].counts["candidates"] for run in runs),
        )
        print(f"{label:22} {solved} solved {spent:6.2f} s {candidates:.1e} candidates")


if __name__ == "__main__":
    app()
