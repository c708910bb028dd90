"""The function IR: basic blocks, one dataflow solver, and the analyses that stand on it."""

from .calls import Contract, Signature
from .function import END, Block, Function, JumpTable, Label, function_of, partition
from .graph import dataflow, dominators, loop_heads, predecessors, reachable, reverse_postorder
from .layout import lay_out, with_forward_jumps
from .liveness import Liveness, LiveSets, Transfer, live_at, live_sets
from .values import KnownValues, entry_value, known_values, saved_forms
