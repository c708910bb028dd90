"""Finding a function's contract: what its callers rely on, and what its callees read.

Each fact comes from the user's options, from debugging information or from the file's code. A
name is no evidence. Where there is none, all that could be a result or an argument is kept.
"""

from .callgraph import CallGraph, Member
from .prototypes import Prototype, read_prototypes
from .requirements import Declared, find_contract
