"""`rewrite --profile` on assembly."""

from dataclasses import replace

import pytest

import mcsynth
from mcsynth.api.contract import contract_of
from mcsynth.budget import Budget
from mcsynth.proof import Proved, validate
from mcsynth.unit import read_unit

LOOP = "xor eax, eax; 1: add qword ptr [rdi], 3; add rdi, 8; cmp rdi, rsi; jne 1b; ret"
WIPE = "mov [rsp-8], rdi; mov qword ptr [rsp-8], 0; mov rax, [rsi]; mov rax, [rsi]; ret"
PERF = "p 7 1.0: 1 cycles: 401000 {0}+0x4 (/p)\n"
CALLGRIND = "events: Ir\nfn=(1) {0}\n1 900\ncfn=(2) cold\ncalls=1 1\n1 5000\nfn=(2)\n1 1\n"


def file_of(**functions):
    parts = (
        f".globl {name}; .type {name}, @function; {name}:; {code}; .size {name}, .-{name}; "
        for name, code in functions.items()
    )
    return ".intel_syntax noprefix\n" + "".join(parts).replace("; ", "\n")


def rewritten(tmp_path, text, profile, **options):
    old, new, samples = (tmp_path / name for name in ("old.s", "new.s", "profile"))
    old.write_text(text)
    samples.write_text(profile)
    return mcsynth.rewrite_file(old, new, profile=samples, cpu="znver5", **options), new.read_text()


@pytest.mark.parametrize("profile", [PERF, CALLGRIND])
def test_only_the_hot_function_changes(profile, tmp_path):
    text = file_of(hot=LOOP, cold=LOOP)
    result, new = rewritten(tmp_path, text, profile.format("hot"))
    [record] = result.records()
    assert record["changes"] == 1 and [each["function"] for each in record["hot"]] == ["hot"]
    assert result.saving > 10 and result.bytes_after > result.bytes_before
    assert new.endswith(text[text.index(".globl cold") :])


def test_a_file_with_no_hot_function_is_copied(tmp_path):
    result, new = rewritten(tmp_path, file_of(f=LOOP), PERF.format("other"))
    assert new == file_of(f=LOOP) and "no function of it is hot" in result.message


def test_wipes_and_repeated_loads_stay(tmp_path):
    _, new = rewritten(tmp_path, file_of(f=WIPE), PERF.format("f"))
    assert (new.count("[rsp-8]"), new.count("[rsi]")) == (2, 2)


@pytest.mark.parametrize(
    ("profile", "options", "cause"),
    [("401000\n", {}, "names no function"), (PERF.format("f"), {"cost": "size"}, "cost speed")],
)
def test_what_a_profile_cannot_do_is_refused(profile, options, cause, tmp_path):
    with pytest.raises(mcsynth.InputError, match=cause):
        rewritten(tmp_path, file_of(f=LOOP), profile, **options)


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("mov [rsp-8], rdi; mov rax, [rsp-8]", "mov [rsp-8], rdi; mov rax, rdi", True),
        ("mov rcx, [rsi]; lea rax, [rcx+1]", "mov rax, [rsi]; inc rax", True),
        ("mov [rsp-8], rdi; mov rax, [rsp-8]", "mov rax, rdi", False),
        ("mov [rdi], esi; mov [rdi], ecx", "mov [rdi], ecx; mov [rdi], ecx", False),
        ("mov [rdi], esi; mov [rdi+4], esi", "mov [rdi+4], esi; mov [rdi], esi", False),
        ("mov eax, [rsi]; add eax, [rdi]", "mov eax, [rdi]; add eax, [rsi]", False),
        ("mov eax, [rsi]; mov eax, [rsi]", "mov eax, [rsi]; mov ecx, [rsi]", False),
        ("mov eax, [rsi]; add eax, [rsi]", "mov eax, [rsi]; add eax, eax", False),
    ],
)
def test_the_validator_keeps_accesses_if_the_contract_says_so(old, new, is_kept):
    units = [read_unit(file_of(f=f"{code}; ret").encode(), "f.s") for code in (old, new)]
    pair = [unit.definition("f") for unit in units]
    loose, _ = contract_of(units[0], pair[0], {"returns": "eax"})
    verdicts = [
        validate(pair[0].function, pair[1].function, contract, Budget(5))
        for contract in (loose, replace(loose, keeps_accesses=True))
    ]
    assert [isinstance(each, Proved) for each in verdicts] == [True, is_kept]
