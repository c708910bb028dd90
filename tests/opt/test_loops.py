"""Loops: their price, unrolling, and the proof of an unrolled loop."""

import pytest

import mcsynth
from mcsynth.api.contract import contract_of
from mcsynth.budget import Budget
from mcsynth.proof.function.product import FunctionPair, Mismatch, Product
from mcsynth.proof.function.validator import _plans
from mcsynth.term import TRUE
from mcsynth.unit import read_unit

HEAD = ".intel_syntax noprefix\n.globl f\n.type f, @function\nf:\nmov eax, 0\n"
PLAIN = "1: add qword ptr [rdi], 3; add rdi, 8; cmp rdi, rsi; jne 1b; ret"
UNROLLED = """
    0: mov rcx, rsi; sub rcx, rdi; cmp rcx, 16; jb 1f
    add qword ptr [rdi], 3; add qword ptr [rdi+8], 3; add rdi, 16; cmp rdi, rsi; jne 0b
    ret
    1: add qword ptr [rdi], 3; add rdi, 8; cmp rdi, rsi; jne 1b; ret
"""


def function(text):
    return HEAD + text.replace(";", "\n") + "\n"


def test_an_unrolled_loop_is_proved():
    assert mcsynth.verify(function(PLAIN), function(UNROLLED), returns="none")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("cmp rcx, 16", "cmp rcx, 8"),
        ("jb 1f", "je 1f"),
        ("[rdi+8], 3", "[rdi+8], 4"),
        ("[rdi+8]", "[rdi+16]"),
        ("add rdi, 16", "add rdi, 24"),
        ("1: add qword ptr [rdi], 3", "1: add qword ptr [rdi], 2"),
        ("jne 0b\n", "jne 0b; inc byte ptr [rsi-1]\n"),
        ("jne 1b;", "jne 1b; inc byte ptr [rsi-1];"),
    ],
)
def test_a_wrongly_unrolled_loop_is_not(right, wrong):
    """Only the proof runs, since the search for a counterexample takes long."""
    units = [
        read_unit(function(x).encode(), "f.s") for x in (PLAIN, UNROLLED.replace(right, wrong))
    ]
    old, new = (unit.definition("f") for unit in units)
    contract, _ = contract_of(units[0], old, {"returns": "none"})
    pair = FunctionPair(old.function, new.function, contract, TRUE)
    plan = next(_plans(old.function, new.function, None))
    assert plan.unrolled
    with pytest.raises(Mismatch):
        Product(pair, plan, True, Budget(10)).prove()


@pytest.mark.parametrize(
    "loop",
    [
        PLAIN,
        "1: mov ecx, [rsi+rax*4]; mov [rdi+rax*4], ecx; inc rax; cmp rdx, rax; jne 1b; ret",
        "1: add qword ptr [rdi], 3; sub rdi, 8; dec esi; jnz 1b; ret",
    ],
)
def test_a_counted_loop_is_unrolled_where_that_gains(loop):
    result = mcsynth.optimize(function(loop), cpu="znver5", returns="none")
    assert result.saving > 10 and result.instructions > 2 * result.original.instructions


def test_a_loop_that_waits_for_its_chain_is_left_alone():
    loop = "mov rax, rdi; 1: imul rax, rax; dec rsi; jnz 1b; ret"
    result = mcsynth.optimize(function(loop), cpu="znver5", returns="rax")
    assert result.saving < 1 and result.cost == pytest.approx(300, rel=0.05)


def test_a_loop_body_is_no_saving_if_its_chain_stays():
    body = """
        mov rax, rbp; mul qword ptr [rbx+rcx*8]; mov r8, [rdi+rcx*8]; xor r9d, r9d; add rax, r8
        adc rdx, r9; xor r11d, r11d; add rax, r12; adc rdx, r11; mov [rdi+rcx*8], rax
        add rcx, 1; mov r12, rdx; cmp rsi, rcx
    """
    result = mcsynth.optimize(body.replace(";", "\n"), cpu="znver5", scratch="r8 r9 r11 rax rdx")
    assert result.saving == 0 and "body of a loop" in result.message


ADD_WORDS = """
    xor ecx, ecx; 1: mov r8, [rsi+rcx*8]; xor r9d, r9d; add r8, [rdi+rcx*8]; adc r9, 0
    add r8, rax; adc r9, 0; mov [rdi+rcx*8], r8; mov rax, r9; inc rcx; cmp rcx, rdx; jne 1b; ret
"""


def test_the_carries_of_an_unrolled_loop_stay_in_the_flags():
    result = mcsynth.optimize(function(ADD_WORDS), cpu="znver5", features="adx", returns="rax")
    assert result.cost < 0.8 * result.original.cost
