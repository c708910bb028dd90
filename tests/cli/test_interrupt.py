"""Ctrl-C and other signals, sent to real processes."""

import os
import signal
import subprocess
import sys

import pytest

# Each job acts as a search does: it runs until Ctrl-C, and keeps what it has.
WORK = """
import os, time

def work(keeps):
    try:
        os.write(1, b"started\\n")
        time.sleep(60)
    except KeyboardInterrupt:
        if keeps:
            return "kept"
        raise

def hold_the_gil(_):
    os.write(1, b"started\\n")
    sum(range(10**15))
"""
# As users write scripts, with no test for `__main__`.
JOBS = """
from work import *
from mcsynth.parallel import open_executor
with open_executor({}) as executor:
    print(*executor.map({}, {}, was_interrupted=bool), sep=", ")
"""
SIGNAL_AT_IMPORT = """
import signal, sys
class Finder:
    def find_spec(self, name, *_):
        if name == {!r}:
            signal.raise_signal({})
sys.meta_path.insert(0, Finder())
from mcsynth.cli import main
sys.argv[1:] = "synth", "-"
main()
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "work.py").write_text(WORK)

    def start(script, jobs=0):
        (tmp_path / "script.py").write_text(script)
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, tmp_path / "script.py"]
        process = subprocess.Popen(command, **pipes, text=True, preexec_fn=listen, process_group=0)
        assert [process.stdout.readline() for _ in range(jobs)] == ["started\n"] * jobs
        return process

    return start


def listen():
    """A test run in the background inherits that Ctrl-C is ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(
    ("jobs", "keeps", "results"),
    [(1, [1, 1], "kept"), (3, [1, 0, 1, 1], "kept, Lost(message='interrupted'), kept")],
)
def test_ctrl_c_keeps_the_running_jobs_and_starts_no_other(start, jobs, keeps, results):
    process = start(JOBS.format(jobs, "work", keeps), jobs)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=30) == (results + "\n", "")


def test_ctrl_c_while_a_worker_starts_is_silent(start):
    items = "(each or os.killpg(0, 2) for each in (1, 0))"
    assert start(JOBS.format(2, "work", items)).communicate(timeout=30)[1] == ""


def test_no_worker_outlives_a_killed_command(start):
    process = start(JOBS.format(2, "hold_the_gil", [0, 0]), 2)
    process.kill()
    assert process.communicate(timeout=30) == ("", "")  # a live worker would hold the pipes open


@pytest.mark.parametrize(
    ("module", "number", "remark"),
    [("typer", signal.SIGINT, "interrupted\n"), ("mcsynth.api", signal.SIGTERM, "terminated\n")],
)
def test_a_signal_during_an_import_gets_one_line(start, module, number, remark):
    with start(SIGNAL_AT_IMPORT.format(module, int(number))) as process:
        assert (process.wait(30), process.stderr.read()) == (-number, remark)


def test_ctrl_c_is_neither_lost_in_a_finalizer_nor_splits_a_step(start):
    script = """
import signal, time
from mcsynth.interrupts import listen, uninterrupted
listen()
class Freed:
    def __del__(self):
        signal.raise_signal(2)
def finalize():
    Freed()
    time.sleep(20)
def step():
    with uninterrupted():
        signal.raise_signal(2)
        print("whole")
for each in finalize, step:
    try:
        each()
    except KeyboardInterrupt:
        print("raised")
"""
    assert start(script).communicate(timeout=30) == ("raised\nwhole\nraised\n", "")
