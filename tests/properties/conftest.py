"""A test marked `cases(N)` runs N times, each time with another seed in its `random`.

MCSYNTH_ROUNDS=100 runs a hundred times the cases, MCSYNTH_SEED=7 draws others, and MCSYNTH_CASE=31
runs only the one with that number. Searches get counted work, so a case repeats exactly. A test
stops after ten failures, or after MCSYNTH_FAILURES.
"""

import gc
import math
import os
import traceback
from collections import Counter
from functools import partial
from random import Random

import pytest

import mcsynth.search
from mcsynth.search import driver
from mcsynth.search.enumerate import Enumerator


def pytest_configure(config):
    config.addinivalue_line("markers", "cases(count, *needed): each of `needed` must be tallied")
    gc.set_threshold(100_000)  # as the commands do


@pytest.fixture
def random():
    return Random()


@pytest.fixture
def tally():
    """What the cases came to. It is printed at the end."""
    return Counter()


@pytest.fixture
def effort(monkeypatch):
    """Keeps searches short. Only a thorough one enumerates, which is slow to start."""
    settings, applies = mcsynth.search.Settings, Enumerator.applies
    monkeypatch.setattr(driver, "advice", lambda *_: "")
    monkeypatch.setattr(driver, "_PART_WORK", 0.05)
    monkeypatch.setattr(driver, "_PART_WORK_AFTER_ANSWER", 0.005)

    def limit(thorough):
        after, without = (0.2, 0.4) if thorough else (0.015, 0.25)
        work = {"work_after_answer": after, "work_without_answer": without}
        monkeypatch.setattr(mcsynth.search, "Settings", partial(settings, **work))
        monkeypatch.setattr(Enumerator, "applies", staticmethod(lambda t: thorough and applies(t)))

    return limit


def pytest_pyfunc_call(pyfuncitem):
    item, marker = pyfuncitem, pyfuncitem.get_closest_marker("cases")
    if not marker:
        return None
    (count, *needed), seed = marker.args, os.getenv("MCSYNTH_SEED", "0")
    names = item.function.__code__.co_varnames[: item.function.__code__.co_argcount]
    arguments = {name: item.funcargs[name] for name in names}
    tally, failures, only = arguments["tally"], [], os.getenv("MCSYNTH_CASE")
    count = math.ceil(count * float(os.getenv("MCSYNTH_ROUNDS", "1")))
    most_failures, start = int(os.getenv("MCSYNTH_FAILURES", "10")), _cpu_seconds()
    for number in [int(only)] if only else range(count):
        arguments["random"].seed(f"{item.name} {seed} {number}")
        tally["cases"] += 1
        try:
            item.function(**arguments)
        except Exception:
            again = f"MCSYNTH_SEED={seed} MCSYNTH_CASE={number} pytest '{item.nodeid}'"
            failures.append(f"{again}\n{traceback.format_exc(-4)}")
            if len(failures) == most_failures:
                break
    tally["CPU seconds"] = round(_cpu_seconds() - start)
    item.user_properties.append(("tally", dict(tally)))
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    assert only or all(tally[each] for each in needed), "the cases showed nothing"
    return True


def pytest_terminal_summary(terminalreporter):
    if "MCSYNTH_ROUNDS" not in os.environ:
        return
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        if tally := dict(report.user_properties).get("tally"):
            counts = ", ".join(f"{count} {name}" for name, count in tally.items())
            terminalreporter.write_line(f"{report.head_line}\n    {counts}")


def _cpu_seconds():
    """Without the solver's, whose process lives on."""
    return sum(os.times()[:4])
