"""The accesses that a spec allows: those it makes as written, and those it grants."""

from ..machine import Access, Isa
from ..term import FALSE, TRUE, Term, ite, offset
from .conditions import either
from .equations import Equations
from .script import Assertion
from .spec import stack_values_at
from .theory import GRANTS, LOADS, STORES
from .written import PRIME, Formula

# An address, a size, and whether the access writes.
_Touch = tuple[Term, int, bool]


class Accesses:
    """Gathers loads, stores and grants, restated over the initial state."""

    def __init__(
        self, isa: Isa, equations: Equations, final_stack: Term, only_granted: bool
    ) -> None:
        self.mentioned_bytes: list[tuple[Term, int]] = []  # of the final memory
        self.stack_values = [isa.stack_pointer.initial, final_stack]
        self._word, self._equations, self._only_granted = isa.word, equations, only_granted
        self._free = set(equations.free_bytes)
        self._default_level = {False: isa.stack_pointer.initial, True: final_stack}
        self._unstated: list[tuple[_Touch, Term]] = []  # with its guard
        self._stated: dict[_Touch, dict[Term, Term]] = {}  # the guard for each level

    def note(self, written: Formula, guard: Term, statement: Assertion) -> None:
        def initial(term: Term, what: str) -> Term:
            term = self._equations.restated(term)
            if self._equations.is_primed(term):
                raise statement.error(f"{what} depends on a primed name that no equation fixes")
            return term

        if written.head in GRANTS:
            address, count, *stated = (arg.term for arg in written.args)
            if not count.is_const or count.value >> self._word - 1:
                limit = f"2^{self._word - 1}"
                raise statement.error(f"{written.head} takes a constant size below {limit} bytes")
            size, writes = count.value, written.head == "may-write"
        elif written.head in LOADS or written.head in STORES:
            (address, size), stated, writes = written.span, [], written.head in STORES
            if written.args[0].is_final:
                if any(each.holds & PRIME for each in written.addresses):
                    raise statement.error("an address into Mem' cannot hold a primed name")
                self.mentioned_bytes.append((address, size))
                writes |= not self._equations.memory or (address, size) in self._free
            if self._only_granted:
                return
        else:
            return
        touch = initial(address, "an address"), size, writes
        guard = initial(guard, "whether memory is accessed")
        if stated:
            level = initial(stated[0], "a level")
            start = self.stack_values[0]
            self.stack_values += (ite(guard, value, start) for value in stack_values_at(level))
            guards = self._stated.setdefault(touch, {})
            guards[level] = either(guards.get(level, FALSE), guard)
        else:
            self._unstated.append((touch, guard))

    def allowed(self) -> tuple[Access, ...]:
        """Return the allowed accesses. A stated level replaces an access's default one."""
        guards = {
            (*touch, level): guard
            for touch, levels in self._stated.items()
            for level, guard in levels.items()
        }
        for touch, guard in self._unstated:
            if touch in self._stated or not self._frees_granted_bytes(*touch):
                for level in self._stated.get(touch) or [self._default_level[touch[2]]]:
                    guards[*touch, level] = either(guards.get((*touch, level), FALSE), guard)
        accesses = (Access(*fields, guard) for fields, guard in reversed(guards.items()))
        return tuple(each for each in accesses if each.size and each.guard is not FALSE)

    def _frees_granted_bytes(self, address: Term, size: int, writes: bool) -> bool:
        """Whether a write only frees bytes of a granted write, whose level then holds."""
        return (writes and (address, size) in self._free) and any(
            (distance := offset(address, start)) is not None and 0 <= distance <= length - size
            for (start, length, may_write), guards in self._stated.items()
            if may_write and TRUE in guards.values()
        )
