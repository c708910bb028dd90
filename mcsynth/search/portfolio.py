"""Sharing the work among the strategies."""

from __future__ import annotations

import math

from ..budget import Budget
from .polish import POLISH, polish
from .settings import Settings, Stop
from .strategy import Strategy
from .task import Task
from .vector_strategies import strategies_for

_TIE_BREAKING = 0.02  # nominal seconds


class _Account:
    """A strategy's work so far. Its `debt` is that over its share, once it has had a share."""

    def __init__(self, strategy: Strategy, budget: Budget) -> None:
        self.strategy, self.budget, self.steps = strategy, budget, strategy.steps(budget)
        self.debt = math.nan


class Portfolio:
    """Fair-share scheduling: the strategy that is least in debt takes the next turn."""

    def __init__(self, task: Task, budget: Budget, settings: Settings) -> None:
        self._task, self._budget, self._settings = task, budget, settings
        self._strategies: list[Strategy] = []
        self._now = 0.0

    @property
    def searched(self) -> str:
        return "; ".join(filter(None, (each.searched() for each in reversed(self._strategies))))

    def run(self) -> Stop:
        task, budget, settings = self._task, self._budget, self._settings
        self._strategies = strategies_for(task, settings, budget)
        accounts = [_Account(each, budget.share(math.inf)) for each in self._strategies]
        answered = False
        while not budget.exhausted:
            if task.best and not answered and settings.timeout is None:
                answered, budget.work = True, budget.spent + settings.work_after_answer
            if task.bound <= task.lower_bound:
                self._break_ties()
                return "optimal"
            if -math.inf < task.good_enough < task.lower_bound or not self._take_turn(accounts):
                return "exhausted"
        return "timeout" if budget.seconds_left <= 0 else "work"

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
