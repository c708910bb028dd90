import json
import math
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from mcsynth.budget import Budget
from mcsynth.machine import Cost, find_isa
from mcsynth.search.enumerate import PRUNERS, Enumerator, kernel_for, store
from mcsynth.search.examples import examples
from mcsynth.search.task import GoodEnough, Task
from mcsynth.spec import lift, read_spec

SPECS = Path(__file__).parents[2] / "specs"
SCRATCH = "ecx edx ebx flags"
FEW = {"add", "sub", "sbb", "xor", "and", "neg", "mov", "shr"}


def task_for(spec, cost="length", forms=None, good_enough=-math.inf):
    forms = forms or spec.isa.forms_with(())
    tests = examples(spec, Budget())
    return Task(spec, forms, Cost.of(spec.isa, cost), tests, good_enough=good_enough)


def written(assertion, scratch=SCRATCH, **options):
    return read_spec(f"(assert {assertion})", scratch=scratch, **options).spec


def parsed(code, isa="ia32"):
    return find_isa(isa).codec.parse(code.replace(";", "\n"), "<test>").program


def lifted(code, scratch=SCRATCH, isa="ia32"):
    return lift(find_isa(isa), parsed(code, isa)).with_scratch(find_isa(isa).named(scratch))


def few_forms():
    forms = (form for form in find_isa("ia32").forms if form.mnemonic in FEW)
    return tuple(form for form in forms if form.kinds[0].width == 32)


def search(task, work=3.0, **options):
    enumerator = Enumerator(task, **options)
    with suppress(GoodEnough):
        enumerator.run(Budget(work))
    return enumerator


def reaches(spec, wanted, cost="length"):
    task = task_for(spec, cost, good_enough=wanted)
    search(task)
    return task.bound <= wanted


@pytest.mark.parametrize(
    "name",
    [
        "p01",
        "p03",
        "p07",
        "p09",
        "p11",
        "p13",
        "p14",
        "p15",
        "p16",
        "p17",
        "p18",
        "p22",
        "p25",
        "sum-grows",
        "carry-only",
        "add64",
        "odd-constants",
        "subtract-keeping-flags",
        "rotate-registers",
    ],
)
def test_best_known_lengths(name):
    (path,) = SPECS.glob(f"*/{name}.smt2")
    best = json.loads(path.with_name("best-known.json").read_text())[name]["instructions"]
    assert reaches(read_spec(path.read_text()).spec, best)


@pytest.mark.parametrize(
    ("spec", "length"),
    [
        (lambda: lifted("add eax, 5; add eax, 7; sub eax, 12", "flags"), 0),
        (lambda: lifted("mov ecx, esi; sub ecx, edi", "ecx"), 1),
        (lambda: lifted("inc ebx; inc ebx; lea ebx, [ebx+1]", "pf af zf sf of"), 2),
        (lambda: lifted("shl eax, cl", "zf"), 1),
        (lambda: lifted("add ecx, 0", "pf zf sf"), 1),
        (lambda: lifted("bt dx, 0; sbb di, 5", "flags"), 2),
        (lambda: lifted("movsx si, ch", "flags"), 1),
        (lambda: lifted("imul bh", "flags", "x64"), 1),
        (lambda: lifted("mov cl, ah; add cl, dl; mov ah, cl"), 1),
        (lambda: lifted("mov ecx, offset table; add eax, ecx; add eax, 4"), 1),
        (lambda: lifted("lea eax, [esp+4]; add eax, 8"), 1),
        (lambda: lifted("xor eax, 0x12340000; add eax, edx; xor eax, 0x77; xor eax, 0x5100"), 3),
        (lambda: lifted("neg eax; add ah, dl; xor edx, 0x25e4da9; sub eax, edx"), 4),
        (lambda: written("(= EAX' (bvshl EAX ECX))", assume=["(bvult ECX #x00000020)"]), 1),
        (lambda: written("(= EAX' (bvadd EAX EBX))", assume=["(= EBX (bvnot EAX))"]), 1),
        (
            lambda: written(
                "(and (bvugt EAX' EDX) (= EBX' EDX))", assume=["(bvsge EDX #x00000000)"]
            ),
            2,
        ),
        (lambda: written("(= ZF' (= EAX #x13572468))", "cf pf af sf of"), 1),
        (lambda: written("(= EAX' (bvand EAX (bvnot EBX)))", "flags"), 2),
        (lambda: lifted("mov rax, rdi; neg rax; and rax, rdi", "rdi flags", "x64"), 3),
        (lambda: lifted("mov eax, edi; add eax, esi; add eax, 77", "flags", "x64"), 1),
    ],
)
def test_kinds_of_spec(spec, length):
    assert reaches(spec(), length)


def test_an_input_is_overwritten_and_restored_when_nothing_is_scratch():
    forms = tuple(form for form in few_forms() if form.mnemonic in ("neg", "and"))
    spec = written("(= EAX' (bvand EAX (bvneg EBX)))", "flags")
    task = task_for(spec, forms=forms, good_enough=3)
    search(task)
    assert task.bound == 3


def test_the_stack_pointer_takes_no_stray_values():
    task = task_for(lifted("add esp, 12; mov eax, esp; xor eax, edx"), good_enough=3)
    search(task)
    assert task.bound == 3
    assert len(task.tests) == len(task_for(task.spec).tests)  # nothing was refuted
    task = task_for(lifted("movsx sp, ch", "flags"), good_enough=1)
    search(task)
    assert (task.bound, task.counts["proofs"]) == (1, 1)


def test_a_longer_program_is_taken_if_it_is_cheaper():
    task = task_for(written("(= EAX' #x00000001)"), "size")
    assert search(task).done
    assert (task.bound, len(task.best.program)) == (3, 2)


def test_speed_and_a_users_cost():
    spec = lifted("imul eax, eax, 45")
    assert reaches(spec, Cost(spec.isa, "speed")(parsed("lea eax, [eax+eax*4];" * 2)), "speed")
    assert reaches(
        spec, 2, lambda program: sum(1 + 9 * ("mul" in i.form.mnemonic) for i in program)
    )


@pytest.mark.parametrize("pruner", PRUNERS)
@pytest.mark.parametrize(
    "code",
    [
        "sub eax, edx; sbb edx, edx; and eax, edx",
        "mov ecx, eax; shr eax, 1; add eax, ecx; neg eax",
        "add edx, edx; sbb eax, edx; xor eax, edx; shr eax, 1",
    ],
)
def test_a_pruner_saves_work_and_loses_no_answer(pruner, code):
    def outcome(pruners):
        task = task_for(lifted(code), forms=few_forms())
        task.offer(parsed(code + "; xor eax, 0"), Budget())
        assert search(task, math.inf, pruners=pruners).done
        return task.bound, task.counts["candidates"]

    (bound, candidates), (plain_bound, plain_candidates) = outcome([pruner]), outcome([])
    assert bound == plain_bound <= len(parsed(code))
    assert candidates < plain_candidates


def test_small_shares_repeat_one_long_run():
    spec = lifted("sub eax, edx; sbb edx, edx; xor eax, edx; sub eax, edx")
    whole, shared = (task_for(spec, forms=few_forms()) for _ in range(2))
    assert search(whole, math.inf).done
    enumerator = Enumerator(shared)
    while not enumerator.done:
        enumerator.run(Budget(0.001))
    assert (shared.best.code, shared.counts) == (whole.best.code, whole.counts)
    assert enumerator.searched.startswith("all cheaper programs on eax, ecx, edx")


def test_threads_share_the_work_and_leave_none_out(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    monkeypatch.setattr("mcsynth.search.enumerate.runner._WORTH_SHARING", 0)

    def outcome(jobs):
        task = task_for(lifted("bswap eax"), forms=few_forms())
        task.offer(parsed("bswap eax;" * 5), Budget())
        Enumerator(task, jobs=jobs).run(budget := Budget())
        return task.counts, budget.spent

    (alone, time_alone), (shared, time_shared) = outcome(1), outcome(3)
    assert shared == alone
    assert time_shared < time_alone


@pytest.mark.parametrize("name", ["p11", "p18"])
def test_threads_find_the_same_lengths(monkeypatch, name):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    spec = read_spec((SPECS / "hackers-delight" / f"{name}.smt2").read_text()).spec
    task = task_for(spec, good_enough=5)
    search(task, jobs=3)
    assert task.bound == 5


def test_a_full_store_ends_the_search_and_narrows_its_claim(monkeypatch):
    monkeypatch.setattr(store, "MOST_STATES", 3000)
    enumerator = search(task_for(lifted("bswap eax"), forms=few_forms()), math.inf)
    assert enumerator.done
    assert enumerator.searched.startswith("all programs of up to 3 instructions")


def test_shapes_kept_on_disk_give_the_same_search_without_being_worked_out(tmp_path):
    script = f"""
from pathlib import Path
from mcsynth.budget import Budget
from mcsynth.machine import find_isa
from mcsynth.search.enumerate import Enumerator, shape_cache
from mcsynth.search.practice import practice_task
shape_cache.beside_kernels = Path({str(tmp_path)!r}).joinpath
task = practice_task(isa := find_isa("ia32"))
shapes = shape_cache.shape_cache_of(isa).shapes
loaded = len(shapes)
Enumerator(task).run(Budget(0.05))
print(len(shapes) - loaded, task.counts["states"], task.counts["candidates"])"""
    kernel_for(find_isa("ia32")).is_ready(Budget())
    command = [sys.executable, "-c", script]
    first, second = (list(map(int, subprocess.check_output(command).split())) for _ in "12")
    assert all(first)
    assert second == [0, *first[1:]]


def test_memory_is_out_of_scope():
    assert not Enumerator.applies(task_for(lifted("mov eax, [ebx]")))
    assert not Enumerator.applies(task_for(lifted("mov [ebx], eax")))
