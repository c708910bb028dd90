"""Loads and stores: with an offset or an index, updating the base, or with bytes reversed."""

from collections.abc import Callable
from functools import partial

from mcsynth.machine import Address, Cpu, Location
from mcsynth.term import Term, extract, sext, swap_bytes, zext

from .table import R, instruction, memory

_Transfer = Callable[[Cpu, Location, Address], None]


def _load(widen: Callable[[Term, int], Term], cpu: Cpu, dst: Location, src: Address) -> None:
    cpu[dst] = widen(cpu[src], 32)


def _store(cpu: Cpu, src: Location, dst: Address) -> None:
    cpu[dst] = extract(cpu[src], 0, dst.width)


def _updating(transfer: _Transfer, cpu: Cpu, register: Location, place: Address) -> None:
    assert place.base
    address = cpu.address(place)
    transfer(cpu, register, place)
    cpu[place.base] = address


def _declare(name: str, width: int, transfer: _Transfer) -> None:
    for update, meaning in ("", transfer), ("u", partial(_updating, transfer)):
        for index in ("", "x"):
            kind = memory(width, indexed=bool(index), updates=bool(update))
            instruction(R, kind, name=name + update + index)(meaning)


for _size, _width in ("w", 32), ("b", 8), ("h", 16):
    _declare(f"l{_size}z", _width, partial(_load, zext))
    _declare(f"st{_size}", _width, _store)
_declare("lha", 16, partial(_load, sext))


@instruction(R, memory(16, indexed=True), name="lhbrx")
@instruction(R, memory(32, indexed=True))
def lwbrx(cpu: Cpu, dst: Location, src: Address) -> None:
    cpu[dst] = zext(swap_bytes(cpu[src]), 32)


@instruction(R, memory(16, indexed=True), name="sthbrx")
@instruction(R, memory(32, indexed=True))
def stwbrx(cpu: Cpu, src: Location, dst: Address) -> None:
    cpu[dst] = swap_bytes(extract(cpu[src], 0, dst.width))
