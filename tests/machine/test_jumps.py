"""Jumps in text and bytes, execution under path guards, and the commands on branching code."""

import shutil
import subprocess

import pytest
from generated import assembly, states
from processor import run

import mcsynth
from mcsynth.machine import ORIGIN, Code, Cost, Cpu, find_isa
from mcsynth.machine.jumps import format_program, has_jumps
from mcsynth.machine.liveness import live_before
from mcsynth.term import TRUE, Samples, eq, ite, symbol

IA32 = find_isa("ia32")
BOTH = pytest.mark.parametrize("isa", [IA32, find_isa("x64")], ids=str)
MAXIMUM = "cmp eax, ebx; jge done; mov eax, ebx; done:"
GUARDED_LOAD = "test esi, esi; jz 1f; mov eax, [esi]; 1:"


def read(text, isa=IA32):
    return isa.codec.parse(text, "in.s").program


@BOTH
@pytest.mark.skipif(not shutil.which("objcopy"), reason="needs GNU binutils")
@pytest.mark.parametrize("syntax", ["intel", "att"])
def test_text_and_bytes_agree_with_the_gnu_assembler(isa, syntax, tmp_path):
    far = "jz out\nback:\n" + "add eax, 1000\n" * 25 + "jc back\ninc ebx\njs back\nout:\n"
    for text in far, assembly(isa, 1, loops=True), assembly(isa, 3, loops=True):
        program = read(text, isa)
        lines = [".intel_syntax noprefix"] * (syntax == "intel")
        listing = "\n".join(lines + format_program(isa, program, syntax)) + "\n"
        (tmp_path / "a.s").write_text(listing)
        build = f"as --{isa.word} a.s -o a.o && objcopy -O binary -j .text a.o a.bin"
        subprocess.run(build, shell=True, cwd=tmp_path, check=True)
        theirs, ours = Code((tmp_path / "a.bin").read_bytes()), isa.codec.encode(program)
        assert len(theirs.data) == len(ours.data)
        assert isa.codec.decode(theirs).program == isa.codec.decode(ours).program
        assert read(listing, isa) == program


@BOTH
def test_guarded_execution_agrees_with_the_processor(isa):
    tests = states(isa, 10)
    for seed in range(25):
        program = read(assembly(isa, seed, loops=False), isa)
        cpu, samples, data = Cpu(isa).run(program), Samples(tests), isa.codec.encode(program).data
        for index, ending in enumerate(run(isa, [(data, state) for state in tests])):
            assert ending.values == {at: samples[cpu.peek(at)][index] for at in isa.locations}
            written = samples[cpu.memory][index]
            assert ending.changed == {a: x for a, x in written.items() if tests[index].byte(a) != x}


@pytest.mark.parametrize(
    "text",
    [
        "cmp eax, ebx\njnl short .L2\nmov eax, ebx\n.L2:",
        "cmpl %ebx, %eax\njge 1f\nmovl %ebx, %eax\n1:",
        "1139:\t39 d8 \tcmp %ebx,%eax\n113b:\t7d 02 \tjge 113f <f+0x6>\n"
        "113d:\t89 d8 \tmov %ebx,%eax",
        "0x10 <+0>:\tcmp eax,ebx\n0x12 <+2>:\tjge 0x16 <f+6>\n0x14 <+4>:\tmov eax,ebx\n"
        "0x16 <+6>:\tret",
    ],
)
def test_targets_are_read_in_each_dialect(text):
    assert read(text) == read(MAXIMUM)


def test_an_early_return_is_a_jump_to_the_end():
    text = "f: test eax, eax; js n; ret; nop; n: neg eax; ret"
    code = Code(bytes.fromhex("85c0 7802 c3 90 f7d8 c3"))
    for snippet in IA32.codec.parse(text, "in.s"), IA32.codec.decode(code):
        assert snippet.returns
        assert snippet.program == read("test eax, eax; js n; jmp e; n: neg eax; e:")


def test_jumps_out_of_the_code_are_exits():
    program = read("inc eax; jz fail; inc ebx; jmp 0x9000")
    code = IA32.codec.encode(program, 0x8000)
    assert IA32.codec.decode(code, 0x8000).program == program
    assert code.data.endswith(b"\xe9" + (0x1000 - len(code.data)).to_bytes(4, "little"))
    eax, ebx = IA32.named("eax ebx")
    failed, cpu = eq(eax.initial + 1, 0), Cpu(IA32)
    for instruction in program:
        cpu.run([instruction])
    assert cpu.exits == [(failed, symbol("fail", 32)), (~failed, symbol(ORIGIN, 32) + 0x9000)]
    assert cpu.peek(ebx) is ite(failed, ebx.initial, ebx.initial + 1)


def test_the_search_and_the_sweep_see_no_jumps():
    assert not any(form.jumps for form in IA32.forms)
    assert list(IA32.codec.sweep(b"\x74\x00")) == [(0, 2, None)]


def test_a_branch_reads_its_flags_and_costs_more_than_a_conditional_move():
    assert set(live_before(IA32, read(MAXIMUM)[1], {})) == set(IA32.named("sf of"))
    speed = Cost(IA32, "speed")
    assert speed(read(MAXIMUM)) > speed(read("cmp eax, ebx; cmovl eax, ebx")) + 1


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("top: dec eax; jnz top", "closes a loop"),
        ("test eax, eax; jz fail", "`je fail` leaves the code"),
        ("jmp [eax]", "indirect jump"),
        ("nop; jz 1f", "no label 1"),
        ("jz a; a: nop; a: nop", "defined twice"),
        ("imul eax, ebx; jz 1f; inc eax; 1:", "ZF, which may be undefined"),
        ("jz 1f; ret; 1: inc eax", "runs off the end"),
        (bytes.fromhex("7401 b840404040"), "inside an instruction"),
    ],
)
def test_what_no_spec_describes_is_refused(code, cause):
    with pytest.raises(mcsynth.InputError, match=cause):
        mcsynth.lift(code, isa="ia32")


@pytest.mark.parametrize(
    ("reference", "code", "complaint"),
    [
        (MAXIMUM, "cmp eax, ebx; cmovl eax, ebx", ""),
        (MAXIMUM, "cmp eax, ebx; jl swap; back: jmp done; swap: mov eax, ebx; jmp back; done:", ""),
        (MAXIMUM, "cmp eax, ebx; jae done; mov eax, ebx; done:", "EAX"),
        (GUARDED_LOAD, "test esi, esi; cmovnz eax, [esi]", "does not allow"),
        ("test esi, esi; cmovnz eax, [esi]", GUARDED_LOAD, ""),
        ("jz 1f; mov [edi], eax; 1:", "mov ecx, [edi]; cmovnz ecx, eax; mov [edi], ecx", "allow"),
        ("jecxz 1f; xor edx, edx; div ecx; 1:", "xor edx, edx; div ecx", "divide fault"),
        ("xor edx, edx; div ecx", "jecxz 1f; xor edx, edx; div ecx; 1:", ""),
        ("jz 1f; sub esp, 8; add esp, 8; 1:", "jz 1f; sub esp, 4; add esp, 4; 1:", ""),
        ("jz 1f; sub esp, 8; add esp, 8; 1:", "sub esp, 8; add esp, 8", "stack pointer"),
        ("jz 1f; imul eax, ebx; jmp 2f; 1: setz cl; 2:", "jz 1f; imul eax, ebx; 1:", ""),
    ],
)
def test_each_path_is_judged_by_itself(reference, code, complaint):
    result = mcsynth.verify(reference, code, scratch="ecx edx flags")
    assert result.status == ("refuted" if complaint else "ok")
    assert complaint in result.message


def test_a_result_is_free_only_on_the_path_that_leaves_it_undefined():
    reference = "jc 1f; imul eax, ebx; 1:"
    assert mcsynth.verify(reference, "jc 1f; imul eax, ebx; lahf; sahf; 1:", live_out="zf")
    assert not mcsynth.verify(reference, "imul eax, ebx", live_out="zf")


@BOTH
def test_generated_code_meets_its_lifted_spec(isa):
    for seed in range(1, 3):
        text = assembly(isa, seed, loops=False)
        assert mcsynth.verify(mcsynth.lift(text, isa=isa.name), text)


def test_a_branch_that_is_smallest_as_it_is_stays():
    code = "test eax, eax; jns 1f; neg ebx; 1:"
    result = mcsynth.optimize(code, scratch="flags", cost="size", no_cache=True)
    assert result.ok and result.bytes <= 6


def test_opt_removes_a_branch_but_not_one_that_guards_a_load():
    assert not has_jumps(mcsynth.optimize(MAXIMUM, cost="length", max_cost=2).best.program)
    wasteful = "test esi, esi; jz 1f; mov ecx, [esi]; mov eax, ecx; 1:"
    result = mcsynth.optimize(wasteful, scratch="ecx", cost="length", max_cost=3)
    assert has_jumps(result.best.program) and not result.optimal


@pytest.mark.parametrize(
    ("assertion", "length"),
    [
        ("(= EAX' (ite (= ESI #x00000000) #x00000000 (load32 Mem ESI)))", 4),
        ("(= Mem' (ite (bvslt ECX EDX) (store32 Mem EDI EAX) Mem))", 3),
        ("(= EAX' (ite (= ECX #x00000000) EAX (bvudiv EAX ECX)))", 4),
    ],
)
def test_synth_guards_accesses_and_divisions_with_branches(assertion, length):
    spec = f"(assert {assertion})"
    result = mcsynth.synthesize(spec, scratch="edx flags", branches=True, max_cost=length)
    cpu = Cpu(IA32).run(result.best.program)
    assert has_jumps(result.best.program) and all(each.guard is not TRUE for each in cpu.accesses)
    assert mcsynth.verify(spec, "\n".join(result.best.source_lines()), scratch="edx flags")


def test_a_count_of_programs_that_must_branch():
    spec = "(assert (= EAX' (ite (= ESI #x00000000) #x00000000 (load32 Mem ESI))))"
    result = mcsynth.synthesize(spec, scratch="flags", branches=True, count=3, max_cost=6)
    assert len({each.hex for each in result.answers}) == 3
    assert all(mcsynth.verify(spec, each.data, scratch="flags") for each in result.answers)
