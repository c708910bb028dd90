"""A function of a binary as a routine: its instructions, and which of its calls are inlined."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from enum import IntEnum, auto
from functools import cache
from typing import TypeVar

from ...errors import InputError, unknown_name
from ...formats.image import Binary
from ...formats.linking import Symbol
from ...formats.stubs import import_at
from ...formats.unwind import FrameIndex
from ...ir.calls import IRREGULAR_CALLEE
from ...machine import LONGEST_INSTRUCTION, ORIGIN, Control, Instruction, Operand, Snippet
from ...program.standard import STANDARD
from ...term import Term, symbol
from .linked import LinkedAddressSpace
from .relocatable import ObjectAddressSpace
from .routine import Routine, is_linked

_Made = TypeVar("_Made")

# The ABIs reserve these names and say that they do not return, so no program can mean otherwise.
_NEVER_RETURNS = re.compile(
    r"__(assert_fail|stack_chk_fail(_local)?|cxa_(re)?throw)|_Unwind_Resume"
)


class Inlining(IntEnum):
    """Which of the file's own functions are inlined."""

    ALL = auto()
    LOCAL = auto()
    NONE = auto()


class BinaryRoutine(Routine):
    """A function of a binary, given by its name or address."""

    follows_abi = True
    addresses: LinkedAddressSpace

    def __init__(self, binary: Binary, name: str, read_only: Collection[str] = ()) -> None:
        starts = {label: address for address, label in binary.starts.items()}
        starts |= {each.name: each.address for each in binary.symbols if each.is_function}
        label = name
        if re.fullmatch(r"0x[0-9a-fA-F]+", name) and binary.section_at(address := int(name, 16)):
            starts[name], label = address, f"function_{address:x}"
        if not name or name not in starts:
            raise unknown_name("function", name, starts, binary.file)
        functions = [each for section in binary.sections for each in section.functions]
        self._sizes = {each.address: each.size for each in functions}
        self._ends = {each.address + each.size for each in functions}
        span = range(starts[name], starts[name] + self._sizes.get(starts[name], 0))
        addresses = (
            ObjectAddressSpace(binary, read_only, span)
            if binary.kind == "object"
            else LinkedAddressSpace(binary, read_only)
        )
        super().__init__(addresses, f"{binary.file}:{name}", Snippet((), returns=True), label)
        self.entry, self.end, self.pops = starts[name], -1, None
        mark = self.isa.toolchain.landing_bytes
        self.lands = bool(mark) and binary.code_at(self.entry, len(mark)) == mark
        self.is_elf, self.property_note = binary.kind != "pe", binary.property_note
        self.inlining, self.has_inlined = Inlining.ALL, False
        self._standard = {symbol(each, self.isa.word) for each in STANDARD - starts.keys()}
        self._binary, self._fetch = binary, cache(self._decode)
        for_exceptions = (each for each in binary.frames if each.section.name == ".eh_frame")
        self._frames = FrameIndex(self.isa, for_exceptions)

    def fetch(self, address: int) -> tuple[int, Instruction]:
        return self._fetch(address)

    def _decode(self, address: int) -> tuple[int, Instruction]:
        section = self._binary.section_at(address)
        if not section or not self.isa.branching:
            raise InputError("there is no code here that can be followed")
        data = self._binary.code_at(address, LONGEST_INSTRUCTION)
        size, instruction = self.isa.codec.decode_one(data, address)
        if instruction.form.opaque and instruction.form.transfers:
            raise InputError(f"{instruction.form.mnemonic} is an unusual kind of jump")
        if instruction.form.mnemonic == self.isa.toolchain.landing_text:
            _, instruction = self.isa.codec.decode_one(self.isa.codec.padding(size))
        for at in range(address, address + size):
            if at in section.relocated:
                instruction = self.addresses.completed(instruction, section, at, address + size)
        return address + size, instruction

    def destination(self, target: Term, following: int) -> int:
        cell = self.addresses.cell(target)
        if cell is None:
            raise InputError("an indirect jump whose target is not known is out of reach")
        section = self._binary.section_at(cell.offset) if cell.base == ORIGIN else None
        if section and section.holds_stubs and self._import_at(cell.offset) == self.label:
            return self.entry
        if not section or section.holds_stubs:
            raise InputError("it leaves for code that has no name")
        return cell.offset

    def callee(self, target: Term, is_call: bool) -> Term | None:
        cell = self.addresses.cell(target) if is_linked(target) else None
        if not cell:
            return target if is_call else None
        name = self._import_at(cell.offset) if cell.base == ORIGIN else cell.base
        name = target.name if target.name in self.addresses.preemptible else name
        aliases = self.addresses.symbols_at(cell.offset) if cell.base == ORIGIN else []
        for each in name, *(each.name for each in aliases):
            if IRREGULAR_CALLEE.fullmatch(each):
                raise InputError(f"{each} does not follow the ABI's rules for calls")
        if any(each.name == name for each in self.addresses.symbols_at(self.entry)):
            return self._own_callee(self.entry, is_call)
        if name:
            return symbol(name, self.isa.word) + (0 if cell.base == ORIGIN else cell.offset)
        return self._own_callee(cell.offset, is_call) if cell.base else None

    def _own_callee(self, address: int, is_call: bool) -> Term | None:
        """Return a callee in this file, or None to inline it. A slice may drop one with no name."""
        unnamed = symbol(ORIGIN, self.isa.word) + address
        if not self._binary.section_at(address):
            return unnamed
        if address not in self._sizes or (address == self.entry and not is_call):
            return None
        if self._binary.is_thunk(address):
            return None
        if address == self.entry and self.inlining > Inlining.ALL:
            raise InputError(
                "it is recursive, so the result would call itself and not the original"
            )
        if address != self.entry and (owner := self._linkable_symbol(address)):
            if owner.is_replaceable or self.inlining > Inlining.ALL:
                return symbol(owner.name, self.isa.word)
        elif is_call and self.inlining is Inlining.NONE:
            return unnamed
        self.has_inlined = True
        return None

    def _linkable_symbol(self, address: int) -> Symbol | None:
        """Return a symbol for a call that is bound in the file, unless a loader could rebind it."""
        aliases = [each for each in self.addresses.symbols_at(address) if each.size]
        if not aliases or aliases[-1].is_local:
            return None
        # An assembler resolves a jump by itself only in code that is not for a library.
        is_resolved = self._binary.kind == "object" and not any(x.is_local for x in aliases)
        is_bound = aliases[-1].name not in self.addresses.preemptible or is_resolved
        return aliases[-1] if is_bound else None

    def _import_at(self, address: int) -> str:
        return import_at(self._binary, address, self.addresses.slots)

    def comes_back(self, callee: Term, following: int) -> bool:
        """Whether a call returns. It does unless the file shows otherwise, whatever it is named."""
        binary = self._binary
        if following in self._ends or following in binary.starts:
            return False
        if _NEVER_RETURNS.fullmatch(callee.name):
            return False
        mark = self.isa.toolchain.landing_bytes
        if mark and binary.code_at(following, len(mark)) == mark:
            frame = self._frames.frame_at(following)
            if not frame or all(each.landing != following for each in frame.call_sites):
                raise InputError("the call may return twice, since a landing mark follows it")
            return False
        may_pop = self.isa.convention().callee_may_pop and callee not in self._standard
        release = self._release_at(following) or 0
        is_other_block = release < 0 or (release > 0 and not may_pop)
        return bool(binary.section_at(following)) and not is_other_block

    def may_pop(self, callee: Operand, address: int) -> bool:
        release = self._release_at(self.fetch(address)[0])
        is_call = self.fetch(address)[1].form.control is Control.CALL
        return release != 0 if is_call and release is not None else callee not in self._standard

    def is_own(self, callee: Term) -> bool:
        cell = self.addresses.cell(callee)
        return bool(cell and cell.base == ORIGIN and self._binary.section_at(cell.offset))

    def lets_exceptions_pass(self, calls: Iterable[int]) -> bool:
        return all([*map(self._lets_pass, calls)])  # each may refuse

    def _lets_pass(self, call: int) -> bool:
        """Whether an exception from a call goes on to the caller. Refuses one that is handled."""
        if not (frame := self._frames.frame_at(call)):
            return False
        if (site := frame.site_at(call)) and site.landing:
            raise InputError(
                "an exception from this call is caught or cleaned up after, "
                "and the result would have no handler for it"
            )
        return site is not None or frame.exceptions is None

    def _release_at(self, address: int) -> int | None:
        """Return how many bytes the frame shrinks by at an address, if the tables say so."""
        before, after = map(self._frames.stack_height, (address - 1, address))
        return before and after and before - after

    def place(self, address: int) -> str:
        return f"{self._binary.shown(address):#x}"


def with_fewest_calls(function: BinaryRoutine, work: Callable[[], _Made]) -> _Made:
    """Run `work` with the callees inlined. While it refuses the function, inline fewer of them."""
    for function.inlining in Inlining:
        function.has_inlined = False
        try:
            return work()
        except InputError as error:
            if function.inlining is not Inlining.NONE:  # which would only miss a callee's name
                refusal = error
            if not function.has_inlined:
                break
    raise refusal
