"""Dropping actions that only repeat a simpler one.

With shifted, extended and zero operands, dozens of forms make the same value from the same inputs,
or from more. Where all instructions are of one size, the first of them will do.
"""

from __future__ import annotations

from ...machine.effects import Medium
from .actions import Action
from .facts import FactTable


def without_dominated(actions: list[Action], facts: FactTable) -> list[Action]:
    """Keep the actions for which no other needs at most as much and gives at least as much."""
    rivals: dict[tuple[int, ...], list[Action]] = {}
    dominated = set()
    plain = (each for each in actions if _is_on_registers(each, facts))
    for action in sorted(plain, key=lambda x: (x.needs.bit_count(), -x.gives.bit_count())):
        kept = rivals.setdefault(action.step.results, [])
        if any(_dominates(rival, action) for rival in kept):
            dominated.add(action)
        elif _is_unconstrained(action):
            kept.append(action)
    return [action for action in actions if action not in dominated]


def _is_on_registers(action: Action, facts: FactTable) -> bool:
    """The stack pointer does not count, as few forms take it."""
    values = (*action.step.inputs, *action.step.results)
    return not (action.cells or action.extras or action.mode or any(map(facts.stack, values)))


def _is_unconstrained(action: Action) -> bool:
    """Whether its result can go anywhere. Several immediates may not fit together."""
    immediates = sum(port.medium is Medium.IMMEDIATE for port in action.template.inputs)
    return not action.consumes and (immediates < 2 or not action.step.results)


def _dominates(a: Action, b: Action) -> bool:
    spoils_flags = a.step.operation.flags and not b.step.operation.flags
    return not (a.needs & ~b.needs or b.gives & ~a.gives or spoils_flags)
