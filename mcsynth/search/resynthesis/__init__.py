"""Compiling long straight-line code anew from its dataflow.

1. `recovery` puts every value in a canonical form, in which a column of a multi-word sum is the
   same however the compiler grouped it.
2. `lowering` groups the sums anew in several ways: by rows that share a factor, with one or two
   chains of carries, or product by product. Bounds show which additions cannot carry.
3. The target's backend anneals the order of the operations and the choice of instructions, as the
   simulator rates them. Each round cools for twice as long, and drops half of the groupings.
"""

from .search import Resynthesizer, is_supported

__all__ = ["Resynthesizer", "is_supported"]
