"""Deciding a formula with few input bits by trying every value."""

import numpy as np

from ..budget import Budget
from ..term import Term, Valuation, broadcast, evaluate, leaves, substitute, subterms, var
from ..term.solver import Model, Unknown, Unsatisfiable
from ..term.tape import LANES, Tapes
from ..term.warm_up import Kernel
from .wires import Wiring

_MOST_BITS = 32
_MOST_BITS_WITHOUT_KERNEL = 16
_SECONDS_A_NUMPY_STEP = 4e-9
_SECONDS_A_WIDE_STEP = 4e-7
_SECONDS_A_KERNEL_STEP = 1.5e-10
_SECONDS_TO_LOAD_KERNEL = 0.5
_VALUES_A_CALL = 1 << 22


def decide_by_trying_all(formula: Term, budget: Budget) -> Model | Unsatisfiable | Unknown:
    wiring, counter = Wiring(), var("counter", _MOST_BITS)
    used = _used_wires(formula, wiring)
    if len(used) > _MOST_BITS:
        return Unknown("too many inputs to try them all")
    taken = dict(zip(used, wiring[counter], strict=False))
    inputs = {
        leaf: wiring.term(tuple(taken.get(wire, 0) for wire in wiring[leaf]))
        for leaf in leaves([formula])
    }
    [counted] = substitute([formula], inputs)
    search = _search_arrays if len(used) <= _MOST_BITS_WITHOUT_KERNEL else _search_tape
    found = search(counted, counter, 1 << len(used), budget)
    if not isinstance(found, int):
        return found
    return {leaf: evaluate(part, Valuation({counter: found})) for leaf, part in inputs.items()}


def _used_wires(formula: Term, wiring: Wiring) -> list[int]:
    """The bits of the inputs that reach some computation."""
    terms = subterms([formula])
    computed = [term for term in terms if not wiring.only_moves_bits(term)]
    operands = [formula, *(arg for term in computed for arg in term.args)]
    used = {wire & ~1 for operand in operands for wire in wiring[operand]}
    return [wire for leaf in terms if leaf.name for wire in wiring[leaf] if wire in used]


def _search_arrays(
    formula: Term, counter: Term, count: int, budget: Budget
) -> int | Unsatisfiable | Unknown:
    prices = (
        _SECONDS_A_WIDE_STEP if term.width > 64 else _SECONDS_A_NUMPY_STEP
        for term in subterms([formula])
    )
    if not _afford(count * sum(prices), budget):
        return Unknown("too little time to try every input")
    [holds] = broadcast([formula], {counter: np.arange(count, dtype=np.uint64)})
    return int(holds.argmax()) if holds.any() else Unsatisfiable()


def _search_tape(
    formula: Term, counter: Term, count: int, budget: Budget
) -> int | Unsatisfiable | Unknown:
    out_of_time = Unknown("too little time to try every input")
    if budget.work_left < _SECONDS_TO_LOAD_KERNEL:
        return out_of_time
    tapes = Tapes(counter.width)
    steps = tapes[formula]
    if not _afford(_SECONDS_TO_LOAD_KERNEL + count * len(steps) * _SECONDS_A_KERNEL_STEP, budget):
        return out_of_time
    if not KERNEL.is_ready(budget):
        return Unknown("the kernel that tries every input is not compiled yet")
    from .exhaustive_kernel import first_hit

    rows = tapes.rows(extra=2)
    where, bind = np.array([tapes.height]), np.zeros(1, np.uint8)
    for start in range(0, count, _VALUES_A_CALL):
        if budget.seconds_left <= 0:
            return out_of_time
        blocks = min(count, _VALUES_A_CALL) // LANES
        found = first_hit(tapes.code, steps.start, rows, where, bind, start, blocks)
        if found >= 0:
            return found
    return Unsatisfiable()


def _exercise() -> None:
    counter = var("counter", _MOST_BITS)
    _search_tape(counter, counter, LANES, Budget())


KERNEL = Kernel((f"{__package__}.exhaustive_kernel",), _exercise)


def _afford(seconds: float, budget: Budget) -> bool:
    affordable = seconds <= min(budget.work_left, budget.seconds_left)
    budget.spend(seconds if affordable else 0)
    return affordable
