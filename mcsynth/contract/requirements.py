"""A function's contract, from what the user declares and what the file shows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ..ir import Contract, Liveness, Signature, live_sets
from ..machine import Location, RegisterClass
from ..machine.liveness import live_union
from .callgraph import CallGraph, Member, callee_name
from .footprint import newly_dead, saved_registers, stack_use

_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Declared:
    """What the options say of a function. None leaves the results to the evidence."""

    results: tuple[Location, ...] | None = None
    kept: tuple[Location, ...] = ()  # beside the results and what the convention preserves
    scratch: tuple[Location, ...] = ()
    callees: Mapping[str, Signature] = field(default_factory=dict)
    names_abi: bool = False  # then unseen callers, and the red zone, are as the ABI says
    # An option of the compiler or an attribute may have set others aside, which no file shows.
    keeps_to_own_registers: bool = False


def find_contract(graph: CallGraph, name: str, declared: Declared) -> tuple[Contract, list[str]]:
    """Return a function's contract, and remarks on what it keeps for lack of evidence."""
    member, convention = graph.members[name], graph.convention
    remarks = ["its own frame is dead once it returns"]
    prototype = graph.prototype(member)
    results = _shown(member, prototype.results) if declared.results is None else declared.results
    if results is None:
        results = _possible_results(graph, member)
        remarks.append(f"its result may be in {_listed(results)}; --returns says which")
    relied_on = _relied_on(graph, member, declared) - {at.whole for at in results}
    if general := [at for at in graph.isa.registers if at in relied_on - set(declared.scratch)]:
        remarks.append(f"its callers may rely on {_listed(general)}; --scratch frees them")
    reserved = (at for at in convention.reserved if at is not convention.link_register)
    kept = *convention.preserved, *reserved, *results, *declared.kept, *relied_on
    live_out = live_union({at.whole: at.mask} for at in kept)
    for at in declared.scratch:
        live_out[at.whole] = live_out.get(at.whole, 0) & ~at.mask
    contract = graph.contract(member, live_out, declared.callees)
    is_declared = not declared.callees.keys().isdisjoint(member.names)
    contract = replace(contract, is_variadic=False if is_declared else prototype.is_variadic)
    if not declared.names_abi and not stack_use(member.function, contract).uses_red_zone:
        contract = replace(contract, convention=replace(convention, red_zone=0))
    if declared.keeps_to_own_registers:
        unused = (at for at in graph.isa.registers if at not in member.function.written_registers)
        reserved_too = replace(contract.convention, reserved=(*convention.reserved, *unused))
        contract = replace(contract, convention=reserved_too)
    calls = (call for _, call in member.calls() if contract.signature(call).stack_bytes is None)
    if unknown := sorted(set(filter(None, map(callee_name, calls)))):
        shown = ", ".join(unknown[:_NAMES_SHOWN]) + ", …" * (len(unknown) > _NAMES_SHOWN)
        remarks.append(f"all that could be an argument of {shown} is kept; --callee says which")
    return contract, remarks


def _shown(member: Member, results: tuple[Location, ...] | None) -> tuple[Location, ...] | None:
    """Return a prototype's results, unless it has a float that the code may put elsewhere."""
    sets = live_sets(member.function.isa)
    floats = sets.of(at for at in results or () if at.register_class is RegisterClass.VECTOR)
    code = (each for block in member.function.blocks.values() for each in block.body)
    return results if not floats or any(sets.transfer(x).written & floats for x in code) else None


def _possible_results(graph: CallGraph, member: Member) -> tuple[Location, ...]:
    """Return the convention's result registers, without an upper word that cannot be one."""
    convention, function, written = graph.convention, member.function, graph.written(member)
    first, sets = convention.results[0], live_sets(graph.isa)
    # A function that gets an argument in one word, as under `regparm`, may pass the other on.
    blind = replace(Signature.unknown(convention), arguments=())
    contract = Contract(convention, {first: first.mask * (first in written)}, {}, blind)
    has_arguments = Liveness.of(function, contract).live_in(function.entry) & sets.of([first])
    upper = convention.upper_result(lambda at: bool(has_arguments) or at in written)
    others = (at for at in convention.results if at.register_class is RegisterClass.VECTOR)
    return first, *filter(None, [upper]), *others


def _relied_on(graph: CallGraph, member: Member, declared: Declared) -> set[Location]:
    """Return the caller-saved registers that callers may read after a call, beside the results.

    A compiler lets a caller in the same file keep values in the registers that the function
    leaves alone, and may give the function a convention of its own.
    """
    function, sets = member.function, live_sets(graph.isa)
    hidden = (RegisterClass.FLAG, RegisterClass.HIDDEN)
    volatile = {at for at in graph.convention.clobbered if at.register_class not in hidden}
    volatile -= {graph.convention.link_register}
    written, found = graph.written(member), set[Location]()
    has_unseen_callers = declared.keeps_to_own_registers or not (
        graph.is_complete or declared.names_abi
    )
    is_called = graph.callers(member) or member.is_named_by_code or has_unseen_callers
    if is_called:
        found |= volatile - written
    if declared.results is not None:
        return found
    if not declared.names_abi and graph.prototype(member).names_convention:
        return volatile
    found |= saved_registers(function) - {graph.convention.results[0]}
    if is_called:
        unusual = volatile.difference(graph.convention.results)
        usual = graph.contract(member, {at: at.mask for at in graph.convention.results}, {})
        every = replace(usual, live_out={at: at.mask for at in volatile})
        unread = newly_dead(function, Liveness.of(function, every), Liveness.of(function, usual))
        found |= unusual.intersection(sets.unpack(unread | graph.read_after(member)))
    return found & volatile


def _listed(locations: Iterable[Location]) -> str:
    return ", ".join(at.name.replace("ZMM", "XMM") for at in locations)
