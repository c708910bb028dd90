"""Straight-line code as a graph of operations on words and carries, and who can compile one."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple, Protocol

from ..term.warm_up import Kernel
from .core import Core
from .instruction import Program
from .location import Location

# Node `n` has two results: value `2 * n` is a word, and `2 * n + 1` its upper word or its carry.
NO_VALUE = -1


class WordOp(IntEnum):
    INPUT = 0  # the initial value of the register with the index `number`
    CONSTANT = auto()
    LOAD = auto()  # from `number` bytes past the input `a`
    STORE = auto()  # `a`, to `number` bytes past the input `b`
    ADD = auto()  # with the carry `bit`, if any
    SUBTRACT = auto()  # with the borrow `bit`, if any
    MULTIPLY = auto()  # unsigned
    SELECT = auto()  # `a` if `bit` is set, and else `b`
    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()  # by the constant `b`
    SHIFT_RIGHT = auto()


class WordNode(NamedTuple):
    """Stores keep their order. A load is right while the number of stores made is in `stores`."""

    op: WordOp
    a: int = NO_VALUE
    b: int = NO_VALUE
    bit: int = NO_VALUE
    number: int = 0
    stores: range = range(0)
    chain: int = 0  # of an addition: 0 or 1, to tell apart two chains of carries that interleave
    may_carry: bool = True  # of an addition


@dataclass(frozen=True)
class WordGraph:
    """The nodes are in an order that is valid, and good to start from. All flags may change."""

    nodes: tuple[WordNode, ...]
    results: Mapping[Location, int]  # the value that each register must end with, if any
    frame: range  # bytes for spills, counted from the initial stack pointer, which is restored
    red_zone: int


class Annealer(Protocol):
    """A search for the order of a graph's nodes, their instructions and their registers."""

    @property
    def cycles(self) -> float:
        """The estimate for the best code so far."""

    def run(self, moves: int, temperature: float) -> None:
        """Try so many changes. Several annealers may run at once, on different threads."""

    def fork(self, seed: int) -> Annealer:
        """Return another annealer, which starts from the best code of this one."""

    def program(self) -> Program | None:
        """Return the best code so far, unless its spills do not fit in the frame."""


class Backend(Protocol):
    most_nodes: int
    kernel: Kernel  # it must be ready before an annealer is made

    def annealer(self, graph: WordGraph, features: Collection[str], core: Core) -> Annealer: ...
