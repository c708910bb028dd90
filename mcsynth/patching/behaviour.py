"""What a patch is to do, from a spec or a snippet, with the program's names resolved."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ..errors import InputError
from ..ir import with_forward_jumps
from ..machine import Access, Address, Cpu, Instruction, Isa, Operand, Program, Snippet
from ..machine.jumps import jump
from ..spec import Goal, Spec, lift, read_spec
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
from ..term.operators import ITE, LOAD, STORE, SYMBOL
from .exits import (
    CALLER,
    NEXT,
    address_of,
    choices,
    closed,
    decisions,
    exit_of,
    exits_of,
    leaving,
    next_pc_of,
    place,
)
from .subject import Subject


@dataclass(frozen=True)
class Behaviour:
    spec: Spec  # of the state in which it leaves, by whichever way
    next_pc: Term
    snippet: Program | None = None
    features: str = ""
    cautions: tuple[str, ...] = ()
    slots: tuple[int, ...] = ()  # of the global offset table, from which it reads addresses

    @property
    def inputs(self) -> set[Term]:
        """Return the initial values and symbols on which its results and branches depend."""
        return set(leaves(self.terms))

    @property
    def terms(self) -> list[Term]:
        spec = self.spec
        terms = [*decisions(self.next_pc), spec.memory, spec.relation]
        terms += [term for each in spec.allowed for term in (each.address, each.guard)]
        terms += [goal.value for at, goal in spec.goals.items() if goal.value is not at.initial]
        return terms


def behaviour_of_spec(subject: Subject, text: str, file: str, pre: Sequence[str]) -> Behaviour:
    """Read a spec. The program counter is one more register, whose goal says where to go."""
    isa, counter = subject.isa, subject.patching.counter
    wider = replace(isa, registers=(*isa.registers, counter))
    names = _names_used(subject, text, file) | {NEXT}
    declared = "".join(f"(declare-const |{name}| (_ BitVec {isa.word}))" for name in sorted(names))
    read = read_spec(declared + text, file, isa=wider, assume=pre)
    if read.info.get("isa", isa.name).strip().lower() != isa.name:
        raise InputError(f"it is for {read.info['isa']}, and the program for {isa.name}", file)
    goals = dict(read.spec.goals)
    goal, resolved = goals.pop(counter), _resolver(subject)
    spec = mapped(replace(read.spec, isa=isa, goals=goals), resolved, _in_image(subject))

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
    return _checked(subject, behaviour, file)


def behaviour_of_snippet(subject: Subject, snippet: Snippet, file: str, pre: Term) -> Behaviour:
    isa, resolved, in_image = subject.isa, _resolver(subject), _in_image(subject)

    def operand(given: Operand) -> Operand:
        if not isinstance(given, Address):
            return resolved(given) if isinstance(given, Term) else given
        start = resolved(given.displacement)
        return replace(given, displacement=start if given.base or given.index else in_image(start))

    def instruction(given: Instruction) -> Instruction:
        if not (target := exit_of(given)):
            return Instruction(given.form, tuple(map(operand, given.operands)))
        target = resolved(target)
        return jump(given.form, place(isa, target.value) if target.is_const else target)

    program = with_forward_jumps(isa, tuple(map(instruction, snippet.program)))
    lines = snippet.lines if len(program) == len(snippet.lines) else ()
    pre = resolved(pre)
    spec = lift(isa, closed(isa, program, exits_of(program)), lines=lines, file=file, pre=pre)
    if Cpu(isa).run(program).guard is not FALSE:
        program += (leaving(isa, CALLER if snippet.returns else NEXT),)
    return _checked(subject, Behaviour(spec, next_pc_of(Cpu(isa).run(program)), program), file)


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


def _names_used(subject: Subject, text: str, file: str) -> set[str]:
    """Return the program's symbols that a spec uses as values without defining them."""
    pairs = list(pairwise(token.strip("|") for token in SpecText(text, file).tokens))
    own = {name for before, name in pairs if before == "(" or before.startswith(("def", "decl"))}
    names = {name for _, name in pairs if name in subject.symbols} - own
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


def _resolver(subject: Subject) -> Callable[[Term], Term]:
    word, in_image = subject.isa.word, _in_image(subject)

    def resolved(root: Term) -> Term:
        values: dict[Term, Term] = {}
        for name in leaves([root]):
            if name.op is SYMBOL and name.name != NEXT:
                if name.width != word:
                    raise InputError(f"the symbol {name.name} must have {word} bits")
                value = in_image(const(subject.address_of(name.name), word))
                if name.name in subject.file.preemptible:
                    value = _variable(subject, name.name)
                values |= {name: value, sext(extract(name, 0, 32), word): value}
        [root], new = substitute([root], values), dict[Term, Term]()
        for term in subterms([root]):
            args = [new[arg] for arg in term.args]
            if term.op in (LOAD, STORE):
                args[1] = in_image(args[1])
            new[term] = rebuild(term, args) if args else term
        return new[root]

    return resolved


def _variable(subject: Subject, name: str) -> Term:
    """Return the address of a library's variable, which a copy relocation may have moved."""
    if (slot := subject.file.preemptible[name]) is None:
        cause = f"an executable may have its own copy of {name}, and the library has no slot for it"
        hint = f"write {subject.address_of(name):#x} to mean the library's copy"
        raise InputError(f"{cause}; {hint}", subject.binary.file)
    return slot_content(subject.isa, slot)


def slot_content(isa: Isa, slot: int) -> Term:
    return load(Cpu(isa).memory, place(isa, slot), isa.word)


def _with_slots(subject: Subject, behaviour: Behaviour) -> Behaviour:
    """Note the slots that a behaviour reads, and allow it to read them."""
    isa, spec, used = subject.isa, behaviour.spec, set(subterms(behaviour.terms))
    known = sorted(set(filter(None, subject.file.preemptible.values())))
    slots = tuple(each for each in known if slot_content(isa, each) in used)
    reads = [
        Access(place(isa, at), isa.word // 8, False, isa.stack_pointer.initial) for at in slots
    ]
    return replace(behaviour, spec=replace(spec, allowed=(*reads, *spec.allowed)), slots=slots)


def _checked(subject: Subject, behaviour: Behaviour, file: str) -> Behaviour:
    """Refuse a behaviour that accesses, or jumps to, a fixed address of the wrong kind."""
    for access in behaviour.spec.allowed:
        start = access.address.value if access.address.is_const else address_of(access.address)
        if start is not None and not subject.file.permits(start, access.size, access.writes):
            act = "write" if access.writes else "read"
            raise InputError(f"the program cannot {act} {access.size} bytes at {start:#x}", file)
    for target in map(address_of, choices(behaviour.next_pc)):
        if target is None:
            continue
        line = subject.line_around(target)
        if not line or line.address != target:
            raise InputError(f"it leaves to {target:#x}, where no instruction starts", file)
        if line.region.section.holds_stubs and subject.is_movable & subject.flow.counts_from_table:
            cause = "needs a register to point to the global offset table; go to a call of it"
            raise InputError(f"the stub at {target:#x} {cause}", file)
    cautions = {
        "the proof holds only where the precondition does": behaviour.spec.pre is not TRUE,
        "the spec is a relation: the patch picks one final state": behaviour.spec.is_relation,
    }
    held = tuple(text for text, holds in cautions.items() if holds)
    return _with_slots(subject, replace(behaviour, cautions=held))
