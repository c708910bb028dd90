"""What a patch is to do, from a spec or a snippet, with the program's names resolved."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ..errors import InputError
from ..ir import with_forward_jumps
from ..machine import (
    Access,
    Address,
    Control,
    Cpu,
    Instruction,
    Isa,
    Location,
    Operand,
    Program,
    Snippet,
)
from ..machine.jumps import address_of, jump, spliced
from ..machine.operands import terms_of
from ..machine.patching import CallPlan
from ..spec import Goal, Spec, read_spec
from ..spec.names import objection, predeclared
from ..spec.syntax import SpecText
from ..term import (
    FALSE,
    TRUE,
    Term,
    const,
    extract,
    ite,
    leaves,
    load,
    rebuild,
    sext,
    substitute,
    subterms,
)
from ..term.operators import EXTRACT, ITE, LOAD, STORE, SYMBOL
from .additions import ABORT, Additions, Extras
from .calls import Borrowing, call, is_call, with_plans
from .exits import (
    CALLER,
    NEXT,
    choices,
    decisions,
    exit_of,
    leaving,
    next_pc_of,
    place,
)
from .subject import Subject

_NO_VECTORS = "a patch cannot use vector registers itself; let it call a function of --link"


@dataclass(frozen=True)
class Behaviour:
    spec: Spec  # of the state in which it leaves, by whichever way
    next_pc: Term
    snippet: Program | None = None
    features: str = ""
    cautions: tuple[str, ...] = ()
    slots: tuple[int, ...] = ()  # of the global offset table, from which it reads addresses
    results: tuple[Location, ...] = ()  # what its last calls give to the program
    aborts_at: int | None = None  # an exit that needs no state, and any stack will do for

    @property
    def inputs(self) -> set[Term]:
        """Return the initial values and symbols on which its results and branches depend."""
        return set(leaves(self.terms))

    @property
    def has_calls(self) -> bool:
        return any(map(is_call, self.snippet or ()))

    @property
    def terms(self) -> list[Term]:
        spec = self.spec
        terms = [*decisions(self.next_pc), spec.memory, spec.relation]
        terms += [term for each in spec.allowed for term in (each.address, each.guard)]
        terms += [goal.value for at, goal in spec.goals.items() if goal.value is not at.initial]
        return terms


def behaviour_of_spec(
    subject: Subject, extras: Extras, text: str, file: str, pre: Sequence[str]
) -> tuple[Behaviour, Additions]:
    """Read a spec. The program counter is one more register, whose goal says where to go."""
    isa, counter = subject.isa, subject.patching.counter
    wider = replace(isa, registers=(*isa.registers, counter))
    names = _names_used(subject, extras, text, file)
    additions = Additions(subject, extras, names)
    declared = "".join(
        f"(declare-const |{name}| (_ BitVec {isa.word}))" for name in sorted({*names, NEXT})
    )
    read = read_spec(declared + text, file, isa=wider, assume=pre)
    if read.info.get("isa", isa.name).strip().lower() != isa.name:
        raise InputError(f"it is for {read.info['isa']}, and the program for {isa.name}", file)
    if not read.spec.is_scalar:
        raise InputError(_NO_VECTORS, file)
    goals = dict(read.spec.without_vectors().goals)
    goal, resolved = goals.pop(counter), _resolver(additions)
    spec = mapped(
        replace(read.spec.without_vectors(), isa=isa, goals=goals), resolved, _in_image(subject)
    )

    def target(chosen: Term) -> Term:
        if chosen.op is ITE:
            return ite(chosen.args[0], target(chosen.args[1]), target(chosen.args[2]))
        if chosen in (counter.initial, place(isa, NEXT)):
            return place(isa, NEXT)
        if not chosen.is_const and address_of(chosen) is None:
            raise unclear
        return place(isa, chosen.value) if chosen.is_const else chosen

    unclear = InputError(f"give {counter}' as an address, a symbol, next, or an ite of these", file)
    if not goal.is_exact or counter.name in spec.undetermined:
        raise unclear
    next_pc = target(resolved(goal.value))
    behaviour = Behaviour(spec, next_pc, features=read.info.get("features", ""))
    if not behaviour.inputs.isdisjoint([counter.initial, place(isa, NEXT)]):
        raise InputError(f"next can only be the value of {counter}', and {counter} has none", file)
    return _checked(additions, behaviour, file), additions


def behaviour_of_snippet(
    subject: Subject, extras: Extras, snippet: Snippet, file: str, pre: Term
) -> tuple[Behaviour, Additions]:
    if any(each.form.vector for each in snippet.program):
        raise InputError(_NO_VECTORS, file)
    found = leaves([pre, *terms_of(*snippet.program)])
    names = {each.name for each in found if each.op is SYMBOL and each.name != NEXT}
    has_calls = any(each.form.control is Control.CALL for each in snippet.program)
    isa, additions = subject.isa, Additions(subject, extras, names, has_calls)
    program = with_forward_jumps(isa, tuple(_resolved(additions, each) for each in snippet.program))
    if has_calls:
        program = with_plans(isa, _position_independent(subject, program))
        if snippet.returns:  # the result of a call is not taken back on the way to the caller
            program += (subject.patching.rewriting(isa.convention().results[0]),)
    lines = snippet.lines if len(program) == len(snippet.lines) else ()
    spec = Borrowing(isa, program).lift(_resolver(additions)(pre), lines, file)
    if Cpu(isa).run(program).guard is not FALSE:
        program += (leaving(isa, CALLER if snippet.returns else NEXT),)
    behaviour = Behaviour(spec, next_pc_of(Cpu(isa).run(program)), program)
    return _checked(additions, behaviour, file), additions


def with_calls_planned(
    behaviour: Behaviour, results: tuple[Location, ...], forwarded: Sequence[int]
) -> Behaviour:
    """Return a snippet's behaviour where its calls have these results and stack arguments."""
    isa, old = behaviour.spec.isa, behaviour.spec
    snippet = with_plans(isa, behaviour.snippet or (), results, forwarded)
    spec = Borrowing(isa, snippet, results).lift(old.pre)
    spec = replace(spec, allowed=(*old.allowed[: len(behaviour.slots)], *spec.allowed))
    next_pc = next_pc_of(Cpu(isa).run(snippet))
    return replace(behaviour, spec=spec, next_pc=next_pc, snippet=snippet, results=results)


def _resolved(additions: Additions, given: Instruction) -> Instruction:
    subject, resolved = additions.subject, _resolver(additions)

    def operand(each: Operand) -> Operand:
        if not isinstance(each, Address):
            return resolved(each) if isinstance(each, Term) else each
        start = resolved(each.displacement)
        is_fixed = not (each.base or each.index)
        return replace(each, displacement=_in_image(subject)(start) if is_fixed else start)

    target, is_calling = exit_of(given), given.form.control is Control.CALL
    if not target and is_calling:
        raise InputError("a snippet cannot call its own labels")
    if not target:
        return Instruction(given.form, tuple(map(operand, given.operands)))
    target = _resolver(additions, is_target=True)(target)
    target = place(subject.isa, target.value) if target.is_const else target
    if not is_calling:
        return jump(given.form, target)
    line = subject.line_around(address := address_of(target) or 0)
    if not (line.address == address if line else additions.is_function(address)):
        raise InputError(f"it calls {address:#x}, where no instruction starts", subject.binary.file)
    if table := subject.binary.foreign_table:
        cause = f"{table} shows that its calls are known by address, so a patch can add none"
        raise InputError(cause, subject.binary.file)
    return call(subject.isa, CallPlan(address), 0)


def _position_independent(subject: Subject, program: Program) -> Program:
    """Rewrite each instruction whose immediate operand depends on where the program is loaded."""
    for index, each in reversed([*enumerate(program)]):
        value = each.operands[-1] if each.operands and not each.form.jumps else None
        if isinstance(value, Term) and not value.is_const:
            whole = value.args[0] if value.op is EXTRACT else value
            new = subject.patching.position_independent(each, whole)
            program = spliced(program, index, index + 1, new)
    return program


def mapped(
    spec: Spec, change: Callable[[Term], Term], address: Callable[[Term], Term] = lambda same: same
) -> Spec:
    """Apply `change` to each term of a spec, and then `address` to those that are addresses."""
    return replace(
        spec,
        goals={at: Goal(change(goal.value), change(goal.care)) for at, goal in spec.goals.items()},
        memory=change(spec.memory),
        free_bytes=tuple((address(change(start)), size) for start, size in spec.free_bytes),
        relation=change(spec.relation),
        pre=change(spec.pre),
        allowed=tuple(
            Access(address(change(a.address)), a.size, a.writes, change(a.level), change(a.guard))
            for a in spec.allowed
        ),
        stack_values=tuple(map(change, spec.stack_values)),
    )


def _names_used(subject: Subject, extras: Extras, text: str, file: str) -> set[str]:
    """Return the program's symbols that a spec uses as values without defining them."""
    pairs = list(pairwise(token.strip("|") for token in SpecText(text, file).tokens))
    own = {name for before, name in pairs if before == "(" or before.startswith(("def", "decl"))}
    added = {ABORT, *extras.names}
    names = {name for _, name in pairs if name in subject.symbols or name in added} - own
    known = predeclared(subject.isa)
    return {
        name for name in names if name.upper() not in known and not objection(name, subject.isa)
    }


def _in_image(subject: Subject) -> Callable[[Term], Term]:
    """Return a function that makes a constant address count from the program's load address."""

    def in_image(address: Term) -> Term:
        is_fixed = address.is_const and subject.is_movable
        return place(subject.isa, address.value) if is_fixed else address

    return in_image


def _resolver(additions: Additions, is_target: bool = False) -> Callable[[Term], Term]:
    """Return a function that replaces the names in a term, which may be a jump's target."""
    isa, in_image = additions.subject.isa, _in_image(additions.subject)
    word = isa.word

    def value_of(name: str) -> Term:
        is_abort = name.partition("@")[0] == ABORT
        address = additions.abort_routine() if is_abort else None
        address = address or (additions.function(name) if is_target else additions.address(name))
        if address is None:
            if not (found := additions.dynamic.find(name)) or not found.is_function:
                return slot_content(isa, additions.slot(name))
            address = additions.function(name)
        return in_image(const(address, word))

    def resolved(root: Term) -> Term:
        values: dict[Term, Term] = {}
        for name in leaves([root]):
            if name.op is SYMBOL and name.name != NEXT:
                if name.width != word:
                    raise InputError(f"the symbol {name.name} must have {word} bits")
                value = value_of(name.name)
                values |= {name: value, sext(extract(name, 0, 32), word): value}
        [root], new = substitute([root], values), dict[Term, Term]()
        for term in subterms([root]):
            args = [new[arg] for arg in term.args]
            if term.op in (LOAD, STORE):
                args[1] = in_image(args[1])
            new[term] = rebuild(term, args) if args else term
        return new[root]

    return resolved


def slot_content(isa: Isa, slot: int) -> Term:
    return load(Cpu(isa).memory, place(isa, slot), isa.word)


def _with_slots(additions: Additions, behaviour: Behaviour) -> Behaviour:
    """Note the slots that a behaviour reads, and allow it to read them."""
    isa, spec, used = behaviour.spec.isa, behaviour.spec, set(subterms(behaviour.terms))
    known = sorted(additions.used_slots)
    slots = tuple(each for each in known if slot_content(isa, each) in used)
    reads = [
        Access(place(isa, at), isa.word // 8, False, isa.stack_pointer.initial) for at in slots
    ]
    return replace(behaviour, spec=replace(spec, allowed=(*reads, *spec.allowed)), slots=slots)


def _checked(additions: Additions, behaviour: Behaviour, file: str) -> Behaviour:
    """Refuse a behaviour that accesses, or jumps to, a fixed address of the wrong kind."""
    subject = additions.subject
    for access in behaviour.spec.allowed:
        start = access.address.value if access.address.is_const else address_of(access.address)
        if start is not None and not additions.permits(start, access.size, access.writes):
            act = "write" if access.writes else "read"
            raise InputError(f"the program cannot {act} {access.size} bytes at {start:#x}", file)
    for target in map(address_of, choices(behaviour.next_pc)):
        if target is None or target == additions.abort:
            continue
        line = subject.line_around(target)
        if (not line or line.address != target) and not additions.is_function(target):
            raise InputError(f"it leaves to {target:#x}, where no instruction starts", file)
        if additions.is_stub(target) and subject.is_movable & subject.flow.counts_from_table:
            cause = "needs a register to point to the global offset table; call it instead"
            raise InputError(f"the stub at {target:#x} {cause}", file)
    cautions = {
        "the proof holds only where the precondition does": behaviour.spec.pre is not TRUE,
        "the spec is a relation: the patch picks one final state": behaviour.spec.is_relation,
    }
    held = tuple(text for text, holds in cautions.items() if holds)
    return _with_slots(additions, replace(behaviour, cautions=held, aborts_at=additions.abort))
