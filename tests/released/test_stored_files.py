"""Files that release 0.1.0 stored still open. The samples here were written by that release."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import mcsynth
from mcsynth.files import cache_folder
from mcsynth.machine import find_isa
from mcsynth.opt.rules.entries import replacement_in
from mcsynth.opt.rules.keys import Numbering

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    ("isa", "code", "live_out"),
    [
        ("ia32", "mov ecx, eax; add ecx, 1; mov eax, ecx; shl eax, 1", "eax"),
        ("x64", "mov rcx, rax; add rcx, 1; mov rax, rcx; shl rax, 1", "rax"),
        ("ppc32", "mr 4,3; addi 4,4,1; mr 3,4", "r3"),
    ],
)
def test_a_rule_cache_still_answers(isa, code, live_out):
    cache_folder().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache_folder() / "rules-1.sqlite")) as database:
        database.executescript((HERE / "rules-0.1.0.sql").read_text())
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
