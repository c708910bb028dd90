"""From assertions to a spec: what they mention is theirs to decide, and the rest is kept."""

from collections.abc import Iterator, Mapping, Sequence
from heapq import heappop, heappush

from ..machine import Isa, Location
from ..term import TRUE, Term, all_of, const, extract, leaves, zext
from .accesses import Accesses
from .conditions import either
from .equations import Equations, overlaid
from .script import Assertion
from .spec import Goal, Spec, bits_of
from .written import ACCESS, GRANT, Formula

# A part of an assertion, the condition on which it is evaluated, and the assertion.
_Use = tuple[Formula, Term, Assertion]


def apply_frame_rule(
    isa: Isa,
    assertions: Sequence[Assertion],
    scratch: Mapping[Location, int],
    pre: Term,
    only_granted: bool,
    features: frozenset[str] = frozenset(),
    upper_bits: str = "free",
) -> Spec:
    """Build the spec of some assertions. `scratch` masks the bits that need not be kept.

    `pre` only serves to see through `(=> pre ...)`: the caller adds it to the spec.
    With `only_granted`, loads and stores allow no access by being written. With `features` the
    spec holds the vector registers. Their bits above a mentioned part end as `upper_bits` says.
    """
    equations = Equations(isa, all_of(each.formula.term for each in assertions), pre)
    uses = list(_uses(assertions))
    mentioned = bits_of(isa, (written.location for written, _, _ in uses if written.location))
    goals, open_bits = {}, {}
    for at, bits in mentioned.items():
        if at.is_vector and not features:
            continue
        given = [each for each in equations.assignments if each.location is at]
        value, free = at.initial, bits | scratch[at]
        if at.is_vector and bits and upper_bits == "free":
            free = at.mask
        elif at.is_vector and bits and upper_bits == "cleared":
            value = zext(extract(value, 0, bits.bit_length()), at.width)
        care = const(~free, at.width)
        if given:
            value = overlaid(value, ((each.low, each.value) for each in given))
            care = overlaid(care, ((each.low, each.care) for each in given))
        goals[at] = Goal(value, care)
        open_bits[at] = bits & ~sum(each.certain for each in given)
    related = set(leaves([equations.relation]))
    undetermined = [
        at.name for at, bits in open_bits.items() if bits & ~scratch[at] or at.final in related
    ]

    stack = goals[isa.stack_pointer]
    final_stack = stack.value if stack.is_exact else isa.stack_pointer.initial
    accesses = Accesses(isa, equations, final_stack, only_granted)
    for use in uses:
        accesses.note(*use)
    allowed, free_bytes = accesses.allowed(), equations.free_bytes
    if not equations.memory:
        free_bytes = accesses.mentioned_bytes[::-1]
        if any(_compares_final_memory(written) for written, _, _ in uses):
            # All of memory is mentioned, but only an allowed write can change it.
            free_bytes = [(access.address, access.size) for access in allowed if access.writes]
        if not equations.given_bytes.issuperset(free_bytes):
            undetermined.append(isa.initial_memory.name)
    return Spec(
        isa,
        goals,
        equations.memory or isa.initial_memory,
        tuple(dict.fromkeys(free_bytes)),
        equations.relation,
        allowed=allowed,
        stack_values=tuple(dict.fromkeys(accesses.stack_values)),
        undetermined=tuple(undetermined),
        features=features,
    )


def _compares_final_memory(written: Formula) -> bool:
    return written.head in ("=", "distinct") and any(arg.is_final for arg in written.args)


def _uses(assertions: Sequence[Assertion]) -> Iterator[_Use]:
    """List each subformula that holds a prime or an access, after all that use it."""
    guards: dict[Formula, Term] = {}
    waiting: list[tuple[int, Formula, Assertion]] = []

    def reach(written: Formula, guard: Term, statement: Assertion) -> None:
        if written in guards:
            guards[written] = either(guards[written], guard)
        elif written.holds:
            guards[written] = guard
            heappush(waiting, (-written.serial, written, statement))

    for statement in assertions:
        reach(statement.formula, TRUE, statement)
    while waiting:
        _, written, statement = heappop(waiting)
        guard = guards[written]
        yield written, guard, statement
        if written.head == "ite" and written.holds & (ACCESS | GRANT):
            condition, a, b = written.args
            reach(condition, guard, statement)
            reach(a, guard & condition.term, statement)
            reach(b, guard & ~condition.term, statement)
        else:
            for arg in written.args:
                reach(arg, guard, statement)
