"""The cost below which no program is correct, raised one length at a time."""

from __future__ import annotations

from collections.abc import Iterator

from ...budget import Budget
from ...machine import Cpu
from ...proof.obligations import assumption, obligations
from ...term import Samples
from ..task import Task


class Complete:
    def __init__(self, task: Task) -> None:
        self._task = task
        self.floor = float(task.cost.name in ("length", "size") and _needs_code(task))
        self.searched = ""

    def steps(self, budget: Budget) -> Iterator[None]:
        yield


def _needs_code(task: Task) -> bool:
    samples, given = Samples(task.tests), assumption(task.spec)
    claims = (each.claim for each in obligations(task.spec, Cpu(task.spec.isa)))
    return any(samples[given & ~claim].any() for claim in claims)
