"""The canonical form of multi-word sums: its value is the term's, and it proves regrouped sums."""

from math import prod
from random import Random

import pytest
from word_programs import X64, mutant, random_arithmetic, schoolbook

from mcsynth.budget import Budget
from mcsynth.machine import Cpu
from mcsynth.proof import Proved, Refuted, check
from mcsynth.proof.floors import Floors, Integer, integer, weighted_sum
from mcsynth.proof.limbs import Limbs
from mcsynth.spec import lift
from mcsynth.term import Samples, Term, Valuation, subterms
from mcsynth.term import operators as ops
from mcsynth.term.operators import UNDEFINED

EDGES = 0, 1, 2, 0xFF, (1 << 32) - 1, 1 << 63, (1 << 64) - 2, (1 << 64) - 1
MEANINGS = {
    ops.MUL: lambda a, b: prod((a, b)),
    ops.AND: int.__and__,
    ops.OR: int.__or__,
    ops.XOR: int.__xor__,
    ops.ITE: lambda bit, a, b: (b, a)[bit],
}


def total(number, values):
    return sum(c * values[atom] for atom, c in number.terms.items())


def atom_values(floors, state):
    values = [1]
    for atom in floors.atoms[1:]:
        arguments = [total(each, values) for each in atom.arguments]
        if isinstance(atom.operation, Term):
            values.append(state.value(atom.operation))
        elif atom.depth:
            values.append(arguments[0] >> atom.operation)
        elif isinstance(atom.operation, tuple):
            op, width, _ = atom.operation
            values.append(op.compute((1 << width) - 1, width, *arguments) % (1 << width))
        else:
            values.append(MEANINGS[atom.operation](*arguments))
        assert atom.low <= values[-1] <= atom.high
    return values


@pytest.mark.parametrize("seed", range(40))
def test_every_form_has_the_value_of_its_term_and_lies_within_its_bounds(seed):
    random = Random(seed)
    cpu = Cpu(X64).run(random_arithmetic(random, 25, memory=False, odd=True))
    roots = [x for x in cpu.written.values() if all(t.op is not UNDEFINED for t in subterms([x]))]
    limbs = Limbs(64)
    assert limbs.settle(roots, Budget())
    forms = {term: limbs.value(term) for term in roots}
    for _ in range(30):
        inputs = {
            at.initial: random.choice((*EDGES, random.getrandbits(64))) for at in X64.registers
        }
        state = Valuation(inputs, seed=random.randrange(1000))
        values, samples = atom_values(limbs.floors, state), Samples([state])
        for term, form in forms.items():
            assert form.low <= total(form, values) == int(samples[term][0]) <= form.high


def test_carries_telescope():
    floors = Floors()
    a, b, c = (floors.unknown(name, high=255) for name in "abc")

    def carries(x, y, z):
        first = weighted_sum((1, x), (1, y))
        second = weighted_sum((1, floors.remainder(first, 8)), (1, z))
        return weighted_sum((1, floors.floor(first, 8)), (1, floors.floor(second, 8))).terms

    assert carries(a, b, c) == carries(c, a, b) != carries(a, b, b)


@pytest.mark.parametrize("words", [2, 4, 8])
def test_a_product_by_rows_equals_the_product_by_columns(words):
    spec = lift(X64, schoolbook(words, by_rows=True)).with_live_out([])
    code = X64.codec.encode(schoolbook(words, by_rows=False))
    assert isinstance(check(spec, code, Budget(10)), Proved)


def test_no_mutant_of_a_regrouped_product_is_proved():
    random, right = Random(1), schoolbook(3, by_rows=False)
    spec = lift(X64, schoolbook(3, by_rows=True)).with_live_out([])
    states = [Valuation(seed=seed) for seed in range(4)]
    for state in states[1:]:  # words near their limit, which make every carry
        for at in X64.named("rsi rcx"):
            start = state.value(at.initial)
            state.memory |= {start + n: 255 for n in range(state.seed - 1, 24)}
    refuted = 0
    for _ in range(40):
        program = mutant(random, right)
        verdict = check(spec, X64.codec.encode(program), Budget(0.2))
        refuted += isinstance(verdict, Refuted)
        if isinstance(verdict, Proved):
            samples = Samples(states)
            assert (samples[Cpu(X64).run(program).memory] == samples[spec.memory]).all()
    assert refuted > 20


def test_a_sum_whose_terms_have_all_cancelled_is_zero():
    assert Floors().tightened(Integer({}, -1, 1)) == integer(0)
