"""Moving instructions to another address, and the prologue and epilogue of a patch."""

import re
from collections.abc import Callable

import iced_x86 as iced

from mcsynth.errors import InputError
from mcsynth.machine import ORIGIN, Code, Control, Instruction, Isa, Location, Program, Relocation
from mcsynth.machine.flow import IndexEntry, Role
from mcsynth.machine.patching import PatchFrame
from mcsynth.term import symbol

from .codec import X86Codec
from .jumps import RETURN, step_into
from .operands import Statement, Value

_CALL, _JUMP, _SHORT_JUMP, _PUSH = b"\xe8", b"\xe9", b"\xeb", b"\x68"
_CALL_NEXT = _CALL + bytes(4)  # it only pushes its own end
_LANDING_MARKS = (b"\xf3\x0f\x1e\xfa", b"\xf3\x0f\x1e\xfb")


class X86Patching:
    returning = b"\xc3"

    def __init__(self, isa: Isa, codec: X86Codec) -> None:
        assert isa.flow and isa.flag_idiom
        self._codec, self._flow, self._idiom = codec, isa.flow(), isa.flag_idiom
        self._word, self._slot = isa.word, isa.word // 8
        self.counter = Location("RIP" if isa.word == 64 else "EIP", isa.word)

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
            fix = f"push eax; mov eax, [esp+{self._slot}]; lea eax, [eax{shift:+}]"
            fix += f"; mov [esp+{self._slot}], eax; pop eax"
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
            program += (self._pushing(back),)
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
            return len(_CALL_NEXT), self._pushing(address + len(_CALL_NEXT))
        size, instruction = self._codec.decode_one(data, address)
        if instruction.form.control is Control.CALL:
            back = symbol(ORIGIN, self._word) + (address + size)
            return size, step_into(instruction, back)
        return size, None if instruction.form is RETURN else instruction

    def _calls_for_base(self, frame: PatchFrame) -> bool:
        return bool(frame.base) and self._word == 32

    def _pushing(self, address: int) -> Instruction:
        return self._codec.matcher.instruction(Statement("push", (Value(address, ORIGIN),)))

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
