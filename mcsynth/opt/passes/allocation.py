"""Assigning registers anew: coalescing copies, and moving slots of the frame into registers.

A web is one value's definitions and uses. Each starts in the place that it had, and moves only
where it meets no web that it interferes with, so the assignment is valid after every step.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from ...ir import Block, Contract, Function, Label, Liveness, live_sets, reachable
from ...machine import (
    Address,
    Instruction,
    Isa,
    Location,
    Operand,
)
from ...machine.effects import effects
from ...machine.operands import encoded_size, register_choices, registers_of, same_part
from .operands import copy_of, is_slot, operand_roles, refitted


@dataclass(eq=False)
class _Web:
    place: Location
    allowed: set[Location]  # the registers that all its instructions take; none if it must stay
    neighbours: set[_Web] = field(default_factory=set)
    uses: int = 0
    merged_into: _Web | None = None

    @property
    def root(self) -> _Web:
        web = self
        while web.merged_into:
            web.merged_into, web = web.merged_into.merged_into or web.merged_into, web.merged_into
        return web

    def absorb(self, other: _Web) -> None:
        if (web := self.root) is not (other := other.root):
            other.merged_into, web.uses = web, web.uses + other.uses
            web.allowed &= other.allowed
            web.neighbours |= other.neighbours

    def interfering(self) -> set[_Web]:
        self.neighbours = {each.root for each in self.neighbours}
        return self.neighbours - {self}


# The webs that an instruction reads, and those that it writes, by their places.
_Webs = tuple[dict[Location, _Web], dict[Location, _Web]]


def allocate_registers(
    function: Function,
    contract: Contract,
    registers: Sequence[Location],
    movable: Collection[Location],
) -> Function:
    """Move values to the first of `registers` that fit. Values elsewhere move if `movable`."""
    graph = _Interference(function, contract, registers, movable)
    for to, source in graph.copies:
        _coalesce(to.root, source.root, registers, contract.convention.preserved)
    for web in sorted({each.root: None for each in graph.webs}, key=lambda web: -web.uses):
        if web.place not in contract.convention.clobbered:  # a slot, or it needs a save
            web.place = _free_register(web, registers) or web.place
    return _assigned(function, graph)


def with_short_encodings(
    function: Function, contract: Contract, registers: Sequence[Location]
) -> Function:
    """Exchange two of `registers` wherever that saves bytes, as it does if it saves prefixes.

    The webs in either that interfere with each other, a Kempe chain, must change places together.
    """
    isa, graph = function.isa, _Interference(function, contract, registers, ())
    code = [
        pair
        for label, block in function.blocks.items()
        for pair in zip(block.body, graph.instructions[label], strict=False)
    ]
    users: dict[_Web, set[int]] = {each.root: set() for each in graph.webs}
    for index, (instruction, webs) in enumerate(code):
        for at, side in product(registers_of(instruction), webs):
            if web := side.get(at.whole):
                users[web.root].add(index)

    def size(indexes: Iterable[int]) -> float:
        renamed = tuple(_renamed(isa, *code[index]) for index in indexes)
        return encoded_size(isa, tuple(filter(None, renamed))) if all(renamed) else math.inf

    def try_exchange(web: _Web, other: Location) -> None:
        swap = {web.place: other, other: web.place}
        chain = reachable([web], lambda x: (y for y in x.interfering() if y.place in swap))
        if all(swap[each.place] in each.allowed for each in chain):
            touched = set().union(*(users[each] for each in chain))
            before = size(touched)
            for _ in range(2):  # and back again, unless it gains
                for each in chain:
                    each.place = swap[each.place]
                if size(touched) < before:
                    break

    for web in sorted(users, key=lambda web: -len(users[web])):
        for other in registers if users[web] else ():
            if other is not web.place and other in web.allowed:
                try_exchange(web, other)
    return _assigned(function, graph)


def _assigned(function: Function, graph: _Interference) -> Function:
    changed = {}
    for label, block in function.blocks.items():
        pairs = zip(block.body, graph.instructions[label], strict=False)
        body = [_renamed(function.isa, each, webs) for each, webs in pairs]
        if None in body:  # operands that each fit may not go together
            return function
        changed[label] = replace(block, body=tuple(filter(None, body)))
    return function.with_blocks(changed)


def _free_register(
    web: _Web, registers: Iterable[Location], avoided: Location | None = None
) -> Location | None:
    taken = {avoided, *(each.place for each in web.interfering())}
    return next((at for at in registers if at in web.allowed and at not in taken), None)


def _coalesce(
    a: _Web, b: _Web, registers: Sequence[Location], costly: Collection[Location]
) -> None:
    """Give both webs one register, if need be by moving the webs that are in the way."""
    if a is b or b in a.interfering():
        return
    for place in dict.fromkeys((b.place, a.place, *registers)):
        if is_slot(place) or not all(place in {x.place, *x.allowed} for x in (a, b)):
            continue
        spare = [at for at in registers if at not in costly]
        if place in costly and place not in (a.place, b.place):
            continue
        in_the_way = [x for x in a.interfering() | b.interfering() if x.place is place]
        homes = [_free_register(each, spare, place) for each in in_the_way]
        if None not in homes:
            for web, home in zip(in_the_way, filter(None, homes), strict=True):
                web.place = home
            a.absorb(b)
            a.place = place
            return


def _renamed(isa: Isa, instruction: Instruction, webs: _Webs) -> Instruction | None:
    def moved(part: Location, is_written: bool = False) -> Location:
        read, written = (each.get(part.whole) for each in webs)
        web = written if written and (is_written or not read) else read  # as in `xor eax, eax`
        return same_part(part, web.root.place, isa) if web else part

    def operand(old: Operand, role: tuple[bool, bool]) -> Operand:
        if isinstance(old, Address):
            return replace(
                old, base=old.base and moved(old.base), index=old.index and moved(old.index)
            )
        return moved(old, role[1]) if isinstance(old, Location) else old

    if instruction.form.opaque:
        return instruction
    roles = operand_roles(isa, instruction.form)
    return refitted(isa, instruction, tuple(map(operand, instruction.operands, roles)))


class _Interference:
    def __init__(
        self,
        function: Function,
        contract: Contract,
        registers: Sequence[Location],
        movable: Collection[Location],
    ) -> None:
        self._isa, self._contract, self._registers = function.isa, contract, registers
        self._movable, sets = {*registers, *movable}, live_sets(function.isa)
        self._bits = {at: sets.of([at]) for at in function.isa.registers}
        self._sets, self._liveness = sets, Liveness.of(function, contract)
        self.webs: list[_Web] = []
        self.copies: list[tuple[_Web, _Web]] = []
        self.instructions: dict[Label, list[_Webs]] = {}
        entering = {at: self._new_webs(self._liveness.live_in(at)) for at in function.blocks}
        first = entering[function.entry].values()
        for web in first:
            web.neighbours.update(first)
        self._pin(each for each in first if not is_slot(each.place))
        for label, block in function.blocks.items():
            current = self._walk(label, block, dict(entering[label]))
            if block.is_exit or not entering.keys() >= {*block.successors}:
                self._pin(current[at] for at in self._among(self._liveness.live_out[label]))
            for successor in function.edges[label]:
                for place, web in entering.get(successor, {}).items():
                    web.absorb(current[place])

    def _among(self, bits: int) -> list[Location]:
        return [at for at, own in self._bits.items() if bits & own]

    def _new_webs(self, bits: int) -> dict[Location, _Web]:
        webs = {
            x: _Web(x, {*self._registers} if x in self._movable else set())
            for x in self._among(bits)
        }
        self.webs += webs.values()
        return webs

    @staticmethod
    def _pin(webs: Iterable[_Web]) -> None:
        for web in webs:
            web.root.allowed = set()

    def _walk(
        self, label: Label, block: Block, current: dict[Location, _Web]
    ) -> dict[Location, _Web]:
        """Return the web of each register that is live at the block's end."""
        lives, self.instructions[label] = self._liveness.throughout(label), []
        transfers = self._sets.transfers(block, self._contract)
        changes = self._sets.maybe_written(block, self._contract)
        for index, instruction in enumerate(block.instructions):
            transfer, after = transfers[index], lives[index + 1]
            changed, is_fixed = changes[index], instruction.form.opaque or index == len(block.body)
            # An operand whose value does not matter needs a web too, but no register of its own.
            named = self._sets.of(at.whole for at in registers_of(instruction))
            read = {
                at: current[at]
                for at in self._among(lives[index] & (named | changed | transfer[transfer.written]))
            }
            if is_fixed:
                self._pin(
                    read[at]
                    for at in self._among(lives[index] & (transfer[transfer.written] | named))
                )
            written = self._new_webs(changed)
            self._constrain(instruction, is_fixed, read, written, after)
            live = {at: written.get(at) or current[at] for at in self._among(after)}
            self._interfere(instruction, written, live, after)
            self.instructions[label].append((read, written))
            current = live
        return current

    def _constrain(
        self,
        instruction: Instruction,
        is_fixed: bool,
        read: dict[Location, _Web],
        written: dict[Location, _Web],
        live: int,
    ) -> None:
        isa, form = self._isa, instruction.form
        fixed = written.keys() | read.keys() if is_fixed else effects(isa, form).implicit
        for place in fixed & written.keys():
            self._pin(filter(None, [written[place], read.get(place)]))
        if is_fixed:
            return
        self._pin(read[at] for at in fixed & read.keys())
        for kind, operand, (reads, writes) in zip(
            form.kinds, instruction.operands, operand_roles(isa, form), strict=True
        ):
            for part, choices in register_choices(kind, operand):
                if part.is_vector:
                    continue
                is_written = writes and isinstance(operand, Location)
                web = (written if is_written else read).get(part.whole)
                keeps_rest = (
                    live & self._bits[part.whole] & ~self._sets.of([part])
                    and not part.clears_parent
                )
                if web and is_written and (reads or keeps_rest) and part.whole in read:
                    web.absorb(read[part.whole])
                if web:
                    web.root.uses += 1
                    web.root.allowed &= {
                        at for at in self._registers if same_part(part, at, isa) in choices
                    }
        if (copy := copy_of(isa, instruction)) and copy[1].whole in read:
            self.copies.append((written[copy[0].whole], read[copy[1].whole]))

    def _interfere(
        self,
        instruction: Instruction,
        written: dict[Location, _Web],
        live: dict[Location, _Web],
        live_bits: int,
    ) -> None:
        """A copy may share its source's register if no more of either is live than is copied."""
        others = live | written
        if copy := copy_of(self._isa, instruction):
            wholes = self._sets.of(at.whole for at in copy)
            is_pure = not live_bits & wholes & ~self._sets.of(copy)
            others = {
                at: web for at, web in others.items() if not (is_pure and at is copy[1].whole)
            }
        for web in written.values():
            web.root.neighbours.update(others.values())
            for other in others.values():
                other.root.neighbours.add(web)
