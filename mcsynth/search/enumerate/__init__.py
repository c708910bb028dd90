"""Enumerative search for short code that works on registers alone."""

from .enumerator import PRUNERS, Enumerator, kernel_for

__all__ = ["PRUNERS", "Enumerator", "kernel_for"]
