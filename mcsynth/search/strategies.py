"""The strategies, and when each deserves a share of the work.

Most are imported only when their turn comes, because most searches end before that.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import TYPE_CHECKING

from ..budget import Budget
from ..machine.jumps import has_jumps
from ..proof import Proved
from ..proof.limbs import has_long_sums
from ..spec import Spec
from .bounds import LowerBound
from .conditions import with_plain_conditions
from .examples import deciding_examples
from .explicit import MOST_GUIDED_TERMS, explicit_spec, explicit_specs, is_short, term_count
from .guesses import Guesses
from .guided import QUICK, Pass, guided
from .guided.cells import store_chain
from .polish import follow_double_shifts, polish
from .settings import Answer, Settings
from .strategy import Strategy
from .task import Task
from .variants import with_narrow_stores

if TYPE_CHECKING:
    from .enumerate import Enumerator
    from .resynthesis import Resynthesizer

# In nominal seconds.
_KERNEL_LOADING = 0.4
_WINDOWS_FIRST = 1.0
_OTHERS_FIRST = 1.5
_STAGING = 6.0
_FRESH = 0.25
_COUNTING = 0.15  # for the lower bounds that need no search

_CLOSE = 1.1  # a program that costs at most so many times the best is worth more work
_SECONDS_FOR_TRIPLES = 600
_ENUMERABLE_LENGTH = 6
_SHORTEST_WALKED, _LONGEST_WALKED = 5, 20
_FEWEST_STAGES = 6  # stores
_STAGED = (Pass(2, horizon=1), Pass(2, horizon=3), Pass(3, generous=True, horizon=1))


class Guided(Strategy):
    """Compute the values that the spec itself has."""

    def steps(self, budget: Budget) -> Iterator[None]:
        task = self.task
        for explicit in filter(is_short, explicit_specs(task)):
            tests, is_guess = len(task.tests), explicit.relation is not task.spec.relation
            for _ in guided(task, budget, explicit):
                yield
                if is_guess and len(task.tests) > tests:
                    break

    def share(self, spent: float) -> float:
        return 0.2 if self.task.is_long else 3 if _is_plumbing(self.task.spec) else 1

    def delay(self) -> float:
        return _WINDOWS_FIRST * self.task.is_long


class Stages(Strategy):
    """Follow a long spec from one store to the next, in the order in which it has them."""

    def steps(self, budget: Budget) -> Iterator[None]:
        if _has_stages(self.task.spec) and (explicit := explicit_spec(self.task)):
            yield from guided(self.task, budget, explicit, passes=_STAGED)

    def share(self, spent: float) -> float:
        """It gains most where no good program is known, and seldom once it has gone on for long."""
        is_wanted = not self.task.best or self.task.is_long
        return 0 if not is_wanted else 12 if spent < _STAGING else 1

    def delay(self) -> float:
        return 0.02 if len(store_chain(self.task.spec.memory)) < 2 * _FEWEST_STAGES else 0


class Sketches(Strategy):
    """Fit formulas with unknown constants to how the spec, or a part of it, behaves."""

    def steps(self, budget: Budget) -> Iterator[None]:
        from .sketches import fit_sketches

        if (explicit := explicit_spec(self.task)) and is_short(explicit):
            yield from fit_sketches(self.task, budget, explicit)

    def share(self, spent: float) -> float:
        return 0.5 if self.task.is_long or _is_plumbing(self.task.spec) else 6

    def delay(self) -> float:
        return 0.01 + 0.1 * _is_plumbing(self.task.spec) + _WINDOWS_FIRST * self.task.is_long


class Variants(Strategy):
    """Follow specs that equal the task's, but have narrower stores or need fewer copies."""

    def steps(self, budget: Budget) -> Iterator[None]:
        if (explicit := explicit_spec(self.task)) and is_short(explicit):
            if narrow := with_narrow_stores(explicit, self.task.tests):
                yield from guided(self.task, budget, narrow, passes=QUICK)
            yield from follow_double_shifts(self.task, budget, explicit)

    def share(self, spent: float) -> float:
        return 3

    def delay(self) -> float:
        return 0.02


class PlainConditions(Strategy):
    """Follow the spec with its conditions said as comparisons, and not by flags."""

    def steps(self, budget: Budget) -> Iterator[None]:
        task, explicit = self.task, explicit_spec(self.task)
        if (
            explicit
            and is_short(explicit)
            and (plain := with_plain_conditions(explicit, task.tests))
        ):
            task.tests += deciding_examples(plain, budget)
            yield from guided(task, budget, plain, passes=QUICK)

    def share(self, spent: float) -> float:
        return 6 if self.task.spec.isa.chains_comparisons and not self.task.is_long else 0

    def delay(self) -> float:
        return 0.01


class Enumeration(Strategy):
    """Try all short programs on registers."""

    _enumerator: Enumerator | None = None

    def steps(self, budget: Budget) -> Iterator[None]:
        from .enumerate import Enumerator

        if Enumerator.applies(self.task):
            self._enumerator = Enumerator(self.task, jobs=self.settings.jobs)
            yield from self._enumerator.steps(budget)

    def share(self, spent: float) -> float:
        asked = self.task.good_enough > -math.inf
        if _aim(self.task) <= _ENUMERABLE_LENGTH * (1 if asked else 2):
            return 5
        return 0.5 if asked or self.task.is_long else 2  # a long answer may hide a very short one

    def delay(self) -> float:
        return 0.012 + _kernel_delay(self.task)

    def searched(self) -> str:
        is_open = self.task.bound > self.task.lower_bound
        return self._enumerator.searched if self._enumerator and is_open else ""


class LoadedEnumeration(Enumeration):
    """Enumerate as if what the spec reads from memory were in registers."""

    def steps(self, budget: Budget) -> Iterator[None]:
        if self.task.spec.allowed:
            from .loaded import enumerate_loaded

            yield from enumerate_loaded(self.task, budget, self.settings.jobs)

    def share(self, spent: float) -> float:
        return 0.5 if _is_plumbing(self.task.spec) else super().share(spent)

    def delay(self) -> float:
        return 0.15 + _kernel_delay(self.task)


class Bounds(Strategy):
    """Raise the task's lower bound."""

    def __init__(self, task: Task, settings: Settings, whole: Budget) -> None:
        super().__init__(task, settings, whole)
        is_patient = (settings.timeout or 0) >= _SECONDS_FOR_TRIPLES and not task.spec.allowed
        self._longest = 3 if is_patient else 2
        self._prover = LowerBound(task, self._longest)
        task.lower_bound = self._prover.cost

    def steps(self, budget: Budget) -> Iterator[None]:
        for _ in chain(self._prover.steps(budget), [None]):
            self.task.lower_bound = self._prover.cost
            yield

    def share(self, spent: float) -> float:
        if _aim(self.task) > self._longest:
            # Exhaustion also finds the very short programs whose constants nothing suggests.
            is_hopeful = not self.task.spec.allowed and self.whole.spent > _OTHERS_FIRST
            return 1.5 if is_hopeful and self._prover.length <= 2 else float(spent < _COUNTING)
        return 6 if self.task.best and self.task.good_enough == -math.inf else 1

    def delay(self) -> float:
        return 0.06 + _kernel_delay(self.task) + _WINDOWS_FIRST * self.task.is_long

    def searched(self) -> str:
        return self._prover.searched


class Planning(Strategy):
    """Get a first answer, however long."""

    def steps(self, budget: Budget) -> Iterator[None]:
        from .planner import planned

        for explicit in explicit_specs(self.task):
            yield from planned(self.task, budget, explicit)

    def share(self, spent: float) -> float:
        return 0 if self.task.best else 8

    def delay(self) -> float:
        if _has_stages(self.task.spec):
            return 0.1
        return -1 if term_count(self.task.spec) > MOST_GUIDED_TERMS // 5 else 0.07


class Resynthesis(Strategy):
    """Compile long code, or multi-word arithmetic, anew from its dataflow."""

    _search: Resynthesizer | None = None
    _cost = -math.inf  # of its best program, once it has one
    _has_won = False

    def steps(self, budget: Budget) -> Iterator[None]:
        from .resynthesis import Resynthesizer

        task, settings, offered = self.task, self.settings, -1
        self._search = search = Resynthesizer(
            task.spec, settings.features, task.cost, settings.jobs
        )
        for _ in search.steps(budget):
            # The first program is offered at once, in case the time is short.
            if offered < search.rounds and (
                finalists := sorted(search.finalists(), key=task.price)
            ):
                task.runners_up[:0] = finalists
                self._has_won |= isinstance(task.offer(finalists[0], budget), Proved)
                self._cost = task.price(finalists[0])[0] if search.rounds else self._cost
            elif offered < search.rounds > 0:
                self._cost = math.inf
            offered = search.rounds if search.rounds or task.runners_up else offered
            yield

    def share(self, spent: float) -> float:
        if not self.task.spec.isa.backend or not (self.task.is_long or self._has_long_sums):
            return 0
        return 3 if self._cost <= _CLOSE * self.task.bound else 0.1

    def excludes_others(self) -> bool:
        """On long code they take long turns, and rarely gain on what this strategy has made."""
        if not self._is_large or (self._search and self._search.is_waiting):
            return False
        is_ahead = self._cost <= _CLOSE * self.task.bound and self._has_won
        return self._cost == -math.inf or (is_ahead and self.task.cost.name == "speed")

    def delay(self) -> float:
        return 0.05

    @property
    def _is_large(self) -> bool:
        return self.task.is_long if self.task.best else self._has_long_sums

    @cached_property
    def _has_long_sums(self) -> bool:
        spec = self.task.spec
        return has_long_sums([spec.memory, *spec.goal_values], spec.isa.word)


class HarderProofs(Strategy):
    """Give more work to the proofs of candidates that are still undecided."""

    def steps(self, budget: Budget) -> Iterator[None]:
        while True:
            self.task.try_harder(budget)
            yield

    def share(self, spent: float) -> float:
        return 3 if self.task.hopefuls() else 0


class Windows(Strategy):
    """Improve the best program piece by piece, and again whenever another strategy beats it."""

    _finished: Answer | None = None
    _bound, _since = math.inf, 0.0

    def steps(self, budget: Budget) -> Iterator[None]:
        from .windows import slide

        while True:
            yield from slide(self.task, budget, partial(polish, self.task))
            self._finished = self.task.best
            yield

    def share(self, spent: float) -> float:
        """Most gains come soon after a new best program."""
        if self.task.best is self._finished:
            return 0
        if self.task.bound < self._bound:
            self._bound, self._since = self.task.bound, spent
        return 4 if self.task.is_long or spent - self._since < _FRESH else 1

    def delay(self) -> float:
        if self.task.is_long:
            return 0
        return 0.1 + _kernel_delay(self.task) / 2 if self.task.good_enough > -math.inf else 0.02


class Walk(Strategy):
    """Reorder and rename the best program at random, so that windows see it anew."""

    def steps(self, budget: Budget) -> Iterator[None]:
        from .walk import walk

        yield from walk(self.task, budget)

    def share(self, spent: float) -> float:
        program = self.task.best.program if self.task.best else ()
        is_suited = _SHORTEST_WALKED <= len(program) <= _LONGEST_WALKED and not has_jumps(program)
        return float(
            is_suited and self.task.spec.frame is None and self.whole.spent > _OTHERS_FIRST
        )


# Among those that are equally due, the first goes next.
STRATEGIES: tuple[type[Strategy], ...] = (
    Guided,
    Stages,
    Guesses,
    Sketches,
    Variants,
    PlainConditions,
    Enumeration,
    LoadedEnumeration,
    Bounds,
    Planning,
    Resynthesis,
    HarderProofs,
    Windows,
    Walk,
)


def _has_stages(spec: Spec) -> bool:
    return len(store_chain(spec.memory)) >= _FEWEST_STAGES and is_short(spec)


@lru_cache(maxsize=8)
def _is_plumbing(spec: Spec) -> bool:
    """Whether a spec touches memory and has several results, so that tricks are unlikely to pay."""
    changed = [
        at
        for at in spec.isa.registers
        if not spec.goals[at].is_free and spec.goals[at].value is not at.initial
    ]
    return bool(spec.allowed) and len(changed) + len(store_chain(spec.memory)) > 2


def _aim(task: Task) -> float:
    """The length of the longest program that would be progress; 0 if anything would."""
    if task.cost.name == "length" and task.good_enough > -math.inf:
        return min(task.good_enough, task.bound - 1)
    return len(task.best.program) - 1 if task.best else 0


def _kernel_delay(task: Task) -> float:
    """The kernels take a while to load, which is wasted where only a long program will do."""
    return _KERNEL_LOADING * (_aim(task) > _ENUMERABLE_LENGTH)
