"""What the checker answers."""

from dataclasses import dataclass

from ..term import Valuation


@dataclass(frozen=True)
class Proved:
    pass


@dataclass(frozen=True)
class Refuted:
    """In the initial `state`, the code goes wrong as `reason` says."""

    state: Valuation
    reason: str


@dataclass(frozen=True)
class Undecided:
    reason: str


Verdict = Proved | Refuted | Undecided
