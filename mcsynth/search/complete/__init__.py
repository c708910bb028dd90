"""Proved lower bounds on cost: the only source of `optimal` and `none`."""

from .floor import Complete

__all__ = ["Complete"]
