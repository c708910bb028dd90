"""What the commands answer for random input, against real runs."""

import pytest
from formulas import BINARY, DIVISIONS, Formulas
from processor import CODE_BYTES, has_feature
from properties import programs
from properties.oracles import assembled, endings, has_assembler, meets_text, runnable, strays
from properties.subjects import subject
from properties.test_checker import judge_mutants

import mcsynth
from mcsynth.budget import Budget
from mcsynth.errors import InputError
from mcsynth.machine import Cost, find_isa, targets
from mcsynth.machine.cost import COSTS
from mcsynth.search.bounds import LowerBound
from mcsynth.search.examples import examples
from mcsynth.search.task import Task
from mcsynth.spec import read_spec

pytestmark = pytest.mark.parametrize("name", targets())


def search_options(random, isa, effort):
    effort(thorough=random.random() < 0.05)
    features = [*filter(has_feature, random.choice(((), isa.features)))]
    return {"cost": random.choice(COSTS), "features": features, "no_cache": True}


def as_delivered(random, answer):
    """Its bytes, and those that GNU as makes of its text."""
    if not has_assembler(answer.isa):
        return [answer.code]
    return [
        answer.code,
        assembled(answer.isa, answer.source_lines(random.choice(("intel", "att")))),
    ]


def judge_answer(random, tally, given, answer, features):
    own = {each.form.feature for each in given.program}
    assert {each.form.feature for each in answer.program} <= {None, *features, *own}, answer.asm
    runs = given.runs(random, 16)
    if runs and answer.bytes + 5 <= CODE_BYTES:
        differing = list(given.differing(runs, as_delivered(random, answer)))
        assert not any(differing), (given, answer.asm, differing)
        assert not any(strays(given.isa, answer.code, seen) for seen, _ in runs[:2]), answer.asm
        tally["compared"] += 1
        tally["of them new code"] += answer.code != given.code
        if answer.program and answer.code != given.code:
            judge_mutants(random, tally, given, answer.program, runs, 4)


@pytest.mark.cases(4, "compared")
def test_optimized_code_runs_as_the_original(name, random, tally, effort):
    isa = find_isa(name)
    given = subject(random, isa, random.randint(2, 5), random.random() < 0.06)
    search = search_options(random, isa, effort)
    if random.random() < 0.1:
        search |= {"max_bytes": len(given.code.data) + random.choice((0, 4, 8)), "pad": True}
    result = mcsynth.optimize(given.as_input(random), **given.options.given, **search)
    assert result.ok and result.saving >= 0, (given, search)
    judge_answer(random, tally, given, result.best, search["features"])


@pytest.mark.cases(3, "compared")
def test_code_from_a_lifted_spec_runs_as_the_original(name, random, tally, effort):
    isa, jumps = find_isa(name), random.random() < 0.06
    given = subject(random, isa, random.randint(1 + jumps, 3), jumps)
    search = search_options(random, isa, effort) | {"branches": jumps}
    if any(each.form.feature for each in given.program):
        search["features"] = [*filter(has_feature, isa.features)]
    result = mcsynth.synthesize(
        mcsynth.lift(given.as_input(random), **given.options.given), **search
    )
    assert result.status != "none", (given, search)
    tally["undecided"] += not result.ok
    if result.ok:
        known = Cost(isa, search["cost"])(given.program)
        assert not result.optimal or result.cost <= known, (given, search, result.asm)
        judge_answer(random, tally, given, result.best, search["features"])


def drawn_spec(random, isa):
    data, pointers = ([each.name for each in group] for group in programs.roles(isa))
    spare = [each.name for each in isa.registers[6:12] if each is not isa.stack_pointer]
    formulas = Formulas(random, data[:2], isa.word, pointers[:2], BINARY * 6 + DIVISIONS)
    depth, kind = random.choice((1, 1, 1, 2)), random.randrange(5)
    lines = formulas.spec(
        depth,
        registers=data[: random.choice((1, 1, 1, 2))] if kind > 1 else (),
        flags=[flag.name for flag in random.sample(isa.status_flags, random.random() < 0.065)],
        stores=random.choice((0, 0, 0, 0, 1, 1, 2)),
        scratch=" ".join([*data[2:], *spare, "flags"]),
    ).splitlines()
    if kind == 0:
        lines.append(formulas.relation(data[0], depth))
    elif kind == 1:
        part = random.choice(isa.parts_of(isa.registers[0]) or isa.parts)
        lines.append(f"(assert (= {part.name}' {formulas.term(depth, part.width)}))")
    if random.random() < 0.2:
        lines.append(f"(define-fun pre () Bool {Formulas(random, data[:2], isa.word).truth(1)})")
    return "\n".join(lines)


@pytest.mark.cases(3, "compared")
def test_synthesized_code_meets_the_text_of_its_spec(name, random, tally, effort):
    isa = find_isa(name)
    text, search = drawn_spec(random, isa), search_options(random, isa, effort)
    try:
        result = mcsynth.synthesize(text, isa=name, **search)
    except InputError as error:
        assert "pre" in error.cause, text  # none satisfies it
        return
    tally[result.status] += 1
    if result.ok and result.bytes + 5 <= CODE_BYTES:
        seen = runnable(read_spec(text, isa=name).spec, programs.states(random, isa, 8))[:4]
        own, *printed = endings(isa, as_delivered(random, result.best), seen)
        runs = [*zip(seen, own, strict=True)]
        runs += [run for ends in printed for run in zip(seen, ends, strict=True) if run not in runs]
        verdicts = [meets_text(isa, text, *run) for run in runs]
        assert False not in verdicts, (text, search, result.asm)
        tally["compared"] += any(verdicts)


@pytest.mark.cases(2)
def test_no_floor_lies_above_a_known_program(name, random, tally):
    isa = find_isa(name)
    given = subject(random, isa, random.choice((1, 1, 2, 2, 3, 6)))
    cost = Cost(isa, random.choice(COSTS))
    prover = LowerBound(Task(given.spec, isa.forms, cost, examples(given.spec, Budget(1))))
    for _ in prover.steps(Budget(0.2)):
        pass
    assert prover.cost <= cost(given.program), (given, cost.name)
