"""mcsynth, cvc5's SyGuS solver, gcc and clang, side by side on the Hacker's Delight specs.

python benchmarks/peers.py
python benchmarks/peers.py --only 'p0[1-3]' --plot peers.svg

Times are on the clock, one task at a time, and leave out imports and loading the kernels.
"""

import json
import multiprocessing
import re
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import cvc5
import matplotlib.pyplot as plt
import typer
from rich.console import Console
from rich.table import Table
from to_c import compiled, result_of, to_c

import mcsynth
from mcsynth.api.warm_up import warm_up
from mcsynth.spec import Spec, read_spec
from mcsynth.term import leaves, subterms
from mcsynth.term.smtlib import Printer

ROOT = Path(__file__).parent.parent
SPECS = ROOT / "specs" / "hackers-delight"
COMPILERS = [f"{compiler} {level}" for compiler in ("gcc", "clang") for level in ("-O2", "-Os")]
TARGET = ["-m32", "-march=i686", "-fcf-protection=none"]
UNARY = ("bvnot", "bvneg")
BINARY = ("bvadd", "bvsub", "bvmul", "bvand", "bvor", "bvxor", "bvshl", "bvlshr", "bvashr")
COMPARISONS = ("=", "bvult", "bvule")


@dataclass
class Row:
    """`seconds` has only the tools that solved the task; mcsynth must reach the best length."""

    name: str
    lengths: dict[str, int]
    seconds: dict[str, float]


def sygus_problem(spec: Spec) -> str:
    """One grammar for all tasks, but for the constants: 0, 1 and the task's own."""
    (_, result), word = result_of(spec), spec.isa.word
    printer = Printer([spec.pre, result], word, {})
    inputs, sort = [leaf.name for leaf in leaves([result, spec.pre])], printer.sort(result)
    written = {t.value for t in subterms([result]) if t.is_const and t.width == word}
    rules = [
        *inputs,
        *(f"(_ bv{value} {word})" for value in sorted(written | {0, 1})),
        *(f"({name} Word)" for name in UNARY),
        *(f"({name} Word Word)" for name in BINARY),
        "(ite Truth Word Word)",
    ]
    truths = " ".join(f"({name} Word Word)" for name in COMPARISONS)
    # A definition may not mention the inputs, so shared terms are bound by `let`.
    claim = f"(=> {printer[spec.pre]} (= (f {' '.join(inputs)}) {printer[result]}))"
    for definition in reversed(printer.definitions):
        name, value = re.findall(r"fun (\w+) \(\) (?:Bool|\(.*?\)) (.*)\)", definition)[0]
        claim = f"(let (({name} {value})) {claim})"
    return f"""
        (set-logic BV)
        (synth-fun f ({" ".join(f"({name} {sort})" for name in inputs)}) {sort}
            ((Word {sort}) (Truth Bool))
            ((Word {sort} ({" ".join(rules)})) (Truth Bool ({truths}))))
        {" ".join(f"(declare-var {name} {sort})" for name in inputs)}
        (constraint {claim})
        (check-synth)"""


def solve_sygus(problem: str, parent: Connection) -> None:
    parent.send("started")
    start, solver = time.perf_counter(), cvc5.Solver(cvc5.TermManager())
    solver.setOption("sygus", "true")
    parser = cvc5.InputParser(solver)
    parser.setStringInput(cvc5.InputLanguage.SYGUS_2_1, problem, "task")
    output = ""
    while not (command := parser.nextCommand()).isNull():
        output += command.invoke(solver, parser.getSymbolManager())
    parent.send(time.perf_counter() - start if "define-fun" in output else None)


def cvc5_seconds(spec: Spec, limit: float) -> float | None:
    """In a process of its own, because the solver does not keep to a time limit."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=solve_sygus, args=(sygus_problem(spec), theirs), daemon=True
    )
    process.start()
    theirs.close()
    try:
        ours.recv()
        return ours.recv() if ours.poll(limit) else None
    finally:
        process.kill()
        process.join()


def measure(path: Path, best: int, limit: float, cvc5_limit: float) -> Row:
    spec, row = read_spec(path.read_text()).spec, Row(path.stem, {"best known": best}, {})
    result = mcsynth.synthesize(path, max_cost=best, timeout=limit, jobs=1, no_cache=True)
    if result.status == "ok":
        row.seconds["mcsynth"] = result.seconds
    else:  # a search that misses its aim hands out no code
        result = mcsynth.synthesize(path, timeout=limit, jobs=1, no_cache=True)
    if result.status == "ok":
        row.lengths["mcsynth"] = result.best.instructions
    if (seconds := cvc5_seconds(spec, cvc5_limit)) is not None:
        row.seconds["cvc5"] = seconds
    source = to_c(spec, ["eax", "edx", "ecx"], "__attribute__((regparm(3)))")
    for compiler in COMPILERS:
        row.lengths[compiler] = len(compiled(source, [*compiler.split(), *TARGET]))
    return row


def report(rows: list[Row]) -> None:
    tools, makers = ["mcsynth", "cvc5"], ["best known", "mcsynth", *COMPILERS]
    table = Table("task", *(f"{tool} (s)" for tool in tools), *makers, box=None)
    for row in rows:
        times = [f"{row.seconds[tool]:.3f}" if tool in row.seconds else "-" for tool in tools]
        table.add_row(row.name, *times, *(str(row.lengths.get(maker, "-")) for maker in makers))
    solved = [f"{sum(tool in row.seconds for row in rows)} solved" for tool in tools]
    lengths = [str(sum(row.lengths.get(maker, 0) for row in rows)) for maker in makers]
    table.add_row("all", *solved, *lengths)
    Console(width=120).print(table)
    if both := [row for row in rows if len(row.seconds) == len(tools)]:
        ours, theirs = (sum(row.seconds[tool] for row in both) for tool in tools)
        times = f"mcsynth {ours:.2f} s, cvc5 {theirs:.2f} s, {theirs / ours:.1f} times as long"
        print(f"On the {len(both)} tasks that both solve: {times}")
    longer = [
        row.name
        for row in rows
        if row.lengths.get("mcsynth", float("inf")) > min(row.lengths[c] for c in COMPILERS)
    ]
    print(f"Longer than some compiler's code: {', '.join(longer) or 'none'}")


def draw(rows: list[Row], limits: dict[str, float], path: Path) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "peers"}
    figure, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
    for tool, limit in limits.items():
        times = sorted(row.seconds[tool] for row in rows if tool in row.seconds)
        steps = [min([1e-3, *times]), *times, max([limit, *times])]
        axes.step(steps, [*range(len(times) + 1), len(times)], where="post", label=tool)
    axes.set(xscale="log", xlabel="seconds for each task", ylabel=f"tasks solved, of {len(rows)}")
    axes.set_ylim(0, len(rows) + 0.5)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.legend(loc="upper left", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main(
    seconds: float = 10,
    cvc5_seconds: float = 20,
    only: str = "",
    plot: Path = ROOT / "docs" / "solved-against-time.svg",
) -> None:
    known = json.loads((SPECS / "best-known.json").read_text())
    warm_up("ia32")
    # Not one of the tasks: it loads the solvers and the kernels.
    mcsynth.synthesize("(assert (= |EAX'| (bvmul EDX #x00000067)))", scratch="flags", cost="speed")
    rows = [
        measure(SPECS / f"{name}.smt2", facts["instructions"], seconds, cvc5_seconds)
        for name, facts in known.items()
        if re.search(only, name)
    ]
    report(rows)
    draw(rows, {"mcsynth": seconds, "cvc5": cvc5_seconds}, plot)


if __name__ == "__main__":
    typer.run(main)
