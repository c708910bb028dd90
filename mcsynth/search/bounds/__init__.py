"""Proved lower bounds on cost: the only source of `optimal` and `none`.

The bound on length rises when counting shows it, or when every sketch of that length is refuted.
A sketch is a program with holes for its constants. These steps thin the sketches out:

1. Dataflow drops those with an unused result, or that miss a place that must be read or written.
2. Symmetry keeps one order of the registers that neither the spec nor any form tells apart.
3. A havoc stands for all first instructions that write the same places. If the second instruction
   fails after the havoc, it fails after all of them.
4. A compiled kernel branches on the known bits of the holes. It lets an access go to any allowed
   address, which covers all addressing modes at once.
5. CEGIS with Z3 takes the few that survive, and so also finds programs.

A sketch that stays undecided keeps the bound where it is. Symbols are zero in the kernel's tests,
so that a hole also covers a symbol plus a number. The kernel skips relations on the final memory
and tests that may access more than 256 bytes, so such specs seldom finish.
"""

from .lower_bound import LowerBound, kernel_for

__all__ = ["LowerBound", "kernel_for"]
