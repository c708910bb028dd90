"""Instructions that play a part in size tricks, found by running the forms' meanings."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..errors import InputError
from ..machine import (
    Address,
    Cpu,
    Form,
    Instruction,
    Isa,
    Location,
    Operand,
)
from ..machine.operands import blank_run, fitting
from ..term import Term, const, offset, resize


@dataclass(frozen=True, eq=False)
class Idioms:
    isa: Isa
    forms: tuple[Form, ...]

    def size(self, *program: Instruction) -> float:
        """Infinite if there is no encoding."""
        try:
            return len(self.isa.codec.encode(program).data)
        except InputError:
            return math.inf

    def may_emit(self, instruction: Instruction) -> bool:
        return instruction.form in self._alike.get(_operation(instruction.form), ())

    def with_operand(
        self, instruction: Instruction, position: int, operand: Operand
    ) -> Instruction | None:
        """The same operation on another operand, which may be of another kind."""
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
        """Ways to put a constant or a symbol in the low bits of a register."""
        for part in (register, *self.isa.parts_of(register)):
            if not part.low and (part.width >= value.width or part.clears_parent):
                for source in (part, resize(value, part.width)):
                    for found in fitting(self._setters[source is part], (part, source)):
                        if resize(Cpu(self.isa).run([found]).peek(register), value.width) is value:
                            yield found

    def through_stack(self, source: Operand, target: Operand) -> Iterator[tuple[Instruction, ...]]:
        for push in fitting(self._stack_forms[True], (source,)):
            for pop in fitting(self._stack_forms[False], (target,)):
                yield push, pop

    @cached_property
    def reach(self) -> int:
        """How far below its base a short displacement goes; 0 if all are equally long."""
        register, word = self.isa.registers[0], self.isa.word

        def size(distance: int) -> float:
            address = Address(0, const(distance, word), register)
            return min(map(self.size, self.loading_address(register, address)), default=math.inf)

        distances = (1 << bits for bits in range(24))
        return max(
            (each for each in distances if size(-each) < size(1 << 24) < math.inf), default=0
        )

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
        found: dict[bool, list[Form]] = {False: [], True: []}
        register = self.isa.registers[0]
        for part in (register, *self.isa.parts_of(register)):
            for source in () if part.low else (part, const(0, part.width), const(-1, part.width)):
                for each in fitting(self.forms, (part, source)):
                    if Cpu(self.isa).run([each]).peek(part).is_const:
                        found[source is part].append(each.form)
        return {twice: list(dict.fromkeys(forms)) for twice, forms in found.items()}

    @cached_property
    def _stack_forms(self) -> dict[bool, list[Form]]:
        """Forms that move their one operand to the stack, and from it."""
        found: dict[bool, list[Form]] = {False: [], True: []}
        pointer = self.isa.stack_pointer
        for form in (f for f in self.forms if [k.width for k in f.kinds] == [self.isa.word]):
            if step := offset(blank_run(self.isa, form).peek(pointer), pointer.initial):
                found[step < 0].append(form)
        return found


def _operation(form: Form) -> object:
    return form.mnemonic, *(kind.width for kind in form.kinds)
