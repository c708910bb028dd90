"""Every vector form's meaning against the real processor."""

import signal
from dataclasses import dataclass, replace
from functools import cache, partial
from random import Random

import processor
import pytest
from instances import INSTANCES, edgy, instance, state_for
from mcsynth.isa.x86.vectors import ieee

from mcsynth.machine import Address, Cpu, Instruction, find_isa
from mcsynth.term import Samples, Term, Valuation, const, evaluate, lanes, leaves, substitute, var
from mcsynth.term.functions import FUNCTIONS, UnknownFunction
from mcsynth.term.operators import CONCAT

BITS = 8 * processor.VECTOR_BYTES
DEFAULT_MODE, ODD_MODE = 0x1F80, 0xDFC0  # the latter rounds up, and takes denormals for zero


@cache
def floats(width):
    """Zeros, denormals, infinities, NaNs of both kinds, ties, and the ends of the integers."""
    fraction, infinity = ieee.FRACTION_BITS[width], ieee.infinity(width)
    one, half = infinity >> 1 & infinity, 1 << fraction - 1
    sizes = [0, 1, half, 2 * half, infinity - 1, infinity, infinity + 5, infinity + half + 9]
    sizes += [one + half * n // 2 for n in (-4, 0, 2, 5, 4 * 31, 4 * 63)] + [one + 1, one - 1]
    return [sign << width - 1 | size % (1 << width - 1) for sign in (0, 1) for size in sizes]


def lane(random, width, floating):
    if not floating or width not in ieee.FRACTION_BITS:
        return edgy(random, width)
    return random.choice(floats(width)) ^ random.choice([0, 0, random.getrandbits(width * 3 // 4)])


def vectors(random, form):
    """Yield values whose lanes are often equal, and on the edges."""
    width = random.choice([min(form.lane, 64)] * 3 + [8, 16, 32, 64])
    pool = [lane(random, width, form.floating) for _ in range(random.choice([2, 8, 30]))]
    while True:
        yield sum(random.choice(pool) << low for low in range(0, BITS, width))


@dataclass
class Case:
    instruction: Instruction
    cpu: Cpu
    states: list[Valuation]

    @property
    def results(self):
        return [*self.cpu.written.values(), *self.cpu.stored_values]


def case(isa, form, random, alike=False):
    """Forms get the same sources if they are `alike`, so that unknown functions meet again."""
    operands = [
        replace(each, base=random.choice(isa.registers), index=None, scale=1)
        if isinstance(each, Address)
        else const(0xF6, 8)
        if alike and isinstance(each, Term)
        else each
        for each in instance(random, form).operands
    ]
    instruction, states = Instruction(form, tuple(operands)), []
    # The first access ends where the memory does, and the last two may be misaligned.
    for number, gap in enumerate([0, 32, 64, 96, 128, 16, random.randrange(1, 16)]):
        state = state_for(random, isa)
        values = vectors(Random(number + form.lane) if alike else random, form)
        for each in (x for x in reversed(operands or isa.vectors) if not isinstance(x, Term)):
            if isinstance(each, Address):
                start = processor.ARENA.stop - each.width // 8 - gap
                state.values[each.base.initial] = (start - each.displacement.value) % 2**isa.word
                data = next(values).to_bytes(BITS // 8, "little")[: each.width // 8]
                state.memory.update(enumerate(data, start))
            elif each.is_vector:
                state.values[each.whole.initial] = next(values)
        states.append(state)
    return Case(instruction, Cpu(isa).run([instruction]), states)


def endings(isa, cases, mode):
    def code(instruction):
        data = isa.codec.encode((instruction,)).data
        return data if mode == DEFAULT_MODE else set_mode(0) + data + set_mode(4)

    def set_mode(offset):
        return bytes.fromhex("0fae1425") + (processor.ARENA.start + offset).to_bytes(4, "little")

    modes = dict(
        enumerate((DEFAULT_MODE << 32 | mode).to_bytes(8, "little"), processor.ARENA.start)
    )
    runs = []
    for each in cases:
        for state in each.states:
            state.memory.update(modes)
        runs += zip([code(each.instruction)] * len(each.states), each.states, strict=True)
    found = iter(processor.run(isa, runs))
    return [[next(found) for _ in each.states] for each in cases]


def observed(case, state, ending):
    """Return what a run left in each place that the meaning writes."""
    registers = [
        ending.vectors.get(at, state.values[at.initial]) if at.is_vector else ending.values[at]
        for at in case.cpu.written
    ]
    stores = [(evaluate(x.address, state), x.size) for x in case.cpu.accesses if x.writes]
    return registers + [
        int.from_bytes([ending.changed.get(at, state.byte(at)) for at in range(a, a + n)], "little")
        for a, n in stores
    ]


def applications(term, low=0):
    """Yield the unknown functions that are fields of a term, each with its lowest bit."""
    if term.op is CONCAT:
        yield from applications(term.args[1], low)
        yield from applications(term.args[0], low + term.args[1].width)
    elif isinstance(term.op, UnknownFunction):
        yield term, low


def learn(monkeypatch, cases, ends, is_unknown):
    """Give some functions the first values that the processor shows for them."""
    tables = {function: {} for function in FUNCTIONS.values() if is_unknown(function)}
    for each, its_ends in zip(cases, ends, strict=True):
        fields = [[x for x in applications(term) if x[0].op in tables] for term in each.results]
        samples = Samples(each.states)
        for row, (state, ending) in enumerate(zip(each.states, its_ends, strict=True)):
            values = observed(each, state, ending) if any(fields) and not ending.signal else ()
            for term, low, value in (
                (*x, v) for v, xs in zip(values, fields, strict=False) for x in xs
            ):
                arguments = tuple(int(samples[arg][row]) for arg in term.args)
                tables[term.op].setdefault(arguments, value >> low & term.ones)
    for function, table in tables.items():
        monkeypatch.setitem(vars(function), "exact", lambda *x, table=table: table.get(x, 0))


def check(isa, cases, ends):
    for each, its_ends in zip(cases, ends, strict=True):
        cpu, samples, text = each.cpu, Samples(each.states), isa.codec.format(each.instruction)
        columns = [samples[term].tolist() for term in each.results]
        for row, (state, ending) in enumerate(zip(each.states, its_ends, strict=True)):
            assert ending.signal == (0 if samples[cpu.aligned][row] else signal.SIGSEGV), text
            if ending.signal:
                continue
            wanted = [hex(column[row]) for column in columns]
            assert [*map(hex, observed(each, state, ending))] == wanted, (text, state.values)
            changed = [x for x, value in ending.values.items() if value != state.values[x.initial]]
            assert {*changed, *ending.vectors} <= cpu.written.keys(), text
            stores = [(int(samples[x.address][row]), x.size) for x in cpu.accesses if x.writes]
            assert all(any(0 <= at - a < n for a, n in stores) for at in ending.changed), text
        assert not its_ends[0].signal


def present_forms(isa):
    if not processor.has_feature("avx"):
        pytest.skip("needs a processor with AVX")
    return [form for form in isa.vector_forms() if processor.has_feature(form.feature)]


@pytest.mark.parametrize("name", ["ia32", "x64"])
def test_the_processor_agrees(name, monkeypatch):
    isa, random = find_isa(name), Random(name)
    cases = [case(isa, form, random) for form in present_forms(isa) * (INSTANCES // 2)]
    ends = endings(isa, cases, DEFAULT_MODE)
    learn(monkeypatch, cases, ends, lambda function: not function.exact)
    check(isa, cases, ends)


def test_all_forms_share_their_unknown_functions_in_another_mode(monkeypatch):
    def is_less(width, *operands):
        return ieee.is_less(width, *(x * bool(x & ieee.infinity(width)) for x in operands))

    isa, random = find_isa("x64"), Random(1)
    cases = [case(isa, form, random, alike=True) for form in present_forms(isa) if form.floating]
    ends = endings(isa, cases, ODD_MODE)
    learn(monkeypatch, cases, ends, lambda function: True)
    for width in 32, 64:
        monkeypatch.setitem(vars(FUNCTIONS[f"fless{width}"]), "exact", partial(is_less, width))
    check(isa, cases, ends)


def test_an_unknown_immediate_means_what_each_constant_does():
    isa, random, hole = find_isa("x64"), Random(2), var("hole", 8)
    widest = {form.mnemonic: form for form in isa.vector_forms() if "i8" in repr(form)}
    for form in widest.values():
        known = case(isa, form, random)
        *operands, number = known.instruction.operands
        opened = replace(known, cpu=Cpu(isa).run([Instruction(form, (*operands, hole))]))
        assert hole in leaves(opened.results)
        samples, filled = Samples(known.states[:3]), substitute(opened.results, {hole: number})
        assert [[*samples[x]] for x in filled] == [[*samples[x]] for x in known.results], form


@pytest.mark.parametrize(
    ("text", "upper"),
    [
        ("paddw xmm1, xmm2", "kept"),
        ("movq xmm1, rax", "kept"),
        ("vpaddw xmm1, xmm2, xmm3", "cleared"),
        ("vpaddw ymm1, ymm2, ymm3", "cleared"),
        ("vzeroupper", "cleared"),
        ("vzeroall", "cleared"),
    ],
)
def test_the_bits_that_only_avx512_shows(text, upper):
    isa = find_isa("x64")
    cpu, whole = Cpu(isa).run(isa.codec.parse(text, "").program), isa.vectors[1]
    kept = lanes(whole.initial, 256)[1]
    assert lanes(cpu.peek(whole), 256)[1] is (kept if upper == "kept" else const(0, 256))
    assert cpu.written.keys() <= {*isa.vectors}


def test_a_lane_depends_on_its_own_lanes_alone():
    isa = find_isa("x64")
    text = "vpcmpgtw ymm2, ymm0, ymm1; vpandn ymm3, ymm2, ymm0; vpaddw ymm0, ymm3, ymm1"
    cpu = Cpu(isa).run(isa.codec.parse(text, "").program)
    a, b, result = (
        lanes(x, 16) for x in (*(at.initial for at in isa.vectors[:2]), cpu.peek(isa.vectors[0]))
    )
    own = substitute([result[5]], {a[5]: var("a", 16), b[5]: var("b", 16)})
    assert {leaf.name for leaf in leaves(own)} == {"a", "b"}
