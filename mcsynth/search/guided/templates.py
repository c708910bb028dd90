"""Forms seen as operations on values, apart from where the values are kept.

`add eax, ebx`, `add [esi], 4` and `add eax, [edi]` are three templates of one operation.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product

from ...machine import Form, ImmediateKind, Isa, Location, MemoryKind
from ...machine.effects import Effects, Idiom, Medium, Port, effects, port_of
from ...term import TRUE, Term, const, leaves, resize, substitute, subterms, var
from ...term.operators import NOT


@dataclass(frozen=True, eq=False)
class Operation:
    inputs: tuple[Term, ...]
    results: tuple[Term, ...]
    flags: tuple[tuple[Location, Term], ...]
    faults: Term
    undefined: Term  # when a result is not what `results` say, but arbitrary

    @cached_property
    def main(self) -> tuple[Term, ...]:
        """The widest results that are not copies; narrower ones are side effects."""
        made = [term for term in self.results if term not in self.inputs] or self.results
        return tuple(term for term in made if term.width == max(each.width for each in made))

    @property
    def moves_and_clears(self) -> bool:
        """Whether it copies its input, and writes a constant beside that."""
        made = [term for term in self.results if term not in self.inputs]
        return 0 < len(made) < len(self.results) and all(term.is_const for term in made)

    @property
    def only_moves(self) -> bool:
        return bool(self.results) and not self.flags and set(self.results) <= set(self.inputs)


@dataclass(frozen=True)
class Template:
    operation: Operation
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    bumps: tuple[tuple[Location, int], ...]  # registers set to the implicit address plus this
    reach: tuple[object, ...]  # what the memory operand, or a linked immediate, may be made of
    updates: bool  # the base register of the memory operand is set to the address
    advance: int | None  # the position of the immediate that is then added to it
    stale: tuple[Location, ...]  # written before the memory operand's address is taken
    preset: tuple[tuple[int, Term], ...]  # operands that an idiom fixes
    forms: dict[Term, Form] = field(compare=False)  # by the condition that each reads

    @property
    def form(self) -> Form:
        return next(iter(self.forms.values()))

    @cached_property
    def transfers(self) -> int:
        """The number of registers that it loads from memory at once, and at least 1."""
        return max(sum(port.medium is Medium.MEMORY for port in self.inputs), 1)

    @cached_property
    def side_effects(self) -> dict[int, Location]:
        """By the index of the result: fixed places that are narrower than what else is written."""
        widest = max((port.width for port in self.outputs), default=0)
        ports = enumerate(self.outputs)
        return {at: p.choices[0] for at, p in ports if p.width < widest and len(p.choices) == 1}


_operation = cache(Operation)


@cache
def template_of(isa: Isa, form: Form, idiom: Idiom) -> Template | None:
    """`None` for a form that reads several conditions or computes an address of its own."""
    does = effects(isa, form, idiom)
    results = [value for _, value in does.outputs]
    roots = [*does.results, does.faults, does.undefined]
    conditions = _conditions(isa, results) or _guards(isa, does)
    if len(conditions) > 1 or not all(p.operands or p.choices for p in does.loads + does.stores):
        return None
    addressed = {at: kind for at, kind in enumerate(form.kinds) if isinstance(kind, MemoryKind)}
    sources = does.inputs | dict.fromkeys(conditions, port_of(Medium.CONDITION, 1))
    if does.address in (used := subterms(roots)):
        width = results[0].width
        sources[resize(does.address, width)] = port_of(Medium.ADDRESS, width, tuple(addressed))
    inputs = {term: port for term, port in sources.items() if term in used}
    named = {port.operands for port in (*inputs.values(), *does.stores)}
    is_unused = len(does.loads) > 1 and not set(does.loads) <= set(inputs.values())
    if is_unused or (addressed and tuple(addressed) not in named):
        return None  # as in a product with 0: it would read memory to no purpose
    names = {term: var(f"%{index}", term.width) for index, term in enumerate(inputs)}
    *renamed, faults, undefined = substitute(roots, names)
    flags = tuple(zip(does.flags, renamed[len(results) :], strict=True))
    order = sorted(range(len(results)), key=lambda index: renamed[index].rank)
    made = tuple(renamed[at] for at in order)
    exact = [kind for kind in form.kinds if isinstance(kind, ImmediateKind) and kind.knows_symbols]
    return Template(
        _operation(tuple(names.values()), made, flags, faults, undefined),
        tuple(inputs.values()),
        tuple(does.outputs[at][0] for at in order),
        does.bumps,
        (*((x.indexes, x.signed_index, x.displacement) for x in addressed.values()), *exact),
        does.updates,
        does.inputs[does.advance].operands[0] if does.advance else None,
        does.stale,
        does.preset,
        {conditions[0] if conditions else TRUE: form},
    )


def _conditions(isa: Isa, results: list[Term]) -> list[Term]:
    """The largest truth values in `results` that depend on flags alone."""
    flags = {flag.initial for flag in isa.status_flags}
    terms = subterms(results)
    for term in terms:
        if term.width == 1 and term.args and flags.issuperset(term.args):
            flags.add(term)
    found = (arg for term in terms if term not in flags for arg in term.args if arg in flags)
    return list(dict.fromkeys(term.args[0] if term.op is NOT else term for term in found))


def _guards(isa: Isa, does: Effects) -> list[Term]:
    """The condition of a conditional comparison, which chooses what every flag becomes."""
    if does.outputs or len(does.flags) < max(len(isa.status_flags), 2):
        return []
    return _conditions(isa, [*does.flags.values()])


@cache
def truth_table(isa: Isa, condition: Term) -> list[list[tuple[int, int]]]:
    """The settings that make a condition true: each flag's index, with its value."""
    read = leaves([condition])
    indexes = [[flag.initial for flag in isa.flags].index(leaf) for leaf in read]
    return [
        list(zip(indexes, setting, strict=True))
        for setting in product((0, 1), repeat=len(read))
        if substitute([condition], {f: const(v, 1) for f, v in zip(read, setting, strict=True)})
        == [TRUE]
    ]
