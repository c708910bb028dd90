"""Rewriting whole assembly files, which the system's assembler reads for us."""

from .apply import rewrite_assembly
from .passages import read_assembly

__all__ = ["read_assembly", "rewrite_assembly"]
