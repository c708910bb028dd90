import json
import os
import shutil
import subprocess
from collections import Counter
from itertools import islice
from random import Random

import pytest

import mcsynth
from mcsynth.budget import Budget
from mcsynth.corpus.build import build_corpus
from mcsynth.corpus.harvest import Harvest
from mcsynth.corpus.packages import PackagedProgram
from mcsynth.corpus.run import find_specs, shipped_tier
from mcsynth.machine import Code, find_isa
from mcsynth.proof import Proved, check
from mcsynth.spec import read_spec

TIERS = sorted(shipped_tier("ia32", "paper").parents[1].glob("*/*/manifest.json"))

PROGRAM = """
.intel_syntax noprefix
.globl _start
.type _start, @function
_start:
    mov eax, 1; add eax, ebx
    call _start
    mov eax, 70000; add eax, ebx
1:  imul eax, ecx; mov edx, eax
    .byte 0x8d, 0x76, 0x00  # padding
    xor ecx, edx
    jnz 1b
    ret
.size _start, .-_start
    push eax; push ebx  # in no function, so perhaps data
"""


def cases_of(manifest):
    document = json.loads(manifest.read_text())
    assert document["version"] == 1
    return document["cases"]


@pytest.mark.parametrize("manifest", TIERS, ids=lambda path: "-".join(path.parts[-3:-1]))
def test_all_corpus_code_meets_its_own_spec(manifest):
    cases, specs = cases_of(manifest), find_specs(manifest.parent)
    assert cases.keys() == specs.keys()
    for name, case in cases.items():
        file = read_spec(specs[name].read_text(), name)
        isa = file.spec.isa
        program = isa.codec.decode(
            Code(bytes.fromhex(case["hex"])), int(case["address"], 16)
        ).program
        assert int(file.info["expect-cost"]) == case["instructions"] == len(program)
        assert check(file.spec, isa.codec.encode(program), Budget(20)) == Proved(), name


@pytest.mark.parametrize("isa", ["ia32", "x64", "ppc32", "aarch64"])
def test_the_papers_tier_has_five_sequences_of_each_length(isa):
    cases = cases_of(shipped_tier(isa, "paper") / "manifest.json")
    assert Counter(case["instructions"] for case in cases.values()) == dict.fromkeys(
        range(1, 11), 5
    )


@pytest.fixture
def origin(tmp_path, monkeypatch):
    if not shutil.which("as") or os.uname().machine != "x86_64":
        pytest.skip("needs GNU tools for x86")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    subprocess.run(["as", "--32", "-o", "a.o", "-"], input=PROGRAM.encode(), check=True)
    subprocess.run(["ld", "-m", "elf_i386", "-o", "a", "a.o"], check=True)
    return PackagedProgram("sample", "1.0", tmp_path / "a")


def mnemonics(windows):
    return {" ".join(each.form.mnemonic for each in window.program) for window in windows}


def test_windows_cross_no_jump_target_call_or_padding(origin):
    harvest = Harvest(find_isa("ia32"), [origin])
    assert mnemonics(harvest.draw(range(2, 6), Random(0))) == {"mov add", "imul mov"}
    computing = islice(harvest.draw([1], Random(0), arithmetic=True), 10)
    assert mnemonics(computing) == {"add", "imul", "xor"}


def test_build_counts_without_constants_and_writes_specs_that_hold(origin, tmp_path):
    build_corpus(find_isa("ia32"), [origin], tmp_path / "out", count=2)
    case = cases_of(tmp_path / "out/ia32/paper/manifest.json")["02-1"]
    assert (case["frequency"], case["hex"], case["package"]) == (2, "b80100000001d8", "sample")
    assert mcsynth.verify(tmp_path / "out/ia32/paper/02-1.smt2", "mov eax, 1; add eax, ebx")
