"""Memories in a form that ignores the order of disjoint stores, and stores that change nothing.

Bytes written through one pointer with no other in between make a layer, whose order does not
matter. A byte that is written again through the same pointer is dropped from its old layer.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

from ..term import Term
from ..term.operators import STORE
from .sums import Sums
from .wires import Wires, Wiring


@dataclass(frozen=True, slots=True)
class _Layer:
    base: Hashable
    content: frozenset[tuple[int, Wires]]
    at: dict[int, Wires] = field(compare=False)  # the same, by offset from the base


@dataclass(frozen=True, slots=True)
class StoreLayers:
    """The normal form of a memory: layers of stores, the latest last."""

    origin: Term
    layers: tuple[_Layer, ...] = ()


class Stores:
    def __init__(self, wiring: Wiring, sums: Sums) -> None:
        self._wiring, self._sums = wiring, sums
        self._contents: dict[Term, StoreLayers] = {}
        self._bytes_read: dict[Hashable, Wires] = {}

    def __getitem__(self, memory: Term) -> StoreLayers:
        """Return a memory's normal form. Ask for earlier memories first, to limit recursion."""
        if memory not in self._contents:
            self._contents[memory] = (
                self._after(memory) if memory.op is STORE else StoreLayers(memory)
            )
        return self._contents[memory]

    def read(self, load: Term) -> Wires:
        """Return the wires of a load: for each byte what was stored or loaded before."""
        memory, address = load.args
        base, offsets = self._locate(memory, address, load.width)
        names = [_name(self[memory], base, at) for at in offsets]
        known = [self._known(name) for name in names]
        own = () if all(known) else self._wiring.fresh(load)
        wires: Wires = ()
        for index, (name, byte) in enumerate(zip(names, known, strict=True)):
            wires += byte or self._bytes_read.setdefault(name, own[8 * index : 8 * index + 8])
        return wires

    def _known(self, name: tuple[Hashable, ...]) -> Wires | None:
        *_, below, above = name
        return below if isinstance(below, tuple) and not above else self._bytes_read.get(name)

    def _locate(self, memory: Term, address: Term, width: int) -> tuple[Hashable, list[int]]:
        """Split an access into a base and each byte's offset, the least significant first."""
        polynomial = self._sums[address]
        base = frozenset(item for item in polynomial.items() if item[0])
        offsets = [(polynomial.get((), 0) + index) & address.ones for index in range(width // 8)]
        return base, offsets if memory.byte_order == "little" else offsets[::-1]

    def _after(self, store: Term) -> StoreLayers:
        memory, address, value = store.args
        before, wires = self[memory], self._wiring[value]
        base, offsets = self._locate(memory, address, value.width)
        written = {at: wires[8 * index : 8 * index + 8] for index, at in enumerate(offsets)}
        new = {at: w for at, w in written.items() if w != self._known(_name(before, base, at))}
        layers: list[_Layer] = []
        for layer in before.layers:
            if layer.base == base and not new.keys().isdisjoint(layer.at):
                _stack(layers, base, {at: w for at, w in layer.at.items() if at not in new})
            elif layers and layers[-1].base == layer.base:
                _stack(layers, layer.base, layer.at)
            else:
                layers.append(layer)
        _stack(layers, base, new)
        return StoreLayers(before.origin, tuple(layers))


def _stack(layers: list[_Layer], base: Hashable, written: dict[int, Wires]) -> None:
    if layers and layers[-1].base == base:
        written = layers.pop().at | written
    if written:
        layers.append(_Layer(base, frozenset(written.items()), written))


def _name(contents: StoreLayers, base: Hashable, offset: int) -> tuple[Hashable, ...]:
    """Return a key for a byte: its address, its old value, and later layers that may alias."""
    above = []
    for layer in reversed(contents.layers):
        if layer.base != base:
            above.append(layer)
        elif offset in layer.at:
            return base, offset, layer.at[offset], tuple(above)
    return base, offset, contents.origin, tuple(above)
