"""Calls in a snippet.

Until it is encoded, a call is one pseudo-instruction. It stands for an unknown function of its
arguments, which gives the results and may write to memory. The encoded patch calls a routine that
keeps all other state.

A register that a callee may clobber is only borrowed if the snippet writes it on the way to a call,
as it does for an argument. It gets its old value back at the exits, unless it is written again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from ..errors import InputError
from ..ir import function_of, reachable
from ..machine import (
    Address,
    Control,
    Cpu,
    Form,
    Instruction,
    Isa,
    Location,
    Operand,
    Program,
    RegisterClass,
)
from ..machine.flow import Role
from ..machine.jumps import spliced
from ..machine.liveness import written_by
from ..machine.patching import CallPlan
from ..program.listing import JUMPS, NOWHERE
from ..spec import Goal, Spec, lift
from ..term import FALSE, Term, const, ite
from .exits import closed, exits_of, stack_levels
from .subject import Subject

MOST_STACK_ARGUMENTS = 16  # words that are copied for a callee


def call(isa: Isa, plan: CallPlan, number: int) -> Instruction:
    """Return the pseudo-instruction for the call with that number in its patch."""
    word, stack = isa.word, isa.stack_pointer
    arguments = (Address(word, const(at, word), stack) for at in plan.stack_arguments)
    target, count = const(plan.target, word), const(number, word)
    return Instruction(_CALL, (target, count, *plan.results, *arguments))


def is_call(instruction: Instruction) -> bool:
    return instruction.form is _CALL


def plan_of(instruction: Instruction) -> CallPlan:
    return _plan(instruction.operands)


def _plan(operands: Sequence[Operand]) -> CallPlan:
    target, _, *places = operands
    assert isinstance(target, Term)
    offsets = tuple(at.displacement.signed for at in places if isinstance(at, Address))
    return CallPlan(target.value, offsets, tuple(at for at in places if isinstance(at, Location)))


@cache
def _model(isa: Isa, operands: tuple[Operand, ...]) -> Program:
    number = operands[1]
    assert isa.patching and isinstance(number, Term)
    return isa.patching().call_model(_plan(operands), number.value)


def _run_model(cpu: Cpu, *operands: Operand) -> None:
    for each in _model(cpu.isa, operands):
        each.form.meaning(cpu, *each.operands)


_CALL = Form("call", (), _run_model)


def with_models(isa: Isa, program: Program) -> Program:
    """Replace each call with the instructions that model it, which the checker can take."""
    for index in reversed([at for at, each in enumerate(program) if is_call(each)]):
        program = spliced(program, index, index + 1, _model(isa, program[index].operands))
    return program


def with_plans(
    isa: Isa, program: Program, results: Sequence[Location] = (), forwarded: Sequence[int] = ()
) -> Program:
    """Give each call what the snippet has pushed as stack arguments, or else `forwarded`.

    A call after which no other can come has `results`, and any call has the first result register.
    """
    word, first = isa.word // 8, isa.convention().results[0]
    levels, leading, planned = (
        stack_levels(isa, program),
        _leading_to_calls(isa, program),
        [*program],
    )
    for number, index in enumerate(at for at, each in enumerate(program) if is_call(each)):
        if (level := levels[index]) is None or level > 0:
            raise InputError("a call aligns the stack by itself; only push and pop around it")
        arguments = tuple(range(0, -level, word)[:MOST_STACK_ARGUMENTS] or forwarded)
        own = dict.fromkeys([first, *(() if index in leading else results)])
        plan = CallPlan(plan_of(program[index]).target, arguments, tuple(own))
        planned[index] = call(isa, plan, number)
    return tuple(planned)


class Borrowing:
    """The registers that a snippet with calls borrows, and the writes that outlast it.

    `results` are those that its last calls give to the program.
    """

    def __init__(self, isa: Isa, program: Program, results: Sequence[Location] = ()) -> None:
        self._isa, self._program = isa, program
        leading, borrowed = _leading_to_calls(isa, program), set[Location]()
        lasting: dict[int, set[Location]] = {}
        for index, each in enumerate(program):
            written = set(written_by(isa, each))
            lasting[index] = set() if index in leading else written
            lasting[index] = lasting[index] & set(results) if is_call(each) else lasting[index]
            borrowed |= written - lasting[index]
        clobbered = isa.convention().clobbered
        self.registers = tuple(at for at in isa.registers if at in borrowed and at in clobbered)
        # By each instruction's index, the borrowed registers that it writes for good.
        self.lasting = {
            index: [at for at in self.registers if at in written]
            for index, written in lasting.items()
        }

    def lift(self, pre: Term, lines: Sequence[int] = (), file: str | None = None) -> Spec:
        """Return the snippet's meaning, in which the borrowed registers are given back."""
        isa, program = self._isa, closed(self._isa, self._program, exits_of(self._program))
        spec = lift(isa, program, lines=lines, file=file, pre=pre)
        cpu, is_written = Cpu(isa), dict.fromkeys(self.registers, FALSE)
        for index, each in enumerate(program if self.registers else ()):
            is_written |= {at: is_written[at] | cpu.guard for at in self.lasting[index]}
            cpu.run([each])
        goals = dict(spec.goals)
        for at, when in is_written.items():
            value, care = goals[at].value, goals[at].care
            goals[at] = Goal(ite(when, value, at.initial), ite(when, care, const(-1, at.width)))
        return replace(spec, goals=goals)


def _leading_to_calls(isa: Isa, program: Program) -> set[int]:
    """Return the indexes of the instructions after which a call may come."""
    function, calls = function_of(isa, program), {at for at, x in enumerate(program) if is_call(x)}
    blocks, leading = function.blocks.items(), set[int]()
    calling = [label for label, block in blocks if calls.intersection(block.addresses)]
    ahead = set(reachable(calling, function.predecessors.__getitem__))
    for _, block in blocks:
        own = calls.intersection(block.addresses)
        last = len(program) if ahead.intersection(block.successors) else max(own, default=0)
        leading |= {index for index in block.addresses if index < last}
    return leading


def results_of(subject: Subject, callee: int) -> tuple[Location, ...]:
    """Return the result registers that a function may write, which no caller can count on keeping.

    A compiler that sees a callee keeps values in the registers that the callee leaves alone.
    """
    results = subject.isa.convention().results
    unwritten = {at for at in results if at.register_class is not RegisterClass.HIDDEN}
    for written in _writes(subject, callee):
        if not (unwritten := unwritten - set(written)):
            break
    return tuple(at for at in results if at not in unwritten)


def _writes(subject: Subject, callee: int) -> Iterator[Sequence[Location]]:
    """Yield what each instruction of a function and of its callees writes."""
    isa, waiting, seen = subject.isa, [callee], set[int]()
    while waiting:
        first = subject.line_around(waiting.pop())
        if not first or first.region.section.holds_stubs or not first.region.is_function:
            yield isa.convention().clobbered
        elif first.region.start not in seen:
            own = range(first.region.start, first.region.end)
            seen.add(own.start)
            has_switch = subject.entry_within(own.start, own.stop, ignoring=own) is not None
            for line in subject.lines(own.start, own.stop):
                is_tail_call = line.role is Role.INDIRECT_JUMP and not has_switch
                if line.role in (Role.INDIRECT_CALL, Role.INVALID) or is_tail_call:
                    waiting.append(NOWHERE)
                elif line.role in (Role.CALL, *JUMPS):
                    waiting.append(line.target)
                elif (instruction := subject.decoded(line)).form.control is Control.NEXT:
                    yield [*written_by(isa, instruction)]
