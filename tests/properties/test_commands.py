"""What the commands answer for random input, against real runs."""

import pytest
from formulas import BINARY, DIVISIONS, Formulas
from properties import programs
from properties.oracles import differences, endings, meets_text, runnable

import mcsynth
from mcsynth.budget import Budget
from mcsynth.machine import Cost, find_isa, targets
from mcsynth.machine.cost import COSTS
from mcsynth.search.complete import Complete
from mcsynth.search.examples import examples
from mcsynth.search.task import Task
from mcsynth.spec import read_spec

pytestmark = pytest.mark.parametrize("name", targets())


def test_optimized_and_resynthesized_code_runs_as_the_original(name, draws):
    isa = find_isa(name)
    for random in draws(2):
        length, jumps = random.randint(2, 4), random.random() < 0.2
        code, spec, scratch = programs.specified(random, isa, length, jumps)
        context = {"isa": name, "scratch": scratch}
        search = {"timeout": 0.15, "no_cache": True, "features": isa.features}
        cost = random.choice(COSTS)
        optimized = mcsynth.optimize(code.data, cost=cost, **context, **search)
        assert optimized.ok and optimized.saving >= 0, optimized.original.asm
        lifted = mcsynth.lift(code.data, **context)
        synthesized = mcsynth.synthesize(lifted, branches=jumps, **search)
        assert synthesized.status != "none", optimized.original.asm
        assert not synthesized.optimal or synthesized.cost <= optimized.original.instructions
        seen = runnable(spec, programs.states(random, isa, 30))
        wanted = endings(isa, code, seen)
        for answer in optimized.answers + synthesized.answers:
            both = optimized.original.asm, answer.asm, scratch
            verdict = mcsynth.verify(code.data, answer.data, timeout=1, **context)
            assert verdict.status != "refuted", both
            if programs.runs_here(answer.program):
                for run in zip(seen, wanted, endings(isa, answer.code, seen), strict=True):
                    assert not differences(isa, *run), both


def test_synthesized_code_meets_the_text_of_its_spec(name, draws):
    isa, runs = find_isa(name), 0
    data, pointers = ([each.name for each in group] for group in programs.roles(isa))
    spare = [each.name for each in isa.registers[6:12] if each.name not in (*data, *pointers)]
    for random in draws(2):
        operators = BINARY * 3 + DIVISIONS
        text = Formulas(random, data[:2], isa.word, pointers[:2], operators).spec(
            depth=random.randint(1, 2),
            registers=data[: random.randint(1, 2)],
            flags=[flag.name for flag in isa.status_flags[: random.random() < 0.2]],
            stores=random.choice((0, 0, 1, 2)),
            scratch=" ".join([*data[2:], *spare, "flags"]),
        )
        result = mcsynth.synthesize(text, isa=name, max_cost=1000, timeout=10)
        assert result.status != "none", text
        seen = runnable(read_spec(text, isa=name).spec, programs.states(random, isa, 4))
        for answer in result.answers:
            for run in zip(seen, endings(isa, answer.code, seen), strict=True):
                assert meets_text(isa, text, *run), (text, answer.asm)
                runs += 1
    assert runs


def test_no_floor_lies_above_a_known_program(name, draws):
    isa = find_isa(name)
    for random in draws(3):
        length = random.choice((1, 1, 2, 2, 3, 6))
        code, spec, scratch = programs.specified(random, isa, length)
        program, cost = isa.codec.decode(code).program, Cost(isa, random.choice(COSTS))
        complete = Complete(Task(spec, isa.forms, cost, examples(spec, Budget(1))))
        for _ in complete.steps(Budget(0.5)):
            pass
        assert complete.floor <= cost(program), (program, scratch, cost.name)
