"""The validator for whole functions, on top of the prover for straight-line code."""

from .validator import validate
