import re
from pathlib import Path

import pytest

import mcsynth

PUSH = Path(__file__).parents[2] / "specs/basics/push.smt2"
DECREMENT = '(set-info :scratch "ecx edx flags") (assert (= |EAX\'| (bvsub EAX #x00000001)))'


def anonymous(lines):
    text, names = "; ".join(lines), {}
    return re.sub(
        r"\be[a-d]x\b|\be[sd]i\b", lambda m: names.setdefault(m[0], f"r{len(names)}"), text
    )


@pytest.mark.parametrize(
    ("spec", "count"), [(PUSH, 14), (DECREMENT, 10)], ids=["push", "decrement"]
)
def test_programs_are_correct_different_and_tight(spec, count):
    result = mcsynth.synthesize(spec, count=count, no_cache=True)
    listings = [answer.asm for answer in result.answers]
    assert len({anonymous(lines) for lines in listings}) == count
    assert [len(lines) for lines in listings] == sorted(map(len, listings))
    assert len(listings[0]) == 1
    for lines in listings:
        assert mcsynth.verify(spec, "\n".join(lines))
        for at in range(len(lines)):
            shorter = "\n".join(["nop", *lines[:at], *lines[at + 1 :]])
            assert mcsynth.verify(spec, shorter).status == "refuted"


def test_the_same_programs_each_time():
    first, second = (mcsynth.synthesize(DECREMENT, count=4, no_cache=True) for _ in range(2))
    assert [each.hex for each in first.answers] == [each.hex for each in second.answers]


def test_limits_hold_for_all_and_a_shortfall_is_reported():
    result = mcsynth.synthesize(PUSH, count=3, max_bytes=1, timeout=0.6, no_cache=True)
    assert [answer.asm for answer in result.answers] == [["push eax"]]
    assert "only 1 of 3" in result.message
