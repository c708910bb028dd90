"""How much more work a search or a proof may do."""

from __future__ import annotations

import math
import time


class Budget:
    """A limit on counted work, on the clock, or on both.

    Work is counted in nominal seconds: each loop charges a fixed price for its candidates or
    solver steps. A run that is limited by work alone therefore repeats exactly on any machine.
    """

    def __init__(
        self, work: float = math.inf, seconds: float = math.inf, parent: Budget | None = None
    ) -> None:
        self.work = work
        self.spent = 0.0
        self._parent = parent
        self._deadline = time.monotonic() + seconds

    def share(self, work: float) -> Budget:
        """A part of this budget: what it spends is charged here too."""
        return Budget(work, parent=self)

    def spend(self, work: float) -> None:
        self.spent += work
        if self._parent:
            self._parent.spend(work)

    @property
    def work_left(self) -> float:
        own = self.work - self.spent
        return min(own, self._parent.work_left) if self._parent else own

    @property
    def seconds_left(self) -> float:
        own = self._deadline - time.monotonic()
        return min(own, self._parent.seconds_left) if self._parent else own

    @property
    def exhausted(self) -> bool:
        return self.work_left <= 0 or self.seconds_left <= 0
