"""What a search is asked, and what it reports."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..machine import Code, Price, Program

Stop = Literal["optimal", "max-cost", "exhausted", "work", "timeout", "interrupted"]


@dataclass(frozen=True)
class Settings:
    cost: str | Callable[[Program], float] = "length"
    cpu: str | None = None  # the core whose speed counts
    features: Sequence[str] = ()
    packs: tuple[bytes, ...] = ()  # the user's rule packs, for those who try rules first
    max_cost: float | None = None
    max_bytes: int | None = None
    timeout: float | None = None
    count: int = 1
    spare: int = 0  # so many of the `count` are only more candidates to time, and may be missing
    jobs: int = 1
    branches: bool = False  # forward jumps may be emitted
    # Without a time-out: nominal seconds of work past the first answer, and without one.
    work_after_answer: float = 1.5
    work_without_answer: float = 60.0

    def with_features(self, more: Iterable[str]) -> Settings:
        return replace(self, features=[*dict.fromkeys([*self.features, *sorted(more)])])


@dataclass(frozen=True)
class Answer:
    """A program that the checker has proved, with the bytes that it saw."""

    program: Program
    code: Code
    price: Price


@dataclass(frozen=True)
class Outcome:
    """Every answer is proved; `optimal` is a separate claim, made only with a proof."""

    status: Literal["ok", "none", "undecided"]
    answers: tuple[Answer, ...] = ()
    optimal: bool = False
    searched: str = ""
    message: str = ""
    stopped: Stop = "exhausted"
    counts: dict[str, int] = field(default_factory=dict)
    runners_up: tuple[Program, ...] = ()  # unproved, and nearly as cheap as the answer
