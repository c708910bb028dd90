"""Asking the solver process, within a budget."""

import atexit
import os
import threading
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL

from ..budget import Budget
from ..children import Python

_SERVER = ("-IS", str(Path(__file__).with_name("solver_server.py")))
_SECONDS_A_CALL = 0.003
_SECONDS_A_CHARACTER = 2e-7
_LONGEST_SOLVE = 1e6


@dataclass(frozen=True)
class Unsatisfiable:
    pass


@dataclass(frozen=True)
class Unknown:
    reason: str


@dataclass(frozen=True)
class Engine:
    """A solver, and how many of its own steps count as one second of work."""

    name: str
    steps_a_second: float


Z3 = Engine("z3", 5e6)
Z3_INTEGERS = Engine("integers", 1e6)
BITWUZLA = Engine("bitwuzla", 2e5)


# By process and thread: a forked worker must not talk to its parent's server.
_servers: dict[tuple[int, int], Python] = {}


def ask(engine: Engine, script: str, budget: Budget) -> dict[str, int] | Unsatisfiable | Unknown:
    """The values of those unknowns of an SMT-LIB script whose names start with "v"."""
    if budget.exhausted:
        return Unknown("no time was left for the solver")
    steps = int(min(budget.work_left, _LONGEST_SOLVE) * engine.steps_a_second) + 1
    owner = os.getpid(), threading.get_ident()
    server = _servers.pop(owner, None) or Python(_SERVER, stdout=DEVNULL, stderr=DEVNULL)
    try:
        server.connection.send((engine.name, script, steps))
        if server.connection.poll(max(0, min(budget.seconds_left, _LONGEST_SOLVE))):
            answer, values, taken = server.connection.recv()
            _servers[owner] = server
        else:
            answer, taken = "it ran out of time", 0
    except (EOFError, OSError):
        answer, taken = "it crashed or ran out of memory", 0
    finally:
        if owner not in _servers:
            server.end()
    work = min(taken, steps) / engine.steps_a_second
    budget.spend(work + _SECONDS_A_CALL + len(script) * _SECONDS_A_CHARACTER)
    if answer == "sat":
        return dict(values)
    return Unsatisfiable() if answer == "unsat" else Unknown(f"the solver gave up: {answer}")


@atexit.register
def _stop_servers() -> None:
    for (process, _), server in _servers.items():
        if process == os.getpid():
            server.end()
