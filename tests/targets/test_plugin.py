"""A target from another package, found through its entry point and used through the public API."""

from pathlib import Path

import pytest

import mcsynth
from mcsynth.machine import find_isa, targets

PUSH = """
(assert (= SP' (bvsub SP #x0002)))
(assert (= Mem' (store16 Mem (bvsub SP #x0002) A)))
"""
ALONE = {"isa": "toy", "jobs": 1, "no_cache": True}


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "plugin")
    targets.cache_clear()
    yield
    targets.cache_clear()


def test_a_push_lowers_the_stack_pointer_before_it_stores():
    assert mcsynth.synthesize(PUSH, max_cost=2, **ALONE).best.asm[1] == "put sp+0, a"
    assert mcsynth.verify(PUSH, "put sp+65534, a; minusi sp, 2", isa="toy").status == "refuted"


def test_code_is_recognized_lifted_and_improved():
    code = "copy b, a; plus b, a; plus b, b; plus b, b"
    lifted = mcsynth.lift(code)
    assert lifted.isa == "toy"
    assert mcsynth.verify(lifted.spec, "copy b, a; upi b, 3")
    assert mcsynth.optimize(code, cost="length", max_cost=2, **ALONE).best.instructions == 2


def test_a_choice_needs_no_flags():
    least = "(assert (= A' (ite (bvult A B) A B)))"
    result = mcsynth.synthesize(least, scratch="c d e f", max_cost=40, **ALONE)
    assert mcsynth.verify(least, "; ".join(result.best.asm), scratch="c d e f", isa="toy")


def test_it_is_proved_that_the_toy_needs_two_instructions():
    result = mcsynth.synthesize("(assert (= A' (bvadd B C)))", **ALONE)
    assert (result.best.instructions, result.optimal) == (2, True)
    assert result.best.isa is find_isa("toy")
