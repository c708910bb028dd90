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
from mcsynth.spec import Spec, read_spec


def processor_seconds() -> float:
    children = psutil.Process(os.getpid()).children(recursive=True)
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def watched(spec: Spec, settings: Settings, length: int, seconds: float) -> tuple[bool, str]:
    """Search until a program has `length` or the time is used; whether it has, and a report."""
    start, take_turn, found = processor_seconds(), Portfolio._take_turn, []

    def turn(portfolio: Portfolio, *arguments: object) -> bool:
        found[:] = [portfolio._task]
        is_open = portfolio._task.bound > length and processor_seconds() < start + seconds
        return is_open and take_turn(portfolio, *arguments)

    with patch.object(Portfolio, "_take_turn", turn):
        search(spec, settings)
    taken, task = processor_seconds() - start, found[0]
    text = "; ".join(map(spec.isa.codec.format, task.best.program if task.best else ()))
    is_met = task.bound <= length and taken <= seconds
    verdict = "ok  " if is_met else "MISS"
    return is_met, f"{verdict} {task.bound:3g} of {length:3} {taken:5.2f} s  {text[:120]}"


def main(folder: Path, seconds: float = 10, default_effort: bool = False, only: str = "") -> None:
    effort, results = {} if default_effort else {"work_after_answer": math.inf}, []
    for name, known in json.loads((folder / "best-known.json").read_text()).items():
        if re.search(only, name):
            spec = read_spec((folder / f"{name}.smt2").read_text()).spec
            settings = Settings(features=known.get("features", ()), **effort)
            is_met, report = watched(spec, settings, known["instructions"], seconds)
            results.append(is_met)
            print(f"{name:30} {report}", flush=True)
    print(f"{sum(results)} of {len(results)} at their best known length")


if __name__ == "__main__":
    typer.run(main)
