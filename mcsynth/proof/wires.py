"""Terms that only move bits around, traced bit by bit to where each comes from."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..term import Term, concat, const, extract, sext
from ..term.operators import AND, ASHR, CONCAT, CONST, EXTRACT, ITE, LSHR, NOT, OR, SEXT, SHL, XOR

# One number a bit, the lowest first: 0, 1, or a source's bit. Flipping bit 0 negates it.
Wires = tuple[int, ...]

_SOURCE_SHIFT = 32


@dataclass(frozen=True, slots=True)
class BitRange:
    """The bits from `position` up: a slice of `source`, or copies of its bit `low`."""

    position: int
    width: int
    source: Term
    low: int
    negated: bool = False
    repeats: bool = False

    @property
    def term(self) -> Term:
        part = extract(self.source, self.low, 1 if self.repeats else self.width)
        return sext(~part if self.negated else part, self.width)


def only_shifts(term: Term) -> bool:
    """Whether `term` is its arguments' bits in other places, or negated."""
    by_constant = term.op in (SHL, LSHR, ASHR) and term.args[1].op is CONST
    return by_constant or term.op in (CONCAT, CONST, EXTRACT, NOT, SEXT)


class Wiring:
    """Traces each bit of a term to the computation that it comes from."""

    def __init__(self) -> None:
        self._wires: dict[Term, Wires] = {}
        self._sources: list[Term] = []
        self._is_source: set[Term] = set()

    def __getitem__(self, term: Term) -> Wires:
        """Return a term's wires. Ask for its arguments first, to limit recursion."""
        wires = self._wires.get(term)
        if wires is None:
            wires = self._wires[term] = self._trace(term) or self.fresh(term)
        return wires

    def __setitem__(self, term: Term, wires: Wires) -> None:
        self._wires[term] = wires

    def fresh(self, source: Term) -> Wires:
        self._sources.append(source)
        self._is_source.add(source)
        start = len(self._sources) << _SOURCE_SHIFT
        return tuple(range(start, start + 2 * source.width, 2))

    def only_moves_bits(self, term: Term) -> bool:
        return bool(self[term]) and term not in self._is_source

    def loses_a_source(self, term: Term) -> bool:
        """Whether something that `term` is built from has no effect on it."""
        used = {wire >> _SOURCE_SHIFT for wire in self[term]}
        return any(
            wire > 1 and wire >> _SOURCE_SHIFT not in used for a in term.args for wire in self[a]
        )

    def term(self, wires: Wires) -> Term:
        return concat(*reversed([run.term for run in self.runs(wires)]))

    def runs(self, wires: Wires) -> Iterator[BitRange]:
        start = 0
        while start < len(wires):
            first, end = wires[start], start + 1
            if first <= 1:
                while end < len(wires) and wires[end] <= 1:
                    end += 1
                value = sum(bit << index for index, bit in enumerate(wires[start:end]))
                yield BitRange(start, end - start, const(value, end - start), 0)
            else:
                step = 0 if wires[end : end + 1] == (first,) else 2
                while end < len(wires) and wires[end] == wires[end - 1] + step:
                    end += 1
                number, low = divmod(first, 1 << _SOURCE_SHIFT)
                source = self._sources[number - 1]
                yield BitRange(start, end - start, source, low >> 1, bool(low & 1), step == 0)
            start = end

    def _trace(self, term: Term) -> Wires | None:
        op, args, width = term.op, term.args, term.width
        if op is CONST:
            return tuple(map(int, f"{term.value:0{width}b}"[::-1]))
        if op is EXTRACT:
            return self[args[0]][term.value : term.value + width]
        if op is CONCAT:
            return self[args[1]] + self[args[0]]
        if op is NOT:
            return tuple(wire ^ 1 for wire in self[args[0]])
        if op is SEXT:
            return (self[args[0]] + self[args[0]][-1:] * width)[:width]
        if op in (SHL, LSHR, ASHR) and args[1].op is CONST:
            wires, count = self[args[0]], min(args[1].value, width)
            fill = (wires[-1] if op is ASHR else 0,) * count
            return (fill + wires)[:width] if op is SHL else wires[count:] + fill
        if op in (AND, OR, XOR, ITE):
            return self._choose(term)
        return None

    def _choose(self, term: Term) -> Wires | None:
        """A bitwise operator's wires, if each bit is a constant or just one of its inputs."""
        chosen = []
        for a, b in zip(self[term.args[-2]], self[term.args[-1]], strict=True):
            if term.op is ITE:
                wire = _select(self[term.args[0]][0], a, b)
            elif term.op is XOR:
                wire = _select(a, b ^ 1, b)
            else:
                wire = _select(a, b, 0) if term.op is AND else _select(a, 1, b)
            if wire is None:
                return None
            chosen.append(wire)
        return tuple(chosen)


def _select(condition: int, a: int, b: int) -> int | None:
    if condition <= 1:
        return a if condition else b
    if a | 1 == condition | 1:
        a ^= condition ^ 1
    if b | 1 == condition | 1:
        b ^= condition
    if a == b:
        return a
    return condition ^ b if a <= 1 and b <= 1 else None
