"""Between the modelled instructions and their words and text, by looking up the table."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from mcsynth.errors import InputError, suggestion
from mcsynth.formats.assembly.expression import read_sum
from mcsynth.machine import ORIGIN, Code, Form, Instruction
from mcsynth.term import Term, symbol

from . import aliases, arithmetic, bits, selects, transfers  # noqa: F401 (they fill the table)
from .conditions import SYNONYMS
from .encoding import Encoding
from .fields import FieldValue, NumberField
from .table import FAMILIES, Family, FamilyForm

_TOP_BITS = 22  # the rows are indexed by the bits from here up
_RAW_FIELDS = {"ubfm": ("ubfx", "ubfiz"), "sbfm": ("sbfx", "sbfiz"), "bfm": ("bfxil", "bfi")}
_COMMONEST = ("mov", "ldr", "str", "add", "sub", "ldp", "stp", "and", "orr", "eor", "lsl", "lsr")


def forms() -> tuple[Form, ...]:
    """Return the forms that searches try: the common ones first, then those with one name."""
    listed = [family.form(*zeros) for family in FAMILIES for zeros in family.listed]
    return tuple(sorted(listed, key=lambda x: (x.mnemonic not in _COMMONEST, "." in x.family.name)))


@cache
def _rows_at(top: int) -> list[tuple[Family, Encoding]]:
    rows = ((family, row) for family in FAMILIES for row in family.rows)
    return [
        (family, row)
        for family, row in rows
        if row.opcode is not None and row.opcode >> _TOP_BITS == top & row.mask >> _TOP_BITS
    ]


@cache
def _rows_named() -> dict[str, list[tuple[Family, Encoding]]]:
    named: dict[str, list[tuple[Family, Encoding]]] = {}
    for family in FAMILIES:
        for row in family.rows:
            named.setdefault(row.mnemonic, []).append((family, row))
    return named


def is_mnemonic(word: str) -> bool:
    return word in _rows_named() or word in aliases.MNEMONICS or word in _RAW_FIELDS


def decode(word: int, address: int = 0, linked: Term | None = None) -> Instruction | None:
    """Return the instruction if it is modelled. `linked` is the value of its relocation."""
    for family, row in _rows_at(word >> _TOP_BITS):
        if (
            word & row.mask == row.opcode
            and (values := row.decode(word, address, linked)) is not None
        ):
            return family.instruction(values)
    return None


def encode(instruction: Instruction, address: int = 0) -> Code:
    form, operands = instruction.form, instruction.operands
    assert isinstance(form, FamilyForm)
    if form.accepts(operands):
        values = form.family.values(instruction)
        if form.jumps and isinstance(count := values[-1], Term) and count.is_const:
            values[-1] = symbol(ORIGIN, 64) + (address + 4 * (count.signed + 1))
        if not form.family.instruction(values):
            raise InputError(f"{write(instruction)} is unpredictable: it uses a register twice")
        for row in form.family.rows:
            if code := row.encode(values, address):
                return code
    raise InputError(f"{write(instruction)} cannot be encoded")


@lru_cache(1 << 14)
def write(instruction: Instruction) -> str:
    form = instruction.form
    assert isinstance(form, FamilyForm)
    rows, values = form.family.rows, form.family.values(instruction)
    row = next((x for x in rows if x.opcode is None or x.encode(values, 0)), rows[0])
    # A field or a shift may be one that has a plainer name, such as `sxth` or `lsr`.
    is_plain = row.opcode is None or form.family.memory or form.transfers
    if not is_plain and (code := row.encode(values, 0)) and not code.relocations:
        decoded = decode(int.from_bytes(code.data, "little"))
        if decoded and decoded.form is not form:
            return write(decoded)
    mnemonic, *operands = aliases.abbreviated([row.mnemonic, *row.write(values).split(", ")])
    return f"{mnemonic} {', '.join(operands)}".strip()


def read(mnemonic: str, operands: Sequence[str], place: Term | None = None) -> Instruction:
    """Read an instruction. `place` stands for the operand that names an address, if it is given."""
    if not is_mnemonic(mnemonic):
        hint = suggestion(mnemonic, [*_rows_named(), *aliases.MNEMONICS])
        raise InputError(f"{mnemonic} is not a modelled instruction{hint}")
    texts = [re.sub(r"(?<=[\[#\]]) | (?=[\]!])", "", " ".join(x.split())) for x in operands]
    if mnemonic.startswith("c") and texts:
        texts[-1] = SYNONYMS.get(texts[-1].lower(), texts[-1].lower())
    name, *texts = aliases.expanded(_without_raw_field([mnemonic, *texts]))
    cause = f"no modelled form of {mnemonic} takes these operands"
    for family, row in _rows_named().get(name, ()):
        if (values := _values(row, ",".join(texts), place)) is None:
            continue
        if not (found := family.instruction(values)):
            cause = "its registers may not go together"
        elif not found.form.accepts(found.operands):
            cause = "a constant is not one that the instruction can hold"
        else:
            return found
    raise InputError(cause)


def _values(row: Encoding, operands: str, place: Term | None) -> list[FieldValue] | None:
    if (texts := row.texts(operands)) is None:
        return None
    values = []
    for field, text in zip(row.fields, texts, strict=True):
        is_given = place and isinstance(field, NumberField) and field.is_relative
        if not (value := place if is_given else field.read(text)):
            return None
        values.append(value)
    return values


def _without_raw_field(statement: list[str]) -> list[str]:
    """Say `ubfm` and its kin by the alias that extracts a field or by the one that inserts it."""
    if statement[0] not in _RAW_FIELDS or len(statement) != 5:
        return statement
    totals = [read_sum(each.removeprefix("#")) for each in statement[3:]]
    rotation, highest = (-1 if total.names else total.number for total in totals)
    width = 32 if statement[1].lower().startswith("w") else 64
    inserts = highest < rotation
    low, length = (width - rotation, highest + 1) if inserts else (rotation, highest + 1 - rotation)
    is_valid = max(rotation, highest) < width
    return [_RAW_FIELDS[statement[0]][inserts], *statement[1:3], str(low), str(length * is_valid)]
