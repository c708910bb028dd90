"""Exhaustive search for short code that works on registers alone."""

from .condition import Condition, cheapest_condition
from .strategy import PRUNERS, Exhaustive

__all__ = ["PRUNERS", "Condition", "Exhaustive", "cheapest_condition"]
