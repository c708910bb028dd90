"""Which code, names and options bring vector registers into a spec."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from .instruction import Instruction
from .isa import Isa
from .liveness import written_by
from .location import Location


def is_vector(isa: Isa, instruction: Instruction) -> bool:
    """Whether a modelled instruction reads or writes a vector register."""
    form = instruction.form
    if not form.feature or form.opaque:
        return False
    used = instruction.operands or written_by(isa, instruction)
    return any(isinstance(each, Location) and each.is_vector for each in used)


def features_of_code(isa: Isa, program: Iterable[Instruction]) -> frozenset[str]:
    """Return the extensions that the vector instructions of some code belong to."""
    return frozenset(str(each.form.feature) for each in program if is_vector(isa, each))


def features_of_names(isa: Isa, named: Iterable[Location]) -> frozenset[str]:
    """Return the extensions that bring the named vector registers."""
    widths, features = {at.width for at in named if at.is_vector}, isa.vector_features
    return frozenset(features.get(width) or features[min(features)] for width in widths)


def vector_extensions(isa: Isa, features: Collection[str]) -> frozenset[str]:
    """Return those of `features` that bring vector registers."""
    basic = set(isa.vector_features.values())
    return frozenset(name for name in features if not basic.isdisjoint(isa.implied([name])))
