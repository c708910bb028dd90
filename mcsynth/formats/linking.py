"""Linking an object file by itself, so that it can be analysed like any other program."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import InputError
from ..machine import Isa
from ..machine.flow import RelocationKind
from .sections import Field, Section

# Far from one another, and from the constants that are common in code.
_SECTIONS, _OUTSIDE, _TABLE, _UNKNOWN = 0x1357_0000, 0x5B3D_0000, 0x6A95_0000, 0x7A5B_3C1D
TABLE_SYMBOL = "_GLOBAL_OFFSET_TABLE_"
_GAP, _PAGE, _MOST_OF_SECTION = 0x100, 0x1000, 1 << 26
_LONGEST_IMMEDIATE = 4  # bytes, beside a displacement


class Symbol(NamedTuple):
    name: str  # empty if it stands for its section
    address: int
    size: int = 0
    section: int | None = None
    is_function: bool = False
    is_local: bool = True
    is_import: bool = False
    is_replaceable: bool = False  # weak or chosen at load time, so another definition may count
    is_weak: bool = False
    is_stub: bool = False  # a pointer that only the unwinder reads
    visibility: str = "default"
    is_preemptible: bool = False  # in a library, the loader may bind its name to another file's


class RelocationEntry(NamedTuple):
    """A relocation. Without an `addend`, that is what the field holds."""

    section: int
    offset: int
    kind: int
    symbol: Symbol
    addend: int | None


@dataclass(frozen=True)
class Linked:
    sections: dict[int, Section]
    pointers: frozenset[int]
    imports: dict[int, str]
    table: int | None
    references: dict[int, RelocationEntry] = field(default_factory=dict)  # by their addresses
    addends: dict[int, int] = field(default_factory=dict)  # as in `Binary`


def lay_out(sections: Mapping[int, Section], sizes: Mapping[int, int]) -> dict[int, Section]:
    """Give each section an address. Tables for debuggers count from 0, and stay there."""
    placed, address = dict(sections), _SECTIONS
    for index, section in sections.items():
        if not section.name.startswith(".debug"):
            placed[index] = replace(section, address=address)
            room = max(len(section.data), min(sizes[index], _MOST_OF_SECTION))
            address += (room // _GAP + 2) * _GAP
    if address > _OUTSIDE:
        raise InputError("its sections are too large for an object file")
    return placed


def link(
    isa: Isa,
    sections: dict[int, Section],
    symbols: list[Symbol],
    references: Iterable[RelocationEntry],
) -> Linked:
    kinds = isa.flow().relocations if isa.flow else {}
    contents = {index: bytearray(section.data) for index, section in sections.items()}
    fields: dict[int, dict[int, Field]] = {index: {} for index in sections}
    outside: dict[tuple[str, bool], int] = {(TABLE_SYMBOL, False): _TABLE}
    imports: dict[int, str] = {}
    names, pointers = _Names(sections, symbols), set()
    placed: dict[int, RelocationEntry] = {}
    # A field within an instruction does not reach far, so other files then lie just below this one.
    is_near = any(kind.bits for kind in kinds.values())
    first, gap = (_SECTIONS, -_GAP) if is_near else (_OUTSIDE, _GAP)
    for reference in references:
        index, offset, number, symbol, addend = reference
        kind, content = kinds.get(number), contents[index]
        if not 0 <= offset <= len(content) - (kind.size if kind else 1):
            raise InputError(f"it is damaged: a relocation lies outside {sections[index].name}")
        place = sections[index].address + offset
        placed[place] = reference
        if kind is None:
            fields[index][place] = Field(1)
            continue
        span = slice(offset, offset + kind.size)
        if addend is None:
            addend = int.from_bytes(content[span], isa.byte_order, signed=True)
            placed[place] = reference._replace(addend=addend)
        target = symbol.address
        if symbol.section is None or kind.slot:
            target = outside.setdefault((symbol.name, kind.slot), first + len(outside) * gap)
            imports |= {target: symbol.name} if symbol.is_import else {}
        value = _filled(kind, int.from_bytes(content[span], isa.byte_order), target + addend, place)
        content[span] = value.to_bytes(kind.size, isa.byte_order)
        fields[index][place] = names.field(kind, symbol, addend)
        if kind.slot and symbol.section is not None:
            pointers.add(symbol.address)
    linked = {
        index: replace(section, data=bytes(contents[index]), relocated=fields[index])
        for index, section in sections.items()
    }
    return Linked(linked, frozenset(pointers), imports, _TABLE, placed)


def _filled(kind: RelocationKind, held: int, target: int, place: int) -> int:
    """Return what the bytes of a field become."""
    bases = {"zero": 0, "place": place, "table": _TABLE, "page": place - place % _PAGE}
    value = target - bases[kind.base]
    if not kind.bits:
        return _UNKNOWN if kind.opens_sequence else value % (1 << 8 * kind.size)
    if kind.base == "place" and not kind.bits.fits(value):
        raise InputError("it is too large: an instruction does not reach its symbol")
    return kind.bits.filled(held, value)


class _Names:
    """Assemblers refer to local symbols by way of their sections; this finds a name again."""

    def __init__(self, sections: Mapping[int, Section], symbols: list[Symbol]) -> None:
        self._sections = sections
        self._of_code = {each.section for each in symbols if each.is_function}
        self._local = sorted(
            (each.section, each.address, each.name)
            for each in symbols
            if each.name and each.is_local and each.section is not None
        )
        places = {(each.name, each.section, each.address) for each in symbols}
        places |= {(each.name, index, each.address) for index, each in sections.items()}
        self._definitions = Counter(name for name, *_ in places)

    def field(self, kind: RelocationKind, symbol: Symbol, addend: int) -> Field:
        relative = kind.base == "place"
        if kind.suffix is None or symbol.name == TABLE_SYMBOL:
            return Field(kind.size, opens=kind.opens_sequence, target=symbol.name)
        name, neighbours = symbol.name, list[tuple[str, int]]()
        if not name and symbol.section is not None:
            from_end = relative and not kind.bits  # of an instruction that may go on past the field
            meant = symbol.address + addend + kind.size * from_end
            for further in range(1 + _LONGEST_IMMEDIATE * from_end):
                name, address = self._near(symbol.section, meant + further)
                if address > meant and self._definitions[name] == 1:
                    neighbours.append((name, addend + symbol.address - address))
            name, address = self._near(symbol.section, meant)
            addend += symbol.address - address
        if self._definitions[name] > 1:  # as after `ld -r`, or for sections that share a name
            name = ""
        mask = kind.bits.mask if kind.bits else 0
        later = tuple((each + kind.suffix, distance) for each, distance in neighbours)
        name = name and name + kind.suffix
        return Field(kind.size, name, addend, relative, mask=mask, neighbours=later)

    def _near(self, section: int, address: int) -> tuple[str, int]:
        """Return the symbol before an address. In code it must be exact, as distances change."""
        place = bisect_right(self._local, (section, address), key=lambda each: each[:2])
        home, found, name = self._local[place - 1] if place else (None, 0, "")
        is_code = section in self._of_code or self._sections[section].name.startswith(".text")
        if home == section and (found == address or not is_code):
            return name, found
        return "" if is_code else self._sections[section].name, self._sections[section].address
