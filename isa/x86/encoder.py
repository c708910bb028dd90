"""Instructions to bytes.

Keystone sees only operands that fit a form. It misreads some
wide numbers and knows no relocations, so it gets a marker for each wide field, which is then
overwritten. Capstone must read the result as what was meant.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from mcsynth.errors import InputError
from mcsynth.formats.assembler import assemble
from mcsynth.formats.disassembly import decode
from mcsynth.machine import ORIGIN, Code, Control, Instruction, Program, Relocation
from mcsynth.machine.jumps import destination, has_jumps
from mcsynth.machine.linkage import PseudoForm
from mcsynth.term import Term, symbol, to_signed

from . import intel
from .decoder import X86Decoder
from .jumps import Jumps, encode_return, write
from .matcher import Matcher, statement_of
from .operands import Memory, Statement, Value, Written, value_of
from .shortest import equivalents, shortest

_DISPLACEMENT_MARKER, _IMMEDIATE_MARKER = 0x7A5B3C1D, 0x6E4F2D1C
_FULL_MARKER = 0x1122334455667788
_NO_BASE_OR_INDEX = 0x25  # a SIB byte
_SHORT_JUMP = 2  # bytes


class Encoder:
    def __init__(self, matcher: Matcher, decoder: X86Decoder, jumps: Jumps) -> None:
        self._jumps = jumps
        self._matcher, self._decoder, self._word = matcher, decoder, matcher.registers.word
        self._encoding = lru_cache(1 << 16)(self._checked_encoding)

    def encode(self, program: Program, address: int) -> Code:
        data, relocations = bytearray(), []
        codes = self._relaxed(program, address) if has_jumps(program) else None
        for code in codes or map(self._encoding, program):
            start = len(data)
            data += code.data
            for relocation in code.relocations:
                offset, target = start + relocation.offset, Value.of_term(relocation.value)
                if relocation.relative and target.symbol == ORIGIN:
                    data[offset : offset + 4] = _distance(address + len(data), target.number)
                else:
                    relocations.append(replace(relocation, offset=offset))
        return Code(bytes(data), tuple(relocations))

    def _relaxed(self, program: Program, address: int) -> list[Code]:
        """Encode each instruction. A jump starts short, and grows if its target is out of reach."""
        codes = [Code(b"") if each.form.jumps else self._encoding(each) for each in program]
        near = {index: False for index, each in enumerate(program) if each.form.jumps}
        sizes: list[int] = []
        while sizes != (grown := [len(code.data) or _SHORT_JUMP for code in codes]):
            sizes = grown
            starts = list(accumulate(sizes, initial=address))
            for index in near:
                form, target = program[index].form, self._target(program, index, starts)
                code = None if near[index] else self._jumps.encode(form, target, near=False)
                near[index] = not code
                if not (code := code or self._jumps.encode(form, target, near=True)):
                    raise InputError(f"{write(program[index])} cannot reach its target")
                codes[index] = code
        return codes

    def _target(self, program: Program, index: int, starts: list[int]) -> Term | int:
        """A symbol, or the distance from the jump's start."""
        [target], within = program[index].operands, destination(program[index], index)
        assert isinstance(target, Term)
        if within is not None:
            if not 0 <= within <= len(program):
                raise InputError(f"{write(program[index])} leads out of the program")
            return starts[within] - starts[index]
        if (value := Value.of_term(target)).symbol != ORIGIN:
            return target
        return to_signed(value.number - starts[index] & target.ones, target.width)

    def _checked_encoding(self, instruction: Instruction) -> Code:
        if isinstance(instruction.form, PseudoForm):  # only its size is known
            return Code(bytes(instruction.form.size))
        if instruction.form.control is Control.RETURN:
            return encode_return(instruction)
        if instruction.form.opaque or instruction.form.transfers:
            return self._checked_template(instruction)
        given = statement_of(instruction)
        try:
            if statement_of(self._matcher.instruction(given)) != given:
                raise InputError("an operand does not fit its field")
            statement = shortest(given, self._matcher.registers)
            if instruction.form.vector:
                from .vectors.codec import encode

                code = encode(instruction.form, statement, self._word)
            else:
                code = self._fill(statement)
            got = [statement_of(each) for each in decode(self._decoder, code, 0).program]
            if len(got) != 1 or got[0] not in equivalents(statement):
                raise InputError(f"it comes out as {code.data.hex()}, which means something else")
        except InputError as error:
            text = intel.write(given)
            raise InputError(f"{text} cannot be encoded: {error.cause}") from None
        return code

    def _checked_template(self, instruction: Instruction) -> Code:
        code = self._decoder.opaque.encode(instruction)
        size, decoded = self._decoder.from_template(code.data, 0, code.relocations)
        if (size, statement_of(decoded)) != (len(code.data), statement_of(instruction)):
            raise InputError(f"iced gives {code.data.hex()}, which means something else")
        return code

    def _fill(self, statement: Statement) -> Code:
        marked = tuple(self._marked(operand, statement) for operand in statement.operands)
        text = intel.write(Statement(statement.mnemonic, marked))
        pattern = assemble("X86", (str(self._word),), text)
        data, relocations = bytearray(pattern), []
        for operand, stand_in in zip(statement.operands, marked, strict=True):
            if operand is stand_in:
                continue
            value, marker = value_of(operand), value_of(stand_in).number
            size = 8 if marker == _FULL_MARKER else 4
            offset = pattern.rfind(marker.to_bytes(size, "little"))
            number = 0 if value.symbol else value.number
            data[offset : offset + size] = number.to_bytes(size, "little", signed=True)
            if self._is_absolute(operand):
                data[offset - 1] = _NO_BASE_OR_INDEX
            if value.symbol:
                target = symbol(value.symbol, self._word) + value.number
                relative = isinstance(operand, Memory) and operand.relative
                relocations.append(Relocation(offset, size, target, relative))
        return Code(bytes(data), tuple(relocations))

    def _marked(self, operand: Written, statement: Statement) -> Written:
        value, first = value_of(operand), statement.operands[0]
        small = not value.symbol and -128 <= value.number < 128
        if isinstance(operand, Memory):
            marked = replace(operand, displacement=Value(_DISPLACEMENT_MARKER))
            if self._is_absolute(operand):
                return replace(marked, index=self._matcher.registers.by_name["RAX"], scale=4)
            return operand if small else marked
        if small or (not isinstance(first, Value) and first.width < 32):
            return operand
        return Value(_FULL_MARKER if statement.mnemonic == "movabs" else _IMMEDIATE_MARKER)

    def _is_absolute(self, operand: Written) -> bool:
        """Whether Keystone would count the address from RIP, unless given an index to remove."""
        bare = isinstance(operand, Memory) and not (
            operand.base or operand.index or operand.relative
        )
        return bare and self._word == 64


def _distance(start: int, target: int) -> bytes:
    if not -1 << 31 <= target - start < 1 << 31:
        raise InputError(f"{target:#x} is out of reach from {start:#x}")
    return (target - start).to_bytes(4, "little", signed=True)
