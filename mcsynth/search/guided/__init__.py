"""Guided search: take only steps that make a value which the spec wants.

A spec becomes a planning problem over values. A value is known by what it is on the tests, so the
way in which a formula is written matters little.

1. The wanted values are the spec's subterms, what lies one step from them, and hints.
2. The steps come from running each operation of the target on wanted values, and keeping those
   that give a wanted value.
3. The cells are the allowed accesses. The spec's chain of stores orders those that may alias.
4. A beam search places values in registers. It ranks a state by a relaxed plan, in which nothing
   is overwritten, and drops a state from which even that plan fails.

Early beams are narrow and follow the plan. Later ones are wider and take any useful step. This
search uses only Python and NumPy, because it usually ends before Numba would have loaded.
"""

from .search import QUICK, THOROUGH, Pass, guided

__all__ = ["QUICK", "THOROUGH", "Pass", "guided"]
