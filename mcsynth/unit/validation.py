"""The checks on a function that was printed, assembled and loaded again.

The validator proves that its code does the same. The rest is what that cannot see: whether it
links, whether its unwind tables are true, and whether the rest of its file is as it was.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from ..budget import Budget
from ..errors import InputError
from ..ir import Contract, Function, Label
from ..machine import Control, Form, Instruction, Program
from ..machine.fallbacks import doubtful_features, on_older_processor
from ..machine.linkage import Irregular, PseudoForm
from ..machine.liveness import is_idle
from ..machine.operands import registers_of, symbols_of
from ..machine.references import has_room_for_pool, links_like, references
from ..proof import Proved, validate
from ..term import TRUE, Term
from .definition import Definition
from .returns import stack_movement
from .unit import Unit
from .unwinding import FrameStates, describes_more, untrue_row

_PAGE = 4096
_SPECULATED = Control.RETURN, Control.INDIRECT_JUMP


def require_replaceable(definition: Definition, contract: Contract) -> None:
    """Raise `Irregular` if new code could lose something that only the old code's form says."""
    function, decoded = definition.function, definition.decoded
    is_marked = decoded.code[0].instruction.form.mnemonic == function.isa.toolchain.landing_text
    for address, _, first in decoded.code[is_marked:][:1]:
        if is_idle(function.isa, first):
            raise Irregular("it opens with no-ops, which a tracer may patch", address)
    for address, _, instruction in definition.decoded.code:
        if not instruction.form.transfers and stack_movement(function.isa, instruction) == -_PAGE:
            raise Irregular("it probes its stack, page by page", address)
        if instruction.form.synchronizes and not instruction.form.opaque:
            raise Irregular(
                "it makes an atomic access, and the proof knows no other threads", address
            )
    reached = {address for block in function.blocks.values() for address in block.addresses}
    for before, (address, _, each) in pairwise(decoded.code):
        is_barrier = each.form.synchronizes or each.form.control is Control.TRAP
        is_needless = address not in reached and not decoded.is_pasted
        if before.instruction.form.control in _SPECULATED and is_barrier and is_needless:
            raise Irregular("it stops speculation past its returns and jumps", address)
    states = FrameStates(function, contract)
    for label, known in states.states.items():
        block = function.blocks[label]
        if block.is_exit and known[-1].stack_level not in (0, None):
            raise Irregular("it leaves with its frame still on the stack", block.addresses[-1])
    if not definition.frames:
        return
    if describes_more(definition):
        raise Irregular("its unwind tables describe a realigned frame, or another unusual one")
    if untrue := untrue_row(definition, states, states.lost(), only_calls=True):
        raise Irregular("its unwind tables cannot be derived from its code", untrue)
    for known in states.states.values():
        for state in known:
            states.rule(state, states.initial)


def flaw(
    old: Definition,
    new: Definition,
    contract: Contract,
    budget: Budget,
    pre: Term = TRUE,
    features: Collection[str] = (),
) -> str | None:
    """Return why `new` may not take the place of `old`, if there is a reason."""
    contract, new = old.completed(contract), new.as_successor_of(old)
    if found := next(_linking_flaws(old, new), None) or _unwinding_flaw(old, new, contract):
        return found
    added = new.function.written_registers - old.function.written_registers
    if contract.keeps_accesses and added.intersection(contract.convention.reserved):
        return "it writes a register that the build may have set aside"
    verdict = validate(old.function, new.function, contract, budget, pre, refutes=False)
    isa, code = old.function.isa, _code(old) + _code(new)
    if isinstance(verdict, Proved) and doubtful_features(isa, _code(old), code, features):
        older = (_on_older_processor(each.function) for each in (old, new))
        verdict = validate(next(older), next(older), contract, budget, pre, refutes=False)
    return None if isinstance(verdict, Proved) else verdict.reason


def _on_older_processor(function: Function) -> Function:
    blocks = function.blocks.items()
    older = {at: replace(x, body=on_older_processor(function.isa, x.body)) for at, x in blocks}
    return function.with_blocks(older)


def _linking_flaws(old: Definition, new: Definition) -> Iterator[str]:
    isa, before, after = old.function.isa, _code(old), _code(new)
    known = references(isa, before)
    if not links_like(isa, after, known, has_room_for_pool(isa, known)):
        yield "it refers to a symbol in a way that the code model may not allow"
    if not _rewritten_by_linker(new) <= _rewritten_by_linker(old):
        yield "the linker could not rewrite its access to a thread's variable"
    only_loaded = {x.name for x in symbols_of(*new.pooled)} - {x.name for x in symbols_of(*after)}
    for binding, base in new.decoded.bases.items():
        if binding.name in only_loaded:
            continue
        is_bypassed = old.is_interposable(binding.name) and not new.is_interposable(binding.name)
        if binding not in old.decoded.bases or (binding.is_callee and is_bypassed):
            yield f"it refers to {base.name} in a new way"
    if cause := lost_mark(old.function, new.function) or _lost_guard(old.function, new.function):
        yield cause
    if new.personality and old.personality and new.personality[:2] != old.personality[:2]:
        yield "it has another personality routine"


def _code(definition: Definition) -> Program:
    code = (each.instruction for each in definition.decoded.code)
    return tuple(definition.pooled.get(each, each) for each in code)


def _rewritten_by_linker(definition: Definition) -> set[tuple[Form, Term]]:
    isa = definition.function.isa
    assert isa.linkage
    suffixes = tuple(each.suffix for each in isa.linkage().modifiers.values() if each.fixes_form)
    named = ((each.form, term) for each in _code(definition) for term in symbols_of(each))
    return {(form, term) for form, term in named if term.name.endswith(suffixes)}


def lost_mark(old: Function, new: Function) -> str | None:
    """Say where `new` lacks a mark that indirect jumps need, and that `old` has."""
    present = _landing_marks(new)
    for place, marks in _landing_marks(old).items():
        if marks and "" not in marks and not present[place] <= marks:
            return f"{place} must start with {min(marks)}"
    return _lost_guard(old, new) if old.isa.toolchain.landing_text in present["it"] else None


def _lost_guard(old: Function, new: Function) -> str | None:
    """Say if only `new` leaves by a jump that the mark of a function would not accept."""

    def is_guarded(function: Function) -> bool:
        blocks = (x for x in function.blocks.values() if x.control is Control.INDIRECT_JUMP)
        used = (at for x in blocks if x.call for at in registers_of(x.call))
        return all(at.name in names for at in used)

    names = old.isa.toolchain.guarded_jump_registers
    if names and is_guarded(old) and not is_guarded(new):
        return f"it must make no indirect tail call but through {' or '.join(names)}"
    return None


def _landing_marks(function: Function) -> dict[str, set[str]]:
    """Return the marks at each kind of place, with an empty one if such a place has none."""

    def first(label: Label) -> Instruction | None:
        block = function.blocks[label]
        real = (x for x in block.instructions if not isinstance(x.form, PseudoForm) or x.form.size)
        found = next(real, None)
        return found or (first(block.successors[0]) if block.body and block.successors else None)

    pads = (x.landing_pad for x in function.blocks.values() if x.landing_pad is not None)
    cases = (case for table in function.jump_tables.values() for case in table.cases)
    places = {"it": [function.entry], "each landing pad": pads, "each case of a switch": cases}
    known = function.isa.toolchain.landing_text, *function.isa.toolchain.other_landings
    return {
        place: {x.form.mnemonic * (x.form.mnemonic in known) for x in map(first, labels) if x}
        for place, labels in places.items()
    }


def _unwinding_flaw(old: Definition, new: Definition, contract: Contract) -> str | None:
    """Any call may throw, so even a path that never returns must keep the caller's registers."""
    if not new.frames:
        return "it has no unwind tables" if old.frames else None
    states = FrameStates(new.function, contract, old)
    lost = states.lost() and FrameStates(old.function, contract).lost()
    if untrue_row(new, states, lost, only_calls=False) is not None:
        return "its unwind tables do not describe its code"
    return None


def other_difference(old: Unit, new: Unit, changed: Collection[str]) -> str | None:
    """Return the name of anything but the `changed` functions that differs between two files."""
    cold = {old.cold_parts[name].name for name in changed if name in old.cold_parts}
    for symbol in old.names.symbols:
        twin = new.names.by_name.get(symbol.name)
        is_label = symbol.is_local and not symbol.is_function and not symbol.size
        if symbol.name in cold or is_label:
            continue
        place = {"address": 0, "section": None, "size": 0}
        if not twin or twin._replace(**place) != symbol._replace(**place):  # type: ignore[arg-type]
            return symbol.name
        if (
            symbol.size
            and not old.names.is_code(symbol)
            and _data(old, symbol.name) != _data(new, symbol.name)
        ):
            return symbol.name
    for name in old.functions.keys() - changed:
        with suppress(InputError):  # what cannot be decoded has the same text at least
            if old.fingerprint(name) != new.fingerprint(name):
                return name
    return None


def _data(unit: Unit, name: str) -> object:
    with suppress(Irregular):
        constant = unit.names.constant(unit.names.by_name[name])
        pointers = [(at, unit.names.name(to.base), to.addend) for at, _, to in constant.pointers]
        return constant.data, pointers
    return None
