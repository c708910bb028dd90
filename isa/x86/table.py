"""From the operand shapes that meanings declare to the forms of one word size.

A shape names a kind for each operand: `r`, `m`, `rm` (a form for each) or `imm` at the
operation's width, or at the width that follows the letters; `cl`; `address` for memory that is
not accessed; `full` for an immediate that has all its bits; `count` and `bit` for small ones.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import TypeVar

from mcsynth.machine import Form, ImmediateKind, Kind, MemoryKind, RegisterKind

from .registers import Registers, needs_rex

Meaning = TypeVar("Meaning", bound=Callable[..., None])

ANY_WIDTH, NO_BYTES, WORDS = (32, 64, 8, 16), (32, 64, 16), (32, 64)
STACK_WIDTH = 0  # stands for the word size

_ADDED_FEATURES = ("adx", "sse4.2")
_COMMONEST = "mov lea push add xor sub pop and or cmp test movzx movsx movsxd shl shr sar inc dec"


@dataclass(frozen=True, slots=True)
class _Row:
    mnemonic: str
    shape: str
    widths: Sequence[int]
    meaning: Callable[..., None]
    feature: str | None


_rows: list[_Row] = []


def instruction(
    *shapes: str, widths: Sequence[int] = ANY_WIDTH, name: str = "", feature: str | None = None
) -> Callable[[Meaning], Meaning]:
    """Declare the forms of a meaning. The mnemonic is the function's name unless given."""

    def declare(meaning: Meaning) -> Meaning:
        mnemonic = name or meaning.__name__.rstrip("_")
        _rows.extend(_Row(mnemonic, shape, widths, meaning, feature) for shape in shapes or [""])
        return meaning

    return declare


def build_forms(registers: Registers) -> tuple[Form, ...]:
    """Every form, such that any choice of its operands can be encoded."""
    word = registers.word
    kinds_of = cache(lambda token, width: _kinds(registers, token, width))
    forms = []
    for row in _rows:
        widths = [width or word for width in row.widths if width <= word]
        for width in widths if row.shape else widths[:1]:
            tokens = row.shape.replace(",", "").split()
            for kinds in product(*(kinds_of(token, width) for token in tokens)):
                locks = row.mnemonic == "xchg" and isinstance(kinds[0], MemoryKind)
                forms.append(Form(row.mnemonic, kinds, row.meaning, row.feature, locks))
    rank = {mnemonic: place for place, mnemonic in enumerate(_COMMONEST.split())}
    forms.sort(key=lambda form: (_is_narrow(form), rank.get(form.mnemonic, len(rank))))
    forms += _high_byte_forms(registers, tuple(forms)) if word == 64 else ()
    # Stored rules name a form by its index, so those of later releases come last.
    return tuple(sorted(forms, key=lambda form: form.feature in _ADDED_FEATURES))


def _is_narrow(form: Form) -> bool:
    return bool(form.kinds) and form.kinds[0].width < 32


def _kinds(registers: Registers, token: str, width: int) -> list[Kind]:
    letters = token.rstrip("0123456789")
    width = int(token[len(letters) :] or width)
    match letters:
        case "rm":
            return _kinds(registers, "r", width) + _kinds(registers, "m", width)
        case "r":
            high = registers.high_bytes if (width, registers.word) == (8, 32) else ()
            return [RegisterKind(registers.of_width[width] + high)]
        case "m" | "address":
            return [memory_kind(registers, width if letters == "m" else 0)]
        case "cl":
            return [RegisterKind((registers.by_name["CL"],))]
        case "imm" | "full":
            return [ImmediateKind(width, min(width, 32) if letters == "imm" else width)]
    assert letters in ("count", "bit")
    limit = max(width, 32) if letters == "count" else width
    return [ImmediateKind(8, limit.bit_length() - 1, signed=False)]


def memory_kind(registers: Registers, width: int) -> MemoryKind:
    bases = (*registers.of_width[registers.word], None)
    indexes = (None, *(base for base in bases[:-1] if base is not registers.stack_pointer))
    return MemoryKind(width, bases, indexes, (1, 2, 4, 8), ImmediateKind(registers.word, 32))


def _high_byte_forms(registers: Registers, forms: Sequence[Form]) -> Iterator[Form]:
    """In 64-bit mode AH and its like go only with operands that need no REX prefix."""

    @cache
    def without_rex(kind: Kind, alone: bool) -> Kind:
        if isinstance(kind, MemoryKind):
            bases, indexes = (
                tuple(part for part in parts if not (part and needs_rex(part)))
                for parts in (kind.bases, kind.indexes)
            )
            return replace(kind, bases=bases, indexes=indexes)
        if not isinstance(kind, RegisterKind) or len(kind.choices) == 1:
            return kind
        legacy = tuple(choice for choice in kind.choices if not needs_rex(choice))
        if kind.width > 8:
            return RegisterKind(legacy)
        return RegisterKind(registers.high_bytes + (() if alone else legacy))

    for form in forms:
        free = [k for k in form.kinds if isinstance(k, RegisterKind) and len(k.choices) > 1]
        count = [kind.width for kind in free].count(8)
        if count and form.kinds[0].width < 64:
            yield replace(form, kinds=tuple(without_rex(kind, count == 1) for kind in form.kinds))
