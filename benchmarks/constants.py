"""Specs with known short programs, searched with no hint of their length.

    python benchmarks/constants.py specs/constants
    python benchmarks/constants.py benchmarks/held-out   # only to measure, never to tune

The search runs as it would for a user. It is only stopped from outside, once it has the best known
length or has used the processor time allowed, the solver's included.
"""

import json
import math
import os
import re
import time
from pathlib import Path
from unittest.mock import patch

import psutil
import typer

from mcsynth.search import Settings, search
from mcsynth.search.portfolio import Portfolio
from mcsynth.spec import read_spec


def processor_seconds() -> float:
    children = psutil.Process(os.getpid()).children(recursive=True)
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def main(folder: Path, seconds: float = 10, default_effort: bool = False, only: str = "") -> None:
    listing, take_turn = json.loads((folder / "best-known.json").read_text()), Portfolio._take_turn
    results = []
    for name, known in listing.items():
        if not re.search(only, name):
            continue
        spec, start = read_spec((folder / f"{name}.smt2").read_text()).spec, processor_seconds()

        def watched(portfolio, *arguments, length=known["instructions"], end=start + seconds):
            is_open = portfolio._task.bound > length and processor_seconds() < end
            return is_open and take_turn(portfolio, *arguments)

        effort = {} if default_effort else {"work_after_answer": math.inf}
        with patch.object(Portfolio, "_take_turn", watched):
            outcome = search(spec, Settings(features=known.get("features", ()), **effort))
        program = outcome.answers[0].program if outcome.answers else None
        taken = processor_seconds() - start
        results.append(
            program is not None and len(program) <= known["instructions"] and taken <= seconds
        )
        text = "; ".join(map(spec.isa.codec.format, program or ()))
        lengths = f"{len(program or ()):3} of {known['instructions']:2}"
        print(
            f"{'ok  ' if results[-1] else 'MISS'} {name:30} {lengths} {taken:5.2f} s  {text[:150]}",
            flush=True,
        )
    print(f"{sum(results)} of {len(results)} at their best known length")


if __name__ == "__main__":
    typer.run(main)
