"""Which constants an operand can hold."""

from dataclasses import dataclass
from functools import cache

from mcsynth.machine import ImmediateKind, Operand
from mcsynth.machine.jumps import address_of
from mcsynth.term import Term, any_of, const, eq, extract, leaves, ult
from mcsynth.term.operators import SYMBOL

from .symbols import PAGE, linked_value

_ELEMENTS = (2, 4, 8, 16, 32, 64)  # the sizes of the pattern that a bitmask repeats


def rotated(value: Term, count: Term | int) -> Term:
    """Rotate to the right, by less than the width."""
    return value >> count | value << (value.width - count)


@cache
def bitmasks(width: int) -> dict[int, int]:
    """Map each encoding N:immr:imms to its mask: a rotated run of ones in each element."""
    masks = {}
    for size in (size for size in _ELEMENTS if size <= width):
        element, marks = (1 << size) - 1, (size == 64) << 12 | -2 * size & 63
        for length in range(1, size):
            twice = ((1 << length) - 1) * (1 + (1 << size))
            for turn in range(size):
                pattern = twice >> turn & element
                masks[marks | turn << 6 | length - 1] = pattern * ((1 << width) // element)
    return masks


@cache
def bitmask_encodings(width: int) -> dict[int, int]:
    return {mask: bits for bits, mask in bitmasks(width).items()}


@dataclass(frozen=True)
class EncodableKind(ImmediateKind):
    """The numbers in `ranges`, perhaps the bitmasks, and perhaps one `part` of an address."""

    ranges: tuple[range, ...] = ()
    masks: bool = False
    part: str | None = None
    knows_symbols = True

    def fits(self, value: int) -> bool:
        for each in self.ranges:
            if each.start + (value - each.start) % (1 << self.width) in each:
                return True
        return self.masks and value in bitmask_encodings(self.width)

    def admits(self, value: Term) -> Term:
        cases = [_is_in(value - each.start, each) for each in self.ranges]
        sizes = (size for size in _ELEMENTS if self.masks and size <= self.width)
        return any_of([*cases, *(_repeats_a_run(value, size) for size in sizes)])

    def accepts(self, operand: Operand) -> bool:
        if isinstance(operand, Term) and any(leaf.op is SYMBOL for leaf in leaves([operand])):
            is_placed = self.part == PAGE and address_of(operand) is not None
            return is_placed or (self.part is not None and bool(linked_value(operand, self.part)))
        return super().accepts(operand)


def _is_in(distance: Term, numbers: range) -> Term:
    is_past = ult(const(numbers[-1] - numbers.start, distance.width), distance)
    return ~is_past & eq(distance & numbers.step - 1, 0)


def _repeats_a_run(value: Term, size: int) -> Term:
    edges = extract(value ^ rotated(value, 1), 0, size)
    others = edges & edges - 1
    return eq(value, rotated(value, size)) & ~eq(others, 0) & eq(others & others - 1, 0)
