"""The same code on other registers and constants."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from ...machine import (
    Address,
    Form,
    ImmediateKind,
    Instruction,
    Isa,
    Kind,
    Location,
    MemoryKind,
    Operand,
    Program,
    RegisterKind,
)
from ...term import Term, substitute
from ..guided.templates import probe


def renamed(
    isa: Isa, code: Program, places: Mapping[Location, Location], constants: Mapping[Term, Term]
) -> Program | None:
    """`None` if some instruction cannot take its new operands."""

    def register(old: Location | None) -> Location | None:
        if not old or old.whole not in places:
            return old
        return _parts(isa).get((places[old.whole], old.low, old.width))

    def operand(kind: Kind, old: Operand) -> Operand | None:
        match kind, old:
            case RegisterKind(choices), Location():
                return register(old) if register(old) in choices else None
            case ImmediateKind(), Term():
                [new] = substitute([old], constants)
                return new if not new.is_const or kind.fits(new.value) else None
            case MemoryKind(), Address():
                base, index = register(old.base), register(old.index)
                displacement = operand(kind.displacement, old.displacement)
                if isinstance(displacement, Term) and base in kind.bases and index in kind.indexes:
                    return replace(old, displacement=displacement, base=base, index=index)
        return None

    result = []
    for step in code:
        operands = [new for new in map(operand, step.form.kinds, step.operands) if new]
        moved = any(places.get(at, at) is not at for at in _implicit(isa, step.form))
        if moved or len(operands) < len(step.operands):
            return None
        result.append(Instruction(step.form, tuple(operands)))
    return tuple(result)


@cache
def _parts(isa: Isa) -> dict[tuple[Location, int, int], Location]:
    return {(at.whole, at.low, at.width): at for at in isa.registers + isa.parts}


@cache
def _implicit(isa: Isa, form: Form) -> list[Location]:
    template = probe(isa, form)
    assert template
    ports = (port for port in template.inputs + template.outputs if not port.operands)
    return [*(at.whole for port in ports for at in port.choices), *(at for at, _ in template.bumps)]
