"""What the checker answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..machine import Program
from ..spec import Spec
from ..term import Term, Valuation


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
    lane: int = 32  # the width of the lanes in which to show vectors
    read: Mapping[Term, int] = field(default_factory=dict)  # of each vector, the bits that count


@dataclass(frozen=True)
class Undecided:
    reason: str


Verdict = Proved | Refuted | Undecided
