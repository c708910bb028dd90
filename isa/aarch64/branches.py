"""Jumps, calls and returns."""

from collections.abc import Callable
from functools import partial

from mcsynth.machine import Branching, Control, Cpu, Form, Instruction, Operand
from mcsynth.term import Term, eq, extract

from .conditions import ALWAYS, CONDITIONS, holds
from .encoding import Encoding
from .fields import NumberField, number
from .moves import place_field
from .registers import LR
from .table import SF, WIDTHS, Family, Meaning

_FAR, _NEAR, _CLOSE = place_field(0, 26), place_field(5, 19), place_field(5, 14)
_BITS = {
    32: number(32, 19, 5),
    64: NumberField(
        64,
        SF[64] | 31 << 19,
        range(64),
        lambda word: word >> 26 & 32 | word >> 19 & 31,
        lambda index, _: (index & 32) << 26 | (index & 31) << 19,
    ),
}


def _declare(syntax: str, opcode: int, meaning: Meaning, control: Control, width: int = 64) -> Form:
    row = Encoding(syntax, opcode, width, far=_FAR, near=_NEAR, close=_CLOSE, bit=_BITS[width])
    return Family(row.mnemonic, meaning, [row], (), control=control).form()


def _jump(cpu: Cpu, target: Operand = LR) -> None:
    cpu.jump(cpu[target])


def _jump_if(code: int, cpu: Cpu, target: Term) -> None:
    cpu.jump(target, holds(cpu, code))


def _is_zero(value: Term) -> Term:
    return eq(value, 0)


def _is_clear(value: Term, index: Term) -> Term:
    return ~(extract(value, index.value, 1) if index.is_const else extract(value >> index, 0, 1))


def _test(test: Callable[..., Term], negated: bool, cpu: Cpu, target: Term, *of: Operand) -> None:
    passed = test(*(cpu[each] for each in of))
    cpu.jump(target, ~passed if negated else passed)


def _declare_tests(
    syntax: str, opcode: int, test: Callable[..., Term], width: int
) -> dict[Form, Form]:
    zero, other = (
        _declare(syntax.format(z), opcode | n << 24, partial(_test, test, n), Control.BRANCH, width)
        for n, z in ((False, "z"), (True, "nz"))
    )
    return {zero: other, other: zero}


def _link_and_jump(cpu: Cpu, target: Operand, return_address: Term) -> None:
    address = cpu[target]
    cpu[LR] = return_address
    cpu.jump(address)


JUMP = _declare("b <far>", 0x14000000, _jump, Control.JUMP)
CALL = _declare("bl <far>", 0x94000000, lambda cpu, to: cpu.call(to), Control.CALL)
RETURN = Instruction(_declare("ret", 0xD65F03C0, _jump, Control.RETURN))
_declare("br <Xn|>", 0xD61F0000, _jump, Control.INDIRECT_JUMP)
_declare("blr <Xn|>", 0xD63F0000, lambda cpu, to: cpu.call_through(to), Control.CALL)

_CONDITIONAL = [
    _declare(f"b.{name} <near>", 0x54000000 | code, partial(_jump_if, code), Control.BRANCH)
    for code, name in enumerate(CONDITIONS[:ALWAYS])
]
_TESTS: dict[Form, Form] = {}
for _width in reversed(WIDTHS):  # a bit of the lower half is read as one of a W register
    _TESTS |= _declare_tests("cb{} <Rt>, <near>", 0x34000000 | SF[_width], _is_zero, _width)
    _TESTS |= _declare_tests("tb{} <Rt>, <bit>, <close>", 0x36000000, _is_clear, _width)

_STEP_INTO = Form("bl", (), _link_and_jump, control=Control.CALL)

BRANCHING = Branching(
    JUMP,
    CALL,
    returning=lambda popped: RETURN,
    opposites={form: _CONDITIONAL[code ^ 1] for code, form in enumerate(_CONDITIONAL)},
    step_into=lambda call, after: Instruction(_STEP_INTO, (*call.operands, after)),
    operand_opposites=_TESTS,
)
