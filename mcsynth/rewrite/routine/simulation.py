"""The proof that a pruned block does what its node does.

Both start from the node's facts, and the block from garbage wherever it claims to need nothing.
It must end with all that its successors need, take the same branch, and meet the checker's
obligations on faults, accesses and the stack. By induction the whole result is then right.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...budget import Budget
from ...machine import Access, Location
from ...proof import Verdict
from ...proof.obligations import obligations
from ...proof.prover import prove
from ...spec import Goal, Spec
from ...term import Term, all_of, const, eq, extract, insert, memory, symbol, var
from .facts import STACK, World, unknown
from .graph import Node
from .knowing import KnowingCpu
from .narrow import Needs
from .prune import Pruned
from .source import Cell, cell_at


def simulates(world: World, node: Node, block: Pruned, decides: bool, budget: Budget) -> Verdict:
    isa, needs = world.isa, block.after
    old = KnowingCpu(world, node.facts)
    old.run(step.instruction for step in node.steps)
    code = isa.codec.encode(tuple(each.instruction for each in block.kept))
    new = ForgetfulCpu(world, node, block.before)
    new.run(isa.codec.decode(code).program)
    if node.branch and decides:
        new.run([node.branch.instruction])

    goals = {at: Goal(old.peek(at), _care(old, at, needs)) for at in isa.locations}
    spec = Spec(
        isa,
        goals,
        old.memory if needs.memory else new.memory,
        allowed=(*old.accesses, *_at_any_depth(world, old.accesses)),
        stack_values=tuple(old.stack_values),
    )
    claims = [each.claim for each in obligations(spec, new)]
    untouched = block.before.frame.difference(old.stored, new.stored)  # both hold what they held
    claims += [eq(_byte(old, cell), _byte(new, cell)) for cell in sorted(needs.frame - untouched)]
    if decides:
        claims.append(eq(old.exits[-1][0], new.exits[-1][0]))
    decided = (step for step in node.steps if step.instruction.form.transfers)
    for step, (when, _) in zip(decided, old.exits, strict=True):
        claims += [] if step.taken is None else [eq(when, int(step.taken))]
    for facts in (each.facts for each in node.successors if each):
        claims += [eq(old.peek(at), value) for at, value in facts.registers.items()]
        claims += [eq(y, x) for at, x in facts.cells.items() if (y := _byte(old, at)) is not x]
    return prove(all_of(claims), budget, ~old.faults, word=isa.word)


def _at_any_depth(world: World, accesses: list[Access]) -> Iterator[Access]:
    """No signal handler overwrites what lies outside the frame, however little of that is made."""
    for access in accesses if world.private else ():
        if not world.is_private(cell_at(access.address)):
            yield replace(access, level=symbol(STACK, world.isa.word))


class ForgetfulCpu(KnowingCpu):
    """Holds garbage in all bits of registers, bytes of the frame and memory that are not needed."""

    def __init__(self, world: World, node: Node, needs: Needs) -> None:
        cells = {
            cell: value
            for cell, value in node.facts.cells.items()
            if (cell in needs.frame if world.is_private(cell) else needs.memory)
        }
        super().__init__(world, replace(node.facts, cells=cells))
        self._needs = needs
        for at in self.isa.locations:
            garbage, bits = var(f"garbage {at.name}", at.width), needs.bits.get(at, 0) & at.mask
            self.written[at] = _mixed(self.peek(at), garbage, bits)
        if not needs.memory:
            self.memory = memory("garbage", self.isa.byte_order)

    def byte(self, cell: Cell) -> Term | None:
        is_lost = cell not in self.stored and cell not in self._needs.frame
        if is_lost and self.world.is_private(cell):
            return var(f"garbage {cell.offset}", 8)
        return super().byte(cell)


def _mixed(value: Term, garbage: Term, bits: int) -> Term:
    """`value` in the given bits. Low bits are said as a part, which reading that part undoes."""
    if bits and not bits & bits + 1:
        return insert(garbage, extract(value, 0, bits.bit_length()), 0)
    return value & bits | garbage & ~bits


def _care(cpu: KnowingCpu, at: Location, needs: Needs) -> Term:
    return ~cpu.undefined.get(at, const(0, at.width)) & needs.bits.get(at, 0)


def _byte(cpu: KnowingCpu, cell: Cell) -> Term:
    return cpu.byte(cell) or unknown(cell)
