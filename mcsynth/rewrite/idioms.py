"""Instructions that play a part in size tricks, found from the forms' effects."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

from ..errors import InputError
from ..machine import (
    Address,
    Form,
    ImmediateKind,
    Instruction,
    Isa,
    Location,
    Operand,
    RegisterKind,
)
from ..machine.effects import Idiom, effects
from ..machine.idioms import short_reach
from ..machine.liveness import values_written
from ..machine.operands import encoded_size, fitting
from ..term import Term, base_and_offset, const, resize, symbol
from ..term.operators import SYMBOL

_FAR = 1 << 24  # a displacement that is long on any target


@dataclass(frozen=True, eq=False)
class Idioms:
    isa: Isa
    forms: tuple[Form, ...]
    features: tuple[str, ...] = ()  # that the options name

    def size(self, *program: Instruction) -> float:
        """Return the size in bytes, which is infinite if there is no encoding."""
        return sum(map(self._size_of, program))

    def may_emit(self, instruction: Instruction) -> bool:
        return instruction.form in self._alike.get(_operation(instruction.form), ())

    def with_operand(
        self, instruction: Instruction, position: int, operand: Operand
    ) -> Instruction | None:
        """Return the same operation on another operand, which may be of another kind."""
        operands = (
            *instruction.operands[:position],
            operand,
            *instruction.operands[position + 1 :],
        )
        forms = self._alike.get(_operation(instruction.form), ())
        return next(fitting(forms, operands), None)

    def loading_address(self, register: Location, address: Address) -> Iterator[Instruction]:
        if not (address.base or address.index):
            yield from self.loading(register, address.displacement)
        yield from fitting(self._address_takers, (register, address))

    def loading(self, register: Location, value: Term) -> Iterator[Instruction]:
        """Yield ways to put a constant or a symbol in the low bits of a register."""
        for part in (register, *self.isa.parts_of(register)):
            if not part.low and (part.width >= value.width or part.clears_parent):
                for source in (part, resize(value, part.width)):
                    for found in fitting(self._setters[source is part], (part, source)):
                        written = values_written(self.isa, found)
                        if resize(written.get(register, register.initial), value.width) is value:
                            yield found

    @cached_property
    def reach(self) -> int:
        return short_reach(self.isa)

    @cached_property
    def _size_of(self) -> Callable[[Instruction], float]:
        """Encoding is slow, so one near, one far and one symbolic displacement stand for all."""

        def standard(operand: Operand) -> Operand:
            if not isinstance(operand, Address) or not self.reach:
                return operand
            base, distance = base_and_offset(like := operand.displacement)
            if base and base.op is SYMBOL and abs(distance) < _FAR:
                like = symbol("standard", base.width)
            elif not base and 0 < abs(distance) < _FAR:
                like = const(1 if -self.reach <= distance < self.reach else _FAR, like.width)
            return replace(operand, displacement=like)

        @lru_cache(maxsize=1 << 16)
        def size_of(instruction: Instruction) -> float:
            operands = tuple(map(standard, instruction.operands))
            return self._encoded_size(Instruction(instruction.form, operands))

        return size_of

    def _encoded_size(self, instruction: Instruction) -> float:
        try:
            return encoded_size(self.isa, (instruction,))
        except InputError:
            return math.inf

    @cached_property
    def _alike(self) -> dict[object, list[Form]]:
        groups: dict[object, list[Form]] = {}
        for form in self.forms:
            groups.setdefault(_operation(form), []).append(form)
        return groups

    @cached_property
    def _address_takers(self) -> list[Form]:
        return [form for form in self.forms if any(not kind.width for kind in form.kinds)]

    @cached_property
    def _setters(self) -> dict[bool, list[Form]]:
        """Forms that may make a constant: of one register taken twice, or of an immediate."""

        def sets(form: Form, idiom: Idiom) -> bool:
            return any(value.is_const for _, value in effects(self.isa, form, idiom).outputs)

        found: dict[bool, list[Form]] = {False: [], True: []}
        for form in self.forms:
            match form.kinds:
                case RegisterKind(), RegisterKind() if sets(form, "twice"):
                    found[True].append(form)
                case RegisterKind(), ImmediateKind() if sets(form, 0) or sets(form, -1):
                    found[False].append(form)
        return found


@cache
def _operation(form: Form) -> object:
    return form.mnemonic, *(kind.width for kind in form.kinds)
