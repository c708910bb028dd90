"""The summary of a form agrees with what its instructions do."""

from random import Random

import pytest
from instances import instance

from mcsynth.machine import Cpu, find_isa, targets
from mcsynth.machine.effects import effects, writes_status_flags
from mcsynth.machine.operands import registers_of
from mcsynth.term import leaves


def summary(code, idiom=None, name="ia32"):
    isa = find_isa(name)
    return effects(isa, isa.codec.parse(code, "<test>").program[0].form, idiom)


@pytest.mark.parametrize("name", sorted(targets()))
def test_an_instruction_does_no_more_than_its_form_says(name):
    isa, random = find_isa(name), Random(0)
    for form in isa.forms:
        does, instruction = effects(isa, form), instance(random, form)
        cpu = Cpu(isa).run([instruction])
        read = leaves([*cpu.written.values(), cpu.memory, cpu.faults])
        used = {at for at in isa.registers if at in cpu.written or at.initial in read}
        named = {at.whole for at in registers_of(instruction)}
        assert used <= does.implicit | named, form
        assert set(cpu.written).intersection(isa.flags) <= {*does.flags, *named}, form
        assert len(cpu.accesses) == len(does.loads + does.stores), form
        assert writes_status_flags(isa, form) == any(at in does.flags for at in isa.status_flags)


@pytest.mark.parametrize(
    ("code", "step"), [("push eax", -4), ("pop ax", 2), ("leave", 0), ("mov eax, [esp]", 0)]
)
def test_the_step_of_the_stack_pointer(code, step):
    assert summary(code).stack_step == step


def test_kinds_of_form():
    codes = ["mov eax, 5", "lea eax, [ebx]", "mov [eax], ebx", "xchg ecx, ebx", "add ecx, ebx"]
    assert [summary(code).is_move for code in codes] == [True, True, True, False, False]
    assert [summary(code).is_arithmetic for code in codes] == [True, True, False, True, True]
    assert not summary("div ecx").is_arithmetic
    assert {at.name for at in summary("cmovbe eax, ebx").tested} == {"CF", "ZF"}
    assert summary("xor ecx, ebx", "twice").results[0].is_const
