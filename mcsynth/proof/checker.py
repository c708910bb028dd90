"""The checker at the only exit: a spec and final bytes in, a verdict out.

It trusts the decoder, the instructions' meanings, the rules by which terms are built,
`obligations` as the statement of what is correct, and `prove`. It trusts nothing of the search.
"""

from ..budget import Budget
from ..errors import InputError
from ..machine import Code, Cpu
from ..spec.spec import Spec
from ..term import Samples, all_of
from .obligations import assumption, obligations
from .prover import prove
from .states import relevant_part
from .verdict import Refuted, Undecided, Verdict


def check(spec: Spec, code: Code, budget: Budget) -> Verdict:
    """Whether `code` is correct for `spec` in every initial state that satisfies its `pre`."""
    try:
        snippet = spec.isa.codec.decode(code)
    except InputError as error:
        return Undecided(f"the bytes are not understood: {error}")
    if snippet.returns:
        return Undecided("the code ends in a return, which the spec does not describe")
    cpu = Cpu(spec.isa).run(snippet.program)
    owed = obligations(spec, cpu)
    verdict = prove(all_of(each.claim for each in owed), budget, assumption(spec))
    if isinstance(verdict, Refuted):
        state = Samples([verdict.state])
        broken = next(each for each in owed if not state[each.claim][0])
        return Refuted(relevant_part(verdict.state, broken.shown), broken.explain(state))
    return verdict
