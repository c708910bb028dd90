"""Moving instructions to another address, and the prologue and epilogue of a patch."""

import re
from collections.abc import Callable, Container
from copy import copy

import iced_x86 as iced

from mcsynth.errors import InputError
from mcsynth.machine import (
    ORIGIN,
    Address,
    Code,
    Instruction,
    Isa,
    Location,
    Program,
    Relocation,
    Snippet,
)
from mcsynth.machine.flow import IndexEntry, Role
from mcsynth.machine.patching import CallPlan, PatchFrame
from mcsynth.term import Term, symbol

from . import call_routine
from .codec import X86Codec
from .jumps import RETURN

_CALL, _JUMP, _SHORT_JUMP, _PUSH = b"\xe8", b"\xe9", b"\xeb", b"\x68"
_CALL_NEXT = _CALL + bytes(4)  # it only pushes its own end
_LINKABLE = {32: (1, 2, 3, 4, 9, 10, 43), 64: (1, 2, 4, 9, 10, 11, 24, 41, 42)}  # all but TLS
_ARGUMENTS, _ARGUMENTS_SIZE = "__arguments", 0x100  # where the model of a call puts them
_LANDING_MARKS = (b"\xf3\x0f\x1e\xfa", b"\xf3\x0f\x1e\xfb")


class X86Patching:
    returning = b"\xc3"
    slot_relocation, base_relocation, call_relocation = 6, 8, 4

    def __init__(self, isa: Isa, codec: X86Codec) -> None:
        assert isa.flow and isa.flag_idiom and isa.branching
        self._isa, self._branching = isa, isa.branching
        self.linkable_relocations: Container[int] = _LINKABLE[isa.word]
        self._codec, self._flow, self._idiom = codec, isa.flow(), isa.flag_idiom
        self._word, self._slot = isa.word, isa.word // 8
        self.counter = Location("RIP" if isa.word == 64 else "EIP", isa.word)

    def parse_with_calls(self, text: str, file: str) -> Snippet:
        codec = copy(self._codec)
        codec.jumps = copy(codec.jumps)
        calls = dict.fromkeys(("call", "calll", "callq"), self._branching.call)
        codec.jumps.named = codec.jumps.named | calls
        return codec.parse(text, file)

    def text(self, data: bytes, address: int) -> str:
        _, piece = next(self._codec.decoder.split(data))
        step, operands = self._step(data), piece.operands
        if step.distance is not None:
            target = hex(address + len(data) + step.distance)
            operands = re.sub(r"rip[^]]*", target, operands) if "rip" in operands else target
        return f"{piece.mnemonic} {operands}".strip()

    def is_landing_mark(self, data: bytes) -> bool:
        return data in _LANDING_MARKS

    def detour(self, address: int, target: int, short: bool = False) -> bytes:
        return _relative(_SHORT_JUMP if short else _JUMP, address, target, 1 if short else 4)

    def moved(self, data: bytes, old: int, new: int, code_at: Callable[[int, int], bytes]) -> bytes:
        size, instruction = self._codec.decode_one(data, old)
        form, step = instruction.form, self._step(data)
        if step.distance is None:
            return data
        target = old + size + step.distance
        if step.shape.role is Role.CALL:
            return self._call(target, old + size, new, code_at(target, 16))
        if form.opaque and form.transfers:
            raise InputError("it is an unusual kind of jump")
        if form.jumps:
            return self._jump(instruction, target, new)
        decoder = iced.Decoder(self._word, data)
        offset = decoder.get_constant_offsets(decoder.decode()).displacement_offset
        return data[:offset] + _relative(b"", new + size - 4, target) + data[offset + 4 :]

    def _jump(self, instruction: Instruction, target: int, new: int) -> bytes:
        if instruction.form in (self._codec.jumps.always, *self._codec.jumps.opposites):
            return self._codec.encode((instruction,), new).data
        # The loops and the jump if the counter is zero reach only a byte far.
        start = self._codec.jumps.encode(instruction.form, 4, near=False)
        assert start
        return start.data + _SHORT_JUMP + b"\x05" + self.detour(new + 4, target)

    def _call(self, target: int, back: int, new: int, callee: bytes) -> bytes:
        """Code that calls to learn its own address must still learn the old one."""
        shift = back - (new + len(_CALL_NEXT))
        if target == back:
            fix = f"xchg eax, [esp]; lea eax, [eax{shift:+}]; xchg eax, [esp]"
            return _CALL_NEXT + self._codec.encode(self._program(fix)).data
        call = _relative(_CALL, new, target)
        if holder := self._flow.thunk_register(callee):
            call += self._codec.encode(self._program(f"lea {holder}, [{holder}{shift:+}]")).data
        return call

    def depth(self, frame: PatchFrame) -> int:
        slots = len(frame.saved) + 2 * frame.saves_flags + self._calls_for_base(frame)
        return frame.skipped + slots * self._slot

    def prologue(self, frame: PatchFrame, address: int) -> Program:
        program, base = self._stepping(-frame.skipped), frame.base
        program += self._program(*(f"push {each}" for each in frame.saved))
        if self._calls_for_base(frame):
            # A stand-in of the same size and meaning as the call that `linked` puts there.
            back = address + len(self._codec.encode(program).data) + len(_CALL_NEXT)
            program += (self.pushing(back),)
            program += self._program(f"mov {base}, [esp]", f"lea {base}, [{base}-{back}]")
        elif base:
            program += self._program(f"lea {base}, [rip+{ORIGIN}]")
        origin = base or f"rip+{ORIGIN}"
        program += self._program(*(f"mov {each}, [{origin}+{at}]" for each, at in frame.loaded))
        if frame.saves_flags:
            program += self._program("push eax") + self._idiom.save
            program += self._program("push eax", f"mov eax, [esp+{self._slot}]")
        return program

    def epilogue(self, frame: PatchFrame) -> Program:
        program: Program = ()
        if frame.saves_flags:
            program += self._program(f"mov [esp+{self._slot}], eax", "pop eax")
            program += self._idiom.restore + self._program("pop eax")
        program += self._stepping(self._slot * self._calls_for_base(frame))
        program += self._program(*(f"pop {each}" for each in reversed(frame.saved)))
        return program + self._stepping(frame.skipped)

    def update_saved(self, frame: PatchFrame, register: Location, level: int) -> Instruction:
        above = frame.skipped + (frame.saved.index(register) + 1) * self._slot
        return self._program(f"mov [esp+{self.depth(frame) - above - level}], {register}")[0]

    def rewriting(self, register: Location) -> Instruction:
        return self._program(f"mov {register}, {register}")[0]

    def position_independent(self, instruction: Instruction, address: Term) -> Program:
        first = instruction.operands[0]
        if instruction.form.mnemonic == "push":
            around = f"push eax; push eax; lea eax, [eax]; mov [esp+{self._slot}], eax; pop eax"
        elif instruction.form.mnemonic in ("mov", "movabs") and isinstance(first, Location):
            around = f"lea {first.whole}, [eax]"
        else:
            raise InputError("it needs an absolute address, and the program may lie anywhere")
        return tuple(
            Instruction(each.form, (each.operands[0], Address(0, address)))
            if each.form.mnemonic == "lea"
            else each
            for each in self._program(around)
        )

    def call_model(self, plan: CallPlan, number: int) -> Program:
        start, convention = number * _ARGUMENTS_SIZE, self._isa.convention()
        base = "rip+" * (self._word == 64) + _ARGUMENTS
        places = (f"[{base}+{at}]" for at in range(start, start + _ARGUMENTS_SIZE, self._slot))
        # A function of the same file may take arguments in any register that it may clobber.
        registers = [at for at in self._isa.registers if at in convention.clobbered]
        passed = [at for at in registers if self._word == 32 or at in convention.arguments]
        model = [f"mov {next(places)}, {at}" for at in (*convention.implicit_arguments, *passed)]
        for source in plan.target, *(f"[esp+{at}]" for at in plan.stack_arguments):
            model += [f"mov eax, {source}", f"mov {next(places)}, eax"]
        results = [f"mov {at}, {next(places)}" for at in plan.results if at in registers]
        return self._program(*model, f"mov eax, {next(places)}", "mov [eax], eax", *results)

    def call_routine(self, address: int, plan: CallPlan, note: int, table: int) -> bytes:
        return call_routine.call_routine(self._isa, address, plan, note, table)

    def call_routine_unwinding(self, size: int) -> bytes:
        return call_routine.call_routine_unwinding(self._isa, size)

    def aborting(self, address: int, target: int, table: int) -> bytes:
        return call_routine.aborting(self._isa, address, target, table)

    def stub(self, address: int, slot: int, table: int | None) -> bytes:
        return call_routine.stub(self._isa, address, slot, table)

    def lacks_base(self, code: bytes) -> bool:
        return bool(code) and code[-1] & 0xC7 == 0x05  # in its ModRM byte

    def linked(self, code: Code, address: int) -> bytes:
        data = bytearray(code.data)
        for each in code.relocations:
            start, end = each.offset - 1, each.offset + 4
            own_end = Relocation(each.offset, 4, symbol(ORIGIN, self._word) + (address + end))
            if each != own_end or data[start : each.offset] != _PUSH:
                raise InputError("it needs an absolute address, and the program may lie anywhere")
            data[start:end] = _CALL_NEXT
        return bytes(data)

    def fetch(self, data: bytes, address: int) -> tuple[int, Instruction | None]:
        if self._word == 32 and data.startswith(_CALL_NEXT):
            return len(_CALL_NEXT), self.pushing(address + len(_CALL_NEXT))
        size, instruction = self._codec.decode_one(data, address)
        return size, None if instruction.form is RETURN else instruction

    def _calls_for_base(self, frame: PatchFrame) -> bool:
        return bool(frame.base) and self._word == 32

    def pushing(self, address: int) -> Instruction:
        [push] = self._program("push 0x10000")
        return Instruction(push.form, (symbol(ORIGIN, self._word) + address,))

    def _stepping(self, size: int) -> Program:
        return self._program(f"lea esp, [esp{size:+}]") if size else ()

    def _program(self, *statements: str) -> Program:
        """In these, eax and esp stand for whole registers."""
        text = "; ".join(statements)
        text = re.sub(r"\be(ax|sp)\b", r"r\1", text) if self._word == 64 else text
        return self._codec.parse(text, "<patch>").program if text else ()

    def _step(self, data: bytes) -> IndexEntry:
        return next(self._flow.steps(data))


def _relative(opcode: bytes, address: int, target: int, size: int = 4) -> bytes:
    try:
        distance = target - (address + len(opcode) + size)
        return opcode + distance.to_bytes(size, "little", signed=True)
    except OverflowError:
        raise InputError(f"{target:#x} is out of reach from {address:#x}") from None
