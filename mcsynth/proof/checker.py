"""The checker at the only exit: a spec and final bytes in, a verdict out.

It trusts the decoder, the instructions' meanings, the rules by which terms are built,
`obligations` as the statement of what is correct, and `prove` with the solvers behind it; for long
programs also liveness. It trusts nothing of the search. A refutation needs less: it is confirmed by
evaluation.
"""

from ..budget import Budget
from ..errors import InputError
from ..ir import with_forward_jumps
from ..machine import Code, Cpu, Program
from ..spec import Spec
from ..term import TRUE, Samples, Term, Valuation, all_of, evaluate, leaves
from .crosscheck import disagreement
from .lanes import prove_by_lanes
from .obligations import obligations
from .pieces import is_proved_in_pieces
from .prover import prove
from .spills import SpillingCpu
from .states import refutation
from .verdict import Proved, Refuted, Undecided, Verdict

_SECONDS_A_CHECK = 3e-4
_SECONDS_AN_INSTRUCTION = 1e-4
LONG = 32  # instructions, past which an earlier proof of a similar program is worth having
_MANY_ACCESSES = 3
_UNCONFIRMED = "a counterexample did not hold"


def check(
    spec: Spec, code: Code, budget: Budget, address: int = 0, earlier: Verdict | None = None
) -> Verdict:
    """Whether `code`, at `address` in its image, is correct for `spec` wherever `pre` holds.

    An `earlier` verdict on a similar program for the same spec makes long proofs quick.
    """
    try:
        snippet = spec.isa.codec.decode(code, address)
    except InputError as error:
        return Undecided(f"the bytes are not understood: {error}")
    if snippet.returns:
        return Undecided("the code ends in a return, which the spec does not describe")
    budget.spend(_SECONDS_A_CHECK + len(snippet.program) * _SECONDS_AN_INSTRUCTION)
    program = with_forward_jumps(spec.isa, snippet.program)
    try:
        cpu = spec.cpu().run(program)
    except InputError as error:
        return Undecided(f"the code {error.cause}")
    if cpu.exits or cpu.is_midway:
        return Undecided("the code may jump away, which the spec does not describe")
    if not _follows(earlier, spec, program, budget):
        verdict = _with_spills_apart(spec, program, budget) or meets(spec, cpu, budget)
        if not isinstance(verdict, Proved):
            return verdict
    live = [location for location, goal in spec.goals.items() if not goal.is_free]
    compared = live if spec.relation is TRUE else spec.goals
    alone = cpu if spec.frame is None else Cpu(spec.isa).run(snippet.program)
    if place := disagreement(code, address, alone, compared):
        return Undecided(f"Unicorn and the model of the instructions disagree on {place}")
    return Proved(spec, program)


def _follows(earlier: Verdict | None, spec: Spec, program: Program, budget: Budget) -> bool:
    def holds(part: Spec, piece: Program, share: Budget) -> bool:
        return isinstance(meets(part, part.cpu().run(piece), share), Proved)

    return (
        isinstance(earlier, Proved)
        and earlier.spec is spec
        and len(earlier.program) > LONG
        and is_proved_in_pieces(spec, earlier.program, program, holds, budget)
    )


def meets(spec: Spec, cpu: Cpu, budget: Budget, also: Term = TRUE) -> Verdict:
    """Prove the obligations. Each access is held against the allowed ones that samples hit."""
    seen = Samples([Valuation()]) if len(spec.allowed) > _MANY_ACCESSES else None
    has_vectors = not spec.is_scalar or not cpu.written.keys().isdisjoint(spec.isa.vectors)
    method = prove_by_lanes if has_vectors else prove
    while True:
        claim = all_of(each.claim for each in obligations(spec, cpu, seen)) & also
        reference = [*spec.goal_values, spec.memory]
        verdict = method(claim, budget, spec.pre, reference, spec.isa.word)
        if not isinstance(verdict, Refuted):
            return verdict
        if broken := _broken(spec, cpu, verdict.state):
            return broken
        if seen is None or budget.exhausted or not evaluate(also, verdict.state):
            return Undecided(_UNCONFIRMED)
        seen = Samples([*seen.states, verdict.state])


def _with_spills_apart(spec: Spec, program: Program, budget: Budget) -> Verdict | None:
    """Try an easier claim, in which the temporaries have a memory of their own."""
    if not spec.temporaries or spec.isa.final_memory in leaves([spec.relation]):
        return None
    if spec.frame is not None:
        return None
    cpu = SpillingCpu(spec.isa, *spec.temporaries)
    verdict = meets(spec, cpu.run(program), budget, also=cpu.is_faithful)
    if isinstance(verdict, Refuted):
        return _broken(spec, spec.cpu().run(program), verdict.state)
    return None if verdict == Undecided(_UNCONFIRMED) else verdict


def _broken(spec: Spec, cpu: Cpu, state: Valuation) -> Refuted | Undecided | None:
    """The first obligation that fails in `state`."""
    samples = Samples([state])
    for obligation in obligations(spec, cpu, samples):
        if not samples[obligation.claim][0]:
            return refutation(obligation, samples, spec.pre)
    return None
