"""Synthesizing the planner's parts: each shape once, then renamed to wherever it recurs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import combinations

from ...budget import Budget
from ...machine import Access, Cost, Isa, Location, Program, RegisterKind
from ...machine.effects import effects
from ...machine.operands import mapped, renaming
from ...spec import Goal, Spec
from ...term import TRUE, Term, eq, leaves, substitute, subterms, symbol, ult
from ...term.operators import ASHR, EXTRACT, LOAD, LSHR, SHL, STORE, UDIV, UREM
from ...term.words import quotient_fits
from ..examples import examples
from ..guided import QUICK, Pass, guided
from ..task import GoodEnough, Task
from .allocate import Part

_THOROUGH = (*QUICK, Pass(8, True, True, False))
_MOST_TEMPORARIES = 3
_SECONDS_A_PART = 2e-4  # nominal


class PartSolver:
    def __init__(self, task: Task, budget: Budget) -> None:
        self._task, self._budget, self._isa = task, budget, task.spec.isa
        self._solved = cache(self._search)
        self.general = _general_registers(self._isa)

    def solve(self, part: Part | Program) -> Program | None:
        if not isinstance(part, Part):
            return part
        self._budget.spend(_SECONDS_A_PART)
        by_value = {register.initial: register for register in self.general}
        read = (by_value[leaf] for leaf in leaves(part.terms) if leaf in by_value)
        roles = [*dict.fromkeys([*read, *(at for at, _ in part.results if at in self.general)])]
        spare = [at for at in part.scratch if at in self.general and at not in roles]
        constants = _plain_constants(part, self._isa.word)
        attempts: list[tuple[int, dict[Term, Term], tuple[Pass, ...]]]
        attempts = [(0, constants, QUICK[:1]), (0, {}, QUICK[:1])]
        attempts += [(count, {}, QUICK[:3]) for count in range(1, _MOST_TEMPORARIES)]
        for temporaries, unknown, passes in (*attempts, (_MOST_TEMPORARIES, {}, _THOROUGH)):
            if passes is _THOROUGH and (copied := self._on_a_copy(part, roles, spare)):
                return copied
            homes = dict(zip(roles + spare[:temporaries], self.general, strict=False))
            code = self._solved(self._moved(part, homes, unknown), passes)
            known = {name: constant for constant, name in unknown.items()}
            if code is not None and (placed := self._placed(code, homes, known)) is not None:
                return placed
        return None

    def _on_a_copy(
        self, part: Part, roles: list[Location], spare: list[Location]
    ) -> Program | None:
        """Some instructions destroy an operand in a fixed register; they may destroy a copy."""
        kept = [at for at in roles if at not in part.scratch and at not in dict(part.results)]
        if not kept or not spare or part.memory:
            return None
        source, copy = kept[0].initial, spare[0]
        terms = substitute(part.terms, {source: copy.initial})
        results = tuple(zip(dict(part.results), terms, strict=True))
        rest = self.solve(Part(results, None, part.scratch))
        first = rest and self.solve(Part(((copy, source),), None, ()))
        return first + rest if first and rest else None

    def _moved(
        self, part: Part, homes: dict[Location, Location], unknown: dict[Term, Term]
    ) -> Part:
        names = {register.initial: home.initial for register, home in homes.items()} | unknown
        terms = substitute(part.terms, names)
        places = [homes.get(location, location) for location, _ in part.results]
        scratch = {
            homes.get(at, at) for at in part.scratch if at in homes or at not in self.general
        }
        return Part(
            tuple(zip(places, terms, strict=False)),
            terms[-1] if part.memory else None,
            tuple(at for at in self._isa.locations if at in scratch),
        )

    def _placed(
        self, code: Program, homes: dict[Location, Location], known: dict[Term, Term]
    ) -> Program | None:
        """Rename `code`; a value that must be in its home is exchanged there and back."""
        for count in range(len(homes) + 1):
            for pinned in combinations(homes, count):
                now = {register: register for register in self.general}
                swaps = []
                for register in pinned:
                    if (here := now[register]) is not (home := homes[register]):
                        swaps.append(Part(((here, home.initial), (home, here.initial)), None, ()))
                        now |= {next(at for at in now if now[at] is home): here, register: home}
                places = {home: now[register] for register, home in homes.items()}
                others = [at for at in self.general if at not in places.values()]
                places |= zip((at for at in self.general if at not in places), others, strict=True)
                if (core := _renamed(self._isa, code, places, known)) is not None:
                    pieces = [*map(self.solve, swaps), core, *map(self.solve, reversed(swaps))]
                    return None if None in pieces else sum(filter(None, pieces), ())
        return None

    def _search(self, part: Part, passes: Sequence[Pass]) -> Program | None:
        spec = _spec_of(self._isa, part)
        tests = examples(spec, self._budget)
        task = Task(spec, self._task.forms, Cost(self._isa), tests, good_enough=float("inf"))
        task.counts = self._task.counts
        with suppress(GoodEnough):
            for recipe in self._isa.recipes:
                task.offer(recipe, self._budget)
            for _ in guided(task, self._budget, passes=passes):
                pass
        return task.best.program if task.best else None


def _renamed(
    isa: Isa, code: Program, places: dict[Location, Location], constants: dict[Term, Term]
) -> Program | None:
    """The code on other registers and constants; `None` if an instruction cannot take them."""
    register = renaming(isa, places)
    new = tuple(mapped(each, register, lambda t: substitute([t], constants)[0]) for each in code)
    fit = all(each.form.accepts(each.operands) for each in new)
    fixed = (at for each in code for at in effects(isa, each.form).implicit)
    return new if fit and all(register(at) is at for at in fixed) else None


def _plain_constants(part: Part, word: int) -> dict[Term, Term]:
    """Symbols for the constants whose value is unlikely to matter to the choice of code."""
    terms = subterms(part.terms)
    if any(term.op in (SHL, LSHR, ASHR, UDIV, UREM) for term in terms):
        return {}
    constants = [term for term in terms if term.is_const and term.width == word]
    return {term: symbol(f"%constant{index}", word) for index, term in enumerate(constants)}


def _spec_of(isa: Isa, part: Part) -> Spec:
    goals = {at: Goal.exactly(at.initial) for at in isa.locations}
    goals |= {at: Goal.exactly(term) for at, term in part.results}
    memory, pointer = part.memory or isa.initial_memory, isa.stack_pointer
    allowed = tuple(
        Access(t.args[1], (t.width or t.args[2].width) // 8, t.op is STORE, pointer.initial)
        for t in subterms(part.terms)
        if t.op in (LOAD, STORE)
    )
    pre = _guarantee(part.results[0][1]) if part.results else TRUE
    levels = (pointer.initial, goals[pointer].value)
    spec = Spec(isa, goals, memory, pre=pre, allowed=allowed, stack_values=levels)
    return spec.with_scratch(part.scratch)


def _guarantee(term: Term) -> Term:
    """What `made_total`, or the precondition, has arranged for this operation's operands."""
    if term.op is EXTRACT and (fits := quotient_fits(term.args[0], term.width)):
        return fits
    if term.op in (SHL, LSHR, ASHR) and not term.args[1].is_const:
        return ult(term.args[1], term.width)
    return ~eq(term.args[1], 0) if term.op in (UDIV, UREM) else TRUE


def _general_registers(isa: Isa) -> list[Location]:
    """The registers that most forms accept, but for the stack pointer."""
    kinds = [kind for form in isa.forms for kind in form.kinds if isinstance(kind, RegisterKind)]
    widest = max((kind.choices for kind in kinds if kind.width == isa.word), key=len)
    return [at for at in isa.registers if at in widest and at is not isa.stack_pointer]
