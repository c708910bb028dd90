"""What would help when no program is found, learnt by trying looser specs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from ..budget import Budget
from ..deadline import cut_off
from ..machine import Cost
from ..spec import Spec
from ..term import TRUE
from .examples import examples
from .explicit import explicit_spec, is_short
from .guided import QUICK, guided
from .planner import planned
from .task import GoodEnough, Task
from .witness import witness

_WORK, _SECONDS = 0.4, 0.3
_STACK_BYTES = 64


def advice(task: Task, hopeless: bool) -> str:
    if task.undecided:
        reason = next(iter(task.undecided.values())).verdict.reason
        return f"a candidate passed every test but was not proved ({reason}); allow more time"
    with cut_off(budget := Budget(_WORK, _SECONDS)):
        if remedy := _remedy(task, budget, hopeless):
            return remedy
    return "allow more scratch" + ("" if hopeless else " or more time")


def _remedy(task: Task, budget: Budget, hopeless: bool) -> str | None:
    spec = task.spec
    if not spec.is_scalar and spec.relation is not TRUE:
        return "vector results must be given by equations"
    if _solvable(spec, task, budget):
        limits = {"--max-bytes": task.max_bytes, "--max-cost": task.good_enough}
        given = " or ".join(name for name, limit in limits.items() if math.isfinite(limit))
        if not given:
            return "allow more time"
        return f"allow a larger {given}" + ("" if hopeless else ", or more time")
    if not witness(spec, task.tests):
        return "the assertions may have no solution for some inputs; exclude those with `pre`"
    if any(access.guard is not TRUE for access in spec.allowed):
        return "an access under a condition needs --branches, may-read or may-write"
    for looser, remedy in _looser(spec):
        if not budget.exhausted and _solvable(looser, task, budget):
            return remedy
    return None


def _looser(spec: Spec) -> Iterator[tuple[Spec, str]]:
    isa = spec.isa
    vectors = [at for at in spec.vectors if spec.goals[at].value is at.initial]
    vectors = [at for at in vectors if not spec.goals[at].is_free and not spec.is_scalar]
    for count in range(1, min(len(vectors), 4) + 1):
        parts = (min(isa.parts_of(at), key=lambda part: part.width) for at in vectors[:count])
        names = ",".join(part.name.lower() for part in parts)
        yield spec.with_scratch(vectors[:count]), f"needs more vector registers (--scratch {names})"
    kept = [at for at in isa.locations if spec.goals[at].value is at.initial]
    kept = [at for at in kept if not spec.goals[at].is_free and at is not isa.stack_pointer]
    flags = [at for at in kept if at in isa.status_flags]
    registers = [at for at in kept if at in isa.registers]
    if flags:
        yield spec.with_scratch(flags), "allow flags (--scratch flags)"
    for count in range(1, min(len(registers), 3) + 1):
        names = ",".join(at.name.lower() for at in registers[:count])
        wording = "one scratch register" if count == 1 else f"{count} scratch registers"
        looser = spec.with_scratch(registers[:count])
        yield looser, f"needs {wording} (--scratch {names})"
        if flags:
            yield looser.with_scratch(flags), f"needs {wording} and flags (--scratch {names},flags)"
    if not spec.temporaries:
        remedy = f"needs room on the stack (--stack-scratch {_STACK_BYTES})"
        yield spec.with_stack_scratch(_STACK_BYTES), remedy


def _solvable(spec: Spec, like: Task, budget: Budget) -> bool:
    spec = spec.without_vectors() if spec.is_scalar else spec
    task = Task(spec, like.forms, Cost(spec.isa), examples(spec, budget), good_enough=math.inf)
    if spec.has_vectors:
        from .vectors import ROUNDS, search_vectors

        with suppress(GoodEnough):
            for _ in search_vectors(task, budget, rounds=ROUNDS[:1]):
                pass
    elif explicit := explicit_spec(task):
        share = budget.share(budget.work / 8)
        passes = QUICK[:3] if is_short(explicit) else ()
        follow = guided(task, share, explicit, passes=passes)
        with suppress(GoodEnough):
            for _ in chain(follow, planned(task, budget, explicit)):
                pass
    return task.best is not None
