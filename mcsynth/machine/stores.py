"""Which earlier store a load reads, for the models of speed."""

from ..term import Term
from .dataflow import Dataflow, Touch


class StoreHistory:
    """The stores so far. Addresses overlap only where they differ by a known constant."""

    def __init__(self) -> None:
        self._values: dict[Term, tuple[object, int]] = {}  # of registers: an unknown plus a number
        self._stores: dict[object, list[tuple[int, int, float]]] = {}  # start, end, mark

    def source(self, load: Touch) -> tuple[float, bool] | None:
        """Return the mark of the latest store that overlaps a load, and whether it covers that."""
        unknowns, start = self._place(load)
        end = start + load.size
        for first, last, mark in reversed(self._stores.get(unknowns, ())):
            if first < end and start < last:
                return mark, first <= start and end <= last
        return None

    def advance(self, flow: Dataflow, mark: float) -> None:
        for store in flow.stores:
            unknowns, start = self._place(store)
            self._stores.setdefault(unknowns, []).append((start, start + store.size, mark))
        written = {}
        for register, source, step in flow.copies:
            unknown, number = self._values.get(source, (source, 0)) if source else (object(), 0)
            written[register] = unknown, number + step
        self._values |= written

    def _place(self, touch: Touch) -> tuple[object, int]:
        unknowns, start = [], touch.constant
        for addend, factor in touch.addends:
            unknown, number = self._values.get(addend, (addend, 0))
            unknowns.append((unknown, factor))
            start += number * factor
        return frozenset(unknowns), start
