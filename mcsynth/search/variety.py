"""Many different programs for one spec, bred from the known ones window by window.

A window is synthesized anew without some of its own mnemonics; or as a detour, a step that can
be undone and then whatever both undoes it and does the window's work; or one of its
instructions gives way to another that writes the same places.
"""

from __future__ import annotations

import math
from bisect import insort
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations
from random import Random

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError
from ..ir import live_at
from ..machine import Address, Cost, Form, Location, Program
from ..machine.dataflow import dataflow
from ..machine.jumps import has_jumps, spliced
from ..machine.liveness import Live, live_before
from ..proof import Proved, Refuted, Verdict, check
from ..spec import Spec
from ..spec.region import Region
from ..term import Term, const
from .examples import examples
from .guided import QUICK, guided
from .mutations import Operands, detour, random_number, substitutes, written_by
from .settings import Outcome, Settings
from .task import Answer, Task

_WORK_FOR_EACH, _LEAST_WORK = 0.4, 3.0  # nominal seconds, without a time-out
_PER_ATTEMPT, _PER_SWAP, _WINDOW_WORK, _PROOF_WORK = 3e-3, 5e-3, 0.04, 1.0
_LONGEST_WINDOW, _MOST_SUBSTITUTES = 3, 8
_SHORT = 8  # instructions; in a longer program, idle pairs are sought only near a change
_SPARE = 1.2  # find this many times as many as are wanted, and keep the cheapest
_PATIENCE = 200  # attempts in a row that find no new set of forms


@dataclass
class _Collector(Task):
    """Keeps all that a strategy proposes; only the whole program is proved."""

    proposed: dict[Program, None] = field(default_factory=dict)

    def offer(self, program: Program, budget: Budget) -> None:
        self.proposed[program] = None


def with_variety(
    outcome: Outcome, spec: Spec, settings: Settings, budget: Budget, start: Program | None
) -> Outcome:
    """Add other answers to an outcome that has one, until there are `settings.count`."""
    variety, count = _Variety(spec, settings, outcome.answers[0], start), settings.count
    if settings.timeout is None:
        budget = budget.share(max(_LEAST_WORK, count * _WORK_FOR_EACH))
    try:
        if outcome.stopped != "interrupted":
            with cut_off(budget):
                variety.run(budget)
    except KeyboardInterrupt:
        outcome = replace(outcome, stopped="interrupted")
    answers = variety.answers or outcome.answers
    if len(answers) < count - settings.spare:
        advice = "a longer --timeout" if budget.exhausted else "more scratch or looser limits"
        message = f"found only {len(answers)} of {count - settings.spare} different programs"
        message += f"; {advice} may help"
        outcome = replace(outcome, message=message)
    elif not settings.spare and (padded := sum(each in variety.padded for each in answers)):
        message = f"{padded} of the programs hold instructions that only cancel each other"
        outcome = replace(outcome, message=message)
    return replace(outcome, answers=answers)


class _Variety:
    def __init__(
        self, spec: Spec, settings: Settings, first: Answer, start: Program | None
    ) -> None:
        self._isa, self._random, self._first = spec.isa, Random(0), first.program
        self._task = Task.of(spec, settings, start)
        self._max_cost = math.inf if settings.max_cost is None else settings.max_cost
        self._count = settings.count
        self._seen: set[Hashable] = set()
        self._solutions: dict[Hashable, list[Program]] = {}
        self._verdicts: dict[Program, Verdict] = {}
        self._by_forms: dict[Hashable, list[Answer]] = {}
        self.padded: list[Answer] = []  # no instruction could be dropped alone, but several could

    @property
    def answers(self) -> tuple[Answer, ...]:
        """The programs, cheapest first. If too few differ in their forms, others fill the list."""
        return tuple(sorted((self._unpadded() + self.padded)[: self._count], key=_price))

    def _unpadded(self) -> list[Answer]:
        ranked = [
            pair
            for alike in self._by_forms.values()
            for pair in enumerate(sorted(alike, key=_price))
        ]
        return [answer for _, answer in sorted(ranked, key=lambda pair: (pair[0], pair[1].price))]

    def run(self, budget: Budget) -> None:
        random, fruitless = self._random, 0
        self._admit(self._first, range(0), Budget())
        while len(self._by_forms) < self._count * _SPARE and not budget.exhausted:
            budget.spend(_PER_ATTEMPT)
            known = len(self._by_forms)
            parents = [answer.program for answer in self._unpadded()[: self._count]]
            parent = parents[int(len(parents) * random.random() ** 2)] if parents else self._first
            size = min(len(parent), random.randint(1, _LONGEST_WINDOW))
            start = random.randint(0, len(parent) - size)
            window = parent[start : start + size]
            breed = random.choice((self._restricted, self._detoured, self._detoured, self._swapped))
            live = live_at(self._isa, parent, start + size, self._task.spec.live_bits)
            for new in () if has_jumps(window) else breed(window, live, budget):
                changed = range(start, start + len(new))
                self._admit(spliced(parent, start, start + size, new), changed, budget)
            fruitless = fruitless + 1 if len(self._by_forms) == known else 0
            if fruitless > _PATIENCE:
                return

    def _restricted(self, window: Program, live: Live, budget: Budget) -> Iterator[Program]:
        banned = {self._random.choice(window).form.mnemonic for _ in window}
        forms = tuple(form for form in self._task.forms if form.mnemonic not in banned)
        yield from self._synthesized(window, live, forms, budget)

    def _detoured(self, window: Program, live: Live, budget: Budget) -> Iterator[Program]:
        isa, forms, comes_first = self._isa, self._task.forms, self._random.random() < 0.5
        there = live_at(isa, window, 0, live) if comes_first else live
        keep_flags = any(there.get(flag) for flag in isa.status_flags)
        if not (pair := detour(isa, forms, self._operands(window), keep_flags, self._random)):
            return
        away, back = pair
        if comes_first:
            rests = self._synthesized((back, *window), live, forms, budget)
            yield from ((away, *rest) for rest in rests)
        else:
            live = live_before(isa, back, live)
            yield from (
                (*rest, back) for rest in self._synthesized((*window, away), live, forms, budget)
            )
        if len(self.answers) < self._count:
            yield (*pair, *window) if comes_first else (*window, *pair)

    def _swapped(self, window: Program, live: Live, budget: Budget) -> Iterator[Program]:
        if window:
            matters = {at.initial for at, mask in live.items() if mask}
            needed = matters & written_by(self._isa, window[-1])
            operands = self._operands(window[-1:])
            found = list(
                substitutes(self._isa, self._task.forms, needed, matters - needed, operands)
            )
            budget.spend(_PER_SWAP)
            for instruction in self._random.sample(found, min(len(found), _MOST_SUBSTITUTES)):
                yield (*window[:-1], instruction)

    def _operands(self, window: Program) -> Operands:
        """Random operands, mostly from among those that the window itself uses."""
        isa, random = self._isa, self._random
        flows = [dataflow(isa, instruction) for instruction in window]
        terms = {term for flow in flows for term in flow.inputs + flow.outputs}
        used = [register for register in isa.registers if register.initial in terms]
        given = [operand for instruction in window for operand in instruction.operands]
        targets: list[Location | Address] = [*used, *used, isa.registers[0]]
        targets += (each for each in given if isinstance(each, Address) and each.width)
        if isa.stack_pointer in used:
            targets.append(Address(isa.word, const(0, isa.word), isa.stack_pointer))
        target = random.choice(targets)
        sources = [
            at for at in (*used, *isa.registers[:3]) if at not in (target, isa.stack_pointer)
        ]
        constants = (each.displacement if isinstance(each, Address) else each for each in given)
        numbers = [each.signed for each in constants if isinstance(each, Term) and each.is_const]
        own = random.choice(numbers or [0]) * random.choice((1, -1))
        number = own if own and random.random() < 0.3 else random_number(random)
        return Operands(target, random.choice(sources), number)

    def _synthesized(
        self, window: Program, live: Live, forms: tuple[Form, ...], budget: Budget
    ) -> list[Program]:
        if (key := (window, frozenset(live.items()), forms)) not in self._solutions:
            self._solutions[key] = self._search(window, live, forms, budget)
        return self._solutions[key]

    def _search(
        self, window: Program, live: Live, forms: tuple[Form, ...], budget: Budget
    ) -> list[Program]:
        try:
            spec = Region(self._isa, window, live, dead_bytes=None).spec()
        except InputError:
            return []
        collector = _Collector(spec, forms, Cost(self._isa), examples(spec, budget))
        for _ in guided(collector, budget.share(_WINDOW_WORK), passes=QUICK):
            if collector.proposed:
                break
        return list(collector.proposed)

    def _admit(self, program: Program, changed: range, budget: Budget) -> None:
        task, codec = self._task, self._isa.codec
        price = task.price(program)
        if len(price) == 1 or price[0] > self._max_cost:  # it has no encoding, or does not fit
            return
        code = codec.encode(program)
        emitted = codec.decode(code).program
        if (name := _up_to_renaming(emitted)) in self._seen:
            return
        self._seen.add(name)
        if task.leaks(program):
            return
        if program != self._first and not isinstance(self._verdict(program, budget), Proved):
            return

        def without(dropped: Collection[int]) -> Program:
            shorter = program
            for at in sorted(dropped, reverse=True):
                shorter = spliced(shorter, at, at + 1, ())
            return shorter

        for position in range(len(program)):
            verdict = self._verdict(shorter := without([position]), budget)
            if isinstance(verdict, Proved):
                self._admit(shorter, changed, budget)
            if not isinstance(verdict, Refuted):
                return
        groups = _groups(range(len(program)) if len(program) <= _SHORT else changed)
        if all(isinstance(self._verdict(without(each), budget), Refuted) for each in groups):
            shapes = tuple(sorted(repr(each.form) for each in emitted))
            self._by_forms.setdefault(shapes, []).append(Answer(program, code, price))
        else:
            insort(self.padded, Answer(program, code, price), key=_price)

    def _verdict(self, program: Program, budget: Budget) -> Verdict:
        if program not in self._verdicts:
            code = self._isa.codec.encode(program)
            self._verdicts[program] = check(self._task.spec, code, budget.share(_PROOF_WORK))
        return self._verdicts[program]


def _price(answer: Answer) -> tuple[float, ...]:
    return answer.price


def _groups(positions: range) -> Iterator[tuple[int, ...]]:
    """Instructions that may cancel out: any two, and any run."""
    for first, last in combinations(positions, 2):
        yield first, last
        if last > first + 1:
            yield tuple(range(first, last + 1))


def _up_to_renaming(program: Program) -> Hashable:
    numbers: dict[Location, int] = {}

    def anonymous(operand: Location | Address | Term | None) -> Hashable:
        if isinstance(operand, Address):
            parts = anonymous(operand.base), anonymous(operand.index)
            return operand.width, parts, operand.scale, operand.displacement
        if isinstance(operand, Location):
            return numbers.setdefault(operand.whole, len(numbers)), operand.width
        return operand

    return tuple((each.form.mnemonic, *map(anonymous, each.operands)) for each in program)
