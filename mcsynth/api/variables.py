"""Ready-made z3py variables, for writing specs in Python."""

from __future__ import annotations

from types import SimpleNamespace

from ..machine import DEFAULT_ISA, find_isa


def variables(isa: str = DEFAULT_ISA) -> tuple[SimpleNamespace, SimpleNamespace]:
    """The state before and the state after.

    Each has the target's registers, parts and flags by their names in specs, `Mem`, and
    `load8` to `load256` and `store8` to `store256`, which take a memory as in specs.
    """
    import z3

    target = find_isa(isa)
    word = z3.BitVecSort(target.word)
    memory = z3.ArraySort(word, z3.BitVecSort(8))
    sorts = {"Mem": memory} | {
        name: z3.BoolSort() if location in target.flags else z3.BitVecSort(location.width)
        for name, location in (target.by_name | target.vectors_by_name).items()
    }
    accesses = {}
    for bits in (8, 16, 32, 64, 128, 256):
        value = z3.BitVecSort(bits)
        accesses[f"load{bits}"] = z3.Function(f"load{bits}", memory, word, value)
        accesses[f"store{bits}"] = z3.Function(f"store{bits}", memory, word, value, memory)

    def state(prime: str) -> SimpleNamespace:
        named = {name: z3.Const(name + prime, sort) for name, sort in sorts.items()}
        return SimpleNamespace(**named, **accesses)

    return state(""), state("'")
