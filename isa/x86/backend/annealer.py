"""Between word graphs, the arrays of the compiled annealer, and instructions."""

from __future__ import annotations

import math
from collections.abc import Collection
from copy import copy
from functools import cache, partial
from typing import Any

import numpy as np

from mcsynth.machine import Instruction, Isa, Location, Program
from mcsynth.machine.core import Core
from mcsynth.machine.operands import same_part
from mcsynth.machine.pipeline import COLUMNS, core_figures, new_scratch, timing_class
from mcsynth.machine.wordgraph import NO_VALUE, WordGraph, WordNode, WordOp
from mcsynth.term import to_signed
from mcsynth.term.tape import Array
from mcsynth.term.warm_up import Kernel

from ..matcher import Matcher
from ..operands import Memory, Statement, Value, Written
from . import state
from .state import Workspace

_LEAVES = (WordOp.INPUT, WordOp.CONSTANT, WordOp.LOAD)
_SLOT = 8  # bytes

_CF, _OF = 1, 2
# What each mnemonic uses, and the registers (r), source (s) and constant (c) that it takes.
_USES = {
    "mov movzx": ((1, 0, 0, 0), "rs"),
    "zero": ((1, 0, 0, 0), "r"),
    "add sub and or xor imul": ((1, 1, 0, _CF | _OF), "rs"),
    "shl shr power": ((1, 1, 0, _CF | _OF), "rc"),
    "adc sbb": ((1, 1, _CF, _CF | _OF), "rs"),
    "imul3": ((1, 0, 0, _CF | _OF), "rsc"),
    "adcx": ((1, 1, _CF, _CF), "rs"),
    "adox": ((1, 1, _OF, _OF), "rs"),
    "cmovb cmovae": ((1, 1, _CF, 0), "rs"),
    "cmovo cmovno": ((1, 1, _OF, 0), "rs"),
    "lea": ((1, 0, 0, 0), "rrr"),
    "scale": ((1, 0, 0, 0), "rrc"),
    "mulx": ((2, 0, 0, 0), "rrs"),
    "mul": ((0, 0, 0, _CF | _OF), "s"),
    "clear": ((1, 0, 0, _CF | _OF), "r"),
    "setb": ((1, 1, _CF, 0), "r"),
    "seto": ((1, 1, _OF, 0), "r"),
    "bt": ((0, 0, 0, _CF | _OF), "s"),
    "test": ((0, 0, 0, _CF | _OF), "r"),
    "clc": ((0, 0, 0, _CF), ""),
}
_BY_MNEMONIC = {name: row for names, row in _USES.items() for name in names.split()}


class X64Backend:
    def __init__(self, isa: Isa, matcher: Matcher) -> None:
        self._isa, self._matcher = isa, matcher
        self.most_nodes = state.MOST_NODES - 1
        self.kernel = Kernel((f"{__package__}.kernel",), partial(_exercise, isa))

    def annealer(self, graph: WordGraph, features: Collection[str], core: Core) -> X64Annealer:
        return X64Annealer(self._isa, self._matcher, graph, features, core)


def _exercise(isa: Isa) -> None:
    assert isa.backend
    nodes = WordNode(WordOp.INPUT), WordNode(WordOp.ADD, 0, 0)
    isa.backend().annealer(WordGraph(nodes, {isa.registers[0]: 2}, range(0), 0), (), Core()).run(
        1, 0
    )


class X64Annealer:
    def __init__(
        self, isa: Isa, matcher: Matcher, graph: WordGraph, features: Collection[str], core: Core
    ) -> None:
        self._isa, self._matcher, self._graph = isa, matcher, graph
        self._needs = np.array([_needs(graph, node) for node in graph.nodes], np.int32)
        uses = np.array([_BY_MNEMONIC[name][0] for name in state.MNEMONICS], np.int32)
        self._tables = uses, _timing_classes(isa, matcher, core), core_figures(core)
        self._start(_workspace(isa, graph, features))

    def _start(self, workspace: Workspace) -> None:
        self._workspace, count = workspace, workspace["size"]
        rows = np.zeros(
            (len(workspace["code"]) * count // state.MOST_NODES + 100, COLUMNS), np.int32
        )
        self._model = *self._tables, rows, new_scratch(state.FIRST_CELL)
        self._scratch = np.zeros(count, bool), np.zeros(count, np.int32), np.zeros(count, np.int32)
        self._best = workspace["order"].copy(), workspace["choices"].copy(), np.array([math.inf])

    @property
    def cycles(self) -> float:
        return float(self._best[2][0])

    def run(self, moves: int, temperature: float) -> None:
        from .kernel import anneal

        parts = self._workspace, self._needs, self._model, self._scratch, self._best
        anneal(*parts, moves, float(temperature))

    def fork(self, seed: int) -> X64Annealer:
        other, workspace = copy(self), self._workspace.copy()
        workspace["order"], workspace["choices"] = self._best[:2]
        workspace["seed"] = seed
        other._start(workspace)
        other._best[2][0] = self.cycles
        return other

    def program(self) -> Program | None:
        from .kernel import cycles

        best = self.fork(0)
        workspace, stack = best._workspace, self._isa.stack_pointer
        cycles(workspace, *best._model)
        if (slots := int(workspace["slots"])) > workspace["capacity"]:
            return None
        lowered = max(0, _SLOT * slots - self._graph.frame.stop - self._graph.red_zone) * (
            slots > 0
        )
        lines = [
            (
                state.MNEMONICS[name],
                [self._operand(x, lowered) for x in places if x != state.NO_OPERAND],
            )
            for name, *places in workspace["code"][: workspace["length"]].tolist()
        ]
        if lowered:
            lines = [("sub", [stack, Value(lowered)]), *lines, ("add", [stack, Value(lowered)])]
        return tuple(_instruction(self._isa, self._matcher, *line) for line in lines)

    def _operand(self, place: int, lowered: int) -> Written:
        nodes, registers, stack = self._graph.nodes, self._isa.registers, self._isa.stack_pointer
        if place < 0:
            return Value(to_signed(nodes[~place].number, 64))
        if place < state.FIRST_SLOT:
            return registers[place]
        if place < state.FIRST_CELL:
            distance = self._graph.frame.stop - _SLOT * (place + 1 - state.FIRST_SLOT)
            return Memory(64, Value(distance + lowered), stack)
        node, base = divmod(place - state.FIRST_CELL, state.REGISTERS)
        distance = nodes[node].number + lowered * (registers[base] is stack)
        return Memory(64, Value(distance), registers[base])


def _instruction(isa: Isa, matcher: Matcher, name: str, operands: list[Written]) -> Instruction:
    """Return the instruction for one of the kernel's mnemonics."""

    def part(name: str) -> Location:
        assert isinstance(operands[0], Location)
        return same_part(isa.by_name[name], operands[0], isa)

    match name, operands:
        case "lea", [dst, Location() as base, Value() as distance]:
            operands = [dst, Memory(0, distance, base)]
        case "lea", [dst, Location() as base, Location() as index]:
            operands = [dst, Memory(0, Value(), base, index)]
        case "scale", [dst, Location() as base, Value(factor)]:
            name, operands = "lea", [dst, Memory(0, Value(), base, base, factor - 1)]
        case "power", [dst, Value(factor)]:
            name, operands = "shl", [dst, Value((factor % (1 << 64)).bit_length() - 1)]
        case "imul3", _:
            name = "imul"
        case "zero", _:
            name, operands = "mov", [part("EAX"), Value(0)]
        case "clear" | "test", _:
            name, operands = "xor" if name == "clear" else name, [part("EAX")] * 2
        case "setb" | "seto", _:
            operands = [part("AL")]
        case "movzx", _:
            operands = [part("EAX"), part("AL")]
        case "bt", [place]:
            operands = [place, Value(0)]
    return matcher.instruction(Statement(name, tuple(operands)))


@cache
def _timing_classes(isa: Isa, matcher: Matcher, core: Core) -> Array:
    """Return the simulator's classes: each mnemonic on registers, with a load and with a store."""
    registers, cell = isa.registers[3:], Memory(64, Value(), isa.registers[0])
    classes = []
    for name in state.MNEMONICS:
        letters = _BY_MNEMONIC[name][1]
        plain: list[Written] = [
            Value(2) if x == "c" else registers[n] for n, x in enumerate(letters)
        ]
        loading: list[Written] = [
            cell if x == "s" and name != "movzx" else y for x, y in zip(letters, plain, strict=True)
        ]
        storing: list[Written] = [cell, registers[0]] if name == "mov" else plain
        for kind, operands in enumerate((plain, loading, storing)):
            timing = core.timing(_instruction(isa, matcher, name, operands))
            classes.append(timing_class(timing, loads=kind == 1, stores=kind == 2))
    return np.array(classes, np.int32)


def _workspace(isa: Isa, graph: WordGraph, features: Collection[str]) -> Workspace:
    nodes, workspace = graph.nodes, np.zeros(1, state.WORKSPACE)[0]
    order = [index for index, each in enumerate(nodes) if each.op not in _LEAVES]
    loads = [index for index, each in enumerate(nodes) if each.op is WordOp.LOAD]
    interleaves = "adx" in features and any(each.chain for each in nodes)
    arrays: dict[str, list[Any]] = {
        "nodes": [_row(graph, each) for each in (*nodes, _SPARE)],
        "results": [graph.results.get(at, NO_VALUE) for at in isa.registers],
        "loads": sorted(loads, key=lambda index: nodes[index].stores.stop),
        "order": order,
        "choices": [interleaves * (state.KEEPS_FLAGS | x.chain * state.USES_OF) for x in nodes],
    }
    for name, values in arrays.items():
        workspace[name][: len(values)] = values
    workspace["size"], workspace["steps"] = len(nodes) + 1, len(order)
    workspace["load_count"], workspace["holders"] = len(loads), -1
    workspace["has_adx"], workspace["has_bmi2"] = "adx" in features, "bmi2" in features
    workspace["capacity"] = min(len(graph.frame) // _SLOT, state.FIRST_CELL - state.FIRST_SLOT - 3)
    return workspace


_SPARE = WordNode(WordOp.XOR)  # its values mark registers that are taken


def _row(graph: WordGraph, node: WordNode) -> list[int]:
    operands = [graph.nodes[each // 2] if each != NO_VALUE else _SPARE for each in (node.a, node.b)]
    bases = [each.a if each.op is WordOp.LOAD else NO_VALUE for each in operands]
    limit = node.number if node.op is WordOp.INPUT else node.stores.stop
    facts = state.NEVER_CARRIES * (not node.may_carry)
    if node.op is WordOp.CONSTANT:
        facts += state.IS_ZERO * (node.number == 0)
        facts += state.FITS * (-1 << 31 <= to_signed(node.number, 64) < 1 << 31)
        facts += state.IS_SCALE * (node.number in (2, 3, 5, 9))
        facts += state.IS_POWER * (node.number.bit_count() == 1)
    return [node.op, node.a, node.b, node.bit, *bases, limit, facts]


def _needs(graph: WordGraph, node: WordNode) -> list[int]:
    """Return the operations that must come before a node, with -1 for none."""
    stores = [index for index, each in enumerate(graph.nodes) if each.op is WordOp.STORE]

    def store_before(node: WordNode) -> int:
        return stores[node.stores.start - 1] if node.stores.start else -1

    def maker(value: int) -> int:
        if value == NO_VALUE:
            return -1
        operand = graph.nodes[value // 2]
        return store_before(operand) if operand.op in _LEAVES else value // 2

    return [store_before(node), *map(maker, (node.a, node.b, node.bit))]
