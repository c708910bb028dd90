"""Specs: SMT-LIB in and out, the frame rule, and lifting code."""

from .lifter import lift
from .reader import SpecFile, parse_term, read_spec
from .spec import Goal, Spec
from .writer import write_spec
