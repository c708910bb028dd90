"""Guided search: take only steps that make a value which the spec wants."""

from .search import QUICK, THOROUGH, Pass, guided

__all__ = ["QUICK", "THOROUGH", "Pass", "guided"]
