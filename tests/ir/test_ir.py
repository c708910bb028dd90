import pytest

from mcsynth.ir import (
    END,
    Contract,
    Liveness,
    Signature,
    dataflow,
    dominators,
    function_of,
    known_values,
    lay_out,
    live_sets,
    loop_heads,
)
from mcsynth.machine import find_isa
from mcsynth.machine.jumps import jump
from mcsynth.term import const, symbol

X64 = find_isa("x64")
SYSV = X64.convention()
RAX, RBX, RCX, RDI, RSP = X64.named("rax rbx rcx rdi rsp")
CALL, RETURN = jump(X64.branching.call, symbol("g", 64)), X64.branching.returning(0)
NESTED_LOOPS = {0: [1], 1: [2, 5], 2: [3], 3: [2, 4], 4: [1]}


def program(text):
    return X64.codec.parse(text, "test").program


def test_loop_heads_and_dominators():
    assert loop_heads(NESTED_LOOPS, [0]) == {1, 2}
    assert dominators(NESTED_LOOPS, 0) == {0: 0, 1: 0, 2: 1, 3: 2, 4: 3, 5: 1}


def test_dataflow_carries_facts_around_loops():
    passed = dataflow(NESTED_LOOPS, {0: frozenset()}, lambda n, s: s | {n}, frozenset.union)
    assert passed[5] == passed[2] == {0, 1, 2, 3, 4}


def test_a_branch_out_of_the_function_gets_a_block_for_its_tail_call():
    function = function_of(X64, program("test edi, edi; je g; inc eax"))
    onward, taken = function.blocks[0].successors
    assert function.blocks[onward].successors == (END,)
    assert function.blocks[taken].is_tail_call


def test_layout_drops_jumps_to_jumps_and_unreached_code():
    tangled = program("test edi, edi; je 1f; inc eax; 1: jmp 2f; dec eax; 2: neg eax")
    wanted = program("test edi, edi; je 2f; inc eax; 2: neg eax")
    assert lay_out(function_of(X64, tangled)) == wanted


def test_liveness_goes_around_a_loop_bit_by_bit():
    loop = function_of(X64, program("1: mov eax, ebx; mov bl, cl; dec edi; jne 1b"))
    live = live_sets(X64).unpack(Liveness.of(loop, {RAX: 0xFF}).live_in(0))
    assert [live.get(at, 0) for at in (RAX, RBX, RCX, RDI)] == [0, 0xFF, 0xFF, 0xFFFFFFFF]


@pytest.mark.parametrize(("is_known", "reads_rcx"), [(True, False), (False, True)])
def test_a_call_reads_its_arguments(is_known, reads_rcx):
    signatures = {CALL.operands[0]: Signature((RDI,), 0, SYSV.clobbered)} if is_known else {}
    contract = Contract(SYSV, {RAX: RAX.mask, RBX: RBX.mask}, signatures)
    live_in = Liveness.of(function_of(X64, (CALL, RETURN)), contract).live_in(0)
    live = live_sets(X64).unpack(live_in)
    assert RDI in live and RBX in live and (RCX in live) == reads_rcx


def test_stack_levels_saves_and_constants_last_across_calls_and_joins():
    before = program("push rbx; mov ebx, 7; mov ecx, 1; sub rsp, 16")
    after = program("test eax, eax; je 1f; mov eax, ebx; 1: add rsp, 16; mov ecx, ebx; pop rbx")
    states = known_values(function_of(X64, (*before, CALL, *after)))
    resumed, end = states[len(before) + 1], states[END]
    assert resumed.stack_level == -24 and RCX not in resumed.registers
    assert end.stack_level == 0 and end.registers[RBX] is states[0].registers[RBX]
    assert end.registers[RCX] is const(7, 64) and RAX not in end.registers


def test_the_stack_level_is_unknown_where_paths_disagree():
    function = function_of(X64, program("test eax, eax; je 1f; push rax; 1: nop"))
    assert RSP not in known_values(function)[END].registers
