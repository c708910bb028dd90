"""Programs with one instruction changed: each verdict is held against the emulator."""

from random import Random

import pytest
from proof.programs import assemble, specify

from mcsynth.budget import Budget
from mcsynth.machine.emulate import emulate
from mcsynth.proof import Proved, Refuted, check
from mcsynth.term.states import probing_states

POOL = [
    *(f"{name} {a}, {b}" for name in ("mov", "add", "sub", "xor", "and") for a, b in [
        ("eax", "ecx"), ("ecx", "eax"), ("eax", "[esi]"), ("[esi]", "eax"), ("[edi]", "ecx"),
        ("[esi+2]", "cx"), ("al", "ch"), ("cl", "[edi+1]"), ("eax", "eax"), ("ecx", "255"),
    ]),
    *("lea eax, [eax+ecx]", "neg eax", "not ecx", "shl eax, 8", "sar ecx, 31", "rol eax, cl"),
    *("movzx eax, al", "movsx ecx, byte ptr [esi]", "xchg eax, ecx", "bswap eax", "nop"),
    *("cmp eax, ecx; sbb eax, eax", "cmp ecx, eax; cmovl eax, ecx", "test al, al; setz cl"),
]  # fmt: skip


def behaves_as(isa, original, mutant, state):
    """Whether the mutant ends alike, touching only bytes that the original does."""
    wanted, got = (emulate(isa, code, state) for code in (original, mutant))

    def touched(run, only_written):
        accesses = (access for access in run.accesses if access[2] or not only_written)
        return {(start + index) % 2**32 for start, size, _ in accesses for index in range(size)}

    def changed(run):
        return {at: byte for at, byte in run.written.items() if byte != state.byte(at)}

    return (
        all(wanted.values[register] == got.values[register] for register in isa.registers)
        and changed(wanted) == changed(got)
        and all(touched(got, only) <= touched(wanted, only) for only in (False, True))
    )


@pytest.mark.parametrize("seed", range(4))
def test_verdicts_on_mutants_agree_with_the_emulator(seed):
    random, verdicts = Random(seed), []
    for _ in range(10):
        lines = random.choices(POOL, k=6)
        spec, original = specify("; ".join(lines), scratch="flags"), assemble("; ".join(lines))
        states = probing_states([register.initial for register in spec.isa.registers], 12)
        for at in range(len(lines) - 1):
            first, second = lines[at : at + 2]
            change = random.choice([[second, first], [second], [random.choice(POOL), second]])
            text = "; ".join([*lines[:at], *change, *lines[at + 2 :]])
            mutant = assemble(text)
            verdicts.append(verdict := check(spec, mutant, Budget(5)))
            if isinstance(verdict, Refuted):
                assert not behaves_as(spec.isa, original, mutant, verdict.state), (lines, text)
            else:
                assert verdict == Proved(), (lines, text)
                assert all(behaves_as(spec.isa, original, mutant, s) for s in states), (lines, text)
    assert {type(verdict) for verdict in verdicts} == {Proved, Refuted}
