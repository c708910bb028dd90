"""A function's bytes as instructions with symbolic operands, and the jump tables that they name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from ..errors import InputError
from ..formats.linking import Symbol
from ..machine import LONGEST_INSTRUCTION, ORIGIN, Code, Control, Instruction, Relocation
from ..machine.jumps import retargeted
from ..machine.linkage import TABLE_ADDRESS, Dispatch, Irregular, Modifier, Placed
from ..machine.liveness import is_idle
from ..machine.operands import mapped, symbols_of
from ..term import Term, const, offset, symbol
from .names import Names, Target
from .text import AssemblyText, aligns

_OWN_TABLE = re.compile(r"_table(\d+)$")  # how the printer ends a table's label
ANCHOR = "_anchor"  # after the name of a table, for the label that it counts from
_USUAL_ALIGNMENT = 16


class Binding(NamedTuple):
    """A name of the IR, as an operand or a jump's target."""

    name: str
    is_callee: bool


@dataclass(frozen=True)
class TableLayout:
    """A jump table as it lies in the file."""

    address: int
    modifier: Modifier
    cases: tuple[int, ...]
    dispatch: Dispatch | None = None  # if its entries count from a label in the code

    @property
    def span(self) -> range:
        return range(self.address, self.address + len(self.cases) * self.modifier.size)


class Refused(InputError):
    """Code that is not valid, or that no compiler emits."""

    def __init__(self, cause: str, address: int) -> None:
        super().__init__(cause)
        self.address = address


@dataclass
class Decoded:
    """`parts` are the function's addresses: the hot part, then any cold one.

    A jump within them has `ORIGIN` plus an address as its target. Padding is left out.
    """

    parts: tuple[range, ...]
    is_pasted: bool = False  # then a part may end in what fills the gap to the next function
    code: list[Placed] = field(default_factory=list)
    bases: dict[Binding, Symbol] = field(default_factory=dict)
    relocated: set[str] = field(default_factory=set)  # callees that the linker chooses
    tables: dict[str, TableLayout] = field(default_factory=dict)
    alignments: dict[int, tuple[str, ...]] = field(default_factory=dict)  # directives, by address
    past_padding: dict[int, int] = field(default_factory=dict)
    relocations: list[Relocation] = field(default_factory=list)  # offsets are addresses
    unread: list[object] = field(default_factory=list)  # relocations that are in no operand
    length: int = 0  # in the processor's instructions
    irregular: Irregular | None = None  # why `code` has no control-flow graph

    @cached_property
    def indexes(self) -> dict[int, int]:
        """Return the instruction at each address that control may reach."""
        found = {each.address: index for index, each in enumerate(self.code)}
        return found | {at: found[end] for at, end in self.past_padding.items() if end in found}

    @property
    def size(self) -> int:
        """Return the bytes of code, without padding."""
        return sum(each.size for each in self.code)

    def holds(self, address: int) -> bool:
        """The end of a part counts, since compilers put labels there that nothing reaches."""
        return any(part.start <= address <= part.stop for part in self.parts)


def decode(names: Names, text: AssemblyText | None, parts: tuple[range, ...]) -> Decoded:
    return _Decoder(names, text, parts).run()


def address_term(name: str, from_table: bool, word: int) -> Term:
    """Return the address of data as code computes it."""
    if from_table:
        return symbol(TABLE_ADDRESS, word) + symbol(f"{name}@GOTOFF", word)
    return symbol(name, word)


def table_base(name: str, layout: TableLayout, word: int) -> Term:
    if layout.dispatch:
        return symbol(name + ANCHOR, word)
    if layout.modifier.from_table:
        return symbol(TABLE_ADDRESS, word)
    return symbol(name, word) if layout.modifier.relative else const(0, word)


class _Decoder:
    def __init__(self, names: Names, text: AssemblyText | None, parts: tuple[range, ...]) -> None:
        self._names, self._text, self._isa = names, text, names.binary.isa
        self._result = Decoded(parts, names.is_from_paste)
        self._origin = symbol(ORIGIN, self._isa.word)
        self._anchors: dict[int, Term] = {}  # by the instruction that names each

    def run(self) -> Decoded:
        assert self._isa.linkage
        result, linkage = self._result, self._isa.linkage()
        for part in result.parts:
            code = self._names.binary.code_at(part.start, len(part))
            for dispatch in linkage.dispatches(code, part.start):
                self._note_dispatch(dispatch)
            padding: list[int] = []
            for each in self._instructions(part):
                if self._is_padding(each):
                    padding.append(each.address)
                    continue
                result.past_padding |= dict.fromkeys(padding, each.address)
                self._note_alignment(padding, each.address)
                result.code.append(each)
                padding = []
        result.length = len(result.code)
        try:
            result.code = linkage.glue(result.code)
        except Irregular as error:
            result.irregular = result.irregular or error
        return result

    def _instructions(self, part: range) -> Iterator[Placed]:
        assert self._isa.flow
        codec, names, linked = self._isa.codec, self._names, self._isa.flow().relocations
        fields = []
        for place in names.places_in(part):  # so that equal instructions are decoded once
            kind = names.binary.references[place].kind
            known = names.modifiers.get(kind) or linked.get(kind)
            size = min(known.size, part.stop - place) if known else 0
            kept = known.kept if isinstance(known, Modifier) else b""
            fields.append(Relocation(place - part.start, size, self._origin, kept=kept))
        data = Code.unlinked(names.binary.code_at(part.start, len(part)), fields).data
        address = part.start
        while address < part.stop:
            window = data[address - part.start : address - part.start + LONGEST_INSTRUCTION]
            try:
                size, instruction = codec.decode_one(window, address, vectors=True)
            except InputError as error:
                raise Refused(error.cause, address) from None
            yield Placed(address, size, self._named(Placed(address, size, instruction), window))
            address += size

    def _named(self, placed: Placed, data: bytes) -> Instruction:
        instruction, names = placed.instruction, self._names
        is_callee, relocations = instruction.form.jumps, []
        try:
            for place in names.places_in(range(placed.address, placed.end)):
                target, modifier = names.target(place, placed.end)
                if is_callee and (inner := self._inner(target, instruction)):
                    return retargeted(instruction, inner)
                value = self._value(target, modifier.suffix, is_callee, placed.address)
                if is_callee and not target.base.is_local:
                    self._result.relocated.add(names.name(target.base))
                field = place - placed.address, modifier.size
                relocations.append(Relocation(*field, value, modifier.relative, modifier.kept))
            self._result.relocations += (
                replace(each, offset=placed.address + each.offset) for each in relocations
            )
            if relocations:
                codec = self._isa.codec
                _, instruction = codec.decode_one(data, placed.address, relocations, vectors=True)
        except InputError as error:
            self._note(Irregular(error.cause, placed.address))
            for place in names.places_in(range(placed.address, placed.end)):
                _, _, kind, named, addend = names.binary.references[place]
                self._result.unread.append((len(self._result.code), kind, named.name, addend))
            return self._isa.codec.decode_one(data)[1]
        if self._origin not in symbols_of(instruction):
            return instruction
        return mapped(instruction, immediate=lambda term: self._resolved(term, placed))

    def _resolved(self, term: Term, placed: Placed) -> Term:
        """Name an operand that the assembler has worked out, as it lies in the same section."""
        if term.width != self._isa.word or (address := offset(term, self._origin)) is None:
            return term
        if placed.address in self._anchors:
            return self._anchors[placed.address]
        section = self._names.at[self._result.parts[0].start][0].section
        for part in self._result.parts[1:]:
            section = self._names.at[part.start][0].section if placed.address in part else section
        assert section is not None
        target = self._names.target_at(section, address, placed.address)
        is_callee = placed.instruction.form.jumps
        if is_callee and (inner := self._inner(target, placed.instruction)):
            return inner
        return self._value(target, "", is_callee, placed.address)

    def _inner(self, target: Target, instruction: Instruction) -> Term | None:
        """Return the operand for a jump's target that is a block, and not a function."""
        base, parts = target.base, self._result.parts
        address = base.address + target.addend
        if base.section is None or not self._result.holds(address):
            return None
        is_call = instruction.form.control is Control.CALL
        if address == parts[0].start:
            # Without the text, a jump that the linker has no part in is taken for a loop.
            is_named = not base.name.startswith(".L") and (self._text or not base.is_local)
            is_callee = is_call or (is_named and (self._text or base.is_replaceable))
        else:
            is_callee = not any(address in part for part in parts) and (
                is_call or base.is_function or not base.is_local
            )
        return None if is_callee else self._origin + address

    def _value(self, target: Target, suffix: str, is_callee: bool, address: int) -> Term:
        base, result = target.base, self._result
        if not is_callee and (table := self._table(target)):
            return symbol(table + suffix, self._isa.word)
        if self._names.is_code(base) and not self._starts_function(target):
            cause = "it jumps into another function" if is_callee else "it takes a label's address"
            self._note(Irregular(cause, address))
        name = self._names.name(base)
        if result.bases.setdefault(Binding(name, is_callee), base).address != base.address:
            name = base.name or name  # equal constants that the linker may yet merge
            result.bases[Binding(name, is_callee)] = base
        return symbol(name + suffix, self._isa.word) + target.addend

    def _starts_function(self, target: Target) -> bool:
        there = self._names.at.get(target.base.address, ())
        return not target.addend and any(each.is_function or not each.is_local for each in there)

    def _table(self, target: Target) -> str | None:
        """Return the name of the jump table at a target, if it is one of this function's."""
        names, tables = self._names, self._result.tables
        start = target.base.address + target.addend
        if not names.is_constant(target.base):
            return None
        known = (name for name, layout in tables.items() if layout.address == start)
        if (name := next(known, None)) or start not in names.binary.references:
            return name
        cases = tuple(self._cases(start))
        is_variable = any(each.size for each in names.at.get(start, ()))
        if is_variable or not {*cases} - {self._result.parts[0].start}:
            return None
        return self._add_table(target.base, TableLayout(start, names.reference(start)[1], cases))

    def _add_table(self, base: Symbol, layout: TableLayout) -> str:
        number, tables = _OWN_TABLE.search(base.name), self._result.tables
        name = f".Ltable{number[1] if number else len(tables)}"
        while name in tables:
            name += "0"
        tables[name] = layout
        return name

    def _note_dispatch(self, dispatch: Dispatch) -> None:
        """Read a table up to where something else starts. The validator checks the guess."""
        names = self._names
        if not names.binary.references.get(dispatch.names_table):
            return
        base, addend = names.target(dispatch.names_table, dispatch.names_table)[0]
        if not names.is_constant(base):
            return
        start, cases = base.address + addend, list[int]()
        data = names.constant(Symbol("", start, 0, base.section)).data
        for at in range(0, len(data) - dispatch.size + 1, dispatch.size):
            entry = data[at : at + dispatch.size]
            step = int.from_bytes(entry, self._isa.byte_order, signed=dispatch.is_signed)
            case = dispatch.anchor + step * dispatch.scale
            if (at and start + at in names.referrers) or not self._result.holds(case):
                break
            cases.append(case)
        layout = TableLayout(start, Modifier(dispatch.size), tuple(cases), dispatch)
        if cases and all(each.address != start for each in self._result.tables.values()):
            name = self._add_table(base, layout)
            self._anchors[dispatch.names_anchor] = table_base(name, layout, self._isa.word)

    def _cases(self, start: int) -> Iterator[int]:
        """A table ends only where something else starts, whatever the code's own range check."""
        names, place, end = self._names, start, self._names.next_symbol(start)
        first = names.reference(start)[1]
        while place < end and place in names.binary.references:
            found, modifier, addend = names.reference(place)
            case = found.symbol.address + addend - (place - start) * modifier.relative
            if modifier != first or (place > start and place in names.referrers):
                return
            if found.symbol.section is None or not self._result.holds(case):
                return
            yield case
            place += modifier.size

    def _is_padding(self, placed: Placed) -> bool:
        """Without directives, no-ops are taken for padding unless they open the function."""
        isa, is_pasted = self._isa, self._names.is_from_paste
        if self._text and not is_pasted:
            return aligns(self._text.line_at(placed.address))
        form = placed.instruction.form
        if (placed.size == 1 and not is_pasted) or form.mnemonic not in (
            "nop",
            "lea",
            "mov",
            "xchg",
        ):
            return False
        openers = "nop", isa.toolchain.landing_text
        has_begun = any(each.instruction.form.mnemonic not in openers for each in self._result.code)
        is_filler = has_begun and not form.opaque and is_idle(isa, placed.instruction)
        following = self._names.binary.code_at(placed.end, isa.shortest_instruction)
        return is_filler and not (isa.flow and isa.flow().trips_erratum(b"", following))

    def _note_alignment(self, padding: list[int], address: int) -> None:
        if self._text:
            before = self._text.numbers_in(range(padding[0] if padding else address, address + 1))
            lines = (self._text.lines[number] for number in before)
            found = tuple(" ".join(line.statement.split()) for line in lines if aligns(line))
        else:
            is_aligned = padding and address % _USUAL_ALIGNMENT == 0
            found = (f".balign {_USUAL_ALIGNMENT}",) if is_aligned else ()
        if found and all(address != part.start for part in self._result.parts):
            self._result.alignments[address] = found

    def _note(self, error: Irregular) -> None:
        self._result.irregular = self._result.irregular or error
