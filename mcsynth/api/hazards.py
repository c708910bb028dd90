"""Signs in the input of `opt` that its spec leaves out something that the program relies on."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..budget import Budget
from ..errors import InputError
from ..machine import Address, Program
from ..machine.fallbacks import doubtful_features, on_older_processor
from ..proof import Proved, check
from .code import GivenCode
from .context import ContextOptions, spec_of_code

_PROOF_WORK = 1.0  # nominal seconds


def is_atomic(given: GivenCode) -> bool:
    """Whether a function makes an atomic access outside the stack, so that threads share memory."""
    atomic = (each for each in given.snippet.program if each.form.synchronizes)
    bases = (at.base for each in atomic for at in each.operands if isinstance(at, Address))
    return given.snippet.returns and any(base is not given.isa.stack_pointer for base in bases)


def needed_feature(
    given: GivenCode, answer: Program, features: Collection[str], options: ContextOptions
) -> str | None:
    """Return a feature that `answer` may need, although the input runs correctly without it.

    Compilers emit some instructions that an older processor runs as another one, where either
    meaning will do. The answer must then be proved under the older meaning too.
    """
    isa, program = given.isa, given.snippet.program
    if not (missing := doubtful_features(isa, program, answer, features)):
        return None
    older = replace(given.snippet, program=on_older_processor(isa, program))
    try:
        spec, _ = spec_of_code(replace(given, snippet=older), options)
    except InputError:
        return missing.pop()
    verdict = check(spec, isa.codec.encode(on_older_processor(isa, answer)), Budget(_PROOF_WORK))
    return None if isinstance(verdict, Proved) else missing.pop()
