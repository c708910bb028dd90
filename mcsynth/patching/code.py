"""A patch's code, ready to be placed at any address, and the proof of its bytes there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import count

from ..budget import Budget
from ..errors import InputError
from ..machine import Control, Cpu, Instruction, Isa, Program
from ..machine.jumps import jump, target_address
from ..machine.patching import PatchFrame, Patching
from ..proof import Proved, Refuted, Undecided, Verdict, check, prove
from ..proof.spills import SpillingCpu
from ..term import TRUE, all_of, eq, substitute
from .additions import Additions
from .behaviour import Behaviour
from .calls import call, is_call, plan_of, with_models
from .exits import (
    CALLER,
    NEXT,
    choices,
    closed,
    decisions,
    exit_of,
    exits_of,
    leaving,
    next_pc_of,
    place,
    when,
)

_PROOF_WORK = 20.0  # nominal seconds


@dataclass(frozen=True)
class PatchCode:
    additions: Additions
    frame: PatchFrame
    body: Program  # it runs inside the frame

    @property
    def isa(self) -> Isa:
        return self.additions.subject.isa

    @property
    def patching(self) -> Patching:
        return self.additions.subject.patching

    def program(self, address: int) -> Program:
        """Return the prologue, the body, and one copy of the epilogue for each exit."""
        body, leave = self.body, self.patching.epilogue(self.frame)
        if leave:
            last = exit_of(body[-1])
            assert last
            targets, body = [*dict.fromkeys([last, *exits_of(body)])], body[:-1]
            starts = {at: len(body) + n * (len(leave) + 1) for n, at in enumerate(targets)}
            body = tuple(
                jump(each.form, starts[target] - index - 1) if (target := exit_of(each)) else each
                for index, each in enumerate(body)
            )
            body += tuple(each for at in targets for each in (*leave, leaving(self.isa, at)))
        return self.patching.prologue(self.frame, address) + body

    def bytes_at(self, address: int) -> bytes:
        """Encode the patch. To go on with the old code, control runs off the bytes' end."""
        isa, program = self.isa, self.program(address)
        onward, caller = place(isa, NEXT), place(isa, CALLER)
        returns = caller in exits_of(program)
        program, data = closed(isa, program, [caller if returns else onward]), b""
        program = tuple(self._calling(each) if is_call(each) else each for each in program)
        while True:  # a jump over the return needs to know where that ends
            end = place(isa, address + len(data))
            placed = (jump(each.form, end) if exit_of(each) is onward else each for each in program)
            code, size = isa.codec.encode(tuple(placed), address), len(data)
            data = self.patching.linked(code, address) + self.patching.returning * returns
            if len(data) == size or not returns:
                return data

    def _calling(self, planned: Instruction) -> Instruction:
        assert self.isa.branching
        routine = self.additions.routine(plan_of(planned))
        return jump(self.isa.branching.call, place(self.isa, routine))

    def verdict(self, required: Behaviour, data: bytes, address: int) -> Verdict:
        """Prove that `data` at `address` leaves in the right state, and to the right place."""
        isa, spec, budget = self.isa, required.spec, Budget(_PROOF_WORK)
        try:
            program = with_models(isa, read_back(self.additions, data, address))
            if depth := self.patching.depth(self.frame):
                stack, saved = isa.stack_pointer.initial, depth - self.frame.skipped
                granted = replace(spec, stack_values=()).with_stack_scratch(saved)
                spec = replace(granted, stack_values=(*spec.stack_values, stack, stack - depth))
            cpu = SpillingCpu(isa, *spec.temporaries) if spec.temporaries else Cpu(isa)
            got = next_pc_of(cpu.run(program))
            code = isa.codec.encode(closed(isa, program, exits_of(program)))
        except InputError as error:
            return Undecided(error.cause)
        if not isinstance(verdict := check(spec, code, budget), Proved):
            return verdict
        [wanted] = substitute(
            [required.next_pc], {place(isa, NEXT): place(isa, address + len(data))}
        )
        same = (eq(when(wanted, target), when(got, target)) for target in choices(wanted))
        claim = all_of(same) & (cpu.is_faithful if isinstance(cpu, SpillingCpu) else TRUE)
        verdict = prove(claim, budget, spec.pre, decisions(wanted), isa.word)
        if isinstance(verdict, Refuted):
            return Refuted(verdict.state, "it leaves to the wrong place")
        return verdict


def read_back(additions: Additions, data: bytes, address: int) -> Program:
    """Decode a patch's final bytes, and append a jump to their end."""
    indexes: dict[int | None, int] = {}
    program: list[Instruction] = []
    isa, patching, position, calls = additions.subject.isa, additions.subject.patching, 0, count()
    while position < len(data):
        indexes[address + position] = len(program)
        size, instruction = patching.fetch(data[position:], address + position)
        if instruction and instruction.form.control is Control.CALL:
            routine = target_address(instruction)
            if routine not in additions.routines:
                raise InputError("a call does not go through a routine that keeps the state")
            instruction = call(isa, additions.routines[routine], next(calls))
        program.append(instruction or leaving(isa, CALLER))
        position += size
    for index, instruction in enumerate(program):
        if (at := target_address(instruction)) is not None:
            if at in indexes:
                program[index] = jump(instruction.form, indexes[at] - index - 1)
            elif address < at < address + len(data):
                raise InputError("a jump lands inside an instruction")
    return (*program, leaving(isa, address + len(data)))
