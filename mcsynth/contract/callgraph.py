"""The functions of one file, and what their code shows of how they call each other."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_

from ..ir import (
    Contract,
    Function,
    Label,
    Liveness,
    Signature,
    Transfer,
    dataflow,
    live_sets,
    reachable,
    reverse_postorder,
)
from ..machine import (
    Address,
    Convention,
    Instruction,
    Isa,
    Location,
    Operand,
    RegisterClass,
)
from ..machine.jumps import popped_bytes
from ..term import Term, leaves
from .footprint import newly_dead, stack_use, unsaved_registers
from .prototypes import Prototype, agreed

_SLOTS = ("", "PLT", "GOT", "GOTPCREL")  # the suffixes of a symbol that lead to its function


@dataclass(frozen=True, eq=False)
class Member:
    """A function that the file defines.

    `is_bound` says whether its call of a name is sure to reach the file's own function.
    `adjusted` adds to a contract what its call sites and their relocations show.
    """

    function: Function
    is_bound: Callable[[str], bool] = lambda _: True
    adjusted: Callable[[Contract], Contract] = lambda contract: contract
    is_named_by_code: bool = False  # perhaps in a call that loading has folded away
    names: tuple[str, ...] = ()  # of its own code, and not of a function that it only selects

    def calls(self) -> Iterator[tuple[Label, Instruction]]:
        """Yield each call and tail call, with the label of its block."""
        for label, block in self.function.blocks.items():
            if block.call:
                yield label, block.call


def callee_name(call: Instruction) -> str:
    """Return the function that a call names, directly or by its slot; empty if there is none."""
    target = call.operands[0]
    term = target.displacement if isinstance(target, Address) else target
    if not isinstance(term, Term) or len(symbols := leaves([term])) != 1:
        return ""
    name, _, suffix = symbols[0].name.partition("@")
    is_exact = bool(suffix) if isinstance(target, Address) else term is symbols[0]
    return name if is_exact and suffix in _SLOTS else ""


def _also_passing(signature: Signature, registers: tuple[Location, ...]) -> Signature:
    changed = signature.clobbered + signature.maybe_clobbered
    return replace(
        signature,
        arguments=tuple(dict.fromkeys(signature.arguments + registers)),
        maybe_clobbered=signature.maybe_clobbered + tuple(x for x in registers if x not in changed),
    )


@dataclass(eq=False)
class CallGraph:
    """`members` has each function under all its names. `prototypes` also has external ones."""

    isa: Isa
    convention: Convention
    members: Mapping[str, Member]
    prototypes: Mapping[str, Prototype] = field(default_factory=dict)
    is_complete: bool = True  # false if the file has functions that are no members
    _readings: dict[Member, Liveness] = field(default_factory=dict, init=False)
    _summaries: dict[Member, Signature] = field(default_factory=dict, init=False)

    def prototype(self, member: Member) -> Prototype:
        """Return what the declarations of all its names agree on."""
        known = [self.prototypes[name] for name in member.names if name in self.prototypes]
        return reduce(agreed, known) if known else Prototype()

    def callers(self, member: Member) -> list[tuple[Member, Label]]:
        """Return each call of a function, also those that another definition might take."""
        return self._callers.get(member, [])

    @cached_property
    def _callers(self) -> dict[Member, list[tuple[Member, Label]]]:
        found: dict[Member, list[tuple[Member, Label]]] = {}
        for caller in dict.fromkeys(self.members.values()):
            for label, call in caller.calls():
                if callee := self.members.get(callee_name(call)):
                    found.setdefault(callee, []).append((caller, label))
        return found

    def written(self, member: Member) -> frozenset[Location]:
        """Return the caller-saved registers that the compiler knows a function to change.

        Callers may rely on all others, so in doubt a register is left out.
        """
        return self._written[member]

    @cached_property
    def _written(self) -> dict[Member, frozenset[Location]]:
        own = {each: self._written_by_itself(each) for each in self.members.values()}
        edges = {callee: [x for x, _ in calls] for callee, calls in self._callers.items()}
        return dataflow(edges, own, lambda _, written: written, or_)

    def _written_by_itself(self, member: Member) -> frozenset[Location]:
        """An external callee counts as changing all, unless it never returns."""
        sets, blocks, volatile = (
            live_sets(self.isa),
            member.function.blocks,
            self.convention.clobbered,
        )
        external = (
            blocks[at] for at, call in member.calls() if callee_name(call) not in self.members
        )
        if any(each.successors or each.is_tail_call for each in external):
            return frozenset(volatile)
        bits = (sets.transfer(each).written for x in blocks.values() for each in x.instructions)
        return frozenset(sets.unpack(reduce(or_, bits, 0))).intersection(volatile)

    def read_after(self, member: Member) -> int:
        """Return the live set of what callers in the file are seen to read after a call."""

        def jumpers(callee: Member) -> Iterator[Member]:
            return (x for x, at in self.callers(callee) if x.function.blocks[at].is_tail_call)

        live, blind = 0, replace(Signature.unknown(self.convention), arguments=())
        for callee in reachable([member], jumpers):
            for caller, label in self.callers(callee):
                live |= self._reading(caller, blind).live_out[label]
        return live

    def _reading(self, caller: Member, blind: Signature) -> Liveness:
        """Return the liveness in which only instructions and the file's own callees read."""
        if caller not in self._readings:
            self._summary(caller)
            contract = Contract(self.convention, {}, self._from_code(caller), blind)
            self._readings[caller] = Liveness.of(caller.function, contract)
        return self._readings[caller]

    def contract(
        self, member: Member, live_out: Mapping[Location, int], given: Mapping[str, Signature]
    ) -> Contract:
        """Return a contract with the best signature of each callee. `given` ones come first."""
        self._summary(member)
        names = {call.operands[0]: callee_name(call) for _, call in member.calls()}
        certain = self._from_code(member)
        for target, name in names.items():
            if name in given:
                pops = certain[target].pops if target in certain else given[name].pops
                certain[target] = replace(given[name], pops=pops)
        declared = {
            target: self._declared(prototype, certain.get(target))
            for target, name in names.items()
            if name not in given and (prototype := self._usable_prototype(member, name))
        }
        unknown = Signature.unknown(self.convention)

        def contract(
            signatures: Mapping[Operand, Signature], hidden: Iterable[Location]
        ) -> Contract:
            widened = {}
            for target, name in names.items():
                extra = *self._passed_beyond_abi(name), *(() if target in certain else hidden)
                if extra and name not in given:
                    widened[target] = _also_passing(signatures.get(target, unknown), extra)
            default = _also_passing(unknown, self._unsaved) if self._unsaved else None
            found = Contract(self.convention, live_out, {**signatures, **widened}, default)
            return member.adjusted(found)

        # A saved register that is set and never read holds an argument, as under `swiftcall`.
        hidden = [at for at in self.convention.preserved if at in self.isa.registers]
        if names.keys() - certain.keys():
            more, less = (Liveness.of(member.function, contract(certain, x)) for x in (hidden, ()))
            unread = live_sets(self.isa).unpack(newly_dead(member.function, more, less, loads=True))
            hidden = [at for at in hidden if at in unread]
        safe = contract(certain, hidden)
        if not declared:
            return safe
        bold = contract(certain | declared, hidden)
        more, less = (Liveness.of(member.function, each) for each in (safe, bold))
        general = live_sets(self.isa).of(self.isa.registers)
        return safe if newly_dead(member.function, more, less) & general else bold

    def _passed_beyond_abi(self, name: str) -> tuple[Location, ...]:
        """Return the registers that a callee may read and write, whatever the convention says."""
        prototype, isa = self.prototypes.get(name, Prototype()), self.isa
        if name in self.members or not (prototype.names_convention or "__regcall" in name):
            return self._unsaved
        general = (at for at in isa.registers if at is not isa.stack_pointer)
        vectors = (x for x in self.convention.clobbered if x.register_class is RegisterClass.VECTOR)
        return *general, *vectors

    @cached_property
    def _unsaved(self) -> tuple[Location, ...]:
        """Return the registers that may be global variables, or arguments of Swift's kind."""
        functions = {each.function for each in self.members.values()}
        found = set[Location]().union(*(unsaved_registers(x, self.convention) for x in functions))
        return tuple(at for at in self.isa.registers if at in found)

    def _usable_prototype(self, caller: Member, name: str) -> Prototype | None:
        """A caller with an unusual convention may pass its own arguments on, with no trace."""
        prototype = self.prototypes.get(name)
        is_usual = self.convention is self.isa.convention() and caller not in self._unusual
        return prototype if is_usual and prototype and prototype.arguments is not None else None

    @cached_property
    def _unusual(self) -> set[Member | None]:
        return {self.members.get(name) for name, x in self.prototypes.items() if x.is_unusual}

    def _declared(self, prototype: Prototype, seen: Signature | None) -> Signature:
        arguments, pops = prototype.arguments or (), Signature.unknown(self.convention).pops
        results = [at.whole for at in prototype.results or ()]
        signature = self.signature(arguments, prototype.stack_bytes, results)
        return replace(signature, pops=seen.pops if seen else pops)

    def signature(
        self,
        arguments: tuple[Location, ...],
        stack_bytes: int | None,
        changed: Collection[Location],
    ) -> Signature:
        """Return a signature in which the caller may know that all but `changed` is kept."""
        volatile = self.convention.clobbered
        visible = {at for at in changed if at.register_class is not RegisterClass.HIDDEN}
        clobbered = tuple(at for at in volatile if at in visible or at in self.isa.status_flags)
        others = tuple(at for at in volatile if at not in clobbered)
        return Signature(arguments, stack_bytes, clobbered, others)

    def _bound_callee(self, caller: Member, call: Instruction) -> Member | None:
        name, target = callee_name(call), call.operands[0]
        is_direct = isinstance(target, Term) and target.name == name
        return self.members.get(name) if is_direct and caller.is_bound(name) else None

    def _from_code(self, member: Member) -> dict[Operand, Signature]:
        """Return the signatures of the file's own callees, as far as they are summarized."""
        callees = {x.operands[0]: self._bound_callee(member, x) for _, x in member.calls()}
        summaries = self._summaries
        return {at: summaries[x] for at, x in callees.items() if x and x in summaries}

    def _summary(self, member: Member) -> Signature:
        """Callees are summarized first. A call that closes a cycle counts as an unknown one."""

        def callees(caller: Member) -> list[Member]:
            found = (self._bound_callee(caller, call) for _, call in caller.calls())
            return [each for each in found if each and each not in self._summaries]

        if member not in self._summaries:
            edges = {each: callees(each) for each in reachable([member], callees)}
            for each in reversed(reverse_postorder(edges, [member])):
                self._summaries[each] = self._summarize(each)
        return self._summaries[member]

    def _summarize(self, member: Member) -> Signature:
        """Return the signature that a function's own code shows."""
        function, sets = member.function, live_sets(self.isa)
        contract = member.adjusted(Contract(self.convention, {}, self._from_code(member)))
        tails = [
            contract.signature(x) for at, x in member.calls() if function.blocks[at].is_tail_call
        ]
        results = [at for at in self.convention.results if at in self.written(member)]

        def reading(label: Label) -> list[Transfer]:
            """Any register may hold a result, so each instruction needs all that it reads."""
            transfers = sets.transfers(function.blocks[label], contract)
            return [x.also_reading(x[x.written & ~sets.status]) for x in transfers]

        plain = Liveness(function, sets.of(results), reading).live_in(function.entry)
        needed = plain | Liveness.of(function, contract).live_in(function.entry)
        sizes = [stack_use(function, contract).argument_bytes, *(x.stack_bytes for x in tails)]
        size = None if None in sizes else max(each or 0 for each in sizes)
        signature = self.signature(self._covering(needed), size, results)
        pops = {*map(popped_bytes, function.returns), *(each.pops for each in tails)}
        return replace(signature, pops=next(iter(pops), 0) if len(pops) < 2 else None)

    def _covering(self, live: int) -> tuple[Location, ...]:
        """Return the smallest parts of caller-saved registers that cover a live set."""
        isa, found = self.isa, []
        link = live_sets(isa).of(filter(None, [self.convention.link_register]))
        for whole, mask in live_sets(isa).unpack(live & ~link).items():
            if (
                whole in self.convention.clobbered
                and whole.register_class is not RegisterClass.HIDDEN
            ):
                parts = (at for at in isa.parts + isa.opaque_parts if at.parent is whole)
                fitting = (at for at in parts if not mask & ~at.mask)
                found.append(min(fitting, key=lambda at: at.width, default=whole))
        return tuple(found)
