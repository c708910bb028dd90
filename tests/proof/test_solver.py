"""The solver's limits, and the life of its process."""

import multiprocessing
import os
import subprocess
import sys
import time

import pytest

from mcsynth.budget import Budget
from mcsynth.proof.exhaustive import decide_by_trying_all
from mcsynth.term import Valuation, eq, evaluate, load, memory, store, ult, var, zext
from mcsynth.term.solver import BITWUZLA, Unknown, Unsatisfiable, satisfy, solve_bits

x, y = var("x", 64), var("y", 64)
EASY = eq(x + (x & y), 0x1234)
# Primes with long runs of ones would be found too soon.
HARD = eq(zext(x, 128) * zext(y, 128), 0xDBC8FBBCBDE5C099 * 0xF1E0C07E9E115E4B)


def test_the_same_formula_gets_the_same_model_at_the_same_price():
    first, second = Budget(), Budget()
    state = satisfy(EASY, first)
    satisfy(HARD, Budget(0.01))
    assert satisfy(EASY, second) == state
    assert first.spent == second.spent > 0


@pytest.mark.parametrize("byte_order", ["little", "big"])
def test_a_model_holds_the_bytes_that_are_read(byte_order):
    stored = store(memory("Mem", byte_order), x, y)
    formula = eq(load(stored, y, 32), 0x12345678) & eq(x, y + 2)
    state = satisfy(formula, Budget())
    assert evaluate(formula, Valuation(state.values, state.memory, seed=1))


def test_overlapping_reads_agree():
    initial = memory("Mem", "little")
    formula = eq(load(initial, x, 16), 0x100) & eq(load(initial, y, 8), 2) & ult(y - x, 2)
    assert satisfy(formula, Budget()) == Unsatisfiable()


@pytest.mark.parametrize(("limit", "cause"), [({"work": 0.02}, "work"), ({"seconds": 0.2}, "time")])
def test_a_limit_stops_the_solver_and_the_next_call_works(limit, cause):
    outcome = satisfy(HARD, Budget(**limit))
    assert isinstance(outcome, Unknown)
    assert cause in outcome.reason
    assert isinstance(satisfy(EASY, Budget()), Valuation)


_INTERRUPTED_WHILE_SOLVING = """
import os, signal, threading
from mcsynth.budget import Budget
from mcsynth.term import eq, var, zext
from mcsynth.term.solver import satisfy
signal.signal(signal.SIGINT, signal.default_int_handler)  # a daemon ignores it
x, y = zext(var("x", 64), 128), zext(var("y", 64), 128)
hard = eq(x * y, 0xDBC8FBBCBDE5C099 * 0xF1E0C07E9E115E4B)
satisfy(hard, Budget(0.01))
try:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    satisfy(hard, Budget(seconds=30))
except KeyboardInterrupt:
    print(type(satisfy(eq(x + y, 5), Budget())).__name__)
"""


def test_ctrl_c_interrupts_the_solver_and_the_next_call_works():
    command = [sys.executable, "-c", _INTERRUPTED_WHILE_SOLVING]
    assert subprocess.check_output(command, text=True) == "Valuation\n"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_has_a_solver_of_its_own():
    state = satisfy(EASY, Budget())
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(satisfy, (EASY, Budget())) == state
    assert satisfy(EASY, Budget()) == state


_KILLED_WHILE_SOLVING = """
import os, threading
from mcsynth.budget import Budget
from mcsynth.term import eq, solver_client, var, zext
from mcsynth.term.solver import satisfy
x, y = zext(var("x", 64), 128), zext(var("y", 64), 128)
satisfy(eq(x, y), Budget())
print(*(server.process.pid for server in solver_client._servers.values()), flush=True)
threading.Timer(0.2, os.kill, (os.getpid(), 9)).start()
satisfy(eq(x * y, 0xDBC8FBBCBDE5C099 * 0xF1E0C07E9E115E4B), Budget())
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/cmdline"), reason="needs /proc")
def test_the_solver_ends_when_its_parent_is_killed():
    server = int(
        subprocess.run([sys.executable, "-c", _KILLED_WHILE_SOLVING], stdout=subprocess.PIPE).stdout
    )
    for _ in range(200):
        try:
            with open(f"/proc/{server}/cmdline") as command:
                if not command.read():
                    return
        except OSError:
            return
        time.sleep(0.05)
    pytest.fail("the solver is still running")


def test_bitwuzla_answers_and_keeps_to_its_limit():
    pytest.importorskip("bitwuzla")
    assert evaluate(EASY, Valuation(solve_bits(EASY, Budget(), BITWUZLA)))
    assert solve_bits(ult(x | y, x), Budget(), BITWUZLA) == Unsatisfiable()
    assert isinstance(solve_bits(HARD, Budget(0.01), BITWUZLA), Unknown)


def test_the_kernel_tries_every_input_up_to_the_last():
    scrambled = (x & 0xFFFFF0) * 0x9E3779B97F4A7C15
    last = evaluate(scrambled, Valuation({x: 0xFFFFF0}))
    assert decide_by_trying_all(eq(scrambled, last), Budget()) == {x: 0xFFFFF0}
    assert decide_by_trying_all(eq(scrambled, last + 1), Budget()) == Unsatisfiable()
