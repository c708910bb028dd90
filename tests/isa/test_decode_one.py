"""Single instructions of any kind: how control leaves them, and what opaque ones do."""

import re
import subprocess
import sys
from dataclasses import replace
from functools import cache, reduce
from operator import or_
from random import Random

import iced_x86 as iced
import lief
import processor
import pytest
from instances import INSTANCES, state_for

from mcsynth.errors import InputError
from mcsynth.machine import (
    ORIGIN,
    Address,
    Control,
    Cpu,
    Instruction,
    Location,
    Relocation,
    find_isa,
)
from mcsynth.machine.cpu import BlockCpu
from mcsynth.machine.jumps import popped_bytes
from mcsynth.term import Term, Valuation, const, evaluate, leaves, symbol

X64 = find_isa("x64")


def decoded(text, isa=X64, relocations=()):
    data = bytes.fromhex(text)
    size, instruction = isa.codec.decode_one(data + b"\x90" * 8, 0x1000, relocations)
    assert size == len(data)
    return instruction


class Recorder(BlockCpu):
    effect = None

    def opaque(self, effect):
        self.effect = effect


def effect_of(text):
    return Recorder(X64).run([decoded(text)]).effect


def names(places):
    shown = (f"m{x.width}" if isinstance(x, Address) else x for x in places)
    return " ".join("address" if isinstance(x, Term) else str(x) for x in shown)


@pytest.mark.parametrize(
    ("data", "control", "text"),
    [
        ("4801d8", Control.NEXT, "add rax, rbx"),
        ("7410", Control.BRANCH, "je 0x1012"),
        ("3e7410", Control.BRANCH, "je 0x1013"),
        ("e110", Control.BRANCH, "loope 0x1012"),
        ("f2e910000000", Control.JUMP, "jmp 0x1016"),
        ("e810000000", Control.CALL, "call 0x1015"),
        ("67e810000000", Control.CALL, "call 0x1016"),
        ("666648e810000000", Control.CALL, "call 0x1018"),
        ("ff5008", Control.CALL, "call qword ptr [rax+8]"),
        ("3effe0", Control.INDIRECT_JUMP, "notrack jmp rax"),
        ("ff2510000000", Control.INDIRECT_JUMP, f"jmp qword ptr [rip+{ORIGIN}+0x1016]"),
        ("f3c3", Control.RETURN, "ret"),
        ("c20800", Control.RETURN, "ret 8"),
    ],
)
def test_transfers_are_understood(data, control, text):
    instruction = decoded(data)
    assert (instruction.form.control, X64.codec.format(instruction)) == (control, text)
    assert not instruction.form.opaque
    if not instruction.form.jumps:
        assert decoded(X64.codec.encode((instruction,), 0x1000).data.hex()) == instruction


def test_a_return_knows_what_it_pops():
    assert [popped_bytes(decoded(each)) for each in ("c3", "c20c00")] == [0, 12]


@pytest.mark.parametrize("data", ["cb", "48cf", "ff28", "c7f800000000", "66eb10"])
def test_unusual_transfers_are_opaque(data):
    assert decoded(data).form.opaque
    assert decoded(data).form.transfers


@pytest.mark.parametrize("data", ["0f0b", "f4"])
def test_a_trap_always_faults(data):
    assert decoded(data).form.control is Control.TRAP
    assert Cpu(X64).run([decoded(data)]).faults is const(1, 1)


@pytest.mark.parametrize(
    ("data", "reads", "writes", "any_memory", "ordered"),
    [
        ("0f1107", "XMM0", "m128", False, False),  # movups [rdi], xmm0
        ("660fefc0", "", "XMM0", False, False),  # pxor xmm0, xmm0
        ("c5f1efc2", "XMM1 XMM2", "ZMM0", False, False),  # vpxor xmm0, xmm1, xmm2
        ("660f7ec8", "XMM1", "EAX", False, False),  # movd eax, xmm1
        ("f20f58c1", "XMM0 XMM1 STATE", "XMM0 STATE", False, False),  # addsd xmm0, xmm1
        ("660f2ec1", "XMM0 XMM1 STATE", "CF PF AF ZF SF OF STATE", False, False),  # ucomisd
        ("62f17c491107", "m512 ZMM0 K1", "m512", False, False),  # vmovups [rdi]{k1}, zmm0
        ("db2f", "m80 X87 STATE", "X87 STATE", False, False),  # fld tbyte ptr [rdi]
        ("f311d8", "EAX EBX CF", "EAX CF PF AF ZF SF OF", False, False),  # rep adc eax, ebx
        ("648b00", "m32 FS", "EAX", False, True),  # mov eax, fs:[rax]
        ("f0ff07", "address m32", "m32 PF AF ZF SF OF", True, True),  # lock inc dword ptr [rdi]
        ("678d4501", "EBP", "EAX", False, False),  # lea eax, [ebp+1]
        ("c4e279b8c1", "XMM0 XMM0 XMM1 STATE", "ZMM0 STATE", False, False),  # vfmadd231ps
        ("f30f1efa", "", "", False, True),  # endbr64
        ("0faef0", "STATE FS GS", "STATE FS GS", True, True),  # mfence
    ],
)
def test_what_an_opaque_instruction_reads_and_writes(data, reads, writes, any_memory, ordered):
    effect = effect_of(data)
    assert (names(effect.reads), names(effect.writes)) == (reads, writes)
    assert (effect.any_memory, effect.ordered) == (any_memory, ordered)


def test_what_may_stay_unwritten_is_also_read():
    rdi, rcx, zero = X64.named("rdi rcx zf")
    assert {rdi, rcx, zero} <= set(effect_of("f2ae").reads)  # repne scasb
    assert zero in effect_of("64d320").reads  # shl dword ptr fs:[rax], cl


def test_a_system_call_may_use_every_register():
    effect = effect_of("0f05")
    assert set(X64.registers) <= set(effect.reads)
    assert set(X64.registers) - set(effect.writes) == {X64.stack_pointer}


def test_the_name_is_that_of_the_operation():
    def name(data):
        return effect_of(data).name

    assert name("660f70c11b") == name("66440f70ca1b")  # pshufd with other registers
    assert name("0f1007") == name("0f104c2408")  # movups from another address
    assert name("660f70c11b") != name("660f70c11c")
    assert name("660fefc0") != name("660fefc1")
    assert name("d8c1") != name("d8c2")  # the x87 registers are not operands
    assert name("62f17c4958c1") != name("62f17cc958c1")  # merging and zeroing


def test_operands_can_be_changed_and_hold_symbols():
    counter = symbol("counter@tpoff", 64)
    old = decoded("64c704250000000007000000", relocations=[Relocation(4, 4, counter)])
    assert X64.codec.format(old, "att") == "movl $7, %fs:counter@tpoff"
    new = Instruction(old.form, (replace(old.operands[0], base=X64.by_name["R9"]), const(9, 32)))
    code = X64.codec.encode((new,))
    assert code.data.hex() == "6441c7810000000009000000"
    assert code.relocations == (Relocation(4, 4, counter),)
    with pytest.raises(InputError):
        X64.codec.encode((Instruction(old.form, (X64.by_name["EAX"], const(9, 32))),))


def test_bytes_that_are_no_instruction_are_refused():
    for data in ("", "06", "0f", "f001c0"):
        with pytest.raises(InputError, match="not a whole instruction"):
            X64.codec.decode_one(bytes.fromhex(data))


@cache
def random_opaque_instructions(isa):
    """One for each opcode that random bytes find."""
    random, found = Random(1), {}
    escapes = ["", "0f", "480f", "0f38", "0f3a", "c5", "c4e2", "c4e3", "62f1", "62f2"]
    for _ in range(4000 * INSTANCES):
        opening = random.choice(["", "", "66", "f2", "f3", "f0", "64"]) + random.choice(escapes)
        data = bytes.fromhex(opening) + random.randbytes(14)
        theirs = iced.Decoder(isa.word, data).decode()
        if not theirs.is_invalid and theirs.code not in found:
            size, found[theirs.code] = isa.codec.decode_one(data)
            assert size == theirs.len
    return [each for each in found.values() if each.form.opaque and not each.form.transfers]


@pytest.mark.parametrize("name", ["ia32", "x64"])
def test_every_opaque_instruction_runs_and_is_encoded_as_itself(name):
    isa = find_isa(name)
    assert len(random_opaque_instructions(isa)) > 400
    for instruction in random_opaque_instructions(isa):
        BlockCpu(isa).run([instruction])
        _, again = isa.codec.decode_one(isa.codec.encode((instruction,)).data)
        assert again == instruction or not again.form.opaque  # it lost an idle prefix


@pytest.mark.parametrize("name", ["ia32", "x64"])
@pytest.mark.parametrize("syntax", ["intel", "att"])
def test_gas_reads_vector_and_x87_instructions_as_they_are_printed(name, syntax, gas):
    isa = find_isa(name)
    too_new = re.compile(r"tcmm|vpdp|vsm|vsha|vbcst|vcvtne|aes.*kl|f.*(env|save|rstor)|maskmov")
    respelled = re.compile(r"v?(p?movmsk|pextr|pinsr|extractps)")  # gas drops their idle REX.W
    program = [
        each
        for each in random_opaque_instructions(isa)
        if re.search(r"mm\d|^f", text := isa.codec.format(each))
        and not (too_new.match(text) or respelled.match(text) or ORIGIN in text)
    ]
    lines = [".intel_syntax noprefix"] * (syntax == "intel")
    lines += [isa.codec.format(each, syntax) for each in program]
    binary = lief.parse(str(gas(isa, "\n".join(lines), "--no-warn")))
    data = bytes(binary.get_section(".text").content)
    for meant in program:
        size, got = isa.codec.decode_one(data)
        assert isa.codec.format(got) == isa.codec.format(meant)
        data = data[size:]


def with_other_unread_state(random, isa, state, effect):
    """A state that agrees with `state` only in what the effect reads."""
    other = state_for(random, isa).values
    for place in (*effect.reads, *effect.writes):
        parts = (place.base, place.index) if isinstance(place, Address) else ()
        for at in parts or [place] * (place in effect.reads):
            for read in leaves([at]) if isinstance(at, Term) else ():
                other[read] = state.value(read)
            if isinstance(at, Location) and (whole := at.whole.initial) in other:
                other[whole] = other[whole] & ~at.mask | state.value(whole) & at.mask
    return Valuation(other, seed=state.seed)


@pytest.mark.parametrize("name", ["ia32", "x64"])
def test_the_processor_reads_and_writes_no_more_than_is_said(name):
    """The vector registers are not observed."""
    isa, random, trials = find_isa(name), Random(2), []
    for instruction in random_opaque_instructions(isa):
        effect = Recorder(isa).run([instruction]).effect
        if effect and not any(isinstance(x, Location) and x.name in "FS GS" for x in effect.reads):
            state, cpu = state_for(random, isa), BlockCpu(isa).run([instruction])
            processor.aim_at_arena(cpu, state)
            other = with_other_unread_state(random, isa, state, effect)
            trials.append((instruction, effect, cpu, state, other))
    cases = [(isa.codec.encode(each[:1]).data, state) for each in trials for state in each[3:]]
    endings, finished = iter(processor.run(isa, cases)), 0
    for (instruction, effect, cpu, state, _), one, two in zip(
        trials, endings, endings, strict=False
    ):
        if one.signal or two.signal:
            continue
        finished, text = finished + 1, isa.codec.format(instruction)
        written = [
            at for at in effect.writes if isinstance(at, Location) and at.whole in one.values
        ]
        for at, value in one.values.items():
            masks = [at.mask if x.clears_parent else x.mask for x in written if x.whole is at]
            assert not (value ^ state.value(at.initial)) & ~reduce(or_, masks, 0), (text, at)
        stores = [(evaluate(x.address, state), x.size) for x in cpu.accesses if x.writes]
        stored = {start + n for start, size in stores for n in range(size)}
        assert effect.any_memory or one.changed.keys() <= stored, text
        if all(x.register_class.is_in_specs for x in effect.reads if isinstance(x, Location)):
            assert one.changed == two.changed, text
            for at in (at for at in written if at not in cpu.undefined):
                assert not (one.values[at.whole] ^ two.values[at.whole]) & at.mask, (text, at)
    assert finished > 150


def test_modelled_code_does_not_load_iced():
    script = (
        "import sys; from mcsynth.machine import find_isa; codec = find_isa('x64').codec;"
        "codec.decode_one(b'\\x01\\xd8'); codec.decode_one(b'\\xc3'); print(*sys.modules)"
    )
    assert "iced_x86" not in subprocess.check_output([sys.executable, "-c", script], text=True)
