"""What each form computes and where its operands go, found by running its meaning.

That takes seconds for all forms, so the summaries are kept on disk. They depend on no spec, and
every program is checked without them.
"""

from __future__ import annotations

import inspect
import pickle
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...caches import keep, recall
from ...machine import Address, Cpu, Form, ImmediateKind, Instruction, Isa, Location, RegisterKind
from ...machine.effects import Effects, Medium, Port, effects
from ...machine.location import RegisterClass
from ...term import (
    FALSE,
    Term,
    broadcast,
    concat,
    const,
    extract,
    from_lanes,
    leaves,
    resize,
    substitute,
    subterms,
    var,
    zext,
)
from ...term.functions import UnknownFunction
from ...term.kernel_files import beside_kernels
from ...term.operators import UNDEFINED
from .rows import Array, numbers_of
from .states import probes

_Fact = TypeVar("_Fact")

CONTROL_BITS = 8  # an immediate of this width chooses among operations, and is no value
_PROBES = 12
_MOST_SCALAR_TERMS = 12
_WIDEST = 64  # bytes
_FACT_FINDERS = ("encodings", "operations", "moves", "states", "rows")  # modules


class File(IntEnum):
    """Where a value is held. The status flags are one value, with a byte for each."""

    VECTOR = 1
    GENERAL = 2
    FLAGS = 3
    MEMORY = 4


class OperandSlot(NamedTuple):
    """An input or the result: its place among the operands, if it has one, and its bytes."""

    position: int | None
    file: File | None  # None for an immediate
    size: int


class Summary(NamedTuple):
    inputs: tuple[OperandSlot, ...]
    output: OperandSlot
    control: int | None  # the position of the immediate that chooses the operation
    sets_flags: bool
    aligned: bool
    copies: bool  # the result is its one input, extended by zeros
    clears: bool | None  # the rest of a vector register that it writes
    unknowns: frozenset[str]  # the unknown functions that it applies
    fingerprint: int  # equal for forms that compute the same


class KnownForm(NamedTuple):
    form: Form
    summary: Summary


class FormResult(NamedTuple):
    """A form's result as a term over a variable for each input."""

    term: Term
    inputs: list[Term]
    slots: list[OperandSlot]
    output: OperandSlot


def formula(isa: Isa, form: Form, control: int | None = None) -> FormResult | None:
    """Return None unless the form has one result, which depends on its operands alone."""
    does = effects(isa, form, control)
    ports = [*does.inputs.values(), *(port for port, _ in does.outputs)]
    is_odd = does.faults is not FALSE or does.undefined is not FALSE or does.bumps or does.updates
    if is_odd or form.synchronizes or len(does.outputs) > 1 or not all(p.operands for p in ports):
        return None
    names = {port: name for name, port in does.inputs.items()}  # an immediate may have two
    values = [(name, port) for port, name in names.items() if not _is_control(does, port)]
    values.sort(key=lambda pair: pair[1].operands)
    inputs, slots = [name for name, _ in values], [_slot(port) for _, port in values]
    if does.outputs:
        port, term = does.outputs[0]
        output = _slot(port)
        if port.choices and _is_merged(port.choices[0]):
            if inputs or port.choices[0].low:
                return None
            inputs, output = [var("%old", isa.word)], output._replace(size=isa.word // 8)
            slots = [output]
            term = concat(extract(inputs[0], port.width, isa.word - port.width), term)
    elif set(does.flags) == set(isa.status_flags):
        term = packed_flags([does.flags[flag] for flag in isa.status_flags])
        term = substitute([term], {x: const(0, 1) for x in leaves([term]) if x.op is UNDEFINED})[0]
        output = OperandSlot(None, File.FLAGS, term.width // 8)
    else:
        return None
    if does.tested:
        flags = var("%flags", 8 * len(isa.status_flags))
        bits = {at.initial: extract(flags, 8 * n, 1) for n, at in enumerate(isa.status_flags)}
        [term] = substitute([term], bits)
        inputs, slots = [*inputs, flags], [*slots, OperandSlot(None, File.FLAGS, flags.width // 8)]
    [term] = substitute([term], {name: names[port] for name, port in does.inputs.items()})
    if not set(leaves([term])) <= {*inputs, *does.inputs} or not inputs:
        return None
    return FormResult(term, inputs, slots, output)


def packed_flags(flags: Sequence[Term]) -> Term:
    return from_lanes([zext(each, 8) for each in flags])


def file_of(register: Location) -> File:
    return File.VECTOR if register.whole.register_class is RegisterClass.VECTOR else File.GENERAL


def on_probes(found: FormResult, rows: Iterable[Array], controls: Array) -> Array:
    """Evaluate a formula on the low bytes of some rows. The result has a number for each."""
    given: dict[Term, Array] = {
        name: np.array([n & name.ones for n in numbers_of(each)], _number_type(name))
        for name, each in zip(found.inputs, rows, strict=False)
    }
    given |= {name: controls for name in leaves([found.term]) if name not in given}
    return broadcast([found.term], given)[0]


def _number_type(term: Term) -> type:
    return np.uint64 if term.width <= 64 else object


def _summary(isa: Isa, form: Form) -> Summary | None:
    found = None if form.transfers or not form.kinds else formula(isa, form)
    if not found or not _is_wanted(isa, form, found):
        return None
    does, terms = effects(isa, form), subterms([found.term])
    control = next((p.operands[0] for p in does.inputs.values() if _is_control(does, p)), None)
    controls = np.array([1, 3, 0x1B, 0x10, 0xB1, 2, 0x4E, 5, 0xE7, 0x11, 0x6C, 0], np.uint64)
    values = on_probes(found, _probes(), controls).tolist()
    return Summary(
        tuple(found.slots),
        found.output,
        control,
        bool(does.flags),
        does.aligned,
        found.term is resize(found.inputs[0], max(found.term.width, found.inputs[0].width)),
        _clears(isa, form) if found.output.file is File.VECTOR else None,
        frozenset(each.op.name for each in terms if isinstance(each.op, UnknownFunction)),
        zlib.crc32(repr([int(each) for each in values]).encode()),
    )


@cache
def _probes() -> list[Array]:
    return list(probes(_PROBES, _WIDEST))


def _is_wanted(isa: Isa, form: Form, found: FormResult) -> bool:
    """Of the scalar forms, only plain moves, arithmetic and tests go with vector code."""
    files = [slot.file for slot in found.slots]
    if found.output.file is File.MEMORY and (len(files) > 1 or files[0] is File.MEMORY):
        return False
    if File.VECTOR in (*files, found.output.file):
        return True
    choices = (kind.choices for kind in form.kinds if isinstance(kind, RegisterKind))
    if len(files) > 2 or any(each[0].low or len(each) == 1 for each in choices):
        return False
    if File.FLAGS in files:
        return found.output.file is File.GENERAL and not effects(isa, form).flags
    is_small = len(subterms([found.term])) <= _MOST_SCALAR_TERMS
    return is_small or len(files) == 1 or found.output.file is File.FLAGS


def _is_control(does: Effects, port: Port) -> bool:
    widest = max(kind.width for kind in does.form.kinds)
    return port.medium is Medium.IMMEDIATE and port.width == CONTROL_BITS < widest


def _is_merged(register: Location) -> bool:
    is_part = register is not register.whole and not register.clears_parent
    return is_part and file_of(register) is File.GENERAL


def _slot(port: Port) -> OperandSlot:
    file = File.MEMORY if port.medium is Medium.MEMORY else None
    return OperandSlot(
        port.operands[0], file_of(port.choices[0]) if port.choices else file, port.width // 8
    )


def _clears(isa: Isa, form: Form) -> bool:
    operands = tuple(
        kind.choices[0]
        if isinstance(kind, RegisterKind)
        else const(0, kind.width)
        if isinstance(kind, ImmediateKind)
        else Address(kind.width, const(0, isa.word))
        for kind in form.kinds
    )
    cpu = Cpu(isa).run([Instruction(form, operands)])
    [whole] = (term for at, term in cpu.written.items() if file_of(at) is File.VECTOR)
    return extract(whole, whole.width - 1, 1).is_const


class FactCache:
    """Facts about a target's forms, each worked out once for each version of its source."""

    def __init__(self, isa: Isa) -> None:
        self.isa, self._path = isa, beside_kernels(f"{isa.name}.vectors")
        self._facts: dict[Hashable, Any] = {}
        self._version = _version(isa)
        if self._path and (data := recall(self._path)) and data.startswith(self._version):
            self._facts = pickle.loads(data.removeprefix(self._version))
        self._saved = len(self._facts)

    def get(self, form: Form, topic: Hashable, work_out: Callable[[], _Fact]) -> _Fact:
        if (key := (_name(form), topic)) not in self._facts:
            self._facts[key] = work_out()
        return self._facts[key]  # type: ignore[no-any-return]

    def summary(self, form: Form) -> Summary | None:
        return self.get(form, "summary", lambda: _summary(self.isa, form))

    def save(self) -> None:
        """Write the cache if it has grown. Of several processes, the last to write wins."""
        if self._path and len(self._facts) > self._saved:
            self._saved = len(self._facts)
            keep(self._path, self._version + pickle.dumps(self._facts))


fact_cache = cache(FactCache)


@cache
def _name(form: Form) -> str:
    choices = (kind.choices for kind in form.kinds if isinstance(kind, RegisterKind))
    bits = [kind.bits for kind in form.kinds if isinstance(kind, ImmediateKind)]
    return f"{form!r} {[(each[0].name, len(each)) for each in choices]} {bits}"


def _version(isa: Isa) -> bytes:
    sources = sorted(Path(inspect.getfile(type(isa.codec))).parent.rglob("*.py"))
    sources += (Path(__file__).with_stem(name) for name in _FACT_FINDERS)
    return b"%08x" % zlib.crc32(b"".join(path.read_bytes() for path in sources))
