"""Exhaustive search for short code that works on registers alone."""

from .strategy import PRUNERS, Exhaustive, kernel_for

__all__ = ["PRUNERS", "Exhaustive", "kernel_for"]
