"""Sketches with unknown constants, chosen and solved by how a part of the spec behaves.

A fitted formula is only a guess. The guided search turns it into code, and the checker decides.
"""

from .fitting import fit_sketches

__all__ = ["fit_sketches"]
