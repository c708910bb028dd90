"""What the checker answers."""

from dataclasses import dataclass, field

from ..machine import Program
from ..spec import Spec
from ..term import Valuation


@dataclass(frozen=True)
class Proved:
    """The verdict that a claim holds, or from the checker that `program` meets `spec`."""

    spec: Spec | None = field(default=None, compare=False, repr=False)
    program: Program = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Refuted:
    """The verdict that code goes wrong in the initial `state`, as `reason` says."""

    state: Valuation
    reason: str


@dataclass(frozen=True)
class Undecided:
    reason: str


Verdict = Proved | Refuted | Undecided
