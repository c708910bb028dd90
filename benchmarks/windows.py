"""Synthesize fresh windows of real programs, outside the corpus, from their specs alone.

python benchmarks/windows.py --lengths 1-10 --count 200 --timeout 1
"""

import random
from itertools import islice
from typing import Annotated

import numpy as np
import typer

import mcsynth
from mcsynth.corpus.harvest import Harvest, HarvestedWindow
from mcsynth.corpus.packages import fetch_programs
from mcsynth.machine import DEFAULT_ISA, Code, find_isa
from mcsynth.machine.emulate import emulate
from mcsynth.spec import write_spec
from mcsynth.term import Samples
from mcsynth.term.states import probing_states

STATES = 16


def difference(window: HarvestedWindow, answer: Code) -> str | None:
    """Where Unicorn's runs of the answer and of the original differ in what is defined."""
    spec, isa = window.spec, window.spec.isa
    original = isa.codec.encode(window.program)
    roots = [spec.memory, spec.pre, *(goal.value for goal in spec.goals.values())]
    for state in probing_states(roots, STATES, seed=window.address):
        values = Samples([state])
        wanted, got = emulate(isa, original, state), emulate(isa, answer, state)
        if wanted is None or got is None or wanted.faulted:
            continue
        if got.faulted:
            return "a fault"
        for location, goal in spec.goals.items():
            if (wanted.values[location] ^ got.values[location]) & int(values[goal.care][0]):
                return location.name
        free = {int(values[at + i][0]) for at, size in spec.free_bytes for i in range(size)}
        for address in (wanted.written.keys() | got.written.keys()) - free:
            before = state.byte(address)
            if wanted.written.get(address, before) != got.written.get(address, before):
                return f"the byte at {address:#x}"
    return None


def main(
    lengths: Annotated[str, typer.Option(help="In instructions: N or LEAST-MOST.")] = "1-10",
    count: Annotated[int, typer.Option(min=1)] = 200,
    seed: Annotated[int | None, typer.Option(help="By default, new each time.")] = None,
    timeout: Annotated[float, typer.Option(help="Seconds for each window.")] = 1.0,
    isa: str = DEFAULT_ISA,
    arithmetic: Annotated[bool, typer.Option(help="Only arithmetic-heavy windows.")] = False,
) -> None:
    """Exits with 1 if any answer differs from its original in the emulator."""
    seed = random.randrange(10**6) if seed is None else seed
    bounds, target = [int(bound) for bound in lengths.split("-")], find_isa(isa)
    harvest = Harvest(target, fetch_programs(target.name, outside=True))
    draws = harvest.draw(
        range(bounds[0], bounds[-1] + 1), random.Random(seed), arithmetic=arithmetic
    )
    print(f"{target.name}, lengths {lengths}, seed {seed}, {timeout:g} s each")
    seconds, matched, late, shorter, wrong = [], 0, 0, 0, 0
    for window in islice(draws, count):
        length = len(window.program)
        result = mcsynth.synthesize(
            write_spec(window.spec), max_cost=length, timeout=timeout, no_cache=True
        )
        if result.interrupted:
            break
        seconds.append(result.seconds)
        if not result.ok:
            complaint = f"MISS ({result.message})"
        elif differs := difference(window, result.best.code):
            wrong += 1
            complaint = f"WRONG in {differs}: {'; '.join(result.best.asm)}"
        elif result.seconds > timeout:
            late += 1
            complaint = "LATE"
        else:
            matched += 1
            shorter += result.best.instructions < length
            continue
        place = f"{window.origin.package} {window.address:#x}"
        print(f"{complaint} {result.seconds:.2f} s, {place}, {window.data.hex()}")
        print("    " + "; ".join(map(target.codec.format, window.program)), flush=True)
    if seconds:
        share = f"{matched} of {len(seconds)} ({matched / len(seconds):.1%})"
        print(f"{share} no longer than the original in time; {shorter} of them shorter")
        print(f"{late} late, {wrong} wrong")
        ranks = {"median": 50, "90%": 90, "98%": 98, "worst": 100}
        print(", ".join(f"{name} {np.percentile(seconds, at):.3f} s" for name, at in ranks.items()))
    raise typer.Exit(int(wrong > 0))


if __name__ == "__main__":
    typer.run(main)
