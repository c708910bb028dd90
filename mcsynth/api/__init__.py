"""The Python API, which mirrors the commands. The package `mcsynth` offers the same names."""

from importlib import import_module
from typing import TYPE_CHECKING

from ..errors import InputError
from ..rewrite.findings import Finding
from .context import ContextOptions
from .operations import SearchOptions, lift, optimize, synthesize, verify
from .reports import Checked, Patched, RewrittenAssembly, RewrittenBinary, Scanned
from .results import Lifted, Listing, Optimized, Result, Synthesized, Verified
from .sources import Source
from .variables import variables

if TYPE_CHECKING:
    from .patching import PatchOptions, patch
    from .programs import FileOptions, check, rewrite_file, scan
    from .routines import Rebuilt, RoutineOptions, specialize
    from .routines import slice as slice  # not in __all__, where it would hide the built-in
else:
    # The analysis of whole files loads on first use, so that the other commands start sooner.
    def __getattr__(name):
        if name in ("Rebuilt", "RoutineOptions", "slice", "specialize"):
            return getattr(import_module(".routines", __name__), name)
        if name in ("PatchOptions", "patch"):
            return getattr(import_module(".patching", __name__), name)
        if name in __all__:
            return getattr(import_module(".programs", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Checked",
    "ContextOptions",
    "FileOptions",
    "Finding",
    "InputError",
    "Lifted",
    "Listing",
    "Optimized",
    "PatchOptions",
    "Patched",
    "Rebuilt",
    "Result",
    "RewrittenAssembly",
    "RewrittenBinary",
    "RoutineOptions",
    "Scanned",
    "SearchOptions",
    "Source",
    "Synthesized",
    "Verified",
    "check",
    "lift",
    "optimize",
    "patch",
    "rewrite_file",
    "scan",
    "specialize",
    "synthesize",
    "variables",
    "verify",
]
