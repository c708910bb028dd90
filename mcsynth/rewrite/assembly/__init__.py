"""Rewriting whole assembly files, which the system's assembler reads for us."""

from .apply import Rewritten, rewrite_assembly
from .passages import read_assembly

__all__ = ["Rewritten", "read_assembly", "rewrite_assembly"]
