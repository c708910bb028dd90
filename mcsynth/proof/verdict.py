"""What the checker answers."""

from dataclasses import dataclass, field

from ..machine import Program
from ..spec import Spec
from ..term import Valuation


@dataclass(frozen=True)
class Proved:
    """From the checker, it says that `program` is correct for `spec`."""

    spec: Spec | None = field(default=None, compare=False, repr=False)
    program: Program = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Refuted:
    """In the initial `state`, the code goes wrong as `reason` says."""

    state: Valuation
    reason: str


@dataclass(frozen=True)
class Undecided:
    reason: str


Verdict = Proved | Refuted | Undecided
