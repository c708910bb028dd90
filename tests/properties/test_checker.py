"""The checker's verdicts on mutants, and lifted specs, against real runs."""

import pytest
from properties import programs
from properties.oracles import differences, emulated, meets_text, strays
from properties.subjects import bounded_states, subject, text_of

import mcsynth
from mcsynth.budget import Budget
from mcsynth.errors import InputError
from mcsynth.machine import find_isa, targets
from mcsynth.proof import Proved, Refuted, Undecided, check
from mcsynth.search.bounds.requirements import observe
from mcsynth.spec import read_spec

pytestmark = pytest.mark.parametrize("name", targets())


def mutants(random, isa, program, count):
    found = {}
    for _ in range(count):
        try:
            mutant = programs.mutant(random, isa, program)
            found[isa.codec.encode(mutant)] = mutant
        except (InputError, IndexError):  # no such encoding, or a jump past the end
            continue
    return {code: mutant for code, mutant in found.items() if mutant != program}


def judge_mutants(random, tally, given, program, runs, count):
    """`program` is right for the subject. No mutant of it that runs otherwise may be proved."""
    isa, drawn = given.isa, mutants(random, given.isa, program, count)
    verdicts = {code: check(given.spec, code, Budget(0.1)) for code in drawn}
    ending = [code for code in drawn if not isinstance(verdicts[code], Undecided)]  # no loops
    tally["mutants undecided"] += len(drawn) - len(ending)
    for code, differs in zip(ending, given.differing(runs, ending), strict=True):
        verdict, shown = verdicts[code], text_of(isa, drawn[code], "intel")
        if isinstance(verdict, Proved):
            assert not differs, (given, shown, differs)
            assert not any(strays(isa, code, seen) for seen, _ in runs[:2]), (given, shown)
            tally["mutants proved and run"] += 1
            continue
        tally["mutants refuted and seen to differ" if differs else "mutants only refuted"] += 1
        if not differs and _is_plain_to_see(verdict):
            [start] = observe(given.spec, [verdict.state])
            pair = [emulated(isa, each, verdict.state) for each in (given.code, code)]
            assert not all(pair) or differences(isa, start, *pair), (given, shown, verdict)


def _is_plain_to_see(refuted: Refuted):
    return "wanted" in refuted.reason and "undefined" not in refuted.reason


@pytest.mark.cases(12, "mutants proved and run", "mutants refuted and seen to differ")
def test_a_mutant_is_proved_only_if_it_runs_alike(name, random, tally):
    given = subject(
        random, find_isa(name), random.choice((2, 2, 2, 3, 3, 4, 6)), random.random() < 0.15
    )
    if runs := given.runs(random, 8):
        judge_mutants(random, tally, given, given.program, runs, 30)


@pytest.mark.cases(30, "compared")
def test_a_lifted_spec_says_what_its_code_does_and_allows_no_more(name, random, tally):
    isa = find_isa(name)
    given = subject(random, isa, random.randint(1, 6), False)
    if random.random() < 0.3:
        given = subject(random, isa, random.randint(2, 6), True)
    text = mcsynth.lift(given.as_input(random), **given.options.given).spec
    again = read_spec(text).spec
    assert not isinstance(check(again, given.code, Budget(0.1)), Refuted), (given, text)
    states = bounded_states(random, isa, given.options, 6)
    for old, new in zip(observe(given.spec, states), observe(again, states), strict=True):
        assert set(old.readable) == set(new.readable), (given, text)
        assert set(old.writable) == set(new.writable), (given, text)
        assert not old.conflicts(new, -1) and old.care == new.care, (given, text)
    verdicts = [meets_text(isa, text, *run) for run in given.runs(random, 3)[:2]]
    assert False not in verdicts, (given, text)
    tally["compared"] += any(verdicts)
