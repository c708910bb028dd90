"""The forms that meanings declare; a mnemonic has just one."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from mcsynth.machine import (
    Control,
    Cpu,
    Form,
    ImmediateKind,
    Instruction,
    Kind,
    MemoryKind,
    Operand,
    RegisterKind,
)
from mcsynth.term import Term, concat, const, eq, slt

from .registers import FIELDS, GENERAL, LR, PREFERRED, SO

Meaning = TypeVar("Meaning", bound=Callable[..., None])

R = RegisterKind(PREFERRED)
BASE = RegisterKind(tuple(each for each in PREFERRED if each is not GENERAL[0]))  # r0 reads as 0
FIELD = RegisterKind(FIELDS)
SIGNED, UNSIGNED = ImmediateKind(32, 16), ImmediateKind(32, 16, signed=False)
BIT, FIELD_MASK = ImmediateKind(32, 5, signed=False), ImmediateKind(32, 8, signed=False)

FORMS: dict[str, Form] = {}

RETURN = Instruction(Form("blr", (), lambda cpu: cpu.jump(cpu[LR]), control=Control.RETURN))
RETURN_BYTES = bytes.fromhex("4e800020")


def memory(width: int, indexed: bool, updates: bool = False) -> MemoryKind:
    bases = BASE.choices if updates else (*BASE.choices, None)
    kind = MemoryKind(width, bases, (None,), (1,), SIGNED)
    if indexed:
        return replace(kind, indexes=PREFERRED, displacement=ImmediateKind(32, 0, signed=False))
    return kind


def instruction(
    *kinds: Kind, name: str = "", plain: bool = True, record: bool = False
) -> Callable[[Meaning], Meaning]:
    """Declare a meaning's `plain` form, and its `record` form, which also sets CR0."""

    def declare(meaning: Meaning) -> Meaning:
        mnemonic = name or meaning.__name__.rstrip("_")

        def recording(cpu: Cpu, dst: Operand, *sources: Operand) -> None:
            meaning(cpu, dst, *sources)
            _record(cpu, dst)

        if plain:
            FORMS[mnemonic] = Form(mnemonic, kinds, meaning)
        if record:
            FORMS[f"{mnemonic}."] = Form(f"{mnemonic}.", kinds, recording)
        return meaning

    return declare


def ordering(cpu: Cpu, a: Term, b: Term, less: Callable[[Term, Term], Term]) -> Term:
    """A field of the condition register."""
    return concat(less(a, b), less(b, a), eq(a, b), cpu[SO])


def _record(cpu: Cpu, dst: Operand) -> None:
    cpu[FIELDS[0]] = ordering(cpu, cpu[dst], const(0, 32), slt)
