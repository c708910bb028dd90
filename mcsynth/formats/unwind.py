"""Call frame information: where functions lie, what unwinding them reads, and landing pads."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from operator import attrgetter
from typing import NamedTuple

from ..errors import InputError
from ..machine import Isa
from .dwarf import OMITTED, Cursor
from .sections import Section

# A row has this column among its `saved` ones while the return address bears a signature.
SIGNED_RETURN = 34
_MOST_ACTIONS = 1000
_ADDRESS = attrgetter("address")


class CallSite(NamedTuple):
    """An exception that is thrown between `start` and `end` goes to `landing`, if that is not 0."""

    start: int
    end: int
    landing: int
    action: int = 0  # the address of the first record that says what is caught there


class Row(NamedTuple):
    """How a frame is unwound from `address` on. Registers go by DWARF's numbers."""

    address: int
    base: frozenset[int]  # the frame is found from these
    elsewhere: frozenset[int]  # their callers' values are no longer in them
    holders: frozenset[int]  # those values are found from these
    height: int | None  # the frame lies this far above its base, if that is all there is to it
    saved: Mapping[int, int]  # those of `elsewhere` that lie at a distance from the frame
    args_size: int  # bytes of arguments that are popped on the way to a landing pad


@dataclass(frozen=True)
class Common:
    """What a group of frames shares: DWARF's CIE."""

    step: int
    data_step: int
    return_column: int
    augmentation: str
    encoding: int
    table_encoding: int
    personality_encoding: int
    personality: int
    program: range


class ExceptionTable(NamedTuple):
    """A function's LSDA. Its types lie before the address `types`, and its lists of them after."""

    section: Section
    address: int
    type_encoding: int
    types: int
    call_sites: tuple[CallSite, ...]

    def selectors(self, isa: Isa, action: int) -> list[int]:
        """Return the numbers in the chain of action records that starts at an address."""
        found: dict[int, int] = {}
        while action:
            cursor = Cursor(isa, self.section, action - self.section.address)
            if action in found or len(found) == _MOST_ACTIONS:
                raise cursor.damaged()
            found[action] = cursor.varying(signed=True)
            link, step = self.section.address + cursor.position, cursor.varying(signed=True)
            action = step and link + step
        return list(found.values())

    def type_indexes(self, isa: Isa, selector: int) -> list[int]:
        """Return the types that a selector names: one if it is above 0, and a list if below."""
        if selector >= 0:
            return [selector] if selector else []
        cursor = Cursor(isa, self.section, self.types - self.section.address - selector - 1)
        return list(iter(cursor.varying, 0))


@dataclass(frozen=True)
class Frame:
    """The description of one function: DWARF's FDE."""

    address: int
    size: int
    exceptions: ExceptionTable | None
    section: Section
    common: Common
    program: range
    entry: int  # its own offset in the section

    @property
    def call_sites(self) -> tuple[CallSite, ...]:
        return self.exceptions.call_sites if self.exceptions else ()

    def site_at(self, address: int) -> CallSite | None:
        return next((each for each in self.call_sites if each.start <= address < each.end), None)

    def rows(self, isa: Isa) -> list[Row]:
        """Return a row for each address at which anything changes."""
        state = self._run(isa)
        return [*state.rows, state.row()]

    def instructions_at(self, isa: Isa, address: int) -> bytes:
        """The call frame instructions that lead from the CIE's initial row to an address's row."""
        return b"".join(data for start, data in self._run(isa).changes if start <= address)

    def _run(self, isa: Isa) -> _State:
        state = _State(self.address, self.common)
        state.run(Cursor(isa, self.section), self.common.program)
        state.initial, state.changes = dict(state.rules), []
        state.run(Cursor(isa, self.section), self.program)
        return state


class FrameIndex:
    """Finds the frame and the row that describe an address."""

    def __init__(self, isa: Isa, frames: Iterable[Frame]) -> None:
        self._isa, self._frames = isa, sorted(frames, key=attrgetter("address", "size"))
        self._rows = cache(lambda place: self._frames[place].rows(isa))

    @cached_property
    def stack(self) -> frozenset[int]:
        """Return the `base` of a row that finds its frame from the stack pointer."""
        assert self._isa.flow
        return frozenset([self._isa.flow().numbered.index(self._isa.stack_pointer)])

    def frame_at(self, address: int) -> Frame | None:
        place = self._place(address)
        return None if place is None else self._frames[place]

    def row_at(self, address: int) -> Row | None:
        if (place := self._place(address)) is None:
            return None
        rows: list[Row] = self._rows(place)
        return rows[bisect_right(rows, address, key=_ADDRESS) - 1]

    def stack_height(self, address: int) -> int | None:
        """Return how far the frame lies above the stack pointer, if the row says so."""
        row = self.row_at(address)
        return row.height if row and row.base == self.stack else None

    def _place(self, address: int) -> int | None:
        last = bisect_right(self._frames, address, key=_ADDRESS) - 1
        is_inside = last >= 0 and address < self._frames[last].address + self._frames[last].size
        return last if is_inside else None


def read_frames(isa: Isa, section: Section, others: Sequence[Section]) -> Iterator[Frame]:
    """Yield the frames of .eh_frame or .debug_frame. The tables of call sites are in `others`."""
    cursor, commons = Cursor(isa, section), {}
    others = sorted(others, key=_ADDRESS)
    for_debugger = section.name == ".debug_frame"
    while cursor.position + 4 <= len(section.data):
        start, length, width = cursor.position, cursor.fixed(4), 4
        if length == 0xFFFFFFFF:
            length, width = cursor.fixed(8), 8 if for_debugger else 4
        if not length:
            continue
        place, end = cursor.position, cursor.position + length
        if end > len(section.data):
            raise cursor.damaged()
        link = cursor.fixed(width, signed=True)
        if link == -for_debugger:
            commons[start] = _common(cursor, end)
        elif common := commons.get(link if for_debugger else place - link):
            address, size, table = (
                cursor.pointer(common.encoding),
                cursor.number(common.encoding),
                0,
            )
            if common.augmentation:
                after = cursor.varying() + cursor.position
                if common.table_encoding != OMITTED:
                    table = cursor.pointer(common.table_encoding)
                cursor.position = after
            exceptions = _exception_table(isa, others, table, address) if table else None
            program = range(cursor.position, end)
            yield Frame(address, max(size, 0), exceptions, section, common, program, start)
        else:
            raise cursor.damaged()
        cursor.position = end


def _common(cursor: Cursor, end: int) -> Common:
    version, letters = cursor.fixed(1), cursor.text().decode("latin-1")
    if version not in (1, 3, 4) or letters[:1] not in ("", "z"):
        raise cursor.damaged()
    cursor.take(2 if version == 4 else 0)
    step, data_step = cursor.varying(), cursor.varying(signed=True)
    column = cursor.varying() if version > 1 else cursor.fixed(1)
    encodings, personality = {"R": 0, "L": OMITTED, "P": OMITTED}, 0
    if letters:
        after = cursor.varying() + cursor.position
        for letter in letters:
            if letter in encodings:
                encodings[letter] = cursor.fixed(1)
            if letter == "P":
                personality = cursor.pointer(encodings["P"])
        cursor.position = after
    pointers = encodings["R"], encodings["L"], encodings["P"], personality
    return Common(step, data_step, column, letters, *pointers, range(cursor.position, end))


def _exception_table(
    isa: Isa, sections: Sequence[Section], table: int, start: int
) -> ExceptionTable:
    """Read the table that gcc's and clang's personality routines read."""
    section = sections[bisect_right(sections, table, key=_ADDRESS) - 1] if sections else None
    if section is None or not section.address <= table < section.end:
        raise InputError(f"it is damaged: no section holds the exception table at {table:#x}")
    cursor = Cursor(isa, section, table - section.address)
    encoding = cursor.fixed(1)
    landings = start if encoding == OMITTED else cursor.pointer(encoding)
    type_encoding, sites = cursor.fixed(1), []
    types = 0 if type_encoding == OMITTED else cursor.varying() + cursor.position + section.address
    encoding = cursor.fixed(1)
    end = cursor.varying() + cursor.position
    while cursor.position < end:
        offset, size, landing = (cursor.number(encoding) for _ in range(3))
        action, first = cursor.varying(), start + offset
        action = action and section.address + end + action - 1
        sites.append(CallSite(first, first + size, landing and landings + landing, action))
    return ExceptionTable(section, table, type_encoding, types, tuple(sites))


_ADVANCE, _OFFSET, _RESTORE, _LOW_BITS = 0x40, 0x80, 0xC0, 0x3F
_BASED_ON_REGISTER = range(0x70, 0x90)  # DW_OP_breg0 and on
_NONE: frozenset[int] = frozenset()
_Rule = int | frozenset[int]


class _State:
    """Runs call frame instructions. A rule is a distance from the frame, or the registers read."""

    def __init__(self, address: int, common: Common) -> None:
        self.address, self.common, self.base = address, common, _NONE
        self.rules: dict[int, _Rule] = {}
        self.initial: dict[int, _Rule] = {}
        self.remembered: list[tuple[frozenset[int], int | None, dict[int, _Rule]]] = []
        self.rows: list[Row] = []
        self.height: int | None = None
        self.args_size = 0
        self.changes: list[tuple[int, bytes]] = []  # instructions, by the address they apply from

    def row(self) -> Row:
        saved = {register: rule for register, rule in self.rules.items() if isinstance(rule, int)}
        holders = _NONE.union(*(each for each in self.rules.values() if not isinstance(each, int)))
        elsewhere = frozenset(self.rules)
        return Row(self.address, self.base, elsewhere, holders, self.height, saved, self.args_size)

    def run(self, cursor: Cursor, program: range) -> None:
        cursor.position = program.start
        while cursor.position < program.stop:
            start, rows, [code] = cursor.position, len(self.rows), cursor.take(1)
            self._execute(cursor, code if code < _ADVANCE else code & ~_LOW_BITS, code & _LOW_BITS)
            if code and len(self.rows) == rows:
                self.changes.append((self.address, cursor.section.data[start : cursor.position]))

    def _execute(self, cursor: Cursor, code: int, low: int) -> None:
        match code:
            case 0x40:  # advance_loc
                self._move(self.address + low * self.common.step)
            case 0x0E | 0x13:  # def_cfa_offset, def_cfa_offset_sf
                self._set_height(cursor.varying(), is_scaled=code == 0x13)
            case 0x2E:  # GNU_args_size
                self.args_size = cursor.varying()
            case 0x2D:  # negate_ra_state: the return address is now signed, or no longer
                if self.rules.pop(SIGNED_RETURN, None) is None:
                    self.rules[SIGNED_RETURN] = 0
            case 0x00:  # nop
                pass
            case 0x01:  # set_loc
                self._move(cursor.pointer(self.common.encoding))
            case 0x02 | 0x03 | 0x04:  # advance_loc1, 2 and 4
                self._move(self.address + cursor.fixed(1 << code - 2) * self.common.step)
            case 0x80 | 0x05 | 0x11:  # offset, offset_extended, offset_extended_sf
                register = low if code == _OFFSET else cursor.varying()
                self.rules[register] = cursor.varying(code == 0x11) * self.common.data_step
            case 0x14 | 0x15 | 0x2F:  # the rarer kinds of offset
                self.rules[cursor.varying()] = _NONE
                cursor.varying()
            case 0xC0 | 0x06:  # restore, restore_extended
                register = low if code == _RESTORE else cursor.varying()
                self.rules.pop(register, None)
                self.rules |= {register: self.initial[register]} if register in self.initial else {}
            case 0x07:  # undefined
                self.rules[cursor.varying()] = _NONE
            case 0x08:  # same_value
                register = cursor.varying()
                self.rules[register] = frozenset([register])
            case 0x09:  # register
                register = cursor.varying()
                self.rules[register] = frozenset([cursor.varying()])
            case 0x0A:  # remember_state
                self.remembered.append((self.base, self.height, dict(self.rules)))
            case 0x0B if self.remembered:  # restore_state
                self.base, self.height, self.rules = self.remembered.pop()
            case 0x0C | 0x12:  # def_cfa, def_cfa_sf
                self.base = frozenset([cursor.varying()])
                self._set_height(cursor.varying(), is_scaled=code == 0x12)
            case 0x0D:  # def_cfa_register
                self.base = frozenset([cursor.varying()])
            case 0x0F:  # def_cfa_expression
                self.base, self.height = _may_read(cursor), None
            case 0x10 | 0x16:  # expression, val_expression
                register = cursor.varying()
                self.rules[register] = _may_read(cursor)
            case _:
                raise cursor.damaged()

    def _set_height(self, height: int, is_scaled: bool) -> None:
        self.height = None if is_scaled else height

    def _move(self, address: int) -> None:
        self.rows.append(self.row())
        self.address = address


def _may_read(cursor: Cursor) -> frozenset[int]:
    """Return the registers that an expression may read. In a long one, every byte counts."""
    expression = cursor.take(cursor.varying())
    is_simple = len(expression) == 2 or expression[2:] == b"\x06"  # an offset, perhaps a load
    operations = expression[:1] if is_simple else expression
    return frozenset(_BASED_ON_REGISTER.index(op) for op in operations if op in _BASED_ON_REGISTER)
