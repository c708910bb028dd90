"""The search for a run in which two functions differ, and the checks that it can really happen."""

from __future__ import annotations

from dataclasses import replace

from ...budget import Budget
from ...ir import Function
from ...machine import CONSTANT
from ...machine.operands import symbols_of
from ...term import (
    Samples,
    Term,
    Valuation,
    all_of,
    const,
    eq,
    evaluate,
    leaves,
    store,
    substitute,
    subterms,
)
from ...term.operators import LOAD, STORE
from ..prover import prove
from ..states import refuted_in_lanes
from ..verdict import Proved, Refuted
from .execution import ARBITRARY, Undecidable, stack_word
from .frame import Escapes
from .opaque import UNMODELLED
from .pair import FunctionPair
from .product import Mismatch, Plan, Product

_TRIES_OF_GARBAGE = 8
_WORK_FOR_CERTAINTY = 1.0  # nominal seconds
_SYMBOL_SPACING = 1 << 22  # bytes
_MOST_STACK_BYTES = 1024  # of arguments, that a counterexample shows


def find_counterexample(pair: FunctionPair, plan: Plan, budget: Budget) -> Refuted | None:
    """A run in which two variables overlap is none, so the symbols get places of their own."""
    olds, news = _symbols(pair.old), _symbols(pair.new)
    if _stems(olds - news) & _stems(news - olds):  # such as `f@PLT` and `f`, which may be the same
        return None
    ordered = sorted((olds | news) - {*leaves([pair.pre])}, key=lambda each: each.name)
    apart = all_of(eq(name, number * _SYMBOL_SPACING) for number, name in enumerate(ordered, 1))
    try:
        Product(replace(pair, pre=pair.pre & apart), plan, True, budget).search()
    except Mismatch as mismatch:
        if _respects_constants(mismatch, pair) and _is_certain(mismatch, pair.old, budget):
            shown = _as_shown(mismatch.state, pair.old)
            return refuted_in_lanes(shown, str(mismatch), mismatch.claim)
    except (Undecidable, Escapes):
        pass
    return None


def _symbols(function: Function) -> set[Term]:
    """Return the symbols that a function names, with what a slot holds in place of the slot."""
    code = (each for block in function.blocks.values() for each in block.instructions)
    return {function.slots.get(name, name) for each in code for name in symbols_of(each)}


def _stems(symbols: set[Term]) -> set[str]:
    return {each.name.partition("@")[0] for each in symbols}


def _respects_constants(mismatch: Mismatch, pair: FunctionPair) -> bool:
    """Whether the functions still differ when read-only data holds what it does in the file."""
    state, constants = mismatch.state, {**pair.old.constants, **pair.new.constants}
    starts = {evaluate(address, state): data for address, data in constants.items()}
    held = {start + at: byte for start, data in starts.items() for at, byte in enumerate(data)}
    samples, known = Samples([replace(state, memory=state.memory | held)]), {*leaves(constants)}
    for access in (each for each in subterms([mismatch.failure]) if each.op in (LOAD, STORE)):
        address = access.args[1]
        if access.op is STORE:
            start = int(samples[address][0])
            if any(start + at in held for at in range(access.args[2].width // 8)):
                return False
        # A table of pointers has no content that is known here.
        elif any(x.name.startswith(CONSTANT) and x not in known for x in leaves([address])):
            return False
    return bool(samples[mismatch.failure][0])


def _is_certain(mismatch: Mismatch, function: Function, budget: Budget) -> bool:
    """Whether it holds for most garbage, and for all results that opaque instructions may give."""
    state, failure, isa = mismatch.state, mismatch.failure, function.isa
    defined = {leaf: state.value(leaf) for leaf in leaves([failure]) if leaf.width}
    arbitrary = [leaf for leaf in defined if leaf.name.startswith(ARBITRARY)]
    tries = (
        {leaf: Valuation(seed=seed).value(leaf) * (seed > 0) for leaf in arbitrary}
        for seed in range(_TRIES_OF_GARBAGE)
    )
    if not Samples([replace(state, values=defined | each) for each in tries])[failure].all():
        return False
    if not any(leaf.name.startswith(UNMODELLED) for leaf in leaves([failure])):
        return True
    memory = isa.initial_memory
    for address, byte in state.memory.items():
        memory = store(memory, const(address, isa.word), const(byte, 8))
    chosen = (leaf for leaf in defined if not leaf.name.startswith(UNMODELLED))
    fixed = {leaf: const(defined[leaf], leaf.width) for leaf in chosen}
    [claim] = substitute([failure], fixed | {isa.initial_memory: memory})
    return isinstance(prove(claim, budget.share(_WORK_FOR_CERTAINTY)), Proved)


def _as_shown(state: Valuation, function: Function) -> Valuation:
    """Return the state with the caller's words on the stack as memory, and without garbage."""
    isa, size = function.isa, function.isa.word // 8
    values = {leaf: x for leaf, x in state.values.items() if not leaf.name.startswith(ARBITRARY)}
    memory, base = dict(state.memory), isa.stack_pointer.initial
    for start in range(0, _MOST_STACK_BYTES, size):
        if (word := values.pop(stack_word(start, size), None)) is not None:
            top = values.setdefault(base, state.value(base) & -16)
            data = word.to_bytes(size, isa.byte_order)
            memory |= {top + start + at & base.ones: byte for at, byte in enumerate(data)}
    return Valuation(values, dict(sorted(memory.items())), state.seed)
