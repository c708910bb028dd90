"""Compiling a long function with no call or loop anew from its dataflow."""

from __future__ import annotations

from ...budget import Budget
from ...ir import Block, Contract, Function
from ...machine import Control, Cost
from ...proof.limbs import has_long_sums
from ...search import Settings
from ...spec import Spec
from .simple import simple_form

_SHORTEST = 40  # instructions
_ROOM = 1024  # bytes
_SHARE = 0.7  # of the function's time or work


def room_for_spills(function: Function) -> int:
    """Return the bytes that a function's frame may grow by when the function is compiled anew."""
    is_long = sum(len(block.body) for block in function.blocks.values()) > _SHORTEST
    return _ROOM if is_long and function.isa.backend else 0


def is_kernel(function: Function, contract: Contract) -> bool:
    """Whether a function is multi-word arithmetic that can be compiled anew.

    The other passes are best left out then: they take long, and make its sums harder to recover.
    """
    spec = _spec(function, contract)
    if not spec or not has_long_sums([spec.memory, *spec.goal_values], function.isa.word):
        return False
    from ...search.resynthesis import is_supported

    return is_supported(spec)


def resynthesized(
    function: Function, contract: Contract, cost: Cost, settings: Settings
) -> list[Function]:
    """Return functions of one block that should do the same."""
    if not (spec := _spec(function, contract)):
        return []
    from ...search.resynthesis import Resynthesizer

    budget = Budget(settings.work_after_answer)
    if settings.timeout is not None:
        budget = Budget(seconds=_SHARE * settings.timeout)
    search = Resynthesizer(spec, settings.features, cost, settings.jobs)
    for _ in search.steps(budget):
        if budget.exhausted:
            break
    mark, ending = function.without_landing_mark()[0], function.blocks[function.entry].terminator
    blocks = (Block(mark + body, (), ending) for body in search.finalists())
    return [function.with_blocks({function.entry: block}) for block in blocks]


def _spec(function: Function, contract: Contract) -> Spec | None:
    entry, room = function.blocks[function.entry], room_for_spills(function)
    if not room or entry.control is not Control.RETURN:
        return None
    form = simple_form(function.without_landing_mark()[1], contract, room)
    return form and form[0]
