"""Filling a sketch's holes: counterexample-guided inductive synthesis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from ...budget import Budget
from ...errors import InputError
from ...machine import (
    Address,
    Cpu,
    ImmediateKind,
    Instruction,
    Kind,
    Location,
    MemoryKind,
    Operand,
    Program,
)
from ...proof import Proved, Refuted, Undecided, Verdict, check
from ...proof.obligations import obligations
from ...spec import Spec
from ...term import (
    TRUE,
    Samples,
    Term,
    Valuation,
    all_of,
    const,
    eq,
    evaluate,
    ite,
    leaves,
    store,
    substitute,
    var,
)
from ...term.operators import VAR
from ...term.solver import Unknown, satisfy
from ..task import Task
from .demands import observe
from .shapes import hole, is_open

_SECONDS_AN_INSTRUCTION = 1e-3
_MOST_BYTES_LISTED = 256

# A value for some holes, each known by its instruction's number and its operand's.
Filling = dict[tuple[int, int], int]
Choice = TypeVar("Choice")


@dataclass(frozen=True)
class NoFit:
    """No constants and no addressing modes make the sketch correct."""


def fill_holes(
    task: Task, fit: Callable[[], Program | NoFit | Undecided], budget: Budget
) -> Program | NoFit | Undecided:
    """`fit` fills the holes so that the task's tests pass. What is proved goes to the task."""
    tried: set[Program] = set()
    while isinstance(program := fit(), tuple):
        if program in tried or budget.exhausted:
            return Undecided("the tests do not settle it")
        tried.add(program)
        match verdict := task.offer(program, budget) or _judge(task, program, budget):
            case Proved():
                return program
            case Undecided():
                return verdict
    return program


def _judge(task: Task, program: Program, budget: Budget) -> Verdict:
    """A program that is too costly to be an answer still has to be refuted."""
    try:
        verdict = check(task.spec, task.spec.isa.codec.encode(program), budget)
    except InputError as error:
        return Undecided(str(error))
    if isinstance(verdict, Refuted):
        task.tests.append(verdict.state)
    return verdict


class Sketch:
    """A program in which every constant, and the mode of every address accessed, is a hole."""

    def __init__(self, spec: Spec, outline: Program) -> None:
        self._spec = spec
        self._modes: dict[Address, tuple[str, MemoryKind]] = {}
        self._program = tuple(
            Instruction(
                each.form,
                tuple(
                    self._opened(_name(position, number), kind, each.operands[number])
                    for number, kind in enumerate(each.form.kinds)
                ),
            )
            for position, each in enumerate(outline)
        )
        self._constraints = TRUE

    def fit(
        self, tests: Sequence[Valuation], guess: Filling | None, budget: Budget
    ) -> Program | NoFit | Undecided:
        """The solver sees only the tests that some earlier filling has failed."""
        given = {_name(*place): value for place, value in (guess or {}).items()}
        values = {leaf: given.get(leaf.name, 0) for leaf in self._holes}
        while True:
            budget.spend(len(self._program) * _SECONDS_AN_INSTRUCTION)
            states = [Valuation(test.values | values, test.memory, test.seed) for test in tests]
            passed = Samples(states)[self._correct]
            if passed.all():
                return self._filled(Valuation(values))
            constraint = self._passes(tests[int(passed.argmin())])
            if constraint is None:
                return Undecided("too much memory may be accessed")
            self._constraints &= constraint
            model = satisfy(self._constraints, budget)
            if not isinstance(model, Valuation):
                return Undecided(model.reason) if isinstance(model, Unknown) else NoFit()
            values = {leaf: model.values.get(leaf, 0) for leaf in self._holes}

    def _opened(self, name: str, kind: Kind, operand: Operand) -> Operand:
        if isinstance(kind, ImmediateKind):
            return hole(name, kind)
        if isinstance(kind, MemoryKind) and isinstance(operand, Address):
            displacement = hole(name, kind.displacement)
            if not is_open(operand):
                return replace(operand, displacement=displacement)
            operand = Address(kind.width, var(f"address of {name}", displacement.width))
            self._modes[operand] = name, kind
        return operand

    @cached_property
    def _correct(self) -> Term:
        cpu = _OpenCpu(self._spec, self._modes).run(self._program)
        return all_of(each.claim for each in obligations(self._spec, cpu))

    @cached_property
    def _holes(self) -> list[Term]:
        return [
            leaf for leaf in leaves([self._correct]) if leaf.op is VAR and leaf.name[:5] == "hole "
        ]

    def _passes(self, test: Valuation) -> Term | None:
        """What the holes must satisfy for the sketch to be correct in one state."""
        [seen], memory = observe(self._spec, [test]), self._spec.isa.initial_memory
        if sum(size for _, size in seen.readable) > _MOST_BYTES_LISTED:
            return None
        inputs = [leaf for leaf in leaves([self._correct]) if leaf.width]
        known = {leaf: const(test.value(leaf), leaf.width) for leaf in inputs}
        known[memory] = memory
        for start, size in dict.fromkeys(seen.readable):
            data = [test.byte((start + index) & seen.address_mask) for index in range(size)]
            value = const(int.from_bytes(data, memory.byte_order), 8 * size)
            known[memory] = store(known[memory], const(start, self._spec.isa.word), value)
        return substitute([self._correct], known | {leaf: leaf for leaf in self._holes})[0]

    def _filled(self, model: Valuation) -> Program:
        def number(term: Term) -> Term:
            blank = dict.fromkeys(leaves([term]), 0)
            return const(evaluate(term, Valuation(blank | model.values)), term.width)

        def chosen(name: str, choices: Sequence[Choice]) -> Choice:
            return choices[min(number(_selector(name)).value, len(choices) - 1)]

        def filled(operand: Operand) -> Operand:
            if not isinstance(operand, Address):
                return operand if isinstance(operand, Location) else number(operand)
            if operand not in self._modes:
                return replace(operand, displacement=number(operand.displacement))
            name, kind = self._modes[operand]
            base, index = chosen(f"{name} base", kind.bases), chosen(f"{name} index", kind.indexes)
            scale = chosen(f"{name} scale", kind.scales) if index else 1
            return Address(kind.width, number(hole(name, kind.displacement)), base, index, scale)

        return tuple(
            Instruction(each.form, tuple(map(filled, each.operands))) for each in self._program
        )


class _OpenCpu(Cpu):
    """An open address is made of whichever registers and scale its holes select."""

    def __init__(self, spec: Spec, modes: dict[Address, tuple[str, MemoryKind]]) -> None:
        super().__init__(spec.isa)
        self._modes = modes

    def address(self, operand: Address) -> Term:
        if operand not in self._modes:
            return super().address(operand)
        name, kind = self._modes[operand]
        zero = const(0, kind.displacement.width)
        base = _select(f"{name} base", [self[at] if at else zero for at in kind.bases])
        index = _select(f"{name} index", [self[at] if at else zero for at in kind.indexes])
        scaled = _select(f"{name} scale", [index * scale for scale in kind.scales])
        return base + scaled + hole(name, kind.displacement)


def _name(position: int, number: int) -> str:
    return f"hole {number} of {position}"


def _selector(name: str) -> Term:
    return var(name, 8)


def _select(name: str, options: list[Term]) -> Term:
    selected = options[-1]
    for number, option in enumerate(options[:-1]):
        selected = ite(eq(_selector(name), number), option, selected)
    return selected
