"""Lifted specs of ten real windows of ten instructions, with room on the stack.

python benchmarks/long_specs.py --seed 772
"""

import math
import random
from contextlib import suppress

import typer
from constants import watched

from mcsynth.corpus.harvest import Harvest
from mcsynth.corpus.packages import fetch_programs
from mcsynth.errors import InputError
from mcsynth.machine import find_isa
from mcsynth.search import Settings
from mcsynth.spec import lift, read_spec, write_spec

LENGTH = 100


def main(seed: int = 1, count: int = 10, seconds: float = 10) -> None:
    isa, met = find_isa("ia32"), 0
    windows = Harvest(isa, fetch_programs(isa.name, outside=True)).draw([10], random.Random(seed))
    for _ in range(count):
        program = ()
        while len(program) < LENGTH:
            with suppress(InputError):
                spec = lift(isa, longer := program + next(windows).program)
                program = longer
        spec = read_spec(write_spec(spec)).spec.with_stack_scratch(4 * LENGTH)
        is_met, report = watched(
            spec, Settings(max_cost=LENGTH, work_after_answer=math.inf), LENGTH, seconds
        )
        met += is_met
        print(report, flush=True)
    print(f"{met} of {count} no longer than the original")


if __name__ == "__main__":
    typer.run(main)
