"""The process that solvers run in, so that they can be killed.

It is started as a script and imports nothing of mcsynth. Each query gets a fresh solver context,
which makes its answer depend on that query alone.
"""

import contextlib
import os
import resource
import sys
from multiprocessing.connection import Connection

# "sat", "unsat" or why neither is known; the model's values; the steps taken.
Reply = tuple[str, dict[str, int], int]

_MOST_BYTES = 1400 << 20
_Z3_MOST_STEPS = (1 << 32) - 1
_Z3_BIT_TACTICS = ("simplify", "propagate-values", "solve-eqs", "simplify", "bit-blast", "sat")


def _z3(script: str, steps: int, integers: bool) -> Reply:
    import z3

    context = z3.Context()
    if integers:
        solver = z3.SimpleSolver(ctx=context)
    else:
        solver = z3.Then(*_Z3_BIT_TACTICS, ctx=context).solver()
    solver.set(rlimit=min(steps, _Z3_MOST_STEPS), ctrl_c=False)
    solver.from_string(script)
    answer = str(solver.check())
    model = solver.model() if answer == "sat" else {}
    values = {name.name(): model[name].as_long() for name in model if name.name()[0] == "v"}
    taken = solver.statistics().get_key_value("rlimit count")
    return "it ran out of work" if answer == "unknown" else answer, values, taken


def _bitwuzla(script: str, steps: int) -> Reply:
    import bitwuzla

    taken = 0

    def out_of_steps() -> bool:
        nonlocal taken
        taken += 1
        return taken > steps

    options = bitwuzla.Options()
    options.set(bitwuzla.Option.PRODUCE_MODELS, True)
    parser = bitwuzla.Parser(bitwuzla.TermManager(), options)
    parser.parse("(set-logic QF_BV)" + script, True, False)
    solver = parser.bitwuzla()
    solver.configure_terminator(out_of_steps)
    answer = str(solver.check_sat())
    unknowns = parser.get_declared_funs() if answer == "sat" else []
    values = {name.symbol(): int(solver.get_value(name).value(2), 2) for name in unknowns}
    return "it ran out of work" if answer == "unknown" else answer, values, taken


def _answer(engine: str, script: str, steps: int) -> Reply:
    try:
        if engine == "bitwuzla":
            return _bitwuzla(script, steps)
        return _z3(script, steps, integers=engine == "integers")
    except Exception as error:
        return f"it failed: {error}", {}, steps


def _serve(connection: Connection) -> None:
    with contextlib.suppress(ValueError, OSError):  # a lower limit is in force already
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    with contextlib.suppress(EOFError, OSError):
        while True:
            connection.send(_answer(*connection.recv()))
    os._exit(0)


if __name__ == "__main__":
    sys.path = sys.argv[1:]
    _serve(Connection(0))
