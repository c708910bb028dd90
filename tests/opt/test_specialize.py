"""A time-out of 0 leaves out the search for cheaper blocks, but none of the proofs."""

import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from generated import assembly, c_function, compare_with_f, compile_c, states
from processor import ARENA, run

import mcsynth
from mcsynth.ir import layout
from mcsynth.machine import find_isa
from mcsynth.machine.jumps import has_jumps
from mcsynth.opt.specialize import folding, residual_graph
from mcsynth.opt.windows import WindowOptimizer

IA32, X64 = find_isa("ia32"), find_isa("x64")
BOTH = pytest.mark.parametrize("isa", [IA32, X64], ids=str)
EXAMPLES = Path(__file__).parents[2] / "docs/examples"
POWER = "mov eax, 1\ntop: imul eax, ecx\ndec edx\njnz top\n"


def argument(isa, number):
    return ("rdi", "esi")[number] if isa is X64 else f"[esp+{4 + 4 * number}]"


def test_a_power_loop_with_exponent_5_takes_four_instructions():
    result = mcsynth.specialize(POWER, "edx=5", live_out="eax")
    assert result.instructions <= 4
    assert mcsynth.verify("mov eax, 1" + "; imul eax, ecx" * 5, result.best.data, live_out="eax")


def test_a_loop_past_the_limit_stays_a_loop():
    unrolled, kept = (
        mcsynth.specialize(POWER, {"edx": 9}, unroll=limit, timeout=0) for limit in (9, 7)
    )
    assert not has_jumps(unrolled.best.program) and not unrolled.message
    assert kept.instructions <= 6 and "line 2 has more than 7 rounds" in kept.message


def test_a_known_counter_does_not_unroll_a_loop_on_unknown_data():
    text = "xor ecx, ecx; top: add eax, [esi+ecx*4]; imul eax, edx; inc ecx; cmp ecx, ebx; jb top"
    result = mcsynth.specialize(text, "edx=3", live_out="eax", timeout=0)
    assert result.instructions <= 12 and not result.message
    assert not any("edx" in line for line in result.asm)


@pytest.mark.parametrize(
    ("order", "step", "ending", "most"),
    [
        (reversed, "add edx, ecx", "", 6),
        (reversed, "add edx, ecx", "js end\nneg edx\nend: inc edx", 6),
        (reversed, "test esi, esi\njz past{0}\nadd edx, ecx\npast{0}:", "", 10),
        (iter, "add edx, ecx\nrol edx, 1", "", 10),
    ],
    ids=["plain", "to a branch", "decided jumps", "longest first"],
)
def test_nested_paths_share_their_way_to_the_end(order, step, ending, most):
    def size(depth):
        tests = "".join(f"cmp eax, {n}\nje out{n}\nmov ecx, {n}\n" for n in range(depth))
        tail = "".join(f"out{n}: {step.format(n)}\n" for n in order(range(depth)))
        return mcsynth.specialize(tests + tail + ending, "esi=1", timeout=0).instructions

    assert size(48) - size(40) <= 8 * most


@pytest.mark.parametrize(
    ("isa", "abi", "body"),
    [
        (X64, None, "unsigned s = 0; for (long i = 0; i < x % 4; i++) s += out[i] % y; return s;"),
        (X64, "sysv", "return (int)out[1] / (int)y;"),
        (IA32, "cdecl", "return x / y;"),
    ],
    ids=["loop", "signed", "stack"],
)
def test_a_known_divisor_leaves_no_division(isa, abi, body, tmp_path):
    (tmp_path / "f.c").write_text(f"unsigned f(unsigned x, unsigned y, unsigned *out) {{ {body} }}")
    compile_c(isa, tmp_path, "-c", "f.c", "-O2")
    result = mcsynth.specialize(tmp_path / "f.o", {argument(isa, 1): 10}, function="f", abi=abi)
    assert not any("div" in line for line in result.asm)
    compare_with_f(isa, tmp_path, result.best.source_lines(), y="10", memory=True)


def test_what_comes_before_an_endless_loop_happens_once():
    result = mcsynth.specialize("inc dword ptr [edi]; 1: jmp 1b", timeout=0)
    assert result.asm == ["inc dword ptr [edi]", "1:", "jmp 1b"]


def test_known_memory_is_folded_until_it_is_written():
    text = "movzx eax, byte ptr [esi+1]; mov [esi+1], bl; add al, [esi+1]; add al, [esi]"
    result = mcsynth.specialize(text, "byte [esi]=2,5", live_out="eax", timeout=0)
    assert sum("[" in line for line in result.asm) == 2
    assert mcsynth.verify(text, result.best.data, live_out="eax", pre="(= (load16 Mem ESI) #x0502)")


@pytest.mark.parametrize(
    ("store", "folds"),
    [
        ("mov [esi+ecx], bl", False),
        ("mov [edi], esi; mov [edx], bl", False),
        ("mov [edi], bl", True),
    ],
)
def test_known_memory_is_forgotten_when_the_code_makes_a_pointer_to_it(store, folds):
    text = f"{store}; mov al, [esi+1]"
    result = mcsynth.specialize(text, "byte [esi]=2,5", live_out="al", timeout=0)
    assert ("mov al, 5" in result.asm) == folds


def test_a_result_may_have_two_words_unless_the_abi_is_named():
    text = "f: mov eax, [esp+4]; imul dword ptr [esp+8]; add edx, 7; ret"
    wide, narrow = (
        mcsynth.specialize(text, "[esp+8]=3", abi=x, timeout=0) for x in (None, "cdecl")
    )
    assert "add edx, 7" in wide.asm and "EDX" in wide.assumed and "add edx, 7" not in narrow.asm


def test_a_register_of_which_only_a_part_was_kept_is_set_again():
    text = "mov eax, 0x300; mov al, 5; jz 1f; add bl, al; mov eax, 0x305; 1: add bl, al; jc 2f; "
    text += "mov eax, 0x305; add ecx, eax; xchg eax, [edi]; 2:"
    result = mcsynth.specialize(text, live_out="ebx ecx", timeout=0)
    assert mcsynth.verify(text, result.best.data, live_out="ebx ecx")


@BOTH
def test_generated_snippets_do_the_same_on_the_processor(isa):
    tests = states(isa, 10)
    for state in tests:
        state.values |= {at.whole.initial: 2 for at in isa.named("edx esi")}
    for seed in range(10):
        text = assembly(isa, seed, loops=True)
        old = isa.codec.encode(isa.codec.parse(text, "in.s").program).data
        new = mcsynth.specialize(text, "edx=2,esi=2", isa=isa.name, timeout=0).best.data
        endings = run(isa, [(code, state) for state in tests for code in (old, new)])
        for wanted, got in zip(endings[::2], endings[1::2], strict=True):
            assert (got.signal, got.values) == (0, wanted.values), text
            released = ARENA[64:] if isa.frees_released_stack else ()
            assert all(at in released for at, _ in got.changed.items() ^ wanted.changed.items())


@BOTH
@pytest.mark.parametrize(("seed", "flags"), [(1, "-O0"), (4, "-O2"), (8, "-Os -fno-pic")])
def test_generated_functions_link_in_place_and_do_the_same(isa, seed, flags, tmp_path):
    (tmp_path / "f.c").write_text(c_function(seed))
    compile_c(isa, tmp_path, "-c", "f.c", *flags.split())
    known = {argument(isa, 1): 3}
    result = mcsynth.specialize(tmp_path / "f.o", known, function="f", timeout=4 * (seed == 4))
    compare_with_f(isa, tmp_path, result.best.source_lines(), y="3", memory=True)


@pytest.mark.parametrize(("isa", "flags"), [(IA32, "-O2"), (X64, "-O2"), (X64, "-O0")], ids=str)
def test_an_interpreter_loses_its_dispatch(isa, flags, tmp_path):
    (tmp_path / "main.c").write_text("""
        extern const unsigned char collatz[];
        unsigned interpret(const unsigned char *, unsigned);
        int main(void) { return interpret(collatz, 27); }
    """)
    compile_c(isa, tmp_path, flags, EXAMPLES / "interpreter.c", "main.c", "-o", "old")
    known = {argument(isa, 0): "collatz"}
    result = mcsynth.specialize(tmp_path / "old", known, function="interpret", timeout=0)
    assert not any("collatz" in line for line in result.asm)
    (tmp_path / "new.s").write_text("\n".join(result.best.source_lines()) + "\n")
    compile_c(isa, tmp_path, "-Dinterpret=unused", "-c", EXAMPLES / "interpreter.c")
    compile_c(isa, tmp_path, "interpreter.o", "main.c", "new.s", "-o", "new")
    assert subprocess.run([tmp_path / "new"], timeout=20).returncode == 111  # the steps from 27


@BOTH
@pytest.mark.parametrize("flags", ["-O0 -c", "-O2 -shared -fPIC"])
def test_calls_to_other_files_stay(isa, flags, tmp_path):
    (tmp_path / "f.c").write_text("""
        #include <stdlib.h>
        unsigned f(unsigned x, unsigned y, unsigned *out) {
            char digits[3] = {'0' + y, '0' + x % 8};
            if (out[2] != 7) abort();
            for (unsigned i = 0; i < y; i++) out[i] += ffs(x + i);
            return y * strtol(digits, 0, 10) + x;
        }
    """)
    compile_c(isa, tmp_path, "-fno-builtin", "-c", "f.c")
    compile_c(isa, tmp_path, "-fno-builtin", *flags.split(), "f.c", "-o", "given")
    known = {argument(isa, 1): 3}
    result = mcsynth.specialize(tmp_path / "given", known, function="f", timeout=0)
    assert {"call abort", "call ffs", "call strtol"} <= set(result.asm)
    compare_with_f(isa, tmp_path, result.best.source_lines(), y="3", memory=True)


def test_what_is_out_of_reach_is_refused_with_its_address(tmp_path):
    (tmp_path / "a.c").write_text("""
        static int hidden; int factor = 3;
        int indirect(int (*f)(void)) { return f(); }
        int literal(void) { return puts("a"); }
        int local(void) { return ++hidden; }
        void kernel(void) { __asm__("syscall"); }
        int recursive(int n) { return n ? recursive(n - 1) / n : 7; }
        int scaled(int n) { return n * factor; }
        int main(void) {}
    """)
    compile_c(X64, tmp_path, "-O1", "-foptimize-sibling-calls", "a.c", "-o", "a")
    for function, cause in {
        "indirect": "indirect jump",
        "literal": "no linker can name",
        "local": "the local hidden",
        "kernel": "syscall",
        "recursive": "recursive",
    }.items():
        with pytest.raises(mcsynth.InputError, match=f"at 0x1...: .*{cause}"):
            mcsynth.specialize(tmp_path / "a", function=function, timeout=0)
    for read_only in "", "factor":
        result = mcsynth.specialize(
            tmp_path / "a", function="scaled", read_only=read_only, timeout=0
        )
        assert any("factor" in line for line in result.asm) != bool(read_only)


@pytest.mark.parametrize(
    ("known", "cause"),
    [
        ("edx", "gives no value"),
        ("dl=256", "does not fit"),
        ("edx=1,dl=2", "given twice"),
        ("edx=FFh", "did you mean 0xff"),
        ("edx=00000010", "may be octal, decimal or hex"),
        ("[eps+4]=1", "did you mean esp"),
        ("esp=4", "moves"),
        ("edx=ecx", "not the register"),
        ("[esi*2]=1", "not a number"),
        ("byte [esi]=1,[esi]=2", "already has a value"),
    ],
)
def test_bad_facts_are_refused(known, cause):
    with pytest.raises(mcsynth.InputError, match=cause):
        mcsynth.specialize(POWER, known)


@pytest.mark.parametrize(("broken", "nothing"), [("needs_accesses", False), ("registers_of", [])])
def test_the_proof_notices_a_dropped_instruction(broken, nothing, monkeypatch):
    monkeypatch.setattr(residual_graph.LiveState, broken, lambda needs, cpu: nothing)
    result = mcsynth.specialize("mov [edi], ebx; jz 1f; add eax, ebx; 1:", timeout=0)
    assert result.status == "undecided" and not result.answers


def test_the_proof_notices_a_wrong_fold(monkeypatch):
    right = folding._folded

    def wrong(term):
        return new + 1 if (new := right(term)) is not term and new.is_const else new

    text = (
        "lea eax, [esi+ecx]; lea ebx, [eax+8]; sub ebx, eax; mov eax, esp; push eax; sub eax, esp"
    )
    assert "mov eax, 4" in mcsynth.specialize(text, live_out="eax", timeout=0).asm
    monkeypatch.setattr(folding, "_folded", wrong)
    assert mcsynth.specialize(text, live_out="eax", timeout=0).status == "undecided"


@pytest.mark.parametrize("rebuild", [mcsynth.specialize, partial(mcsynth.slice, to="eax")])
def test_the_validator_notices_a_wrong_layout(rebuild, monkeypatch):
    opposites = IA32.branching.opposites
    right = layout.sequence

    def wrong(*arguments):
        for item in right(*arguments):
            is_test = isinstance(item, tuple) and item[0].form in opposites
            yield (replace(item[0], form=opposites[item[0].form]), item[1]) if is_test else item

    monkeypatch.setattr(layout, "sequence", wrong)
    result = rebuild("cmp eax, ebx; jb 1f; mov eax, ebx; 1:", timeout=0)
    assert result.status == "undecided" and "final code" in result.message


def test_a_wrong_answer_of_the_search_is_not_given_out(monkeypatch):
    unsearched = mcsynth.specialize(POWER, "edx=2", live_out="eax", timeout=0).asm
    monkeypatch.setattr(WindowOptimizer, "optimize", lambda self, region, work: region.body[1:])
    assert mcsynth.specialize(POWER, "edx=2", live_out="eax").asm == unsearched
