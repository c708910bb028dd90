"""A target's forms, grouped by operation. Most are never probed, which keeps start-up short."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache

from ...machine import Form, ImmediateKind, Isa, RegisterKind
from ...machine.effects import Idiom, Medium, writes_status_flags
from ...term import Term, const, leaves, substitute
from .neighbours import has_fields
from .templates import Operation, Template, template_of
from .wanted import Pool, Slot

_COUNT_BITS = 6


@dataclass
class OperationGroup:
    """The forms that do one operation; one of each meaning has been probed to learn which."""

    isa: Isa
    operation: Operation
    members: list[tuple[Form, Idiom]] = field(default_factory=list)

    @cached_property
    def templates(self) -> list[Template]:
        """Forms that differ only in the condition that they read share a template."""
        merged: dict[Template, Template] = {}
        for form, idiom in self.members:
            found = template_of(self.isa, form, idiom)
            if found and found.operation is self.operation:
                known = merged.setdefault(found, replace(found, forms={}))
                for condition in found.forms:
                    known.forms.setdefault(condition, form)
        return list(merged.values())

    @cached_property
    def first(self) -> Template:
        """One template, without the work of finding all."""
        found = template_of(self.isa, *self.members[0])
        assert found
        return found

    @cached_property
    def is_guarded_comparison(self) -> bool:
        """Whether it only sets the flags, in a way that a condition chooses."""
        media = {port.medium for port in self.first.inputs}
        return media >= {Medium.CONDITION, Medium.IMMEDIATE} and not self.operation.results

    @property
    def _shifts_an_operand(self) -> bool:
        """Whether a count is only for an operand, on its way into another operation."""
        is_inner = len(self.operation.inputs) > 2 or not self.operation.results
        return is_inner and has_fields(self.isa)

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        """What may serve as each input."""
        given = [port.medium is Medium.IMMEDIATE for port in self.first.inputs]
        immediates = [kind for kind in self.first.form.kinds if isinstance(kind, ImmediateKind)]
        if self.is_guarded_comparison:
            kinds = [Pool.CONSTANTS if immediate else Pool.VALUES for immediate in given]
        elif sum(given) > 1:
            has_length = not all(kind.fits(0) for kind in immediates)
            numbers = Pool.FIELDS if has_length else Pool.POSITIONS
            kinds = [numbers if immediate else Pool.SOURCES for immediate in given]
        elif any(given) and immediates[0].bits <= _COUNT_BITS and self._shifts_an_operand:
            kinds = [Pool.COUNTS if immediate else Pool.VALUES for immediate in given]
        else:
            last = {term.width: term for term in self.operation.inputs}
            forms = (form for form, _ in self.members)
            widths = {k.width for f in forms for k in f.kinds if isinstance(k, ImmediateKind)}
            kinds = [
                Pool.CONSTANTS
                if immediate
                or (term.width in widths and term is last[term.width] and not any(given))
                else Pool.VALUES
                for term, immediate in zip(self.operation.inputs, given, strict=True)
            ]
        return tuple(zip((term.width for term in self.operation.inputs), kinds, strict=True))


@lru_cache(maxsize=64)
def catalog(
    isa: Isa, forms: tuple[Form, ...], widths: frozenset[int], flags: bool
) -> list[OperationGroup]:
    """Group the forms whose first operand has one of `widths`. With `flags` they may set flags."""
    alike: dict[tuple[object, ...], list[Form]] = {}
    for form in forms:
        if not form.kinds or form.kinds[0].width in widths or form.kinds[0].width == 2 * isa.word:
            alike.setdefault((form.meaning, *(kind.width for kind in form.kinds)), []).append(form)
    families: dict[Operation, OperationGroup] = {}

    def add(group: list[Form], idiom: Idiom) -> Operation | None:
        if not group or (not flags and writes_status_flags(isa, group[0], idiom)):
            return None
        if not (found := template_of(isa, group[0], idiom)):
            return None
        family = families.setdefault(found.operation, OperationGroup(isa, found.operation))
        family.members += [(form, idiom) for form in group]
        return found.operation

    for group in alike.values():
        if operation := add(group, None):
            for idiom in _idioms(operation):
                kind = RegisterKind if idiom == "twice" else ImmediateKind
                add([form for form in group if isinstance(form.kinds[-1], kind)], idiom)
            for selection in _selections(group[0], operation):
                add(group, selection)
    return list(families.values())


def _selections(form: Form, operation: Operation) -> list[int]:
    """Where an immediate has a bit for each result, to choose it: one result, or all."""
    count = len(operation.results)
    selects = any(isinstance(kind, ImmediateKind) and kind.bits == count for kind in form.kinds)
    return [*(1 << bit for bit in range(count)), (1 << count) - 1] if selects else []


@cache
def _idioms(operation: Operation) -> list[Idiom]:
    """The ways to make the results independent of the words given."""
    words = [term for term in operation.inputs if term.width > 1]
    if len(words) != 2 or words[0].width != words[1].width or len(operation.results) != 1:
        return []
    a, b = words
    seconds: dict[Idiom, Term] = {"twice": a, 0: const(0, b.width), -1: const(-1, b.width)}
    return [
        idiom
        for idiom, second in seconds.items()
        if a not in leaves(substitute(operation.results, {b: second}))
    ]
