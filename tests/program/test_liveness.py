"""What is dead where, in whole programs."""

import pytest
from program.building import assemble, function

from mcsynth.ir import live_sets
from mcsynth.machine import find_isa
from mcsynth.machine.liveness import live_before
from mcsynth.program.listing import transfer_of

FLAGS = "CF PF AF ZF SF OF"
CALLEE = function("callee", "ret")

# The body of a function, any other code, and all that is dead at .Lhere.
IA32 = {
    "a return keeps every register": (".Lhere: ret", "", FLAGS),
    "overwritten": (".Lhere: mov eax, 1; xor ecx, ecx; ret", "", f"EAX ECX {FLAGS}"),
    "a local call keeps every register": (".Lhere: call callee; mov ecx, 1; ret", CALLEE, FLAGS),
    "an import follows the ABI": (".Lhere: call puts@PLT; ret", "", f"EAX ECX EDX {FLAGS}"),
    "an import that takes a register": (
        ".Lhere: call puts@PLT; mov edx, 1; call puts@PLT; ret",
        "",
        f"EAX ECX {FLAGS}",
    ),
    "an unknown import may take what is passed through": (".Lhere: call own@PLT; ret", "", FLAGS),
    "tzcnt may run as bsf, which can keep its destination": (".Lhere: tzcnt eax, ecx; ret", "", ""),
    "the run-time system's imports": (".Lhere: call ___tls_get_addr@PLT; ret", "", FLAGS),
    "a profiler's hook": (".Lhere: call mcount@PLT; ret", "", FLAGS),
    "a stub to our own function": (
        ".Lhere: call callee@PLT; ret",
        f".globl callee;{CALLEE}",
        FLAGS,
    ),
    "a branch reads its condition": (".Lhere: jbe 1f; inc eax; 1: ret", "", "PF AF SF OF"),
    "either path": (".Lhere: jz 1f; mov eax, 1; 1: mov ecx, 1; ret", "", "ECX CF PF AF SF OF"),
    "around a loop": (
        "1: add eax, ecx; .Lhere: dec edx; jnz 1b; mov ecx, 0; mov edx, 0; ret",
        "",
        FLAGS,
    ),
    "a count of zero keeps flags": (".Lhere: shl eax, cl; setc dl; ret", "", "PF AF ZF SF OF"),
    "an unknown instruction": (".Lhere: addps xmm0, xmm0; xor eax, eax; ret", "", ""),
    "a locked one": (".Lhere: xchg [ebx], ecx; xor eax, eax; ret", "", ""),
    "a probe": (".Lhere: nop; xor eax, eax; ret", "", ""),
    "an indirect jump": (".Lhere: jmp eax", "", ""),
    "a tail call": (".Lhere: jmp callee", CALLEE, ""),
    "running off the end": (".Lhere: mov eax, 1", CALLEE, "EAX"),
    "a result in a flag": (".Lhere: ret", function("caller", "call f; jc 1f; 1: ret"), ""),
    "through a wrapper": (
        ".Lhere: ret",
        function("a", "jmp f") + function("b", "call a; ret") + function("c", "call b; setc al"),
        "",
    ),
    "past another call": (
        ".Lhere: ret",
        function("a", "call f; call callee; setc al") + CALLEE,
        "",
    ),
    "into another call": (
        ".Lhere: ret",
        function("a", "call f; call g; ret") + function("g", "adc eax, 0; ret"),
        "",
    ),
    "where a branch is taken": (
        ".Lhere: ret",
        function("a", "call f; inc eax; jz 1f; xor eax, eax; 1: setc al; ret"),
        "",
    ),
    "by way of another flag": (".Lhere: ret", function("a", "call f; cmc; setc al; ret"), ""),
    "by what is not modelled": (".Lhere: ret", function("a", "call f; lock adc [ebx], eax"), ""),
    "set by what is not modelled": (
        ".Lhere: ret",
        function("a", "call f; ucomisd xmm0, xmm1; seta al; ret"),
        FLAGS,
    ),
    "far on": (".Lhere: ret", function("a", "call f; " + "not eax; " * 99 + "setc al"), ""),
    "a result through a pointer": (
        ".Lhere: ret",
        function("a", "call eax; setc al; ret") + ".data; .long f",
        "",
    ),
    "an argument through a pointer": (
        ".Lhere: call eax; ret",
        function("g", "adc eax, 0; ret") + ".data; .long g",
        "",
    ),
    "a result for another file": ("stc; pop ebx; .Lhere: ret", ".globl f", ""),
    "no result for another file": ("add [ebx], eax; .Lhere: ret", ".globl f", FLAGS),
    "an argument in a flag": (".Lhere: call g; ret", function("g", "adc eax, 0; ret"), ""),
    "a frame pointer": ("push ebp; mov ebp, esp; .Lhere: pop ebp; ret", "", FLAGS),
    "what the unwinder reads": (
        ".cfi_startproc; mov ecx, esp; .cfi_def_cfa_register ecx; .Lhere: mov ecx, 1;"
        "mov ebx, 1; ret; .cfi_endproc",
        "",
        FLAGS,
    ),
}
X64 = {
    "an import follows the ABI": (".Lhere: call puts@PLT; ret", "", f"R10 R11 {FLAGS}"),
    "a half clears the whole": (".Lhere: mov eax, 1; mov cx, 1; ret", "", f"RAX {FLAGS}"),
}
CASES = [("ia32", name) for name in IA32] + [("x64", name) for name in X64]


@pytest.mark.parametrize(("isa", "name"), CASES)
def test_dead(tmp_path, isa, name):
    body, others, dead = {"ia32": IA32, "x64": X64}[isa][name]
    built = assemble(tmp_path, function("f", body) + others, isa)
    assert built.dead(".Lhere") == set(dead.split())


@pytest.mark.parametrize("link", ["-c", "-shared"])
def test_a_name_alone_does_not_show_that_a_callee_follows_the_abi(tmp_path, link):
    built = assemble(tmp_path, function("f", ".Lhere: call open@PLT; ret"), link=[link])
    assert built.dead(".Lhere") == set(FLAGS.split())


@pytest.mark.parametrize(
    "pair",
    [
        ("25 00 01 00 00", "25 ff ff ff 7f"),  # and eax, 0x100 or 0x7fffffff
        ("83 e0 00", "83 e0 0f"),  # and eax, 0 or 15
        ("c1 e0 00", "c1 e0 03"),  # shl eax, 0 or 3
        ("83 c8 ff", "83 c8 fe"),  # or eax, -1 or -2
        ("69 c1 00 00 00 80", "69 c1 01 01 00 00"),  # imul eax, ecx, 0x80000000 or 0x101
    ],
)
def test_a_shape_needs_all_that_its_instructions_do(pair):
    isa, data = find_isa("ia32"), bytes.fromhex(" ".join(pair))
    sets = live_sets(isa)
    for step, (_, _, instruction) in zip(
        isa.flow().steps(data), isa.codec.sweep(data), strict=True
    ):
        exact = sets.pack(live_before(isa, instruction, sets.unpack(sets.everything)))
        assert not exact & ~transfer_of(isa, step.shape).before(sets.everything)
