"""Windows get cheaper, by steps that the checker proves, with or without the cache."""

import sqlite3
import subprocess
import sys

import pytest

import mcsynth
from mcsynth.budget import Budget
from mcsynth.machine import Cost, find_isa
from mcsynth.opt.rules.cache import RuleCache
from mcsynth.parallel import Executor
from mcsynth.program.windows import Window, named_bits
from mcsynth.proof import Proved, check
from mcsynth.rewrite import rounds
from mcsynth.rewrite.cached_draft import CachedDraft
from mcsynth.rewrite.draft import Draft, Step
from mcsynth.rewrite.improve import improve
from mcsynth.search import Settings

FAR = "mov [ebx+1000], eax; mov [ebx+1004], eax; mov [ebx+1200], eax; mov [ebx+1100], eax"
INCREMENT = "mov {0}, [{1}]; add {0}, 1; mov [{1}], {0}"


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setattr(rounds, "SEARCHES", rounds.SEARCHES[:3])


@pytest.fixture
def searches(monkeypatch):
    """The parts that are searched."""
    searched, search = [], CachedDraft._search

    def recording(self, part, *rest):
        searched.append(part)
        return search(self, part, *rest)

    monkeypatch.setattr(CachedDraft, "_search", recording)
    return searched


def window(text, dead="flags", isa="ia32", keeps=""):
    target = find_isa(isa)
    live = {at: at.mask for at in target.locations if at not in target.named(dead)}
    code = target.codec.encode(target.codec.parse(text, "test").program)
    frame = (target.stack_pointer.name,)
    return Window(isa, code, named_bits(target, live), frame, tuple(keeps.upper().split()))


def saving(given, cache=None, cost="size", in_place=False):
    """In bytes. Each change must hold by itself, against the window as it was."""
    options = {"in_place": in_place, "cache": cache or RuleCache(), "executor": Executor()}
    [(_, changes)] = improve([given, given], Settings(cost=cost), **options)
    parts = [given.part(change.start, change.end) for change in changes]
    for part, change in zip(parts, changes, strict=True):
        assert check(part.region().spec(), change.code, Budget(5)) == Proved()
        assert part.admits(part.program, change.program(given.target))
    return sum(len(p.code.data) - len(c.code.data) for p, c in zip(parts, changes, strict=True))


@pytest.mark.parametrize(
    ("given", "least"),
    [
        (window(FAR, "ecx flags"), 6),
        (
            window(f"{FAR}; {FAR}", "flags"),
            12,
        ),  # no register is free, so the base moves and returns
        (window("mov [table], eax; mov [table+4], ebx; add [table+8], esi", "ecx flags"), 3),
        (window("mov dword ptr [ebx], 999; mov dword ptr [esi], 999", "ecx"), 3),
        (window("mov eax, [rip+x]; add eax, [rip+x+4]; add eax, [rip+x+8]", "rcx", "x64"), 3),
        (window("mov edx, 7; mov esi, 1", "flags", "x64"), 2),
        (window("mov ebx, eax", "eax"), 1),
        (window("mov esi, -5; xor eax, eax; xor edx, edx"), 0),
        (window("mov ecx, 300; mov edx, 5; inc ebx; lea eax, [ecx+1]", "ecx edx flags"), 8),
    ],
)
def test_bytes_are_saved(given, least, caplog):
    assert saving(given) >= least and not caplog.text


@pytest.mark.parametrize(
    "given",
    [
        window("mov ecx, [ebx]", "ecx flags"),  # it may be a device
        window("mov ecx, [ebx]; mov [ebx], eax; xchg eax, ecx", "ecx"),  # not made atomic
        window(f"{FAR}; {FAR}", "flags", keeps="ebx"),
        window("sub esp, 64; mov [esp], eax; mov eax, [esp]; mov esp, ebp").part(0, 1),
    ],
)
def test_what_others_can_see_stays(given):
    assert saving(given) == 0


def test_a_change_covers_only_what_it_needs():
    given = window(f"mov eax, [esi]; {FAR}; push 5", "ecx flags")
    options = {"in_place": False, "cache": RuleCache(), "executor": Executor()}
    [(_, [change])] = improve([given], Settings(cost="size"), **options)
    assert (change.start, change.end) == (1, 5)


def test_in_place_a_change_must_gain_after_padding():
    assert saving(window("add eax, 1"), in_place=True) == 0
    assert saving(window("mov ecx, eax; mov eax, ecx", "ecx"), cost="length", in_place=True) == 4
    assert saving(window("add eax, 1; add eax, 2"), cost="length", in_place=True) == 0


def test_a_rule_serves_other_registers_and_displacements(tmp_path, searches):
    path = tmp_path / "rules.sqlite"
    assert saving(window(INCREMENT.format("ecx", "ebx+12"), "ecx flags"), RuleCache(path)) == 6
    searches.clear()
    assert saving(window(INCREMENT.format("edx", "esi+44"), "edx flags"), RuleCache(path)) == 6
    assert not searches


@pytest.mark.parametrize(
    "damage",
    [
        "replace(found, '1', '3')",
        "substr(found, 1, 14) || '7' || substr(found, 16)",
        "'[[0,1,[]]]'",
        "'[[-1,2,[]]]'",
        "'[[1e99]]'",
        "'{'",
        "NULL",
    ],
)
def test_a_damaged_cache_gives_no_wrong_result(tmp_path, damage, caplog):
    path, given = tmp_path / "rules.sqlite", window(INCREMENT.format("ecx", "ebx+12"), "ecx flags")
    saving(given, RuleCache(path))
    with sqlite3.connect(path) as database:
        assert database.execute(
            f"UPDATE rules SET found = {damage} WHERE found LIKE '%:%'"
        ).rowcount
    assert saving(given, RuleCache(path)) == 6 and not caplog.text


def test_a_cache_that_is_no_database_is_done_without(tmp_path, caplog):
    (tmp_path / "rules.sqlite").write_bytes(b"rubbish" * 1000)
    assert saving(window("add eax, 1"), RuleCache(tmp_path / "rules.sqlite")) == 2
    assert "without the cache" in caplog.text


WRITER = """
import itertools, pathlib, sys
from mcsynth.machine import find_isa
from mcsynth.opt.rules.cache import RuleCache
cache, isa = RuleCache(pathlib.Path(sys.argv[1])), find_isa("ia32")
for number in itertools.count():
    cache.put(isa, [sys.argv[2], number], 1, number)
    if number == 200:
        print(flush=True)
"""


def test_the_cache_survives_writers_that_are_killed(tmp_path):
    path = tmp_path / "rules.sqlite"
    commands = ([sys.executable, "-c", WRITER, path, name] for name in "ab")
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.kill()
        writer.communicate()
    found = [RuleCache(path).get(find_isa("ia32"), [name, 200], int) for name in "ab"]
    assert found == [(1, 200)] * 2


def test_opt_does_not_repeat_a_search():
    code = "mov eax, [ebx]; add eax, [esi]; imul eax, edi; mov ecx, eax; mov [edx], ecx"
    options = {"scratch": "ecx flags", "cost": "size", "timeout": 0.5}
    first, second = (mcsynth.optimize(code, **options) for _ in range(2))
    assert "cache" in second.searched and second.best.code == first.best.code
    assert "cache" not in mcsynth.optimize(code, **options, no_cache=True).searched
    assert "cache" not in mcsynth.optimize(code, **options | {"scratch": "flags"}).searched


def test_no_product_becomes_a_division_whose_time_shows_a_secret():
    old = window("movzx eax, al; imul eax, eax, 205; shr eax, 11", dead="flags ecx")
    new = window("movzx eax, al; mov cl, 10; div cl; movzx eax, al")
    assert check(old.region().spec(), new.code, Budget(5)) == Proved()
    assert len(new.code.data) < len(old.code.data)
    draft = Draft(old, Cost(old.target, "size"), False, rounds.idioms_for(old.target, ()))
    assert not draft.take(Step(0, 3, new.program), Budget(5))
