"""Short tricks: known and random ones for the exhaustive search alone, reported ones for `opt`.

python benchmarks/tricks.py known
python benchmarks/tricks.py drawn --count 40 --length 4 --seed 1
python benchmarks/tricks.py reported benchmarks/reported-vectors.txt
"""

import json
import random
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from mcsynth.budget import Budget
from mcsynth.errors import InputError
from mcsynth.machine import Cost, Program, find_isa
from mcsynth.proof import Proved, check
from mcsynth.search.enumerate import PRUNERS, Enumerator
from mcsynth.search.examples import examples
from mcsynth.search.task import GoodEnough, Task
from mcsynth.spec import Goal, Spec, lift, read_spec
from mcsynth.term import Samples, Term, leaves, rebuild, subterms
from mcsynth.term.operators import ADD, AND, OR, SUB, XOR

app = typer.Typer(help=__doc__)
ISA = find_isa("ia32")

# r is a register, b a byte register, c a constant, n a count and cc a condition.
TEMPLATES = [
    *(f"{op} r, {b}" for op in ("add", "sub", "and", "or", "xor", "adc", "sbb") for b in "rrc"),
    *(f"{op} r" for op in ("neg", "not", "inc", "dec", "bswap")),
    *(f"{op} r, n" for op in ("shl", "shr", "sar", "rol")),
    *("mov r, r", "cmp r, r", "cmp r, c", "test r, r", "cmovcc r, r", "setcc b", "cdq"),
    *("lea r, [r+r]", "lea r, [r+r*4]", "lea r, [r+c]", "imul r, r", "imul r, r, c"),
    *("movzx r, b", "movsx r, b", "add b, b", "shld r, r, n", "rcr r, 1"),
]
DISGUISES = {
    ADD: lambda a, b: (a | b) + (a & b),
    SUB: lambda a, b: a + ~b + 1,
    XOR: lambda a, b: (a | b) - (a & b),
    OR: lambda a, b: (a & ~b) + b,
    AND: lambda a, b: ~(~a | ~b),
}


def solve(spec: Spec, length: int, seconds: float, pruners=PRUNERS) -> tuple[Task, float]:
    """Search until a program of `length` is proved; the task, and the processor time taken."""
    start = time.process_time()
    task = Task(spec, ISA.forms_with(()), Cost(ISA), examples(spec, Budget()), good_enough=length)
    search = Enumerator(task, pruners)
    with suppress(GoodEnough):
        while not search.done and time.process_time() - start < seconds:
            search.run(Budget(0.05))
    return task, time.process_time() - start


def text(program: Program) -> str:
    return "; ".join(map(ISA.codec.format, program))


def parse(code: str) -> Program:
    return ISA.codec.parse(code.replace(";", "\n"), "<trick>").program


def report(name: str, known: Program, task: Task, seconds: float) -> bool:
    solved = task.bound <= len(known)
    found = text(task.best.program) if task.best and solved else f"MISSED {text(known)}"
    print(f"{seconds:6.2f} s  {name:30} {found}", flush=True)
    return solved


def rows(path: Path, only: str) -> list[list[str]]:
    """The cells of the table's rows whose names match `only`."""
    lines = (line for line in path.read_text().splitlines() if not line.startswith("#"))
    return [cells for line in lines if re.search(only, (cells := line.split(" | "))[0])]


@app.command()
def known(seconds: float = 10, only: str = "") -> None:
    """The tricks in tricks.txt; each is solved by code no longer than the known code."""
    results = []
    for name, code, assertion in rows(Path(__file__).with_name("tricks.txt"), only):
        outputs = re.findall(r"(\w+)'", assertion)
        kept = {place.whole for place in ISA.named(outputs)} | {ISA.stack_pointer}
        scratch = [register.name for register in ISA.registers if register not in kept]
        spec = read_spec(f"(assert {assertion})", scratch=[*scratch, "flags"]).spec
        program = parse(code)
        assert isinstance(check(spec, ISA.codec.encode(program), Budget(30)), Proved), name
        results.append(report(name, program, *solve(spec, len(program), seconds)))
    print(f"{sum(results)} of {len(results)} solved within {seconds} s each")


@app.command()
def reported(table: Path, seconds: float = 10, only: str = "") -> None:
    """Missed optimizations from public trackers; `opt` is not told how short they can be."""
    results = []
    for name, _, options, before, after in rows(table, only):
        with TemporaryDirectory() as folder:
            old, new = Path(folder, "old.s"), Path(folder, "new.s")
            old.write_text(with_constant_pool(before))
            new.write_text(with_constant_pool(after))
            verdict = run_command("verify", old, new, *options.split())
            search = f"--cost length --no-cache --timeout {seconds} {options}"
            result = run_command("opt", old, *search.split())
        length = after.count(";") + 1
        results.append(result["status"] == "ok" and result["instructions"] <= length)
        found = "; ".join(result.get("asm") or [result["message"]])
        print(f"{'ok' if results[-1] else 'MISSED':6} {name:34} {length}: {found}", flush=True)
        if verdict["status"] != "ok":
            print(f"       the report's code is {verdict['status']}: {verdict['message']}")
    print(f"{sum(results)} of {len(results)} as short as the report's within {seconds} s each")


def with_constant_pool(code: str) -> str:
    """The code as clang would print it, with each `<bytes>` in a constant pool."""
    pool, lines = "", ""
    for number, line in enumerate(code.split("; ")):
        if constant := re.search(r"<(\w+)>", line):
            kind, size = ("ymm", 32) if "ymm" in line else ("xmm", 16)
            values = ", ".join(map(str, (bytes.fromhex(constant[1]) * size)[:size]))
            pool += f"\t.p2align {size.bit_length() - 1}\n.LCPI0_{number}:\n\t.byte {values}\n"
            line = line.replace(constant[0], f"{kind}word ptr [rip + .LCPI0_{number}]")
        lines += f"\t{line}\n"
    return f"\t.section .rodata\n{pool}\t.text\n{lines}" if pool else lines


def run_command(*words: object) -> dict:
    command = [sys.executable, "-m", "mcsynth", *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    return json.loads(done.stdout) if done.stdout else {"status": "error", "message": done.stderr}


@app.command()
def drawn(count: int = 40, length: int = 4, seed: int = 1, seconds: float = 10) -> None:
    """Random programs with no dead instruction. One found to collapse is not counted."""
    chance, results = random.Random(seed), list[bool]()
    while len(results) < count:
        program = parse(";".join(draw(chance) for _ in range(length)))
        spec = result_in_eax(program)
        if spec and is_tight(program, spec):
            eax = ISA.registers[0]
            goal = Goal.exactly(disguised(spec.goals[eax].value, chance))
            spec = replace(spec, goals={**spec.goals, eax: goal})
            task, spent = solve(spec, length, seconds)
            if task.bound >= length and solve(spec, length - 1, 0.3)[0].bound >= length:
                results.append(report("", program, task, spent))
    print(f"{sum(results)} of {len(results)} solved within {seconds} s each")


def draw(chance: random.Random) -> str:
    choices = {
        "r": ["eax", "eax", "edx", "ecx"],
        "b": ["al", "dl", "cl", "ah"],
        "c": [1, 3, 7, 100, 0xFF, chance.getrandbits(12), chance.getrandbits(31)],
        "n": [1, 31, chance.randint(2, 30)],
        "cc": ["b", "ae", "e", "ne", "a", "be", "l", "ge", "s"],
    }
    template = chance.choice(TEMPLATES)
    return re.sub(r"\b[rbcn]\b|cc", lambda match: str(chance.choice(choices[match[0]])), template)


def result_in_eax(program: Program) -> Spec | None:
    """`None` unless the result is a function of EAX and EDX."""
    eax, edx = ISA.named("eax edx")
    try:
        spec = lift(ISA, program).with_scratch(ISA.named("ecx edx ebx ebp esi edi flags"))
    except InputError:
        return None
    return spec if {eax.initial, edx.initial}.issuperset(leaves([spec.goals[eax].value])) else None


def is_tight(program: Program, spec: Spec) -> bool:
    """Whether leaving out any one instruction changes the result."""
    eax, samples = ISA.registers[0], Samples(examples(spec, Budget()))
    shorter = (result_in_eax(program[:i] + program[i + 1 :]) for i in range(len(program)))
    wanted = samples[spec.goals[eax].value]
    return all(not each or (samples[each.goals[eax].value] != wanted).any() for each in shorter)


def disguised(root: Term, chance: random.Random) -> Term:
    new: dict[Term, Term] = {}
    for term in subterms([root]):
        args = [new[arg] for arg in term.args]
        hide = term.op in DISGUISES and term.width > 1 and chance.random() < 0.6
        new[term] = DISGUISES[term.op](*args) if hide else rebuild(term, args)
    return new[root]


if __name__ == "__main__":
    app()
