"""From assertions to a spec: the frame rule, and the accesses that the assertions allow."""

from collections.abc import Iterator, Mapping, Sequence
from heapq import heappop, heappush

from ..machine import Access, Isa, Location
from ..term import FALSE, TRUE, Term, all_of, const, insert, leaves
from ..term.operators import ITE, STORE
from .conditions import either
from .equations import Equations
from .script import Statement
from .spec import Goal, Spec, stack_values_at
from .theory import GRANTS, LOADS, STORES
from .written import ACCESS, GRANT, PRIME, Written

_NOT_FIXED = "depends on a primed name that no equation fixes"

# A part of an assertion, the condition on which it is evaluated, and the assertion.
_Use = tuple[Written, Term, Statement]


def apply_frame_rule(
    isa: Isa, assertions: Sequence[Statement], scratch: Mapping[Location, int]
) -> Spec:
    """`scratch` has, for whole registers and flags, the bits that need not be kept."""
    equations = Equations(isa, all_of(each.formula.term for each in assertions))
    uses = list(_uses(assertions))
    mentioned = dict.fromkeys(isa.locations, 0)
    for written, _, _ in uses:
        if written.location:
            mentioned[written.location.whole] |= written.location.mask
    goals = {}
    for location, bits in mentioned.items():
        kept = ~(bits | scratch.get(location, 0))
        goals[location] = Goal(location.initial, const(kept, location.width))
    for each in equations.assignments:
        goal = goals[each.location]
        value = insert(goal.value, each.value, each.low)
        goals[each.location] = Goal(value, insert(goal.care, each.care, each.low))
        mentioned[each.location] &= ~each.certain

    stack = goals[isa.stack_pointer]
    is_fixed = stack.care is const(-1, isa.word)
    accesses = _Accesses(isa, equations, stack.value if is_fixed else isa.stack_pointer.initial)
    for use in uses:
        accesses.note(*use)
    allowed = accesses.allowed()
    free_bytes = equations.free_bytes if equations.memory else accesses.mentioned_bytes
    if not equations.memory and _mentions_all_memory(isa, uses):
        # Nothing but an allowed write can change memory, so the relation decides no other bytes.
        free_bytes = [(access.address, access.size) for access in allowed if access.writes]

    undetermined = [
        place.name for place, bits in mentioned.items() if bits & ~scratch.get(place, 0)
    ]
    related = leaves([equations.relation])
    undetermined += [
        place.name for place in isa.locations if place.final in related and mentioned[place]
    ]
    undetermined += ["Mem"] * (isa.final_memory in related and not equations.memory)
    return Spec(
        isa,
        goals,
        equations.memory or isa.initial_memory,
        tuple(dict.fromkeys(free_bytes)),
        equations.relation,
        allowed=allowed,
        stack_values=tuple(dict.fromkeys(accesses.stack_values)),
        undetermined=tuple(dict.fromkeys(undetermined)),
    )


def _uses(assertions: Sequence[Statement]) -> Iterator[_Use]:
    """Each part that holds a prime or an access, once, and after all that use it."""
    guards: dict[Written, Term] = {}
    waiting: list[tuple[int, Written, Statement]] = []

    def reach(written: Written, guard: Term, statement: Statement) -> None:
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


def _mentions_all_memory(isa: Isa, uses: Sequence[_Use]) -> bool:
    return any(
        written.head in ("=", "distinct")
        and any(_is_final(arg.term, isa) for arg in written.args if not arg.term.width)
        for written, _, _ in uses
    )


def _is_final(memory: Term, isa: Isa) -> bool:
    """Whether `memory` is, or may be, the final one with some stores on top."""
    waiting, seen = [memory], set()
    while waiting:
        if (memory := waiting.pop()) not in seen:
            seen.add(memory)
            waiting += memory.args[:1] if memory.op is STORE else ()
            waiting += memory.args[1:] if memory.op is ITE else ()
    return isa.final_memory in seen


class _Accesses:
    """Gathers loads, stores and grants, restated over the initial state."""

    def __init__(self, isa: Isa, equations: Equations, final_stack: Term) -> None:
        self._isa, self._equations = isa, equations
        self._default_level = {False: isa.stack_pointer.initial, True: final_stack}
        self._unstated: list[tuple[tuple[Term, int, bool], Term]] = []
        self._stated: dict[tuple[Term, int, bool], dict[Term, Term]] = {}  # guards by level
        self.mentioned_bytes: list[tuple[Term, int]] = []
        self.stack_values = [isa.stack_pointer.initial, final_stack]

    def note(self, written: Written, guard: Term, statement: Statement) -> None:
        def initial(term: Term, what: str) -> Term:
            term = self._equations.restated(term)
            if self._equations.is_primed(term):
                raise statement.error(f"{what} {_NOT_FIXED}")
            return term

        if written.head in GRANTS:
            address, count, *stated = (arg.term for arg in written.args)
            if not count.is_const or count.value >> self._isa.word - 1:
                limit = f"2^{self._isa.word - 1}"
                raise statement.error(f"{written.head} takes a constant size below {limit} bytes")
            size, writes = count.value, written.head == "may-write"
        elif written.head in LOADS or written.head in STORES:
            (address, size), stated, writes = written.span, [], written.head in STORES
            if written.args[0].holds & PRIME and _is_final(written.args[0].term, self._isa):
                if any(each.holds & PRIME for each in written.addresses):
                    raise statement.error("an address into Mem' cannot hold a primed name")
                self.mentioned_bytes.insert(0, (address, size))
                free = self._equations.free_bytes
                writes |= not self._equations.memory or (address, size) in free
        else:
            return
        key = initial(address, "an address"), size, writes
        guard = initial(guard, "whether memory is accessed")
        if stated:
            level = initial(stated[0], "a level")
            self.stack_values += stack_values_at(level)
            guards = self._stated.setdefault(key, {})
            guards[level] = either(guards.get(level, FALSE), guard)
        else:
            self._unstated.append((key, guard))

    def allowed(self) -> tuple[Access, ...]:
        """In the order written. A stated level replaces the default one of the same access."""
        guards = {
            (*key, level): guard
            for key, levels in self._stated.items()
            for level, guard in levels.items()
        }
        for key, guard in self._unstated:
            for level in self._stated.get(key) or [self._default_level[key[2]]]:
                guards[*key, level] = either(guards.get((*key, level), FALSE), guard)
        accesses = (Access(*key, guard) for key, guard in reversed(guards.items()))
        return tuple(each for each in accesses if each.size and each.guard is not FALSE)
