"""Proved lower bounds on cost: the only source of `optimal` and `none`."""

from .lower_bound import LowerBound, kernel_for

__all__ = ["LowerBound", "kernel_for"]
