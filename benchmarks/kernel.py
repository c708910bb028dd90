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
from mcsynth.search.exhaustive import PRUNERS, Exhaustive, last_steps, new_states, store
from mcsynth.search.task import Answer, Task
from mcsynth.spec import lift, read_spec

app = typer.Typer(help=__doc__)
SPECS = Path(__file__).parent.parent / "specs" / "hackers-delight"
WINDOWS = [
    "mov ebx, esi; add ebx, 12; xor esi, ebx",
    "mov ecx, edi; shl ecx, 3; sub ecx, ebp",
    "sub eax, edx; and ebx, eax; or ebx, 64",
]


def hackers_delight(name: str):
    return read_spec((SPECS / f"{name}.smt2").read_text()).spec


def meter(owner, name: str, seconds: Counter, label: str) -> None:
    """Add up the processor time that a function takes."""
    function = getattr(owner, name)

    def metered(*arguments):
        start = time.process_time()
        result = function(*arguments)
        seconds[label] += time.process_time() - start
        return result

    setattr(owner, name, metered)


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
    taken, looked_up, add = Counter(), [], store.Store.add
    store.Store.add = lambda self, *new: looked_up.append(len(new[0])) or add(self, *new)
    meter(last_steps, "finish", taken, "last steps")
    meter(new_states, "propose", taken, "states")
    meter(store.Store, "add", taken, "states")
    meter(store.Store, "sort", taken, "states")
    counts = solve(hackers_delight("p20"), 1, seconds)[0].counts
    for label, count, part in [
        ("last-step candidates", counts["candidates"] - sum(looked_up), "last steps"),
        ("states looked up", sum(looked_up), "states"),
        ("distinct states stored", counts["states"], "states"),
    ]:
        print(f"{count / taken[part]:.1e} {label} a second")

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
