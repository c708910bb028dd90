"""What the portfolio asks of a strategy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

from ..budget import Budget
from .settings import Settings
from .task import Task


class Strategy(ABC):
    """One way to work on a task. It gives what it finds to `Task.offer`."""

    def __init__(self, task: Task, settings: Settings, whole: Budget) -> None:
        """`whole` is the budget of all strategies together."""
        self.task, self.settings, self.whole = task, settings, whole

    @abstractmethod
    def steps(self, budget: Budget) -> Iterator[None]:
        """Do the work, charge it to `budget`, and yield every few hundredths of a second."""

    def share(self, spent: float) -> float:
        """Its weight among the strategies, after so much work of its own. With 0 it waits."""
        return 1

    def excludes_others(self) -> bool:
        """Whether the others should wait for now, if this one has a share."""
        return False

    def delay(self) -> float:
        """The head start of the others, in nominal seconds, from when it first has a share."""
        return 0

    def searched(self) -> str:
        """Describe the programs that the strategy has exhausted; empty if there are none."""
        return ""
