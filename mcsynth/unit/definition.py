"""A loaded function, with all that its file says of it beside its code."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from ..formats.linking import Symbol
from ..formats.unwind import Frame
from ..ir import Block, Contract, Function, Label, Signature
from ..machine import Control, Instruction, Operand
from ..machine.operands import terms_of
from ..term import Term
from .decoding import Decoded
from .exceptions import Personality


@dataclass(frozen=True, eq=False)
class Definition:
    symbol: Symbol
    aliases: tuple[Symbol, ...]
    function: Function
    decoded: Decoded
    frames: tuple[Frame, ...]
    personality: Personality | None
    balanced: frozenset[Operand]  # callees that leave the stack pointer as the IR says
    labels: dict[int, Label]  # of the block at each address at which one starts
    # The instructions of `decoded` that load read-only data, and what they are in `function`.
    pooled: dict[Instruction, Instruction]

    @property
    def name(self) -> str:
        return self.symbol.name

    @cached_property
    def pool_addresses(self) -> dict[Term, Term]:
        """Return, for each pool entry that the function loads, where the file has its bytes."""
        pairs = (zip(terms_of(new), terms_of(old), strict=True) for old, new in self.pooled.items())
        return {new: old for each in pairs for new, old in each if new is not old}

    def is_interposable(self, callee: str) -> bool:
        """Whether the function reaches a callee through the linker, which may choose another."""
        return callee in self.decoded.relocated

    def completed(self, contract: Contract, *others: Definition) -> Contract:
        """Add to a contract what the code of this function, and of `others`, shows of its calls."""
        isa, everyone = self.function.isa, (self, *others)
        assert isa.linkage
        linkage, signatures = isa.linkage(), dict(contract.signatures)
        balanced = frozenset[Operand]().union(*(each.balanced for each in everyone))
        calls = [call for each in everyone for call in each.calls]
        for call in calls:
            signature, hidden = contract.signature(call), linkage.hidden_arguments(call)
            if linkage.is_thread_local_call(call):
                signature = Signature((), 0, contract.convention.clobbered)
            pops = 0 if call.operands[0] in balanced else signature.pops
            signatures[call.operands[0]] = replace(
                signature, arguments=signature.arguments + hidden, pops=pops
            )
        # A pass may move a pointer to another register.
        indirect = [call for call in calls if not call.form.jumps]
        if indirect and all(call.operands[0] in balanced for call in indirect):
            default = contract.default_signature or Signature.unknown(contract.convention)
            contract = replace(contract, default_signature=replace(default, pops=0))
        return replace(contract, signatures=signatures)

    def as_successor_of(self, old: Definition) -> Definition:
        """Drop the returns from each callee that `old` shows never to return to it.

        Whether code shows that depends on what happens to follow the call.
        """
        ends = {x.terminator for x in old._calling() if x.terminator and x.terminator.form.jumps}
        ends -= {x.terminator for x in old._calling() if x.successors}
        blocks = self.function.blocks.items()
        cut = {at: replace(x, successors=()) for at, x in blocks if x.terminator in ends}
        return replace(self, function=self.function.with_blocks(cut))

    def _calling(self) -> list[Block]:
        return [x for x in self.function.blocks.values() if x.control is Control.CALL]

    @property
    def calls(self) -> list[Instruction]:
        """Return the calls and the tail calls."""
        return [block.call for block in self.function.blocks.values() if block.call]
