"""Lower bounds: that they are reached, and that they never pass a program that exists."""

import math
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from random import Random

import pytest
from instances import instance

import mcsynth
from mcsynth.budget import Budget
from mcsynth.errors import InputError
from mcsynth.machine import Cost, Form, Isa, Location, Program, find_isa, targets
from mcsynth.search.bounds import LowerBound
from mcsynth.search.examples import examples
from mcsynth.search.task import GoodEnough, Task
from mcsynth.search.vector_strategies import gains_by_vectors
from mcsynth.spec import Spec, lift, read_spec

BASICS = Path(__file__).parents[2] / "specs" / "basics"
FREE = '(set-info :scratch "ecx edx ebx ebp esi edi flags")'


def task_for(spec: Spec, forms: tuple[Form, ...] = (), cost: object = "length") -> Task:
    forms = forms or spec.isa.forms_with(())
    return Task(spec, forms, Cost.of(spec.isa, cost), examples(spec, Budget(1)))


def written(text: str, cost: object = "length") -> Task:
    return task_for(read_spec(text).spec, cost=cost)


def basic(name: str, cost: object = "length") -> Task:
    return written((BASICS / f"{name}.smt2").read_text(), cost)


def parsed(code: str, isa: str = "ia32") -> tuple[Isa, Location, Program]:
    return find_isa(isa), find_isa(isa).codec.parse(code, "<test>").program


def lower_bound_of(task: Task, work: float = 60) -> float:
    prover = LowerBound(task)
    for _ in prover.steps(Budget(work)):
        pass
    return prover.cost


def test_the_first_bound_needs_no_solver_and_no_kernel() -> None:
    script = f"""
import sys
from mcsynth.machine import Cost
from mcsynth.search.bounds import LowerBound
from mcsynth.search.task import Task
from mcsynth.search.vector_strategies import gains_by_vectors
from mcsynth.spec import read_spec
from mcsynth.term import Valuation
spec = read_spec(open({str(BASICS / "push.smt2")!r}).read()).spec
bound = LowerBound(Task(spec, spec.isa.forms, Cost(spec.isa), [Valuation()])).cost
print(bound, "numba" in sys.modules, "z3" in sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["1", "False", "False"]


def test_a_no_op_costs_nothing() -> None:
    task = written("(assert (= EAX' (bvsub (bvadd EAX EBX) EBX)))")
    assert LowerBound(task).cost == lower_bound_of(task) == task.bound == 0


def test_a_change_that_no_test_shows_is_still_found() -> None:
    task = written(f"{FREE} (assert (= EAX' (ite (= (bvmul EAX EAX) #x4b1d9e11) EDX EAX)))")
    assert LowerBound(task).cost == 0
    assert lower_bound_of(task, work=0.5) >= 1


@pytest.mark.parametrize(
    ("name", "length"),
    [("sum-grows", 1), ("carry-only", 1), ("odd-constants", 2), ("prologue", 2), ("add64", 2)],
)
def test_the_shortest_program_is_found_and_shown_to_be(name: str, length: int) -> None:
    task = basic(name)
    assert lower_bound_of(task) == task.bound == length


@pytest.mark.parametrize("name", ["basics/divide-by-10", "hackers-delight/p22"])
def test_all_pairs_of_instructions_are_ruled_out(name: str) -> None:
    task = written((BASICS.parent / f"{name}.smt2").read_text())
    prover = LowerBound(task)
    list(prover.steps(Budget(60)))
    assert (prover.cost, task.best) == (3, None)
    assert "2 instructions" in prover.searched


@pytest.mark.parametrize(
    ("code", "length"),
    [
        ("push eax; push ebx; push ecx; push edx; push esi", 5),
        ("mov eax, 1; mov ebx, 2; mov ecx, 3; mov edx, 4; mov esi, 5; mov edi, 6; mov ebp, 7", 4),
        ("mov eax, [esi]; add eax, [esi+4]; add eax, [esi+8]; add eax, [esi+12]", 4),
    ],
)
def test_counting_bounds_long_code(code: str, length: int) -> None:
    task = task_for(lift(*parsed(code)))
    assert lower_bound_of(task) == length
    assert not task.counts["sketches"]


@pytest.mark.parametrize("features", [None, "sse4.1"])
def test_counting_says_nothing_of_code_that_borrows_a_vector_register(features: str | None) -> None:
    code = "; ".join(f"mov dword ptr [edi+{at}], 0" for at in range(0, 20, 4))
    result = mcsynth.optimize(code, isa="ia32", cost="length", features=features)
    assert result.optimal == (not features)


def test_one_vector_test_may_set_the_flags_without_a_pool() -> None:
    spec = lift(*parsed("cmp eax, eax; stc")).with_vectors(["sse4.1"])
    assert not spec.may_pool and gains_by_vectors(spec, None)


@pytest.mark.parametrize(
    "text",
    [
        "(assert (bvugt EAX' EAX))",
        "(assert (= (bvadd EAX' EAX') EBX))",
        "(assert (bvult (load32 Mem' ESI) EAX))",
        "(assert (= EAX' (ite DF EBX ECX)))",
    ],
)
def test_no_program_exists(text: str) -> None:
    assert lower_bound_of(written(text)) == math.inf


def test_a_precondition_makes_a_relation_solvable() -> None:
    task = written("(define-fun pre () Bool (bvult EAX #x00001000)) (assert (bvugt EAX' EAX))")
    assert lower_bound_of(task) == task.bound == 1


@pytest.mark.parametrize("code", ["mov [esi], eax", "mov eax, [esi]"])
def test_an_access_that_is_needed_must_be_allowed(code: str) -> None:
    assert lower_bound_of(task_for(replace(lift(*parsed(code)), allowed=()))) == math.inf


def test_more_instructions_than_bytes_do_not_fit() -> None:
    task = basic("rotate-registers")
    task.max_bytes = 1
    assert lower_bound_of(task) == math.inf


def test_a_program_that_is_too_big_is_not_ruled_out() -> None:
    task = task_for(lift(*parsed("mov eax, 0x12345678")))
    task.max_bytes = 4
    assert (lower_bound_of(task), task.best) == (1, None)


@pytest.mark.parametrize("cost", ["size", "speed", lambda program: 7 - len(program)])
def test_other_costs_claim_only_what_follows_from_length(cost: object) -> None:
    task = basic("odd-constants", cost)
    assert lower_bound_of(task) == task.cost.least(2, computes=True) <= task.bound < math.inf


def test_good_enough_ends_the_search() -> None:
    task = basic("carry-only")
    task.good_enough = 1
    with pytest.raises(GoodEnough):
        lower_bound_of(task)


@pytest.mark.parametrize(
    ("code", "live"),
    [
        ("imul eax, eax, 0x9e3779b1; shr eax, 19", "eax"),
        ("cmp eax, 0x5bd1e995; sbb eax, eax", "eax"),
        ("xor ah, 0x5a; rol ax, 3", "eax ebx"),
        ("not ebx; lea eax, [eax+ebx*4+0x7654321]", "eax ebx"),
        ("xchg eax, esi; xchg eax, edi", "eax esi edi"),
        ("test esi, 0x10480; setne bl", "ebx esi"),
        ("mov eax, [ebx+esi*8+0x1234]", "eax ebx esi"),
        ("bts [edi+12], ecx", "ecx edi cf"),
        ("pop dword ptr [esp+8]", "eax"),
        ("bswap eax; movbe [edi], eax", "eax edi"),
    ],
)
def test_odd_constants_and_addresses_are_found(code: str, live: str) -> None:
    isa, program = parsed(code)
    spec = lift(isa, program).with_live_out(isa.named(live))
    task = task_for(spec, tuple(each.form for each in program))
    assert lower_bound_of(task) == task.bound == len(program)


@pytest.mark.parametrize(
    ("isa", "code"),
    [
        ("ia32", "bswap eax; mov [edi], eax; bswap eax"),
        ("ia32", "lea eax, [ebx+table]"),
        ("ia32", "mov eax, [first]; add eax, [second]"),
        ("x64", "lea rax, [rip+table]"),
        ("x64", "cqo; idiv rsi"),
    ],
)
def test_the_bound_stays_under(isa: str, code: str) -> None:
    target, program = parsed(code, isa)
    task = task_for(lift(target, program), tuple(each.form for each in program))
    assert 1 <= lower_bound_of(task, work=2) <= len(program)


def registers_named(program: Program) -> int:
    operands = (operand for each in program for operand in each.operands)
    return len({each.whole for each in operands if isinstance(each, Location)})


def random_specs(isa: Isa, length: int, random: Random) -> Iterator[tuple[Program, Spec]]:
    """Lifted programs, with everything live or only some of it."""
    while True:
        forms = random.choices(isa.forms, k=length)
        tries = [tuple(instance(random, form) for form in forms) for _ in range(6)]
        program = min(tries, key=registers_named)  # so that one instruction feeds the next
        try:
            spec = lift(isa, program)
        except InputError:
            continue
        scratch = random.choice([0, 0.3, 0.7])
        free = [at for at in isa.locations + isa.parts if random.random() < scratch / at.width**0.3]
        yield program, spec.with_scratch(at for at in free if at.whole is not isa.stack_pointer)


@pytest.mark.parametrize("name", sorted(targets()))
@pytest.mark.parametrize(("length", "count"), [(1, 25), (2, 20), (3, 5)])
def test_random_programs_are_never_ruled_out(name: str, length: int, count: int) -> None:
    """With just a program's own forms, no other answer can hide its loss."""
    specs, found = random_specs(find_isa(name), length, Random(length)), 0
    for _, (program, spec) in zip(range(count), specs, strict=False):
        task = task_for(spec, tuple(dict.fromkeys(each.form for each in program)))
        bound = lower_bound_of(task, work=0.5)
        assert bound <= length, [spec.isa.codec.format(each) for each in program]
        found += task.bound == bound
    assert length > 2 or found >= 0.8 * count


def test_random_triples_on_registers_are_never_ruled_out() -> None:
    """The bound reaches 4 with one of a program's forms missing, and never with all of them."""
    isa, random, found, ruled_out = find_isa("ia32"), Random(3), 0, 0
    triples = (
        (program, spec) for program, spec in random_specs(isa, 3, random) if not spec.allowed
    )
    for _, (program, spec) in zip(range(20), triples, strict=False):
        forms = tuple(dict.fromkeys(each.form for each in program))
        whole, partial = (
            LowerBound(task_for(spec, each), longest=3) for each in (forms, forms[1:] or forms)
        )
        for _ in chain(whole.steps(Budget(0.4)), partial.steps(Budget(0.1))):
            pass
        assert whole.cost <= 3, [isa.codec.format(each) for each in program]
        found, ruled_out = found + (whole.cost == 3), ruled_out + (partial.cost == 4)
    assert found and ruled_out


def test_a_spec_that_keeps_its_accesses_in_order_is_exhausted_too() -> None:
    isa = find_isa("ia32")
    program = isa.codec.parse("mov eax, [ebx]; add eax, 0; mov eax, eax", "<test>").program
    spec = lift(isa, program, frame=()).with_live_bits({at: at.mask for at in isa.registers})
    task = task_for(spec, tuple(each.form for each in program))
    assert lower_bound_of(task) == 1 and task.best
