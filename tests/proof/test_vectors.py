"""Verifying and lifting vector code, through the API."""

import pytest
import z3

import mcsynth
from mcsynth import InputError
from mcsynth.budget import Budget
from mcsynth.machine import find_isa
from mcsynth.proof import Proved, check, lanes
from mcsynth.spec import lift

X64 = find_isa("x64")
ABSOLUTE = "vpxor xmm1, xmm1, xmm1; vpsubw xmm2, xmm1, xmm0; vpminsw xmm0, xmm2, xmm0"
ABSOLUTE += "; vpsubw xmm0, xmm1, xmm0"
HALVES = """vmovdqu xmm0, [rsi]; vpaddb xmm0, xmm0, xmm0; vmovdqu xmm1, [rsi+16]
vpaddb xmm1, xmm1, xmm1; vmovdqu [rdi], xmm0; vmovdqu [rdi+16], xmm1""".replace("\n", "; ")
WHOLE = "vmovdqu ymm0, [rsi]; vpaddb ymm0, ymm0, ymm0; vmovdqu [rdi], ymm0"
THROUGH_VECTOR = "movq xmm0, rcx; movq rax, xmm0"
SMALL = "(every-lane 16 ((a XMM0)) (bvult a #x8000))"


def verify(old, new, **options):
    return mcsynth.verify(old, new, isa="x64", **options)


def with_pool(code, data=".long 1, 1, 1, 1", heading=".section .rodata\n.p2align 4"):
    return f"{heading}\n.LC0:\n{data}\n.text\n{code}\n"


CASES = [
    (ABSOLUTE, "vpabsw xmm0, xmm0", {"live_out": "xmm0"}, "ok"),
    (ABSOLUTE, "vpabsw xmm0, xmm0", {"scratch": "xmm1 xmm2"}, "ok"),
    (ABSOLUTE, "vpabsw xmm0, xmm0", {}, "refuted"),
    (ABSOLUTE, "vpabsb xmm0, xmm0", {"live_out": "xmm0"}, "refuted"),
    (HALVES, WHOLE, {"scratch": "xmm0 xmm1"}, "ok"),
    (HALVES, WHOLE.replace("paddb", "paddw"), {"scratch": "xmm0 xmm1"}, "refuted"),
    # The bits above a written part.
    ("paddd xmm0, xmm1", "vpaddd xmm0, xmm0, xmm1", {}, "refuted"),
    ("paddd xmm0, xmm1", "vpaddd xmm0, xmm0, xmm1", {"live_out": "ymm0"}, "refuted"),
    ("paddd xmm0, xmm1", "vpaddd xmm0, xmm0, xmm1", {"live_out": "xmm0"}, "ok"),
    ("vmovdqa ymm0, ymm0", "nop", {}, "refuted"),
    ("vmovdqa ymm0, ymm0", "nop", {"live_out": "ymm0"}, "ok"),
    ("vpmovmskb eax, ymm0; vzeroupper", "vpmovmskb eax, ymm0", {"live_out": "eax"}, "refuted"),
    # Scalar code frees no vector register, unless an option names one or an extension.
    ("mov rax, rcx", THROUGH_VECTOR, {"live_out": "rax"}, "refuted"),
    ("mov rax, rcx", THROUGH_VECTOR, {"abi": "sysv"}, "refuted"),
    ("mov rax, rcx", THROUGH_VECTOR, {"features": "sse2"}, "refuted"),
    ("mov rax, rcx", THROUGH_VECTOR, {"live_out": "rax", "features": "sse4.1"}, "ok"),
    ("mov rax, rcx", THROUGH_VECTOR, {"scratch": "xmm0"}, "ok"),
    (THROUGH_VECTOR, "mov rax, rcx", {"live_out": "rax"}, "ok"),
    (THROUGH_VECTOR, "mov rax, rcx", {}, "refuted"),
    ("pxor xmm5, xmm5", "nop", {"abi": "win64"}, "ok"),
    ("pxor xmm6, xmm6", "nop", {"abi": "win64"}, "refuted"),
    ("pxor xmm6, xmm6", "nop", {"abi": "sysv"}, "ok"),
    ("pxor xmm0, xmm0", "nop", {"abi": "sysv"}, "refuted"),
    ("addsd xmm1, xmm0; ret", "ret", {"abi": "sysv"}, "refuted"),  # a complex result
    ("addsd xmm1, xmm0; ret", "ret", {"returns": "xmm0"}, "ok"),
    ("pxor xmm0, xmm0", "nop", {"returns": "eax"}, "ok"),
    # Alignment.
    ("movdqa xmm0, [rdi]", "movdqu xmm0, [rdi]", {}, "ok"),
    ("movdqu xmm0, [rdi]", "movdqa xmm0, [rdi]", {}, "refuted"),
    ("movdqu xmm0, [rdi]", "movdqa xmm0, [rdi]", {"pre": "(= ((_ extract 3 0) RDI) #x0)"}, "ok"),
    (
        "movdqa xmm0, [rdi]; movdqu xmm1, [rdi+32]; paddd xmm0, xmm1",
        "movdqa xmm0, [rdi]; paddd xmm0, [rdi+32]",
        {"scratch": "xmm1"},
        "ok",
    ),
    (
        "movdqa xmm0, [rdi]; movdqu xmm1, [rdi+8]; paddd xmm0, xmm1",
        "movdqa xmm0, [rdi]; paddd xmm0, [rdi+8]",
        {"scratch": "xmm1"},
        "refuted",
    ),
    ("movq xmm0, [rdi]", "movdqu xmm0, [rdi]; movq xmm0, xmm0", {}, "refuted"),
    # Preconditions on lanes.
    ("pabsw xmm0, xmm0", "nop", {"pre": SMALL}, "ok"),
    ("pabsb xmm0, xmm0", "nop", {"pre": SMALL}, "refuted"),
    # Floating point.
    ("movaps xmm2, xmm1; addps xmm0, xmm2", "addps xmm0, xmm1", {"live_out": "xmm0"}, "ok"),
    ("addps xmm0, xmm1", "subps xmm0, xmm1", {}, "refuted"),
    ("rcpps xmm0, xmm1", "rsqrtps xmm0, xmm1", {}, "undecided"),
    # Constants.
    (
        with_pool("paddd xmm0, [rip+.LC0]"),
        "pcmpeqd xmm1, xmm1; psubd xmm0, xmm1",
        {"scratch": "xmm1"},
        "ok",
    ),
    (
        with_pool("paddd xmm0, [rip+.LC0]", ".long 1, 1, 1, 2"),
        with_pool("paddd xmm0, [rip+.LC0]"),
        {},
        "refuted",
    ),
    (with_pool("paddd xmm0, [rip+.LC0]", ".zero 16"), "nop", {}, "ok"),
    (with_pool("paddd xmm0, [rip+.LC0]", ".zero 16", ".data"), "nop", {}, "refuted"),
    (with_pool("paddd xmm0, [rip+.LC0]", ".zero 12"), "nop", {}, "refuted"),
    (
        with_pool("paddd xmm0, [rip+.LC0]", ".zero 16", ".section .rodata\n.weak .LC0"),
        "nop",
        {},
        "refuted",
    ),
    ("nop", with_pool("paddd xmm0, [rip+.LC0]", ".zero 16"), {}, "ok"),
    (
        "nop",
        with_pool("paddd xmm0, [rip+.LC0]", ".zero 16", ".section .rodata\n.p2align 4\n.long 0"),
        {},
        "refuted",
    ),
    (
        "nop",
        with_pool("paddd xmm0, [rip+.LC0]", ".zero 16", ".section .rodata\n.byte 0\n.p2align 4,,3"),
        {},
        "refuted",
    ),
    ("paddd xmm0, [rip+.LC0]\nret\n.LC0:\n.quad 0\n.quad 0\n", "ret", {}, "ok"),
    ("paddd xmm0, [rip+x]\nret\nx:\n.quad 0\n.quad 0\n", "ret", {}, "refuted"),
]


@pytest.mark.parametrize(("old", "new", "options", "status"), CASES)
def test_verdicts(old, new, options, status):
    result = verify(old, new, **options)
    assert result.status == status, result.message


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        ("mov eax, [rip+.LC0+4]", ".LC0: .long 1, 2", ".LC0: .long 1, 7"),
        ("mulsd xmm0, [rip+.LC0]", ".LC0: .double 1.5", ".LC0: .double 2.5"),
        ("paddd xmm0, [rip+.LC0]", ".float 1, 1, 1, 1\n.LC0: .octa 1", ".byte 0\n.LC0: .octa 1"),
    ],
)
def test_one_name_for_two_constants_proves_nothing(code, old, new):
    old, new = (f".section .rodata\n.balign 16\n{each}\n.text\n{code}\n" for each in (old, new))
    assert verify(old, old).status == "ok"
    with pytest.raises(mcsynth.InputError, match="LC0 differently"):
        verify(old, new)


@pytest.mark.parametrize(
    "code", ["mulps .LC0(%rip), %xmm0", "lea .LC0(%rip), %rax\nmulps (%rax), %xmm0"]
)
def test_a_function_may_not_lose_the_alignment_of_a_constant(code):
    body = f".text\n.globl f\n.type f, @function\nf:\n{code}\nret\n.size f, .-f\n.section .rodata\n"
    old, same, new = (f"{body}.balign 16\n.zero {gap}\n.LC0: .octa 1\n" for gap in (16, 32, 8))
    assert verify(old, same).status == "ok"
    assert "no longer aligned to 16" in verify(old, new).message


def test_a_counterexample_names_the_lane_and_is_true():
    result = verify("paddsw xmm3, xmm4", "paddw xmm3, xmm4")
    assert result.counterexample.keys() == {"XMM3", "XMM4"}
    index = int(result.message.removeprefix("XMM3, lane ").split()[0])
    a, b = (value >> 16 * index & 0xFFFF for value in result.counterexample.values())
    assert "of 16 bits" in result.message and result.message.endswith(f"{a + b & 0xFFFF:#06x}")
    assert a >> 15 == b >> 15 != (a + b & 0xFFFF) >> 15


def test_a_fault_in_one_value_of_one_lane_is_found():
    wrong = with_pool(
        "movdqa xmm1, [rip+.LC0]\npcmpeqd xmm1, xmm0\npslldq xmm1, 12\npxor xmm0, xmm1",
        ".long 0x1234567, 0, 0, 0",
    )
    result = verify("nop", wrong, scratch="xmm1")
    assert result.counterexample["XMM0"] & 0xFFFFFFFF == 0x1234567


def test_a_lane_that_recurs_is_proved_once(monkeypatch):
    claims, prove = [], lanes.prove
    monkeypatch.setattr(lanes, "prove", lambda *a, **k: claims.append(a[0]) or prove(*a, **k))
    old = "vpsubusb ymm2, ymm0, ymm1; vpaddb ymm0, ymm2, ymm1"
    spec = lift(X64, X64.codec.parse(old, "").program).with_scratch([X64.vectors[2]])
    code = X64.codec.encode(X64.codec.parse("vpmaxub ymm0, ymm1, ymm0", "").program)
    assert isinstance(check(spec, code, Budget(5)), Proved)
    assert len([each for each in claims if not each.is_const]) == 1


@pytest.mark.parametrize(
    ("code", "options", "shown"),
    [
        ("psubw xmm0, xmm1", {}, "(lanewise 16 ((a XMM0) (b XMM1)) (bvsub a b))"),
        ("vpsubd ymm0, ymm1, [rdi]", {}, "(b (load256 Mem RDI))"),
        ("pshufd xmm0, xmm1, 0x1b", {}, "((_ lane 32 3) XMM1)"),
        ("pmovmskb eax, xmm2", {}, "(lanewise 8 ((a XMM2))"),
        ("mulps xmm0, [rdi]; vpand ymm1, ymm2, ymm3", {}, "(define-fun pre"),
        (ABSOLUTE, {"live_out": "xmm0"}, "(lanewise 16 ((a XMM0))"),
        (HALVES, {}, "store128"),
        ("pshufb xmm0, xmm1; psraw xmm0, xmm2; vzeroupper", {}, "upper-bits cleared"),
    ],
)
def test_a_lifted_spec_is_short_and_says_the_same(code, options, shown):
    lifted = mcsynth.lift(code, isa="x64", **options)
    assert shown in lifted.spec
    assert mcsynth.verify(lifted, code).ok
    assert mcsynth.verify(lifted, f"{code}; vpinsrb xmm0, xmm0, ecx, 9").status == "refuted"


SUM = "(assert (= XMM0' (lanewise 32 ((a XMM0) (b XMM1)) (bvadd a b))))"


@pytest.mark.parametrize(
    ("spec", "code", "status"),
    [
        (SUM, "paddd xmm0, xmm1", "ok"),
        (SUM, "vpaddd ymm0, ymm0, ymm1", "ok"),
        (SUM, "paddd xmm1, xmm0; movdqa xmm0, xmm1", "refuted"),
        (SUM, "paddd xmm0, xmm1; vmovdqa ymm5, ymm5", "refuted"),
        ("(set-info :upper-bits kept)" + SUM, "vpaddd xmm0, xmm0, xmm1", "refuted"),
        ("(set-info :upper-bits cleared)" + SUM, "vpaddd xmm0, xmm0, xmm1", "ok"),
        ("(set-info :upper-bits cleared)" + SUM, "paddd xmm0, xmm1", "refuted"),
        ("(assert (= RAX' ((_ lane 64 1) XMM9)))", "pextrq rax, xmm9, 1", "ok"),
        ("(assert (every-lane 8 ((r XMM0') (a XMM1)) (bvule r a)))", "pminub xmm0, xmm1", "ok"),
        (
            "(assert (every-lane 8 ((r XMM0') (a XMM1)) (bvule r a)))",
            "pminsb xmm0, xmm1",
            "refuted",
        ),
        (
            '(set-info :live-out "eax")(assert (= EAX\' ECX))',
            "movd xmm0, ecx; mov eax, ecx",
            "refuted",
        ),
        # Specs that have such names of their own.
        ("(define-fun XMM0 () (_ BitVec 32) ECX)(assert (= EAX' XMM0))", "mov eax, ecx", "ok"),
        (
            "(define-fun lanewise ((lane (_ BitVec 32))) (_ BitVec 32) lane)"
            "(define-fun load128 ((a (_ BitVec 32))) (_ BitVec 32) (lanewise a))"
            "(assert (= EAX' (load128 ECX)))",
            "mov eax, ecx",
            "ok",
        ),
    ],
)
def test_specs(spec, code, status):
    assert mcsynth.verify(spec, code).status == status


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("(lanewise 24 ((a XMM0)) a)", "cannot be split into lanes of 24 bits"),
        ("(lanewise ((a XMM0)) a)", r"write \(lanewise WIDTH"),
        ("(lanewise 8 ((a XMM0) (b AL)) a)", "cannot be split into 16 lanes"),
        ("((_ lane 32 4) XMM0)", "no lane 4 of 32 bits"),
        ("(every-lane 8 ((a XMM0)) a)", "cannot be 8 bits wide"),
    ],
)
def test_errors_name_their_cause(term, cause):
    with pytest.raises(InputError, match=cause):
        mcsynth.verify(f"(assert (= XMM0' {term}))", "nop")


def test_z3py_has_the_vector_names():
    old, new = mcsynth.variables("x64")
    spec = old.load256(old.Mem, old.RDI) ^ z3.ZeroExt(128, old.XMM1) == new.YMM9
    code = "vmovdqa xmm9, xmm1; vpxor ymm9, ymm9, [rdi]"
    assert mcsynth.verify(spec, code).ok
    assert not mcsynth.verify(spec, code.replace("xmm9, xmm1", "ymm9, ymm1")).ok
