import pytest
from mcsynth.isa.x86 import x64

from mcsynth.machine import Cost
from mcsynth.machine.timing import speed_model

# What limits the loop, its body, and its cycles on Skylake and on Zen 5.
LOOPS = [
    ("a chain", "add rax, rbx; add rax, rcx; xor rax, rdx", 3, 3),
    ("a renamed move", "add rax, rbx; mov rcx, rax; mov rax, rcx", 1, 1),
    ("a cut chain", "xor eax, eax; imul rax, rbx", 1, 1 / 3),
    ("the multiplier", "imul rax, rsi, 9; imul rbx, rsi, 9; imul rcx, rsi, 9", 3, 1),
    ("the front end", "; ".join(["mov rax, rbx"] * 16), 4, 16 / 7),
    ("a carry", "adc rax, rsi; adc rbx, rsi; adc rcx, rsi", 3, 3),
    ("a list", "mov rax, [rax]", 5, 4),
    ("a load beside the chain", "add rax, [rsi]", 1, 1),
    ("the low half", "mul rsi", 3, 3),
    ("the high half", "mul rsi; mov rax, rdx", 4, 4),
    ("memory", "add qword ptr [rdi], 1", 5, 1),
    ("moving memory", "add qword ptr [rdi], 1; add rdi, 8", 1, 1),
    ("stores", "mov [rdi], rax; mov [rsi], rax", 2, 1),
]


def parse(text):
    return x64().codec.parse(text, "test").program


@pytest.mark.parametrize(("why", "body", "intel", "amd"), LOOPS)
def test_a_loop_takes_as_long_as_its_bottleneck(why, body, intel, amd):
    found = [Cost(x64(), cpu=cpu).per_iteration(parse(body)) for cpu in ("skylake", "znver5")]
    assert found == pytest.approx([intel, amd], rel=0.07), why


def test_blocks_overlap_only_as_far_as_the_scheduler_reaches():
    model, chain = speed_model(x64(), "skylake"), parse("add rax, rbx")
    assert model.steady_cycles(chain * 8, carries=False) == pytest.approx(2, rel=0.1)
    assert 200 < model.steady_cycles(chain * 300, carries=False) < 300


def test_the_compiled_simulator_agrees_with_the_interpreted_one():
    cost, body = Cost(x64(), cpu="znver4"), parse("mul rsi; add rax, rdx; mov [rdi], rax")
    assert cost.per_iteration(body * 40) == pytest.approx(40 * cost.per_iteration(body))


def test_native_is_one_of_the_cores():
    assert speed_model(x64(), "native").core in x64().cores().values()
