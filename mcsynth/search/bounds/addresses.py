"""Addresses whose registers and scale are holes too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...machine import Address, Cpu, ImmediateKind, Isa, Location, MemoryKind, Operand
from ...spec import Spec
from ...spec.ordered import OrderedCpu
from ...term import Samples, Term, const, eq, ite, offset, sext, substitute, var, zext
from .requirements import Observation
from .shapes import hole

# Values for holes.
Values = dict[Term, int]


@dataclass(frozen=True)
class AddressHoles:
    """The holes of one memory operand: three that select, and the displacement's bits."""

    name: str
    kind: MemoryKind

    @cached_property
    def holes(self) -> list[Term]:
        selectors = [var(f"{self.name} {part}", 8) for part in ("base", "index", "scale")]
        return [*selectors, var(self.name, max(self.kind.displacement.bits, 1))]

    def filled(self, values: Values) -> Address:
        kind, (base, index, scale, bits) = self.kind, (values.get(leaf, 0) for leaf in self.holes)
        known = {self.holes[-1]: const(bits, self.holes[-1].width)}
        [displacement] = substitute([hole(self.name, kind.displacement)], known)
        register = kind.indexes[min(index, len(kind.indexes) - 1)]
        factor = kind.scales[min(scale, len(kind.scales) - 1)] if register else 1
        start = kind.bases[min(base, len(kind.bases) - 1)]
        return Address(kind.width, displacement, start, register, factor, None, kind.signed_index)


@dataclass(frozen=True)
class AccessSite:
    """An access at a mode's address, plus `shift`, with the values that its registers have."""

    mode: AddressHoles
    bases: tuple[Term, ...]
    indexes: tuple[Term, ...]
    shift: Term

    def settings(self, samples: Samples, seen: Sequence[Observation]) -> Iterator[Values]:
        """All values of the mode's holes that make the access start at an allowed byte."""
        kind, ones = self.mode.kind, np.uint64(self.shift.ones)
        bases, indexes = (np.array([samples[t] for t in ts]) for ts in (self.bases, self.indexes))
        scaled = indexes[:, None, None] * np.array(kind.scales, np.uint64)[:, None, None]
        sums = (scaled + bases + samples[self.shift]).reshape(-1, len(seen))
        starts = np.array(seen[0].addresses, np.uint64)
        modes = np.repeat(np.arange(len(sums)), len(starts))
        offsets = (starts - sums[:, :1]).ravel() & ones
        for test, each in enumerate(seen):
            allowed = np.isin(
                sums[modes, test] + offsets & ones, np.array(each.addresses, np.uint64)
            )
            modes, offsets = modes[allowed], offsets[allowed]
        for number, value in zip(modes.tolist(), offsets.tolist(), strict=True):
            index, scale, base = np.unravel_index(number, (*scaled.shape[:2], len(bases)))
            # The sketch itself asks for what else the kind requires.
            if ImmediateKind.fits(kind.displacement, value) and (kind.indexes[index] or not scale):
                chosen = int(base), int(index), int(scale), value & self.mode.holes[-1].ones
                yield dict(zip(self.mode.holes, chosen, strict=True))


class OpenCpu(Cpu):
    """The address of an operand in `modes` is made of whichever registers its holes select."""

    def __init__(self, isa: Isa, modes: dict[Operand, AddressHoles], *ordering: Any) -> None:
        super().__init__(isa, *ordering)
        self._modes = modes
        self._opened: dict[Term, tuple[AddressHoles, tuple[Term, ...], tuple[Term, ...]]] = {}

    def address(self, operand: Address) -> Term:
        if (mode := self._modes.get(operand)) is None:
            return super().address(operand)
        kind, (base, index, scale, _) = mode.kind, mode.holes
        extend = sext if kind.signed_index else zext
        bases = self._values(kind.bases)
        indexes = tuple(extend(each, self.isa.word) for each in self._values(kind.indexes))
        scaled = _select(scale, [_select(index, indexes) * factor for factor in kind.scales])
        address = _select(base, bases) + scaled + hole(mode.name, kind.displacement)
        self._opened[address] = mode, bases, indexes
        return address

    def sites(self) -> list[AccessSite]:
        """One for each mode whose address, or that plus something else, is accessed; in order."""
        sites: dict[AddressHoles, AccessSite] = {}
        for address, (mode, bases, indexes) in self._opened.items():
            for access in self.accesses:
                [shift] = substitute([access.address], {address: const(0, address.width)})
                if offset(access.address, address + shift) == 0:
                    sites.setdefault(mode, AccessSite(mode, bases, indexes, shift))
        return list(sites.values())

    def _values(self, registers: Sequence[Location | None]) -> tuple[Term, ...]:
        return tuple(self[each] if each else const(0, self.isa.word) for each in registers)


class _OrderedOpenCpu(OpenCpu, OrderedCpu):
    pass


def open_cpu(spec: Spec, modes: dict[Operand, AddressHoles]) -> OpenCpu:
    """Return a machine of the kind that the spec judges code on."""
    if spec.frame is None:
        return OpenCpu(spec.isa, modes)
    return _OrderedOpenCpu(spec.isa, modes, spec.frame, spec.temporaries)


def _select(selector: Term, options: Sequence[Term]) -> Term:
    selected = options[-1]
    for number, option in enumerate(options[:-1]):
        selected = ite(eq(selector, number), option, selected)
    return selected
