"""Enumerative search for short code that works on registers alone.

Each instruction's meaning is compiled to a tape, which one Numba interpreter runs on many lanes.
All steps but the last two are stored breadth first, with one state for each set of values on the
tests. Every pair of last steps is then tried after those states. A last immediate is solved from
the goal. A hit must pass more tests and then the checker.

States are merged by their values on tests, and constants come from a pool. So a search that runs
dry proves nothing; `bounds` does that.
"""

from .enumerator import PRUNERS, Enumerator, kernel_for

__all__ = ["PRUNERS", "Enumerator", "kernel_for"]
