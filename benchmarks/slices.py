"""ResidualGraph functions of the corpus programs for their return value, and compare sizes.

python benchmarks/slices.py [--isa x64] [--functions 20] [--work 0.2]
"""

import argparse
from collections import Counter
from functools import partial
from random import Random

from mcsynth.budget import Budget
from mcsynth.corpus.packages import fetch_programs
from mcsynth.errors import InputError
from mcsynth.formats.binary import load_binary
from mcsynth.formats.image import Binary
from mcsynth.opt import slice as slicing
from mcsynth.opt.specialize.binary import BinaryRoutine, with_fewest_calls
from mcsynth.opt.specialize.rebuild import rebuild
from mcsynth.opt.specialize.state import Unproved
from mcsynth.search import Settings

SIZES = range(30, 600)  # of the functions that are tried, in bytes
LARGEST = (
    300  # instructions, or fewer calls are inlined; a few huge slices would be all that counts
)
COLUMNS = "tried", "sliced", "unproved", "original", "whole", "finer", "synthesized"


def sizes(function: BinaryRoutine, work: float) -> dict[str, int]:
    """Without plain jumps, which depend on the layout alone."""
    isa, graph = function.isa, slicing.graph_of(function, Budget(), LARGEST)
    results = slicing.named_results(function, ["eax"], isa.convention().preserved)
    whole = slicing.instruction_level_size(graph, results)
    program, _, _, size, _ = rebuild(graph, results, Settings("length", work_after_answer=work))
    synthesized = sum(each.form is not isa.branching.always for each in program)
    return {"original": graph.size, "whole": whole, "finer": size, "synthesized": synthesized}


def measure(binary: Binary, wanted: int, work: float) -> Counter[str]:
    functions = [f for each in binary.sections for f in each.functions if f.size in SIZES]
    totals = Counter[str]()
    for each in Random(0).sample(functions, min(wanted, len(functions))):
        function = BinaryRoutine(binary, hex(each.address))
        totals["tried"] += 1
        try:
            totals.update(with_fewest_calls(function, partial(sizes, function, work)), sliced=1)
        except InputError:
            continue
        except Unproved:
            totals["unproved"] += 1
    return totals


def row(name: str, totals: Counter[str]) -> str:
    saved = f"{1 - totals['synthesized'] / totals['whole']:.0%}" if totals["whole"] else ""
    return f"| {name} | {' | '.join(str(totals[each]) for each in COLUMNS)} | {saved} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isa", default="ia32")
    parser.add_argument("--functions", type=int, default=20, help="to try in each program")
    parser.add_argument("--work", type=float, default=0.2, help="nominal seconds for each search")
    options, everything = parser.parse_args(), Counter[str]()
    print(f"| program | {' | '.join(COLUMNS)} | smaller |\n" + "|---" * (len(COLUMNS) + 2) + "|")
    for origin in fetch_programs(options.isa):
        program = load_binary(origin.path.read_bytes(), origin.path.name)
        everything += (found := measure(program, options.functions, options.work))
        print(row(origin.package, found), flush=True)
    print(row("all", everything))
