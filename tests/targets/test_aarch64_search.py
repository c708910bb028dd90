"""The guided search on AArch64: pairs, shifted operands, conditional comparisons and constants."""

from contextlib import suppress

import pytest

from mcsynth.budget import Budget
from mcsynth.machine import find_isa
from mcsynth.search.conditions import with_plain_conditions
from mcsynth.search.examples import deciding_examples, examples
from mcsynth.search.guided import QUICK, guided
from mcsynth.search.settings import Settings
from mcsynth.search.task import GoodEnough, Task
from mcsynth.spec import lift
from mcsynth.term import eq, slt, ult, zext

ISA = find_isa("aarch64")
W0, W1, W2 = (each.initial for each in ISA.named("w0 w1 w2"))
HALVES = "mov x0, 0x1234; movk x0, 0x5678, lsl 16"


def spec_of(code, live="x0"):
    return lift(ISA, ISA.codec.parse(code, "test").program).with_live_out(ISA.named(live))


@pytest.mark.parametrize(
    ("code", "live", "length"),
    [
        ("cmp w0, w1; cset w8, lo; cmp w2, w3; cset w9, gt; orr w0, w8, w9", "w0", 3),
        ("lsr w8, w1, 6; and x8, x8, 0x3fc; ldr w0, [x0, x8]", "w0", 2),
        ("ubfiz x8, x1, 3, 8; add x8, x8, 64; str x2, [x0, x8]", "x0", 2),
        ("sxth w8, w0; sxth w9, w1; cmp w8, w9; cset w0, lt", "w0", 3),
        ("ldr x8, [x0]; ldr x9, [x0, 8]; str x9, [x0]; str x8, [x0, 8]", "x0", 2),
        ("lsr w8, w1, 8; strb w1, [x0, 1]; strb w8, [x0]", "x0", 2),
        ("mov w8, 0x400; movk w8, 0x20, lsl 16; and w0, w0, w8", "w0", 2),
        (f"{HALVES}; movk x0, 0x1234, lsl 32; movk x0, 0x5678, lsl 48", "x0", 3),
        (f"{HALVES}; mov x1, 0x1244; movk x1, 0x5678, lsl 16", "x0 x1", 3),
    ],
)
def test_the_guided_search_alone_finds(code, live, length):
    spec, budget = spec_of(code, live), Budget(2)
    task = Task.of(spec, Settings(max_cost=length))
    task.tests += examples(spec, budget)
    plain = with_plain_conditions(spec, task.tests) or spec
    task.tests += deciding_examples(plain, budget)
    with suppress(GoodEnough):
        list(guided(task, budget, plain, passes=QUICK))
    assert task.bound <= length


@pytest.mark.parametrize(
    ("code", "condition"),
    [
        ("cmp w0, 9; cset w0, le", ~slt(W0 * 0 + 9, W0)),
        ("cmp w0, w1; cset w0, hi", ult(W1, W0)),
        ("cmp w0, w1; cset w8, lt; cmp w8, 0; cset w0, eq", ~slt(W0, W1)),
        ("cmp w0, 1; cset w8, eq; cmp w1, w2; csel w0, w8, wzr, lo", eq(W0, 1) & ult(W1, W2)),
    ],
)
def test_flags_are_restated_as_comparisons(code, condition):
    spec = spec_of(code)
    plain = with_plain_conditions(spec, examples(spec, Budget()))
    assert plain.goals[ISA.by_name["X0"]].value is zext(condition, 64)


def test_a_result_that_nothing_reads_is_not_written():
    code = "subs w8, w0, w1; cset w2, lo; ands w9, w0, 6; csel w0, w9, w2, eq"
    task = Task.of(spec_of(code), Settings())
    task.offer(ISA.codec.parse(code, "test").program, Budget())
    task.drop_unread_results()
    assert [*map(ISA.codec.format, task.best.program[::2])] == ["cmp w0, w1", "ands w9, w0, #0x6"]
