"""Compiling a long function with no call or loop anew from its dataflow."""

from __future__ import annotations

from ...budget import Budget
from ...ir import Block, Contract, Function
from ...machine import Control, Cost
from ...search import Settings
from .simple import simple_form

_SHORTEST = 40  # instructions
_ROOM = 1024  # bytes
_SHARE = 0.7  # of the function's time or work


def room_for_spills(function: Function) -> int:
    """Return the bytes that a function's frame may grow by when the function is compiled anew."""
    is_long = sum(len(block.body) for block in function.blocks.values()) > _SHORTEST
    return _ROOM if is_long and function.isa.backend else 0


def resynthesized(
    function: Function, contract: Contract, cost: Cost, settings: Settings
) -> list[Function]:
    """Return functions of one block that should do the same."""
    entry, room = function.blocks[function.entry], room_for_spills(function)
    if not room or entry.control is not Control.RETURN:
        return []
    landing = function.isa.toolchain.landing_text
    mark = tuple(each for each in entry.body[:1] if each.form.mnemonic == landing)
    bare = Block(entry.body[len(mark) :], (), entry.terminator)
    if not (form := simple_form(function.with_blocks({function.entry: bare}), contract, room)):
        return []
    from ...search.resynthesis import Resynthesizer

    budget = Budget(settings.work_after_answer)
    if settings.timeout is not None:
        budget = Budget(seconds=_SHARE * settings.timeout)
    search = Resynthesizer(form[0], settings.features, cost, settings.jobs)
    for _ in search.steps(budget):
        if budget.exhausted:
            break
    blocks = (Block(mark + body, (), entry.terminator) for body in search.finalists())
    return [function.with_blocks({function.entry: block}) for block in blocks]
