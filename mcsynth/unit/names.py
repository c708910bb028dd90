"""The name that each reference of an object file gets in the IR.

A reference is a base symbol plus a number. Read-only data that other files cannot name is
called after its content, so that code from two files can be compared.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from ..formats.image import Binary
from ..formats.linking import RelocationEntry, Symbol
from ..formats.sections import Section
from ..machine import CONSTANT
from ..machine.linkage import Irregular, Modifier
from .text import MARK, AssemblyText

_DEEPEST = 40  # pointers from one constant to the next that its name takes into account
UNWIND_TABLES = (".eh_frame", ".debug_frame", ".gcc_except_table")


class Target(NamedTuple):
    base: Symbol
    addend: int


class Pointer(NamedTuple):
    """A field of a constant that the linker fills in."""

    offset: int
    modifier: Modifier
    target: Target


@dataclass(frozen=True)
class Constant:
    """Local read-only data. The bytes of its `pointers` are zero."""

    data: bytes
    pointers: tuple[Pointer, ...]
    alignment: int


def is_anchor(symbol: Symbol) -> bool:
    """Whether gcc reaches several variables from a label, by their distances."""
    return symbol.name.startswith(".LANCHOR")


class Names:
    def __init__(self, binary: Binary, text: AssemblyText | None) -> None:
        assert binary.isa.linkage
        self.binary, self._text, self.modifiers = binary, text, binary.isa.linkage().modifiers
        self.is_from_paste = bool(text and text.is_converted)
        # Of several symbols at one address, the best name comes first.
        self.symbols = sorted(
            (each for each in binary.symbols if not each.name.startswith(MARK)),
            key=lambda each: (each.address, not each.is_function, each.is_local, not each.size),
        )
        self.by_name = {each.name: each for each in self.symbols}
        self.at: dict[int, list[Symbol]] = defaultdict(list)
        for each in self.symbols:
            self.at[each.address].append(each)
        self._addresses, self._places = sorted(self.at), sorted(binary.references)
        self._digests: dict[Symbol, str] = {}

    def places_in(self, span: range) -> list[int]:
        """Return the addresses of the relocations within a span."""
        first, last = (bisect_right(self._places, at - 1) for at in (span.start, span.stop))
        return self._places[first:last]

    def reference(self, place: int) -> tuple[RelocationEntry, Modifier, int]:
        """Return a relocation, its kind and its addend."""
        found = self.binary.references[place]
        if not (modifier := self.modifiers.get(found.kind)):
            raise Irregular(f"it has a relocation of the rare type {found.kind}", place)
        if found.addend is not None:
            return found, modifier, found.addend
        held = self.binary.numbered[found.section].data[found.offset : found.offset + modifier.size]
        return found, modifier, int.from_bytes(held, self.binary.isa.byte_order, signed=True)

    def target(self, place: int, end: int) -> tuple[Target, Modifier]:
        """Return what a relocation refers to. A relative one counts from the address `end`."""
        found, modifier, addend = self.reference(place)
        addend += (end - place) * (modifier.relative and not modifier.kept)
        if found.symbol.section is None:
            if not found.symbol.name:
                raise Irregular("it counts the way to a fixed address", place)
            return Target(found.symbol, addend), modifier
        if found.symbol.name and self._may_be_base(found.symbol) and not is_anchor(found.symbol):
            return Target(found.symbol, addend), modifier
        return self.target_at(found.symbol.section, found.symbol.address + addend, place), modifier

    def target_at(self, section: int, address: int, place: int) -> Target:
        """Return an address that the assembler has worked out, as the text at `place` gave it.

        That need not be by the nearest symbol: `table[c - 'a']` is an access at `table-388`.
        """
        names = self._text.names_at(place) if self._text else ()
        named = (self.by_name[name] for name in names if name in self.by_name)
        bases = [each for each in named if each.section == section and self._may_be_base(each)]
        base = min(bases, key=lambda each: abs(address - each.address), default=None)
        if base and is_anchor(base) and self.is_constant(base):
            base = self._block_of_constants(section)
        base = base or self._guessed(section, address)
        return Target(base, address - base.address)

    def _block_of_constants(self, section: int) -> Symbol | None:
        """Return the first anchor of a section, with all that follows it as its extent."""
        first = next(each for each in self.symbols if each.section == section and is_anchor(each))
        starts_block = any(each.size for each in self.at[first.address])
        return first._replace(size=self._home(first).end - first.address) if starts_block else None

    def _may_be_base(self, symbol: Symbol) -> bool:
        """Handwritten code may read on from one label of a table into the next."""
        is_bounded = symbol.size or symbol.name.startswith(".L")
        return bool(is_bounded or not self.is_constant(symbol) or self._home(symbol).entry_size)

    def _guessed(self, section: int, address: int) -> Symbol:
        home = self.binary.numbered[section]
        here = [each for each in self.at.get(address, ()) if each.section == section]
        if self.binary.section_at(home.address):
            return here[0] if here else Symbol("", address, 0, section)
        if home.entry_size:
            return Symbol(here[0].name if here else "", address, 0, section)
        starts = self._addresses[bisect_right(self._addresses, address) - 1 :][:1]
        near = [each for at in starts for each in self.at[at] if each.section == section]
        if near and not home.read_only:
            return near[0]
        return Symbol("", home.address, len(home.data), section)

    def is_code(self, symbol: Symbol) -> bool:
        home = symbol.section is not None and self._home(symbol)
        return bool(home and self.binary.section_at(home.address))

    def is_constant(self, symbol: Symbol) -> bool:
        is_data = symbol.section is not None and not self.is_code(symbol)
        return is_data and (symbol.is_stub or (symbol.is_local and self._home(symbol).read_only))

    def _home(self, symbol: Symbol) -> Section:
        assert symbol.section is not None
        return self.binary.numbered[symbol.section]

    def name(self, base: Symbol) -> str:
        """Return the IR's name. A function's local alias has the name of the function."""
        if self.is_constant(base):
            digest = self._digest(base)
            may_be_merged = base.is_stub or self._home(base).entry_size
            is_twin = self._twins[digest] > 1 and not may_be_merged
            return CONSTANT + digest + f".{base.name.lstrip('.')}" * is_twin
        if base.section is None or not base.is_local:
            return base.name
        first = next(iter(self.at.get(base.address, ())), None)
        if first and (first.is_function or (is_anchor(base) and first.size)):
            return first.name
        home = self._home(base)
        return base.name or f".L{home.name}.{base.address - home.address}"

    def constant(self, base: Symbol) -> Constant:
        """Return the data of a base symbol. In a whole section, jump tables are zeros."""
        home, span, pointers = self._home(base), self.extent(base), []
        start = span.start - home.address
        data = bytearray(home.data[start : start + len(span)])
        for place in self.places_in(span):
            target, modifier = self.target(place, place)
            offset = place - span.start
            data[offset : offset + modifier.size] = bytes(modifier.size)
            is_case = self.is_code(target.base) and not (base.name or self._is_in_variable(place))
            if not is_case or (target.base.is_function and not modifier.relative):
                pointers.append(Pointer(offset, modifier, target))
        alignment = min(home.alignment, start & -start or home.alignment)
        return Constant(bytes(data), tuple(pointers), alignment)

    def _is_in_variable(self, address: int) -> bool:
        before = self._addresses[max(bisect_right(self._addresses, address) - 1, 0)]
        return any(before <= address < before + each.size for each in self.at[before])

    def extent(self, base: Symbol) -> range:
        home, start = self._home(base), base.address
        limit = home.address + max(home.size, len(home.data))  # a damaged size may be any number
        if base.size:
            return range(start, min(start + base.size, limit))
        if size := home.entry_size:
            end = start - (start - home.address) % size + size
            while home.holds_strings and end < home.end:
                if not any(home.data[end - size - home.address : end - home.address]):
                    break
                end += size
            return range(start, min(end, limit))
        span = range(start, min(self.next_symbol(start), home.end))
        return self._text.without_padding(span) if self._text else span

    def next_symbol(self, address: int) -> int:
        place = bisect_right(self._addresses, address)
        return self._addresses[place] if place < len(self._addresses) else 1 << 64

    def _digest(self, base: Symbol, depth: int = 0) -> str:
        if base not in self._digests:
            self._digests[base] = "cycle"  # for a constant that leads back to itself
            constant = self.constant(base)
            digest = sha256(constant.data)
            for offset, modifier, (other, addend) in constant.pointers:
                is_followed = self.is_constant(other) and depth < _DEEPEST
                name = self._digest(other, depth + 1) if is_followed else other.name
                digest.update(repr((offset, modifier.relative, name, addend)).encode())
            self._digests[base] = digest.hexdigest()[:20]
        return self._digests[base]

    @cached_property
    def _twins(self) -> Counter[str]:
        """Count the objects with each content. Each has an address of its own."""
        objects = {each.address: each for each in self.symbols if each.size}
        local = (each for each in objects.values() if self.is_constant(each))
        return Counter(self._digest(each) for each in local if not self._home(each).entry_size)

    @cached_property
    def referrers(self) -> dict[int, list[int]]:
        """Return, by address, the relocations that lead there, apart from the unwind tables'."""
        found = defaultdict(list)
        for place, address in self._addresses_meant():
            found[address].append(place)
        return found

    def _addresses_meant(self) -> Iterator[tuple[int, int]]:
        for place, each in self.binary.references.items():
            home = self.binary.numbered[each.section]
            if each.symbol.section is None or home.name.startswith(UNWIND_TABLES):
                continue
            modifier = self.modifiers.get(each.kind)
            addend = self.reference(place)[2] if modifier else each.addend or 0
            is_from_end = modifier and modifier.relative and not modifier.kept
            is_operand = is_from_end and self.binary.section_at(place)
            yield place, each.symbol.address + addend + (4 if is_operand else 0)
