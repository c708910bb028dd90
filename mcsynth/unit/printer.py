"""A function of the IR as text for the GNU assembler."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from ..formats.assembly.writing import pool_lines, quoted, word_directive
from ..ir import END, Block, Contract, Function, KnownValues, Label
from ..ir.layout import Item, sequence
from ..machine import Control, Instruction, Syntax
from ..machine.jumps import retargeted
from ..machine.linkage import RUNS_OFF, Irregular, PseudoForm
from ..machine.operands import substituted, symbols_of
from ..machine.pools import PoolEntry
from ..term import Term, symbol
from .decoding import ANCHOR, Binding, address_term
from .definition import Definition
from .exceptions import Handler, LandingForm, TableRow, pushed_directive, table_lines
from .unwinding import FrameRule, FrameStates


@dataclass(frozen=True)
class Style:
    """All labels start with `prefix`. `spelled` gives the text's name for a name of the IR."""

    syntax: Syntax
    prefix: str
    spelled: Callable[[Binding], str]
    unwinds: bool = True
    aligns: bool = True
    location: Callable[[int], str] = lambda _: ""  # the `.loc` for an address of the input


@dataclass
class Printed:
    """Lines without indentation. Each table opens with its label, and needs aligning."""

    code: list[str] = field(default_factory=list)
    tables: dict[str, list[str]] = field(default_factory=dict)
    exceptions: list[str] = field(default_factory=list)


def print_function(
    old: Definition, function: Function, contract: Contract, style: Style
) -> Printed:
    """Print a function that takes the place of `old`. Its blocks keep their order."""
    return _Printer(old, function, contract, style).run()


def _handler(block: Block) -> Handler | None:
    forms = (each.form for each in block.body)
    return next((form.handler for form in forms if isinstance(form, LandingForm)), None)


def _is_marker(instruction: Instruction) -> bool:
    return isinstance(instruction.form, PseudoForm) and not instruction.form.size


class _Printer:
    def __init__(
        self, old: Definition, function: Function, contract: Contract, style: Style
    ) -> None:
        assert function.isa.linkage and function.isa.branching
        self._old, self._function, self._style, self._isa = old, function, style, function.isa
        self._linkage, self._blocks = function.isa.linkage(), function.blocks
        self._opposites = function.isa.branching.opposites
        self._frame = FrameStates(function, contract, old) if style.unwinds else None
        self._rule = self._frame.initial if self._frame else None
        self._lines: list[str | Label] = []
        self._left: list[tuple[int, FrameRule]] = []  # each rule, with the line where it ended
        self._numbers: dict[Label, None] = {}  # the labels that something names
        self._sites: list[tuple[str, Label | None, Handler]] = []
        self._pool: dict[str, PoolEntry] = {}  # what the file does not have, by label
        self._pushed, self._location, self._drawn = 0, "", 0
        self._has_table = any(x.landing_pad is not None for x in self._blocks.values())
        self._order = self._ordered()
        self._places = {label: place for place, label in enumerate(self._order)}
        self._anchors = dict(self._chosen_anchors())

    def run(self) -> Printed:
        prefix, personality = self._style.prefix, self._old.personality
        if self._has_table and not (self._frame and personality):
            raise Irregular("its landing pads need unwind tables")
        items = list(sequence(self._function, self._order))
        starts = [place for place, item in enumerate(items) if isinstance(item, int)]
        for label, (start, end) in zip(self._order, pairwise(starts), strict=True):
            self._block(label, items[start + 1 : end])
        printed = Printed(tables=dict(self._tables()))
        rows = list(self._rows())
        opening = [f"{prefix}_start:"] * self._has_table + [".cfi_startproc"] * bool(self._frame)
        if personality and self._has_table:
            routine = self._data_name(personality.name)
            opening.append(f".cfi_personality {personality.encoding:#x}, {routine}")
            opening.append(f".cfi_lsda {personality.table_encoding:#x}, {prefix}_except")
            labels = f"{prefix}_except", f"{prefix}_start"
            lines = table_lines(rows, personality, *labels, self._data_name, self._isa.word)
            printed.exceptions = list(lines)
        body = (
            line if isinstance(line, str) else f"{self._name(line)}:"
            for line in self._lines
            if isinstance(line, str) or line in self._numbers
        )
        printed.code = [*opening, *body, *[".cfi_endproc"] * bool(self._frame)]
        printed.code += pool_lines(self._pool, ".previous")
        return printed

    def _ordered(self) -> list[Label]:
        """Leave out the blocks that take no room, and put those that lead nowhere last."""
        function, blocks, reached = self._function, self._blocks, set(self._function.flow_order)
        pads = {block.landing_pad for block in blocks.values()}
        followers = {
            label: onward
            for label, block in blocks.items()
            if block.control is Control.CALL
            for onward in block.successors
            if any(map(_is_marker, blocks[onward].body[:1]))
        }

        def is_left_out(label: Label) -> bool:
            is_bare = label in pads and all(map(_is_marker, blocks[label].instructions))
            return is_bare or self._is_folded(label) or label in followers.values()

        labels = dict.fromkeys([function.entry, *(at for at in blocks if at in reached)])
        order = []
        for label in (at for at in labels if not is_left_out(at)):
            order.append(label)
            while order[-1] in followers:
                order.append(followers[order[-1]])
        return sorted(order, key=lambda at: blocks[at] == Block(()) and at != function.entry)

    def _chosen_anchors(self) -> Iterator[tuple[str, Label]]:
        """A table counts from its first case, or if it has a sign from one near the middle."""
        lengths = (len(self._blocks[at].instructions) for at in self._order)
        starts = dict(zip(self._order, accumulate(lengths, initial=0), strict=False))
        for table in self._function.jump_tables.values():
            places = {starts[at]: at for at in table.cases if at in starts}
            if table.base.name.endswith(ANCHOR) and places:
                middle = (min(places) + max(places)) // 2 if table.is_signed else 0
                chosen = min((abs(place - middle), at) for place, at in places.items())[1]
                yield self._table_label(table.base.name), chosen

    def _is_folded(self, label: Label) -> bool:
        """Whether a block is a tail call that the only branch to it can make by itself."""
        block, sources = self._blocks[label], self._function.predecessors[label]
        if block.body or block.control is not Control.JUMP or len(sources) != 1:
            return False
        source = self._blocks[sources[0]]
        is_test = source.terminator is not None and source.terminator.form in self._opposites
        # A branch of fixed size may not reach another function.
        is_test &= self._isa.shortest_instruction == 1
        return is_test and source.successors[1] == label and label != self._function.entry

    def _block(self, label: Label, items: list[Item]) -> None:
        block = self._blocks[label]
        states = self._frame.states[label] if self._frame else []
        self._lines += self._old.decoded.alignments.get(label, ()) * self._style.aligns
        self._lines.append(label)
        self._lines += [f"{name}:" for name, at in self._anchors.items() if at == label]
        has_addresses = len(block.addresses) == len(block.instructions)
        for index, item in enumerate(items):
            assert not isinstance(item, int)
            if isinstance(item, Instruction) and _is_marker(item):
                continue
            if has_addresses and index < len(block.addresses):
                self._locate(block.addresses[index])
            elif label in self._old.labels and not index:
                self._locate(label)
            if states:
                self._describe(states[min(index, len(states) - 1)])
            if not isinstance(item, Instruction):
                self._jump(*item)
            elif item.form.control is Control.CALL and self._has_table:
                self._call(item, block.landing_pad)
            else:
                self._instruction(item)
        following = self._order[self._places[label] + 1 :][:1]
        runs_on = following and block.successors[:1] == (following[0],) and not block.terminator
        if states and runs_on and following[0] in self._old.decoded.alignments:
            self._describe(states[-1])  # for the padding

    def _locate(self, address: int) -> None:
        if (location := self._style.location(address)) and location != self._location:
            self._lines.append(location)
            self._location = location

    def _describe(self, state: KnownValues) -> None:
        assert self._frame and self._rule
        rule = self._frame.rule(state, self._rule)
        directives = list(self._frame.directives(self._rule, rule))
        left = next((at for at, earlier in reversed(self._left) if earlier == rule), None)
        if left is not None and len(directives) > 1 and len(rule.saved) > len(self._rule.saved):
            self._lines.insert(left, ".cfi_remember_state")  # as after an epilogue, it is shorter
            directives, self._left = [".cfi_restore_state"], []
        elif directives:
            self._left.append((len(self._lines), self._rule))
        self._lines += directives
        self._rule = rule

    def _jump(self, branch: Instruction, label: Label) -> None:
        if label == END:
            raise Irregular(RUNS_OFF)
        if label in self._places:
            target = retargeted(branch, symbol(self._name(label), self._isa.word))
            self._lines.append(self._isa.codec.format(target, self._style.syntax))
        elif leaving := self._blocks[label].terminator:
            self._instruction(Instruction(branch.form, leaving.operands + branch.operands[1:]))

    def _call(self, call: Instruction, pad: Label | None) -> None:
        handler = Handler() if pad is None else _handler(self._blocks[pad])
        if handler is None:
            raise Irregular("a landing pad no longer says what it catches")
        if pad is not None and not handler.terminates and handler.pushed != self._pushed:
            self._pushed = handler.pushed
            self._lines.append(pushed_directive(handler.pushed))
        site = f"{self._style.prefix}_call{len(self._sites)}"
        self._sites.append((site, pad, handler))
        self._lines += [f"{site}:"] * (not handler.terminates)
        self._instruction(call)
        self._lines += [f"{site}_end:"] * (not handler.terminates)

    def _rows(self) -> Iterator[TableRow]:
        """Neighbouring calls with the same landing pad share a row."""
        row = None
        for site, pad, handler in self._sites:
            if pad is not None and pad not in self._places and not handler.terminates:
                [pad] = self._blocks[pad].successors
            name = None if pad is None or handler.terminates else self._name(pad)
            if row and not handler.terminates and row[2:] == (name, handler.clauses):
                row = row._replace(end=f"{site}_end")
                continue
            yield from filter(None, [row])
            row = TableRow(site, f"{site}_end", name, handler.clauses)
            row = None if handler.terminates else row
        yield from filter(None, [row])

    def _instruction(self, instruction: Instruction) -> None:
        if self._old.pooled:
            instruction = substituted(instruction, self._old.pool_addresses)
        is_callee = instruction.form.jumps and not self._linkage.is_thread_local_call(instruction)
        names = {each: self._spelled(each, is_callee) for each in symbols_of(instruction)}
        instruction = substituted(instruction, names)
        self._drawn += isinstance(instruction.form, PseudoForm)
        label = f"{self._style.prefix}_pc{self._drawn}"
        moves_frame = self._rule is not None and self._rule.base is self._isa.stack_pointer
        self._lines += self._linkage.lines(instruction, self._style.syntax, label, moves_frame)

    def _spelled(self, term: Term, is_callee: bool) -> Term:
        name, at, suffix = term.name.partition("@")
        if entry := PoolEntry.named(name):
            self._pool[label := self._table_label(entry.label)] = entry
            return symbol(label, term.width)
        if name.removesuffix(ANCHOR) in self._old.decoded.tables:
            return symbol(self._table_label(name) + at + suffix, term.width)
        if is_callee and not suffix and name in self._old.decoded.relocated:
            at, suffix = "", self._linkage.relocated_call
        return symbol(self._style.spelled(Binding(name, is_callee)) + at + suffix, term.width)

    def _data_name(self, name: str) -> str:
        return quoted(self._style.spelled(Binding(name, False)))

    def _name(self, label: Label) -> str:
        self._numbers[label] = None
        return f"{self._style.prefix}_{self._places[label]}"

    def _table_label(self, name: str) -> str:
        return f"{self._style.prefix}_{name.removeprefix('.L')}"

    def _tables(self) -> Iterator[tuple[str, list[str]]]:
        code = (each for at in self._order for each in self._blocks[at].instructions)
        used = {term.name.partition("@")[0] for each in code for term in symbols_of(each)}
        for name, layout in self._old.decoded.tables.items():
            modifier, label = layout.modifier, self._table_label(name)
            address = address_term(name, modifier.from_table, self._isa.word)
            if name not in used:
                continue
            table = self._function.jump_tables.get(address)
            if not table or not self._places.keys() >= {*table.cases}:
                raise Irregular("it names a jump table whose cases are gone")
            ending = f"-{label}" if modifier.relative else modifier.suffix
            entries = [f"{self._name(case)}{ending}" for case in table.cases]
            if layout.dispatch:
                entries = [f"({each}-{label}{ANCHOR})/{table.scale}" for each in entries]
            yield name, [f"{label}:", *(f"{word_directive(table.size)} {x}" for x in entries)]
