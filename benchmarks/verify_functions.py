"""`verify` and `opt` on the ordinary functions of tests/properties/ordinary.c.

python benchmarks/verify_functions.py verify|opt [--isa x64] [--seconds 10]

Each pair is also run on the processor. A line is printed for each that is not proved.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/properties"))

from function_runs import HERE, TARGETS, compiled, differ, digests, loaded, result_masks

from mcsynth import optimize
from mcsynth.api.function_verification import Comparison, _verify_pair
from mcsynth.api.replacement import Effort
from mcsynth.api.sources import Source
from mcsynth.unit import Unit

PAIRS = ("gcc -O2", "clang -O2"), ("gcc -O0", "gcc -O2"), ("clang -O0", "clang -O2")
LARGEST = 50  # instructions
SOURCE = (HERE / "ordinary.c").read_text()


def sizes(unit: Unit) -> dict[str, int]:
    """Count each function's instructions, without padding."""
    found = {name: each.decoded.code for name, each in unit.definitions.items()}
    return {
        name: sum(each.instruction.form.mnemonic != "nop" for each in code)
        for name, code in found.items()
        if not name.startswith("__x86.get_pc_thunk")
    }


def run_otherwise(old: str, new: str, isa: str, names: list[str]) -> set[str]:
    unit = loaded(old, isa)
    subjects = [(name, True, result_masks(unit, name)) for name in names]
    with tempfile.TemporaryDirectory() as folder:
        before, after = (digests(each, isa, subjects, Path(folder)) for each in (old, new))
    return {name for name in names if differ(before[name], after[name])}


def measure_verify(isa: str, compilers: tuple[str, str], seconds: float) -> None:
    old, new = (compiled(each, isa, SOURCE) for each in compilers)
    first, second = sizes(loaded(old, isa)), sizes(loaded(new, isa))
    names = [name for name in first if max(first[name], second[name]) <= LARGEST]
    differing, totals = run_otherwise(old, new, isa, names), Counter[str]()
    files = Comparison(Source("old.s", old.encode()), Source("new.s", new.encode()), {"isa": isa})
    for name in names:  # as with --function, but the files are loaded only once
        result = _verify_pair(files, Effort(name, seconds, seconds), name)
        outcome = result.status + " (ran otherwise)" * (name in differing)
        totals[outcome] += 1
        if outcome != "ok":
            print(f"  {name}: {outcome}: {result.message}")
    print(f"{isa}, {' against '.join(compilers)}: of {len(names)}, {dict(totals)}", flush=True)


def measure_opt(isa: str) -> None:
    old, rival = (compiled(each, isa, SOURCE) for each in ("gcc -O0", "gcc -O2"))
    before, wanted = sizes(loaded(old, isa)), sizes(loaded(rival, isa))
    new = optimize(Source("old.s", old.encode()), isa=isa, cost="length").best.source_text()
    after = sizes(loaded(new, isa))
    names = [name for name, size in before.items() if size <= LARGEST]
    for name in names:
        if after[name] > wanted[name]:
            print(f"  {name}: {before[name]} to {after[name]}, against {wanted[name]}")
    given, got, theirs = (sum(each[name] for name in names) for each in (before, after, wanted))
    print(f"{isa}, {len(names)} functions: {given} instructions to {got}; gcc -O2 has {theirs}")
    print(f"  ran otherwise: {sorted(run_otherwise(old, new, isa, names))}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["verify", "opt"])
    parser.add_argument("--isa", choices=TARGETS, action="append")
    parser.add_argument("--seconds", type=float, default=10, help="for verify, of each function")
    arguments = parser.parse_args()
    for target in arguments.isa or TARGETS:
        if arguments.command == "opt":
            measure_opt(target)
        else:
            for pair in PAIRS:
                measure_verify(target, pair, arguments.seconds)
