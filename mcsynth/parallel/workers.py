"""Keeping workers busy, wherever they are."""

import faulthandler
import math
import os
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from itertools import islice
from typing import Any

from ..interrupts import uninterrupted
from .executor import Done, Executor, Item, Lost

_GRACE, _LONGEST_WAIT = 0.25, 1e6  # seconds
_one_job_a_process = threading.Lock()


class Workers(Executor, ABC):
    capacity: int  # how many jobs run at once

    def map(
        self,
        work: Callable[[Item], Done],
        items: Iterable[Item],
        *,
        patience: float = math.inf,
        was_interrupted: Callable[[Done], bool] = lambda _: False,
    ) -> Iterator[Done | Lost]:
        waiting = iter(items)
        started: deque[Future[Done]] = deque()
        running: list[Future[Done]] = []
        while True:
            try:
                running = [each for each in running if not each.done()]
                free = 0 if self.has_stopped else self.capacity - len(running)
                for item in islice(waiting, free):
                    with uninterrupted():
                        started.append(self._submit(partial(_watched, work, item, patience)))
                        running.append(started[-1])
                if not started:
                    return
                if (seconds := self._budget.seconds_left + _GRACE) <= 0:
                    return
                if running:
                    self._wait(running, min(seconds, _LONGEST_WAIT))
            except KeyboardInterrupt:
                self.interrupted = True
                if not self._wind_up():
                    return
            while started and (started[0].done() or self.disconnected):
                yield self._result(started.popleft())

    @abstractmethod
    def _submit(self, job: Callable[[], Done]) -> Future[Done]: ...

    @abstractmethod
    def _wait(self, running: list[Future[Any]], seconds: float) -> None:
        """Wait until a running job is done, or for `seconds`."""

    @abstractmethod
    def _wind_up(self) -> bool:
        """Ask the running jobs to finish at once, and return whether to wait for them."""

    def _result(self, future: Future[Done]) -> Done | Lost:
        return future.result()


def _watched(work: Callable[[Item], Done], item: Item, patience: float) -> Done:
    """Run one job at a time, as terms need, under a watchdog that does not need the GIL."""
    with _one_job_a_process, open(os.devnull, "w") as nowhere:
        if patience < math.inf:
            faulthandler.dump_traceback_later(patience, exit=True, file=nowhere)
        try:
            return work(item)
        finally:
            faulthandler.cancel_dump_traceback_later()
