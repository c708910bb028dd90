"""`--cpu native`. Tests compare only code whose times differ many times over."""

from dataclasses import replace

import processor
import pytest

import mcsynth
from mcsynth.api import measuring
from mcsynth.machine import find_isa
from mcsynth.machine.trial import Measured
from mcsynth.measure.finalists import Unmeasurable, time_programs
from mcsynth.measure.inputs import trial_of_spec
from mcsynth.measure.processor import time_in_turns
from mcsynth.spec.lifter import lift
from mcsynth.term import eq, load

SLOW = "mov ecx, 1; xor edx, edx; div ecx; xor edx, edx; div ecx; xor edx, edx; div ecx"


def parse(isa, text):
    return isa.codec.parse(text, "test").program


@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("ia32", "mov eax, [esp+4]; mov eax, [eax+ecx*4]; push eax; add [counter], eax"),
        ("x64", "mov rdi, [rdi]; mov rax, [rdi+8]; mov [rsi], rax; add rsi, 4096"),
        ("x64", "mov rax, [rip+table]; div rcx"),
        ("x64", "mov rax, [rdi]; mov qword ptr [rdi], 0; mov rax, [rax]"),
    ],
)
def test_code_gets_the_memory_and_the_inputs_that_it_needs(target, text):
    isa = find_isa(target)
    code = parse(isa, text)
    own, copy = time_programs(lift(isa, code), code, [code])
    assert own.before == own.after > 0 and copy.after > 0


def test_the_input_satisfies_the_precondition():
    isa = find_isa("x64")
    rdi, rcx = (isa.by_name[name] for name in ("RDI", "RCX"))
    pre = eq(rcx.initial * 3, 21) & eq(load(isa.initial_memory, rdi.initial, 8), 0x5A)
    trial = trial_of_spec(lift(isa, parse(isa, "add cl, [rdi]"), pre=pre), {})
    address = trial.values[rdi]
    assert trial.values[rcx] == 7 and rcx in trial.restored
    assert trial.pages[address & -4096][address % 4096] == 0x5A


def test_a_crash_or_a_hang_loses_only_that_candidate():
    isa = find_isa("x64")
    trial = replace(trial_of_spec(lift(isa, ()), {}), copies=8)
    codes = [bytes.fromhex(each) for each in ("90", "0f0b", "ebfe", "8a0425 00000000", "ffc0")]
    found = time_in_turns(isa, trial, [lambda _, code=code: code for code in codes])
    assert [each is not None for each in found] == [True, False, False, False, True]


def test_memory_that_cannot_be_mapped_is_reported():
    isa = find_isa("ia32")
    code = parse(isa, "mov eax, [16]")
    with pytest.raises(Unmeasurable, match="mapped"):
        time_programs(lift(isa, code), code, [])
    result = mcsynth.optimize("mov eax, [16]; add eax, 0", scratch="flags", cpu="native")
    assert (result.instructions, result.measured) == (1, None) and "not timed" in result.message


def test_the_json_has_the_measurement():
    result = mcsynth.optimize(SLOW, live_out="eax", cpu="native")
    measured = result.records()[0]["measured"]
    assert result.saving > 0 and [*measured] == ["before", "after", "noise"]
    assert measured["after"] <= measured["before"]
    assert "measured" not in mcsynth.optimize(SLOW, live_out="eax").records()[0]


@pytest.mark.parametrize("ending", ["", "; ret"])
def test_what_measures_slower_is_not_returned(ending, monkeypatch):
    def slower(_, new, *__):
        return [Measured(5, 5, 0), *[Measured(5, 6, 0)] * len(new)]

    monkeypatch.setattr(measuring, "time_functions", slower)
    monkeypatch.setattr(measuring, "time_programs", lambda _, old, new: slower(old, new))
    result = mcsynth.optimize(SLOW + ending, live_out="eax", cpu="native")
    assert result.ok and not result.optimal and result.hex == result.original.hex
    assert "measured slower" in result.message and result.measured == (5, 5, 0)


@pytest.mark.parametrize("effect", ["syscall", "call other"])
def test_a_function_with_outside_effects_is_never_run(effect):
    text = f"f: mov eax, 39; {effect}; ret".replace("; ", "\n")
    result = mcsynth.optimize(text, isa="x64", cpu="native", timeout=0)
    assert result.ok and not result.measured and "not timed" in result.message


@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("ia32", "movd eax, xmm1; paddd xmm1, [eax]; movaps [esp+4], xmm1"),
        ("x64", "vextracti128 xmm2, ymm9, 1; vmovq rax, xmm2; vpaddq ymm9, ymm9, [rax]"),
    ],
)
def test_a_pointer_may_come_in_a_vector_register(target, text):
    if not processor.has_feature("avx2"):
        pytest.skip("needs a processor with AVX2")
    isa = find_isa(target)
    code = parse(isa, text)
    own, copy = time_programs(lift(isa, code), code, [code])
    assert own.after > 0 and copy.after > 0
