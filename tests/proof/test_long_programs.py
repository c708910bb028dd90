"""Code that follows a deep spec step by step is proved with work in proportion to its length."""

from random import Random

import pytest
from proof.programs import assemble, specify

from mcsynth.budget import Budget
from mcsynth.proof import Proved, Refuted, check

# A 64-bit operation on a and b, and code for it. The code finds a in EDX:EAX and b in EBX:ECX.
STEPS = [
    ("(bvadd {a} {b})", "add eax, ecx; adc edx, ebx"),
    ("(bvsub {a} {b})", "sub eax, ecx; sbb edx, ebx"),
    (
        "(bvxor {a} (bvlshr {b} (_ bv7 64)))",
        "shrd ecx, ebx, 7; shr ebx, 7; xor eax, ecx; xor edx, ebx",
    ),
    (
        "(bvmul {a} (bvor {b} (_ bv1 64)))",
        "or ecx, 1; imul ebx, eax; imul edx, ecx; add ebx, edx; mul ecx; add edx, ebx",
    ),
    (
        "(ite (bvslt {a} {b}) (bvnot {a}) {b})",
        "mov ebp, edx; cmp eax, ecx; sbb ebp, ebx; not eax; not edx;"
        "cmovge eax, ecx; cmovge edx, ebx",
    ),
    (
        "(ite (= ((_ extract 31 0) {a}) ((_ extract 63 32) {b})) {b} (bvneg {a}))",
        "cmp eax, ebx; mov ebp, eax; lahf; neg ebp; adc edx, 0; neg edx; sahf; mov eax, ebp;"
        "cmovz eax, ecx; cmovz edx, ebx",
    ),
    (
        "(bvadd {b} (bvshl {a} (bvand {b} (_ bv31 64))))",
        "shld edx, eax, cl; shl eax, cl; add eax, ecx; adc edx, ebx",
    ),
    (
        "(bvxor {b} (load64 (store64 {memory} (bvadd EDI (_ bv{at} 32)) {a}) ESI))",
        "mov [edi+{at}], eax; mov [edi+{at}+4], edx; mov eax, [esi]; mov edx, [esi+4];"
        "xor eax, ecx; xor edx, ebx",
    ),
]
SLOTS = 4


def chain(length, seed):
    """A spec of `length` steps, and code that keeps the last few values on the stack."""
    random, memory = Random(seed), "Mem"
    spec = [
        f"(define-fun t{n} () (_ BitVec 64) (concat {pair}))"
        for n, pair in enumerate(["EDX EAX", "EBX ECX"])
    ]
    code = [
        f"sub esp, {8 * SLOTS}; mov [esp], eax; mov [esp+4], edx",
        "mov [esp+8], ecx; mov [esp+12], ebx",
    ]
    for n in range(2, length):
        a, b, at = n - 1, random.randint(max(0, n - SLOTS), n - 2), 8 * random.randrange(4)
        formula, steps = random.choice(STEPS)
        term = formula.format(a=f"t{a}", b=f"t{b}", memory=memory, at=at)
        spec.append(f"(define-fun t{n} () (_ BitVec 64) {term})")
        if "store64" in term:
            spec.append(
                f"(define-fun m{n} () (Array (_ BitVec 32) (_ BitVec 8))"
                f" (store64 {memory} (bvadd EDI (_ bv{at} 32)) t{a}))"
            )
            memory = f"m{n}"
        a, b, out = (8 * (index % SLOTS) for index in (a, b, n))
        code.append(f"mov eax, [esp+{a}]; mov edx, [esp+{a + 4}]")
        code.append(f"mov ecx, [esp+{b}]; mov ebx, [esp+{b + 4}]")
        code.append(f"{steps.format(at=at)}; mov [esp+{out}], eax; mov [esp+{out + 4}], edx")
    spec.append(f"(assert (= (concat EDX' EAX') t{length - 1})) (assert (= Mem' {memory}))")
    text = "\n".join([*code, f"add esp, {8 * SLOTS}"])
    return specify("\n".join(spec), scratch="ebx ecx ebp flags", stack=8 * SLOTS), text


@pytest.mark.parametrize("length", [20, 100])
def test_a_long_program_is_proved(length):
    spec, text = chain(length, seed=length)
    assert check(spec, assemble(text), Budget(0.5 + length / 40)) == Proved()


def test_one_wrong_step_is_found():
    spec, text = chain(40, seed=1)
    wrong = text.replace("adc edx, ebx", "add edx, ebx", 1)
    assert isinstance(check(spec, assemble(wrong), Budget(5)), Refuted)
