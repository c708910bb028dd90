"""A random walk from the best program, among those of its length that pass the tests.

Windows see only neighbouring instructions, in the registers that they happen to have. The walk
reorders and renames the program, and searches the windows again wherever it gets to.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from random import Random

from ..budget import Budget
from ..machine import Location, Program
from ..machine.operands import is_encodable, mapped, registers_of, renaming
from ..proof.obligations import obligations
from ..term import Samples
from .task import Task, without_dead_code
from .windows import Sweep, sweep_in_context

_STEPS, _SECONDS_AN_INSTRUCTION = 12, 1e-4
_PATIENCE = 30  # rounds in a row that reach no new program
_SWEEPS = (Sweep(3, 1, 0.012), Sweep(2, 1, 0.006), Sweep(4, 2, 0.05))


def walk(task: Task, budget: Budget) -> Iterator[None]:
    """Offer what the walk finds, and go on from each new best program."""
    random, tried = Random(0), defaultdict[Sweep, set[object]](set)
    origin, program, fruitless = None, Program(), 0
    seen: set[tuple[Program, Sweep]] = set()
    while task.best and fruitless < _PATIENCE:
        if task.best is not origin:
            origin, program, samples = task.best, task.best.program, Samples(task.tests)
        for _ in range(_STEPS if len(program) > 1 else 0):
            budget.spend(len(program) * _SECONDS_AN_INSTRUCTION)
            if _passes(task, samples, mutant := _mutated(task, program, random)):
                program = without_dead_code(task.spec, mutant)
        tests = len(task.tests)
        task.offer(program, budget)
        sweep = random.choice(_SWEEPS)
        fruitless = fruitless + 1 if (program, sweep) in seen else 0
        seen.add((program, sweep))
        yield from sweep_in_context(task, budget, program, sweep, tried[sweep])
        origin = origin if len(task.tests) == tests else None  # the walk may have gone astray
        yield


def _mutated(task: Task, program: Program, random: Random) -> Program:
    """The program with an instruction moved, or with two registers exchanged in a stretch of it."""
    isa, (start, end) = task.spec.isa, sorted(random.sample(range(len(program) + 1), 2))
    before, stretch, after = program[:start], program[start:end], program[end:]
    if random.getrandbits(1):
        turn = random.choice((1, -1))
        return before + stretch[turn:] + stretch[:turn] + after
    if random.getrandbits(1):
        stretch, after = stretch + after, ()
    named = dict.fromkeys(at.whole for each in program for at in registers_of(each))
    free = [at for at in isa.registers if at not in named and task.spec.goals[at].is_free]
    choices: list[Location] = [*named, *free[:1]]
    a, b = random.choice(choices or isa.registers), random.choice(choices or isa.registers)
    register = renaming(isa, {a: b, b: a} if a.width == b.width else {})
    return before + tuple(mapped(each, register) for each in stretch) + after


def _passes(task: Task, samples: Samples, program: Program) -> bool:
    spec = task.spec
    if not all(each.form.accepts(each.operands) for each in program):
        return False
    claims = (each.claim for each in obligations(spec, spec.cpu().run(program)))
    return all(samples[claim].all() for claim in claims) and is_encodable(spec.isa, program)
