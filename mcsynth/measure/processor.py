"""Running the harness in child processes, and reading cycles from its time stamps."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..machine import Isa
from ..machine.trial import CALIBRATION_CYCLES, SAMPLES, Trial

CodeAt = Callable[[int], bytes]  # the bytes of some code, linked for an address

_ROUNDS = 15
_QUANTILE = 0.2  # of the rounds. The least would pick a round whose calibration was disturbed.
_CYCLES_PER_SAMPLE = 30_000
_FIRST_RUNS = 16
_MOST_SECONDS = 20  # the harness stops itself far sooner


class Cycles(NamedTuple):
    """What one run takes, and by how much two halves of the measurement differ."""

    value: float
    noise: float


def time_once(isa: Isa, trial: Trial, code: CodeAt) -> float | None:
    """Return a rough number of cycles for one run, or None if the code crashes or hangs."""
    with ExitStack() as files:
        return _run(_executable(files, isa, trial, code), trial)


def time_in_turns(isa: Isa, trial: Trial, codes: Sequence[CodeAt]) -> list[Cycles | None]:
    """Time pieces of code in many short turns, so that a change of load hits them all alike.

    None stands for code that crashed or hung. If the first does, no other is run.
    """
    rough = time_once(isa, replace(trial, laps=-(-_FIRST_RUNS // trial.copies)), codes[0])
    if rough is None:
        return [None] * len(codes)
    trial = replace(trial, laps=max(1, round(_CYCLES_PER_SAMPLE / max(rough, 1) / trial.copies)))
    with ExitStack() as files:
        running = {at: _executable(files, isa, trial, code) for at, code in enumerate(codes)}
        rounds: dict[int, list[float]] = {at: [] for at in running}
        for _ in range(_ROUNDS):
            for at, file in [*running.items()]:
                if (cycles := _run(file, trial)) is None:
                    del running[at]
                else:
                    rounds[at].append(cycles)
    return [_summary(rounds[at]) if at in running else None for at in rounds]


def _summary(rounds: list[float]) -> Cycles:
    whole, even, odd = (np.quantile(x, _QUANTILE) for x in (rounds, rounds[::2], rounds[1::2]))
    return Cycles(float(whole), float(abs(even - odd)))


def _executable(files: ExitStack, isa: Isa, trial: Trial, code: CodeAt) -> int:
    """It is a file in memory, since a temporary folder may forbid execution."""
    assert isa.harness
    file = files.enter_context(open(os.memfd_create("harness"), "wb"))  # noqa: SIM115
    file.write(isa.harness(trial, code))
    file.flush()
    return file.fileno()


def _run(file: int, trial: Trial) -> float | None:
    try:
        output = subprocess.check_output(
            [f"/proc/self/fd/{file}"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[file],
            env={},
            timeout=_MOST_SECONDS,
        )
    except (subprocess.SubprocessError, OSError):  # the latter, on another kind of processor
        return None
    calibration, ticks = np.diff(np.frombuffer(output, "<u4").reshape(SAMPLES, 3)).min(axis=0)
    return int(ticks) / int(calibration) * CALIBRATION_CYCLES / (trial.laps * trial.copies)
