"""A spec as text that reads back as the same terms."""

from collections.abc import Iterator

from ..errors import InputError
from ..machine import Access, Isa, Location
from ..term import TRUE, Term, const, extract, insert, leaves, linear_form, load, store, to_signed
from ..term.lanewise import Slicer
from ..term.operators import AND, ITE, SYMBOL
from ..term.smtlib import Printer, quoted
from .names import SYMBOL_MARK, objection, predeclared, vector_names
from .spec import Goal, Spec, stack_values_at
from .theory import LANE_BINDERS, SYNONYMS, operators, split_span
from .vector_writer import VectorNotation

# A format, and the terms that fill it.
_Line = tuple[str, *tuple[Term, ...]]

_EQUAL = "(assert (= {} {}))"
_RESERVED = ("pre", "let", "as", "exists", "forall", "match", "par", "_")


def write_spec(spec: Spec) -> str:
    isa = spec.isa
    lines = [("(define-fun pre () Bool {})", spec.pre)] * (spec.pre is not TRUE)
    upper_bits, in_parts = _vector_parts(spec)
    body: list[_Line] = [*lines, *_assertions(spec, in_parts), *_grants(spec)]
    roots = [term for _, *terms in body for term in terms]
    symbols = {leaf: _symbol_name(leaf, isa) for leaf in leaves(roots) if leaf.op is SYMBOL}
    parts = isa.parts + isa.vector_parts * spec.has_vectors
    names = {part.initial: part.name for part in parts}
    names |= {part.final: f"{part.name}'" for part in parts}
    if spec.has_vectors:
        shortened = VectorNotation(isa, names | symbols)
        body = [(form, *map(shortened, terms)) for form, *terms in body]
        roots = [term for _, *terms in body for term in terms]
    printer = Printer(roots, isa.word, names | symbols)
    text = [f'(set-info :isa "{isa.name}")']
    if spec.features:
        text.append(f'(set-info :features "{" ".join(sorted(spec.features))}")')
    if upper_bits != "free":
        text.append(f"(set-info :upper-bits {upper_bits})")
    if scratch := " ".join(_scratch(spec, in_parts)):
        text.append(f'(set-info :scratch "{scratch}")')
    if spec.red_zone < isa.red_zone and spec.allowed:
        text.append("(set-info :red-zone false)")
    # Terms forget the case distinctions that their loads stood in, so only the grants may count.
    if any(access.guard is not TRUE for access in spec.allowed):
        text.append('(set-info :accesses "granted")')
    text += sorted(
        f"(declare-const {quoted(name)} {printer.sort(leaf)})" for leaf, name in symbols.items()
    )
    text += printer.definitions
    text += [form.format(*(printer[term] for term in terms)) for form, *terms in body]
    return "\n".join(text) + "\n"


def _symbol_name(symbol: Term, isa: Isa) -> str:
    name = symbol.name
    if not name.isprintable() or {"|", "\\"} & set(name):
        raise InputError(f"SMT-LIB cannot spell the symbol {name!r}")
    is_plain = (
        (name[0].isalpha() or name[0] in "_.")
        and name.upper() not in predeclared(isa)
        and name.upper() not in vector_names(isa)
        and name.lower() not in (*_RESERVED, *SYNONYMS, *LANE_BINDERS, *operators(isa.word))
        and not objection(name, isa)
    )
    return name if is_plain else SYMBOL_MARK + name


def _vector_parts(spec: Spec) -> tuple[str, dict[Location, Location]]:
    """Choose `:upper-bits`. Return it, and for each register a part that then says all of it."""
    found: dict[str, dict[Location, Location]] = {"free": {}, "kept": {}, "cleared": {}}
    for at in spec.vectors:
        goal = spec.goals[at]
        for part in sorted(spec.isa.parts_of(at), key=lambda part: -part.width):
            above = Slicer()(goal.value, part.width, at.width - part.width)
            is_kept = above is extract(at.initial, part.width, above.width)
            if goal.care is const(part.mask, at.width):
                found["free"][at] = part
            elif goal.is_exact and above is const(0, above.width):
                found["cleared"][at] = part
            elif goal.is_exact and is_kept and goal.value is not at.initial:
                found["kept"][at] = part
    return max(found.items(), key=lambda item: len(item[1]))


def _scratch(spec: Spec, in_parts: dict[Location, Location]) -> list[str]:
    """Return the names for `:scratch`: the locations that the spec does not always fix."""
    isa = spec.isa
    loose = [at for at, goal in spec.goals.items() if not goal.is_exact]
    loose = [at for at in loose if at.name not in spec.undetermined and at not in in_parts]
    loose = [isa.parts_of(at)[0] if at.is_vector else at for at in loose]
    if isa.status_flags and set(isa.status_flags) <= set(loose):
        return [at.name.lower() for at in loose if at not in isa.status_flags] + ["flags"]
    return [at.name.lower() for at in loose]


def _assertions(spec: Spec, in_parts: dict[Location, Location]) -> list[_Line]:
    isa, related = spec.isa, leaves([spec.relation])
    found: list[_Line] = []
    for at, goal in spec.goals.items():
        if part := in_parts.get(at):
            found.append((_EQUAL, part.final, Slicer()(goal.value, 0, part.width)))
        elif not goal.is_free:
            if goal != Goal.exactly(at.initial) or at.final in related:
                found.append(_equation(at, goal, isa))
        elif at.name in spec.undetermined and at.final not in related:
            found.append((_EQUAL, at.final, at.final))  # a bare mention
    memory = spec.memory
    for span in spec.free_bytes:
        for address, size in split_span(*span):
            memory = store(memory, address, load(isa.final_memory, address, 8 * size))
    finals = [isa.final_memory, *(at.final for at in spec.goals)]
    if spec.relation is not TRUE and not any(final in related for final in finals):
        # An assertion needs a primed name, and one that has an equation frees nothing.
        unprimed = "(assert (or {} (distinct {} {})))", spec.relation, finals[0], finals[0]
        return [*found, (_EQUAL, isa.final_memory, memory), unprimed]
    if memory is not isa.initial_memory or isa.final_memory in related:
        found.append((_EQUAL, isa.final_memory, memory))
    if spec.relation is not TRUE:
        # The parts of an `and` are read as assertions, and one of them may have no primed name.
        form = "(assert (= {} true))" if spec.relation.op is AND else "(assert {})"
        found.append((form, spec.relation))
    return found or [(_EQUAL, isa.final_memory, memory)]


def _equation(location: Location, goal: Goal, isa: Isa) -> _Line:
    value, care = goal.value, goal.care
    everything, nothing = const(-1, location.width), const(0, location.width)
    if goal.is_exact:
        parts = () if location.is_vector else isa.parts_of(location)
        for part in sorted(parts, key=lambda part: part.width):
            if insert(location.initial, part.part_of(value), part.low) is value:
                return _EQUAL, part.final, part.part_of(value)
        return _EQUAL, location.final, value
    if care.op is ITE and set(care.args[1:]) == {everything, nothing}:
        care = care.args[0] if care.args[1] is everything else ~care.args[0]
    if care.width == 1:
        return "(assert (=> {} (= {} {})))", care, location.final, value
    return "(assert (= (bvand {} {}) (bvand {} {})))", location.final, care, value, care


def _grants(spec: Spec) -> Iterator[_Line]:
    """Every allowed access, in an order that says nothing of the code's."""
    stack = spec.goals[spec.isa.stack_pointer]
    shown = {spec.isa.stack_pointer.initial}
    shown |= {stack.value} if stack.is_exact else set()
    certain = (access for access in spec.allowed if access.guard is TRUE)
    shown.update(value for access in certain for value in stack_values_at(access.level))
    marks = [Access(value, 0, False, value) for value in spec.stack_values if value not in shown]
    for access in sorted({*spec.allowed, *marks}, key=_order):
        grant = f"(may-{'write' if access.writes else 'read'} {{}} {access.size} {{}})"
        if access.guard is TRUE:
            yield f"(assert {grant})", access.address, access.level
        else:
            yield f"(assert (=> {{}} {grant}))", access.guard, access.address, access.level


def _order(access: Access) -> tuple[object, ...]:
    addends, constant = linear_form(access.address)
    base = sorted((addend.rank, weight) for addend, weight in addends.items())
    place = base, to_signed(constant, access.address.width), access.address.rank
    return access.writes, place, access.size, access.level.rank, access.guard.rank
