"""Control flow and shapes of all the instructions of a file, and the addresses that they build."""

import struct
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise

from mcsynth.errors import InputError
from mcsynth.machine import Control
from mcsynth.machine.flow import BuiltAddresses, FlagUse, Flow, IndexEntry, Role, Shape

from . import opaque, words
from .frames import frame_code, widened_access
from .registers import NUMBERED, SCALARS, X
from .relocations import ADR, ADRP, CLOSE, FAR, KINDS, NEAR

_ROLES = {
    Control.BRANCH: Role.BRANCH,
    Control.JUMP: Role.JUMP,
    Control.INDIRECT_JUMP: Role.INDIRECT_JUMP,
    Control.RETURN: Role.RETURN,
    Control.TRAP: Role.TRAP,
}
# Each class of words is a mask, and what the words have under it.
Class = tuple[int, int]
_ADRP, ADR_WORDS = (0x9F000000, 0x90000000), (0x9F000000, 0x10000000)
_LITERAL, _CONDITIONAL = (0x3B000000, 0x18000000), (0xFF000000, 0x54000000)
ADD_IMMEDIATE, _ZEROING = (0xFFC00000, 0x91000000), (0xFFFFFFE0, 0xD2800000)
_ACCESS, _SCALED_ACCESS = (0x0A000000, 0x08000000), (0x3B000000, 0x39000000)
_LOAD_WORD, _STORE_WORD = (0xFFC00000, 0xF9400000), (0xFEC00000, 0xF8000000)
LOAD_EXCLUSIVE, _STORE_EXCLUSIVE = (0x3FC00000, 0x08400000), (0x3FC00000, 0x08000000)
_MULTIPLY_ADD, _COMPARISON = (0xFF000000, 0x9B000000), (0xFF000000, 0xEB000000)
_XOR, _SUBTRACT = (0x7F20FC00, 0x4A000000), (0x7F20FC00, 0x4B000000)
_STACK_BY_PAGES = 0xFFC003FF, 0xD14003FF  # sub sp, sp, #n, lsl #12
# Loads from a constant place on the stack, as in an epilogue. Like a pop, they never throw.
_RESTORES = (0x3A4003E0, 0x284003E0), (0x3B4003E0, 0x394003E0), (0x3B6003E0, 0x384003E0)
_DISTANCES = {
    (0x7C000000, 0x14000000): FAR,
    _CONDITIONAL: NEAR,
    (0x7E000000, 0x34000000): NEAR,
    (0x7E000000, 0x36000000): CLOSE,
    _LITERAL: NEAR,
    ADR_WORDS: ADR,
}
_OFFSET_BITS, _PAGE = 0xFFF << 10, 0x1000
_LONGEST_EXCLUSIVE = 32  # instructions; the manual promises no progress in a longer loop

_shared = cache(Shape)
_FIXED = Shape(Role.BARRIER, flags=FlagUse.READS)


def flow() -> Flow:
    return Flow(
        steps=_steps,
        thunk_register=lambda _: None,
        frame_pointer=X[29],
        numbered=NUMBERED[64],
        relocations=KINDS,
        counts_from_table=False,
        jump_sizes=((4, 1 << 31),),
        built_addresses=_built_addresses,
        trips_erratum=trips_erratum,
        vector_columns=dict(enumerate(SCALARS["d"], 64)),
        frame_code=frame_code,
        widened_access=widened_access,
    )


def words_in(data: bytes) -> Sequence[int]:
    return struct.unpack_from(f"<{len(data) // 4}I", data)


def is_in(word: int, *classes: Class) -> bool:
    return any(word & mask == bits for mask, bits in classes)


def _steps(data: bytes, address: int | None = None) -> Iterator[IndexEntry]:
    code = words_in(data)
    fixed = set(_in_sequences(code, address))
    for index, entry in enumerate(map(_entry, code)):
        is_fixed = index in fixed and entry.shape.role in (Role.PLAIN, Role.BARRIER)
        yield entry._replace(shape=_FIXED) if is_fixed else entry
    yield from [IndexEntry(1, _shared(Role.INVALID))] * (len(data) % 4)


def _in_sequences(code: Sequence[int], address: int | None) -> Iterator[int]:
    """Yield the instructions that must stay because of their neighbours."""
    for index in (index for index, word in enumerate(code) if _may_be_in_sequence(word)):
        word, later = code[index], code[index : index + _LONGEST_EXCLUSIVE]
        if is_in(word, LOAD_EXCLUSIVE):  # any other access may make the store fail for ever
            stores = (n for n, each in enumerate(later) if is_in(each, _STORE_EXCLUSIVE))
            yield from range(index, index + next(stores, len(later)))
        elif is_in(word, _STACK_BY_PAGES):  # a probe may follow
            yield from (index, index + 1)
        elif is_in(word, _ADRP) and address is not None:  # erratum 843419 needs it at a page's end
            yield from (
                range(index + 1, index + 4) if -(address + 4 * index) % _PAGE in (4, 8) else ()
            )
        elif index >= 2 and wipes_secret(*code[index - 2 : index + 1]):
            yield from range(index - 2, index + 1)


@lru_cache(1 << 16)
def _may_be_in_sequence(word: int) -> bool:
    return is_in(word, LOAD_EXCLUSIVE, _STACK_BY_PAGES, _ADRP, _ZEROING)


def wipes_secret(load: int, use: int, wipe: int) -> bool:
    """Whether these are the stack protector's last steps with its secret in a register."""
    used = use if is_in(use, _STORE_WORD) else use >> 16 if is_in(use, _COMPARISON) else ~wipe
    return is_in(wipe, _ZEROING) and is_in(load, _LOAD_WORD) and load % 32 == used % 32 == wipe % 32


@lru_cache(1 << 17)
def _entry(word: int) -> IndexEntry:
    """The bits that liveness does not depend on are left out of the word that makes the shape."""
    if field := next((field for each, field in _DISTANCES.items() if is_in(word, each)), None):
        return IndexEntry(4, _shape(word & ~field.mask), field.read(word) - 4)
    if is_in(word, _ADRP):
        word &= ~ADRP.mask
    elif is_in(word, _SCALED_ACCESS):
        word &= ~_OFFSET_BITS
    elif is_in(word, ADD_IMMEDIATE):
        word |= _OFFSET_BITS
    return IndexEntry(4, _shape(word))


@cache
def _shape(word: int) -> Shape:
    accesses = is_in(word, _ACCESS) and not is_in(word, *_RESTORES)
    if not (instruction := words.decode(word)):
        return _unmodelled(word, accesses)
    form = instruction.form
    if form.control is Control.CALL:
        return _shared(Role.CALL if form.jumps else Role.INDIRECT_CALL)
    if form.control is not Control.NEXT:
        return Shape(_ROLES[form.control], instruction if form.control is Control.BRANCH else None)
    if is_in(word, _ADRP, ADR_WORDS, _LITERAL):
        return Shape(Role.BARRIER, instruction, accesses, starts_pair=is_in(word, _ADRP))
    cancels = is_in(word, _XOR, _SUBTRACT) and (word >> 5) % 32 == (word >> 16) % 32
    if cancels or (form.mnemonic.startswith("ld") and word % 32 == 31):
        return _FIXED  # a false dependence orders two loads, and a probe is there for its fault
    return Shape(Role.PADDING if form.mnemonic == "nop" else Role.PLAIN, instruction, accesses)


def _unmodelled(word: int, accesses: bool) -> Shape:
    mnemonic = "".join(opaque.disassembled(word).split()[:1])
    if not mnemonic or is_in(word, _CONDITIONAL):
        return _shared(Role.INVALID)
    if mnemonic.startswith(("blr", "reta")):
        return _shared(Role.RETURN if mnemonic[0] == "r" else Role.INDIRECT_CALL)
    try:
        instruction = opaque.decode(word)
    except InputError:
        return _FIXED
    form = instruction.form
    if form.control is not Control.NEXT:
        return _shared(_ROLES[form.control])
    return _FIXED if form.synchronizes else Shape(Role.BARRIER, instruction, accesses)


def _built_addresses(data: bytes, address: int) -> BuiltAddresses:
    """A page may be copied, spilled or made on another path, so any offset may belong to it."""
    held: dict[int, int] = {}
    likely, pages, offsets = list[int](), set[int](), set[int]()
    for index, word in enumerate(words_in(data)):
        if word & _ADRP[0] == _ADRP[1]:
            held[word % 32] = (address + 4 * index & -_PAGE) + ADRP.read(word)
            pages.add(held[word % 32])
        elif word & ADD_IMMEDIATE[0] == ADD_IMMEDIATE[1] and (source := (word >> 5) % 32) != 31:
            offsets.add(offset := (word & _OFFSET_BITS) >> 10)
            likely += [held[source] + offset] if source in held else []
            held.pop(word % 32, None)
    return BuiltAddresses(likely, (page + offset for page in pages for offset in offsets))


def trips_erratum(data: bytes, following: bytes) -> bool:
    """In erratum 835769, a 64-bit multiply-add goes wrong right after an access."""
    code = [_ACCESS[1], *words_in(data), *words_in(following[:4])]  # any access may come before
    return any(
        is_in(first, _ACCESS) and is_in(second, _MULTIPLY_ADD) and (second >> 10) % 32 != 31
        for first, second in pairwise(code)
    )
