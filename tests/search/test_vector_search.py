"""The vector search: one case for each way in which it finds code, and the laws that guide it."""

import numpy as np
import pytest

import mcsynth
from mcsynth.machine import find_isa
from mcsynth.search.vectors.encodings import File, formula, on_probes
from mcsynth.search.vectors.operations import catalog
from mcsynth.search.vectors.rows import numbers_of
from mcsynth.search.vectors.states import lane_noise

SHORTER = {
    "one lane": (
        "xmm0",
        1,
        "vpxor xmm1, xmm1, xmm1; vpsubw xmm1, xmm1, xmm0; vpmaxsw xmm0, xmm0, xmm1",
    ),
    "a minimum": ("xmm0", 1, "vpcmpgtd xmm2, xmm1, xmm0; vpblendvb xmm0, xmm1, xmm0, xmm2"),
    "a blend": (
        "xmm0",
        2,
        "vpcmpgtq xmm0, xmm0, xmm1; vpand xmm2, xmm2, xmm0; "
        "vpandn xmm0, xmm0, xmm3; vpor xmm0, xmm0, xmm2",
    ),
    "two halves": (
        "ymm0",
        1,
        "vextracti128 xmm2, ymm0, 1; vpaddd xmm2, xmm2, xmm2; "
        "vpaddd xmm0, xmm0, xmm0; vinserti128 ymm0, ymm0, xmm2, 1",
    ),
    "a count": ("xmm0", 1, "psllw xmm0, 3; psllw xmm0, 2"),
    "a factor": (
        "xmm0",
        1,
        "movdqa xmm1, xmm0; psllw xmm1, 5; paddw xmm1, xmm0; psllw xmm0, 2; paddw xmm0, xmm1",
    ),
    "a shuffle": (
        "xmm0",
        1,
        "vpsrldq xmm1, xmm1, 5; vpslldq xmm0, xmm0, 11; vpor xmm0, xmm0, xmm1",
    ),
    "a condition": ("al", 2, "vpandn xmm0, xmm0, xmm1; vptest xmm0, xmm0; sete al"),
    "a known alignment": ("xmm0", 1, "movdqa xmm1, [rdi]; paddd xmm0, xmm1"),
    "to scalars": ("eax", 1, "movdqu xmm0, [rdi]; pextrd eax, xmm0, 2"),
}
COPY = "mov rax, [rsi]; mov rcx, [rsi+8]; mov [rdi], rax; mov [rdi+8], rcx"


def optimized(code: str, live_out: str, **options):
    return mcsynth.optimize(code, isa="x64", live_out=live_out, no_cache=True, **options)


@pytest.mark.parametrize(("live_out", "length", "code"), SHORTER.values(), ids=SHORTER)
def test_shorter_code_is_found(live_out, length, code):
    assert optimized(code, live_out, cost="length", max_cost=length).status == "ok"


def test_scalar_code_gains_vectors_only_if_an_option_names_them():
    assert optimized(COPY, "rdi", cost="length", max_cost=2, features=["sse2"]).status == "ok"
    assert "xmm" not in str(optimized(COPY, "rdi", cost="length", timeout=0.3).best.program)


def test_code_beside_an_instruction_that_the_search_lacks_may_use_the_named_features():
    code = "pxor xmm1, xmm1; pcmpeqd xmm0, xmm1; movmskps ecx, xmm0; cmp ecx, 15; cmovne eax, esi"
    assert optimized(code, "eax", cost="length", max_cost=2, features=["sse4.1"]).status == "ok"


def test_an_access_of_unknown_alignment_is_not_folded_into_a_legacy_form():
    result = optimized("movdqu xmm1, [rdi]; paddd xmm0, xmm1", "xmm0", cost="length", timeout=0.5)
    assert result.best.instructions == 2


def test_a_constant_is_priced_by_size_beside_stores():
    code = "pxor xmm0, xmm0; movdqu [rdi], xmm0; movdqu [rdi+16], xmm0; movdqu [rdi], xmm0"
    assert optimized(code, "rdi", cost="size", max_cost=12).status == "ok"


def lane(width: int, index: int) -> str:
    return f"((_ lane {width} {index}) XMM0)"


@pytest.mark.parametrize(
    ("claim", "length"),
    [
        ("(= XMM0' (lanewise 16 ((a XMM0) (b XMM1)) (ite (bvugt a b) a b)))", 2),
        (f"(= XMM0' (concat {' '.join(lane(8, n) for n in range(16))}))", 7),
        (f"(= EAX' (bvadd {' '.join(lane(32, n) for n in range(4))}))", 6),
    ],
    ids=["lanes", "bytes", "reduction"],
)
def test_what_sse2_lacks_is_found_from_its_spec(claim, length):
    spec = f"(assert {claim})"
    options = {"scratch": "xmm0,xmm1,xmm2", "cost": "length", "max_cost": length}
    assert mcsynth.synthesize(spec, **options).status == "ok"


def test_the_laws_of_each_operation_hold_beyond_the_probes_that_found_them():
    isa, size = find_isa("x64"), 16
    forms = tuple(each for each in isa.vector_forms_with(["avx2"]) if not each.floating)
    rows = lane_noise(np.random.default_rng(1), 3, 64, size)
    rows[0, :8] >>= 5  # so that a value is also a count
    rows[0, :8, 1:8] = 0
    for family in catalog(isa, forms, size, True).families:
        if family.has_control or {*family.inputs, family.output} != {File.VECTOR}:
            continue
        args = rows[: len(family.inputs)]
        results = [on_probes(formula(isa, x.form), args, np.zeros(1)) for x in family.encodings]
        assert len({tuple(each.tolist()) for each in results}) == 1, family
        if family.selections:
            assert numbers_of(family.at()(*args)) == results[0].tolist(), family
        if data := family.at().with_itself:
            assert {bytes(each) for each in family.at()(args[0], args[0])} == {data}, family


def test_a_fallback_for_older_processors_stays():
    code = "f: test edi, edi; je 1f; pabsd xmm0, xmm0; ret; 1: movdqa xmm1, xmm0; "
    code += "psrad xmm1, 31; pxor xmm0, xmm1; psubd xmm0, xmm1; ret"
    result = mcsynth.optimize(code, isa="x64", returns="xmm0", cost="length", timeout=2)
    text = "\n".join(result.asm)
    assert result.ok and not result.optimal and "pabsd" not in text.partition("\nj")[0]
    assert text.count("pabsd") < 2 and result.instructions > 3
