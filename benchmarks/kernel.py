"""The rates of the compiled kernel, and what each pruner of the exhaustive search is worth.

python benchmarks/kernel.py rates
python benchmarks/kernel.py pruners
"""

import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import typer
from tricks import ISA, parse, solve

from mcsynth.budget import Budget
from mcsynth.machine import Cost
from mcsynth.search.enumerate import PRUNERS, Enumerator, last_steps, loops, new_states, store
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


def metered(owner, name: str, seconds: Counter):
    """A context in which the processor time that a function takes is added up."""
    function = getattr(owner, name)

    def timed(*arguments):
        start = time.process_time()
        result = function(*arguments)
        seconds[name] += time.process_time() - start
        return result

    return patch.object(owner, name, timed)


def window_seconds(code: str) -> tuple[float, float]:
    """Real and nominal seconds to try everything shorter than three instructions."""
    program = parse(code)
    spec = lift(ISA, program).with_scratch(ISA.status_flags)
    task, budget = Task(spec, ISA.forms_with(()), Cost(ISA), []), Budget()
    task.best = Answer(program, ISA.codec.encode(program), task.price(program))
    start = time.process_time()
    Enumerator(task).run(budget)
    return time.process_time() - start, budget.spent


@app.command()
def rates(seconds: float = 3) -> None:
    """On a spec that is out of reach, so that the search goes on."""
    solve(hackers_delight("p01"), 2, seconds)
    taken = Counter()
    with metered(last_steps, "finish", taken):
        counts = solve(hackers_delight("p20"), 1, seconds)[0].counts
    print(f"{counts['candidates'] / taken['finish']:.1e} last-step candidates a second")

    def skip(*arguments) -> None:
        arguments[-1][loops.AT_STATE] = store.MOST_STATES

    # Without last steps the search gets to store millions of states, as a long one does.
    taken = Counter()
    with (
        patch.object(last_steps, "finish", skip),
        metered(new_states, "propose", taken),
        metered(store.Store, "add", taken),
        metered(store.Store, "sort", taken),
    ):
        counts = solve(hackers_delight("p20"), 1, seconds / 2)[0].counts
    looked_up, stored = (counts[name] / taken.total() for name in ("candidates", "states"))
    print(f"{looked_up:.1e} states looked up and {stored:.1e} stored a second")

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
