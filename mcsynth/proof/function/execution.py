"""Symbolic execution of one function, from a cut point to all the next ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import reduce
from heapq import heappop, heappush
from typing import NamedTuple

from ...budget import Budget
from ...ir import Block, Function, JumpTable, Label
from ...machine import UNLINKED, Address, Control, Convention, Instruction, Location, OpaqueEffect
from ...machine.cpu import BlockCpu
from ...machine.paths import Path, load_on_each_path, merged, parting
from ...machine.pools import is_aligned
from ...term import (
    FALSE,
    TRUE,
    Term,
    all_of,
    any_of,
    const,
    eq,
    extract,
    ite,
    leaves,
    linear_form,
    offset,
    sext,
    subterms,
    var,
    zext,
)
from .frame import Escapes, PrivateFrame, slots
from .symbols import holder, with_whole_symbols

# Every opaque instruction that must keep its order reads this and then writes it.
ORDER = Location("the order of opaque instructions", 64)
# The prefix of the variables whose value nothing defines, or that an opaque instruction gives.
ARBITRARY = "?"

# Other threads may see and change all memory at an atomic access.
_FENCE = OpaqueEffect("fence", (), (), any_memory=True, ordered=True)

_PAGE = 4096  # bytes. A deeper frame needs its probes, so it counts as memory.
_MOST_CONSTANTS = 64  # entries of a table, for a load with an unknown index to look into it

# Gives the results of an opaque instruction, from its name, its inputs, their widths and its guard.
Apply = Callable[[str, tuple[Term, ...], list[int], Term], list[Term]]


class Undecidable(Exception):
    """This attempt gives no verdict, for the reason in its argument."""


class State(NamedTuple):
    registers: Mapping[Location, Term]  # one that is not listed holds its initial value
    frame: PrivateFrame
    memory: Term

    def __call__(self, location: Location) -> Term:
        return location.part_of(self.registers.get(location.whole, location.whole.initial))


class Reason(Enum):
    """Why execution stopped. The values are for messages."""

    CUT = "goes on"
    CALL = "calls"
    RETURN = "returns"
    TRAP = "traps"
    EXIT = "leaves the code"
    UNREACHABLE = "has no code to go on with"
    BOUND = "is still in a loop"


@dataclass(frozen=True)
class Stop:
    """Execution stops in `state` if `guard` holds. A call has not been made yet, a return has."""

    reason: Reason
    label: Label  # of the block at whose start (a cut, an exit) or end it stops
    guard: Term
    state: State
    target: Term | None = None  # of a call or a return


class _Way(NamedTuple):
    path: Path
    frame: PrivateFrame


class RegionCpu(BlockCpu):
    """Runs the blocks between cut points, and merges the states where paths meet.

    `name` makes its new variables unlike those of other regions. Both functions use the same
    names, so where the old one has an arbitrary value, that is chosen to be the new one's.
    """

    def __init__(
        self, function: Function, convention: Convention, name: str, private: bool, apply: Apply
    ) -> None:
        super().__init__(function.isa)
        self.frame, self.private = PrivateFrame(self.isa.byte_order), private
        self.constants: dict[Term, int] = {}  # the size of each table or constant that it has read
        self.bottom = self.top = 0  # of a private frame, as far as it has been used
        self.written_top = self.passed_top = 0  # of what it stores to, and what callees may
        self.addresses: dict[object, Term] | None = None  # by their linear forms
        self.keeps_accesses = False  # as in `Contract`
        # It may give TRUE or FALSE for a branch's condition where that is proved.
        self.decide: Callable[[Term], Term] = lambda condition: condition
        self._function, self._convention, self._name = function, convention, name
        self._apply, self._base = apply, self.isa.stack_pointer.initial
        self._drawn: Counter[str] = Counter()
        self._lowest = 0  # of the current instruction's accesses to the frame
        self._target: Term | None = None  # of the latest call
        self._target_place = Location("target", self.isa.word)  # holds it while paths are merged
        self._has_merged = False
        self._entries: dict[Term, tuple[JumpTable, Term]] = {}  # with each one's offset
        self._pointers: dict[Term, bool] = {}
        self._is_made = TRUE  # whether the current instruction makes its accesses

    def explore(
        self,
        state: State,
        start: Label,
        cuts: Container[Label],
        is_inside: bool,
        rounds: int,
        budget: Budget,
        passing: tuple[Label, int] | None = None,
    ) -> list[Stop]:
        """Return all the ways to stop. If it `is_inside` `start`, a cut there is behind it.

        `passing` is a cut that does not count before so many back edges have been taken.
        """
        blocks, rank = self._function.blocks, self._function.rank
        stops: dict[tuple[Reason, Label], list[_Way]] = {}
        waiting: dict[tuple[int, int, Label], list[_Way]] = {}
        queue: list[tuple[int, int, Label]] = []
        returns: dict[Instruction | None, Label] = {}

        def arrive(label: Label, way: _Way, lap: int, stops_at_cut: bool = True) -> None:
            stops_at_cut &= not (passing and label == passing[0] and lap < passing[1])
            if label not in blocks:
                stops.setdefault((Reason.EXIT, label), []).append(way)
            elif stops_at_cut and label in cuts:
                stops.setdefault((Reason.CUT, label), []).append(way)
            elif lap > rounds:
                stops.setdefault((Reason.BOUND, label), []).append(way)
            else:
                if (key := (lap, rank[label], label)) not in waiting:
                    heappush(queue, key)
                waiting.setdefault(key, []).append(way)

        first = _Way(Path((), dict(state.registers), {}, state.memory), state.frame)
        arrive(start, first, 0, stops_at_cut=not is_inside)
        self.stack_values = [state(self.isa.stack_pointer)]
        while queue:
            lap, _, label = key = heappop(queue)
            budget.spend(1e-4 * (1 + len(blocks[label].body)))
            if budget.exhausted:
                raise Undecidable("neither a proof nor a counterexample was found in the time")
            for outcome, way in self._run_block(blocks[label], self._merged(waiting.pop(key))):
                if outcome is Reason.RETURN:  # one stop, however often the return is repeated
                    label = returns.setdefault(blocks[label].terminator, label)
                if isinstance(outcome, Reason):
                    stops.setdefault((outcome, label), []).append(way)
                else:
                    arrive(outcome, way, lap + (rank.get(outcome, len(rank)) <= rank[label]))
        return [self._stop(*key, self._merged(ways)) for key, ways in stops.items()]

    def _stop(self, reason: Reason, label: Label, way: _Way) -> Stop:
        path, target = way.path, way.path.written.pop(self._target_place, None)
        state = State(path.written, way.frame, path.memory)
        return Stop(reason, label, all_of(path.conditions), state, target)

    def _run_block(self, block: Block, way: _Way) -> Iterator[tuple[Label | Reason, _Way]]:
        conditions, self.frame = way.path.conditions, way.frame
        self.written, self.memory = dict(way.path.written), way.path.memory
        self.guard, self.undefined = all_of(conditions), {}
        for instruction in block.instructions:
            self._step(instruction)
        outcomes: list[tuple[Label | Reason, Term]]
        if block.control is Control.BRANCH:
            taken = self.decide(self.exits[-1][0])
            outcomes = [(block.successors[0], ~taken), (block.successors[1], taken)]
        elif block.control is Control.INDIRECT_JUMP and block.successors:
            outcomes = self._cases(self.exits[-1][1])
        elif block.control is Control.CALL or block.is_exit:
            target = self._target if block.control is Control.CALL else self.exits[-1][1]
            assert target
            self.written[self._target_place] = target
            outcomes = [(Reason.RETURN if block.control is Control.RETURN else Reason.CALL, TRUE)]
        else:
            ending = Reason.TRAP if block.control is Control.TRAP else Reason.UNREACHABLE
            outcomes = [(next(iter(block.successors), ending), TRUE)]
        for outcome, when in outcomes:
            all_conditions = conditions + (when,) * (when is not TRUE)
            if all_of(all_conditions) is not FALSE:
                yield outcome, _Way(Path(all_conditions, self.written, {}, self.memory), self.frame)

    def _step(self, instruction: Instruction) -> None:
        faults, before, self._lowest = self.faults, self.peek(self.isa.stack_pointer), 0
        count, self._is_made = len(self.accesses), TRUE
        self.run([instruction])
        if self._is_made is not TRUE:  # a masked access does not show that its bytes are there
            made = self.accesses[count:]
            self.accesses[count:] = [replace(x, guard=x.guard & self._is_made) for x in made]
        if instruction.form.synchronizes and not instruction.form.opaque and self.accesses[count:]:
            self.opaque(_FENCE)
        if instruction.form.control is Control.TRAP:  # a trap must stay, unlike a divide fault
            self.faults = faults
        if self.private and (self._lowest or self.peek(self.isa.stack_pointer) is not before):
            levels = self.level(before), self.level(self.peek(self.isa.stack_pointer))
            red_zone = self._convention.red_zone
            is_ours = -_PAGE <= levels[1] <= 0 or instruction.form.control is Control.RETURN
            if not is_ours or self._lowest < min(levels) - red_zone:
                raise Escapes
            self.bottom = min(self.bottom, self._lowest, levels[1])
            self.frame = self.frame.above(levels[1] - red_zone)  # a signal may overwrite the rest

    def level(self, address: Term) -> int:
        """Return an address in a private frame as an offset."""
        if (distance := offset(address, self._base)) is None:
            raise Escapes
        return distance

    def _merged(self, ways: list[_Way]) -> _Way:
        """The latest to part meet first, so that nested branches give nested choices."""

        def merge(a: _Way, b: _Way) -> _Way:
            choice, frame = parting(a.path, b.path)[0], a.frame
            self._has_merged |= a.path.memory is not b.path.memory
            if a.frame is not b.frame:
                frame = frame.stored(
                    (slot[0], ite(choice, self.held(a.frame, *slot), self.held(b.frame, *slot)))
                    for slot in slots([a.frame, b.frame])
                    if a.frame.written.get(slot[0]) != b.frame.written.get(slot[0])
                )
            return _Way(merged(a.path, b.path), frame)

        way = reduce(merge, reversed(ways))
        return way._replace(path=replace(way.path, written=dict(way.path.written)))

    def _cases(self, target: Term) -> list[tuple[Label | Reason, Term]]:
        """Return when a jump through a table goes to each case."""
        for entry in (leaf for leaf in leaves([target]) if leaf in self._entries):
            table, distance = self._entries[entry]
            step = (sext if table.is_signed else zext)(entry, self.isa.word) * table.scale
            astray = with_whole_symbols(target - step - table.base)
            # Only the base of position-independent code is taken to be reloaded as it was.
            parts = leaves([astray])
            is_rebased = any(each.name.startswith(UNLINKED) for each in parts)
            if self._entries.keys() & parts or not (is_rebased or eq(astray, 0) is TRUE):
                break
            chosen: dict[Label | Reason, Term] = {}
            for index, case in enumerate(table.cases):
                chosen[case] = chosen.get(case, FALSE) | eq(distance, index * table.size)
            chosen = {case: eq(astray, 0) & when for case, when in chosen.items()}
            return [*chosen.items(), (Reason.UNREACHABLE, ~any_of(chosen.values()))]
        raise Undecidable("an indirect jump does not go through its table")

    def call(self, target: Term) -> None:
        self._target = target

    def require_aligned(self, operand: Address) -> None:
        """The old code may be taken not to fault there, and the new must not."""
        super().require_aligned(operand)
        self.fault_if(~is_aligned(*self.alignments[-1][:2]))

    def arbitrary(self, place: Location | Address) -> Term:
        is_flag = isinstance(place, Location) and place.width == 1
        return self._draw(f"undefined {place if is_flag else 'result'}", place.width)

    def _draw(self, kind: str, width: int) -> Term:
        self._drawn[kind] += 1
        return var(f"{ARBITRARY}{kind} {self._name}.{self._drawn[kind]}", width)

    def held(self, frame: PrivateFrame, start: int, size: int) -> Term:
        return frame.load(start, size, self._unwritten)

    def _unwritten(self, start: int, size: int) -> Term:
        """Return what the frame holds before it is written: the caller's values, or garbage."""
        word = self.isa.word // 8
        if start + size <= 0:
            return self._draw(f"stack {start} {size}", 8 * size)
        firsts = range(start - start % word, start + size, word)
        words = PrivateFrame(self.isa.byte_order).stored(
            (at, stack_word(at, word)) for at in firsts
        )
        return self.held(words, start, size)

    def address(self, operand: Address) -> Term:
        """Give equal sums one term: an unrolled loop has `i*8 + 8` where the old has `(i+1)*8`."""
        address = super().address(operand)
        if self.addresses is None:
            return address
        addends, number = linear_form(address)
        return self.addresses.setdefault((frozenset(addends.items()), number), address)

    def load(self, address: Term, width: int) -> Term:
        if (start := self._in_frame(address, width)) is not None:
            value = self.held(self.frame, start, width // 8)
            if start < 0 and start not in self.frame.written:  # garbage stays as it was read
                self.frame = self.frame.stored([(start, value)])
            return value
        whole = with_whole_symbols(address)
        if pointer := self._function.slots.get(whole) if width == self.isa.word else None:
            return pointer
        tables, constants = self._function.jump_tables, self._function.constants
        if (name := holder(tables, whole)) and width == 8 * tables[name].size:
            self.constants[name] = len(tables[name].cases) * tables[name].size
            super().load(whole, width)
            entry = self._draw(f"entry of {name}", width)
            self._entries[entry] = tables[name], with_whole_symbols(whole - name)
            return entry
        if name := holder(constants, whole):
            self.constants[name] = len(constants[name])
            return self._load_constant(whole, width, constants[name], whole - name)
        return self._load_memory(address, width)

    def _load_memory(self, address: Term, width: int) -> Term:
        loaded = super().load(address, width)
        if self.keeps_accesses:  # another thread or a device may have written anything
            return self._observed(f"load {width}", (address,), [width])[0]
        return load_on_each_path(self.memory, address, width) if self._has_merged else loaded

    def _load_constant(self, address: Term, width: int, data: bytes, distance: Term) -> Term:
        size, distance = width // 8, with_whole_symbols(distance)

        def held(at: int) -> Term:
            return const(int.from_bytes(data[at : at + size], self.isa.byte_order), width)

        if distance.is_const and 0 <= distance.signed <= len(data) - size:
            return held(distance.value)
        value = self._load_memory(address, width)
        if len(data) <= _MOST_CONSTANTS * size:
            for at in range(0, len(data) - size + 1, size):
                value = ite(eq(distance, at), held(at), value)
        return value

    def _observed(self, name: str, inputs: tuple[Term, ...], widths: list[int]) -> list[Term]:
        """Treat an access as an opaque instruction that must keep its order."""
        widths = [ORDER.width, *widths]
        self[ORDER], *results = self._apply(name, (self[ORDER], *inputs), widths, self.guard)
        return results

    def store(self, address: Term, value: Term) -> None:
        if self.keeps_accesses:
            self._observed("store", (address, value), [])
        if (start := self._in_frame(address, value.width)) is not None:
            self.frame = self.frame.stored([(start, value)])
            self.written_top = max(self.written_top, start + value.width // 8)
        else:
            self.hand_out(value)
            super().store(address, value)

    def _in_frame(self, address: Term, width: int) -> int | None:
        if not self.points_into_frame(address):
            return None
        start = self.level(address)
        self._lowest, self.top = min(self._lowest, start), max(self.top, start + width // 8)
        return start

    def points_into_frame(self, value: Term) -> bool:
        """Whether a value may be made from an address in a private frame. No flag holds one."""
        known = self._pointers
        for term in subterms([value], known) if self.private else ():
            known[term] = term is self._base or (term.width > 1 and any(map(known.get, term.args)))
        return known.get(value, False)

    def hand_out(self, *values: Term) -> None:
        """Note that values go where they cannot be followed."""
        if any(map(self.points_into_frame, values)):
            raise Escapes

    def opaque(self, effect: OpaqueEffect) -> None:
        """Stores come first, since their addresses may use a register that is written."""
        order = (ORDER,) * effect.ordered
        writes = sorted(effect.writes + order, key=lambda place: isinstance(place, Location))
        inputs = [self[each] for each in effect.reads + order]
        self.hand_out(*inputs)
        for operand in effect.reads + effect.writes:
            if isinstance(operand, Address) and operand.width > self.isa.word:
                inputs.append(self._misalignment(self.address(operand), operand.width // 8))
        inputs += [self.memory] * effect.any_memory
        widths = [1] + [place.width for place in writes] + [0] * effect.any_memory
        self._is_made, *results = self._apply(effect.name, tuple(inputs), widths, self.guard)
        for place, result in zip(writes, results, strict=False):
            self[place] = result
        self.memory = results[-1] if effect.any_memory else self.memory

    def _misalignment(self, address: Term, size: int) -> Term:
        """An instruction with a wide operand may fault unless that is aligned."""
        bits = (size - 1).bit_length()
        is_private = self.points_into_frame(address)
        return const(self.level(address), bits) if is_private else extract(address, 0, bits)


def stack_word(start: int, size: int) -> Term:
    """Return the variable for a word that the caller has put on the stack."""
    return var(f"stack {start}", 8 * size)
