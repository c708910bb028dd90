"""Files that release 0.1.0 stored still open. The samples here were written by that release.

The libraries in binaries/ are gcc's code for source.c at -O0, before and after its commands.
"""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import mcsynth
from mcsynth.files import cache_folder
from mcsynth.machine import find_isa
from mcsynth.opt.rules.entries import replacement_in
from mcsynth.opt.rules.keys import Numbering
from mcsynth.rewrite import rounds

HERE = Path(__file__).parent
BINARIES = HERE / "binaries"


def install_cache(dump):
    cache_folder().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache_folder() / "rules-1.sqlite")) as database:
        database.executescript((HERE / dump).read_text())


@pytest.mark.parametrize(
    ("isa", "code", "live_out"),
    [
        ("ia32", "mov ecx, eax; add ecx, 1; mov eax, ecx; shl eax, 1", "eax"),
        ("x64", "mov rcx, rax; add rcx, 1; mov rax, rcx; shl rax, 1", "rax"),
        ("ppc32", "mr 4,3; addi 4,4,1; mr 3,4", "r3"),
    ],
)
def test_a_rule_cache_still_answers(isa, code, live_out):
    install_cache("rules-0.1.0.sql")
    result = mcsynth.optimize(code, isa=isa, live_out=live_out)
    assert "cache" in result.searched and result.instructions == 1


def test_an_entry_for_a_part_serves_other_registers_and_displacements():
    isa = find_isa("ia32")
    entry = [[66, ["address", 32, ["near", 0, 0], ["register", 1, 4294967295], None, 1]]]
    old, new = (
        isa.codec.parse(text, "test").program
        for text in ("mov edx, [esi+44]; add edx, 1; mov [esi+44], edx", "inc dword ptr [esi+44]")
    )
    assert replacement_in(Numbering(isa, old, {}), entry) == new


@pytest.mark.parametrize("isa", ["ia32", "x64"])
def test_cached_windows_give_their_changes_without_a_search(isa, monkeypatch, tmp_path):
    def saving():
        return mcsynth.rewrite_file(BINARIES / f"{isa}.so", tmp_path / "new.so", jobs=1).saving

    monkeypatch.setattr(rounds, "SEARCHES", ((),))
    monkeypatch.setattr(rounds, "by_rules", lambda *_: iter(()))
    without_cache = saving()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    install_cache("windows-0.1.0.sql")
    assert saving() > without_cache


@pytest.mark.parametrize("isa", ["ia32", "x64"])
def test_a_certificate_is_still_accepted(isa):
    old, new, certificate = (BINARIES / f"{isa}{end}" for end in (".so", "-rewritten.so", ".json"))
    result = mcsynth.check(old, new, certificate)
    assert result.ok and result.records()[0]["changes"] == 2


def test_lifted_specs_still_meet_their_baseline():
    command = [Path(sys.executable).with_name("mcsynth"), "corpus", "run", HERE / "specs", "-j1"]
    command += ["--baseline", HERE / "baseline-0.1.0.json", "--json"]
    cases = [json.loads(line) for line in subprocess.check_output(command).splitlines()]
    assert [case["cost"] for case in cases] == [case["baseline"]["cost"] for case in cases]
    assert len(cases) == 3


def test_a_patched_file_is_refused_with_the_upgrade_step(tmp_path):
    with pytest.raises(mcsynth.InputError, match="patch the original again"):
        mcsynth.patch(BINARIES / "x64-patched.so", tmp_path / "new", at="clamp", before="inc edi")
