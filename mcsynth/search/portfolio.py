"""Sharing the work among the strategies."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ..budget import Budget
from .polish import POLISH, polish
from .settings import Settings, Stop
from .strategies import STRATEGIES
from .strategy import Strategy
from .task import Task

_TIE_BREAKING = 0.02  # nominal seconds


class _Account:
    """A strategy's work so far. Its `debt` is that over its share, once it has had a share."""

    def __init__(self, strategy: Strategy, budget: Budget) -> None:
        self.strategy, self.budget, self.steps = strategy, budget, strategy.steps(budget)
        self.debt = math.nan


class Portfolio:
    """Fair-share scheduling: the strategy that is least in debt takes the next turn."""

    def __init__(
        self,
        task: Task,
        budget: Budget,
        settings: Settings,
        kinds: Sequence[type[Strategy]] = STRATEGIES,
    ) -> None:
        self._task, self._budget, self._settings, self._kinds = task, budget, settings, kinds
        self._strategies: list[Strategy] = []
        self._now = 0.0

    @property
    def searched(self) -> str:
        return "; ".join(filter(None, (each.searched() for each in reversed(self._strategies))))

    def run(self) -> Stop:
        task, budget, settings = self._task, self._budget, self._settings
        answered = False
        for _ in self.turns():
            if budget.exhausted:
                return "timeout" if budget.seconds_left <= 0 else "work"
            if task.best and not answered and settings.timeout is None:
                answered, budget.work = True, budget.spent + settings.work_after_answer
        return "optimal" if task.bound <= task.lower_bound else "exhausted"

    def turns(self) -> Iterator[None]:
        """Yield before each turn, until the task is settled or no strategy has more to do."""
        task, budget = self._task, self._budget
        self._strategies = [kind(task, self._settings, budget) for kind in self._kinds]
        accounts = [_Account(each, budget.share(math.inf)) for each in self._strategies]
        while True:
            yield
            if task.bound <= task.lower_bound:
                self._break_ties()
                return
            if -math.inf < task.good_enough < task.lower_bound or not self._take_turn(accounts):
                return

    def _take_turn(self, accounts: list[_Account]) -> bool:
        shares = {each: each.strategy.share(each.budget.spent) for each in accounts}
        ready = [account for account, share in shares.items() if share]
        ready = [each for each in ready if each.strategy.excludes_others()] or ready
        if not ready:
            return False
        for account in ready:
            if math.isnan(account.debt):
                account.debt = self._now + account.strategy.delay()
        account = min(ready, key=lambda each: each.debt)
        self._now, before = max(self._now, account.debt), account.budget.spent
        if next(account.steps, StopIteration) is StopIteration:
            accounts.remove(account)
        account.debt = self._now + (account.budget.spent - before) / shares[account]
        return True

    def _break_ties(self) -> None:
        if self._task.best and self._task.best.program and not self._task.spec.has_vectors:
            for _ in polish(self._task, self._budget.share(_TIE_BREAKING), POLISH[:1]):
                pass
