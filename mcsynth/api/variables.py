"""Specs as z3py expressions: ready-made variables, and the formulas of a lifted spec."""

from __future__ import annotations

import reprlib
from types import SimpleNamespace
from typing import Any

from ..errors import InputError
from ..machine import DEFAULT_ISA, find_isa


def variables(isa: str = DEFAULT_ISA) -> tuple[SimpleNamespace, SimpleNamespace]:
    """The state before and the state after.

    Each has the target's registers, parts and flags by their names in specs, `Mem`, and
    `load8` to `load64` and `store8` to `store64`, which take a memory as in specs. `may_read` and
    `may_write` take an address, a size and a level.
    """
    import z3

    target = find_isa(isa)
    word = z3.BitVecSort(target.word)
    memory = z3.ArraySort(word, z3.BitVecSort(8))
    sorts = {"Mem": memory} | {
        name: z3.BoolSort() if location in target.flags else z3.BitVecSort(location.width)
        for name, location in target.by_name.items()
    }
    accesses = {}
    for bits in (8, 16, 32, 64):
        value = z3.BitVecSort(bits)
        accesses[f"load{bits}"] = z3.Function(f"load{bits}", memory, word, value)
        accesses[f"store{bits}"] = z3.Function(f"store{bits}", memory, word, value, memory)
    for verb in ("read", "write"):
        grant = z3.Function(f"may-{verb}", word, z3.IntSort(), word, z3.BoolSort())
        accesses[f"may_{verb}"] = grant

    def state(prime: str) -> SimpleNamespace:
        named = {name: z3.Const(name + prime, sort) for name, sort in sorts.items()}
        return SimpleNamespace(**named, **accesses)

    return state(""), state("'")


def formulas_of(text: str, isa: str) -> tuple[Any, Any]:
    """Return the precondition and the assertions of a spec that `write_spec` wrote, in z3py.

    Z3 runs every command of a text, so no user's spec may come here.
    """
    import z3

    before, after = map(vars, variables(isa))
    known = {
        each.decl().name() if z3.is_expr(each) else each.name(): each
        for each in (*before.values(), *after.values())
    }
    lines = [line for line in text.splitlines() if not line.startswith("(set-info")]
    has_pre = any(line.startswith("(define-fun pre ") for line in lines)
    lines.append("(assert pre)" if has_pre else "(assert true)")
    *assertions, pre = z3.parse_smt2_string("\n".join(lines), decls=known)
    # With parts spelt out, substituting for a register reaches its parts too.
    parts = [
        (before[at.name], z3.Extract(at.low + at.width - 1, at.low, before[at.whole.name]))
        for at in find_isa(isa).parts
    ]
    return z3.substitute(pre, *parts), z3.substitute(z3.And(assertions), *parts)


def z3_text(given: object) -> str:
    """z3py formulas, or a solver's, with their declarations: these tell symbols and widths."""
    import z3

    formulas = given.assertions() if isinstance(given, z3.Solver) else given
    formulas = list(formulas) if isinstance(formulas, list | tuple | z3.AstVector) else [formulas]
    for formula in formulas:
        if not z3.is_bool(formula):
            raise InputError(f"expected a path, text or a z3py Bool, not {reprlib.repr(formula)}")
    solver = z3.Solver(ctx=formulas[0].ctx if formulas else None)  # SimpleSolver would simplify
    solver.add(formulas)
    return f"{solver.to_smt2()}(assert true)\n"  # Z3 prints no assertion for a plain `true`
