"""Terms compiled to tapes: straight-line steps over rows of word-wide lanes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import operators as ops
from .build import extract
from .node import Term, const, subterms
from .words import Words

Array = NDArray[Any]

ADD, SUB, MUL, AND, OR, XOR, SHL, LSHR, ASHR, EQ, ULT, SLT, ITE, MUL_HIGH = range(14)
UDIV, UREM, SDIV, SREM = range(14, 18)
_OPCODES = {
    ops.ADD: ADD,
    ops.SUB: SUB,
    ops.MUL: MUL,
    ops.AND: AND,
    ops.OR: OR,
    ops.XOR: XOR,
    ops.SHL: SHL,
    ops.LSHR: LSHR,
    ops.ASHR: ASHR,
    ops.EQ: EQ,
    ops.ULT: ULT,
    ops.SLT: SLT,
    ops.UDIV: UDIV,
    ops.UREM: UREM,
    ops.SDIV: SDIV,
    ops.SREM: SREM,
    ops.ITE: ITE,
    ops.NOT: XOR,
    ops.EXTRACT: MUL_HIGH,
}

LANES = 512
RESULT = -1  # the destination of a tape's last step
_PADDING = 16  # keeps the same lane of different rows out of one cache set


class Tapes:
    """A growing library of tapes, which share their constants and temporary rows.

    A step is an opcode, a destination row and three operands. An operand is a row, or the
    complement of an input's number. Inputs are the leaves, numbered by name.
    """

    def __init__(self, word: int) -> None:
        self.word = word
        self.lane = np.dtype(f"uint{word}")
        self.inputs: dict[str, int] = {}
        self._words = Words(word)
        self._spans: dict[Term, range] = {}
        self._steps: list[list[int]] = []
        self._code: Array = np.empty((0, 5), np.int32)
        self._constants: dict[int, int] = {}
        self._temporaries: list[int] = []

    def __getstate__(self) -> dict[str, object]:
        """The steps, without the terms that they came from."""
        return vars(self) | {"_code": self.code, "_words": Words(self.word), "_spans": {}}

    def __getitem__(self, term: Term) -> range:
        """The steps that compute a memory-free term of at most a word."""
        if term not in self._spans:
            (limb,) = self._words[_folded(term)]
            start = len(self._steps)
            self._emit(_bare(limb))
            self._spans[term] = range(start, len(self._steps))
        return self._spans[term]

    @property
    def code(self) -> Array:
        if new := self._steps[len(self._code) :]:
            self._code = np.concatenate([self._code, np.array(new, np.int32)])
        return self._code

    @property
    def height(self) -> int:
        """The number of rows that the tapes themselves use."""
        return len(self._constants) + len(self._temporaries)

    def input_number(self, leaf: Term) -> int:
        return self.inputs.setdefault(leaf.name, len(self.inputs))

    def rows(self, extra: int) -> Array:
        """Room to run the tapes so far, with `extra` rows for the caller from `height` on."""
        rows = aligned_rows(self.height + extra, self.lane)
        rows[list(self._constants.values())] = np.array(list(self._constants), self.lane)[:, None]
        return rows

    def _emit(self, root: Term) -> None:
        if not root.args:
            self._steps.append([OR, RESULT, *[self._source(root)] * 3])
            return
        steps = self._order(root)
        last_use = {operand: term for term, operands in steps.items() for operand in operands}
        free, rows = self._temporaries[::-1], dict[Term, int]()
        for term, operands in steps.items():
            sources = [rows[arg] if arg.args else self._source(arg) for arg in operands]
            # Taken before the operands' rows are freed: a step in place is not vectorised.
            if not free:
                free.append(self.height)
                self._temporaries.append(free[0])
            rows[term] = RESULT if term is root else free.pop()
            self._steps.append([_OPCODES[term.op], rows[term], *sources, sources[0]][:5])
            free += [rows[a] for a in dict.fromkeys(operands) if a.args and last_use[a] is term]

    def _order(self, root: Term) -> dict[Term, list[Term]]:
        """The terms that take a step, in an order to compute them, with their operands."""
        steps: dict[Term, list[Term]] = {}
        for term in subterms([root]):
            if term.op is ops.EXTRACT:
                halves = [extract(factor, 0, self.word) for factor in term.args[0].args]
                steps[term] = [_bare(half) for half in halves]
            elif term.op is ops.NOT:
                steps[term] = [_bare(term.args[0]), const(-1, self.word)]
            elif term.args and term.op is not ops.CONCAT and term.width <= self.word:
                steps[term] = [_bare(arg) for arg in term.args]
        return steps

    def _source(self, leaf: Term) -> int:
        if leaf.is_const:
            return self._constants.setdefault(leaf.value, self.height)
        return ~self.input_number(leaf)


def aligned_rows(height: int, lane: np.dtype[Any]) -> Array:
    """Allocate rows of lanes that each start on a cache line."""
    width = LANES + _PADDING
    memory = np.empty(height * width + 64, lane)
    start = -memory.ctypes.data % 64 // lane.itemsize
    return memory[start : start + height * width].reshape(-1, width)


def _bare(limb: Term) -> Term:
    """Return a limb without its extension by zeros, which lanes have anyway."""
    return limb.args[1] if limb.op is ops.CONCAT else limb


def _folded(term: Term) -> Term:
    """The parity of a run of bits by folding it in halves, which takes a third of the steps."""
    inner = term.args[0] if term.op is ops.NOT else term
    bits = [inner] if inner.width == 1 else []
    while len(bits) <= 32 and any(each.op is ops.XOR for each in bits):
        bits = [part for each in bits for part in (each.args if each.op is ops.XOR else [each])]
    if len(bits) not in (8, 16, 32) or any(each.op is not ops.EXTRACT for each in bits):
        return term
    whole, low = bits[0].args[0], min(each.value for each in bits)
    if {(b.args[0], b.value) for b in bits} != {(whole, low + i) for i in range(len(bits))}:
        return term
    for level in range(len(bits).bit_length() - 1):
        whole ^= whole >> (1 << level)
    return extract(whole, low, 1) if inner is term else ~extract(whole, low, 1)
