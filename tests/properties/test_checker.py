"""The checker's verdicts on mutants, and lifted specs, against real runs."""

from collections import Counter

import pytest
from properties import programs
from properties.oracles import differences, emulated, endings, meets_text, runnable

from mcsynth.budget import Budget
from mcsynth.errors import InputError
from mcsynth.machine import find_isa, targets
from mcsynth.machine.jumps import format_program
from mcsynth.proof import Proved, Refuted, check
from mcsynth.search.complete.demands import observe
from mcsynth.spec import read_spec, write_spec


def shown(isa, *codes):
    return [format_program(isa, isa.codec.decode(code).program, "intel") for code in codes]


def mutants(random, isa, code, count):
    program, found = isa.codec.decode(code).program, {}
    for _ in range(count):
        try:
            found[isa.codec.encode(programs.mutant(random, isa, program))] = None
        except (InputError, IndexError):  # no such encoding, or a jump past the end
            continue
    return [each for each in found if each != code]


@pytest.mark.parametrize("name", targets())
def test_a_mutant_is_proved_only_if_it_runs_alike_and_refuted_only_if_not(name, draws):
    isa, counts = find_isa(name), Counter()
    for random in draws(14):
        jumps = random.random() < 0.25
        code, spec, scratch = programs.specified(random, isa, random.randint(2, 6), jumps)
        seen = runnable(spec, programs.states(random, isa, 24))
        wanted = None
        for mutant in mutants(random, isa, code, 12):
            verdict = check(spec, mutant, Budget(0.1))
            counts[type(verdict).__name__] += 1
            if isinstance(verdict, Proved):
                wanted = wanted or endings(isa, code, seen)
                for run in zip(seen, wanted, endings(isa, mutant, seen), strict=True):
                    assert not differences(isa, *run), (shown(isa, code, mutant), scratch)
                    counts["runs"] += 1
            elif isinstance(verdict, Refuted) and _is_plain_to_see(verdict):
                [start] = observe(spec, [verdict.state])
                pair = [emulated(isa, each, verdict.state) for each in (code, mutant)]
                if all(pair):
                    assert differences(isa, start, *pair), (shown(isa, code, mutant), verdict)
    print(dict(counts))
    assert counts["runs"] and counts["Refuted"] > 10 * counts["Undecided"]


def _is_plain_to_see(refuted):
    return "wanted" in refuted.reason and "undefined" not in refuted.reason


@pytest.mark.parametrize("name", targets())
def test_a_lifted_spec_says_what_its_code_does_and_allows_no_more(name, draws):
    isa, runs = find_isa(name), 0
    for random in draws(12):
        code, spec, _ = programs.specified(random, isa, random.randint(2, 6), random.random() < 0.5)
        text = write_spec(spec)
        again = read_spec(text).spec
        assert check(again, code, Budget(5)) == Proved(), (shown(isa, code), text)
        states = programs.states(random, isa, 12)
        for old, new in zip(observe(spec, states), observe(again, states), strict=True):
            assert set(old.readable) == set(new.readable), text
            assert set(old.writable) == set(new.writable), text
            assert not old.conflicts(new, -1) and old.care == new.care, text
        seen = runnable(spec, states)[:2]
        for run in zip(seen, endings(isa, code, seen), strict=True):
            assert meets_text(isa, text, *run), (shown(isa, code), text)
            runs += 1
    assert runs
