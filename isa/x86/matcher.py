"""Between statements, in which widths are loose, and instructions of the form table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from mcsynth.errors import InputError, suggestion
from mcsynth.machine import (
    Address,
    Form,
    ImmediateKind,
    Instruction,
    Kind,
    Location,
    MemoryKind,
    Operand,
    RegisterKind,
)
from mcsynth.term import Term, const

from .att import INTEL_NAMES
from .meanings.conditions import CANONICAL_MNEMONICS
from .operands import Memory, Statement, Value, Written
from .registers import Registers

if TYPE_CHECKING:
    from .vectors.table import VectorTable

# With -Msuffix, objdump takes the prefix of adcx for a size.
_ALIASES = {"sal": "shl", "movabs": "mov", "adcxw": "adcx", **CANONICAL_MNEMONICS, **INTEL_NAMES}
_SHIFTS = ("shl", "shr", "sar", "rol", "ror", "rcl", "rcr")
_KIND_OF = {Location: RegisterKind, Memory: MemoryKind, Value: ImmediateKind}


class Matcher:
    def __init__(self, registers: Registers, forms: Sequence[Form]) -> None:
        self.registers = registers
        self._forms: dict[tuple[object, ...], list[Form]] = {}
        for form in forms:
            self._forms.setdefault(_shape_of_form(form), []).append(form)
        self.mnemonics = {form.mnemonic for form in forms}
        self.mnemonics |= {alias for alias, name in _ALIASES.items() if name in self.mnemonics}

    @cached_property
    def vectors(self) -> "VectorTable":
        from .vectors.table import VectorTable

        return VectorTable(self.registers)

    def _candidates(self, statement: Statement) -> tuple[Sequence[Form], Statement]:
        """Return the statement spelled out, and the forms that have its mnemonic and shape."""
        if (mnemonic := statement.mnemonic) in self.mnemonics:
            statement = self._spelled_out(statement)
            return self._forms.get(_shape(statement), ()), statement
        from .vectors.names import SPELLINGS, spelled_out

        if mnemonic not in SPELLINGS:
            hint = suggestion(mnemonic, self.mnemonics)
            raise InputError(f"{mnemonic} is not a modelled instruction{hint}")
        statement = spelled_out(statement, self.registers)
        forms, shape = self.vectors.forms_of(statement.mnemonic), _shape(statement)
        return [form for form in forms if _shape_of_form(form) == shape], statement

    def instruction(self, statement: Statement) -> Instruction:
        form, statement = self.match(statement)
        return self.fitted(form, statement.operands)

    def fitted(self, form: Form, operands: Sequence[Written]) -> Instruction:
        return Instruction(form, tuple(map(self._operand, form.kinds, operands)))

    def match(self, statement: Statement) -> tuple[Form, Statement]:
        """The statement's form, and the statement with all of that form's operands."""
        candidates, statement = self._candidates(statement)
        forms = [form for form in candidates if self._takes(form, statement)]
        if not forms:
            raise InputError(f"no modelled form of {statement.mnemonic} takes these operands")
        sizes = {tuple(kind.width for kind in form.kinds) for form in forms}
        if len(sizes) > 1 and statement.mnemonic not in ("push", "pop"):
            raise InputError("the size of the memory operand is not given")
        return forms[0], statement

    def _spelled_out(self, statement: Statement) -> Statement:
        """Give a statement its canonical mnemonic, and the operands that may be left out."""
        mnemonic, operands = statement.mnemonic, statement.operands
        match _ALIASES.get(mnemonic, mnemonic), operands:
            case "mov", (dst, Value(symbol=name) as value) if mnemonic == "movabs" and name:
                operands = dst, replace(value, full=True)
            case name, (dst,) if name in _SHIFTS:
                operands = dst, Value(1)
            case "shld" | "shrd", (dst, src):
                operands = dst, src, self.registers.by_name["CL"]
            case "imul", (dst, Value() as factor):
                operands = dst, dst, factor
            case "test" | "xchg", (Location() as register, Memory() as memory):
                operands = memory, register
            case "movsx", (_, Location(width=32) | Memory(width=32)):
                mnemonic = "movsxd"
            case "lea", (dst, Memory() as memory):
                operands = dst, replace(memory, width=0)
        return Statement(_ALIASES.get(mnemonic, mnemonic), operands, statement.width)

    def _takes(self, form: Form, statement: Statement) -> bool:
        width = form.kinds[form.mnemonic == "crc32"].width if form.kinds else self.registers.word
        return statement.width in (0, width) and all(map(_admits, form.kinds, statement.operands))

    def _operand(self, kind: Kind, written: Written) -> Operand:
        if isinstance(written, Location):
            return written
        if isinstance(written, Value):
            assert isinstance(kind, ImmediateKind)
            return self._immediate(kind, written)
        assert isinstance(kind, MemoryKind)
        value = written.displacement
        if written.relative:
            if written.base or written.index:
                raise InputError("an address that counts from rip takes no register")
            if not value.symbol:
                raise InputError("a distance from rip needs the code's bytes; name a symbol")
            displacement = replace(value, full=True).symbol_term(64, 64)
        else:
            displacement = self._immediate(kind.displacement, value)
        parts = written.base, written.index, written.scale, kind.segment
        return Address(kind.width, displacement, *parts)

    def _immediate(self, kind: ImmediateKind, value: Value) -> Term:
        if not -1 << kind.width - 1 <= value.number < 1 << kind.width:
            raise InputError(f"{value.number:#x} does not fit in {kind.width} bits")
        number = const(value.number, kind.width)
        if not kind.signed:  # the processor ignores a count's upper bits
            number &= (1 << kind.bits) - 1
        if not kind.fits(number.value):
            raise InputError(f"{value.number:#x} does not fit in {kind.bits} bits with a sign")
        if not value.symbol:
            return number
        if kind.bits < (64 if value.full else 32):
            raise InputError(f"the address {value.symbol} does not fit in {kind.bits} bits")
        return value.symbol_term(kind.width, self.registers.word)


def _shape(statement: Statement) -> tuple[object, ...]:
    return statement.mnemonic, *(_KIND_OF[type(each)] for each in statement.operands)


def _shape_of_form(form: Form) -> tuple[object, ...]:
    return form.mnemonic, *map(type, form.kinds)


def _admits(kind: Kind, written: Written) -> bool:
    if isinstance(kind, RegisterKind):
        return written in kind.choices
    if isinstance(kind, MemoryKind) and isinstance(written, Memory):
        parts = written.base in kind.bases and written.index in kind.indexes
        return parts and written.scale in kind.scales and written.width in (0, kind.width)
    return True


def statement_of(instruction: Instruction) -> Statement:
    operands = tuple(map(_written, instruction.operands))
    match operands:
        case (*others, Value(number, "")) if number < 0 and instruction.form.vector:
            operands = *others, Value(number & 0xFF)  # a count or a pattern of bits
        case (Location(), Value(full=True)) if instruction.form.mnemonic == "mov":
            return Statement("movabs", operands)
        case (Location(), Value(number=number)) if not -1 << 31 <= number < 1 << 31:
            if instruction.form.mnemonic == "mov":
                return Statement("movabs", operands)
    return Statement(instruction.form.mnemonic, operands)


def _written(operand: Operand) -> Written:
    if isinstance(operand, Location):
        return operand
    if isinstance(operand, Term):
        return Value.of_term(operand)
    value = Value.of_term(operand.displacement)
    scale = operand.scale if operand.index else 1
    return Memory(operand.width, value, operand.base, operand.index, scale, relative=value.full)
