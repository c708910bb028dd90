"""Slice functions of the corpus programs for their return value, and compare sizes.

python benchmarks/slices.py [--isa x64] [--functions 10] [--timeout 0.1]
"""

import argparse
from collections import Counter
from random import Random

from mcsynth.corpus.packages import fetch_programs
from mcsynth.errors import InputError
from mcsynth.program import Binary, load_binary
from mcsynth.rewrite import slice as slicing
from mcsynth.rewrite.routine.finish import Unproved, rebuild
from mcsynth.rewrite.routine.function import Function
from mcsynth.search import Settings

SIZES = range(30, 600)  # of the functions that are tried, in bytes
LARGEST = 300  # instructions, with calls inlined; a few huge functions would be all that counts
COLUMNS = "tried", "sliced", "unproved", "original", "whole", "finer", "synthesized"


def measure(binary: Binary, wanted: int, timeout: float) -> Counter[str]:
    """Sizes leave out plain jumps, which depend on the layout alone."""
    isa, totals = binary.isa, Counter[str]()
    functions = [f for each in binary.sections for f in each.functions if f.size in SIZES]
    for function in Random(0).sample(functions, len(functions)):
        if totals["sliced"] == wanted:
            break
        totals["tried"] += 1
        try:
            routine = Function(binary, hex(function.address))
            graph = slicing.graph_of(routine, LARGEST)
            results = slicing.named_results(routine, ["eax"])
            program, size, _ = rebuild(graph, results, Settings("length", timeout=timeout))
        except InputError:
            continue
        except Unproved:
            totals["unproved"] += 1
            continue
        totals.update(
            sliced=1,
            original=graph.size,
            whole=slicing.instruction_level_size(graph, results),
            finer=size,
            synthesized=sum(each.form is not isa.branching.always for each in program),
        )
    return totals


def row(name: str, totals: Counter[str]) -> str:
    saved = 1 - totals["synthesized"] / max(totals["whole"], 1)
    return f"| {name} | {' | '.join(str(totals[each]) for each in COLUMNS)} | {saved:.0%} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isa", default="ia32")
    parser.add_argument("--functions", type=int, default=10, help="to slice in each program")
    parser.add_argument("--timeout", type=float, default=0.1, help="of the search, for each")
    options, everything = parser.parse_args(), Counter[str]()
    print(f"| program | {' | '.join(COLUMNS)} | smaller |\n" + "|---" * (len(COLUMNS) + 2) + "|")
    for origin in fetch_programs(options.isa):
        program = load_binary(origin.path.read_bytes(), origin.path.name)
        everything += (found := measure(program, options.functions, options.timeout))
        print(row(origin.package, found), flush=True)
    print(row("all", everything))
