"""Running code in Unicorn, a second opinion that owes nothing to the instructions' meanings."""

from __future__ import annotations

import ctypes
import mmap
import threading
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import unicorn

from ..term import Valuation, evaluate, symbol
from .instruction import Code, Form
from .isa import ORIGIN, Isa
from .linker import link
from .location import Location
from .operands import symbols_of

_PAGE = 4096
_CODE_PAGES, _DATA_PAGES = 64, 2048
_USUAL_START = 0x10000


@dataclass(frozen=True, slots=True)
class Emulation:
    """The final state of one run. Where a result is undefined, it holds Unicorn's choice."""

    values: dict[Location, int]  # of every whole register and flag; of vectors if it uses any
    written: dict[int, int]  # the final byte at each address that was stored to
    accesses: tuple[tuple[int, int, bool], ...]  # address, size, and whether it writes
    faulted: bool


def emulates(isa: Isa, form: Form) -> bool:
    """Whether Unicorn can be believed on this form."""
    if isa.emulator is None or form.floating:
        return False
    target = _engine(isa).target
    is_known = not form.vector or form.feature in target.vector_features
    return is_known and form.mnemonic not in target.mistaken


def emulate(isa: Isa, code: Code, valuation: Valuation) -> Emulation | None:
    """What `code` does from one initial state; None if Unicorn cannot tell.

    That is so for a form that it gets wrong, and for symbols that no linker could fill in.
    """
    believable, placed, vectors = _survey(isa, code)
    linked = _link(isa, code, valuation, placed) if believable else None
    return _engine(isa).run(*linked, valuation, vectors) if linked else None


@lru_cache(64)
def _survey(isa: Isa, code: Code) -> tuple[bool, bool, bool]:
    """Whether Unicorn gets the code right, whether it depends on its address, and has vectors."""
    program = isa.codec.decode(code).program
    names = {each.name for each in symbols_of(*program)}
    believable = bool(isa.emulator) and all(emulates(isa, each.form) for each in program)
    return believable, ORIGIN in names, any(each.form.vector for each in program)


def _link(isa: Isa, code: Code, valuation: Valuation, placed: bool) -> tuple[int, bytes] | None:
    """An address for the code, and its bytes there."""
    near = [evaluate(each.value, valuation) & -_PAGE for each in code.relocations if each.relative]
    start = valuation.value(symbol(ORIGIN, isa.word)) if placed else next(iter(near), _USUAL_START)
    if isa.shortest_instruction > 1 and placed and start % _PAGE:
        return None  # such code counts in pages, and no loader puts an image here
    data = link(isa, code, valuation, start)
    return None if data is None else (start, data)


def _engine(isa: Isa) -> _Engine:
    return _engine_of_thread(isa, threading.get_ident())


@cache
def _engine_of_thread(isa: Isa, thread: int) -> _Engine:
    return _Engine(isa)


class _Engine:
    """A Unicorn engine that maps each page when it is touched and fills a byte when it is read.

    Instructions are fetched from frames of their own, so data may lie at any address.
    """

    def __init__(self, isa: Isa) -> None:
        assert isa.emulator
        self.target, self._ones = isa.emulator(), (1 << isa.word) - 1
        self._unicorn = engine = unicorn.Uc(self.target.arch, self.target.mode)
        if self.target.model is not None:
            engine.ctl_set_cpu_model(self.target.model)
        engine.ctl_set_tcg_buffer_size(8 << 20)  # the default fails under an address-space limit
        engine.ctl_set_tlb_mode(unicorn.UC_TLB_VIRTUAL)
        self._ram = mmap.mmap(-1, (_CODE_PAGES + _DATA_PAGES) * _PAGE, access=mmap.ACCESS_COPY)
        pointer = ctypes.addressof(ctypes.c_char.from_buffer(self._ram))
        engine.mem_map_ptr(0, len(self._ram), unicorn.UC_PROT_ALL, pointer)
        engine.hook_add(unicorn.UC_HOOK_TLB_FILL, self._translate)
        engine.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, self._access)
        self._fresh = engine.context_save()
        self._registers = list(dict.fromkeys(number for number, _ in self.target.places.values()))
        self._loaded: tuple[int, bytes | None] = (0, b"")
        self._frames: dict[int, int] = {}
        self._pages: list[int] = []
        self._written: set[int] = set()
        self._accesses: list[tuple[int, int, bool]] = []
        self._valuation = Valuation()

    def run(self, start: int, code: bytes, valuation: Valuation, vectors: bool) -> Emulation | None:
        engine, target = self._unicorn, self.target
        start, code = start - len(target.prologue), target.prologue + code + target.epilogue
        end = start + len(code)
        if len(code) > (_CODE_PAGES - 2) * _PAGE or not 0 <= start <= end < self._ones:
            return None
        engine.context_restore(self._fresh)  # or the third fault goes unnoticed
        self._load(start, code)
        self._valuation, self._written, self._accesses = valuation, set(), []
        packed = dict.fromkeys(self._registers, 0)
        for location, (number, low) in target.places.items():
            packed[number] |= valuation.value(location.initial) << low
        engine.reg_write_batch(list(packed.items()))
        parts = target.vector_places.items() if vectors else ()
        for part, number in parts:
            engine.reg_write(number, valuation.value(part.whole.initial) & part.mask)
        try:
            engine.emu_start(start, end)
            faulted = engine.reg_read(target.program_counter) != end
        except unicorn.UcError as error:
            if error.errno != unicorn.UC_ERR_EXCEPTION:
                return None
            faulted = True
        if len(self._pages) > _DATA_PAGES:
            return None
        packed = dict(zip(self._registers, engine.reg_read_batch(self._registers), strict=True))
        values = {
            location: packed[number] >> low & location.mask
            for location, (number, low) in target.places.items()
        }
        for part, number in parts:  # the forms that it runs keep the rest of the register
            rest = valuation.value(part.whole.initial) & ~part.mask
            values[part.whole] = rest | engine.reg_read(number)
        written = {address: self._ram[self._physical(address)] for address in sorted(self._written)}
        return Emulation(values, written, tuple(self._accesses), faulted)

    def _load(self, start: int, code: bytes) -> None:
        if self._pages or start != self._loaded[0]:
            self._unicorn.ctl(unicorn.UC_CTL_TLB_FLUSH, unicorn.UC_CTL_IO_WRITE)
            self._frames, self._pages = {}, []
        if (start, code) != self._loaded:
            self._loaded = start, None  # a time-out may strike between these lines
            self._ram[start % _PAGE : start % _PAGE + len(code)] = code
            self._unicorn.ctl_remove_cache(start, start + len(code) + 1)
            self._loaded = start, code

    def _physical(self, address: int) -> int:
        page, offset = divmod(address, _PAGE)
        if page not in self._frames:
            self._frames[page] = _CODE_PAGES + len(self._pages) % _DATA_PAGES
            self._pages.append(page)
        return self._frames[page] * _PAGE + offset

    def _translate(self, _: Any, address: int, kind: int, entry: Any, __: Any) -> bool:
        if kind == unicorn.UC_MEM_FETCH:
            entry.paddr = (address - (self._loaded[0] & -_PAGE)) % (_CODE_PAGES * _PAGE)
            entry.perms = unicorn.UC_PROT_EXEC
        else:
            entry.paddr = self._physical(address & self._ones)
            entry.perms = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
        return True

    def _access(self, _: Any, kind: int, physical: int, size: int, *__: Any) -> None:
        frame, offset = divmod(physical, _PAGE)
        start = self._pages[frame - _CODE_PAGES] * _PAGE + offset
        writes = kind == unicorn.UC_MEM_WRITE
        self._accesses.append((start, size, writes))
        for address in ((start + index) & self._ones for index in range(size)):
            if writes:
                self._written.add(address)
            elif address not in self._written:
                self._ram[self._physical(address)] = self._valuation.byte(address)
