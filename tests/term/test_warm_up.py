"""Each script starts a process with an empty cache, and a kernel that is quick to compile."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mcsynth.api.warm_up import warm_up

SPECS = Path(__file__).parents[2] / "specs"
KERNEL = """
import numpy as np
from mcsynth.term.jit import compiled
from mcsynth.term.warm_up import Kernel

@compiled
def scaled(values):
    return values[0] * 3

def exercise():
    return scaled(np.ones(1, np.uint32)), scaled(np.ones(1, np.uint64))

KERNEL = Kernel((__name__,), exercise)
"""
PREAMBLE = """
import logging, os, sys
import mcsynth.search.enumerate
from mcsynth.budget import Budget
assert "numba" not in sys.modules
from toy import *
logging.basicConfig(level="INFO")
def compiled_here():
    return len(scaled.stats.cache_misses)
"""
USE = "assert KERNEL.is_ready(Budget()); print(*exercise(), compiled_here())"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "toy.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def start(script):
        command, pipe = [sys.executable, "-Bc", PREAMBLE + script], subprocess.PIPE
        return subprocess.Popen(
            command, cwd=tmp_path, env=environment, stdout=pipe, stderr=pipe, text=True
        )

    return start


def finish(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output.strip(), errors


def test_of_several_first_runs_one_compiles_and_later_runs_are_silent(start):
    runs = [finish(process) for process in [start(USE), start(USE)]]
    assert sorted(output for output, _ in runs) == ["3 3 0", "3 3 2"]
    assert max(errors.count("Compiling") for _, errors in runs) == 1
    assert finish(start(USE)) == ("3 3 0", "")


def test_changed_source_replaces_the_cached_code(start, tmp_path):
    finish(start(USE))
    count = len(list(tmp_path.rglob("*.nbc")))
    (tmp_path / "toy.py").write_text(KERNEL.replace("* 3", "* 5"))
    assert finish(start(USE))[0] == "5 5 2"
    assert len(list(tmp_path.rglob("*.nbc"))) == count


def test_damaged_code_is_compiled_again(start, tmp_path):
    finish(start(USE))
    damaged = next(tmp_path.rglob("*-scaled-*"))
    data = bytearray(damaged.read_bytes())
    data[len(data) // 2] ^= 1
    damaged.write_bytes(data)
    assert finish(start(f"assert not KERNEL.is_cached(); {USE}"))[0] == "3 3 1"


def test_with_nowhere_to_keep_them_kernels_work_and_say_so(start, tmp_path):
    (tmp_path / "cache").touch()
    output, errors = finish(start(f"assert not KERNEL.is_ready(Budget(seconds=1)); {USE}"))
    assert output == "3 3 2"
    assert "NUMBA_CACHE_DIR" in errors and "background" not in errors


def test_under_a_time_out_another_process_compiles(start):
    script = """
budget = Budget(seconds=100)
print(KERNEL.is_ready(budget))
assert not any(budget.exhausted for _ in KERNEL.wait(budget))
print(*exercise(), compiled_here())"""
    output, errors = finish(start(script))
    assert output == "False\n3 3 0"
    assert errors.count("mcsynth warm-up") == 1


@pytest.mark.parametrize("end", ["sys.exit()", "os._exit(0)"])
def test_the_compiling_process_ends_with_its_parent(start, tmp_path, end):
    (tmp_path / "toy.py").write_text(
        KERNEL.replace("def exercise():", "def exercise():\n    __import__('signal').pause()")
    )
    finish(start(f"assert not KERNEL.is_ready(Budget(seconds=1)); {end}"))
    with next(tmp_path.rglob("compiling.lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # the child holds it for as long as it lives


def search_and_list_compilations(environment, timeout):
    script = f"""
import pathlib, mcsynth
from numba.core import event
from mcsynth.term.warm_up import has_done_without
with event.install_recorder("numba:compile") as compilations:
    spec = pathlib.Path({str(SPECS / "hackers-delight" / "p14.smt2")!r})
    result = mcsynth.synthesize(spec, timeout={timeout})
print(result.status, len(compilations.buffer), has_done_without())"""
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | environment, text=True).split()


def test_a_first_search_with_a_time_out_answers_without_compiling(tmp_path):
    environment = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert search_and_list_compilations(environment, 3) == ["ok", "0", "True"]


def test_warming_up_leaves_nothing_to_compile():
    warm_up("ia32")
    assert search_and_list_compilations({}, 100) == ["ok", "0", "False"]
