"""Sketches with unknown constants, chosen and solved by how a part of the spec behaves.

A fitted formula is only a guess. The guided search turns it into code, and the checker decides.

A region is a part of the spec that depends on one value. It is sampled on a few thousand inputs
that satisfy `pre`. Each family (`fields`, `tables`, `progressions`, `lanes`) looks for its kind of
behaviour in the samples, and solves for its constants by algebra. A counterexample becomes a sample
for a new fit. If the best program is still long, `bidirectional` looks for any short formula, but
solves for no constant.

A table must fit four registers, and no family has a test with three free constants. The range of a
computed input comes from samples, so a formula that holds only in a narrow range may be missed.
"""

from .fitting import fit_sketches

__all__ = ["fit_sketches"]
