import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import pytest

import mcsynth
from mcsynth.budget import Budget
from mcsynth.cli.remarks import remarks
from mcsynth.deadline import cut_off
from mcsynth.machine import emulate, find_isa
from mcsynth.search.bounds import shapes
from mcsynth.term import Valuation


def count_as_our_code(budget, most):
    source = "with cut_off(budget):\n while reached < most:\n  reached += 1"
    names = {"__name__": "mcsynth.example", "cut_off": cut_off, "reached": 0}
    exec(source, names := names | {"budget": budget, "most": most})
    return names["reached"]


def test_endless_work_is_left_and_the_signal_is_given_back():
    assert count_as_our_code(Budget(seconds=0), float("inf")) > 0
    assert signal.getsignal(signal.SIGVTALRM) is signal.SIG_DFL
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)


def test_code_of_others_is_not_cut_short():
    def foreign():
        return sum(1 for _ in range(3_000_000))

    with cut_off(Budget(seconds=-1)):
        total = foreign()
    assert total == 3_000_000


def test_in_another_thread_the_work_goes_on():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(count_as_our_code, Budget(seconds=-1), 10**5).result() == 10**5


class Cut(BaseException):
    pass


def left_at_each_line(module, make, work):
    """What `make` gives, after `work` on it was left at the first line, the second, and so on."""
    for passed in count():
        subject, lines = make(), count()

        def trace(frame, event, _, passed=passed, lines=lines):
            if event == "line" and next(lines) == passed:
                raise Cut
            return trace if frame.f_globals is vars(module) else None

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            work(subject)
            return
        except Cut:
            pass
        finally:
            sys.settrace(before)
        yield subject


def test_shapes_are_right_after_a_cut():
    isa = find_isa("ia32")
    form = isa.codec.parse("add eax, ebx", "").program[0].form

    def dataflow(machine):
        return [(shape.read, shape.written) for shape in machine.shapes(form)]

    cut = left_at_each_line(shapes, partial(shapes.ShapeCatalog, isa), dataflow)
    assert {tuple(dataflow(each)) for each in cut} == {tuple(dataflow(shapes.ShapeCatalog(isa)))}


def test_the_emulator_runs_the_right_code_after_a_cut():
    isa = find_isa("ia32")

    def result(number):
        code = isa.codec.encode(isa.codec.parse(f"mov eax, {number}", "").program)
        return emulate.emulate(isa, code, Valuation()).values[isa.by_name["EAX"]]

    for number in (1, 2):
        cut = left_at_each_line(emulate, partial(result, 1), lambda _: result(2))
        assert {result(number) for _ in cut} == {number}


def test_an_inner_block_is_left_at_its_own_time():
    names = {"__name__": "mcsynth.example", "cut_off": cut_off, "Budget": Budget, "left": []}
    source = """
with cut_off(Budget(seconds=1000)):
    with cut_off(Budget(seconds=-1)):
        while True: pass
    left.append("inner")
    with cut_off(Budget(seconds=-1)):
        with cut_off(Budget(seconds=1000)):
            while True: pass
        left.append("the wrong one")
    left.append("outer")
"""
    exec(source, names)
    assert names["left"] == ["inner", "outer"]
    assert signal.getsignal(signal.SIGVTALRM) is signal.SIG_DFL


def endless_step():
    names = {"__name__": "mcsynth.example"}
    exec("def step(*_, **__):\n while True: pass", names)
    return names["step"]


@pytest.mark.parametrize(
    ("step", "run", "status"),
    [
        ("api.context.read_spec", partial(mcsynth.synthesize, "(assert ZF')"), "undecided"),
        ("api.context.lift", partial(mcsynth.optimize, "inc eax"), "undecided"),
        ("api.context.lift", partial(mcsynth.verify, "inc eax", "inc eax"), "undecided"),
        ("api.verification.check", partial(mcsynth.verify, "inc eax", "inc eax"), "undecided"),
        ("opt.rules.remembered.Numbering", partial(mcsynth.optimize, "inc eax"), "ok"),
        ("search.task.check", partial(mcsynth.optimize, "inc eax", no_cache=True), "ok"),
    ],
)
def test_no_step_of_a_command_outlasts_the_time_out(monkeypatch, step, run, status):
    if status != "ok":
        monkeypatch.setattr("mcsynth.api.options._LEAST_CPU_SECONDS", 0)
    monkeypatch.setattr("mcsynth.api.searching.SECONDS_TO_FINISH", 0)
    monkeypatch.setattr(f"mcsynth.{step}", endless_step())
    result = run(timeout=0.01)
    [record] = result.records()
    assert record["status"] == status and remarks(result)
    assert status != "ok" or record["asm"] == ["inc eax"]
