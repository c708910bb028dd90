"""The moves of one search, in tiers from the likeliest to the rarest."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...machine import Cost, Form, Instruction, Program
from ...term import TRUE, Term, const, leaves, substitute, var
from ...term.tape import Array
from .constants import Constants
from .footprint import SlotLayout
from .shapes import HOLE, NARROW_CONSTANT, operand_traits, tapes_of, traits
from .tables import MOVE, SOLVED_SLOT, UNENCODABLE, Table, form_groups

TIERS = 5
RELATION = 1  # the move that tests the spec's relation; move 0 does nothing

# A small, a middling and a large immediate, to price all others by.
_SAMPLES = ((0, 0), (1 << 7, 2), (1 << 64, 0x1234))
_FINE_UNITS = 8
_SECONDS_A_TABLE, _SECONDS_A_MOVE = 1e-4, 3e-7


@dataclass(frozen=True)
class Pricing:
    """Costs as whole numbers that add up along a program.

    Length and size do add up. With other costs a longer program may be the cheaper one, so the
    sum only keeps the search within about one instruction of the best program so far.
    """

    cost: Cost

    @property
    def adds_up(self) -> bool:
        return not self.cost.function and self.cost.name in ("length", "size")

    @property
    def is_length(self) -> bool:
        return self.adds_up and self.cost.name == "length"

    def __call__(self, instruction: Instruction) -> int:
        if self.is_length:
            return 1
        units = self.cost((instruction,)) * (1 if self.adds_up else _FINE_UNITS)
        return max(1, round(min(units, UNENCODABLE - 1)))

    def to_beat(self, program: Program) -> int:
        """What the sum for a cheaper program must stay below."""
        if self.adds_up:  # a jump has no size by itself
            return round(self.cost(program))
        each = [self(instruction) for instruction in program]
        return sum(each) + (min(each) + 1 if each else 0)


class Moves:
    """The instructions to try. A move is an index into `records`, which grows tier by tier."""

    def __init__(
        self, layout: SlotLayout, forms: tuple[Form, ...], constants: Constants, pricing: Pricing
    ) -> None:
        self.layout, self._constants, self.pricing = layout, constants, pricing
        self._groups = form_groups(layout.isa, forms)
        terms = layout.footprint.terms
        self._traits = traits(terms) | operand_traits(terms, layout.isa)
        self._tables: list[Table] = []
        self._waiting = [np.empty(0, MOVE)]
        self._slots = {term: layout.fixed_slot(term) for term in constants.immediates}
        self.records = np.zeros(2, MOVE)
        self.records["tapes"] = -1
        self.related: list[int] = []
        if (relation := layout.footprint.spec.relation) is not TRUE:
            self._compile(relation)

    def gather(self, tier: int) -> Iterator[float]:
        """Build the tables that no earlier tier needed, yielding the work done."""
        counts = self._constants.counts
        for group in self._groups:
            wait = self._constants.widths.get(group.width, 0)
            for number in sorted(group.by_counts) if wait <= tier else ():
                for chosen in itertools.product(counts, repeat=number):
                    fits = not group.width or all(count < group.width for count in chosen)
                    if fits and min(wait + sum(counts[c] for c in chosen), TIERS - 1) == tier:
                        table = group.table(self.layout.registers, chosen)
                        self._waiting.append(self._select(table, tier, wait > 0))
                        yield _SECONDS_A_TABLE + _SECONDS_A_MOVE * len(self._waiting[-1])

    def admit(self, tier: int) -> Array:
        """Add the moves of a gathered tier to `records`, the cheapest and plainest first."""
        waiting = _joined(self._waiting)
        due = waiting["tier"] <= tier
        new, self._waiting = waiting.compress(due), [waiting.compress(~due)]
        order = np.lexsort((new["rarity"], new["immediate"] > 0, new["cost"]))
        self.records = _joined([self.records, new.take(order)])
        return np.arange(len(self.records) - len(new), len(self.records))

    def instruction(self, move: int, solved: int = 0) -> Instruction:
        record, layout = self.records[move], self.layout
        value = layout.starts.get(int(record["bind"][HOLE])) or const(solved, layout.isa.word)
        return self._tables[int(record["table"])].instruction(
            record["row"], layout.registers, value
        )

    def _compile(self, relation: Term) -> None:
        layout, tapes = self.layout, tapes_of(self.layout.isa)
        names = {leaf: var(f"${n}", leaf.width) for n, leaf in enumerate(leaves([relation]))}
        self.records["tapes"][RELATION, 0] = tapes[substitute([relation], names)[0]].start
        for leaf, name in names.items():
            self.related.append(
                layout.finals[leaf] if leaf in layout.finals else layout.fixed_slot(leaf)
            )
            self.records["bind"][RELATION, tapes.input_number(name)] = self.related[-1]

    def _select(self, table: Table, tier: int, is_late: bool) -> Array:
        """The moves that stay in the footprint, once for each immediate that they can take."""
        layout, moves = self.layout, table.moves
        inside = moves["writes"] & ~layout.may_write | moves["reads"] & ~layout.may_read == 0
        slots, waits, samples, fits = self._immediates(table)
        allowed = fits[moves["immediate"]] & inside[:, None]
        allowed[:, 1] &= moves["solves"] > 0
        rows, columns = allowed.nonzero()
        moves = moves.take(rows)
        moves["table"], moves["bind"][:, HOLE] = len(self._tables), slots[columns]
        self._tables.append(table)
        moves["covered"] = (moves["solves"] > 0) & (columns > 1) & (samples[columns] >= 0)
        moves["solves"] *= columns == 1
        wait = tier + moves["tier"] + moves["rarity"] + waits[columns]
        # Forms of an unusual width are delayed for that, and not again for a narrow constant.
        expected = self._traits | (NARROW_CONSTANT if is_late else 0)
        wait += np.bitwise_count(moves["traits"] & ~expected)
        for mask, delay in layout.delays.items():
            wait += delay * ((moves["reads"] | moves["writes"]) & mask != 0)
        moves["tier"], moves["cost"] = np.minimum(wait, TIERS - 1), 1
        if not self.pricing.is_length:
            costs = np.stack([table.costs(self.pricing, sample) for _, sample in _SAMPLES])
            moves["cost"] = costs[samples[columns], rows]
        # A rare instruction is not worth trying with every constant, as long as one is solved for.
        hopeless = (wait > TIERS) & moves["covered"]
        return np.asarray(moves.compress((moves["cost"] < UNENCODABLE) & ~hopeless))

    def _immediates(self, table: Table) -> tuple[Array, Array, Array, Array]:
        """Slot, wait and price sample for no immediate, a solved one, and each constant.

        Last comes which of them fit each kind of immediate in the table.
        """
        ranks, word = self._constants.immediates, self.layout.isa.word
        samples = [
            next(i for i, (limit, _) in enumerate(_SAMPLES) if abs(term.signed) <= limit)
            if term.is_const
            else -1
            for term in ranks
        ]
        fits = [[True, False] + [False] * len(ranks)]
        for kind in table.immediates:
            ones = (1 << kind.width) - 1
            each = (kind.fits(t.value & ones) if t.is_const else kind.width == word for t in ranks)
            fits.append([False, True, *each])
        columns = [SOLVED_SLOT] * 2 + list(self._slots.values()), [0, 0, *ranks.values()]
        return (
            np.array(columns[0]),
            np.array(columns[1]),
            np.array([1, 1, *samples]),
            np.array(fits),
        )


def _joined(parts: list[Array]) -> Array:
    """Concatenate arrays of moves as bytes, which NumPy does far faster than records."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(MOVE)
