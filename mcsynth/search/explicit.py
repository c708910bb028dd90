"""A task's spec as equations, which is the form that the guided search follows."""

from __future__ import annotations

from collections.abc import Iterator

from ..spec import Spec
from ..term import subterms
from .restate import with_word_accesses
from .task import Task
from .witness import witness

MOST_GUIDED_TERMS = 900


def explicit_spec(task: Task) -> Spec | None:
    """Equations, with accesses of at most a word, that imply the task's spec on its tests."""
    explicit = witness(task.spec, task.tests)
    return explicit and with_word_accesses(explicit)


def is_short(spec: Spec) -> bool:
    """Whether the guided search can take on the whole spec."""
    return term_count(spec) < MOST_GUIDED_TERMS


def term_count(spec: Spec) -> int:
    return len(subterms([spec.memory, *(goal.value for goal in spec.goals.values())]))


def explicit_specs(task: Task) -> Iterator[Spec]:
    """Explicit specs for the task: another whenever a counterexample may have refuted one."""
    tests = -1
    while len(task.tests) > tests and (explicit := explicit_spec(task)):
        tests = len(task.tests)
        yield explicit
        if task.spec.relation is explicit.relation:
            return
