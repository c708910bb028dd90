"""Whether one function may stand for another.

The two are equivalent if they make the same calls in the same order, with the same arguments and
the same memory, and then leave in the same way with the same results. Beside what the checker
trusts, this trusts the functions' blocks as they were read from the bytes, and the contract.
Liveness, the cut points and the relations at them only decide whether a proof is found.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ...budget import Budget
from ...ir import Contract, Function, Label, loop_heads
from ...ir.layout import without_empty_blocks
from ...ir.loops import natural_loop, unrolled_loops
from ...term import TRUE, Term
from ..verdict import Proved, Undecided, Verdict
from .counterexample import find_counterexample
from .execution import Undecidable
from .frame import Escapes
from .lockstep import runs_in_lockstep
from .pair import FunctionPair
from .product import Mismatch, Plan, Product

Cuts = tuple[Collection[Label], Collection[Label]]

_MANY_BLOCKS = 24
_FIRST_LOOK = 0.5  # nominal seconds
_UNROLLED = Plan(rounds=65)
_SEARCHES = Plan(rounds=2, calls=4), Plan(rounds=9, calls=12)


def validate(
    old: Function,
    new: Function,
    contract: Contract,
    budget: Budget,
    pre: Term = TRUE,
    cuts: Cuts | None = None,
    refutes: bool = True,
) -> Verdict:
    """Return whether `new` does what `old` does wherever `pre` holds at the entry.

    `cuts` is a hint: blocks of the two functions that runs pass through in step. Unless it
    `refutes`, no counterexample is sought, which takes far longer than a proof that fails.
    """
    if not contract.keeps_accesses and runs_in_lockstep(old, new):
        return Proved()
    pair, reasons = FunctionPair(old, new, contract, pre), []
    searches = list(_SEARCHES) if refutes else []
    for plan in _plans(old, new, cuts):
        if plan is _UNROLLED and not refutes and len(old.blocks) > _MANY_BLOCKS:
            break  # it would only use up the work
        try:
            _prove(pair, plan, budget)
            return Proved()
        except (Mismatch, Undecidable) as failure:
            reasons.append(failure)
        if len(reasons) == 1 and searches:  # a short look, which leaves work for the other plans
            if refuted := find_counterexample(pair, searches[0], look := budget.share(_FIRST_LOOK)):
                return refuted
            searches = searches[not look.exhausted :]
    for search in searches:
        if refuted := find_counterexample(pair, search, budget):
            return refuted
    first = reasons[0]
    sought = "no proof and no counterexample" if refutes else "no proof"
    unproved = f"{sought} was found; the proof failed where {first}"
    return Undecided(unproved if isinstance(first, Mismatch) else str(first))


def _prove(pair: FunctionPair, plan: Plan, budget: Budget) -> None:
    """A frame that cannot be kept apart is memory like any other, which both must use alike."""
    try:
        Product(pair, plan, True, budget).prove()
    except Escapes:
        Product(pair, plan, False, budget).prove()


def _plans(old: Function, new: Function, hint: Cuts | None) -> Iterator[Plan]:
    plain = without_empty_blocks(old), without_empty_blocks(new)
    choices = [_loop_heads, _loop_bodies]
    if len(plain[0].blocks) > _MANY_BLOCKS:  # many small proofs are quicker than a large one
        choices.insert(0, _joins)
    tried: list[Cuts] = [hint] if hint else []
    yield from map(Plan, tried)
    if len(unrolled := unrolled_loops(plain[1])) > len(unrolled_loops(plain[0])):
        for choose in _loop_heads, _loop_bodies:
            yield Plan((choose(plain[0]), _loop_heads(plain[1])), unrolled=unrolled)
    for choose in choices:
        if (cuts := (choose(plain[0]), choose(plain[1]))) not in tried:
            tried.append(cuts)
            yield Plan(cuts)
    if any(map(_loop_heads, plain)):
        yield _UNROLLED


def _joins(function: Function) -> set[Label]:
    sources = function.predecessors
    return {at for at in function.blocks if len(sources[at]) + (at == function.entry) > 1}


def _loop_heads(function: Function) -> set[Label]:
    return loop_heads(function.edges, [function.entry])


def _loop_bodies(function: Function) -> set[Label]:
    """Return a cut in each loop, past a test at its top, as if the loop had been rotated."""
    cuts, rank = set(), function.rank
    for head in _loop_heads(function):
        latches = [at for at in function.predecessors[head] if rank.get(at, -1) >= rank[head]]
        loop = natural_loop(function, head)
        inside = [at for at in function.edges[head] if at in loop]
        tests_at_end = any(len(function.edges[at]) > 1 for at in latches)
        cuts.add(inside[0] if len(inside) == 1 and not tests_at_end else head)
    return cuts
