"""From a function's decoded instructions to its control-flow graph."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from ..formats.dwarf import OMITTED
from ..formats.linking import Symbol
from ..formats.unwind import CallSite, Frame, FrameIndex
from ..ir import END, Block, Function, JumpTable, Label, partition
from ..ir.calls import IRREGULAR_CALLEE
from ..machine import Control, Operand
from ..machine.jumps import target_address
from ..machine.linkage import RUNS_OFF, Irregular
from ..machine.liveness import is_idle
from ..machine.operands import symbols_of
from ..machine.pools import PoolEntry
from ..machine.vectors import with_pool
from ..term import Term
from .decoding import (
    Binding,
    Decoded,
    Refused,
    address_term,
    table_base,
)
from .definition import Definition
from .exceptions import (
    TERMINATE,
    Handler,
    Personality,
    landing_marker,
    pointer_base,
    pop_marker,
    read_clauses,
)
from .names import Names
from .returns import NEVER_RETURNS, Pops, balanced_calls, pops_by_levels, pops_by_rows
from .switches import tables_by_jump

# Compilers' own helpers, which read the return address or keep more registers than the ABI says.
_HELPER = re.compile(
    r"_*(morestack_\w+|(rust_)?probestack|chkstk\w*|x86_(indirect|return)_thunk\w*"
    r"|llvm_\w*retpoline\w*|x86\.get_pc_thunk.*|asan_check_\w+|tsan_func_(entry|exit)"
    r"|OUTLINED_FUNCTION_.*|hwasan_check_\w+)"
)
_FILLERS = ("nop", "int3", "xchg")
_NOWHERE = 0  # the label of the block for code that the compiler knows to be unreachable


class Loader:
    """`pads` and `personality` can be read even where `definition` raises `Irregular`."""

    def __init__(self, names: Names, decoded: Decoded, frames: Sequence[Frame]) -> None:
        self._names, self._isa, self._frames = names, names.binary.isa, tuple(frames)
        self.decoded, self._code = decoded, decoded.code
        self._rows = FrameIndex(self._isa, frames) if frames else None
        self._calls = self._having(Control.CALL)
        self._switches: dict[int, str] = {}  # tables, by the addresses of their jumps

    def definition(self, symbol: Symbol, aliases: Sequence[Symbol]) -> Definition:
        if symbol.name.startswith("OUTLINED_FUNCTION_"):
            raise Irregular("it is a part of other functions, which the compiler has outlined")
        self._require_regular()
        pops = self._pops()
        function = self._with_switches(pops)
        balanced = self._balanced(function, pops)
        unsure = {index for index in pops if self._callee(index) not in balanced}
        if dropped := {index for index in unsure if pops[index] > 0}:
            function = self._build({at: each for at, each in pops.items() if at not in dropped})
        for block in function.blocks.values():
            if _NOWHERE in block.successors[:1] and self._runs_off(block):
                raise Irregular(RUNS_OFF, block.addresses[-1])
        self._require_all_reached(function)
        code = (each.instruction for each in self._code)
        pooled = {x: new for x in code if (new := with_pool(self._isa, x, self._entry)) is not x}
        if pooled:
            function = function.with_blocks(
                {
                    at: replace(block, body=tuple(pooled.get(x, x) for x in block.body))
                    for at, block in function.blocks.items()
                }
            )
        return Definition(
            symbol,
            tuple(aliases),
            replace(
                function,
                constants=dict(self._constants()),
                jump_tables=self._tables(function),
                slots=dict(self._slots()),
            ),
            self.decoded,
            self._frames,
            self.personality,
            balanced,
            {at: self._code[index].address for at, index in self.decoded.indexes.items()},
            pooled,
        )

    def _require_all_reached(self, function: Function) -> None:
        """Code that nothing leads to may belong to a table that was not found, or not pasted."""
        blocks = function.blocks.values()
        has_jump = any(x.control is Control.INDIRECT_JUMP and x.is_tail_call for x in blocks)
        is_guessed = any(each.dispatch for each in self.decoded.tables.values())
        if not (has_jump or is_guessed or self._names.is_from_paste):
            return
        reached = {address for block in blocks for address in block.addresses}
        for address, _, each in self._code:
            is_filler = (
                each.form.control in (Control.JUMP, Control.TRAP) or each.form.mnemonic in _FILLERS
            )
            if address not in reached and not is_filler and not is_idle(self._isa, each):
                cause = "nothing leads to this code; a jump table or an exception table is missing"
                raise Irregular(cause, address)

    def _having(self, control: Control) -> list[int]:
        code = enumerate(self._code)
        return [index for index, each in code if each.instruction.form.control is control]

    def _callee(self, index: int) -> Operand:
        return self._code[index].instruction.operands[0]

    def _require_regular(self) -> None:
        if self.decoded.irregular:
            raise self.decoded.irregular
        if not self._code:
            raise Irregular("it has no instructions")
        for address, _, instruction in self._code:
            form = instruction.form
            if form.opaque and form.transfers:
                raise Irregular(f"{form.mnemonic} is a kind of jump that is not modelled", address)
            if form.control is Control.CALL and target_address(instruction) is not None:
                raise Irregular("it calls into its own body", address)
            for name in (each.name.partition("@")[0] for each in symbols_of(instruction)):
                if IRREGULAR_CALLEE.fullmatch(name) or _HELPER.fullmatch(name):
                    raise Irregular(f"{name} does not follow the ABI's rules for calls", address)
        if self.entered_at:
            raise Irregular("the address of one of its labels is taken", self.entered_at[0])

    @cached_property
    def entered_at(self) -> list[int]:
        """Return the addresses within the function that anything else has, in a fixed order."""
        names, decoded = self._names, self.decoded
        own = [*decoded.parts, *(layout.span for layout in decoded.tables.values())]
        inner = [at for part in decoded.parts for at in part if at != decoded.parts[0].start]
        places = [(place, at) for at in inner for place in names.referrers.get(at, ())]
        found = [
            at
            for place, at in sorted(places)
            if not any(place in span for span in own) and not self._is_other_switch(place)
        ]
        return found + [at for at in inner if any(not x.is_local for x in names.at.get(at, ()))]

    def _is_other_switch(self, place: int) -> bool:
        """An entry of a relative table seems to lead further on, the later it stands."""
        modifier = self._names.modifiers.get(self._names.binary.references[place].kind)
        return bool(modifier and modifier.relative and not self._names.binary.section_at(place))

    def _label(self, address: int, source: int) -> Label:
        if (index := self.decoded.indexes.get(address)) is not None:
            return self._code[index].address
        if any(address in part for part in self.decoded.parts):
            raise Refused("a jump lands inside an instruction or a sequence", source)
        return _NOWHERE

    def _is_last(self, index: int) -> bool:
        here, later = self._code[index].address, self._code[index + 1 : index + 2]
        return not later or not any(here in x and later[0].address in x for x in self.decoded.parts)

    def _runs_off(self, block: Block) -> bool:
        index = self.decoded.indexes.get(block.addresses[-1]) if block.addresses else None
        if index is None or block.control not in (Control.NEXT, Control.BRANCH):
            return False
        return self._is_last(index)

    @cached_property
    def personality(self) -> Personality | None:
        found = {self._personality(frame) for frame in self._frames} - {None}
        if len({each[:2] for each in found if each}) > 1:
            raise Irregular("its parts have different personality routines")
        return min(filter(None, found), default=None)

    def _personality(self, frame: Frame) -> Personality | None:
        common, names = frame.common, self._names
        if common.personality_encoding == OMITTED:
            return None
        imported = names.binary.imports.get(common.personality)
        bases = [Symbol(imported, 0, is_local=False)] if imported else []
        if not (bases := bases or names.at.get(common.personality, [])):
            raise Irregular("its personality routine has no name")
        name = self._named(pointer_base(names, bases[0], common.personality_encoding))
        types = frame.exceptions.type_encoding if frame.exceptions else OMITTED
        return Personality(name, common.personality_encoding, common.table_encoding, types)

    def _named(self, base: Symbol) -> str:
        name = self._names.name(base)
        self.decoded.bases.setdefault(Binding(name, False), base)
        return name

    @cached_property
    def pads(self) -> dict[int, tuple[Label, Handler]]:
        """Return, by index, each call whose exceptions do not simply go on to the caller."""
        found: dict[int, tuple[Label, Handler]] = {}
        for frame in self._frames:
            if not (table := frame.exceptions) or not self._rows:
                continue
            inside = range(frame.address, frame.address + frame.size)
            calls = {at for at in self._calls if self._code[at].address in inside}
            found |= dict.fromkeys(calls, (_NOWHERE, Handler(terminates=True)))
            for site in table.call_sites:
                covered = [at for at in calls if site.start < self._code[at].end <= site.end]
                if site.landing and not self._is_around_calls(site, covered):
                    raise Irregular("an instruction that is no call may throw", site.start)
                clauses = read_clauses(self._names, table, site.action, self._named)
                for index in covered:
                    found.pop(index, None)
                    if site.landing:
                        row = self._rows.row_at(self._code[index].end - 1)
                        label = self._label(site.landing, site.start)
                        found[index] = label, Handler(clauses, row.args_size if row else 0)
        return dict(sorted(found.items()))

    def _is_around_calls(self, site: CallSite, covered: Sequence[int]) -> bool:
        """gcc's sites open and close with an instruction that throws. In LLVM only calls do."""
        if not covered or not any(
            x.name.startswith(".LEHB") for x in self._names.at.get(site.start, ())
        ):
            return bool(covered)
        first = self.decoded.indexes.get(site.start)
        return first == min(covered) and self._code[max(covered)].end == site.end

    def _pops(self) -> Pops:
        decoded = self.decoded
        targets = [target_address(each.instruction) for each in self._code]
        targets += [case for layout in decoded.tables.values() for case in layout.cases]
        targets += [label for label, _ in self.pads.values()]
        leaders = {
            decoded.indexes[at] for at in targets if at is not None and at in decoded.indexes
        }
        last = {index: NEVER_RETURNS for index in self._calls if self._is_last(index)}
        others = [index for index in self._calls if index not in last]
        if self._rows:
            return last | pops_by_rows(self._isa, self._code, others, self._rows, leaders)
        doubtful = [index for index in others if index + 1 in leaders]
        return last | pops_by_levels(
            self._isa, self._code, doubtful, lambda pops: self._with_switches(last | pops)
        )

    def _balanced(self, function: Function, pops: Pops) -> frozenset[Operand]:
        """Return the callees whose pops the code shows. One function pops alike at each call."""
        if not self._isa.convention().callee_may_pop:
            return frozenset()
        unsure = [index for index in self._calls if not (self._rows and index in pops)]
        shown = balanced_calls(function) if unsure else set()
        sites: dict[Operand, list[int]] = defaultdict(list)
        for index in self._calls:
            sites[self._callee(index)] += [index] * (pops.get(index) != NEVER_RETURNS)

        def is_balanced(indexes: list[int]) -> bool:
            known = [at for at in indexes if at not in unsure or self._code[at].address in shown]
            is_direct = known and self._code[known[0]].instruction.form.jumps
            return known == indexes or bool(is_direct and not any(map(pops.get, indexes)))

        return frozenset(callee for callee, indexes in sites.items() if is_balanced(indexes))

    def _with_switches(self, pops: Pops) -> Function:
        """The cases of one table may lead to the jump through another."""
        function = self._build(pops)
        while self.decoded.tables:
            found = tables_by_jump(function, self.decoded.tables)
            if found.items() <= self._switches.items():
                break
            self._switches |= found
            function = self._build(pops)
        return function

    def _build(self, pops: Pops) -> Function:
        code = self._code
        successors = {at: onward for at in range(len(code)) for onward in self._exits(at, pops)}
        addresses = [each.address for each in code]
        program = [each.instruction for each in code]
        pads = {index: label for index, (label, _) in self.pads.items()}
        function = partition(self._isa, program, addresses, successors, (), pads)
        blocks = {**function.blocks, _NOWHERE: Block(())}
        added: dict[Block, Label] = {}

        def label_of(block: Block) -> Label:
            return added.setdefault(block, min(END, *function.blocks) - 1 - len(added))

        ordered: dict[Label, Block] = {}
        for label, block in blocks.items():
            if block.control is not Control.CALL:
                ordered[label] = block
                continue
            index = self.decoded.indexes[block.addresses[-1]]
            popped = max(pops.get(index, 0), 0)
            if index in self.pads:
                pad, handler = self.pads[index]
                marker = landing_marker(handler)
                opening = (
                    Block((marker,), (), TERMINATE)
                    if handler.terminates
                    else Block((marker,), (pad,))
                )
                block = replace(block, landing_pad=label_of(opening))
            ordered[label] = block
            if popped:
                after = Block((pop_marker(popped),), block.successors)
                ordered[label] = replace(block, successors=(label_of(after),))
                ordered[label_of(after)] = after
        ordered |= {label: block for block, label in added.items()}
        return replace(function, blocks=ordered).with_blocks({})

    def _exits(self, index: int, pops: Pops) -> Iterator[tuple[Label, ...]]:
        """Yield an instruction's successors, unless it only goes on to the next one."""
        address, _, instruction = self._code[index]
        is_last, target = self._is_last(index), target_address(instruction)
        onward = _NOWHERE if is_last else self._code[index + 1].address
        taken = () if target is None else (self._label(target, address),)
        match instruction.form.control:
            case Control.NEXT:
                yield from [(onward,)] * is_last
            case Control.BRANCH:
                yield onward, *taken
            case Control.CALL:
                yield () if pops.get(index) == NEVER_RETURNS else (onward,)
            case Control.INDIRECT_JUMP if address in self._switches:
                yield tuple(dict.fromkeys(self._cases(self._switches[address])))
            case _:
                yield taken

    def _cases(self, table: str) -> tuple[Label, ...]:
        layout = self.decoded.tables[table]
        return tuple(self._label(case, self._code[0].address) for case in layout.cases)

    def _tables(self, function: Function) -> dict[Term, JumpTable]:
        word, found = self._isa.word, {}
        named = {each.name.partition("@")[0] for each in symbols_of(*function.instructions)}
        for name, layout in self.decoded.tables.items():
            if name in self._switches.values():
                way = (layout.dispatch.scale, layout.dispatch.is_signed) if layout.dispatch else ()
                size, base = layout.modifier.size, table_base(name, layout, word)
                table = JumpTable(self._cases(name), size, base, *way)
                found[address_term(name, layout.modifier.from_table, word)] = table
            elif name in named:
                raise Irregular("it has a table of labels that no jump is seen to go through")
        return found

    def _slots(self) -> Iterator[tuple[Term, Term]]:
        assert self._isa.flow
        flow = self._isa.flow()
        for each in {name for placed in self._code for name in symbols_of(placed.instruction)}:
            name, _, suffix = each.name.partition("@")
            if suffix == "GOTPCREL" or (suffix == "GOT" and not flow.counts_from_table):
                yield each, address_term(name, False, self._isa.word)

    def _entry(self, name: str, distance: int, size: int) -> PoolEntry | None:
        base = self.decoded.bases.get(Binding(name, False))
        if not base or base.is_stub or not self._names.is_constant(base):
            return None
        whole = self._names.constant(base)
        if whole.pointers or not 0 <= distance <= len(whole.data) - size:
            return None
        return PoolEntry(whole.data[distance:][:size], math.gcd(whole.alignment, distance, size))

    def _constants(self) -> Iterator[tuple[Term, bytes]]:
        bases, word = self.decoded.bases, self._isa.word
        for each in {name for placed in self._code for name in symbols_of(placed.instruction)}:
            name, _, suffix = each.name.partition("@")
            base = bases.get(Binding(name, False))
            if not base or not self._names.is_constant(base) or suffix not in ("", "GOTOFF"):
                continue
            if not (constant := self._names.constant(base)).pointers:
                yield address_term(name, bool(suffix), word), constant.data
