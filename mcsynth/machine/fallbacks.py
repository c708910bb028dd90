"""Instructions that an older processor runs as others. Compilers emit them where either does."""

from __future__ import annotations

from collections.abc import Collection

from .instruction import Instruction, Program
from .isa import Isa


def doubtful_features(
    isa: Isa, given: Program, code: Program, features: Collection[str]
) -> set[str]:
    """Return the features that `code` has such instructions of, and `given` does not show."""
    shown = {each.form.feature for each in given if each.form.mnemonic not in isa.fallbacks}
    doubtful = {each.form.feature for each in code if each.form.mnemonic in isa.fallbacks}
    return set(filter(None, doubtful - shown - set(features)))


def on_older_processor(isa: Isa, program: Program) -> Program:
    def older(each: Instruction) -> Instruction:
        new = each.form.mnemonic
        if each.form.opaque or not (old := isa.fallbacks.get(new)):
            return each
        wanted = repr(each.form).replace(new, old)  # the mnemonic and the kinds of operands
        return Instruction(next(form for form in isa.forms if repr(form) == wanted), each.operands)

    return tuple(map(older, program))
