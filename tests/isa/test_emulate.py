"""The Unicorn runner, on what the form table's tests do not reach."""

import pytest

import mcsynth
from mcsynth.machine import ORIGIN, Code, find_isa
from mcsynth.machine.emulate import emulate
from mcsynth.term import Valuation, symbol


def run(name, text, memory=(), **values):
    isa = find_isa(name)
    leaves = {
        isa.by_name[key].initial if key in isa.by_name else symbol(key, isa.word): value
        for key, value in values.items()
    }
    code = isa.codec.encode(isa.codec.parse(text, "").program)
    return emulate(isa, code, Valuation(leaves, dict(memory)))


def value(result, name):
    return next(number for place, number in result.values.items() if place.name == name)


@pytest.mark.parametrize("address", [0, 0x10000, 0xFFE, 0xFFFFFFFE])
def test_data_may_lie_anywhere(address):
    """Even where the code is, and around the end of the address space."""
    places = [(address + index) % (1 << 32) for index in range(4)]
    memory = zip(places, [1, 2, 3, 4], strict=True)
    result = run("ia32", "not dword ptr [ebx]; mov eax, [ebx]", memory, EBX=address)
    assert value(result, "EAX") == 0xFBFCFDFE
    assert result.written == dict(zip(places, [0xFE, 0xFD, 0xFC, 0xFB], strict=True))
    assert result.accesses == ((address, 4, False), (address, 4, True), (address, 4, False))


def test_every_fault_is_noticed_and_leaves_no_trace():
    for _ in range(5):
        assert run("ia32", "div ecx", ECX=0).faulted
    assert value(run("ia32", "div ecx", EAX=7, ECX=2, EDX=0), "EAX") == 3


def test_symbols_come_from_the_valuation():
    assert value(run("ia32", "lea eax, [ebx+x+4]", EBX=1, x=0xFFFFFFF0), "EAX") == 0xFFFFFFF5
    assert value(run("x64", "nop; lea rax, [rip+x+4]", x=1 << 60), "RAX") == (1 << 60) + 4
    assert run("x64", "lea rax, [rip+x]; lea rcx, [rip+y]", x=1 << 60, y=1 << 40) is None


def test_code_runs_at_its_origin():
    isa = find_isa("x64")
    state = Valuation({symbol(ORIGIN, 64): 0x7FFF00000FFD})
    result = emulate(isa, Code(bytes.fromhex("488d05 10000000")), state)
    assert value(result, "RAX") == 0x7FFF00000FFD + 0x17


@pytest.mark.parametrize("text", ["rorx eax, {}, 5", "shld {}, eax, 5", "shrd {}, eax, 5"])
def test_unicorns_wrong_address_does_not_stop_a_proof(text):
    code = text.format("dword ptr [rip+cell]")
    assert mcsynth.verify(code, code)
