"""The contract of a function, under the options `--returns`, `--callee` and their kin."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial

from ..contract import CallGraph, Declared, Member, find_contract, read_prototypes
from ..errors import InputError
from ..ir import Contract, Signature
from ..machine import Convention, Location, RegisterClass, split_names
from ..unit import Definition, Unit
from .context import Callees, ContextOptions, clobbering, named_results
from .convention import Origin, implied_abi

_MOST_STACK_BYTES = 1 << 16


def contract_of(
    unit: Unit,
    definition: Definition,
    options: ContextOptions,
    twin: Unit | None = None,
    is_chosen: bool = True,
    keeps_to_own_registers: bool = False,
) -> tuple[Contract, str]:
    """Return the contract of one function of a file, and in words what it assumes.

    A `twin` is another build of the file, whose DWARF may declare more of the external callees.
    `--abi` says that the result is one word only of a function that the user has chosen.
    """
    isa, name, abi = unit.isa, definition.name, options.get("abi")
    graph = _call_graph(unit, isa.convention(abi), twin)
    convention, function = graph.convention, graph.members[name].function
    scratch, _ = clobbering(isa, options | {"abi": None})
    results, kept = (
        named_results(isa, options),
        isa.named(options.get("live_out") or (), vectors=True),
    )
    first = convention.results[0]
    is_chosen |= len(unit.functions) == 1
    if results is None and ((abi and is_chosen) or options.get("live_out") is not None):
        narrowed = not abi and any(at.whole is first for at in kept)
        vectors = (at for at in convention.results if at.register_class is RegisterClass.VECTOR)
        vectors = (at for at in vectors if not any(each.whole is at for each in kept))
        results = [*[first] * (not narrowed), *vectors]
    shown = isa.convention(abi or implied_abi(isa, function.instructions, Origin()))
    kept += [at for at in shown.preserved if at not in convention.preserved]
    declared = Declared(
        None if results is None else tuple(results),
        tuple(kept),
        tuple(at.whole if at.is_vector else at for at in scratch),
        _callees(unit, graph, options.get("callee")),
        bool(abi),
        keeps_to_own_registers,
    )
    contract, remarks = find_contract(graph, name, declared)
    if shown is not convention:
        remarks.append(f"it may follow {shown.name}; if not, --abi {convention.name} frees more")
    return contract, "; ".join([f"a function of the {convention.name} ABI", *remarks])


@lru_cache(2)
def _call_graph(unit: Unit, convention: Convention, twin: Unit | None) -> CallGraph:
    members, local = dict[str, Member](), set[str]()
    for definition in unit.definitions.values():
        places = unit.names.referrers.get(definition.symbol.address, ())
        is_named = any(map(unit.binary.section_at, places))
        is_bound = partial(_is_bound, unit, definition)
        symbols = definition.symbol, *definition.aliases
        own = tuple(each.name for each in symbols if each.is_weak or not each.is_replaceable)
        member = Member(definition.function, is_bound, definition.completed, is_named, own)
        members |= {each.name: member for each in symbols}
        local.update(each.name for each in symbols if each.is_local)
    found = read_prototypes(unit.elf, unit.isa).items()
    prototypes = {name: each for (name, is_local), each in found if is_local == (name in local)}
    for name in local.intersection(prototypes):  # the compiler may pass its arguments as it likes
        prototypes[name] = replace(prototypes[name], arguments=None)
    for (name, is_local), each in read_prototypes(twin.elf, twin.isa).items() if twin else ():
        if not is_local and name not in unit.names.by_name:
            prototypes.setdefault(name, each)
    is_complete = len(unit.definitions) == len(unit.functions) and not unit.has_unseen_callers
    return CallGraph(unit.isa, convention, members, prototypes, is_complete)


def _is_bound(unit: Unit, caller: Definition, callee: str) -> bool:
    """Whether no linker or loader can put another function in place of the file's own."""
    symbol = unit.names.by_name.get(callee)
    if not symbol or symbol.is_replaceable:
        return False
    return symbol.is_local or symbol.visibility != "default" or not caller.is_interposable(callee)


def _callees(unit: Unit, graph: CallGraph, given: Callees | None) -> dict[str, Signature]:
    if isinstance(given, Mapping):
        given = [f"{name}={_joined(value)}" for name, value in given.items()]
    found = {}
    for text in [given] if isinstance(given, str) else given or ():
        name, equals, listed = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise InputError(f"write --callee NAME=LIST, such as note=rdi, and not {text!r}")
        if (name := name.partition("@")[0]) in found:
            raise InputError(f"--callee names {name} twice")
        items = [each for each in split_names(listed) if each.lower() != "none"]
        # A caller may know that a callee of its own file keeps even the result registers.
        changed = () if name in unit.names.by_name else graph.convention.results
        found[name] = _signature(graph, items, changed)
    return found


def _joined(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _signature(graph: CallGraph, items: list[str], changed: tuple[Location, ...]) -> Signature:
    sizes = [item for item in items if item.isascii() and item.isdigit()]
    if len(sizes) > 1 or any(len(size) > 5 or int(size) > _MOST_STACK_BYTES for size in sizes):
        raise InputError(f"--callee takes one number of stack bytes, up to {_MOST_STACK_BYTES}")
    arguments = graph.isa.named([item for item in items if item not in sizes], opaque=True)
    return graph.signature(tuple(arguments), sum(map(int, sizes)), changed)
