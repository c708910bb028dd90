"""Ordered specs: what other threads can observe stays, in the checker and in the search."""

import pytest

from mcsynth.budget import Budget
from mcsynth.machine import Cost, Program, find_isa
from mcsynth.proof import Proved, Refuted, check
from mcsynth.search.examples import examples
from mcsynth.search.guided import QUICK, guided
from mcsynth.search.task import Task
from mcsynth.spec import Spec, lift

IA32 = find_isa("ia32")


def parse(text: str) -> Program:
    return IA32.codec.parse(text, "test").program


def spec_of(text: str, ordered: bool = True) -> Spec:
    spec = lift(IA32, parse(text), frame=IA32.named("esp ebp") if ordered else None)
    return spec.with_scratch(IA32.named("ecx edx flags"))


def verdict(old: str, new: str, ordered: bool = True) -> type:
    return type(check(spec_of(old, ordered), IA32.codec.encode(parse(new)), Budget(10)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("mov ecx, [ebx]; mov eax, [ebx]", "mov eax, [ebx]"),
        ("mov ecx, [ebx]; mov eax, [ebx]", "mov eax, [ebx]; mov ecx, [ebx]"),
        ("mov [ebx], esi; mov eax, [ebx]", "mov [ebx], esi; mov ecx, [ebx]; mov eax, esi"),
        ("mov eax, [ebx]; mov esi, [edi]", "mov esi, [edi]; mov eax, [ebx]"),
        ("mov [ebx], esi; mov [ebx], edi", "mov [ebx], edi; mov [ebx], edi"),
        ("mov dword ptr [ebx], 0", "and dword ptr [ebx], 0"),
        ("mov eax, [ebx]; and eax, 255", "movzx eax, byte ptr [ebx]"),
        ("mov [ebx], al; mov [ebx+1], ah", "mov [ebx], ax"),
        ("mov [ebp-4], esi; mov [ebp-4], edi", "mov [ebp-4], edi"),
        ("mov [ebp-4], esi; mov [ebp-8], edi", "mov [ebp-8], edi; mov [ebp-4], esi"),
        ("mov dword ptr [esp], 0; add esp, 4", "add esp, 4"),
        ("push eax; xor edx, edx; div ecx; pop eax", "nop"),
    ],
)
def test_what_one_thread_allows_is_refused(old: str, new: str) -> None:
    assert verdict(old, new, ordered=False) is Proved
    assert verdict(old, new) is Refuted


def test_a_read_still_sees_the_frame_that_it_may_alias() -> None:
    old = "mov ecx, [edi]; mov [ebp-4], esi; mov eax, [ebx]"
    assert verdict(old, "mov ecx, [edi]; mov eax, [ebx]; mov [ebp-4], esi") is Refuted


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("mov dword ptr [ebp-4], 0", "and dword ptr [ebp-4], 0"),
        ("mov [ebp-4], esi; mov eax, [ebp-4]", "mov eax, esi; mov [ebp-4], eax"),
        ("mov edx, eax; sar edx, 31; idiv ebx", "cdq; idiv ebx"),
        (
            "mov eax, [ebx+400]; add eax, [ebx+404]",
            "lea ecx, [ebx+400]; mov eax, [ecx]; add eax, [ecx+4]",
        ),
    ],
)
def test_the_rest_is_free(old: str, new: str) -> None:
    assert verdict(old, new) is Proved


@pytest.mark.parametrize(
    ("old", "length"),
    [
        ("mov ecx, [esi]; mov edx, [ebx]; add edx, ecx; mov [ebx], edx", 2),
        ("mov ecx, [ebx]; mov edx, [ebx]; mov eax, edx", 2),
        ("mov [ebx], esi; mov ecx, [ebx]; push ecx", 2),
        ("mov [ebp-4], esi; mov ecx, [ebp-4]; mov edx, [ecx]; mov eax, [edx]", 3),
        ("mov ecx, [esi]; mov edx, ecx; mov ecx, [edi]; mov eax, edx", 2),
    ],
)
def test_guided_search_makes_each_event_once(old: str, length: int) -> None:
    spec = spec_of(old)
    task = Task(spec, IA32.forms_with(()), Cost(IA32), examples(spec, Budget(1)))
    for _ in guided(task, Budget(2), passes=QUICK):
        pass
    assert task.best and len(task.best.program) == length
