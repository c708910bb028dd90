"""Passes over the function IR. None is trusted: the validator judges what is printed."""

from .pipeline import function_price, optimize_function
from .simple import simple_form

__all__ = ["function_price", "optimize_function", "simple_form"]
