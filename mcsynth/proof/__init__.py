"""The checker: a spec and final bytes in, Proved, Refuted or Undecided out."""

from .checker import check
from .function import validate
from .prover import prove
from .verdict import Proved, Refuted, Undecided, Verdict
