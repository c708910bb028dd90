"""Liveness of registers and flags across a function, bit by bit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from operator import or_

from ..machine import Control, Instruction, Isa, Location, Program, RegisterClass
from ..machine.liveness import Live, live_before, written_by
from .calls import Contract, Signature
from .function import END, Block, Function, Label, function_of
from .graph import dataflow

_LANE = 128  # bits of a vector register that are live or dead together


class Transfer(dict[int, int]):
    """What an instruction does to a live set: it maps the live bits `written` to what they need."""

    def __init__(self, written: int, needs: Callable[[int], int]) -> None:
        self.written, self._needs = written, needs
        self._extended: dict[int, Transfer] = {}

    def __missing__(self, live: int) -> int:
        needed = self[live] = self._needs(live)
        return needed

    def before(self, after: int) -> int:
        return after & ~self.written | self[after & self.written]

    def also_reading(self, read: int) -> Transfer:
        if read not in self._extended:
            self._extended[read] = Transfer(self.written, lambda live: self[live] | read)
        return self._extended[read]

    @staticmethod
    def of_sets(read: int, written: int = 0) -> Transfer:
        return Transfer(written, lambda _: read)


class LiveSets:
    """Packs the live bits of a target's whole state into one integer."""

    def __init__(self, isa: Isa) -> None:
        self.isa = isa
        self._places: dict[Location, int] = {}
        place = 0
        for at in (*reversed(isa.locations), *isa.opaque_locations):  # flags make small numbers
            self._places[at], place = place, place + -(-at.width // _unit(at))
        self._fields = [(at, low, _coarse(at, at.mask)) for at, low in self._places.items()]
        self.everything = (1 << place) - 1
        self.status = self.of(isa.status_flags)
        self.stack_pointer = self.of([isa.stack_pointer])
        hidden = (at for at in self._places if at.register_class is RegisterClass.HIDDEN)
        # What every callee and caller may read: the stack pointer, and modes such as a direction.
        self.always = self.of([isa.stack_pointer, *isa.flags, *hidden]) & ~self.status
        self.transfer = lru_cache(1 << 16)(self._transfer)
        self._of_signature = lru_cache(1 << 10)(self._signature_transfer)

    def of(self, locations: Iterable[Location]) -> int:
        bits = 0
        for at in locations:
            bits |= self.pack({at.whole: at.mask})
        return bits

    def pack(self, live: Live) -> int:
        return sum(_coarse(at, mask) << self._places[at] for at, mask in live.items())

    def unpack(self, bits: int) -> dict[Location, int]:
        return {
            at: _fine(at, field)
            for at, place, ones in self._fields
            if (field := bits >> place & ones)
        }

    def transfers(self, block: Block, contract: Contract | None = None) -> list[Transfer]:
        """Return each instruction's transfer. With no `contract`, a call may read everything."""
        found = list(map(self.transfer, block.instructions))
        if call := block.call:
            callee = contract and self._of_signature(contract.signature(call))
            read, written = callee or (self.everything, 0)
            if contract and (link := contract.convention.link_register):
                pointer = contract.convention.frame_pointer
                read |= self.of(filter(None, [link if block.is_tail_call else pointer]))
            found[-1] = Transfer.of_sets(read | found[-1][0], written)
        return found

    def maybe_written(self, block: Block, contract: Contract) -> list[int]:
        """Return what each instruction may change, with all that a callee might."""
        written = [each.written for each in self.transfers(block, contract)]
        if block.terminator and block.control is Control.CALL:
            written[-1] |= self.of(contract.signature(block.terminator).maybe_clobbered)
        return written

    def _transfer(self, instruction: Instruction) -> Transfer:
        def needs(live: int) -> int:
            return self.pack(live_before(self.isa, instruction, self.unpack(live))) | self.always

        return Transfer(self.of(written_by(self.isa, instruction)), needs)

    def _signature_transfer(self, signature: Signature) -> tuple[int, int]:
        return self.of(signature.arguments) | self.always, self.of(signature.clobbered)


@cache
def live_sets(isa: Isa) -> LiveSets:
    return LiveSets(isa)


class Liveness:
    """What is live in each block of a function, as sets of `LiveSets`.

    `at_exit` is live when control goes back to the caller, runs off the end, or leads to a label
    that has no block. `transfers` gives those of a block's instructions.
    """

    def __init__(
        self, function: Function, at_exit: int, transfers: Callable[[Label], Sequence[Transfer]]
    ) -> None:
        blocks = function.blocks
        self._transfers = {label: transfers(label) for label in blocks}
        start = {label: at_exit * block.is_exit for label, block in blocks.items()}
        start |= dict.fromkeys(function.predecessors.keys() - blocks.keys() | {END}, at_exit)
        self.live_out = dataflow(function.predecessors, start, self._through, or_)

    @staticmethod
    def of(function: Function, contract: Contract | Live) -> Liveness:
        """Return the liveness under a contract, or under just what is live at the end."""
        sets, known = live_sets(function.isa), contract if isinstance(contract, Contract) else None
        at_exit = sets.pack(contract.live_out if isinstance(contract, Contract) else contract)
        return Liveness(
            function, at_exit | sets.always, lambda at: sets.transfers(function.blocks[at], known)
        )

    def live_in(self, label: Label) -> int:
        return self._through(label, self.live_out[label])

    def throughout(self, label: Label) -> list[int]:
        """Return what is live before each instruction of a block, and at its end."""
        live = [self.live_out[label]]
        for transfer in reversed(self._transfers[label]):
            live.append(transfer.before(live[-1]))
        return live[::-1]

    def _through(self, label: Label, live: int) -> int:
        for transfer in reversed(self._transfers.get(label, ())):
            live = transfer.before(live)
        return live


def live_at(isa: Isa, program: Program, index: int, at_end: Live) -> Live:
    """Return what is live before one instruction of a program."""
    liveness = Liveness.of(function_of(isa, program, [index]), at_end)
    return live_sets(isa).unpack(liveness.live_in(index if index < len(program) else END))


def _unit(whole: Location) -> int:
    """Return how many bits of a register share one bit of a live set."""
    return 1 if whole.register_class is RegisterClass.GENERAL else min(whole.width, _LANE)


def _coarse(whole: Location, mask: int) -> int:
    if (unit := _unit(whole)) == 1:
        return mask & whole.mask
    lanes = range(-(-whole.width // unit))
    return sum(1 << lane for lane in lanes if mask >> lane * unit & (1 << unit) - 1)


@lru_cache(maxsize=1 << 12)
def _fine(whole: Location, bits: int) -> int:
    if (unit := _unit(whole)) == 1 or not bits:
        return bits & whole.mask
    lanes = range(-(-whole.width // unit))
    return sum((1 << unit) - 1 << lane * unit for lane in lanes if bits >> lane & 1) & whole.mask
