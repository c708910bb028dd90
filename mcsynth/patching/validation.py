"""Prove, from the bytes of the written file, that moved code does what it did before.

The old and the new code of an overwritten range are cut into pieces at each patch and each call.
The function validator proves each pair of pieces, with all state live at every exit. This trusts
that control enters an overwritten range only at its start, and an island in padding not at all.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..budget import Budget
from ..errors import InputError
from ..ir import END, Block, Contract, Function, Label
from ..machine import LONGEST_INSTRUCTION, Control, Cpu, Form, Instruction, Location, Operand
from ..machine.jumps import popped_bytes, target_address
from ..proof import Proved, Undecided, Verdict, validate
from ..term import Term, const, symbol
from .elf import ElfFile
from .exits import place
from .sites import PatchSite
from .subject import Subject

_PROOF_WORK = 20.0  # nominal seconds for one piece
_MOST_INSTRUCTIONS = 10_000  # in one piece
_PATCH = "the next patch"  # an exit of a piece


class PlacedPatch(NamedTuple):
    """The bytes that were proved for a site, and where they should be."""

    site: PatchSite
    address: int
    data: bytes
    goes_on: bool


class Detour(NamedTuple):
    """The old code at `old` now runs through an `island` and a `trampoline`, with its `patches`."""

    old: range
    island: range
    trampoline: range
    patches: Sequence[PlacedPatch]


def validate_file(subject: Subject, data: bytes, detours: Sequence[Detour]) -> Verdict:
    """Prove that the file `data` differs from the old program only by the patches."""
    written = ElfFile(data, subject.isa.word)
    if (address := _stray_change(subject, written, detours)) is not None:
        return Undecided(f"the code at {address:#x} has changed, though no patch is there")
    for detour in detours:
        try:
            verdict = _validate_detour(subject, written, detour)
        except InputError as error:
            verdict = Undecided(error.cause)
        if not isinstance(verdict, Proved):
            return Undecided(f"in the code that moved from {detour.old.start:#x}, {verdict.reason}")
    return Proved()


def _stray_change(subject: Subject, written: ElfFile, detours: Sequence[Detour]) -> int | None:
    for section in subject.binary.sections:
        new = bytearray(written.code_at(section.address, len(section.data)))
        for changed in (each for detour in detours for each in (detour.old, detour.island)):
            if section.address <= changed.start < section.end:
                own = slice(changed.start - section.address, changed.stop - section.address)
                new[own] = section.data[own]
        if new != section.data:
            same = (at for at, (a, b) in enumerate(zip(new, section.data, strict=False)) if a != b)
            return section.address + next(same, len(new))
    return None


def _validate_detour(subject: Subject, written: ElfFile, detour: Detour) -> Verdict:
    isa, end = subject.isa, detour.old.stop
    contract = Contract(isa.convention(), {x: x.mask for x in isa.locations + isa.opaque_locations})
    old_start = new_start = detour.old.start
    patches = list(detour.patches)
    while True:
        labels: dict[Hashable, Label] = {}
        old = _Piece(subject, subject.binary.code_at, labels, {end: end})
        new = _Piece(subject, written.code_at, labels, {end: end}, detour.island, detour.trampoline)
        if patches:
            old.stops[patches[0].site.start] = new.stops[patches[0].address] = _PATCH
        before = old.read(old_start)
        # Moved code learns its old address with `xchg`, whose fence does no harm.
        has_fences = any(each.form.synchronizes for each in before.instructions)
        after = new.read(new_start, keeps_fences=has_fences)
        verdict = validate(before, after, contract, Budget(_PROOF_WORK))
        if not isinstance(verdict, Proved):
            return verdict
        if old.returns_to:
            if len(new.returns_to) != 1:
                return Undecided("one call has become several")
            [old_start], [new_start] = old.returns_to, new.returns_to
            mark = subject.binary.code_at(old_start, len(isa.toolchain.landing_bytes))
            if subject.patching.is_landing_mark(mark):
                if written.code_at(new_start, len(mark)) != mark:
                    return Undecided("a call has lost the landing mark after it")
                new_start += len(mark)
        elif _PATCH in labels:
            site, address, proved, goes_on = patches.pop(0)
            if written.code_at(address, len(proved)) != proved:
                return Undecided("a patch is not the one that was proved")
            if not goes_on:
                return verdict
            old_start, new_start = site.end, address + len(proved)
        else:
            return verdict


def _noting(name: str, value: Operand) -> Instruction:
    """Return a store of where control goes, since the validator compares memory at the end."""
    return Instruction(_STORE, (symbol(name, 8), value))


def _store(cpu: Cpu, name: Term, value: Operand) -> None:
    cpu.store(symbol(name.name, cpu.isa.word), cpu[value])


def _set(cpu: Cpu, register: Location, value: Term) -> None:
    cpu[register] = value


_STORE, _SET = Form("store", (), _store), Form("set", (), _set)


class _Piece:
    """Reads code into blocks, from an address up to `stops`, calls, and jumps that leave `inside`.

    Two pieces that share their `labels` have the same label for the same exit.
    """

    def __init__(
        self,
        subject: Subject,
        code_at: Callable[[int, int], bytes],
        labels: dict[Hashable, Label],
        stops: Mapping[int, Hashable],
        *inside: range,
    ) -> None:
        self._subject, self._code_at, self._labels, self._inside = subject, code_at, labels, inside
        self.stops = dict(stops)
        self.returns_to: list[int] = []  # of the calls at which it ends

    def read(self, start: int, keeps_fences: bool = True) -> Function:
        blocks: dict[Label, Block] = {}
        waiting = [start]
        while waiting:
            if len(blocks) > _MOST_INSTRUCTIONS:
                raise InputError("control does not come back to the old code")
            if (address := waiting.pop()) >= 0 and address not in blocks:
                blocks[address] = self._block(address, keeps_fences)
                waiting += blocks[address].successors
        for label in {each for block in blocks.values() for each in block.successors if each < END}:
            blocks[label] = Block((_noting("%exit", const(label, 32)),), (END,))
        return Function(self._subject.isa, blocks, start)

    def _exit(self, key: Hashable) -> Label:
        return self._labels.setdefault(key, END - 1 - len(self._labels))

    def _block(self, address: int, keeps_fences: bool) -> Block:
        if address in self.stops:
            return Block((), (self._exit(self.stops[address]),))
        isa, data = self._subject.isa, self._code_at(address, LONGEST_INSTRUCTION)
        size, instruction = isa.codec.decode_one(data, address)
        form, end = instruction.form, address + size
        target = target_address(instruction)
        if form.synchronizes and not keeps_fences:
            instruction = Instruction(replace(form, synchronizes=False), instruction.operands)
        if form.control is Control.NEXT:
            return Block((instruction,), (end,))
        if form.opaque and form.transfers:
            raise InputError("a jump is of an unusual kind")
        if form.control in (Control.JUMP, Control.BRANCH) and target is not None:
            taken = target if any(target in each for each in self._inside) else self._exit(target)
            is_branch = form.control is Control.BRANCH
            return Block((), (end, taken), instruction) if is_branch else Block((), (taken,))
        if target is not None and (learning := self._learning_own_address(target, end)):
            return Block((learning,), (end,))
        self.returns_to += [end] * (form.control is Control.CALL)
        is_indirect = form.control in (Control.CALL, Control.INDIRECT_JUMP)
        value = instruction.operands[0] if is_indirect else const(popped_bytes(instruction), 32)
        return Block((_noting("%target", value),), (self._exit(form.mnemonic),))

    def _learning_own_address(self, target: int, end: int) -> Instruction | None:
        """Return the meaning of a call that only serves to get its return address."""
        subject, address = self._subject, place(self._subject.isa, end)
        if target == end:
            return subject.patching.pushing(end)
        register = subject.flow.thunk_register(self._code_at(target, LONGEST_INSTRUCTION))
        return Instruction(_SET, (register, address)) if register else None
