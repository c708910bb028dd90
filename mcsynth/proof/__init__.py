"""The checker: a spec and final bytes in, Proved, Refuted or Undecided out."""

from .checker import check
from .prover import prove
from .states import probing_states
from .verdict import Proved, Refuted, Undecided, Verdict
