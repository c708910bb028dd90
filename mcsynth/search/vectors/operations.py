"""The operations on values that a target's forms offer, and the laws that each obeys."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from ...machine import Form, Isa
from ...term.lanewise import LANE_WIDTHS
from .encodings import CONTROL_BITS, FactCache, File, KnownForm, fact_cache, formula, on_probes
from .rows import Array, RowFunction, Rows, as_lanes, rows_of
from .states import probes

SLOW = 1000  # work; such an operation is tried on few values
ZERO = -1  # in a selection: no input supplies this byte or bit
BITWISE = 1  # the width of a lane, for an operation on single bits

_Law = TypeVar("_Law")
Inverse = Callable[[Rows, Rows], Rows]  # from the result and the other input


class BitSelection(NamedTuple):
    """Each bit of the result is the inputs' bit at `sources`, or zero, and then `flipped`."""

    sources: Array
    flipped: Rows


class OpFamily:
    """The forms that compute one function, which a control immediate may choose."""

    def __init__(self, facts: FactCache, size: int, first: KnownForm) -> None:
        self.facts, self.size, self.encodings = facts, size, [first]
        self.form, self.summary = first
        files = (slot.file for slot in first.summary.inputs)
        self.output = first.summary.output.file or File.GENERAL
        held = File.VECTOR if self.output is File.VECTOR else File.GENERAL
        self.inputs = tuple(file if file and file is not File.MEMORY else held for file in files)
        self.at = cache(lambda control=None: VectorOp(self, control))

    @property
    def has_control(self) -> bool:
        return self.summary.control is not None

    @property
    def is_scalar(self) -> bool:
        return File.VECTOR not in (*self.inputs, self.output)

    @property
    def is_shift(self) -> bool:
        """Whether its control counts bits."""
        is_unary = self.has_control and len(self.inputs) == 1 and not self.summary.unknowns
        return is_unary and self.inputs == (self.output,) and 1 not in self.selections

    @cached_property
    def from_memory(self) -> tuple[int, ...]:
        """The inputs that no form takes from a register."""
        return tuple(
            index
            for index in range(len(self.inputs))
            if all(x.summary.inputs[index].file in (None, File.MEMORY) for x in self.encodings)
        )

    @cached_property
    def selections(self) -> dict[int | None, Array]:
        """For each control with which it only moves bytes, where each byte comes from."""
        return self.facts.get(self.form, ("selections", self.size), self._selections)

    def _selections(self) -> dict[int | None, Array]:
        found, size = formula(self.facts.isa, self.form), self.size
        if not found or self.summary.unknowns or File.FLAGS in (*self.inputs, self.output):
            return {}
        labels = np.arange(1, len(self.inputs) * size + 1, dtype=np.uint8).reshape(-1, 1, size)
        noise = _probes(size)[: len(self.inputs), :1] | np.uint8(0x80)
        # A minimum passes for a move unless the inputs also come in the other order.
        given = np.concatenate([labels, labels[::-1], noise], axis=1)
        controls = np.arange(1 << CONTROL_BITS if self.has_control else 1, dtype=np.uint64)
        numbers = np.broadcast_to(on_probes(found, given, controls[:, None]), (len(controls), 3))
        results = rows_of(numbers.ravel().tolist(), size).reshape(-1, 3, size)
        sources = results[:, 0].astype(np.int16) - 1
        places = np.minimum(sources, labels.size)
        expected = np.stack([np.append(given[:, n], [-1, 0]).take(places) for n in range(3)], 1)
        distinct: dict[bytes, int] = {}
        for control in np.flatnonzero((expected == results).all(axis=(1, 2))).tolist():
            if (sources[control] != ZERO).any():
                distinct.setdefault(sources[control].tobytes(), control)
        return {n if self.has_control else None: sources[n] for n in distinct.values()}

    def __repr__(self) -> str:
        return repr(self.form)


class VectorOp:
    """A function from rows to a row. Its laws are found on probes, and only guide the search."""

    def __init__(self, family: OpFamily, control: int | None) -> None:
        self.family, self.control, self.size = family, control, family.size
        self.inputs, self.output = family.inputs, family.output

    def __call__(self, *args: Rows) -> Rows:
        return self._function(*args)

    @property
    def work(self) -> float:
        """Passes over the rows that one evaluation takes."""
        return self._law("work", lambda: self._function.work)

    @cached_property
    def _function(self) -> RowFunction | _Gather:
        sources = None if self.family.is_shift else self.family.selections.get(self.control)
        if sources is not None:
            return _Gather(sources)
        found = formula(self.family.facts.isa, self.family.form, self.control)
        if not found:  # with this control, it reads no input
            return _Gather(np.full(self.size, ZERO))
        return RowFunction(found.term, found.inputs, self.size)

    @cached_property
    def lane(self) -> int:
        """The bits in the least block whose result depends on that block of the inputs alone."""

        def find() -> int:
            a, b = self._probes, self._probes[:, ::-1]
            extent = self.family.summary.output.size
            noise = np.random.default_rng(0).integers(0, 256, a[0].shape, np.uint8)
            masks = {BITWISE: noise}
            for n in (1, 2, 4, 8, 16):
                masks[8 * n] = np.repeat(noise[:, ::n] % 2 * np.uint8(0xFF), n, axis=1)
            first, second = self(*a), self(*b)
            for width, mask in masks.items():
                mixed = self(*(a & mask | b & ~mask))
                if width < 8 * extent and (mixed == first & mask | second & ~mask).all():
                    return width
            sizes = (
                slot.size for slot in self.family.summary.inputs if slot.file is not File.FLAGS
            )
            return 8 * max([extent * (self.output is not File.FLAGS), *sizes])

        return self._law("lane", find)

    @cached_property
    def commutes(self) -> bool:
        def find() -> bool:
            if self.inputs != self.inputs[:1] * 2:
                return False
            return bool((self(*self._probes) == self(*self._probes[::-1])).all())

        return self._law("commutes", find)

    @cached_property
    def with_itself(self) -> bytes | None:
        """Its result for any input that is given twice, if that is constant."""

        def find() -> bytes | None:
            if self.inputs != (self.output,) * 2:
                return None
            rows = np.concatenate(_probes(self.size))
            result = self(rows, rows)
            return result[0].tobytes() if (result == result[0]).all() else None

        return self._law("with itself", find)

    @cached_property
    def compares(self) -> bool:
        """Whether it sets each lane to all ones or all zeros, or the flags from two numbers."""

        def find() -> bool:
            if self.output is File.FLAGS:
                return self.inputs == (File.GENERAL,) * 2 and self.lane in LANE_WIDTHS
            if self.inputs != (self.output,) * 2 or self.lane not in LANE_WIDTHS:
                return False
            lanes = as_lanes(self(*self._probes), self.lane)
            return bool(((lanes == 0) | (~lanes == 0)).all())

        return self._law("compares", find)

    @cached_property
    def inverses(self) -> dict[int, Inverse]:
        """For each input that follows from the result and the other input, how."""
        width = min(max(self.lane, 8), 64)
        laws = self._law("inverses", lambda: self._holding(_INVERSES, width, is_input=True))
        return {hole: _on_lanes(_INVERSES[law], width) for hole, law in laws.items()}

    @cached_property
    def witnesses(self) -> dict[int, Inverse]:
        """For each input, a value for the other that gives the result if any value does."""
        laws = self._law("witnesses", lambda: self._holding(_WITNESSES, 8, is_input=False))
        return {hole: _on_lanes(_WITNESSES[law], 8) for hole, law in laws.items()}

    def _holding(self, laws: Sequence[Inverse], width: int, is_input: bool) -> dict[int, int]:
        if self.inputs != (self.output,) * 2:
            return {}
        result, found = self(*self._probes), dict[int, int]()
        for hole in (0, 1):
            for number, law in enumerate(laws):
                given = self._probes[1 - hole if is_input else hole]
                guess = _on_lanes(law, width)(result, given)
                args = (guess, given) if (hole == 0) == is_input else (given, guess)
                if (self(*args) == result).all():
                    found.setdefault(hole, number)
        return found

    @cached_property
    def bit_selection(self) -> BitSelection | None:
        return self._law("bits", self._bit_selection)

    def _bit_selection(self) -> BitSelection | None:
        count, bits = len(self.inputs), 8 * self.size
        digits = np.arange((count * bits).bit_length() + 1)[:, None]
        codes = (np.arange(1, count * bits + 1) >> digits & 1).reshape(-1, count, bits)
        results = self(*np.packbits(codes.astype(np.uint8), -1, "little").swapaxes(0, 1))
        flipped = results[-1]
        sources = (unpacked(results ^ flipped).astype(int) << digits).sum(axis=0) - 1
        if sources.max() >= count * bits or sources.max() == ZERO:
            return None
        given = np.concatenate([*unpacked(self._probes), np.zeros((_PROBES, 1), np.uint8)], -1)
        is_exact = (given[:, sources] == unpacked(self(*self._probes) ^ flipped)).all()
        return BitSelection(sources, flipped) if is_exact else None

    @property
    def _probes(self) -> Rows:
        return _probes(self.size)[: len(self.inputs)]

    def _law(self, name: str, find: Callable[[], _Law]) -> _Law:
        return self.family.facts.get(self.family.form, (name, self.size, self.control), find)

    def __repr__(self) -> str:
        return self.family.form.mnemonic + f"#{self.control}" * (self.control is not None)


_PROBES = 24
_INVERSES: tuple[Inverse, ...] = (
    lambda result, other: result ^ other,
    lambda result, other: result - other,
    lambda result, other: result + other,
    lambda result, other: other - result,
)
_WITNESSES: tuple[Inverse, ...] = (lambda result, _: result, lambda result, _: ~result)


def _on_lanes(law: Inverse, width: int) -> Inverse:
    return lambda a, b: law(as_lanes(a, width), as_lanes(b, width)).view(np.uint8)


@cache
def _probes(size: int) -> Rows:
    return probes(_PROBES, size)


def unpacked(rows: Rows) -> Rows:
    return np.unpackbits(rows, -1, bitorder="little")


class _Gather:
    """Moves bytes, in the widest units that it can."""

    def __init__(self, sources: Array) -> None:
        def is_whole(unit: int) -> bool:
            runs = sources.reshape(-1, unit)
            is_run = (runs == runs[:, :1] // unit * unit + np.arange(unit)).all(axis=1)
            return bool((is_run & (runs[:, 0] >= 0) | (runs == ZERO).all(axis=1)).all())

        unit = next(filter(is_whole, (8, 4, 2, 1)))
        self._width, self._places = 8 * unit, sources[::unit] // unit
        self._kept = None if (sources != ZERO).all() else (sources != ZERO) * np.uint8(0xFF)
        self.work = 3 + 16 / unit

    def __call__(self, *args: Rows) -> Rows:
        parts = np.broadcast_arrays(*(as_lanes(each, self._width) for each in args))
        joined = np.concatenate(parts, -1) if len(parts) > 1 else parts[0]
        result = joined.take(self._places, -1).view(np.uint8)
        return result if self._kept is None else result & self._kept


class Catalog:
    """The families of some forms, on rows of `size` bytes.

    Vector forms either all clear or all keep the rest of their register, since a mixture is slow.
    """

    def __init__(self, isa: Isa, forms: Iterable[Form], size: int, clears: bool) -> None:
        self.isa, self.size, self.clears = isa, size, clears
        facts = fact_cache(isa)
        known = [KnownForm(form, found) for form in forms if (found := facts.summary(form))]
        clearing = {form.feature for form, summary in known if summary.clears}
        self.encodings: list[KnownForm] = []
        for form, summary in known:
            slots = (*summary.inputs, summary.output)
            is_vector = any(slot.file is File.VECTOR for slot in slots)
            does_clear = form.feature in clearing if summary.clears is None else summary.clears
            if (does_clear == clears or not is_vector) and all(x.size <= size for x in slots):
                self.encodings.append(KnownForm(form, summary))
        self.families: list[OpFamily] = []
        self.family_of: dict[Form, OpFamily] = {}
        alike: dict[object, list[OpFamily]] = {}
        for each in sorted(self.encodings, key=_reads_no_register):
            inputs, output = each.summary.inputs, each.summary.output
            stored = output.size * (output.file is File.MEMORY)
            key = each.summary.fingerprint, output.file, stored, len(inputs)
            twins = [x for x in alike.setdefault(key, []) if _takes(x, each)]
            for family in twins:
                family.encodings.append(each)
            if not twins:
                twins = [OpFamily(facts, size, each)]
                alike[key] += twins
                self.families += twins
            self.family_of[each.form] = twins[0]
        facts.save()

    @cache  # noqa: B019, since a catalog lives as long as the process
    def copies(self, source: File | None, target: File, size: int) -> list[KnownForm]:
        """Return the forms that copy so many bytes, from an immediate if `source` is None."""
        return [
            each
            for each in self.encodings
            if each.summary.copies
            and each.summary.output.file is target
            and each.summary.inputs[0][1:] == (source, size)
        ]


catalog = lru_cache(maxsize=32)(Catalog)


def _reads_no_register(encoding: KnownForm) -> bool:
    return any(slot.file in (None, File.MEMORY) for slot in encoding.summary.inputs)


def _takes(family: OpFamily, encoding: KnownForm) -> bool:
    pairs = zip(encoding.summary.inputs, family.inputs, strict=True)
    is_alike = all(slot.file in (None, File.MEMORY, file) for slot, file in pairs)
    return is_alike and family.has_control == (encoding.summary.control is not None)
