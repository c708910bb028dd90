"""Passes over the function IR. None is trusted: the validator judges what is printed."""

from .kernels import room_for_spills
from .pipeline import function_price, optimize_function
from .simple import simple_form

__all__ = ["function_price", "optimize_function", "room_for_spills", "simple_form"]
