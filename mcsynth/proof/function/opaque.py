"""Opaque instructions as unknown functions: the old code applies them, and the new repeats that."""

from __future__ import annotations

from ...budget import Budget
from ...machine import Isa
from ...term import FALSE, TRUE, Term, all_of, eq, memory, var
from ..prover import prove
from ..verdict import Proved
from .execution import ARBITRARY, Undecidable

# The prefix of the variables that an opaque instruction gives.
UNMODELLED = ARBITRARY + "result of "

_WORK_FOR_OPERANDS = 1.0  # nominal seconds, to show that an opaque instruction gets the same ones


class Applications:
    """Those of the region with this `name`. The first input of each may be `in_order`."""

    def __init__(self, isa: Isa, name: str, budget: Budget, in_order: bool = False) -> None:
        self._isa, self._name, self._budget, self._in_order = isa, name, budget, in_order
        self.given = TRUE  # what holds wherever the old code is defined
        self._applied: dict[tuple[str, tuple[Term, ...]], tuple[list[Term], Term]] = {}

    def record(
        self, name: str, inputs: tuple[Term, ...], widths: list[int], guard: Term
    ) -> list[Term]:
        """An opaque instruction of the old code gives new variables."""
        prefix = f"{UNMODELLED}{name} {self._name}.{len(self._applied)}"
        fresh = [
            var(f"{prefix}.{index}", width) if width else memory(prefix, self._isa.byte_order)
            for index, width in enumerate(widths)
        ]
        results, earlier = self._applied.get((name, inputs), (fresh, FALSE))
        self._applied[name, inputs] = results, earlier | guard
        return results

    def repeat(
        self, name: str, inputs: tuple[Term, ...], widths: list[int], guard: Term
    ) -> list[Term]:
        """One of the new code may fault, so the old code must apply it on the same paths."""
        shape, exact = [each.width for each in inputs], (name, inputs)
        for key in dict.fromkeys([*[exact] * (exact in self._applied), *self._applied]):
            (other, operands), (results, applies) = key, self._applied[key]
            if other != name or [each.width for each in operands] != shape:
                continue
            if self._in_order and operands and _are_apart(operands[0], inputs[0]):
                continue
            claim = all_of([*map(eq, operands, inputs), TRUE if applies is guard else applies])
            share = self._budget.share(_WORK_FOR_OPERANDS)
            if isinstance(
                prove(claim, share, self.given & guard, operands, self._isa.word), Proved
            ):
                return results
        is_access = name.partition(" ")[0] in ("load", "store")
        subject = "an access that must stay" if is_access else "an instruction that is not modelled"
        raise Undecidable(f"{subject} has no counterpart in the old code")


def _are_apart(a: Term, b: Term) -> bool:
    """Whether two terms are different results of opaque instructions. This only saves work."""
    return a is not b and a.name.startswith(UNMODELLED) and b.name.startswith(UNMODELLED)
