"""Addressing modes, read off the values."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from ...machine import Address, Location, MemoryKind
from ...term import FALSE, Term, const, sext, to_signed
from ...term.operators import AND, SEXT, SYMBOL
from .linked import is_link_time, is_linked
from .values import Values
from .wanted import Wanted

_MOST_MODES = 6


@dataclass(frozen=True, slots=True)
class AddressMode:
    """`target` is a constant away from base + index * scale + symbol; both are families."""

    target: int
    base: int | None
    index: int | None
    scale: int
    symbol: Term | None
    # With no displacement, only these very values will do. The index may be narrower.
    exact_index: int | None = None
    exact_base: int | None = None
    linked: Term = FALSE  # the displacement, where the symbol has the whole of it


def _has_room(kind: MemoryKind, base: int | None, index: int | None) -> bool:
    return (base is not None or None in kind.bases) and (index is not None or None in kind.indexes)


class AddressModes:
    def __init__(self, values: Values, wanted: Wanted) -> None:
        self._values, self._wanted = values, wanted
        self._symbols = [t for t in wanted.terms if t.op in (SYMBOL, SEXT) and is_linked(t)]
        self._fields = [t for t in wanted.terms if t.op in (SYMBOL, AND) and is_link_time(t)]
        self._families = cache(self._find_families)
        self._modes, self._exact = cache(self._find_modes), cache(self._find_exact)

    def _key(self, family: int) -> int:
        """A hash that is linear in the family, so that sums of families can be looked up."""
        return int(self._values.vector(family) @ self._values.mixer) % (
            1 << self._values.widths[family]
        )

    def _find_families(self, width: int) -> dict[int, int]:
        families = dict.fromkeys(map(self._values.family, self._wanted.by_width.get(width, ())))
        return {self._key(family): family for family in families if self._values.lanes[family]}

    def of(self, target: int, kind: MemoryKind) -> list[AddressMode]:
        if not kind.displacement.bits and None not in (*kind.indexes, *kind.bases):
            return self._exact(target, kind.indexes[0], kind.scales, kind.signed_index)
        scales = kind.scales if any(kind.indexes) else ()
        if kind.displacement.knows_symbols:
            return self._displaced(target, kind)
        found = self._modes(self._values.family(target), scales)
        modes = [
            AddressMode(target, base, index, scale, symbol)
            for base, index, scale, symbol in found
            if _has_room(kind, base, index) or (scale == 1 and _has_room(kind, index, base))
        ]
        if self._values.is_constant(target):
            modes.append(AddressMode(target, self._values.family(target), None, 1, None))
        return modes

    def _displaced(self, target: int, kind: MemoryKind) -> list[AddressMode]:
        """Modes of a base and a number, of a base and a part of a symbol, or of a symbol alone."""
        values, family = self._values, self._values.family(target)
        has_base, modes, width = None not in kind.bases, [], values.widths[target]
        if has_base and (not values.lanes[family] or self._key(family) in self._families(width)):
            modes.append(AddressMode(target, family, None, 1, None))
        for symbol in self._fields:
            rest = values.minus(target, values.of(symbol))
            if has_base and rest in self._wanted and kind.displacement.accepts(symbol):
                base = values.family(rest)
                modes.append(AddressMode(target, base, None, 1, symbol, linked=symbol))
            elif not has_base and values.is_constant(rest):
                linked = symbol + values.first(rest)
                modes.append(AddressMode(target, None, None, 1, symbol, linked=linked))
        return modes

    def _find_exact(
        self, target: int, index: Location | None, scales: tuple[int, ...], signed: bool
    ) -> list[AddressMode]:
        """Modes of a base and an index, which leave no room for a displacement."""
        assert index
        values, width, modes = self._values, self._values.widths[target], []
        for value, scale in product(self._wanted.by_width.get(index.width, ()), scales):
            wide = values.extended(value, width, signed)
            base = values.minus(target, wide, scale)
            if base in self._wanted and values.lanes[value] and values.lanes[base]:
                families = values.family(base), values.family(wide)
                modes.append(AddressMode(target, *families, scale, None, value, base))
        return modes[:_MOST_MODES]

    def _find_modes(
        self, family: int, scales: tuple[int, ...]
    ) -> list[tuple[int | None, int | None, int, Term | None]]:
        values, width = self._values, self._values.widths[family]
        families = self._families(width)
        indexes = [(0, None, 1), *((k, f, scale) for scale in scales for k, f in families.items())]
        modes: list[tuple[int | None, int | None, int, Term | None]] = []
        for symbol in (None, *(term for term in self._symbols if term.width == width)):
            linked = values.family(values.of(symbol)) if symbol else None
            key = self._key(family) - (0 if linked is None else self._key(linked))
            for index_key, index, scale in indexes:
                rest = (key - index_key * scale) % (1 << width)
                base = families.get(rest)
                if base is None and (rest or (index is not None and scale == 1)):
                    continue
                if scale == 1 and (index, base, 1, symbol) in modes:
                    continue
                parts = ((base, 1), (index, scale), (linked, 1))
                error = values.vector(family).copy()
                for part, factor in parts:
                    if part is not None:
                        error -= values.vector(part) * np.uint64(factor)
                if not (error & np.uint64((1 << width) - 1)).any():
                    modes.append((base, index, scale, symbol))
        return modes[:_MOST_MODES]

    def address(
        self,
        mode: AddressMode,
        kind: MemoryKind,
        members: dict[int | None, list[tuple[Location | None, int]]],
        bases: Container[Location | None],
    ) -> Address | None:
        """The operand with the least displacement, given where each family's members are."""
        values, best = self._values, None
        width = values.widths[mode.target]
        target = values.first(mode.target)
        target -= values.first(values.of(mode.symbol)) if mode.symbol else 0
        for base, base_value in members.get(mode.base, ()):
            for index, index_value in members.get(mode.index, ()):
                rest = (target - base_value - index_value * mode.scale) % (1 << width)
                pair = (base, index)
                if mode.scale == 1 and (index not in kind.indexes or base not in bases):
                    pair = (index, base)
                rest = to_signed(rest, width)
                usable = pair[0] in bases and pair[1] in kind.indexes
                if usable and (not best or abs(rest) < abs(best[0])):
                    best = (rest, *pair)
        displacement = const(best[0] if best else 0, kind.displacement.width)
        if best and mode.linked is not FALSE:
            return Address(kind.width, mode.linked, best[1]) if not (best[0] and best[1]) else None
        if not best or not kind.displacement.fits(displacement.value):
            return None
        if mode.symbol:  # it is narrower than an address where the result is too
            displacement = sext(mode.symbol + displacement.value, displacement.width)
        return Address(kind.width, displacement, best[1], best[2], mode.scale)
