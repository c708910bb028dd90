"""Running two functions side by side from cut point to cut point.

Each node of the product has a relation between the two states. From there both run to their next
stops, which must be of one kind and agree on all that can be seen. Their states are then an
arrival at the next node. When no relation changes any more, the proof is complete by induction.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from ...budget import Budget
from ...ir import Label, live_sets
from ...ir.loops import Unrolled
from ...machine import Access, Location
from ...machine.cpu import BlockCpu
from ...spec import Goal, Spec
from ...term import (
    FALSE,
    TRUE,
    Samples,
    Term,
    Valuation,
    all_of,
    any_of,
    const,
    extract,
    offset,
    store,
    substitute,
    subterms,
    var,
)
from ...term.operators import LOAD, SYMBOL
from ..checker import meets
from ..lanes import prove_by_lanes
from ..normal import Normaliser
from ..obligations import Obligation, in_lanes, obligations, same_bits, same_memory
from ..prover import conjuncts, prove
from ..states import relevant_part
from ..verdict import Proved, Refuted, Undecided, Verdict
from .calls import RETURN_ADDRESS, Call, Caller
from .execution import ORDER, Reason, RegionCpu, State, Stop, Undecidable, stack_word
from .frame import Escapes, PrivateFrame
from .opaque import Applications
from .pair import FunctionPair
from .relation import StatePair, relate

_MOST_REVISIONS = 24  # of one node's relation
_WORK_FOR_A_BRANCH = 0.5  # nominal seconds

_OVERWRITES = (
    "the new code may overwrite a stack argument, which a variadic function's caller may omit"
)
_DECLARE = "; if it is not variadic, compile with -g or name its own arguments with --callee"

# For the old function and the new: a cut that is passed, and for how many laps.
_Passing = tuple[tuple[Label, int] | None, tuple[Label, int] | None]
_NO_PASSING: _Passing = None, None


class Mismatch(Exception):
    """In `state`, `given` holds and `claim` does not. The message says how the functions differ."""

    def __init__(self, message: str, state: Valuation, given: Term, claim: Term) -> None:
        super().__init__(message)
        self.state, self.claim, self.failure = state, claim, given & ~claim


class Plan(NamedTuple):
    """Where to cut each function, and how often to follow a back edge between cuts."""

    cuts: tuple[Collection[Label], Collection[Label]] = ((), ())
    rounds: int = 8
    calls: int | None = None  # if set, only look for a counterexample with up to so many calls
    unrolled: Sequence[Unrolled] = ()  # loops of the new function, each with a cut at its guard


class _Kind(IntEnum):
    ENTRY, CUT, RETURNED, THROWN = range(4)


class _Node(NamedTuple):
    """The labels are those of a cut, or of the blocks whose calls have come back."""

    kind: _Kind
    labels: tuple[Label, Label]


class Product:
    """`prove` and `search` raise `Mismatch`, `Undecidable` or, for a `private` frame, `Escapes`."""

    def __init__(self, pair: FunctionPair, plan: Plan, private: bool, budget: Budget) -> None:
        self._pair, self._plan, self._private, self._budget = pair, plan, private, budget
        self._functions, self._isa = (pair.old, pair.new), pair.old.isa
        self._contract, self._convention = pair.contract, pair.contract.convention
        self._tops = [self._convention.return_bytes(self._isa.word) + self._convention.home_area, 0]
        # A function has one named argument at least, and some conventions put it on the stack.
        is_on_stack = not self._convention.passes_in_registers
        self._written_tops = [self._tops[0] + is_on_stack * self._isa.word // 8, 0]
        self._name, self._given, self._normalise = "entry", TRUE, Normaliser()

    def prove(self) -> None:
        node, relation = self._entry()
        arrivals: dict[_Node, dict[tuple[_Node, int], StatePair]] = {}
        relations: dict[_Node, StatePair] = {}
        waiting: set[_Node] = set()
        revisions: Counter[_Node] = Counter()
        rank = self._pair.old.rank
        while True:
            if relations.get(node) != relation:
                relations[node], revisions[node] = relation, revisions[node] + 1
                if revisions[node] > _MOST_REVISIONS:
                    raise Undecidable("no relation was found that holds around a loop")
                for case, step in enumerate(self._cases(node, relation)):
                    for following, arrival in self._advance(node, *step):
                        arrivals.setdefault(following, {})[node, case] = arrival
                        waiting.add(following)
            if not waiting:
                break
            waiting.remove(node := min(waiting, key=lambda at: (rank[at.labels[0]], at)))
            self._name = f"{node.kind.name.lower()} {node.labels}"
            cpus, ways = self._cpus(f"before {self._name}"), [*arrivals[node].values()]
            relation = relate(self._name, ways, self._live(node), cpus, self._budget)
        if self._tops[1] > self._tops[0]:
            raise Undecidable("the new code uses more of its caller's stack than the old")
        is_variadic = self._contract.is_variadic
        if is_variadic is not False and self._written_tops[1] > self._written_tops[0]:
            raise Undecidable(_OVERWRITES + _DECLARE * (is_variadic is None))

    def search(self) -> None:
        """Follow each sequence of calls by itself. Every state is exact, so a mismatch is real."""
        runs = [(*self._entry(), 0)]
        for node, relation, calls in runs:
            self._name = f"call {calls + 1}"
            for following, arrival in self._advance(node, relation):
                place, value = (var(f"{x} by {self._name}", self._isa.word) for x in _WRITTEN)
                changed = store(arrival.old.memory, place, value)
                old, new = (each._replace(memory=changed) for each in arrival[:2])
                if calls < (self._plan.calls or 0):
                    runs.append((following, StatePair(old, new, arrival.facts), calls + 1))

    def _entry(self) -> tuple[_Node, StatePair]:
        isa, cpu, pre = self._isa, self._cpus("precondition")[0], self._pair.pre
        loads = (term for term in subterms([pre]) if term.op is LOAD)
        in_frame = [each for each in loads if cpu.points_into_frame(each.args[1])]
        [pre] = substitute([pre], {each: cpu.load(each.args[1], each.width) for each in in_frame})
        state = State({}, PrivateFrame(isa.byte_order), isa.initial_memory)
        labels = self._pair.old.entry, self._pair.new.entry
        return _Node(_Kind.ENTRY, labels), StatePair(state, state, (pre,))

    def _cpus(self, name: str) -> list[RegionCpu]:
        self._opaque = Applications(self._isa, name, self._budget, self._contract.keeps_accesses)
        sides = zip(self._functions, (self._opaque.record, self._opaque.repeat), strict=True)
        return [RegionCpu(x, self._convention, name, self._private, apply) for x, apply in sides]

    def _start(self, node: _Node, side: int) -> Label | None:
        """Return where one function goes on from a node: None after a tail call."""
        if node.kind in (_Kind.ENTRY, _Kind.CUT):
            return node.labels[side]
        block = self._functions[side].blocks[node.labels[side]]
        onward = next(iter(block.successors), None)
        return block.landing_pad if node.kind is _Kind.THROWN else onward

    def _live(self, node: _Node) -> list[dict[Location, int]]:
        sets, found = live_sets(self._isa), []
        for side, liveness in enumerate(self._pair.liveness):
            start, label = self._start(node, side), node.labels[side]
            bits = liveness.live_out[label] if start is None else liveness.live_in(start)
            found.append(sets.unpack(bits | sets.always) | {ORDER: ORDER.mask})
            found[-1][RETURN_ADDRESS] = RETURN_ADDRESS.mask
        return found

    def _cases(self, node: _Node, relation: StatePair) -> list[tuple[StatePair, _Passing]]:
        """Split the states at an unrolled loop's guard by the way that they go from there.

        For the wide block, the old loop runs several times. The remainder loop runs once before
        its cut counts. The two cases cover all states, and in each both functions move on.
        """
        guards = (each for each in self._plan.unrolled if each.guard == node.labels[1])
        if node.kind is not _Kind.CUT or not (loop := next(guards, None)):
            return [(relation, _NO_PASSING)]
        guard, cpu = self._pair.new.blocks[loop.guard], BlockCpu(self._isa)
        cpu.written = dict(relation.new.registers)
        taken = cpu.run(guard.instructions).exits[-1][0]
        is_wide = ~taken if guard.successors[0] == loop.wide else taken
        wide, narrow = (relation._replace(facts=(*relation.facts, x)) for x in (is_wide, ~is_wide))
        return [
            (wide, ((node.labels[0], loop.factor), None)),
            (narrow, (None, (loop.remainder, 1))),
        ]

    def _decide(self, facts: Term, condition: Term) -> Term:
        for claim, value in (condition, TRUE), (~condition, FALSE):
            if isinstance(prove(claim, self._budget.share(_WORK_FOR_A_BRANCH), facts), Proved):
                return value
        return condition

    def _advance(
        self, node: _Node, relation: StatePair, passing: _Passing = _NO_PASSING
    ) -> list[tuple[_Node, StatePair]]:
        """Check one step of both functions, and return where it leads."""
        self._given, self._normalise = all_of(relation.facts), Normaliser()
        cpus = self._cpus(self._name)
        addresses: dict[object, Term] = {}
        for cpu in cpus:
            cpu.keeps_accesses = self._contract.keeps_accesses
            if any(passing):
                cpu.decide, cpu.addresses = partial(self._decide, self._given), addresses
        olds = self._stops(node, 0, cpus[0], relation.old, passing)
        # What the old code does not define does not count, nor what lies beyond a search's bound.
        undefined = any_of(each.guard for each in olds if each.reason is Reason.UNREACHABLE)
        self._opaque.given = self._given & ~cpus[0].faults & ~undefined
        news = self._stops(node, 1, cpus[1], relation.new, passing)
        beyond = any_of(each.guard for each in olds + news if each.reason is Reason.BOUND)
        if self._plan.calls is None and not isinstance(self._prove(~beyond), Proved):
            raise Undecidable("a loop has no counterpart of the same shape")
        facts = (*relation.facts, *conjuncts([~cpus[0].faults, ~undefined, ~beyond]))
        onward = []
        for old in (x for x in olds if x.reason not in (Reason.UNREACHABLE, Reason.BOUND)):
            for new, guard in self._partners(old, news, all_of(facts)):
                holding = (*facts, *conjuncts([guard], facts))
                self._given = all_of(holding)
                for following, *states in self._compare(old, new, cpus):
                    onward.append((following, StatePair(states[0], states[1], holding)))
        self._given = all_of(facts)
        self._compare_accesses(*cpus)
        self._tops = [max(top, cpu.top) for top, cpu in zip(self._tops, cpus, strict=True)]
        # An argument that the old code passes on as it is was given, unless DWARF raises a doubt.
        passed = cpus[0].passed_top, cpus[1].passed_top if self._contract.is_variadic else 0
        written = (cpu.written_top for cpu in cpus)
        self._written_tops = [*map(max, self._written_tops, written, passed)]
        return onward

    def _stops(
        self, node: _Node, side: int, cpu: RegionCpu, state: State, passing: _Passing
    ) -> list[Stop]:
        if (start := self._start(node, side)) is None:
            back = extract(state(RETURN_ADDRESS), 0, self._isa.word)
            return [Stop(Reason.RETURN, node.labels[side], TRUE, state, back)]
        cuts, is_inside = self._plan.cuts[side], node.kind is _Kind.CUT
        rounds = self._plan.rounds
        return cpu.explore(state, start, cuts, is_inside, rounds, self._budget, passing[side])

    def _partners(self, old: Stop, news: list[Stop], given: Term) -> Iterator[tuple[Stop, Term]]:
        """Yield each stop that the new code may come to while the old comes to `old`, and when."""
        twins = (
            each
            for form in (lambda guard: guard, self._normalise)
            for each in news
            if form(each.guard) is form(old.guard)
        )
        if twin := next(twins, None):
            yield twin, old.guard
            return
        alike = [each for each in news if _difference(old, each) is None]
        chosen = alike if len(alike) == 1 else []
        while True:
            self._given = given & old.guard
            verdict = self._prove(any_of(each.guard for each in chosen))
            if not isinstance(verdict, Refuted):
                break
            samples = Samples([verdict.state])
            chosen.append(other := next(each for each in news if samples[each.guard][0]))
            if difference := _difference(old, other):
                raise Mismatch(difference, verdict.state, self._given, ~other.guard)
        yield from ((x, old.guard if len(chosen) == 1 else old.guard & x.guard) for x in chosen)

    def _compare(
        self, old: Stop, new: Stop, cpus: Sequence[RegionCpu]
    ) -> Iterator[tuple[_Node, State, State]]:
        """Check that two stops agree, and yield the nodes that they lead to."""
        labels, claims = (old.label, new.label), [_same_memory(old, new, self._isa.word)]
        if difference := _difference(old, new):
            self._require([Obligation(FALSE, _literal(difference))], "")
        elif old.reason is Reason.CALL:
            yield from self._call(old, new, cpus)
        elif old.reason in (Reason.RETURN, Reason.EXIT):
            self._require([*self._results(old, new, cpus), *claims], "")
        else:
            # There may never be a return at which to compare the order.
            self._require([*claims, same_bits(ORDER.name, old.state(ORDER), new.state(ORDER))], "")
            first, second = (x.blocks[at] for x, at in zip(self._functions, labels, strict=True))
            if old.reason is Reason.CUT:
                yield _Node(_Kind.CUT, labels), old.state, new.state
            elif first.terminator != second.terminator:
                raise Undecidable("the two trap with different instructions")

    def _results(self, old: Stop, new: Stop, cpus: Sequence[RegionCpu]) -> Iterator[Obligation]:
        isa, link = self._isa, self._convention.link_register
        if self._private and not old.target:
            yield from self._frame_results(old, new, cpus)
        caller = link.initial if link else stack_word(0, isa.word // 8)
        if self._private and old.target and offset(old.target, caller) != 0:
            raise Undecidable("the old code returns, but not to its caller")
        whole = {at: at.mask for at in (isa.stack_pointer, *self._pair.modes)}
        for at, mask in {**self._contract.live_out, **whole}.items():
            if mask and old.state(at) is not new.state(at):
                same = same_bits(at.name, old.state(at), new.state(at), const(mask, at.width))
                yield in_lanes(isa, at, same) if at in isa.vectors else same
        if old.target and new.target:
            yield same_bits("the return address", old.target, new.target)

    def _frame_results(
        self, old: Stop, new: Stop, cpus: Sequence[RegionCpu]
    ) -> Iterator[Obligation]:
        """A snippet's frame is not dead at its end, and what lies above it is not private."""
        if self._contract.live_frame is None or max(self._tops[1], *(x.top for x in cpus)) > 0:
            raise Escapes
        for at in sorted(self._contract.live_frame):
            pair = cpus[0].held(old.state.frame, at, 1), cpus[1].held(new.state.frame, at, 1)
            yield same_bits(f"the stack at {at:+}", *pair)

    def _call(
        self, old: Stop, new: Stop, cpus: Sequence[RegionCpu]
    ) -> Iterator[tuple[_Node, State, State]]:
        labels = old.label, new.label
        first, second = (x.blocks[label] for x, label in zip(self._functions, labels, strict=True))
        assert first.terminator and old.target and new.target
        callers = (
            Caller(cpu, self._convention, stop.state, block.is_tail_call)
            for cpu, stop, block in zip(cpus, (old, new), (first, second), strict=True)
        )
        signature = self._contract.signature(first.terminator)
        written = self._pair.written
        call = Call(next(callers), next(callers), signature, self._convention, self._name, written)
        claims = [same_bits("the callee", old.target, new.target), *call.obligations()]
        claims += [same_bits(x.name, old.state(x), new.state(x)) for x in self._pair.modes]
        context = f"at the call of {old.target.name if old.target.op is SYMBOL else 'a pointer'}, "
        self._require([*claims, _same_memory(old, new, self._isa.word)], context)
        returns = [bool(block.successors) or block.is_tail_call for block in (first, second)]
        throws = [block.landing_pad is not None for block in (first, second)]
        if (returns[0] and not returns[1]) or throws[0] != throws[1]:
            raise Undecidable(f"{context}only one of the two goes on after a return or a throw")
        for kind in [_Kind.RETURNED] * returns[0] + [_Kind.THROWN] * throws[0]:
            yield _Node(kind, labels), *call.after()

    def _compare_accesses(self, old: RegionCpu, new: RegionCpu) -> None:
        """The new code must not fault, and may make only accesses that the old one makes."""
        isa, base = self._isa, self._isa.stack_pointer.initial
        for cpu in (old, new) if self._private else ():  # other memory is safe at any level
            cpu.accesses = [replace(each, level=base) for each in cpu.accesses]
        levels = (new if self._private else old).stack_values
        is_plain = {*new.accesses} <= {*old.accesses} and {*new.stack_values} <= {*levels}
        if is_plain and new.faults in (FALSE, old.faults):
            return
        tables = (Access(at, size, False, base) for at, size in new.constants.items())
        spec = Spec(
            isa,
            {at: Goal(at.initial, const(0, at.width)) for at in isa.locations + isa.vectors},
            new.memory,
            pre=self._given,
            allowed=(*dict.fromkeys(old.accesses), *tables),
            stack_values=tuple(levels),
            has_red_zone=bool(self._convention.red_zone),
        )
        if isinstance(verdict := _decided(meets(spec, new, self._budget)), Refuted):
            raise self._mismatch(obligations(spec, new), verdict.state, "")

    def _require(self, claims: Iterable[Obligation], context: str) -> None:
        claims = [each for each in claims if each.claim is not TRUE]
        wanted = [each.shown[0] for each in claims if each.shown]
        verdict = self._prove(all_of(each.claim for each in claims), wanted)
        if isinstance(verdict, Refuted):
            raise self._mismatch(claims, verdict.state, context)

    def _mismatch(self, claims: list[Obligation], state: Valuation, context: str) -> Mismatch:
        samples = Samples([state])
        broken = next(each for each in claims if not samples[each.claim][0])
        shown = relevant_part(state, [*broken.terms, self._given])
        return Mismatch(context + broken.explain(samples), shown, self._given, broken.claim)

    def _prove(self, claim: Term, reference: Sequence[Term] = ()) -> Verdict:
        method = prove_by_lanes if self._pair.has_vectors else prove
        return _decided(method(claim, self._budget, self._given, reference, self._isa.word))


_WRITTEN = ("the address written", "the value written")


def _decided(verdict: Verdict) -> Verdict:
    if isinstance(verdict, Undecided):
        raise Undecidable(verdict.reason)
    return verdict


def _same_memory(old: Stop, new: Stop, word: int) -> Obligation:
    return same_memory(old.state.memory, new.state.memory, word)


def _difference(old: Stop, new: Stop) -> str | None:
    """Say how two stops plainly differ, if they do."""

    def act(stop: Stop) -> str:
        is_named = stop.reason is Reason.CALL and stop.target and stop.target.op is SYMBOL
        return stop.reason.value + (f" {stop.target}" if is_named else "")

    both_named = all(x.target and x.target.op is SYMBOL for x in (old, new))
    if old.reason is not new.reason or (both_named and old.target is not new.target):
        return f"the old code {act(old)}, and the new code {act(new)}"
    if old.reason is Reason.EXIT and old.label != new.label:
        return "the two leave for different places"
    return None


def _literal(text: str) -> str:
    """A symbol's name must not be taken for a field of a complaint."""
    return text.replace("{", "{{").replace("}", "}}")
