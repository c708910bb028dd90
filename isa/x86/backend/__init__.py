"""Compiling graphs of word operations for x86-64, by annealing their order and their choices."""

from .annealer import X64Backend

__all__ = ["X64Backend"]
