"""One function of a program: its blocks, what is live in them, and its straight-line regions."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache

from ..formats.unwind import Frame
from ..ir import END, Function, Liveness, Transfer, live_sets, partition
from ..machine import Code, Form, Instruction, Isa
from ..machine.cpu import BlockCpu
from ..machine.flow import Role, Shape
from ..term import offset
from .calls import Calls
from .entries import Entries
from .listing import CALLS, ENDINGS, JUMPS, InstructionIndex, reading_all_but, transfer_of
from .stack_frame import copies_of, may_address_below_stack, may_read_below_stack

# In a block, it stands for an instruction of which the index knows only the role.
_OPAQUE = Instruction(Form("opaque", (), lambda _: None, opaque=True))


class FunctionBody:
    """Its lists go by the place of an instruction in the function. Registers are `LiveSets`."""

    def __init__(
        self,
        index: InstructionIndex,
        region: int,
        entries: Entries,
        calls: Calls,
        frames: Sequence[Frame],
    ) -> None:
        self._binary, self._isa, span = index.binary, index.binary.isa, index.span(region)
        self._sets, self._frame_pointer = live_sets(self._isa), index.flow.frame_pointer
        self.region = index.regions[region]
        self.addresses: list[int] = [*index.address[span].tolist(), self.region.end]
        self.operands: list[int] = index.target[span].tolist()
        self._roles: list[int] = index.role[span].tolist()
        self._shapes: list[Shape] = [index.shapes[each] for each in index.shape[span].tolist()]
        self._cuts: list[bool] = [*entries.marked[span].tolist(), True]
        self._transfers = [transfer_of(self._isa, shape) for shape in self._shapes]
        goes_on = (index.role[span] == Role.PLAIN) | (index.role[span] == Role.BARRIER)
        is_fixed = entries.opaque[span] | entries.pinned[span] & goes_on
        for place, (role, is_opaque) in enumerate(zip(self._roles, is_fixed.tolist(), strict=True)):
            if is_opaque:
                self._roles[place] = Role.BARRIER if role == Role.PLAIN else role
                self._transfers[place] = reading_all_but(self._isa, 0)
            elif role in CALLS or role == Role.RETURN:
                self._transfers[place] = calls.transfer(span.start + place)

        for place in entries.unmoved[span].nonzero()[0].tolist():
            self._roles[place] = (
                Role.BARRIER if self._roles[place] == Role.PLAIN else self._roles[place]
            )
        self.keeps = [0] * len(self._roles)  # what an unwinder reads
        # What points into the frame, if that is private: none of its addresses escapes.
        self.frame = [self._sets.stack_pointer] * len(self._roles)
        self._keep_frame_pointer(is_described=bool(frames))
        for frame in frames:
            self._keep_unwinding(frame)
        if region not in entries.with_own_frame or self._frame_may_escape():
            self.frame = [0] * len(self._roles)
        self.live = self._live(self._function(entries.target[span].tolist()))

    def straight_lines(self) -> Iterator[range]:
        """Yield the maximal regions that have one entry and one way to unwind."""
        start = 0
        for place, role in enumerate(self._roles):
            if role != Role.PLAIN:
                start = place + 1
            elif self._ends_line(place):
                yield range(start, place + 1)
                start = place + 1

    def is_straight_line(self, start: int, end: int) -> bool:
        """Whether these instructions lie within one of `straight_lines`."""
        inner = range(start, end - 1)
        return self._roles[start] == Role.PLAIN and not any(map(self._ends_line, inner))

    def has_vectors(self, start: int, end: int) -> bool:
        code = (each.instruction for each in self._shapes[start:end])
        return any(each and each.form.vector for each in code)

    def may_push(self, place: int) -> bool:
        """Whether the word below the stack pointer is dead, from here to the end of the region.

        It is if nothing can address it, or if a call overwrites it before anything may read it.
        """
        if not self._isa.red_zone or self._leaves_red_zone_alone:
            return True
        while place < len(self._roles) and self._roles[place] == Role.PLAIN:
            moves_stack = self._transfers[place].written & self._sets.stack_pointer
            if moves_stack or may_read_below_stack(self._isa, self._instruction(place)):
                return False
            place += 1
        return self._roles[place : place + 1] == [Role.CALL]

    def call_overwrites_push(self, place: int) -> bool:
        """Whether a call overwrites a pushed word, before any jump or step of the stack."""
        stack = self._sets.stack_pointer
        for role, transfer in zip(self._roles[place:], self._transfers[place:], strict=True):
            if role != Role.PLAIN or transfer.written & stack:
                return role in CALLS and not self._isa.convention().link_register
        return False

    def _function(self, targets: list[int]) -> Function:
        """Return the blocks, labelled by place. Their instructions have symbols for constants."""
        places = {address: place for place, address in enumerate(self.addresses[:-1])}
        successors = {}
        for place, role in enumerate(self._roles):
            if role in JUMPS or role in ENDINGS:
                onward = [self.addresses[place + 1]] * (role not in ENDINGS)
                onward += [targets[place]] * (role in JUMPS)
                successors[place] = tuple(places.get(address, END) for address in onward)
        program = [shape.instruction or _OPAQUE for shape in self._shapes]
        return partition(self._isa, program, range(len(program)), successors)

    def _live(self, function: Function) -> list[int]:
        """Return what is live before each instruction, and at the end. All is live at an exit."""
        kept = zip(self._transfers, self.keeps, strict=True)
        transfers = [each.also_reading(keeps | self._sets.always) for each, keeps in kept]

        def of_block(label: int) -> list[Transfer]:
            return transfers[label : label + len(function.blocks[label].addresses)]

        liveness = Liveness(function, self._sets.everything, of_block)
        live = [each for label in function.blocks for each in liveness.throughout(label)[:-1]]
        return [*live, self._sets.everything]

    @cached_property
    def _leaves_red_zone_alone(self) -> bool:
        plain = (place for place, role in enumerate(self._roles) if role == Role.PLAIN)
        return set(self.frame) == {self._sets.stack_pointer} and not any(
            may_address_below_stack(self._isa, self._instruction(place)) for place in plain
        )

    def _instruction(self, place: int) -> Instruction:
        """Return a plain instruction with its own constants, which its shape lacks."""
        start, end = self.addresses[place : place + 2]
        return self._isa.codec.decode(Code(self._binary.code_at(start, end - start))).program[0]

    def _frame_may_escape(self) -> bool:
        """Whether an address in the frame may get to memory or to another register."""
        if Role.BARRIER in self._roles:
            return True
        holders, afterwards = 0, self.frame[1:] + self.frame[-1:]
        for shape, before, after in zip(self._shapes, self.frame, afterwards, strict=True):
            holders |= before  # until it is set up, a frame pointer is the caller's
            if copies_of(self._isa, shape, holders) & ~after:
                return True
        return False

    def _ends_line(self, place: int) -> bool:
        return (
            self._cuts[place + 1]
            or self._roles[place + 1] != Role.PLAIN
            or bool(self._transfers[place].written & self.keeps[place])
        )

    def _keep_frame_pointer(self, is_described: bool) -> None:
        """Keep a frame pointer valid, since profilers follow it whatever the tables say."""
        stack, pointer = self._sets.stack_pointer, self._sets.of([self._frame_pointer])
        written = [each.written for each in self._transfers]
        if self._binary.kind == "pe":  # its unwinder reads the code of epilogues
            self.keeps = [stack] * len(written)
        writers = [place for place, each in enumerate(written) if each & pointer]
        setups = [place for place in writers if _sets_up_frame(self._isa, self._shapes[place])]
        if not setups:
            return
        self.keeps = [kept | pointer for kept in self.keeps]
        start = writers[0] + 1
        in_prologue = not any(self._cuts[1:start]) and not set(self._roles[:start]) & set(JUMPS)
        only_popped = all(written[place] & stack for place in writers[1:])
        if not is_described and setups[0] == writers[0] and in_prologue and only_popped:
            _fill(self.frame, start, len(written), pointer)
            for place in writers[1:]:  # from a pop to the end of its block, it may hold anything
                while place + 1 < len(written) and self._roles[place] not in ENDINGS:
                    place += 1
                    self.frame[place] = stack

    def _keep_unwinding(self, frame: Frame) -> None:
        """Cut the code at each row of the unwind table, and keep what the row reads."""
        rows, pointer = frame.rows(self._isa), self._sets.of([self._frame_pointer])
        edges = [*(row.address for row in rows), frame.address + frame.size]
        places = [bisect_left(self.addresses, edge, hi=len(self._roles)) for edge in edges]
        for row, start, end in zip(rows, places, places[1:], strict=False):
            base, read = _read_by(self._isa, (row.base, row.elsewhere, row.holders))
            self._cuts[start] = self._cuts[end] = True
            _fill(self.keeps, start, end, read)
            _fill(self.frame, start, end, base & pointer)


def _fill(sets: list[int], start: int, end: int, more: int) -> None:
    if more:
        sets[start:end] = [each | more for each in sets[start:end]]


@cache
def _sets_up_frame(isa: Isa, shape: Shape) -> bool:
    """With a link register, the pointer is to a record that may lie anywhere in the frame."""
    assert shape.instruction
    stack, values = isa.stack_pointer.initial, BlockCpu(isa).run([shape.instruction]).written
    if isa.flow and isa.convention().link_register:
        return offset(values[isa.flow().frame_pointer], stack) is not None
    return stack in values.values()


@lru_cache(maxsize=1 << 12)
def _read_by(isa: Isa, rules: tuple[frozenset[int], ...]) -> tuple[int, int]:
    """Return the registers from which a row finds the frame, and all that it reads."""
    assert isa.flow
    sets, numbered = live_sets(isa), list(enumerate(isa.flow().numbered))
    base, elsewhere, holders = (sets.of(at for n, at in numbered if n in each) for each in rules)
    return base, base | holders | sets.of(isa.convention().restored) & ~elsewhere
