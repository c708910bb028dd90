"""One function's instructions: what unwinding needs at each, what is live, and its runs."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from ..formats.unwind import Frame
from ..machine import Code, Cpu, Instruction, Isa
from ..machine.flow import Flow, Role
from .calls import Calls
from .effects import Bits, Effects
from .entries import Entries
from .listing import CALLS, ENDINGS, JUMPS, InstructionIndex
from .stack_frame import copies_of, may_address_below_stack, may_read_below_stack


class Body:
    """Its lists go by the place of an instruction in the function, and hold sets of `Bits`."""

    def __init__(
        self,
        listing: InstructionIndex,
        region: int,
        entries: Entries,
        effects: Effects,
        calls: Calls,
        frames: Sequence[Frame],
    ) -> None:
        self._listing, self._bits, span = listing, effects.bits, listing.span(region)
        self.region = listing.regions[region]
        self.addresses: list[int] = [*listing.address[span].tolist(), self.region.end]
        self.operands: list[int] = listing.target[span].tolist()
        self._roles: list[int] = listing.role[span].tolist()
        self._shapes: list[int] = listing.shape[span].tolist()
        self._effects = [effects[shape] for shape in self._shapes]
        for place, role in enumerate(self._roles):
            if entries.opaque[span.start + place]:
                self._roles[place] = Role.BARRIER if role == Role.PLAIN else role
                self._effects[place] = effects.barrier
            elif role in CALLS or role == Role.RETURN:
                self._effects[place] = calls.effect(span.start + place)
            elif role == Role.PLAIN and entries.pinned[span.start + place]:
                self._roles[place], self._effects[place] = Role.BARRIER, effects.barrier
        self._cuts: list[bool] = [*entries.marked[span].tolist(), True]
        self.keeps = [0] * len(self._roles)  # what an unwinder reads
        # What points into the frame, if that is private: none of its addresses escapes.
        self.frame = [effects.bits.stack_pointer] * len(self._roles)
        self._frame_pointer = effects.bits.of([listing.flow.frame_pointer])
        self._keep_frame_pointer(is_described=bool(frames))
        for frame in frames:
            self._keep_unwinding(frame)
        if region not in entries.with_own_frame or self._frame_may_escape():
            self.frame = [0] * len(self._roles)
        self.live = self._liveness(entries.target[span].tolist())  # before each, and at the end

    def runs(self) -> Iterator[range]:
        """Within each, control only goes straight on and the way to unwind stays the same."""
        start = 0
        for place, role in enumerate(self._roles):
            if role != Role.PLAIN:
                start = place + 1
            elif self._ends_run(place):
                yield range(start, place + 1)
                start = place + 1

    def is_run(self, start: int, end: int) -> bool:
        """Whether these instructions are all or part of one."""
        return self._roles[start] == Role.PLAIN and not any(
            map(self._ends_run, range(start, end - 1))
        )

    def may_push(self, place: int) -> bool:
        """Whether the word below the stack pointer is dead, from here to the end of the run.

        It is if nothing can address it, or if a call overwrites it before anything may read it.
        """
        isa = self._bits.isa
        if not isa.red_zone or self._leaves_red_zone_alone:
            return True
        while place < len(self._roles) and self._roles[place] == Role.PLAIN:
            moves_stack = self._effects[place].written & self._bits.stack_pointer
            if moves_stack or may_read_below_stack(isa, self._instruction(place)):
                return False
            place += 1
        return self._roles[place : place + 1] == [Role.CALL]

    @cached_property
    def _leaves_red_zone_alone(self) -> bool:
        plain = (place for place, role in enumerate(self._roles) if role == Role.PLAIN)
        return set(self.frame) == {self._bits.stack_pointer} and not any(
            may_address_below_stack(self._bits.isa, self._instruction(place)) for place in plain
        )

    def _instruction(self, place: int) -> Instruction:
        """A plain instruction with its own constants, which its shape lacks."""
        start, end = self.addresses[place : place + 2]
        code = Code(self._listing.binary.code_at(start, end - start))
        return self._bits.isa.codec.decode(code).program[0]

    def _frame_may_escape(self) -> bool:
        """Whether an address in the frame may get to memory or to another register."""
        if Role.BARRIER in self._roles:
            return True
        listing, bits, holders = self._listing, self._bits, 0
        for place, shape in enumerate(self._shapes):
            holders |= self.frame[place]  # until it is set up, a frame pointer is the caller's
            instruction = listing.shapes[shape].instruction
            for register in (bits.isa.stack_pointer, listing.flow.frame_pointer):
                if instruction and holders & bits.of([register]):
                    known = self.frame[min(place + 1, len(self.frame) - 1)]
                    copies = copies_of(bits.isa, instruction, register)
                    if any(at is None or bits.of([at]) & ~known for at in copies):
                        return True
        return False

    def _ends_run(self, place: int) -> bool:
        return (
            self._cuts[place + 1]
            or self._roles[place + 1] != Role.PLAIN
            or bool(self._effects[place].written & self.keeps[place])
        )

    def _keep_frame_pointer(self, is_described: bool) -> None:
        """Profilers follow the chain of frame pointers, whatever the tables say."""
        listing, effects, bits = self._listing, self._effects, self._bits
        if listing.binary.kind == "pe":  # its unwinder reads the code of epilogues
            self.keeps = [bits.stack_pointer] * len(effects)
        writers = [
            place for place, each in enumerate(effects) if each.written & self._frame_pointer
        ]
        instructions = (listing.shapes[self._shapes[place]].instruction for place in writers)
        sets_up = [_sets_up_frame(bits.isa, each) for each in instructions]
        if not any(sets_up):
            return
        self.keeps = [kept | self._frame_pointer for kept in self.keeps]
        start = writers[0] + 1
        in_prologue = not any(self._cuts[1:start]) and not set(self._roles[:start]) & set(JUMPS)
        only_popped = all(effects[place].written & bits.stack_pointer for place in writers[1:])
        if not is_described and sets_up[0] and in_prologue and only_popped:
            self._fill(self.frame, start, len(effects), self._frame_pointer)
            for place in writers[1:]:  # from a pop to the end of its block, it may hold anything
                while place + 1 < len(effects) and self._roles[place] not in ENDINGS:
                    place += 1
                    self.frame[place] = bits.stack_pointer

    def _keep_unwinding(self, frame: Frame) -> None:
        rows = frame.rows(self._bits.isa)
        edges = [*(row.address for row in rows), frame.address + frame.size]
        places = [bisect_left(self.addresses, edge, hi=len(self._roles)) for edge in edges]
        for row, start, end in zip(rows, places, places[1:], strict=False):
            base, read = _read_by(self._listing.flow, self._bits, row[1:4])
            self._cuts[start] = self._cuts[end] = True
            self._fill(self.keeps, start, end, read)
            if base & self._frame_pointer:
                self._fill(self.frame, start, end, self._frame_pointer)

    @staticmethod
    def _fill(sets: list[int], start: int, end: int, more: int) -> None:
        sets[start:end] = [each | more for each in sets[start:end]]

    def _liveness(self, targets: list[int]) -> list[int]:
        """Where control leaves the function, all is live."""
        effects, keeps, always, count = self._effects, self.keeps, self._bits.always, len(targets)
        places = {address: place for place, address in enumerate(self.addresses)}
        goes_on = [role not in ENDINGS for role in self._roles]
        goes_to, comes_from = {}, defaultdict(list)
        for place, role in enumerate(self._roles):
            if role in JUMPS:
                goes_to[place] = places.get(targets[place], count)
                comes_from[goes_to[place]].append(place)
        live, waiting = [0] * count + [self._bits.everything], [count - 1]
        while waiting:
            for place in range(waiting.pop(), -1, -1):
                after = live[place + 1] if goes_on[place] else 0
                if place in goes_to:
                    after |= live[goes_to[place]]
                effect = effects[place]
                before = (
                    after & effect.kept | effect[after & effect.written] | keeps[place] | always
                )
                if not before & ~live[place]:
                    break
                live[place] |= before
                if place in comes_from:
                    waiting += comes_from[place]
        return live


@lru_cache(maxsize=1 << 12)
def _sets_up_frame(isa: Isa, instruction: Instruction) -> bool:
    return isa.stack_pointer.initial in Cpu(isa).run([instruction]).written.values()


@lru_cache(maxsize=1 << 12)
def _read_by(flow: Flow, bits: Bits, rules: tuple[frozenset[int], ...]) -> tuple[int, int]:
    """The registers from which a row finds the frame, and all that it reads."""
    base, elsewhere, holders = (
        bits.of(at for number, at in enumerate(flow.numbered) if number in each) for each in rules
    )
    return base, base | holders | bits.of(bits.isa.convention().preserved) & ~elsewhere
