"""A rule as people read it, and as a file that any SMT solver can check."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import astuple, dataclass, replace
from itertools import combinations

from ...machine import (
    Address,
    Cpu,
    Instruction,
    Location,
    Operand,
    Program,
)
from ...machine.operands import register_choices
from ...machine.pools import constant_at
from ...proof.obligations import obligations
from ...spec import Goal
from ...term import TRUE, Term, const, leaves, linear_form, subterms, to_signed
from ...term.functions import UnknownFunction
from ...term.node import node
from ...term.operators import LOAD, STORE
from ...term.smtlib import Printer, quoted
from .claims import RuleInstance, assumptions, instance
from .rule import Rule


@dataclass(frozen=True)
class RuleText:
    """A rule in the notation of docs/reference/files.md."""

    before: tuple[str, ...]
    after: tuple[str, ...]
    conditions: tuple[str, ...]

    def __str__(self) -> str:
        rewrite = f"{'; '.join(self.before)} => {'; '.join(self.after) or 'nothing'}"
        return "\n".join([rewrite, *_indented(self.conditions)])


@dataclass(frozen=True)
class Generalized(RuleText):
    """A rule with `smt`, a query that is unsatisfiable if the rule holds."""

    smt: str

    def __str__(self) -> str:
        """The file, which opens with the rule in comments."""
        return self.smt


def rule_text(rule: Rule) -> RuleText:
    writer = _RulePrinter(rule)
    before, after = (tuple(map(writer.instruction, each)) for each in (rule.before, rule.after))
    return RuleText(before, after, tuple(writer.conditions()))


def describe(rule: Rule, example: tuple[Program, Program]) -> Generalized:
    writer, codec = _RulePrinter(rule), rule.isa.codec
    before, after, conditions = astuple(rule_text(rule))
    sections = {f"On {rule.isa.name},": before, "may be replaced by": after or ("nothing",)}
    sections |= {"if": conditions} if conditions else {}
    for title, program in zip(("For example,", "becomes"), example, strict=True):
        sections[title] = tuple(map(codec.format, program)) or ("nothing",)
    heading = [line for title, lines in sections.items() for line in (title, *_indented(lines))]
    heading.append("A solver's answer `unsat` to what follows proves it.")
    smt = [*(f"; {line}" for line in heading), *writer.script()]
    return Generalized(before, after, conditions, "\n".join(smt) + "\n")


def _choices(program: Program, register: Location) -> list[set[Location]]:
    """Return, for each place where a register is named, the registers that could stand there."""
    pairs = (pair for each in program for pair in zip(each.form.kinds, each.operands, strict=True))
    places = (place for kind, operand in pairs for place in register_choices(kind, operand))
    return [{at.whole for at in choices if at} for x, choices in places if x.whole is register]


def _symbolic(address: Term) -> str:
    """Write an address as a symbol plus a number."""
    addend = to_signed(linear_form(address)[1], address.width)
    names = [leaf.name for leaf in leaves([address])]
    return " + ".join(names + [str(addend)] * (addend != 0 or not names)).replace("+ -", "- ")


def _declaration(function: UnknownFunction) -> str:
    *parameters, result = (
        "Bool" if width == 1 else f"(_ BitVec {width})"
        for width in (*function.widths, function.width)
    )
    return f"(declare-fun {function.name} ({' '.join(parameters)}) {result})"


def _indented(lines: tuple[str, ...]) -> list[str]:
    return [f"    {line}" for line in lines]


class _LiteralCpu(Cpu):
    """A machine that forwards no store to a load, so that the solver has to show it."""

    def load(self, address: Term, width: int) -> Term:
        return node(LOAD, (self.memory, address), width)


class _RulePrinter:
    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._classes = {
            "reg": [at for at in rule.registers if not at.is_vector],
            "vec": [at for at in rule.registers if at.is_vector],
        }
        self._names = {
            at.initial: f"{stem}{n}"
            for stem, registers in self._classes.items()
            for n, at in enumerate(registers, 1)
        }
        self._names |= {slot.variable: f"C{n}" for n, slot in enumerate(rule.free, 1)}
        self._names |= {at.initial: f"addr{n}" for n, at in enumerate(rule.addresses, 1)}
        self._fillings = {slot.variable: each for slot, each in rule.filling.items()}

    def instruction(self, instruction: Instruction) -> str:
        operands = ", ".join(map(self._operand, instruction.operands))
        return f"{instruction.form.mnemonic} {operands}".strip()

    def _operand(self, operand: Operand) -> str:
        if isinstance(operand, Location):
            return self._location(operand)
        if isinstance(operand, Address):
            return self._address(operand)
        filling = self._fillings.get(operand)
        return filling.text(self._names) if filling else _symbolic(operand)

    def _location(self, location: Location) -> str:
        if not (name := self._names.get(location.whole.initial)):
            return location.name.lower()
        if not location.parent:
            return name
        return f"{name}.{'high' if location.low else 'low'}{location.width}"

    def _address(self, address: Address) -> str:
        if value := constant_at(self._rule.isa, address.displacement, address.width):
            return f"constant{address.width}[{value.value:#x}]"
        parts = [self._location(address.base)] if address.base else []
        if address.index:
            parts.append(self._location(address.index) + f"*{address.scale}" * (address.scale > 1))
        if filling := self._fillings.get(address.displacement):
            parts.append(filling.operand_text(self._names))
        elif address.displacement is not const(0, address.displacement.width) or not parts:
            parts.append(_symbolic(address.displacement))
        return f"{f'mem{address.width}' if address.width else ''}[{' + '.join(parts)}]"

    def _formula(self, term: Term) -> str:
        printer = Printer([term], self._rule.isa.word, self._names)
        where = " where " * bool(printer.definitions) + " ".join(printer.definitions)
        return printer[term] + where

    def _any_of(self, registers: Collection[Location]) -> str:
        ordered = (
            at for at in self._rule.isa.registers + self._rule.isa.vectors if at in registers
        )
        return _listed(list(map(self._location, ordered)), "or")

    def conditions(self) -> Iterator[str]:
        rule = self._rule
        yield from (condition.text(self._names) for condition in rule.constraints)
        for registers in filter(None, self._classes.values()):
            pairs = list(combinations(registers, 2))
            apart = [pair for pair in pairs if frozenset(pair) not in rule.may_coincide]
            for group in [tuple(registers)] if apart and apart == pairs else apart:
                yield f"{_listed(list(map(self._location, group)))} are different registers"
            if fixed := [at for at in rule.fixed if at.is_vector == registers[0].is_vector]:
                yield f"{_subject(list(map(self._location, registers)))} not {self._any_of(fixed)}"
        for address, avoided in rule.addresses.items():
            if avoided:
                yield f"{self._location(address)} does not use {self._any_of(avoided)}"
        for at in (*rule.addresses, *rule.isa.registers):
            if at in (rule.frame or ()):
                yield f"{self._location(at)} points into a private frame"
        for register in rule.registers:
            old, new = (_choices(program, register) for program in (rule.before, rule.after))
            unfit = [at for at in rule.isa.registers if all(at in each for each in old)]
            unfit = [at for at in unfit if at is not rule.isa.stack_pointer]
            if names := [at.name.lower() for at in unfit if any(at not in each for each in new)]:
                yield f"{self._location(register)} is not {_listed(names, 'or')}"
        dead = {at: mask for at, mask in rule.dead.items() if mask}
        if whole := [self._location(at) for at, mask in dead.items() if mask == at.mask]:
            yield f"{_subject(whole)} dead afterwards"
        for at, mask in dead.items():
            low = (mask & -mask).bit_length() - 1
            if at.is_vector and mask == at.mask >> low << low != at.mask:
                yield f"the bits of {self._location(at)} from {low} up are dead afterwards"
            elif mask != at.mask:
                yield f"the bits {mask:#x} of {self._location(at)} are dead afterwards"
        if rule.assumed is not TRUE:
            yield f"beforehand, {self._formula(rule.assumed)}"
        yield from assumptions(rule)

    def script(self) -> list[str]:
        rule = self._rule
        body: list[tuple[str, tuple[Term, ...]]] = []
        mergings = list(rule.mergings())
        for number, merged in enumerate(mergings, 1):
            same = [f"{self._location(a)} is {self._location(b)}" for a, b in merged.items()]
            body.append(
                (f"; Case {number}: {_listed(same) if same else 'no registers coincide'}", ())
            )
            body += self._case(instance(rule, merged), f"case{number}")
        roots = [term for _, terms in body for term in terms]
        printer = Printer(roots, rule.isa.word, self._names)
        declarations = (
            f"(declare-const {quoted(self._names.get(leaf, leaf.name))} {printer.sort(leaf)})"
            for leaf in leaves(roots)
        )
        terms = subterms(roots)
        sizes = {(t.op is LOAD, t.width or t.args[2].width) for t in terms if t.op in (LOAD, STORE)}
        functions = {term.op for term in terms if isinstance(term.op, UnknownFunction)}
        has_memory = not all(term.width for term in terms)
        cases = " ".join(f"case{number}" for number in range(1, len(mergings) + 1))
        return [
            f"(set-logic QF_{'A' * has_memory}{'UF' * bool(functions)}BV)",
            *sorted(declarations),
            *sorted(map(_declaration, functions)),
            *(self._accessor(printer, *each) for each in sorted(sizes)),
            *printer.definitions,
            *(pattern.format(*(printer[term] for term in terms)) for pattern, terms in body),
            f"(assert (not (and true {cases})))",
            "(check-sat)",
        ]

    def _case(self, case: RuleInstance, name: str) -> Iterator[tuple[str, tuple[Term, ...]]]:
        """Yield the claim of one instance as lines, each a format and the terms that fill it."""
        spec, cpu = case.spec, case.cpu
        runs = [_LiteralCpu(spec.isa).run(program) for program in (case.before, case.after)]
        yield f"(define-fun {name} () Bool (=> {{}} (and true", (spec.pre,)
        for at in case.changed:
            goal, label = spec.goals[at], self._location(at)
            old, new = (run.peek(at) & goal.care for run in runs)
            if not goal.is_free:
                yield (
                    f"  ; {label}, after the old code and after the new\n  (= {{}} {{}})",
                    (old, new),
                )
        if spec.memory is cpu.memory is not spec.isa.initial_memory:  # no obligation is left of it
            yield "  ; memory, likewise\n  (= {} {})", tuple(run.memory for run in runs)
        free = {at: Goal(goal.value, const(0, at.width)) for at, goal in spec.goals.items()}
        rest = [each.claim for each in obligations(replace(spec, goals=free), cpu)]
        if rest:
            yield "  ; the same memory, no fault, and only accesses that are safe", ()
            yield from (("  {}", (claim,)) for claim in rest)
        for condition in self._rule.unencodable():
            yield "  ; a constant fits its field\n  {}", (condition.term,)
        yield "  true)))", ()

    def _accessor(self, printer: Printer, loads: bool, width: int) -> str:
        isa = self._rule.isa
        memory, word = printer.sort(isa.initial_memory), f"(_ BitVec {isa.word})"
        places = [f"(bvadd a (_ bv{index} {isa.word}))" for index in range(width // 8)]
        places = places if isa.byte_order == "little" else places[::-1]
        text = f"(select m {places[0]})" if loads else "m"
        for index, place in enumerate(places):
            if not loads:
                text = f"(store {text} {place} ((_ extract {8 * index + 7} {8 * index}) v))"
            elif index:
                text = f"(concat (select m {place}) {text})"
        parameters, value = f"(m {memory}) (a {word})", f"(_ BitVec {width})"
        if loads:
            return f"(define-fun load{width} ({parameters}) {value} {text})"
        return f"(define-fun store{width} ({parameters} (v {value})) {memory} {text})"


def _subject(names: list[str]) -> str:
    return f"{_listed(names)} {'is' if len(names) == 1 else 'are'}"


def _listed(names: list[str], word: str = "and") -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]
