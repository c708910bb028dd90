"""What the passes over functions achieve. A time-out of 0 leaves out the search."""

import subprocess
from pathlib import Path

import pytest

import mcsynth

MISSES = Path(__file__).parent / "misses"


def passes(text, **options):
    options = {"cost": "length", "returns": "eax", "timeout": 0, "no_cache": True} | options
    result = mcsynth.optimize(text.replace("; ", "\n"), isa=options.pop("isa", "x64"), **options)
    assert result.ok and not result.message
    return mnemonics(result)


def mnemonics(result):
    lines = (line.strip() for line in result.asm)
    return [line.split()[0] for line in lines if line[0] != "." and line[-1] != ":"]


def compiled(tmp_path, source, *flags):
    output = tmp_path / "f.s"
    command = ["gcc", "-O0", "-S", "-xc", "-", "-o", output, *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return output


def test_an_empty_frame_goes():
    assert passes("push rbp; mov rbp, rsp; mov eax, edi; pop rbp; ret") == ["mov", "ret"]


def test_a_store_is_forwarded_across_blocks():
    text = "mov [rsp-4], edi; test esi, esi; je 1f; inc dword ptr [rdx]; 1: mov eax, [rsp-4]; ret"
    assert passes(text) == ["test", "je", "inc", "mov", "ret"]


def test_a_save_goes_when_another_register_is_free():
    text = "push rbx; mov ebx, edi; 1: imul ebx, ebx; dec esi; jne 1b; mov eax, ebx; pop rbx; ret"
    assert "push" not in passes(text)


def test_a_value_that_outlives_a_call_keeps_its_place():
    text = "push rbx; mov ebx, edi; call g; add eax, ebx; pop rbx; ret"
    assert passes(text, callee="g=edi") == ["push", "mov", "call", "add", "pop", "ret"]


@pytest.mark.parametrize(
    ("callee", "last"), [(["g=rdi"], "jmp"), (["g=rdi,8"], "ret"), ([], "ret")]
)
def test_a_call_becomes_a_jump_only_if_it_takes_nothing_from_the_stack(callee, last):
    assert passes("push rax; call g; pop rdx; ret", callee=callee)[-1] == last


def test_a_frame_whose_address_escapes_stays():
    text = "push rdi; mov rdi, rsp; call g; pop rax; ret"
    assert passes(text, callee="g=rdi") == ["push", "mov", "call", "pop", "ret"]


def test_a_branch_that_an_earlier_range_decides_goes():
    text = "cmp edi, 10; ja 1f; cmp edi, 20; ja 1f; mov eax, [rsi]; ret; 1: mov eax, [rdx]; ret"
    assert passes(text).count("cmp") == 1


def test_a_second_load_may_give_another_value():
    text = "cmp dword ptr [rdi], 0; je 1f; cmp dword ptr [rdi], 0; je 1f; inc dword ptr [rsi]"
    assert passes(f"{text}; 1: ret", returns="none").count("je") == 2


def test_a_jump_skips_the_test_of_a_value_that_it_has_set():
    text = """test edi, edi; je 1f; inc dword ptr [rsi]; mov ecx, 1; jmp 2f
        1: inc dword ptr [rdx]; mov ecx, 0
        2: test ecx, ecx; je 3f; inc dword ptr [r8]; 3: ret"""
    assert passes(text, returns="none").count("test") == 1


def test_a_branch_uses_the_flags_that_a_bool_came_from():
    text = "cmp edi, esi; setl cl; test cl, cl; je 1f; inc dword ptr [rdx]; 1: ret"
    assert passes(text, returns="none") == ["cmp", "jge", "inc", "ret"]


def test_a_constant_is_set_before_the_branch_that_needed_it():
    text = "test rdi, rdi; je 1f; mov eax, [rdi]; jmp 2f; 1: mov eax, 7; 2: ret"
    assert passes(text) == ["test", "mov", "je", "mov", "ret"]


def test_arguments_that_were_pushed_need_no_frame_pointer(tmp_path):
    source = "int g(int); int f(int a, int b) { int x = g(a); return x + g(b); }"
    code = compiled(tmp_path, source, "-m32", "-fno-pic")
    result = mcsynth.optimize(code, function="f", cost="length", callee="g=4", timeout=0)
    assert result.saving > 0 and "ebp" not in "".join(result.asm)


def test_a_region_in_a_loop_becomes_branch_free():
    text = """xor eax, eax; 1: mov ecx, [rdi]; cmp ecx, eax; jle 2f; mov eax, ecx
        2: add rdi, 4; dec esi; jne 1b; ret"""
    found = passes(text, cost="speed", timeout=None)
    assert [each for each in found if each[0] == "j"] == ["jne"]


@pytest.mark.parametrize(
    ("code", "options", "most"),
    [
        (
            "movsxd rsi, esi; mov [rsp-16], rsi; mov byte ptr [rsp-15], 9; mov rax, [rsp-16]; ret",
            {},
            2,
        ),
        (MISSES / "four-bytes-equal.s", {"returns": "al"}, 2),
        (MISSES / "range-test.s", {"live_out": "al"}, 6),
    ],
)
def test_the_search_sees_through_frames_and_branches(code, options, most):
    result = mcsynth.optimize(code, cost="length", max_cost=most, no_cache=True, **options)
    assert result.ok and not any(each[0] == "j" for each in mnemonics(result))


def test_obfuscated_arithmetic_is_undone(tmp_path):
    code = compiled(tmp_path, (MISSES / "obfuscated.c").read_text(), "-m32")
    options = {"returns": "eax", "cost": "length", "max_cost": 4, "no_cache": True}
    assert mcsynth.optimize(code, function="ob", **options).instructions <= 5


def test_zeroing_and_implicit_operands_survive_the_allocation():
    code = """f: push rbx; push r12; mov r12, rdx; xor ebx, ebx; mov rdx, rcx
        mulx rbx, rax, [rsi+rbx]; add rax, rbx; xor ebx, ebx; adc rbx, r12; xor rax, rbx
        call g; pop r12; pop rbx; ret"""
    result = mcsynth.optimize(
        code.replace(";", "\n"), isa="x64", cost="length", callee={"g": "rax"}, timeout=0
    )
    assert result.saving >= 2 and not result.message


def aarch64_passes(text):
    return passes(text, isa="aarch64", returns="x0")


def test_the_loads_of_a_pair_are_not_taken_to_be_equal():
    text = "ldp x1, x2, [x0]; mov x3, x1; cmp x3, x2; b.eq 1f; mov x0, 0; 1: ret"
    assert aarch64_passes(text) == ["ldp", "cmp", "b.eq", "mov", "ret"]


def test_a_test_of_a_register_is_decided_like_any_branch():
    text = "cbz x1, 1f; cbz x1, 2f; ldr x0, [x1]; 1: ret; 2: b g"
    assert aarch64_passes(text) == ["cbz", "ldr", "ret"]


@pytest.mark.parametrize(
    ("store", "load", "left"),
    [
        ("str w1", "ldrsw x0", ["sxtw"]),
        ("strh w1", "ldrsh x0", ["sxth"]),
        ("strb w1", "ldrb w0", ["uxtb"]),
    ],
)
def test_a_narrow_variable_leaves_the_frame(store, load, left):
    text = (
        f"sub sp, sp, 16; {store}, [sp, 12]; cbz x2, 1f; {load}, [sp, 12]; 1: add sp, sp, 16; ret"
    )
    assert aarch64_passes(text) == ["cbz", *left, "ret"]


def shrunk(text, **options):
    options = {"cost": "size", "timeout": 0, "no_cache": True, "isa": "x64"} | options
    result = mcsynth.optimize(text.replace("; ", "\n"), **options)
    assert result.ok and not result.message
    return result


def test_the_busier_of_two_saved_registers_gets_the_one_without_a_prefix():
    uses = "call g; add r12d, eax; xor r12d, 5; shl r12d, 3; sub r12d, eax"
    text = f"push r12; push rbx; push rcx; mov r12d, edi; mov rbx, rsi; {uses}"
    result = shrunk(
        f"{text}; mov [rbx], r12d; pop rcx; pop rbx; pop r12; ret", callee="g=", returns="none"
    )
    assert result.saving >= 4 and "shl ebx, 3" in map(str.strip, result.asm)


def test_a_frame_pointer_keeps_its_register():
    uses = "call g; add r12d, eax; xor r12d, 5; shl r12d, 3; mov eax, r12d"
    text = f"push rbp; mov rbp, rsp; push r12; push rdi; mov rdi, rsp; mov r12d, esi; {uses}"
    result = shrunk(f"{text}; mov r12, [rbp-8]; leave; ret", callee="g=rdi", returns="eax")
    assert not any("ebp" in line for line in result.asm)


def test_a_base_register_serves_several_blocks():
    arms = (f"dec esi; je {n}f; add [rdi+{0x1000 + 8 * n}], esi; {n}:" for n in range(1, 6))
    result = shrunk(f"inc dword ptr [rdi+0x1000]; {'; '.join(arms)}; ret", returns="none")
    assert result.saving >= 6 * 3 - 7 and mnemonics(result).count("lea") == 1


def test_a_base_register_is_not_used_once_its_pointer_changes():
    far = "; ".join(f"add [rdi+{0x1000 + 8 * n}], esi" for n in range(4))
    result = shrunk(f"{far}; dec esi; je 1f; mov rdi, [rdi]; 1: {far}; ret", returns="none")
    assert mnemonics(result).count("lea") == 2


def test_a_block_moves_to_where_its_jumps_are_short():
    long = "; ".join(f"mov dword ptr [rdi+{8 * n}], {n + 1}" for n in range(12))
    tests = "; ".join(f"cmp esi, {7 * n}; je 2f; mov [rdx+{n}], sil" for n in range(3))
    text = f"{tests}; dec esi; jne 1f; ret; 1: {long}; {long.replace('rdi', 'rcx')}; ret"
    assert shrunk(f"{text}; 2: jmp g", returns="none").saving >= 3 * 4
