import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from random import Random

import pytest
from instances import instance
from mcsynth.isa.aarch64 import timing as arm_timing
from mcsynth.isa.x86 import ia32, x64
from mcsynth.isa.x86.timing import generate, table

from mcsynth.errors import InputError
from mcsynth.machine import Cost, Cpu, find_isa, targets
from mcsynth.machine.dataflow import dataflow
from mcsynth.term import zext

CPUS = ("generic", "skylake", "znver3")


def parse(text):
    return ia32().codec.parse(text, "test").program


def cycles(text, cpu=None):
    return Cost(ia32(), "speed", cpu=cpu)(parse(text))


# What makes the difference, the faster code, and the slower.
ON_EVERY_CORE = [
    ("a chain", "add eax, ecx; add ebx, ecx", "add eax, ecx; add eax, ecx"),
    ("flags", "imul eax, ebx; cmp ecx, edx; setb cl", "cmp ecx, edx; imul eax, ebx; setb cl"),
    ("zeroing", "imul eax, ebx; xor eax, eax; neg eax", "imul eax, ebx; xor eax, ecx; neg eax"),
    ("no idiom", "imul ecx, ebx; and eax, 0; neg eax", "imul eax, ebx; and eax, 0; neg eax"),
    ("a renamed move", "mov eax, ebx; neg eax", "mov eax, eax; neg eax"),
    (
        "a store",
        "neg eax; mov [edi], eax; mov ebx, [edi+4]",
        "neg eax; mov [edi], eax; mov ebx, [edi]",
    ),
    ("the stack", "neg eax; push eax; mov ebx, [esp+4]", "neg eax; push eax; mov ebx, [esp]"),
    ("narrow to wide", "mov [edi], eax; mov ebx, [edi]", "mov [edi], al; mov ebx, [edi]"),
    (
        "a busy unit",
        "imul eax, eax; imul ebx, ebx; neg ecx",
        "imul eax, eax; imul ebx, ebx; imul ecx, ecx",
    ),
    ("a merge", "movzx eax, byte ptr [edi]", "mov al, [edi]"),
    ("a false dependence", "mov edx, -1", "or edx, -1"),
    ("the stack engine", "pop esi; pop edi", "mov edi, [esp+4]; add esp, 8"),
    ("a high byte", "add al, bl", "add ah, bl"),
    ("a lock", "mov ecx, [edi]; mov [edi], eax; mov eax, ecx", "xchg [edi], eax"),
    ("rcr", "shr eax, 5; shl ebx, 27; or eax, ebx", "rcr eax, 5"),
    ("div", "mov edx, 0xcccccccd; mul edx; shr edx, 3", "div ecx"),
    ("three parts", "lea eax, [ebx+ecx]", "lea eax, [ebx+ecx+4]"),
    ("a product", "lea eax, [eax+eax*8]", "imul eax, eax, 9"),
    ("a scaled index", "shl eax, 3; lea eax, [eax+eax*4]", "imul eax, eax, 40"),
    ("push", "push eax", "sub esp, 4; mov [esp], eax"),
]
ON_INTEL = [
    ("add ax, 100", "add ax, 1000"),
    ("cmp eax, ebx; add ecx, 1; setbe al", "cmp eax, ebx; inc ecx; setbe al"),
]


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(("why", "faster", "slower"), ON_EVERY_CORE)
def test_known_differences(why, faster, slower, cpu):
    assert cycles(faster, cpu) < cycles(slower, cpu), why


@pytest.mark.parametrize(("faster", "slower"), ON_INTEL)
def test_the_default_avoids_what_one_core_dislikes(faster, slower):
    assert cycles(faster, "znver3") == cycles(slower, "znver3")
    assert cycles(faster, "skylake") < cycles(slower, "skylake")
    assert cycles(faster) < cycles(slower)


@pytest.mark.parametrize("name", sorted(targets()))
def test_every_form_costs_something_and_no_unread_instruction_helps(name):
    isa, random = find_isa(name), Random(0)
    instructions = [instance(random, form) for form in isa.forms]
    for cpu in isa.cores() if isa.cores else [None]:
        cost = Cost(isa, "speed", cpu=cpu)
        assert all(cost((each,)) >= cost.least(1) > 0 for each in instructions)
        for _ in range(200):
            program = tuple(random.choices(instructions, k=5))
            assert cost(program) >= cost.least(5)
            flows = [dataflow(isa, each) for each in program]
            for at, flow in enumerate(flows):
                written = {*flow.outputs, *(copy[0] for copy in flow.copies)}
                later = flows[at + 1 :]
                if not any(written & {*f.inputs} or (flow.stores and f.loads) for f in later):
                    assert cost(program[:at] + program[at + 1 :]) < cost(program)


def test_a_three_part_sum_is_split_only_for_the_core_that_gains():
    whole, split = "lea eax, [eax+ebx+9]", "add eax, ebx; add eax, 9"
    assert cycles(split, "skylake") < cycles(whole, "skylake")
    assert cycles(split) >= cycles(whole)
    assert cycles("lea eax, [50]") >= cycles("mov eax, 50")


def test_what_a_meaning_reads_back_is_no_input():
    assert cycles("mul esi") == cycles("mul edx")
    assert cycles("mov edx, [edi]; mul esi") < cycles("mov edx, [edi]; mul edx")


def test_a_target_without_tables_still_counts_dependences():
    plain = Cost(replace(ia32(), cores=None), "speed")
    assert plain(parse("neg eax; neg ebx")) < plain(parse("neg eax; neg eax"))


@pytest.mark.parametrize("name", ["length", "size"])
def test_speed_breaks_the_last_ties(name):
    cost = Cost(ia32(), name)
    fast, slow = (cost.price(parse(text)) for text in ("mov [edi], eax", "xchg [edi], eax"))
    assert fast[:3] == slow[:3]
    assert fast < slow and slow > fast and fast != slow and not fast >= slow
    assert pickle.loads(pickle.dumps(fast)) == fast < pickle.loads(pickle.dumps(slow))


def test_tables_are_not_loaded_without_a_tie():
    script = """
import sys
from mcsynth.machine import Cost, find_isa
isa = find_isa("ia32")
a, b = (Cost(isa).price(isa.codec.parse(text, "").program) for text in ("nop", "neg eax"))
assert a < b and not any("timing" in name for name in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_unknown_names():
    with pytest.raises(InputError, match="did you mean speed"):
        Cost.of(ia32(), "sped")
    with pytest.raises(InputError, match="skylake"):
        Cost.of(x64(), "length", "pentium")


@pytest.mark.skipif(not shutil.which(generate.TOOL), reason="needs llvm-mca")
@pytest.mark.parametrize("name", [*table.TABLES, "aarch64"])
def test_the_table_is_what_the_generator_writes(name):
    if name == "aarch64":
        fresh, kept = arm_timing.table_text(), arm_timing.TABLE.read_text()
    else:
        fresh, kept = generate.table_text(name), table.path_of(name).read_text()
    if fresh.splitlines()[0] != kept.splitlines()[0]:
        pytest.skip("another version of LLVM")
    assert fresh == kept


@pytest.mark.parametrize("name", sorted(targets()))
def test_only_copies_have_no_latency(name):
    """The lower bound on speed rests on this."""
    isa, random = find_isa(name), Random(0)
    copies = {zext(at.initial, isa.word) for at in isa.registers + isa.parts}
    cores = isa.cores().values() if isa.cores else ()
    for instruction in (instance(random, form) for form in isa.forms for _ in range(3)):
        if all(core.timing(instruction).latency >= 1 for core in cores):
            continue
        if (flow := dataflow(isa, instruction)).inputs and not flow.loads:
            written = Cpu(isa).run([instruction]).written
            if flow.stores:  # the bound allows for the step of a push
                written.pop(isa.stack_pointer, None)
            outputs = [written[at] for at in written if at.initial in flow.outputs and at.width > 1]
            assert all(value.is_const or value in copies for value in outputs), instruction


def test_a_legacy_vector_form_waits_only_for_the_lanes_that_it_reads():
    slow = "pmulld xmm0, xmm1; "
    assert cycles(slow + "pshufd xmm0, xmm2, 0") == cycles(slow + "pshufd xmm3, xmm2, 0")
    assert cycles(slow + "movss xmm0, xmm2") > cycles(slow + "movss xmm3, xmm2")
    assert cycles(slow + "pxor xmm0, xmm0") < cycles(slow + "pxor xmm0, xmm2")


def test_every_vector_form_has_a_timing_on_every_core():
    random = Random(0)
    program = [instance(random, form) for form in x64().vector_forms()]
    for core in x64().cores().values():
        latencies = {each.form.mnemonic: core.timing(each).latency for each in program}
        assert latencies["vpaddd"] < latencies["vpmulld"] < latencies["vsqrtpd"]


@pytest.mark.parametrize("cpu", arm_timing.CORES)
@pytest.mark.parametrize(
    ("faster", "slower"),
    [
        ("add x0, x1, x1, lsl 2", "mov x0, 5; mul x0, x0, x1"),
        ("mul w0, w1, w2", "udiv w0, w1, w2"),
        ("add x0, x1, x2", "add x0, x1, x2, lsr 9"),
        ("stp x0, x1, [x2]", "str x0, [x2]; str x1, [x2, 8]"),
        # An updated base does not wait for the load.
        ("ldr x0, [x2], 8; ldr x1, [x2], 8", "ldr x2, [x2]; ldr x1, [x2]"),
    ],
)
def test_arm_cores_rank_code_as_their_manuals_do(cpu, faster, slower):
    isa = find_isa("aarch64")
    first, second = (isa.codec.parse(text, "test").program for text in (faster, slower))
    assert Cost(isa, "speed", cpu=cpu)(first) < Cost(isa, "speed", cpu=cpu)(second)
