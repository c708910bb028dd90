"""Filling a sketch's holes: counterexample-guided inductive synthesis."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...budget import Budget
from ...errors import InputError
from ...machine import Address, ImmediateKind, Instruction, MemoryKind, Operand, Program
from ...machine.operands import mapped
from ...proof import Proved, Refuted, Undecided, Verdict, check
from ...proof.obligations import obligations
from ...spec import Spec
from ...term import TRUE, Samples, Term, Valuation, all_of, const, leaves, store, substitute, var
from ...term.operators import SYMBOL, VAR
from ...term.solver import Unknown, satisfy
from ..task import Task
from .addresses import AccessSite, AddressHoles, Values, open_cpu
from .requirements import Observation, spec_terms
from .shapes import hole, is_open

_SECONDS_A_TEST = 2e-5

# A value for some holes, each known by its instruction's number and its operand's.
Filling = dict[tuple[int, int], int]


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
    """Check a program that is too costly to be an answer, for it still has to be refuted."""
    try:
        verdict = check(task.spec, task.spec.isa.codec.encode(program), budget)
    except InputError as error:
        return Undecided(str(error))
    if isinstance(verdict, Refuted):
        task.tests.append(verdict.state)
    return verdict


class Sketch:
    """A program in which every constant, and the mode of every open address, is a hole."""

    def __init__(self, spec: Spec, outline: Program) -> None:
        self._spec = spec
        self._modes: dict[Operand, AddressHoles] = {}
        self._encodable = TRUE
        self._program = tuple(self._opened(*numbered) for numbered in enumerate(outline))
        cpu = open_cpu(spec, self._modes)
        cpu.run(self._program)
        self._correct = all_of(each.claim for each in obligations(spec, cpu))
        # A hole stands for a symbol plus a number too, which may fit where no number does.
        if not any(leaf.op is SYMBOL for leaf in leaves(spec_terms(spec))):
            self._correct &= self._encodable
        self._sites, self._holes = cpu.sites(), _holes_in([self._correct])
        self._constraints = TRUE  # from the tests that some filling has failed

    def fit(
        self, seen: Sequence[Observation], guess: Filling | None, budget: Budget
    ) -> Program | NoFit | Undecided:
        """Fill the holes so that the tests pass: as guessed if that will do, or by the solver."""
        given = {_name(*place): value for place, value in (guess or {}).items()}
        values = {leaf: given.get(leaf.name, 0) for leaf in self._holes}
        listed, is_complete = set[Term](), True
        for site in self._sites:
            is_complete &= listed.issuperset(_holes_in([*site.bases, *site.indexes, site.shift]))
            listed.update(site.mode.holes)
        # Modes are few enough to list, unless their registers depend on other holes.
        for setting in self._settings(self._sites, values, seen, budget):
            free = [leaf for leaf in self._holes if is_complete and leaf not in listed]
            if (outcome := self._solve(setting, free, seen, budget)) != NoFit():
                return outcome
        return NoFit() if is_complete else self._solve(values, self._holes, seen, budget)

    def _settings(
        self,
        sites: Sequence[AccessSite],
        values: Values,
        seen: Sequence[Observation],
        budget: Budget,
    ) -> Iterator[Values]:
        if not sites or not seen:
            yield values
            return
        for setting in sites[0].settings(self._samples(values, seen, budget), seen):
            yield from self._settings(sites[1:], values | setting, seen, budget)

    def _solve(
        self, values: Values, free: list[Term], seen: Sequence[Observation], budget: Budget
    ) -> Program | NoFit | Undecided:
        """Change the `free` holes until the tests pass."""
        fixed = {leaf: const(values[leaf], leaf.width) for leaf in self._holes if leaf not in free}
        for _ in range(len(seen) + 1):
            if budget.exhausted:
                break
            passed = self._samples(values, seen, budget)[self._correct]
            if passed.all():
                return self._filled(values)
            if not free:
                return NoFit()
            self._constraints &= self._passes(seen[int(passed.argmin())])
            model = satisfy(substitute([self._constraints], fixed)[0], budget)
            if not isinstance(model, Valuation):
                return Undecided(model.reason) if isinstance(model, Unknown) else NoFit()
            values = values | {leaf: model.values.get(leaf, 0) for leaf in free}
        return Undecided("it takes more work")

    def _samples(self, values: Values, seen: Sequence[Observation], budget: Budget) -> Samples:
        budget.spend(_SECONDS_A_TEST * len(seen) * (1 + len(self._modes)))
        return Samples([replace(each.state, values=each.state.values | values) for each in seen])

    def _passes(self, seen: Observation) -> Term:
        """What the holes must satisfy for the sketch to be correct in one state."""
        memory, state = self._spec.isa.initial_memory, seen.state
        inputs = [
            leaf for leaf in leaves([self._correct]) if leaf.width and leaf not in self._holes
        ]
        known = {leaf: const(state.value(leaf), leaf.width) for leaf in inputs} | {memory: memory}
        for start, size in dict.fromkeys(seen.readable):
            data = [state.byte((start + index) & seen.address_mask) for index in range(size)]
            value = const(int.from_bytes(data, memory.byte_order), 8 * size)
            known[memory] = store(known[memory], const(start, self._spec.isa.word), value)
        return substitute([self._correct], known)[0]

    def _opened(self, position: int, instruction: Instruction) -> Instruction:
        operands = list(instruction.operands)
        for number, (kind, old) in enumerate(zip(instruction.form.kinds, operands, strict=True)):
            name = _name(position, number)
            if isinstance(kind, ImmediateKind):
                operands[number] = hole(name, kind)
                self._encodable &= kind.admits(hole(name, kind))
            elif isinstance(kind, MemoryKind) and isinstance(old, Address):
                self._encodable &= kind.displacement.admits(hole(name, kind.displacement))
                if is_open(old):
                    operands[number] = new = replace(
                        old, displacement=var(name, self._spec.isa.word)
                    )
                    self._modes[new] = AddressHoles(name, kind)
                else:
                    operands[number] = replace(old, displacement=hole(name, kind.displacement))
        return Instruction(instruction.form, tuple(operands))

    def _filled(self, values: Values) -> Program:
        def number(term: Term) -> Term:
            known = {leaf: const(values.get(leaf, 0), leaf.width) for leaf in leaves([term])}
            return substitute([term], known)[0]

        def filled(each: Instruction) -> Instruction:
            closed = (
                self._modes[x].filled(values) if x in self._modes else x for x in each.operands
            )
            return mapped(Instruction(each.form, tuple(closed)), immediate=number)

        return tuple(map(filled, self._program))


def _name(position: int, number: int) -> str:
    return f"hole {number} of {position}"


def _holes_in(terms: list[Term]) -> list[Term]:
    return [leaf for leaf in leaves(terms) if leaf.op is VAR and leaf.name.startswith("hole ")]
