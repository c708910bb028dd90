"""What every executor offers, and the one that needs no workers."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from ..budget import Budget
from ..deadline import cut_off

Item = TypeVar("Item")
Done = TypeVar("Done")


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a job whose worker died, hung, or was stopped by Ctrl-C."""

    message: str = "its worker process died; if memory ran out, use fewer jobs"


INTERRUPTED = Lost("interrupted")


class Executor:
    """Runs jobs one after another in this process. Its subclasses have workers."""

    def __init__(self, budget: Budget | None = None) -> None:
        self.interrupted, self._budget = False, budget or Budget()
        self.disconnected = False  # from its workers, for good

    @property
    def has_stopped(self) -> bool:
        """Whether the executor starts no more jobs."""
        return self.interrupted or self.disconnected

    def map(
        self,
        work: Callable[[Item], Done],
        items: Iterable[Item],
        *,
        patience: float = math.inf,
        was_interrupted: Callable[[Done], bool] = lambda _: False,
    ) -> Iterator[Done | Lost]:
        """Yield the results in order. An item is taken only when a worker is free for it.

        A worker that spends more than `patience` seconds on a job is ended. After Ctrl-C running
        jobs wind up, and no other starts. Work that catches Ctrl-C itself, to keep what it has,
        shows so through `was_interrupted`.
        """
        try:
            for item in () if self.interrupted else items:
                if isinstance(done := self._run(work, item), Lost):
                    return
                yield done
                if was_interrupted(done):
                    raise KeyboardInterrupt
        except KeyboardInterrupt:
            self.interrupted = True

    def _run(self, work: Callable[[Item], Done], item: Item) -> Done | Lost:
        with cut_off(self._budget):
            return work(item)
        return Lost("the time ran out")

    def close(self) -> None:
        pass
