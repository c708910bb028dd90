"""The Python API, which mirrors the commands. The package `mcsynth` offers the same names."""

from ..errors import InputError
from .context import ContextOptions
from .operations import SearchOptions, lift, optimize, synthesize, verify
from .results import Lifted, Listing, Optimized, Result, Synthesized, Verified
from .sources import Source
from .variables import variables

__all__ = [
    "ContextOptions",
    "InputError",
    "Lifted",
    "Listing",
    "Optimized",
    "Result",
    "SearchOptions",
    "Source",
    "Synthesized",
    "Verified",
    "lift",
    "optimize",
    "synthesize",
    "variables",
    "verify",
]
