"""Trying the rules on one piece of code, so that a search starts from their result."""

from __future__ import annotations

from ...budget import Budget
from ...machine import Cost, Program
from ...machine.jumps import has_jumps
from ...search import Settings
from ...search.task import Task
from ...search.timing_leaks import exposed_inputs
from ...spec import Spec
from .index import rule_index, with_rules

_PROOF_WORK = 1.0  # nominal seconds


def after_rules(spec: Spec, settings: Settings, code: Program) -> Program:
    """Return what the rules make of `code` if that is proved to meet its spec, or else `code`."""
    if callable(settings.cost) or settings.max_bytes is not None or has_jumps(code):
        return code
    isa = spec.isa
    cost, forms = Cost.of(isa, settings.cost, settings.cpu), isa.forms_with(settings.features)
    allowed = {form for form in forms if not form.synchronizes}

    def admits(old: Program, new: Program) -> bool:
        return all(each.form in allowed or each in old for each in new)

    index = rule_index(isa, cost.name, settings.packs)
    new = with_rules(index, cost, code, spec.live_bits, spec.frame, admits)
    if new == code or cost.price(new) >= cost.price(code):
        return code
    task = Task(spec, forms, cost, [])
    task.exposed = exposed_inputs(spec, code)
    task.offer(new, Budget(_PROOF_WORK))
    return task.best.program if task.best else code
