"""Asking the solver process, within a budget."""

import atexit
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path

from ..budget import Budget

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


class _Server:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        script = Path(__file__).with_name("solver_server.py")
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-IS", script, str(theirs.fileno()), str(os.getpid()), *sys.path],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for this process to act on
            )

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


# By process and thread: a forked worker must not talk to its parent's server.
_servers: dict[tuple[int, int], _Server] = {}


def ask(engine: Engine, script: str, budget: Budget) -> dict[str, int] | Unsatisfiable | Unknown:
    """The values of those unknowns of an SMT-LIB script whose names start with "v"."""
    if budget.exhausted:
        return Unknown("no time was left for the solver")
    steps = int(min(budget.work_left, _LONGEST_SOLVE) * engine.steps_a_second) + 1
    owner = os.getpid(), threading.get_ident()
    server = _servers.pop(owner, None) or _Server()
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
            server.stop()
    work = min(taken, steps) / engine.steps_a_second
    budget.spend(work + _SECONDS_A_CALL + len(script) * _SECONDS_A_CHARACTER)
    if answer == "sat":
        return dict(values)
    return Unsatisfiable() if answer == "unsat" else Unknown(f"the solver gave up: {answer}")


@atexit.register
def _stop_servers() -> None:
    for (process, _), server in _servers.items():
        if process == os.getpid():
            server.stop()
